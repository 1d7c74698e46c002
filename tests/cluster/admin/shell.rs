//! The kubectl plugin, and completion.

use super::*;

#[test]
#[ignore = "needs a cluster"]
fn kubectl_runs_and_completes_the_plugin() {
    let (t, folder) = (Test::bare(Cluster::shared()), tempfile::tempdir().unwrap());
    for name in ["kubectl-keelson", "kubectl_complete-keelson"] {
        std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_keelson"), folder.path().join(name))
            .unwrap();
    }
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    let kubectl = |arguments: &str| {
        t.cluster.command("kubectl").env("PATH", &path).args(arguments.split(' ')).run()
    };
    let app = t.bundle("app", "1.0.0");
    t.subscribe(&app, json!({}));

    assert_mentions(&kubectl(&format!("keelson list -n {}", t.name)), &[&app.package]);
    for place in ["-n ", "-n", "--namespace="] {
        assert_mentions(&kubectl(&format!("keelson {place}{} list", t.name)), &[&app.package]);
    }
    for flag in ["--context", "--kubeconfig"] {
        let refusal = ending(t.cluster.keelson().args([flag, "nosuch", "list"]), 1).1;
        assert_mentions(&refusal, &["nosuch"]);
    }
    let help = kubectl("keelson approve --help");
    assert_mentions(&help, &["Usage: kubectl keelson approve", "  kubectl keelson approve -n"]);
    assert_eq!(kubectl("__complete keelson app"), "approve\n:4\n");
    let name = format!("{}\n", app.package);
    assert_eq!(
        kubectl(&format!("__complete keelson status -n {} a", t.name)),
        name.clone() + ":4\n"
    );
    let script = keelson().args(["completion", "bash"]).run();
    let question = format!(
        "COMP_WORDS=(keelson logs --namespace = {} a); COMP_CWORD=5; _keelson_with_names {} a {0}",
        t.name,
        env!("CARGO_BIN_EXE_keelson")
    );
    assert_eq!(
        t.cluster.command("bash").run_with(&format!("{script}\n{question}; echo $COMPREPLY")),
        name
    );
    assert_eq!(kubectl("__complete keelson usage -o c"), "csv\n:4\n");
    assert_eq!(kubectl("__complete keelson uninstall --pu"), "--purge\n:4\n");
}

/// Zsh completes only at a terminal, so one is made for it. The line is then echoed, not run.
const ZSH_SESSION: &str = r#"
zmodload zsh/zpty
zpty shell zsh -f -i
zpty -w shell 'autoload compinit; compinit -u -D; source <(keelson completion zsh); bindkey -e; print set""up'
zpty -r shell seen '*setup*'
zpty -w shell "$LINE"$'\t\C-aprint "sa"id \C-e "do"ne'
zpty -r shell seen '*said*done*'
zpty -d shell
print -r -- ${${seen##*said }%% done*}
"#;

#[test]
#[ignore = "needs a cluster, zsh and fish"]
fn zsh_and_fish_complete_commands_flags_and_names() {
    let (t, home) = (Test::bare(Cluster::shared()), tempfile::tempdir().unwrap());
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_keelson")).parent().unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    let app = t.bundle("app", "1.0.0");
    t.subscribe(&app, json!({}));
    let logs = format!("keelson logs -n {}", t.name);

    for (before, typed, word) in [
        ("keelson", "unin", "uninstall"),
        ("keelson diff", "--fu", "--full"),
        (&logs, "a", &app.package),
    ] {
        let run = |shell: &str, script: &str| {
            let mut shell = t.cluster.command(shell);
            shell.env("PATH", &path).env("HOME", home.path()).env("TERM", "dumb");
            shell.env("LINE", format!("{before} {typed}")).args(["-c", script]).run()
        };
        assert_eq!(run("zsh", ZSH_SESSION), format!("{before} {word}\n"));
        let offers = run("fish", "keelson completion fish | source; complete -C $LINE");
        assert_eq!(offers.split(['\t', '\n']).next(), Some(word));
    }
}

#[test]
fn bash_completes_commands() {
    let script = keelson().args(["completion", "bash"]).run();
    let question = "COMP_WORDS=(keelson unin); COMP_CWORD=1; _keelson keelson unin keelson";
    let answer = Command::new("bash").run_with(&format!("{script}\n{question}; echo $COMPREPLY"));
    assert_eq!(answer, "uninstall\n");
}

#[test]
fn each_command_has_examples_in_its_help() {
    let commands = "search show install list status plans diff approve reject history rollback \
                    uninstall usage completion accept logs support";
    for command in commands.split(' ') {
        let help = keelson().args([command, "--help"]).run();
        let (_, examples) = help.split_once("Examples:").unwrap_or_default();
        assert_mentions(examples, &[&format!("keelson {command}")]);
    }
}
