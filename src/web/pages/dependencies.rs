//! What the installed operators own and require.

use maud::{Markup, html};

use crate::api::Result;
use crate::web::frame::Page;
use crate::web::graphs::ownership;
use crate::web::graphs::relations::{self, Operator};
use crate::web::parts::{self, Tone};
use crate::web::site::Site;

pub async fn page(site: &Site) -> Result<Page> {
    let operators = relations::read(&site.api, site.scope()).await?;
    let content = html! {
        (parts::heading("Dependencies and ownership", site.scope()))
        @if operators.is_empty() {
            (parts::empty("No operators yet", "Installed operators and their APIs are drawn here."))
        } @else {
            section.card {
                p.legend {
                    span.requires { "requires" }
                    span.owns { "owns, or as a chart ships" }
                    @if operators.iter().any(Operator::is_wanting) { span.unmet { "requires what nothing provides" } }
                }
                (ownership::draw(&operators))
            }
            (requirements(&operators))
            (owners(&operators))
        }
    };
    Ok(Page { title: "Dependencies".into(), live: None, content })
}

fn requirements(operators: &[Operator]) -> Markup {
    let named = |it: &Operator| html! { (it.label) small { (it.namespace) } };
    let rows = html! {
        @for operator in operators { @for need in &operator.needs { tr {
            td { (named(operator)) }
            td data-label="Requires" { (need.requirement) }
            td data-label="Provided by" {
                @match need.provider.and_then(|it| operators.get(it)) {
                    Some(provider) => (named(provider)),
                    None if operator.is_running => "Something other than an operator shown here",
                    None => (parts::badge(Tone::Attention, "No operator shown here")),
                }
            }
        } } }
    };
    html! {
        @if !rows.0.is_empty() { (parts::table(&[&"Operator", &"Requires", &"Provided by"], rows)) }
    }
}

/// The graph has room for three kinds of a group, and does not fit a phone.
fn owners(operators: &[Operator]) -> Markup {
    let rows = html! {
        @for operator in operators {
            @let owner = html! { td { (operator.label) small { (operator.namespace) } } };
            @if operator.owns.is_empty() { tr { (owner) td.wide.muted { "None" } } }
            @for (group, kinds) in &operator.owns { tr {
                (owner)
                td.wide { (Vec::from_iter(kinds.iter().map(String::as_str)).join(", ")) small { (group) } }
            } }
        }
    };
    html! { div #owners { (parts::table(&[&"Owner", &"Kinds"], rows)) } }
}
