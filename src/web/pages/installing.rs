//! How to install a package: a command that fits the reader, and what to know before running it.

use maud::{Markup, html};

use crate::admin::{self, Channel, Installed, Package};
use crate::api::{HOME_NAMESPACE, ObjectId};
use crate::web::address::{self, PackageRef};
use crate::web::command;
use crate::web::parts::{self, Tone};
use crate::web::site::Site;

pub struct Offer<'a> {
    pub package: &'a Package,
    pub channel: &'a Channel,
    /// All that the reader can see.
    pub others: &'a [Package],
    /// Its installs, from whatever catalog.
    pub operators: &'a [Installed],
    pub needs: &'a anyhow::Result<Vec<ObjectId>>,
}

impl Offer<'_> {
    pub fn card(&self, site: &Site) -> Markup {
        let is_from_here = |it: &Installed| PackageRef::behind(it) == PackageRef::of(self.package);
        html! {
            section.card #install {
                h2 { @if self.operators.is_empty() { "Install" } @else { "Installed" } }
                @for it in self.operators {
                    p {
                        (parts::health(it.health)) " "
                        (it.version.as_deref().unwrap_or("Subscribed")) " in "
                        a href=(address::operator(&it.namespace, &it.name)) { (it.namespace) }
                        @if !is_from_here(it) {
                            ", not from this catalog" @if let Some(other) = &it.catalog { " but from " (other) }
                        }
                    }
                }
                @match self.operators.first() {
                    // A second install is refused unless the two watch different namespaces.
                    Some(it) => (command::block(site, &["status", &it.name, "-n", &it.namespace])),
                    None => { (self.caveats()) (self.install(site)) }
                }
            }
        }
    }

    fn install(&self, site: &Site) -> Markup {
        let Self { package, channel, .. } = *self;
        let request = match channel.name == package.default_channel {
            true => package.name.clone(),
            false => format!("{}/{}", package.name, channel.name),
        };
        let home = package.catalog_namespace.as_str();
        let namespace = match (home, site.scope()) {
            (HOME_NAMESPACE, None | Some(HOME_NAMESPACE)) => package.name.replace('.', "-"),
            (HOME_NAMESPACE, Some(own)) | (own, _) => own.into(),
        };
        let is_shadowed = home != HOME_NAMESPACE
            && self
                .others
                .iter()
                .any(|it| it.catalog == package.catalog && it.catalog_namespace == HOME_NAMESPACE);
        let catalog = if is_shadowed {
            format!("{home}/{}", package.catalog)
        } else {
            package.catalog.clone()
        };
        let mut words = vec!["install", &request, "--catalog", &catalog, "-n", &namespace];
        let suits_default =
            |mode: &String| ["AllNamespaces", "OwnNamespace"].contains(&mode.as_str());
        let needs_target =
            !channel.install_modes.is_empty() && !channel.install_modes.iter().any(suits_default);
        if needs_target {
            words.extend(["--target-namespace", "default"]);
        }
        html! {
            (command::block(site, &words))
            @if needs_target { p.muted { "It watches another namespace than its own. Put yours in place of default." } }
        }
    }

    fn caveats(&self) -> Markup {
        let (package, head) = (self.package, &self.channel.version);
        let lacking = self.lacking();
        html! {
            @if let Some(version) = self.channel.fallback.as_deref().filter(|_| !lacking.is_empty()) {
                @let title = match version {
                    "none" => "It cannot be installed by itself.".into(),
                    version => format!("This installs {version}."),
                };
                (parts::notice(Tone::Attention, &title, format!(
                    "Version {head} requires {}, which no catalog here offers.", lacking.join(" and ")
                )))
            }
            @match self.needs {
                Ok(needs) if needs.is_empty() => {},
                Ok(needs) => (parts::notice(Tone::Attention, "First:", admin::advice_on(&package.name, needs))),
                Err(error) => (parts::gaps(&[format!("Whether it needs a ConfigMap or a Secret of yours: {error:#}")])),
            }
        }
    }

    /// What the head requires, and no package that the reader can see has.
    fn lacking(&self) -> Vec<String> {
        let packages = self.channel.required_packages.iter();
        let packages = packages.filter(|it| self.others.iter().all(|other| other.name != it.name));
        let provided =
            || self.others.iter().flat_map(|it| &it.channels).flat_map(|it| &it.provides);
        let apis = self.channel.requires.iter();
        let apis =
            apis.filter(|it| !provided().any(|api| api.kind == it.kind && api.group == it.group));
        let packages = packages.map(|it| format!("the package {}", it.name));
        packages.chain(apis.map(|it| format!("the API {}.{}", it.kind, it.group))).collect()
    }
}
