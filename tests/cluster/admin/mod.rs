//! The admin's commands.

mod catching_up;
mod counting;
mod deciding;
mod diagnosing;
mod finding;
mod kubeconfigs;
mod refusals;
mod shell;
mod subscribing;

use std::io::{Read, Write};
use std::process::{Command, Stdio};

use crate::support::*;

/// `keelson` in a namespace. The arguments are split at spaces.
fn admin(namespace: &Namespace, arguments: &str) -> Command {
    let mut command = namespace.cluster.keelson();
    command.args(arguments.split(' ')).args(["-n", &namespace.name]);
    command
}

fn as_user(user: &User, arguments: &str) -> Command {
    let mut command = user.keelson();
    command.args(arguments.split(' '));
    command
}

/// Standard output and standard error of a command that must end with `code`.
#[track_caller]
fn ending(command: &mut Command, code: i32) -> (String, String) {
    let output = command.stdin(Stdio::null()).output().expect("it starts");
    let [out, err] =
        [output.stdout, output.stderr].map(|it| String::from_utf8(it).expect("it is UTF-8"));
    assert_eq!(output.status.code(), Some(code), "{command:?}\n{out}{err}");
    (out, err)
}

#[track_caller]
fn data(namespace: &Namespace, arguments: &str) -> Value {
    serde_json::from_str(&admin(namespace, &format!("{arguments} -o json")).run())
        .expect("it prints JSON")
}

/// The words of the table's line that has `key` among them.
#[track_caller]
fn line<'a>(table: &'a str, key: &str) -> Vec<&'a str> {
    let mut lines = table.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    lines.find(|words| words.contains(&key)).unwrap_or_else(|| panic!("no {key} in:\n{table}"))
}

/// Runs [`admin`] on a terminal. Once `question` is on it, `answer` gives what to type. Returns
/// all that the terminal showed.
fn on_terminal(
    namespace: &Namespace,
    arguments: &str,
    question: &str,
    answer: impl FnOnce() -> String,
) -> Result<String, String> {
    let line = format!("\"$KEELSON\" {arguments} -n {}", namespace.name);
    let mut script = namespace.cluster.command("script");
    script.args(["--quiet", "--return", "--command", &line, "/dev/null"]);
    script.env("KEELSON", env!("CARGO_BIN_EXE_keelson")).env("SHELL", "/bin/sh");
    script.env("TERM", "xterm").env_remove("NO_COLOR");
    let mut child =
        script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("script is installed");
    let (mut keys, mut screen) =
        (child.stdin.take().expect("it is piped"), child.stdout.take().expect("it is piped"));
    let (mut shown, mut byte) = (Vec::new(), [0]);
    while !shown.ends_with(question.as_bytes())
        && screen.read(&mut byte).expect("it is readable") == 1
    {
        shown.extend(byte);
    }
    assert_mentions(&String::from_utf8_lossy(&shown), &[question]);
    writeln!(keys, "{}", answer()).expect("it takes keys");
    screen.read_to_end(&mut shown).expect("it is readable");
    let shown = String::from_utf8(shown).expect("it is UTF-8");
    if child.wait().expect("it ends").success() { Ok(shown) } else { Err(shown) }
}

/// The right to read Keelson's kinds.
fn reading() -> Value {
    let groups = ["operators.coreos.com", "packages.operators.coreos.com"];
    let resources = [
        "subscriptions",
        "clusterserviceversions",
        "installplans",
        "operatorgroups",
        "packagemanifests",
    ];
    json!({"apiGroups": groups, "resources": resources, "verbs": ["get", "list"]})
}

/// Offers the bundles, and waits until their packages can be found.
fn list_for_sale(namespace: &Namespace, bundles: &[&Bundle]) {
    namespace.offer(bundles);
    for bundle in bundles {
        namespace.wait(PACKAGE_MANIFEST, &bundle.package, |_| true);
    }
}
