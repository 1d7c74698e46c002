//! Finds the logins that `docker login` and `podman login` left, in files or with a helper program.

use std::collections::HashMap;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tokio::io::AsyncWriteExt;
use tokio::sync::Mutex;

use super::login::{Login, Scope, logins_of, matching, parse_json};
use crate::content::reference::Reference;
use crate::sources::registry::error::Fault;

/// Long enough to unlock a keychain.
const HELPER_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Configuration {
    files: Vec<PathBuf>,
    /// By helper and server, so that a command asks each once however many images it pulls.
    answers: Mutex<HashMap<(String, String), Option<Login>>>,
}

impl Configuration {
    pub fn from_environment() -> Self {
        let variable = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let in_home = |folder| std::env::home_dir().map(|home| home.join(folder));
        let docker = variable("DOCKER_CONFIG").or_else(|| in_home(".docker"));
        let config_home = variable("XDG_CONFIG_HOME").or_else(|| in_home(".config"));
        let files = [
            variable("REGISTRY_AUTH_FILE"),
            docker.map(|folder| folder.join("config.json")),
            variable("XDG_RUNTIME_DIR").map(|folder| folder.join("containers/auth.json")),
            config_home.map(|folder| folder.join("containers/auth.json")),
        ];
        Self { files: files.into_iter().flatten().collect(), answers: Mutex::default() }
    }

    pub async fn logins_for(&self, reference: &Reference) -> Result<Vec<Login>, Fault> {
        let mut logins = Vec::new();
        for path in &self.files {
            let in_file = |why: String| Fault::invalid(format!("{}: {why}", path.display()));
            let json = match tokio::fs::read(path).await {
                Ok(json) => json,
                Err(error) if is_absent(error.kind()) => continue,
                Err(error) => return Err(in_file(error.to_string())),
            };
            let found = self.logins_in(&json, reference).await;
            logins.extend(found.map_err(|fault| in_file(fault.to_string()))?);
        }
        Ok(logins)
    }

    async fn logins_in(&self, json: &[u8], reference: &Reference) -> Result<Vec<Login>, Fault> {
        let config = parse_json(json)?;
        let mut helpers = config["credHelpers"].as_object().into_iter().flatten();
        let own_helper = helpers.find(|(key, _)| Scope::parse(key).covers(reference));
        let helper = own_helper.map(|(_, name)| name).or(config.get("credsStore"));
        let mut logins = Vec::new();
        if let Some(name) = helper.and_then(Value::as_str).filter(|name| !name.is_empty()) {
            logins.extend(self.ask(name, &reference.registry, own_helper.is_some()).await?);
        }
        logins.extend(matching(&logins_of(&config)?, reference));
        Ok(logins)
    }

    async fn ask(
        &self,
        helper: &str,
        registry: &str,
        required: bool,
    ) -> Result<Option<Login>, Fault> {
        let server = match registry {
            "docker.io" => "https://index.docker.io/v1/",
            other => other,
        };
        let key = (helper.to_owned(), server.to_owned());
        let mut answers = self.answers.lock().await;
        if let Some(answer) = answers.get(&key) {
            return Ok(answer.clone());
        }
        let program = format!("docker-credential-{helper}");
        let answer = tokio::time::timeout(HELPER_TIMEOUT, run_helper(&program, server))
            .await
            .unwrap_or_else(|_| Err("did not answer in time".to_owned()))
            .map_err(|why| Fault::invalid(format!("the credential helper {program} {why}")));
        let answer = match answer {
            // A general store that is out of order must not bar public images.
            Err(fault) if !required => {
                writeln!(std::io::stderr(), "warning: {fault}").ok();
                None
            }
            answer => answer?,
        };
        answers.insert(key, answer.clone());
        Ok(answer)
    }
}

/// Another user's runtime folder, as `su` leaves in the environment, counts as absent.
fn is_absent(kind: ErrorKind) -> bool {
    matches!(kind, ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied)
}

/// The helper's standard output may hold a secret, so no error quotes it.
async fn run_helper(program: &str, server: &str) -> Result<Option<Login>, String> {
    if program.contains(std::path::is_separator) {
        return Err("must be a name on the PATH".to_owned());
    }
    let cannot_run = |error| format!("cannot be run: {error}");
    let mut child = tokio::process::Command::new(program)
        .arg("get")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(cannot_run)?;
    if let Some(mut input) = child.stdin.take() {
        // A helper may answer without reading; its exit status tells.
        input.write_all(server.as_bytes()).await.ok();
    }
    let output = child.wait_with_output().await.map_err(cannot_run)?;
    if !output.status.success() {
        let has_none = String::from_utf8_lossy(&output.stdout).contains("credentials not found");
        return has_none.then_some(None).ok_or_else(|| format!("failed ({})", output.status));
    }
    let answer = parse_json(&output.stdout).map_err(|_| "did not answer in JSON")?;
    let field = |name| answer[name].as_str().unwrap_or_default();
    Ok(match (field("Username"), field("Secret")) {
        (_, "") => None,
        ("<token>", token) => Some(Login::IdentityToken(token.into())),
        (user, password) => Some(Login::Password { user: user.into(), password: password.into() }),
    })
}
