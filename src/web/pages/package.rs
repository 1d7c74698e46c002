//! One package: its description, its APIs, and the upgrade graph of a channel.

use maud::{Markup, html};

use super::installing::Offer;
use crate::admin::{self, Channel, Installed, Package, ProvidedApi, RequiredPackage};
use crate::api::{Error, ErrorKind, HOME_NAMESPACE, Result, kind};
use crate::web::address::{ObjectQuery, PackageRef};
use crate::web::frame::Page;
use crate::web::parts::{self, Tone, card, fact};
use crate::web::site::Site;
use crate::web::{graphs, markdown};

pub fn title(package: &Package) -> &str {
    if package.display_name.is_empty() { &package.name } else { &package.display_name }
}

/// A tenant chooses its catalog's display name, so its namespace is named too.
pub fn origin(package: &Package) -> String {
    match package.catalog_namespace.as_str() {
        HOME_NAMESPACE => package.catalog_display_name.clone(),
        namespace => format!("{namespace}/{}", package.catalog),
    }
}

/// The packages of its name in other catalogs that its namespace sees, or that see it.
pub fn rivals<'a>(package: &Package, all: &'a [Package]) -> Vec<&'a Package> {
    let is_near = |it: &Package| {
        let homes = [&it.catalog_namespace, &package.catalog_namespace];
        homes[0] == homes[1] || homes.iter().any(|home| *home == HOME_NAMESPACE)
    };
    let is_other =
        |it: &Package| it.name == package.name && PackageRef::of(it) != PackageRef::of(package);
    all.iter().filter(|it| is_other(it) && is_near(it)).collect()
}

/// Whether `keelson install` takes it when no catalog is named.
pub fn wins(package: &Package, rivals: &[&Package]) -> bool {
    let is_global = |it: &Package| it.catalog_namespace == HOME_NAMESPACE;
    package.is_preferred && (is_global(package) || !rivals.iter().any(|it| is_global(it)))
}

pub async fn page(site: &Site, query: &ObjectQuery) -> Result<Page> {
    let (namespace, name) = query.object()?;
    let catalog = query.catalog.as_ref().map(|catalog| format!("{namespace}/{catalog}"));
    // A tenant may be able to read only its namespace's copy of a global package.
    let seen_from = site.scope().filter(|_| namespace == HOME_NAMESPACE).unwrap_or(namespace);
    let (package, operators, others, faults) = tokio::join!(
        admin::package(&site.api, seen_from, name, catalog.as_deref()),
        admin::operators(&site.api, site.scope()),
        site.packages(),
        admin::catalog_faults(&site.api, Some(namespace))
    );
    let package = package?;
    let channel = package.channel(query.channel.as_deref());
    let channel = channel
        .ok_or_else(|| ErrorKind::NotFound.because(format!("{name} has no such channel")))?;
    let gaps = Vec::from_iter(operators.as_ref().err().map(Error::to_string));
    let mut operators = operators.unwrap_or_default();
    operators.retain(|it| it.package == package.name);
    let others = others.unwrap_or_default();
    let rivals = rivals(&package, &others.items);
    let needs = match operators.is_empty() {
        true => admin::prerequisites(channel, &site.registry).await,
        false => Ok(Vec::new()),
    };
    let offer = Offer {
        package: &package,
        channel,
        others: &others.items,
        operators: &operators,
        needs: &needs,
    };
    let source =
        format!("{}:", kind::CATALOG_SOURCE.id(&package.catalog_namespace, &package.catalog));
    let head = channel.entries.iter().find(|it| it.name == channel.head);
    let deprecations = [&package.deprecation, &channel.deprecation]
        .into_iter()
        .chain(head.map(|it| &it.deprecation));
    let api = |it: &ProvidedApi| html! { (it.kind) small { (it.group) "/" (it.version) } };
    let required = |it: &RequiredPackage| html! { (it.name) small { (it.range) } };
    let content = html! {
        header.heading.named {
            (parts::icon(PackageRef::of(&package)))
            div { h1 { (title(&package)) } p.muted { (markdown::opening(&package.summary)) } }
        }
        div.columns {
            div {
                (parts::gaps(&gaps))
                @for fault in faults.iter().filter(|it| it.starts_with(&source)) {
                    (parts::notice(Tone::Attention, "This may be out of date.", fault))
                }
                @for message in deprecations.flatten() {
                    (parts::notice(Tone::Attention, "Deprecated.", message))
                }
                (offer.card(site))
                @if !rivals.is_empty() { (card("Also offered by", elsewhere(&package, &rivals))) }
                @if !package.description.trim().is_empty() {
                    @let text = markdown::render(&package.description);
                    (card("Description", html! { div.prose { (text) } }))
                }
                @if channel.brief {
                    (parts::gaps(&[format!(
                        "The APIs of this channel are not listed. `keelson show {name}/{}` has them.", channel.name
                    )]))
                }
                (counted("Provides", &channel.provides, api))
                (counted("Requires", &channel.requires, api))
                (counted("Required packages", &channel.required_packages, required))
            }
            aside {
                (card("Details", facts(&package, channel)))
                (upgrades(&package, channel, &operators))
            }
        }
    };
    Ok(Page { title: title(&package).into(), live: None, content })
}

