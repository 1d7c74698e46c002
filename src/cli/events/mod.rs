//! `keelson events`.

mod destination;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use jiff::Timestamp;

use self::destination::Destination;
use super::connection::Scope;
use super::controller::stop_signal;
use super::{output, values};
use crate::api::parse_duration;
use crate::cluster::Collection;
use crate::events::{Checkpoint, Feed, Settings, Stream, Type};

/// Stream what happens to operators, or to any object, for outside automation
///
/// It reports when an upgrade is available, needs approval or is held, when a version is installed,
/// is verified, regresses, fails or is rolled back, and when drift is repaired. Each event is a CloudEvent with the whole
/// object in it, printed as a line of JSON or posted to a URL. With a checkpoint, each is delivered
/// at least once, also across restarts.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson events -A
  keelson events -A --once --since 24h
  keelson events -n shop --watch configmaps,deploy -l app=cart --no-lifecycle
  keelson events -A --type approval-needed,regressed --post slack --url-file slack-url
  keelson events -A --checkpoint events.json --post https://eda.example/ --hmac-key-file key")]
pub struct Command {
    /// Also report when objects of these resources are created, updated or deleted
    #[arg(long, value_name = "RESOURCE", value_delimiter = ',')]
    watch: Vec<String>,

    /// Of the objects of --watch, report only those with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR", requires = "watch")]
    selector: Option<String>,

    /// Report only the objects of --watch
    #[arg(long, requires = "watch")]
    no_lifecycle: bool,

    /// Report only events of these types, such as approval-needed,regressed
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',', value_parser = event_type)]
    types: Vec<Type>,

    /// Leave the values in Secrets
    #[arg(long, requires = "watch")]
    show_secrets: bool,

    /// Note in this file what has been delivered, and go on from there
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,

    /// On a first start, also report the installs, failures, rollbacks and repairs of this long ago
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    since: Option<Duration>,

    /// Report what is new since the checkpoint, and exit
    #[arg(long)]
    once: bool,

    /// The events' source, by which a receiver tells clusters apart
    #[arg(long, value_name = "URI", default_value = "keelson", value_parser = values::uri)]
    source: String,

    #[command(flatten)]
    scope: Scope,

    #[command(flatten)]
    destination: Destination,
}

/// Its whole name, or the last part of that.
fn event_type(text: &str) -> Result<Type, String> {
    let short = |it: &Type| it.name().rsplit('.').next().unwrap_or_default();
    let all = Type::value_variants();
    let found = all.iter().find(|it| [it.name(), short(it)].contains(&text.trim())).copied();
    found.ok_or_else(|| {
        format!("the types are {}", Vec::from_iter(all.iter().map(short)).join(", "))
    })
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let ago = self.since.unwrap_or_default();
        let settings = Settings {
            source: self.source,
            since: Timestamp::now().checked_sub(ago).unwrap_or(Timestamp::UNIX_EPOCH),
            show_secrets: self.show_secrets,
            types: self.types,
            once: self.once,
            note: |text| output::note(text),
        };
        let sink = self.destination.open(self.show_secrets)?;
        let checkpoint = self.checkpoint.as_deref().map(Checkpoint::open).transpose()?;
        let (api, namespace) = self.scope.open().await?;
        let namespace = namespace.unwrap_or_default();
        let mut feeds = Vec::new();
        if !self.no_lifecycle {
            feeds.extend(Feed::lifecycle(&namespace));
        }
        for resource in &self.watch {
            let all = Collection::named(&api, resource, &namespace).await?;
            let labels = self.selector.as_deref().unwrap_or_default().trim().into();
            feeds.push(Feed::objects(Collection { labels, ..all }));
        }
        let checkpoint = checkpoint.unwrap_or_else(Checkpoint::in_memory);
        Stream::open(api, feeds, checkpoint, sink, settings).await?.run(stop_signal()?).await
    }
}
