//! One package: its description, its APIs, and the upgrade graph of a channel.

use maud::{Markup, html};

use crate::admin::{self, Channel, Installed, Package, ProvidedApi, RequiredPackage};
use crate::api::{Error, ErrorKind, HOME_NAMESPACE, Result};
use crate::web::address::{self, ObjectQuery, PackageRef};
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

pub async fn page(site: &Site, query: &ObjectQuery) -> Result<Page> {
    let (namespace, name) = query.object()?;
    let (package, operators) = tokio::join!(
        admin::package(&site.api, namespace, name, query.catalog.as_deref()),
        admin::operators(&site.api, site.scope())
    );
    let package = package?;
    let channel = package.channel(query.channel.as_deref());
    let channel = channel
        .ok_or_else(|| ErrorKind::NotFound.because(format!("{name} has no such channel")))?;
    let gaps = Vec::from_iter(operators.as_ref().err().map(Error::to_string));
    let mut operators = operators.unwrap_or_default();
    operators.retain(|it| it.package == package.name);
    let api = |it: &ProvidedApi| html! { (it.kind) small { (it.group) "/" (it.version) } };
    let required = |it: &RequiredPackage| html! { (it.name) small { (it.range) } };
    let content = html! {
        header.heading.named {
            (parts::icon(PackageRef::of(&package)))
            div { h1 { (title(&package)) } p.muted { (package.summary) } }
        }
        div.columns {
            div {
                (parts::gaps(&gaps))
                @for message in package.deprecation.iter().chain(&channel.deprecation) {
                    (parts::notice(Tone::Attention, "Deprecated.", message))
                }
                (card("Install", installing(&package, channel, &operators)))
                @if !package.description.trim().is_empty() {
                    @let text = markdown::render(&package.description);
                    (card("Description", html! { div.prose { (text) } }))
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

/// A word that a shell takes as it is, whatever the catalog has put in it.
fn quoted(word: &str) -> String {
    let word = word.replace(char::is_control, " ");
    match word.chars().all(|c| c.is_ascii_alphanumeric() || "-._/".contains(c)) {
        true => word,
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

fn installing(package: &Package, channel: &Channel, operators: &[Installed]) -> Markup {
    let request = match channel.name == package.default_channel {
        true => package.name.clone(),
        false => format!("{}/{}", package.name, channel.name),
    };
    // A tenant's catalog serves only its own namespace.
    let namespace = match package.catalog_namespace.as_str() {
        HOME_NAMESPACE => package.name.replace('.', "-"),
        own => own.into(),
    };
    html! {
        pre { code.copyable {
            "keelson install " (quoted(&request)) " --catalog " (quoted(&package.catalog))
            " -n " (quoted(&namespace))
        } }
        @for it in operators {
            p {
                (parts::health(it.health)) " "
                (it.version.as_deref().unwrap_or("Subscribed")) " in "
                a href=(address::operator(&it.namespace, &it.name)) { (it.namespace) }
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
        }
    }
}

#[cfg(test)]
mod tests {
    use super::quoted;

    #[test]
    fn a_channels_name_stays_one_word_of_the_install_command() {
        assert_eq!(quoted("etcd/stable-1.2"), "etcd/stable-1.2");
        assert_eq!(quoted("etcd/$(id)';\nid"), r"'etcd/$(id)'\''; id'");
    }
}