fn elsewhere(package: &Package, rivals: &[&Package]) -> Markup {
    let all = Vec::from_iter(rivals.iter().copied().chain([package]));
    html! {
        @if wins(package, &all) { p { "This catalog is the preferred one." } }
        @for it in rivals {
            p {
                a href=(PackageRef::of(it).page("")) { (origin(it)) } " " (it.version)
                @if wins(it, &all) { " " (parts::badge(Tone::Quiet, "Preferred")) }
            }
        }
    }
}

/// A card that lists `items`, unless there are none.
fn counted<T>(title: &str, items: &[T], show: impl Fn(&T) -> Markup) -> Markup {
    let title = html! { (title) " " span.count { (items.len()) } };
    let list = html! { ul.apis { @for it in items { li { (show(it)) } } } };
    html! { @if !items.is_empty() { (card(title, list)) } }
}

fn facts(package: &Package, channel: &Channel) -> Markup {
    let links = package.links.iter().filter(|link| markdown::is_safe_link(&link.url));
    let links = html! {
        @for link in links {
            div {
                a href=(link.url) { @if link.name.is_empty() { (link.url) } @else { (link.name) } }
            }
        }
    };
    html! {
        dl.facts {
            (fact("Package", &package.name))
            (fact("Version", &channel.version))
            (fact("Provider", &package.provider))
            (fact("Catalog", origin(package)))
            @match channel.chart() {
                Some(_) => (fact("Kind", "Helm chart")),
                None => (fact("Modes", channel.install_modes.join(", "))),
            }
            @if let Some(version) = &channel.min_kube_version {
                (fact("Kubernetes", html! { (version) " or later" }))
            }
            (fact("Categories", package.categories.join(", ")))
            (fact("Links", links))
        }
    }
}

fn upgrades(package: &Package, channel: &Channel, operators: &[Installed]) -> Markup {
    let installed: Vec<&str> = operators.iter().filter_map(|it| it.csv.as_deref()).collect();
    html! {
        section.card #upgrades {
            h2 { "Upgrades" }
            nav.chips aria-label="Channels" {
                @for it in &package.channels {
                    a href=(PackageRef::of(package).page(&it.name))
                        aria-current=[(it.name == channel.name).then_some("true")] {
                        (it.name) @if it.name == package.default_channel { " (default)" }
                    }
                }
            }
            (graphs::upgrades::draw(channel, &installed))
            @if channel.versions > channel.entries.len() {
                p.muted { "These are the newest " (channel.entries.len()) " of " (channel.versions) " versions." }
            }
        }
    }
}
