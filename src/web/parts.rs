//! Small pieces that several pages use.

use maud::{Markup, Render, html};

use super::address::PackageRef;
use crate::admin::{Installed, PlanState};
use crate::api::{Health, Reason, Time};

/// A colour, and with it a shape: colour alone must not carry the meaning.
#[derive(Clone, Copy)]
pub enum Tone {
    Good,
    Busy,
    Attention,
    Bad,
    Quiet,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Busy => "busy",
            Self::Attention => "attention",
            Self::Bad => "bad",
            Self::Quiet => "quiet",
        }
    }
}

pub fn badge(tone: Tone, text: impl Render) -> Markup {
    html! { span.badge.(tone.class()) { (text) } }
}

pub fn health(health: Health) -> Markup {
    let tone = match health {
        Health::Healthy => Tone::Good,
        Health::Progressing => Tone::Busy,
        Health::Waiting => Tone::Attention,
        Health::Failing => Tone::Bad,
        Health::Unknown => Tone::Quiet,
    };
    badge(tone, health.to_string())
}

/// Its health, or the verdict on a version that is healthy.
pub fn standing(operator: &Installed) -> Markup {
    match Reason::parse(&operator.standing()) {
        Some(Reason::Regressed) => badge(Tone::Bad, "Regressed"),
        Some(Reason::Verified) => badge(Tone::Good, "Verified"),
        Some(Reason::Verifying) => badge(Tone::Busy, "Verifying"),
        Some(Reason::RolledBack) => badge(Tone::Attention, "Rolled back"),
        Some(Reason::Waived) => badge(Tone::Attention, "Waived"),
        _ => health(operator.health),
    }
}

pub fn plan_state(state: PlanState) -> Markup {
    let (tone, text) = match state {
        PlanState::Planning => (Tone::Busy, "Planning"),
        PlanState::NeedsApproval => (Tone::Attention, "Needs approval"),
        PlanState::Rejected => (Tone::Quiet, "Rejected"),
        PlanState::Held => (Tone::Attention, "Held"),
        PlanState::Approved => (Tone::Attention, "Approved"),
        PlanState::Installing => (Tone::Busy, "Installing"),
        PlanState::Complete => (Tone::Good, "Complete"),
        PlanState::Failed => (Tone::Bad, "Failed"),
    };
    badge(tone, text)
}

pub fn notice(tone: Tone, title: &str, text: impl Render) -> Markup {
    html! { div.notice.(tone.class()) { strong { (title) } " " (text) } }
}

/// What could not be read for lack of permission.
pub fn gaps(gaps: &[String]) -> Markup {
    html! { @for gap in gaps { (notice(Tone::Quiet, "Not shown.", gap)) } }
}

pub fn icon(reference: PackageRef) -> Markup {
    html! { img.icon src=(reference.icon()) alt="" loading="lazy" width="40" height="40"; }
}

pub fn time(time: &Time) -> Markup {
    html! { time datetime=(time.0.to_string()) { (time.0.strftime("%F %R UTC").to_string()) } }
}

pub fn card(title: impl Render, content: Markup) -> Markup {
    html! { section.card { h2 { (title) } (content) } }
}

pub fn table(headings: &[&dyn Render], rows: Markup) -> Markup {
    html! { table.list { thead { tr { @for it in headings { th { (it) } } } } tbody { (rows) } } }
}

/// One row of a list of facts, unless there is nothing to say.
pub fn fact(name: &str, value: impl Render) -> Markup {
    let value = value.render();
    html! { @if !value.0.is_empty() { div { dt { (name) } dd { (value) } } } }
}

pub fn empty(title: &str, text: impl Render) -> Markup {
    html! { section.empty { h2 { (title) } p { (text) } } }
}

/// The first line of a list's page.
pub fn heading(title: &str, scope: Option<&str>) -> Markup {
    html! {
        header.heading {
            h1 { (title) }
            p.muted {
                @match scope { Some(name) => { "Namespace " (name) }, None => "All namespaces" }
            }
        }
    }
}

pub fn title_of(operator: &Installed) -> &str {
    operator.display_name.as_deref().unwrap_or(&operator.name)
}

/// `text` with a capital letter at its start.
pub fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}
