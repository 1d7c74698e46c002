//! A plan's page: hazards, permissions, CRD changes and the object diff, in that order.

use maud::{Markup, html};

use super::decision;
use crate::admin::{self, Bundle, Line, Permissions, PlanState, Review};
use crate::api::{Change, ErrorKind, Hazard, PermissionDetail, Result, Verb};
use crate::web::address::{self, ObjectQuery};
use crate::web::frame::Page;
use crate::web::parts::{self, Tone, fact};
use crate::web::site::Site;

/// A longer part of the diff starts folded.
const MAX_OPEN_LINES: usize = 20;

pub async fn page(site: &Site, query: &ObjectQuery) -> Result<Page> {
    let (namespace, name) = query.object()?;
    let review = admin::review(&site.api, namespace, name).await?;
    let plan = &review.plan;
    // Polling must never slip another plan under the Approve button.
    if query.uid.as_ref().is_some_and(|shown| *shown != plan.uid) {
        let message = "another plan has taken this one's place; reload to read it";
        return Err(ErrorKind::Conflict.because(message));
    }
    let title = parts::capitalised(&plan.headline);
    let content = html! {
        header.heading {
            h1 { (title) }
            p.muted { "InstallPlan " (plan.name) " in " (namespace) }
        }
        div.columns {
            div {
                @for (id, section) in sections(&review) { div #(id) data-region { (section) } }
            }
            aside {
                (decision::card(site, &review))
                div #bundles data-region {
                    @if !review.links.is_empty() {
                        (parts::card("Upstream", html! { @for it in &review.links {
                            p { a href=(it.url) { @if it.name.is_empty() { (it.url) } @else { (it.name) } } }
                        } }))
                    }
                    @for it in &review.bundles { (bundle(it)) }
                }
            }
        }
    };
    let shown = [("namespace", namespace), ("name", &plan.name), ("uid", &plan.uid)];
    Ok(Page { title, live: Some(address::link("plan", &shown)), content })
}

