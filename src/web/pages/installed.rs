//! The installed operators, with those first that need someone.

use maud::{Markup, html};

use crate::admin::{self, Installed};
use crate::api::{Health, Result};
use crate::web::address::{self, PackageRef};
use crate::web::frame::Page;
use crate::web::parts::{self, Tone};
use crate::web::site::Site;

pub async fn page(site: &Site) -> Result<Page> {
    let mut operators = admin::operators(&site.api, site.scope()).await?;
    operators.sort_by_key(|it| {
        (!is_failing(it), it.waiting_plan.is_none(), it.health == Health::Healthy)
    });
    let rows = html! { @for operator in &operators { (row(operator)) } };
    let silence = admin::silence(&site.api, site.scope(), &operators).await;
    let content = html! {
        (parts::heading("Installed operators", site.scope()))
        div #operators data-region {
            @if let Some(warning) = &silence { (parts::notice(Tone::Bad, "No reports.", warning)) }
            @if operators.is_empty() {
                (parts::empty(
                    "No operators yet", html! { "Find one in the " a href="hub" { "hub" } "." }
                ))
            } @else {
                (totals(&operators))
                @let plan = html! { span.unseen { "Plan" } };
                (parts::table(&[&"Operator", &"Namespace", &"Version", &"Health", &plan], rows))
            }
        }
    };
    Ok(Page { title: "Installed operators".into(), live: Some("./".into()), content })
}

fn totals(operators: &[Installed]) -> Markup {
    let count = |holds: fn(&Installed) -> bool| operators.iter().filter(|it| holds(it)).count();
    let totals = [
        (Tone::Good, "Healthy", count(|it| it.health == Health::Healthy && !it.has_regressed())),
        (Tone::Bad, "Failing", count(is_failing)),
        (Tone::Attention, "Plans waiting", count(|it| it.waiting_plan.is_some())),
        (Tone::Busy, "Upgrades available", count(|it| upgrade(it).is_some())),
    ];
    html! {
        dl.totals {
            @for (tone, name, number) in totals {
                div.(if number > 0 { tone } else { Tone::Quiet }.class()) {
                    dt { (name) } dd { (number) }
                }
            }
        }
    }
}

fn is_failing(operator: &Installed) -> bool {
    operator.health == Health::Failing || operator.has_regressed()
}

fn upgrade(operator: &Installed) -> Option<&String> {
    operator.version.as_ref().and(operator.available_version.as_ref())
}

fn row(operator: &Installed) -> Markup {
    let Installed { namespace, name, .. } = operator;
    let remark = match (operator.health, &operator.held) {
        _ if operator.has_regressed() => {
            operator.verification.as_ref().map(|it| it.message.clone())
        }
        (Health::Healthy, Some(held)) => Some(format!("Upgrade held. {}", held.message)),
        (Health::Healthy, None) => operator.notices.first().map(|it| it.message.clone()),
        _ => Some(operator.message.clone()),
    };
    html! {
        tr {
            td { div.named {
                (parts::icon(PackageRef::behind(operator)))
                div {
                    a href=(address::operator(namespace, name)) { (parts::title_of(operator)) }
                    small { (name) @if let Some(channel) = &operator.channel { " · " (channel) } }
                }
            } }
            td data-label="Namespace" { (namespace) }
            td data-label="Version" {
                (operator.version.as_deref().unwrap_or("Not installed"))
                @if let Some(version) = upgrade(operator) { small { (version) " available" } }
            }
            td.wide {
                (parts::standing(operator))
                @if let Some(remark) = remark { small.clamped { (remark) } }
            }
            td.action {
                @if let Some(plan) = &operator.waiting_plan {
                    a.button href=(address::plan(namespace, plan)) {
                        "Review" span.unseen { " the plan for " (name) }
                    }
                }
            }
        }
    }
}
