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
                    span.unmet { "requires what no operator here provides" }
                }
                (ownership::draw(&operators))
            }
            (requirements(&operators))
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
                    None => (parts::badge(Tone::Attention, "No operator shown here")),
                }
            }
        } } }
    };
    html! {
        @if !rows.0.is_empty() { (parts::table(&[&"Operator", &"Requires", &"Provided by"], rows)) }
    }
}
