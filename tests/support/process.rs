//! Runs programs.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const KEELSON: &str = env!("CARGO_BIN_EXE_keelson");

/// A path in the project's own tree.
pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The `keelson` command, with no cluster to reach.
pub fn keelson() -> Command {
    let mut command = Command::new(KEELSON);
    command.env("KUBECONFIG", "/dev/null");
    command
}

/// Running a command to its end.
pub trait Run {
    /// Standard output after a success; after a failure, all that it printed.
    fn attempt_with(&mut self, input: &str) -> Result<String, String>;

    fn attempt(&mut self) -> Result<String, String> {
        self.attempt_with("")
    }

    /// Standard output. A failure fails the test.
    #[track_caller]
    fn run_with(&mut self, input: &str) -> String {
        match self.attempt_with(input) {
            Ok(output) => output,
            Err(error) => panic!("{error}"),
        }
    }

    #[track_caller]
    fn run(&mut self) -> String {
        self.run_with("")
    }
}

impl Run for Command {
    fn attempt_with(&mut self, input: &str) -> Result<String, String> {
        self.stdin(Stdio::piped());
        self.stdout(Stdio::piped()).stderr(Stdio::piped());
        let program = self.get_program().to_string_lossy().into_owned();
        let failed = |error| format!("{program}: {error}");
        let mut child = self.spawn().map_err(failed)?;
        let mut stdin = child.stdin.take().expect("stdin is piped");
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input.as_bytes()));
            child.wait_with_output()
        });
        let output = output.map_err(failed)?;
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        if output.status.success() {
            return Ok(stdout);
        }
        let stderr = String::from_utf8_lossy(&output.stderr);
        Err(format!("{program}, {}:\n{stdout}{stderr}", output.status))
    }
}
