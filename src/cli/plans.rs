//! `keelson plans`.

use super::fleet::FleetScope;
use super::format::{Listing, Table};
use super::screen::{self, BAD, GOOD, PLAIN, Span, WARN, row};
use crate::admin::{self, PlanState};

/// List the plans that wait or are under way
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson plans -A
  keelson plans -A --context staging --context production
  keelson plans -n operators --all -o wide")]
pub struct Command {
    /// Also those that have ended
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    scope: FleetScope,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        let read = async |api, scope: Option<String>| {
            let mut plans = admin::plans(&api, scope.as_deref()).await?;
            plans.retain(|it| {
                self.all || !matches!(it.state, PlanState::Complete | PlanState::Failed)
            });
            Ok(plans)
        };
        let plans = self.scope.read(read).await?;
        let table = Table {
            has_namespaces: self.scope.all_namespaces,
            headings: &["NAME", "CHANGE", "STATE", "HAZARDS", "NEW PERMISSIONS", "AGE"],
            wide: &["CSVS", "APPROVED BY", "HELD"],
            none: format!("No {}plans {}.", if self.all { "" } else { "open " }, plans.within),
        };
        let count =
            |number: usize, style| Span(if number > 0 { style } else { PLAIN }, number.to_string());
        self.listing.print_all(&plans, table, |it| {
            row![
                &it.namespace,
                &it.name,
                &it.headline,
                state(it.state),
                count(it.open_hazards, BAD),
                count(it.permissions_gained, WARN),
                screen::age(it.created.as_ref()),
                it.csvs.join(","),
                screen::text(&it.approved_by),
                it.held.as_ref().map_or("", |held| &held.reason),
            ]
        })
    }
}

pub fn state(state: PlanState) -> Span {
    let style = match state {
        PlanState::Complete => GOOD,
        PlanState::Failed | PlanState::Rejected => BAD,
        PlanState::NeedsApproval | PlanState::Held | PlanState::Approved => WARN,
        PlanState::Planning | PlanState::Installing => PLAIN,
    };
    Span(style, format!("{state:?}"))
}
