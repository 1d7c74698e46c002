//! A package on offer, as its PackageManifest describes it.

use semver::Version;
use serde::Serialize;
use serde_json::{Value, json};

use super::read::{self, non_empty};
use crate::api::{ApiDescription, Result};
use crate::content::bundle::Bundle;
use crate::content::reference::is_chart_address;
use crate::content::version::Range;
use crate::json::{Json, typed};
use crate::render::names;
use crate::render::package_manifest::MAX_ENTRIES;
use crate::wording::some_of;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Package {
    pub name: String,
    pub catalog: String,
    pub catalog_namespace: String,
    pub catalog_display_name: String,
    pub display_name: String,
    pub provider: String,
    pub summary: String,
    /// Markdown.
    pub description: String,
    pub default_channel: String,
    /// Of the default channel's head.
    pub version: String,
    pub keywords: Vec<String>,
    pub categories: Vec<String>,
    pub deprecation: Option<String>,
    pub links: Vec<WebLink>,
    #[serde(skip)]
    pub icon: Option<Icon>,
    /// Whether it is the one that its namespace's catalogs give for its name.
    #[serde(skip)]
    pub is_preferred: bool,
    pub channels: Vec<Channel>,
}

#[derive(Clone, Debug, Serialize)]
pub struct WebLink {
    pub name: String,
    pub url: String,
}

#[derive(Clone, Debug)]
pub struct Icon {
    pub media_type: String,
    pub base64: String,
}