/// "None" is said only of what has been looked for, and listed in full.
fn sections(review: &Review) -> [(&'static str, Markup); 5] {
    let unreviewed = if review.plan.package.is_empty() {
        Some("Keelson did not make this plan, and will not carry it out.")
    } else {
        (review.plan.state == PlanState::Planning).then_some("The plan is still being made.")
    };
    let caveat = match (review.changes.first(), review.changes.last()) {
        (Some(Line { data: None, .. }), _) if review.crd_changes.is_empty() => {
            Some("Any are among the object changes.")
        }
        (_, Some(Line { data: None, .. })) => {
            Some("… and perhaps more: the plan's list of changes is cut short")
        }
        _ => None,
    };
    let mut crd_changes = review.crd_changes.clone();
    crd_changes.extend(caveat.map(|text| Line { text: text.into(), data: None }));
    let mut sections = [
        ("hazards", hazards(review)),
        ("permissions", permissions(&review.permissions)),
        ("crds", changes("CRD changes", &crd_changes)),
        ("objects", changes("Object changes", &review.changes)),
        ("diff", html! { (parts::gaps(&review.gaps)) (diff(review.diff.as_deref())) }),
    ];
    if let Some(why) = unreviewed {
        sections = sections.map(|(id, _)| (id, html! {}));
        sections[0].1 = parts::notice(Tone::Quiet, "Not reviewed.", why);
    }
    sections
}

fn section(title: &str, is_empty: bool, content: Markup) -> Markup {
    html! {
        section.card.plain[is_empty] {
            h2 { (title) @if is_empty { " " span.count { "None" } } }
            (content)
        }
    }
}

fn hazards(review: &Review) -> Markup {
    let hazard = |all @ Hazard { id, message, accepted, objects, .. }: &Hazard| {
        let (tone, title) = match accepted {
            true => (Tone::Quiet, "Accepted."),
            false => (Tone::Bad, "Holds the plan."),
        };
        let detail = html! {
            (message)
            @if objects.iter().any(|it| !message.contains(it)) {
                details open[objects.len() <= MAX_OPEN_LINES] {
                    summary { "The objects" }
                    ul { @for it in objects { li { (it) } } }
                }
            }
            @if all.unlisted() > 0 {
                small { "Not listed here: " (all.unlisted()) ". keelson diff lists those that you may read." }
            }
            small {
                @if !accepted {
                    "To go ahead regardless, give this to keelson accept, or add it to the Subscription's "
                    "spec.upgrade.acceptHazards:"
                }
                code.copyable { (id) }
            }
        };
        parts::notice(tone, title, detail)
    };
    let content = html! {
        @for it in &review.hazards { (hazard(it)) }
        @for warning in &review.warnings { (parts::notice(Tone::Attention, "Warning.", warning)) }
    };
    section("Hazards", review.hazards.is_empty(), content)
}

fn permissions(Permissions { gained, lost }: &Permissions) -> Markup {
    let line = |tone: Tone, verb: &str, line: &Line<PermissionDetail>| {
        let text = line.data.as_ref().map_or(&line.text, |it| &it.rule);
        let flags = line.data.as_ref().map(|it| it.flags.join(", ")).unwrap_or_default();
        html! {
            li {
                span.verb.(tone.class()) { (verb) }
                div { (text) @if !flags.is_empty() { " " (parts::badge(Tone::Bad, &flags)) } }
            }
        }
    };
    let content = html! {
        ul.lines.changes {
            @for it in gained { (line(Tone::Attention, "gains", it)) }
            @for it in lost { (line(Tone::Quiet, "loses", it)) }
        }
    };
    section("Permissions", gained.is_empty() && lost.is_empty(), content)
}

/// The lines of one object are shown together.
fn changes(title: &str, lines: &[Line<Change>]) -> Markup {
    fn subject(line: &Line<Change>) -> Option<(Verb, &Option<String>, &String)> {
        line.data.as_ref().map(|it| (it.verb, &it.kind, &it.name))
    }
    let object = |lines: &[Line<Change>]| {
        let Some((verb, kind, name)) = lines.first().and_then(subject) else {
            return html! { @for line in lines { li { div { (line.text) } } } };
        };
        let tone = match verb {
            Verb::Add | Verb::Install | Verb::Adopt => Tone::Good,
            Verb::Change | Verb::Upgrade | Verb::RollBack | Verb::Reconfigure | Verb::Run => {
                Tone::Busy
            }
            Verb::Remove | Verb::Replace => Tone::Bad,
            Verb::Keep => Tone::Quiet,
        };
        let details = lines.iter().filter_map(|line| line.data.as_ref()?.detail.as_ref());
        html! {
            li {
                span.verb.(tone.class()) { (verb) }
                div {
                    @if let Some(kind) = kind { (kind) " " }
                    (name) @for detail in details { small { (detail) } }
                }
            }
        }
    };
    let objects: Vec<_> = lines.chunk_by(|a, b| subject(a) == subject(b)).map(object).collect();
    section(title, objects.is_empty(), html! { ul.lines.changes { @for it in &objects { (it) } } })
}

fn diff(diff: Option<&str>) -> Markup {
    let lines: Vec<&str> = diff.unwrap_or_default().lines().collect();
    let objects = lines.chunk_by(|_, next| !next.starts_with("=== "));
    let objects: Vec<_> = objects.filter_map(<[_]>::split_first).collect();
    let content = html! {
        @for (name, lines) in &objects {
            details.diff open[lines.len() <= MAX_OPEN_LINES] {
                summary { (name.trim_start_matches("=== ")) }
                @for line in *lines {
                    div.added[line.starts_with('+')].removed[line.starts_with('-')] { (line) }
                }
            }
        }
    };
    html! { @if !objects.is_empty() { (section("Object diff", false, content)) } }
}

fn bundle(bundle: &Bundle) -> Markup {
    let digest = html! { @if let Some(digest) = &bundle.digest { code.copyable { (digest) } } };
    let facts = html! {
        (fact("Replaces", bundle.replaces.as_deref().unwrap_or_default()))
        (fact("Catalog", &bundle.catalog))
        (fact("Image", &bundle.image))
        (fact("Digest", digest))
    };
    parts::card(&bundle.csv, html! { dl.facts { (facts) } })
}
