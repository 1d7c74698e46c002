//! The catalogs' packages, to search and browse.

use std::collections::BTreeSet;
use std::time::Duration;

use maud::{Markup, html};
use serde::Deserialize;

use crate::admin::{self, Installed, Package, Query};
use crate::api::Result;
use crate::web::address::{self, PackageRef};
use crate::web::frame::Page;
use crate::web::markdown;
use crate::web::parts::{self, Tone};
use crate::web::site::Site;

/// So many cards make a page, which keeps typing quick with any number of packages.
const PAGE_SIZE: usize = 60;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    q: String,
    category: String,
    /// How many results to pass over.
    from: usize,
}

pub async fn page(site: &Site, search: &Search) -> Result<Page> {
    let query = Query { words: vec![search.q.clone()], ..Query::default() };
    let (packages, operators, faults) = tokio::join!(
        site.packages(),
        admin::operators(&site.api, site.scope()),
        admin::catalog_faults(&site.api, site.scope())
    );
    let (mut packages, operators) = (packages?, operators.unwrap_or_default());
    // What is not found may have been added just now.
    if packages.search(&query).is_empty() {
        packages = site.packages_within(Duration::from_secs(1)).await?;
    }
    let mut found = packages.search(&query);
    let card = |it: &Package| card(it, &packages.items, &operators);
    found.retain(|it| search.category.is_empty() || it.categories.contains(&search.category));
    let categories: BTreeSet<_> = packages.items.iter().flat_map(|it| &it.categories).collect();
    let content = html! {
        header.heading { h1 { "Hub" } p.muted { "What this cluster's catalogs offer" } }
        form #search role="search" action="hub" {
            input #q type="search" name="q" value=(search.q) aria-label="Search packages"
                aria-keyshortcuts="/" autocomplete="off"
                placeholder="Search by name, keyword, provider or API";
            select name="category" aria-label="Category" {
                option value="" { "All categories" }
                @for it in categories {
                    option value=(it) selected[*it == search.category] { (it) }
                }
            }
            noscript { button { "Search" } }
        }
        (parts::gaps(&packages.gaps))
        @for fault in &faults { (parts::notice(Tone::Attention, "Packages may be missing or old.", fault)) }
        p.muted #found data-region role="status" {
            (found.len()) @if found.len() == 1 { " package" } @else { " packages" }
        }
        div #results data-region {
            @if packages.items.is_empty() && !packages.gaps.is_empty() {
                (parts::empty("No packages that you may see", "Ask for the right named above."))
            } @else if packages.items.is_empty() {
                (parts::empty("No packages", "Add a CatalogSource, and its packages appear here."))
            } @else if found.is_empty() {
                (parts::empty("Nothing matches", "Try fewer words, or another category."))
            }
            ul.packages { @for it in found.iter().skip(search.from).take(PAGE_SIZE) { (card(it)) } }
            (pager(search, found.len()))
        }
    };
    Ok(Page { title: "Hub".into(), live: None, content })
}

fn card(package: &Package, all: &[Package], operators: &[Installed]) -> Markup {
    let reference = PackageRef::of(package);
    let rivals = super::package::rivals(package, all);
    let is_installed = operators.iter().any(|it| PackageRef::behind(it) == reference);
    html! {
        li.card {
            div.named {
                (parts::icon(reference))
                div {
                    a.clamped href=(reference.page("")) { (super::package::title(package)) }
                    small.clamped { (package.name) " " (package.version) }
                }
            }
            p.clamped {
                @if package.summary.is_empty() { (markdown::opening(&package.description)) }
                @else { (markdown::opening(&package.summary)) }
            }
            footer {
                span.clamped { (package.provider) }
                @if is_installed { (parts::badge(Tone::Good, "Installed")) }
                @if !rivals.is_empty() && super::package::wins(package, &rivals) { (parts::badge(Tone::Quiet, "Preferred")) }
                @if package.deprecation.is_some() { (parts::badge(Tone::Attention, "Deprecated")) }
                span.clamped { (super::package::origin(package)) }
            }
        }
    }
}

fn pager(search: &Search, total: usize) -> Markup {
    let link = |from: usize| {
        let from = from.to_string();
        address::link("hub", &[("q", &search.q), ("category", &search.category), ("from", &from)])
    };
    let end = search.from.saturating_add(PAGE_SIZE).min(total);
    html! {
        @if total > PAGE_SIZE {
            nav.pager aria-label="Pages" {
                @if search.from > 0 {
                    a.button href=(link(search.from.saturating_sub(PAGE_SIZE))) { "Previous" }
                }
                span.muted { (search.from.min(total - 1) + 1) "–" (end) " of " (total) }
                @if end < total { a.button href=(link(end)) { "Next" } }
            }
        }
    }
}