/// A channel, and what its head is like.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Channel {
    pub name: String,
    pub head: String,
    pub version: String,
    pub deprecation: Option<String>,
    pub min_kube_version: Option<String>,
    pub image: Option<String>,
    /// Those that are supported.
    pub install_modes: Vec<String>,
    pub provides: Vec<ProvidedApi>,
    pub requires: Vec<ProvidedApi>,
    pub required_packages: Vec<RequiredPackage>,
    pub examples: Vec<Value>,
    /// Newest first.
    pub entries: Vec<Entry>,
    /// How many it has, of which only the newest are among `entries`.
    pub versions: usize,
    /// Whether its APIs and examples are left out, as the package has many channels.
    pub brief: bool,
    /// Set if its own catalog cannot meet the head's requirements: the version that would be
    /// installed from that catalog alone, or `none`.
    pub fallback: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RequiredPackage {
    pub name: String,
    pub range: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct ProvidedApi {
    /// Empty for a required API that the CSV does not describe.
    pub name: String,
    pub group: String,
    pub version: String,
    pub kind: String,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    pub version: String,
    pub image: Option<String>,
    pub deprecation: Option<String>,
    /// The entries from which an upgrade leads straight here, by name.
    pub upgrades_from: Vec<String>,
}

fn texts(list: &[Value]) -> Vec<String> {
    list.iter().filter_map(|item| non_empty(item.text(""))).collect()
}

fn deprecation(of: &Value) -> Option<String> {
    non_empty(of.text("/deprecation/message"))
}

/// The short description, or else the first line of prose in the long one.
fn summary(head: &Value) -> &str {
    let mut lines = head.text("/longDescription").lines();
    match head.text("/description") {
        "" => lines.find(|line| line.starts_with(char::is_alphabetic)).unwrap_or_default(),
        short => short,
    }
}

impl Package {
    pub(super) fn of(manifest: &Value) -> Self {
        let status = &manifest["status"];
        let channels = status.items("/channels");
        let default = channels.iter().find(|channel| channel["name"] == status["defaultChannel"]);
        let head = default.unwrap_or(&Value::Null).at("/currentCSVDesc");
        let categories = head.text("/annotations/categories").split(',');
        let link =
            |it: &Value| WebLink { name: it.text("/name").into(), url: it.text("/url").into() };
        let mut links = Vec::from_iter(head.items("/links").iter().map(link));
        let repository = non_empty(head.text("/annotations/repository"));
        let repository = repository.filter(|url| links.iter().all(|it| it.url != *url));
        links.extend(repository.map(|url| WebLink { name: "Repository".into(), url }));
        let name = status.text("/packageName");
        Self {
            name: name.into(),
            is_preferred: manifest.text("/metadata/name") == &*names::of_object(name),
            catalog: status.text("/catalogSource").into(),
            catalog_namespace: status.text("/catalogSourceNamespace").into(),
            catalog_display_name: status.text("/catalogSourceDisplayName").into(),
            display_name: head.text("/displayName").into(),
            provider: status.text("/provider/name").into(),
            summary: summary(head).into(),
            description: head.text("/longDescription").into(),
            default_channel: status.text("/defaultChannel").into(),
            version: head.text("/version").into(),
            keywords: texts(head.items("/keywords")),
            categories: categories.filter_map(|name| non_empty(name.trim())).collect(),
            deprecation: deprecation(status),
            links,
            icon: head.items("/icon").first().map(|icon| Icon {
                media_type: icon.text("/mediatype").into(),
                base64: icon.text("/base64data").into(),
            }),
            channels: channels.iter().map(Channel::of).collect(),
        }
    }

    /// Its links to its source and its release notes.
    pub fn upstream(&self) -> Vec<WebLink> {
        let words = ["source", "repo", "github", "gitlab", "release", "changelog", "change log"];
        let is_upstream = |link: &&WebLink| {
            let text = format!("{} {}", link.name, link.url).to_lowercase();
            link.url.starts_with("https://") && words.iter().any(|word| text.contains(word))
        };
        self.links.iter().filter(is_upstream).take(5).cloned().collect()
    }

    /// Whether `channel` is deprecated, or has fallen behind the default one.
    pub fn is_obsolete(&self, channel: &Channel) -> bool {
        let [own, usual] = [&channel.version, &self.version].map(|it| Version::parse(it).ok());
        channel.name != self.default_channel && (channel.deprecation.is_some() || own < usual)
    }

    /// The channel of that name, or the default one.
    pub fn channel(&self, name: Option<&str>) -> Option<&Channel> {
        self.channels.iter().find(|channel| channel.name == name.unwrap_or(&self.default_channel))
    }

    /// As [`Self::channel`], with an error that names those that there are.
    pub fn channel_or_error(&self, name: Option<&str>) -> Result<&Channel> {
        self.channel(name).ok_or_else(|| {
            let others = some_of(self.channels.iter().map(|channel| &channel.name), 10);
            let name = name.unwrap_or(&self.default_channel);
            read::missing(format!("{} has no channel {name}; it has {others}", self.name))
        })
    }
}

impl Channel {
    /// The address of its head, if that is a Helm chart.
    pub fn chart(&self) -> Option<&str> {
        self.image.as_deref().filter(|image| is_chart_address(image))
    }

    /// Whether it is certain that no version is in `range`. A long channel is not listed in full.
    pub fn lacks(&self, range: &Range) -> bool {
        let fits = |entry: &Entry| entry.version.parse().is_ok_and(|it| range.matches(&it));
        self.entries.len() < MAX_ENTRIES && !self.entries.iter().any(fits)
    }

    /// How many of its listed versions are newer than `version`.
    pub fn ahead_of(&self, version: &str) -> usize {
        let version = Version::parse(version).ok();
        self.entries.iter().filter(|it| Version::parse(&it.version).ok() > version).count()
    }

    /// As if it ended at its newest version in `range`, of which only the image is known.
    pub fn up_to(&self, range: &Range) -> Result<Self> {
        let fits = |entry: &&Entry| entry.version.parse().is_ok_and(|it| range.matches(&it));
        let Entry { name, version, image, .. } =
            self.entries.iter().find(fits).ok_or_else(|| {
                let versions = some_of(self.entries.iter().map(|entry| &entry.version), 10);
                read::missing(format!(
                    "no listed version of channel {} fits {range}; it has {versions}",
                    self.name
                ))
            })?;
        if *name == self.head {
            return Ok(self.clone());
        }
        let head = json!({"version": version, "brief": true});
        Ok(self
            .headed_by(json!({"currentCSV": name, "currentCSVDesc": head, "bundleImage": image})))
    }

    /// With all that `bundle`, which is its head, says of itself.
    pub fn described_by(&self, bundle: &Bundle) -> Self {
        let mut head = bundle.csv["spec"].clone();
        head.set("/annotations", bundle.csv.at("/metadata/annotations").clone());
        let of_kind = |kind| bundle.properties.iter().filter(move |it| it.kind == kind);
        let packages = of_kind("olm.package.required")
            .map(|it| json!({"name": it.value["packageName"], "range": it.value["versionRange"]}));
        self.headed_by(json!({
            "currentCSV": self.head,
            "currentCSVDesc": head,
            "bundleImage": self.image,
            "requiredPackages": Vec::from_iter(packages),
            "requiredAPIs": Vec::from_iter(of_kind("olm.gvk.required").map(|it| &it.value)),
        }))
    }

    fn headed_by(&self, head: Value) -> Self {
        let Self { name, deprecation, entries, versions, .. } = self.clone();
        Self { name, deprecation, entries, versions, ..Self::of(&head) }
    }

    fn of(channel: &Value) -> Self {
        let head = &channel["currentCSVDesc"];
        let apis = |role: &str| {
            let lists = ["customresourcedefinitions", "apiservicedefinitions"];
            let described = lists.into_iter().flat_map(|list| head[list][role].items(""));
            let api = |api: ApiDescription| ProvidedApi {
                group: api.resource().1.into(),
                name: api.name,
                version: api.version,
                kind: api.kind,
            };
            described.filter_map(|it| typed("", it).ok()).map(api).collect::<Vec<_>>()
        };
        let mut requires = apis("required");
        for api in channel.items("/requiredAPIs") {
            let [group, version, kind] =
                ["/group", "/version", "/kind"].map(|path| api.text(path).to_owned());
            let is_it =
                |it: &ProvidedApi| it.group == group && it.version == version && it.kind == kind;
            if !requires.iter().any(is_it) {
                requires.push(ProvidedApi { name: String::new(), group, version, kind });
            }
        }
        let package = |it: &Value| RequiredPackage {
            name: it.text("/name").into(),
            range: it.text("/range").into(),
        };
        let modes = head.items("/installModes").iter().filter(|mode| mode["supported"] == true);
        let entry = |entry: &Value| Entry {
            name: entry.text("/name").into(),
            version: entry.text("/version").into(),
            image: non_empty(entry.text("/bundleImage")),
            deprecation: deprecation(entry),
            upgrades_from: texts(entry.items("/upgradesFrom")),
        };
        Self {
            name: channel.text("/name").into(),
            head: channel.text("/currentCSV").into(),
            version: head.text("/version").into(),
            deprecation: deprecation(channel),
            min_kube_version: non_empty(head.text("/minKubeVersion")),
            image: non_empty(channel.text("/bundleImage")),
            install_modes: modes.map(|mode| mode.text("/type").to_owned()).collect(),
            provides: apis("owned"),
            requires,
            required_packages: channel.items("/requiredPackages").iter().map(package).collect(),
            examples: serde_json::from_str(head.text("/annotations/alm-examples"))
                .unwrap_or_default(),
            entries: channel.items("/entries").iter().map(entry).collect(),
            versions: channel["versions"].as_u64().unwrap_or_default() as usize,
            brief: head["brief"] == true,
            fallback: non_empty(channel.text("/fallback")),
        }
    }
}
