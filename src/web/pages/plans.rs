//! The InstallPlans, with those first that wait.

use maud::{Markup, html};

use crate::admin::{self, Plan};
use crate::api::Result;
use crate::web::address;
use crate::web::frame::Page;
use crate::web::parts::{self, Tone};
use crate::web::site::Site;

pub async fn page(site: &Site) -> Result<Page> {
    let plans = admin::plans(&site.api, site.scope()).await?;
    let rows = html! { @for plan in &plans { (row(plan)) } };
    let content = html! {
        (parts::heading("Plans", site.scope()))
        div #plans data-region {
            @if plans.is_empty() {
                (parts::empty(
                    "No plans", "Each install and each upgrade has a plan, which appears here."
                ))
            } @else {
                (parts::table(&[&"Plan", &"Namespace", &"State", &"Risk", &"Made"], rows))
            }
        }
    };
    Ok(Page { title: "Plans".into(), live: Some("plans".into()), content })
}

fn row(plan: &Plan) -> Markup {
    let risks = [
        (Tone::Bad, "Hazards: ", plan.open_hazards),
        (Tone::Attention, "New permissions: ", plan.permissions_gained),
    ];
    html! {
        tr {
            td {
                a href=(address::plan(&plan.namespace, &plan.name)) {
                    (parts::capitalised(&plan.headline))
                }
                small { (plan.name) }
            }
            td data-label="Namespace" { (plan.namespace) }
            td { (parts::plan_state(plan.state)) }
            td {
                @for (tone, name, number) in risks {
                    @if number > 0 && plan.state.is_waiting() {
                        (parts::badge(tone, html! { (name) (number) })) " "
                    }
                }
            }
            td.muted { @if let Some(time) = &plan.created { (parts::time(time)) } }
        }
    }
}
