//! Completion in shells, and for kubectl's plugins.

use super::output;

/// Tells kubectl's completion whether to offer the names of files.
const FILES: &str = ":0";
const NO_FILES: &str = ":4";

/// Print a shell's completion script
///
/// For `kubectl keelson`, link this program as kubectl_complete-keelson too.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(keelson completion bash)
  keelson completion fish > ~/.config/fish/completions/keelson.fish")]
pub struct Command {
    #[arg(value_enum)]
    shell: clap_complete::Shell,
}

impl Command {
    pub fn run(self, mut root: clap::Command) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut root, "keelson", &mut script);
        output::result(String::from_utf8(script)?.trim_end())
    }
}

/// Answers kubectl, which passes the words so far and last the one to complete.
pub fn for_kubectl(mut root: clap::Command, words: &[String]) -> anyhow::Result<()> {
    root.build();
    let (partial, before) = words.split_last().map_or(("", words), |(last, rest)| (last, rest));
    let command = before.iter().fold(&root, |at, word| at.find_subcommand(word).unwrap_or(at));
    let is_previous = |flag: &&clap::Arg| {
        let long = flag.get_long().map(|name| format!("--{name}"));
        let short = flag.get_short().map(|name| format!("-{name}"));
        flag.get_action().takes_values()
            && [long, short].iter().flatten().any(|it| Some(it) == before.last())
    };
    let values = |of: &clap::Arg| {
        Vec::from_iter(of.get_possible_values().iter().map(|value| value.get_name().to_owned()))
    };
    let offers: Vec<String> = match command.get_arguments().find(is_previous) {
        Some(flag) => values(flag),
        None if partial.starts_with('-') => {
            command.get_arguments().filter_map(|it| Some(format!("--{}", it.get_long()?))).collect()
        }
        None => {
            let commands = command.get_subcommands().map(|it| it.get_name().to_owned());
            commands.chain(command.get_positionals().flat_map(values)).collect()
        }
    };
    offers.iter().filter(|offer| offer.starts_with(partial)).try_for_each(output::result)?;
    output::result(if offers.is_empty() { FILES } else { NO_FILES })
}
