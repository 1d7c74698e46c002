//! `keelson diff`.

use anstyle::Style;
use anyhow::{Result, bail};

use super::connection::NamespaceFlags;
use super::format::Data;
use super::path::Destination;
use super::screen::{self, BAD, GOOD, PLAIN, STRONG, Span, WARN};
use super::{hazards, output, plans};
use crate::admin::{self, Bundle, Line, Review};
use crate::api::PermissionDetail;
use crate::sources::registry;

/// Show what a plan would change: hazards, permissions, CRDs and other objects
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson diff -n operators etcd
  keelson diff -n operators install-4f1c09a2be77 --full
  keelson diff -n operators etcd --to 1.9.0")]
pub struct Command {
    /// The name of a plan, or of an operator for its latest plan
    name: String,
    /// Also show every field that differs
    #[arg(long)]
    full: bool,
    #[command(flatten)]
    destination: Destination,
    /// Print data for programs
    #[arg(short, long, value_enum, value_name = "FORMAT")]
    output: Option<Data>,
    #[command(flatten)]
    namespace: NamespaceFlags,
}

impl Command {
    pub async fn run(self, registry: registry::Options) -> Result<()> {
        let (api, namespace) = self.namespace.open().await?;
        let operator = (&*namespace, &*self.name);
        if let Some(path) = self.destination.path(&api, operator, registry.clone()).await? {
            match self.output {
                Some(format) => format.print(&path.review)?,
                None => {
                    path.show()?;
                    hazards::list_objects(&path.review.hazards)?;
                    screen::section(
                        "Fields",
                        path.review.diff.lines().filter(|_| self.full).map(field),
                    )?;
                }
            }
            return path.digest().map(drop);
        }
        let mut review = admin::review(&api, &namespace, &self.name).await?;
        if let Err(error) = self.destination.fill_in(&api, &mut review, self.full, registry).await {
            output::warn(format_args!("not everything can be listed: {error:#}"));
        }
        if let Some(format) = self.output {
            output::warn_of(&review.gaps);
            return format.print(&review);
        }
        summarise(&review)?;
        hazards::list_objects(&review.hazards)?;
        match &review.diff {
            _ if !self.full => Ok(()),
            Some(diff) => screen::section("Fields", diff.lines().map(field)),
            None if review.gaps.is_empty() => bail!("no diff of the fields is kept for this plan"),
            None => bail!("the fields cannot be shown: {}", review.gaps.join("; ")),
        }
    }
}

/// What to know before approving, the gravest first.
pub fn summarise(review: &Review) -> Result<()> {
    let plan = &review.plan;
    let hold = plan.held.as_ref().filter(|_| plan.open_hazards == 0 && plan.rejection.is_none());
    screen::title(&plan.headline)?;
    screen::fields([
        ("Plan", format!("{}/{}", plan.namespace, plan.name).into()),
        ("State", plans::state(plan.state)),
        ("Rejected", Span(BAD, plan.rejection.clone().unwrap_or_default())),
        ("Held", Span(WARN, hold.map(|held| held.message.clone()).unwrap_or_default())),
        (
            "Suspended",
            Span(
                WARN,
                if review.suspended { "Nothing starts while spec.suspend is set." } else { "" }
                    .into(),
            ),
        ),
        ("Hazards", if review.hazards.is_empty() { "none" } else { "" }.into()),
    ])?;
    hazards::show(&review.hazards)?;
    let gained = review.permissions.gained.iter().map(|line| permission("+ ", line, WARN));
    let lost = review.permissions.lost.iter().map(|line| permission("- ", line, PLAIN));
    screen::section("Permissions", gained.chain(lost))?;
    screen::section("CRDs", review.crd_changes.iter().map(|line| &line.text))?;
    screen::section("Changes", review.changes.iter().map(|line| &line.text))?;
    screen::section("Warnings", review.warnings.iter().map(|line| Span(WARN, line.clone())))?;
    let bundle = |Bundle { csv, catalog, digest, .. }: &Bundle| {
        format!("{csv} from {catalog}, {}", digest.as_deref().unwrap_or("with no digest"))
    };
    screen::section("Upstream", review.links.iter().map(|it| format!("{}: {}", it.name, it.url)))?;
    screen::section("Bundles", review.bundles.iter().map(bundle))?;
    screen::section("Afterwards", review.beyond.as_ref().map(|it| &it.advice))
}

/// A far-reaching one stands out.
pub fn permission(sign: &str, line: &Line<PermissionDetail>, usual: Style) -> Span {
    let is_flagged = line.data.as_ref().is_some_and(|it| !it.flags.is_empty());
    Span(if is_flagged { BAD } else { usual }, format!("{sign}{}", line.text))
}

fn field(line: &str) -> Span {
    let style = match line.chars().next() {
        Some('+') => GOOD,
        Some('-') => BAD,
        Some('=') => STRONG,
        _ => PLAIN,
    };
    Span(style, line.into())
}
