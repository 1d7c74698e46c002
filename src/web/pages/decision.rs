//! Approving and rejecting: the form on a plan's page, and what it does.

use maud::{Markup, html};
use serde::Deserialize;

use crate::admin::{self, Plan, PlanState, Review, Shown};
use crate::api::Result;
use crate::web::address::{self, ObjectQuery};
use crate::web::command;
use crate::web::parts::{self, Tone};
use crate::web::site::Site;

#[derive(Deserialize)]
pub struct Decision {
    verdict: Verdict,
    /// The plan that was shown.
    uid: String,
    #[serde(default)]
    reason: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Approve,
    Reject,
}

impl Decision {
    /// Gives the address of the plan's page.
    pub async fn carry_out(&self, site: &Site, query: &ObjectQuery) -> Result<String> {
        let (namespace, name) = query.object()?;
        let shown = Shown { namespace, name, uid: &self.uid };
        match self.verdict {
            Verdict::Approve => match admin::approve(&site.api, shown, false).await {
                // As after a double click, where the first has done it.
                Err(error) if error.is_conflict() && self.is_approved(site, shown).await => {}
                outcome => drop(outcome?),
            },
            Verdict::Reject => {
                drop(admin::reject(&site.api, shown, self.reason.trim(), false).await?)
            }
        }
        Ok(address::plan(namespace, name))
    }

    async fn is_approved(&self, site: &Site, shown: Shown<'_>) -> bool {
        let now = admin::review(&site.api, shown.namespace, shown.name).await.map(|it| it.plan);
        now.is_ok_and(|plan| plan.uid == self.uid && plan.approved && plan.rejection.is_none())
    }
}

pub fn card(site: &Site, review: &Review) -> Markup {
    let plan = &review.plan;
    let form = |verdict: &str, fields: Markup| {
        html! {
            form method="post" action=(address::plan(&plan.namespace, &plan.name)) {
                input type="hidden" name="uid" value=(plan.uid);
                input type="hidden" name="verdict" value=(verdict);
                (fields)
            }
        }
    };
    let is_own = !plan.package.is_empty();
    let may_approve = is_own && plan.check_approvable().is_ok();
    let may_reject = is_own && plan.state.is_waiting() && plan.state != PlanState::Rejected;
    html! {
        section.card #decision {
            div #state data-region role="status" {
                h2 { "Decision " (parts::plan_state(plan.state)) }
                (standing(plan))
                @if review.suspended && plan.state.is_waiting() {
                    (parts::notice(Tone::Attention, "Suspended.", "Approved or not, it does not start while spec.suspend is set."))
                }
                @if let Some(beyond) = &review.beyond { p.muted { (command::advice(site, &beyond.advice)) } }
            }
            div #verdicts data-region {
                @if may_approve {
                    (form("approve", html! { button.primary #approve { "Approve" } }))
                }
                @if may_reject {
                    (form("reject", html! {
                        label for="reason" { "Or give a reason, and reject it" }
                        div.joined {
                            input #reason name="reason" required maxlength="1000"
                                autocomplete="off";
                            button.danger #reject { "Reject" }
                        }
                    }))
                }
                @let operator = address::operator(&plan.namespace, &plan.package);
                @if is_own { p { a href=(operator) { "See the operator" } } }
            }
        }
    }
}

fn standing(plan: &Plan) -> Markup {
    let held = plan.held.as_ref().filter(|_| plan.state != PlanState::Rejected);
    html! {
        @match plan.state {
            PlanState::NeedsApproval => p.muted {
                "An approval covers this plan and these digests, and no later plan."
            },
            PlanState::Rejected => p { (plan.rejection.as_deref().unwrap_or_default()) },
            PlanState::Held => {},
            PlanState::Approved => p.muted { "The controller has not started it yet." },
            _ => p.muted { (plan.message) },
        }
        @if let Some(approver) = &plan.approved_by { p.muted { "Approved by " (approver) } }
        @if plan.state.is_waiting() && plan.open_hazards > 0 {
            @let why = "Approved or not, it waits until each hazard is gone or accepted.";
            (parts::notice(Tone::Bad, "Held.", why))
        } @else if let Some(held) = held {
            (parts::notice(Tone::Attention, "Held.", &held.message))
        }
    }
}
