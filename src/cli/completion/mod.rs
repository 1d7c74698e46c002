//! Completion in shells, and for kubectl's plugins.

mod names;

use clap_complete::Shell;

use super::output;

/// What the scripts call, with the words so far, for the names that could come next.
pub const NAMES: &str = "__names";

const BASH: &str = r#"
_keelson_with_names() {
    _keelson "$@"
    local names
    names=$("$1" __names "${COMP_WORDS[@]:1:COMP_CWORD-1}" 2>/dev/null)
    if [[ -n $names && $2 != -* ]]; then COMPREPLY=($(compgen -W "$names" -- "$2")); fi
}
complete -F _keelson_with_names -o bashdefault -o default keelson"#;
const ZSH: &str = r#"
_keelson_with_names() {
    local names=($($words[1] __names "${(@)words[2,CURRENT-1]}" 2>/dev/null))
    if (($#names)) && [[ $PREFIX != -* ]]; then compadd -a names; else _keelson "$@"; fi
}
compdef _keelson_with_names keelson"#;
const FISH: &str = r#"
complete -c keelson -a '(keelson __names (commandline -opc)[2..] 2>/dev/null)'"#;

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
    shell: Shell,
}

impl Command {
    pub fn run(self, mut root: clap::Command) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut root, "keelson", &mut script);
        let names = match self.shell {
            Shell::Bash => BASH,
            Shell::Zsh => ZSH,
            Shell::Fish => FISH,
            _ => "",
        };
        output::result((String::from_utf8(script)? + names).trim_end())
    }
}

pub fn print_names(words: &[String]) -> anyhow::Result<()> {
    names::after(words).into_iter().flatten().try_for_each(output::result)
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
        None if let Some(names) = names::after(before) => names,
        None => {
            let commands = command.get_subcommands().map(|it| it.get_name().to_owned());
            commands.chain(command.get_positionals().flat_map(values)).collect()
        }
    };
    offers.iter().filter(|offer| offer.starts_with(partial)).try_for_each(output::result)?;
    output::result(if offers.is_empty() { FILES } else { NO_FILES })
}
