//! Operators against clusters. The pages of each cluster are in a folder with its position as name.

use std::cmp::Reverse;
use std::sync::Arc;

use maud::{Markup, html};

use crate::admin::{self, Installed};
use crate::api::Health;
use crate::web::address;
use crate::web::fleet::{self, Member};
use crate::web::frame::Page;
use crate::web::parts::{self, Tone};

pub async fn page(members: &[Arc<Member>]) -> Page {
    let readings = fleet::read_all(members).await;
    let columns = Vec::from_iter(readings.iter().map(|it| it.as_deref().unwrap_or_default()));
    let mut rows = admin::matrix(&columns);
    rows.sort_by_key(|row| {
        let all = || row.clusters.iter().flatten();
        let is_failing = all().any(|it| it.health == Health::Failing || it.has_regressed());
        Reverse((is_failing, all().any(|it| it.waiting_plan.is_some())))
    });
    let content = html! {
        header.heading { h1 { "Clusters" } }
        div #clusters data-region {
            @for (member, reading) in members.iter().zip(&readings) {
                @if let Err(why) = reading { (parts::notice(Tone::Bad, &format!("{}:", member.context), why)) }
            }
            @if rows.is_empty() {
                (parts::empty("No operators", "None of the clusters that answered has any."))
            } @else {
                div.scrolling { table.list.matrix {
                    thead { tr {
                        th { "Operator" }
                        @for (folder, member) in members.iter().enumerate() {
                            th { @match member.site {
                                Some(_) => a href={ (folder) "/" } { (member.context) },
                                None => (member.context),
                            } }
                        }
                    } }
                    tbody { @for row in &rows { tr {
                        td { strong { (row.name) } small { (row.namespace) } }
                        @for (folder, operator) in row.clusters.iter().enumerate() {
                            td data-label=(members[folder].context) { @match operator {
                                Some(operator) => (cell(folder, operator)),
                                None if readings[folder].is_err() => span.muted { "Unknown" },
                                None => span.muted { "Not installed" },
                            } }
                        }
                    } } }
                } }
            }
        }
    };
    Page { title: "Clusters".into(), live: Some("./".into()), content }
}

fn cell(folder: usize, operator: &Installed) -> Markup {
    let Installed { namespace, name, .. } = operator;
    html! {
        a href={ (folder) "/" (address::operator(namespace, name)) } {
            (operator.version.as_deref().unwrap_or("No version"))
        }
        " " (parts::standing(operator))
        @if let Some(plan) = &operator.waiting_plan {
            small { a href={ (folder) "/" (address::plan(namespace, plan)) } {
                "Review the plan" span.unseen { " for " (name) }
            } }
        }
    }
}
