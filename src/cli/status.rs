//! `keelson status`.

use anyhow::{Result, ensure};
use serde_json::json;

use super::connection::NamespaceFlags;
use super::format::Data;
use super::screen::{self, BAD, GOOD, PLAIN, Span, WARN, row, text};
use super::{list, output};
use crate::admin::{self, Diagnosis, Link, LinkState};
use crate::api::Health;

/// Follow an operator from its catalog to its pods, and name the first broken link
///
/// It exits 1 unless the operator is healthy, has not regressed, and its channel can be followed.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson status -n operators etcd
  keelson status -n operators etcd -o json | jq .firstBroken")]
pub struct Command {
    /// The name of a Subscription, a package or a CSV
    name: String,
    /// Print data for programs
    #[arg(short, long, value_enum, value_name = "FORMAT")]
    output: Option<Data>,
    #[command(flatten)]
    namespace: NamespaceFlags,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let (api, namespace) = self.namespace.open().await?;
        let diagnosis = admin::diagnose(&api, &namespace, &self.name).await?;
        let Diagnosis { operator, links, beyond } = &diagnosis;
        let data = json!({"operator": operator, "links": links, "firstBroken": diagnosis.first_broken(), "beyond": beyond});
        admin::silence(&api, Some(&namespace), &[]).await.into_iter().for_each(output::warn);
        match self.output {
            Some(format) => format.print(&data)?,
            None => describe(&diagnosis)?,
        }
        ensure!(operator.health == Health::Healthy, "{} is not healthy", operator.name);
        ensure!(!operator.has_regressed(), "{} runs, but has regressed", operator.name);
        ensure!(!operator.is_cut_off(), "{} runs, but gets no upgrades", operator.name);
        Ok(())
    }
}

fn describe(diagnosis: &Diagnosis) -> Result<()> {
    let operator = &diagnosis.operator;
    screen::title(&format!("{} in {}", operator.name, operator.namespace))?;
    screen::fields([
        ("Health", list::health(operator.health)),
        ("Message", Span::from(&operator.message)),
        ("Upgrades", Span(WARN, if operator.is_cut_off() { "None: see below" } else { "" }.into())),
        ("Version", text(&operator.version)),
        ("Available", text(&operator.available_version)),
        ("Approval", operator.approval().unwrap_or_default().into()),
    ])?;
    output::result("")?;
    screen::columns(diagnosis.links.iter().map(|link| {
        let style = match link.state {
            LinkState::Ok => GOOD,
            LinkState::Broken => BAD,
            LinkState::Waiting | LinkState::Unknown => WARN,
            LinkState::NotReached => PLAIN,
        };
        let state = Span(style, format!("{:?}", link.state));
        row![link.stage.to_string(), state, text(&link.object), &link.message]
    }))?;
    let regressed = operator.verification.iter().flat_map(|it| &it.evidence.objects);
    screen::section("Regressed", regressed.map(|object| Span(BAD, object.to_string())))?;
    let is_said = |message: &str| diagnosis.links.iter().any(|link| link.message == message);
    let notices = operator.held.iter().chain(&operator.notices).filter(|it| !is_said(&it.message));
    let notices = notices.map(|it| Span(WARN, format!("{}: {}", it.kind, it.message)));
    screen::section("Notices", notices)?;
    if let Some(Link { stage, state, message, remedy, .. }) = diagnosis.first_broken() {
        let verdict = if *state == LinkState::Broken { "First broken link" } else { "Waiting at" };
        screen::section(&format!("{verdict}: {stage}"), [message].into_iter().chain(remedy))?;
    }
    screen::section("Afterwards", diagnosis.beyond.as_ref().map(|it| &it.advice))
}
