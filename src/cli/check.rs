//! `keelson check`.

use anyhow::{Result, ensure};
use semver::Version;
use serde_json::json;

use super::fleet::{Answers, FleetScope, InContext};
use super::format::{Data, Table};
use super::output;
use super::screen::{self, BAD, GOOD, PLAIN, Span, WARN, row, text};
use crate::compare::kubernetes::{KNOWN_THROUGH, Weight};
use crate::content::version::parse_kubernetes;
use crate::controller::preview;
use crate::lifecycle::preview::forecast::{Outlook, Prospect, Upgrade, Verdict};
use crate::sources::registry;

/// Say which operators block another version of Kubernetes, and which upgrades clear the way
///
/// The evidence is the versions that bundles and charts declare, each chart as Helm renders it for
/// that version, and removed APIs in an operator's objects, webhooks and permissions. What an
/// operator's program calls cannot be seen. It changes nothing, and exits 1 if an operator blocks.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson check --kube-version 1.36 -A
  keelson check --kube-version 1.36 -A --all-contexts -o json")]
pub struct Command {
    /// The version to go to, such as 1.36
    #[arg(long, value_name = "VERSION", value_parser = kubernetes)]
    kube_version: Version,
    /// Print data for programs
    #[arg(short, long, value_enum, value_name = "FORMAT")]
    output: Option<Data>,
    /// Show the evidence for operators that do not block, too
    #[arg(long)]
    evidence: bool,
    /// As the controller's flag: a pull Secret in the olm namespace (repeatable)
    #[arg(long, value_name = "NAME")]
    pull_secret: Vec<String>,
    #[command(flatten)]
    scope: FleetScope,
}

fn kubernetes(text: &str) -> Result<Version, &'static str> {
    let version = parse_kubernetes(text).filter(|it| it.major == 1 && it.minor > 0);
    version.ok_or("give a version such as 1.36")
}

impl Command {
    pub async fn run(self, registry: registry::Options) -> Result<()> {
        let minor = self.kube_version.minor;
        let version = format!("1.{minor}");
        let read = async |api, scope: Option<String>| {
            preview::forecast(
                api,
                registry.clone(),
                self.pull_secret.clone(),
                (scope.as_deref(), &self.kube_version),
            )
            .await
        };
        let answers = self.scope.read(read).await?;
        let (operators, upgrades) =
            (answers.items(|it| &it.operators), answers.items(|it| &it.upgrades));
        match self.output {
            Some(format) => format.print(&json!({
                "kubeVersion": version,
                "items": operators,
                "upgrades": upgrades,
                "errors": answers.failures(),
            }))?,
            None => self.describe(&answers, &operators, &upgrades)?,
        }
        if minor > KNOWN_THROUGH {
            output::note(format_args!(
                "Removed APIs are known as far as Kubernetes 1.{KNOWN_THROUGH} had announced them."
            ));
        }
        let blocking = operators.iter().filter(|it| it.item.blocks).count();
        ensure!(
            blocking == 0,
            "Kubernetes {version} is blocked by {}",
            output::count(blocking, "operator")
        );
        answers.check()
    }

    fn describe(
        &self,
        answers: &Answers<Outlook>,
        operators: &[InContext<&Prospect>],
        upgrades: &[InContext<&Upgrade>],
    ) -> Result<()> {
        let shown = |context: Option<&str>| {
            context.filter(|_| answers.are_several).map(|it| format!("{it}: ")).unwrap_or_default()
        };
        let table = Table {
            has_namespaces: self.scope.all_namespaces,
            headings: &["NAME", "VERSION", "VERDICT", "CLEARED BY"],
            wide: &[],
            none: format!("No operators {}.", answers.within),
        };
        let rows = operators.iter().map(|InContext { context, item }| {
            let verdict = match item.verdict {
                Verdict::Blocks => Span(BAD, "blocks".into()),
                Verdict::Declared => Span(GOOD, "declared by its authors".into()),
                Verdict::NoEvidence => Span(WARN, "no evidence".into()),
            };
            let row =
                row![&item.namespace, &item.name, &item.version, verdict, text(&item.cleared_by)];
            (context.filter(|_| answers.are_several), row)
        });
        table.print_in_contexts(rows.collect())?;
        for InContext { context, item } in
            operators.iter().filter(|it| it.item.blocks || self.evidence)
        {
            let style = |weight| if weight == Weight::Blocks { BAD } else { PLAIN };
            let evidence =
                item.evidence.iter().map(|it| Span(style(it.weight), it.message.clone()));
            let lines = evidence.chain(item.obstacle.clone().map(|it| Span(WARN, it)));
            screen::section(
                &format!("{}{}/{}", shown(*context), item.namespace, item.name),
                lines,
            )?;
        }
        screen::section(
            "Upgrades to make first, in this order",
            upgrades.iter().map(|InContext { context, item }| {
                let Upgrade { namespace, package, from, to } = item;
                format!(
                    "{}{namespace}/{package} {} → {to}",
                    shown(*context),
                    from.as_deref().unwrap_or("(new)")
                )
            }),
        )
    }
}
