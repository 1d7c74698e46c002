//! The names of operators and plans, as the words so far call for them.

use std::time::Duration;

use clap::{Args, FromArgMatches};

use crate::admin;
use crate::cli::connection::NamespaceFlags;

/// A shell hangs until it has the answer.
const PATIENCE: Duration = Duration::from_secs(2);
const PLACES: [&str; 4] = ["-n", "--namespace", "--kubeconfig", "--context"];
const OF_PLANS: [&str; 4] = ["accept", "approve", "diff", "reject"];
const OF_OPERATORS: [&str; 5] = ["history", "logs", "rollback", "status", "uninstall"];

/// None unless a name comes next. A cluster that does not answer has none.
pub fn after(words: &[String]) -> Option<Vec<String>> {
    let (mut places, mut plain, mut rest) =
        (vec![""], Vec::new(), words.iter().map(String::as_str));
    while let Some(word) = rest.next() {
        match word.split_once('=') {
            // Bash makes a word of the equals sign.
            _ if PLACES.contains(&word) => places.extend([word, rest.find(|it| *it != "=")?]),
            Some((flag, _)) if PLACES.contains(&flag) => places.push(word),
            _ if word.starts_with("-n") => places.push(word),
            _ if word.starts_with('-') => {}
            _ => plain.push(word),
        }
    }
    let [command] = plain[..] else { return None };
    let has_plans = OF_PLANS.contains(&command);
    if !has_plans && !OF_OPERATORS.contains(&command) {
        return None;
    }
    let flags =
        NamespaceFlags::augment_args(clap::Command::new("")).try_get_matches_from(places).ok()?;
    let flags = NamespaceFlags::from_arg_matches(&flags).ok()?;
    let read = async {
        let (api, namespace) = flags.open().await.ok()?;
        let operators = admin::operators(&api, Some(&namespace)).await.ok()?;
        let plans = operators.iter().filter_map(|it| it.waiting_plan.clone().filter(|_| has_plans));
        Some(operators.iter().map(|it| it.name.clone()).chain(plans).collect())
    };
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().ok()?;
    let names = runtime.block_on(async { tokio::time::timeout(PATIENCE, read).await });
    runtime.shutdown_background();
    Some(names.ok().flatten().unwrap_or_default())
}
