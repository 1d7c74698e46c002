//! What surrounds a page's content, and the page for an error.

use axum::response::{Html, IntoResponse, Response};
use http::StatusCode;
use maud::{DOCTYPE, Markup, html};

use super::Site;
use crate::api::{Error, ErrorKind, Result};

/// A part of the site: its address, and its name in the navigation.
#[derive(Clone, Copy, PartialEq)]
pub struct Section(&'static str, &'static str);

pub const INSTALLED: Section = Section("./", "Installed");
pub const PLANS: Section = Section("plans", "Plans");
pub const HUB: Section = Section("hub", "Hub");
pub const DEPENDENCIES: Section = Section("dependencies", "Dependencies");

const CLUSTERS: Section = Section("../", "Clusters");

pub struct Page {
    pub title: String,
    /// The address that the script polls, to renew the elements that have `data-region`.
    pub live: Option<String>,
    pub content: Markup,
}

pub fn respond(site: &Site, section: Section, page: Result<Page>) -> Response {
    let up = site.context.as_ref().map(|_| CLUSTERS);
    let sections = Vec::from_iter(up.into_iter().chain([INSTALLED, PLANS, HUB, DEPENDENCIES]));
    let identity = html! { strong { @if let Some(user) = site.user.get() { (user) } } span { (site.cluster) } };
    framed((&sections, section), identity, page)
}

/// For the page that stands above those of several clusters.
pub fn respond_for_all(page: Page) -> Response {
    let here = Section("./", CLUSTERS.1);
    framed((&[here], here), html! {}, Ok(page))
}

fn framed(
    (sections, section): (&[Section], Section),
    identity: Markup,
    page: Result<Page>,
) -> Response {
    let (status, page) =
        page.map_or_else(|error| problem(&error, section), |page| (StatusCode::OK, page));
    let body = html! {
        a.skip href="#main" { "Skip to content" }
        header.top {
            a.brand href="./" {
                img src="/assets/logo.svg" alt="" width="26" height="26"; "Keelson"
            }
            nav aria-label="Sections" {
                @for it @ Section(address, name) in sections.iter().copied() {
                    a href=(address) aria-current=[(it == section).then_some("page")] { (name) }
                }
            }
            p.identity { (identity) }
        }
        p #stale role="alert" {}
        main #main tabindex="-1" data-live=[page.live] { (page.content) }
    };
    let head = html! { script src="/assets/script.js" defer {} };
    (status, document(&page.title, head, body)).into_response()
}

fn problem(error: &Error, from: Section) -> (StatusCode, Page) {
    let (status, title, advice) = match error.kind {
        ErrorKind::Invalid => (StatusCode::BAD_REQUEST, "That cannot be done", ""),
        ErrorKind::Unauthorized => (
            StatusCode::FORBIDDEN,
            "The cluster refused your credentials",
            "Sign in to the cluster again, then restart keelson ui.",
        ),
        ErrorKind::Forbidden => (
            StatusCode::FORBIDDEN,
            "You lack permission",
            "This page has only the rights of your kubeconfig. Ask an administrator for this one.",
        ),
        ErrorKind::NotFound => (StatusCode::NOT_FOUND, "Not found", ""),
        ErrorKind::Conflict => (
            StatusCode::CONFLICT,
            "Nothing was changed",
            "Open the plan again to see where it stands now.",
        ),
        _ => (StatusCode::BAD_GATEWAY, "The cluster did not answer", "Reload to try again."),
    };
    let content = html! {
        section.empty {
            h1 { (title) }
            p #problem { (error.message) }
            @if !advice.is_empty() { p { (advice) } }
            p { a.button href=(from.0) { "Back to " (from.1) } }
        }
    };
    (status, Page { title: title.into(), live: None, content })
}

/// A message for someone who has not been let in. It tells nothing of the cluster.
pub fn bare(title: &str, message: &str) -> Html<String> {
    let body = html! { main { section.empty { h1 { (title) } p #problem { (message) } } } };
    document(title, html! {}, body)
}

/// A page that leads on to `address` at once.
pub fn forward(address: &str) -> Html<String> {
    let head = html! { meta http-equiv="refresh" content={ "0; url=" (address) }; };
    document("Opening", head, html! { main { a href=(address) { "Open Keelson" } } })
}

fn document(title: &str, head: Markup, body: Markup) -> Html<String> {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Keelson" }
                link rel="icon" href="/assets/logo.svg";
                link rel="stylesheet" href="/assets/style.css";
                (head)
            }
            body { (body) }
        }
    };
    // These could make a line read as other than what is approved.
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    Html(document.into_string().replace(reorders, "\u{fffd}"))
}
