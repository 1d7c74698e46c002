//! The command line: one file for each command.

mod accept;
mod adopt;
mod advice;
mod approve;
mod bundle;
mod catalog;
mod chart_values;
mod check;
mod clear_finalizers;
mod completion;
mod connection;
mod controller;
mod demand;
mod diff;
mod events;
mod fleet;
mod format;
mod graph;
mod hazards;
mod history;
mod install;
mod list;
mod logs;
mod manifests;
mod migrate;
mod mirror;
mod output;
mod path;
mod plan;
mod plans;
mod promote;
mod prompt;
mod publish;
mod publishing;
mod reject;
mod resolve;
mod rollback;
mod screen;
mod search;
mod show;
mod signing;
mod spelling;
mod status;
mod support;
mod ui;
mod undo;
mod uninstall;
mod usage;
mod values;
mod waiting;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Installs and upgrades Kubernetes operators from OCI catalogs.
#[derive(Parser)]
#[command(name = "keelson", version)]
#[command(after_help = "Examples:
  keelson search postgres
  keelson install etcd -n etcd --manual
  keelson list -A
  keelson approve -n etcd etcd")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    registry: crate::sources::registry::Options,
}

#[derive(Subcommand)]
enum Command {
    Search(search::Command),
    Show(show::Command),
    Install(install::Command),
    Adopt(adopt::Command),
    List(list::Command),
    Status(status::Command),
    Logs(logs::Command),
    Plans(plans::Command),
    Diff(diff::Command),
    Approve(approve::Command),
    Reject(reject::Command),
    Accept(accept::Command),
    History(history::Command),
    Rollback(rollback::Command),
    Promote(promote::Command),
    Check(check::Command),
    Uninstall(uninstall::Command),
    Usage(usage::Command),
    Support(support::Command),
    Plan(plan::Command),
    Ui(ui::Command),
    Events(events::Command),
    /// Run the controller
    Controller(controller::Command),
    /// Print the objects that install Keelson
    Manifests(manifests::Command),
    /// Check a cluster that ran OLM v0, and remove what OLM has left
    Migrate(migrate::Command),
    /// Let Keelson's objects be deleted while it is not running; operators keep running
    ClearFinalizers(clear_finalizers::Command),
    /// Make, check, compare and push bundles
    #[command(subcommand)]
    Bundle(bundle::Command),
    /// Build, check and publish catalogs
    #[command(subcommand)]
    Catalog(catalog::Command),
    Publish(publish::Command),
    Mirror(mirror::Command),
    Resolve(resolve::Command),
    /// Draw upgrade, dependency and ownership graphs
    #[command(subcommand)]
    Graph(graph::Command),
    Completion(completion::Command),
}

/// Runs the `keelson` command with the process's arguments.
///
/// The exit code is 0 on success, 1 on failure and 2 on wrong usage.
pub fn run() -> ExitCode {
    let mut arguments = std::env::args_os();
    let program = PathBuf::from(arguments.next().unwrap_or_default());
    let words = Vec::from_iter(arguments.map(|word| word.to_string_lossy().into_owned()));
    let code =
        |outcome: anyhow::Result<()>| outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    let command = match program.file_stem().and_then(|name| name.to_str()) {
        Some("kubectl_complete-keelson") => {
            return code(completion::for_kubectl(Cli::command(), &words));
        }
        _ if words.first().is_some_and(|it| it == completion::NAMES) => {
            return code(completion::print_names(&words[1..]));
        }
        Some("kubectl-keelson") => as_plugin(Cli::command()).bin_name("kubectl keelson"),
        _ => Cli::command(),
    };
    let words = spelling::normalised(&command, std::env::args_os().collect());
    let cli = Cli::from_arg_matches(&command.get_matches_from(words))
        .unwrap_or_else(|error| error.exit());
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    match runtime.map_err(anyhow::Error::from).and_then(|it| it.block_on(dispatch(cli))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// `command` with its examples as kubectl's users type them.
fn as_plugin(command: clap::Command) -> clap::Command {
    let examples = command.get_after_help().map(ToString::to_string);
    let command = command.mut_subcommands(as_plugin);
    match examples {
        Some(text) => command.after_help(text.replace("  keelson ", "  kubectl keelson ")),
        None => command,
    }
}

async fn dispatch(mut cli: Cli) -> anyhow::Result<()> {
    // The controller comes back by itself, and has other work meanwhile.
    if !matches!(cli.command, Command::Controller(_)) {
        cli.registry = cli.registry.patient();
    }
    match cli.command {
        Command::Search(command) => command.run().await,
        Command::List(command) => command.run().await,
        Command::Status(command) => command.run().await,
        Command::Plans(command) => command.run().await,
        Command::Logs(command) => command.run().await,
        Command::Support(command) => command.run().await,
        Command::Accept(command) => command.run(cli.registry).await,
        Command::Diff(command) => command.run(cli.registry).await,
        Command::Approve(command) => command.run(cli.registry).await,
        Command::Reject(command) => command.run().await,
        Command::History(command) => command.run().await,
        Command::Uninstall(command) => command.run().await,
        Command::Usage(command) => command.run().await,
        Command::Show(command) => command.run(&cli.registry).await,
        Command::Completion(command) => command.run(Cli::command()),
        Command::Controller(command) => command.run(cli.registry).await,
        Command::Manifests(command) => command.run(&cli.registry),
        Command::Migrate(command) => command.run().await,
        Command::ClearFinalizers(command) => command.run().await,
        Command::Bundle(command) => command.run(&cli.registry).await,
        Command::Catalog(command) => command.run(&cli.registry).await,
        Command::Install(command) => command.run(&cli.registry).await,
        Command::Adopt(command) => command.run(cli.registry).await,
        Command::Publish(command) => command.run(&cli.registry).await,
        Command::Mirror(command) => command.run(&cli.registry).await,
        Command::Resolve(command) => command.run(&cli.registry).await,
        Command::Plan(command) => command.run(cli.registry).await,
        Command::Rollback(command) => command.run().await,
        Command::Promote(command) => command.run(cli.registry).await,
        Command::Check(command) => command.run(cli.registry).await,
        Command::Ui(command) => command.run(cli.registry).await,
        Command::Events(command) => command.run().await,
        Command::Graph(command) => command.run(&cli.registry).await,
    }
}
