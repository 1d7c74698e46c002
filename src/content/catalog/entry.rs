//! Makes an index entry from a bundle's properties.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use semver::Version;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Entry, Requirement, inline};
use crate::content::bundle::{Bundle, kinds};
use crate::content::document::{self, Object};
use crate::content::property::{Gvk, Meaning, Property};
use crate::content::version;

/// Keeps one copy of what many entries repeat, and counts the memory that the index takes.
#[derive(Default)]
pub struct Store {
    names: HashSet<Arc<str>>,
    apis: HashSet<Arc<[Gvk]>>,
    lists: HashSet<Arc<[String]>>,
    /// An estimate.
    pub bytes: usize,
}

impl Store {
    pub fn name(&mut self, name: &str) -> Arc<str> {
        self.bytes += size_of::<Arc<str>>();
        intern(&mut self.names, name, || self.bytes += 64 + name.len())
    }

    fn list(&mut self, texts: &[String]) -> Arc<[String]> {
        intern(&mut self.lists, texts, || {
            self.bytes += texts.iter().map(|text| 48 + text.len()).sum::<usize>()
        })
    }

    fn apis(&mut self, apis: &[Gvk]) -> Arc<[Gvk]> {
        let cost = |api: &Gvk| 128 + api.group.len() + api.kind.len() + api.version.len();
        intern(&mut self.apis, apis, || self.bytes += apis.iter().map(cost).sum::<usize>())
    }
}

fn intern<T>(known: &mut HashSet<Arc<T>>, value: &T, on_new: impl FnOnce()) -> Arc<T>
where
    T: Eq + Hash + ?Sized,
    Arc<T>: for<'a> From<&'a T>,
{
    known.get(value).cloned().unwrap_or_else(|| {
        on_new();
        let new = Arc::from(value);
        known.insert(Arc::clone(&new));
        new
    })
}

/// What the resolver needs of a CSV. It deserializes from a CSV's `spec`.
#[derive(Default, Deserialize)]
struct CsvFacts<'a> {
    #[serde(borrow, rename = "minKubeVersion", alias = "MinKubeVersion")]
    min_kube_version: Option<Cow<'a, str>>,
    #[serde(borrow, rename = "customresourcedefinitions")]
    crds: Option<Descriptions<'a>>,
    #[serde(borrow, rename = "apiservicedefinitions")]
    services: Option<Descriptions<'a>>,
}

#[derive(Deserialize)]
struct Descriptions<'a> {
    #[serde(borrow)]
    owned: Option<Vec<Description<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Description<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    group: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
}

/// The name of each owned API, by its group and lowercase kind.
type Owned = HashMap<(String, String), String>;

fn group_and_kind(api: &Gvk) -> (String, String) {
    (api.group.clone(), api.kind.to_lowercase())
}

/// An entry whose properties are being read.
#[derive(Default)]
pub struct Draft {
    provides: Vec<Gvk>,
    requires: Vec<Requirement>,
    properties: Vec<Property>,
    /// Present once the CSV is known.
    owned: Option<Owned>,
    min_kube_version: Option<Version>,
    manifests: Vec<Box<RawValue>>,
    /// Every `olm.package`: its package, version and release.
    pub identities: Vec<(String, Version, String)>,
    pub csv_metadata_count: usize,
    bytes: usize,
}

impl Draft {
    pub fn add_csv_metadata(&mut self, metadata: &Object<'_>) {
        self.csv_metadata_count += 1;
        let descriptions =
            |key| metadata.get(key).map(|json| serde_json::from_str(json.get())).transpose().ok();
        let facts = || {
            Some(CsvFacts {
                min_kube_version: metadata.text("minKubeVersion").ok(),
                crds: descriptions("crdDescriptions")?,
                services: descriptions("apiServiceDefinitions")?,
            })
        };
        self.learn(facts());
    }

    pub fn add(&mut self, kind: &str, value: &RawValue) -> Result<(), String> {
        let meaning = Meaning::of(kind, value)?;
        if matches!(meaning, Meaning::Requires(_) | Meaning::Other) {
            let values = document::count_values(value.get());
            self.bytes += kind.len() + value.get().len() + document::VALUE_BYTES * values;
            if self.bytes > crate::content::bundle::MAX_BYTES {
                return Err(format!("property {kind} is too large to be indexed"));
            }
        }
        if matches!(meaning, Meaning::Other) {
            let value = serde_json::from_str(value.get());
            let value = value.map_err(|error| format!("property {kind}: {error}"))?;
            self.properties.push(Property::new(kind, value));
        }
        self.take(meaning);
        Ok(())
    }

    fn take(&mut self, meaning: Meaning) {
        match meaning {
            Meaning::Package { name, version, release } => {
                self.identities.push((name, version, release));
            }
            Meaning::Provides(api) => self.provides.push(api),
            Meaning::Requires(requirement) => self.requires.push(requirement),
            Meaning::Other => {}
        }
    }

    /// Takes in an `olm.bundle.object`. Unless it is to be kept, only a CSV matters.
    pub fn add_object(&mut self, value: &RawValue, keep: bool) -> Result<(), String> {
        if !keep && self.owned.is_some() {
            return Ok(());
        }
        for manifest in inline::decode(value)? {
            if let Some(spec) = as_csv(&manifest).and_then(|csv| csv.get("spec")) {
                self.learn(serde_json::from_str(spec.get()).ok());
            }
            if keep {
                self.manifests.push(manifest);
            }
        }
        Ok(())
    }

    pub fn has_manifests(&self) -> bool {
        !self.manifests.is_empty()
    }

    fn learn(&mut self, facts: Option<CsvFacts<'_>>) {
        let Some(facts) = facts else { return };
        let [crds, services] = [facts.crds, facts.services]
            .map(|list| list.and_then(|list| list.owned).unwrap_or_default());
        let crds = crds.iter().map(|crd| {
            let group = crd.name.split_once('.').unwrap_or_default().1;
            ((group.to_owned(), crd.kind.to_lowercase()), crd.name.to_string())
        });
        let services = services
            .iter()
            .map(|api| ((api.group.to_string(), api.kind.to_lowercase()), String::new()));
        self.owned = Some(crds.chain(services).collect());
        self.min_kube_version =
            facts.min_kube_version.as_deref().and_then(version::parse_kubernetes);
    }

    pub fn finish(mut self, head: Head<'_>, store: &mut Store) -> Entry {
        self.provides.sort();
        self.provides.dedup();
        let (owns, ships) = split_by_owner(self.provides, self.owned.as_ref());
        let crd_name = |api| self.owned.as_ref()?.get(&group_and_kind(api)).cloned();
        let crd_names: Vec<_> = owns.iter().map(|api| crd_name(api).unwrap_or_default()).collect();
        let inline = (!self.manifests.is_empty()).then(|| inline::pack(&self.manifests).ok());
        let inline = inline.flatten();
        store.bytes += self.bytes + head.image.len() + inline.as_ref().map_or(0, |all| all.len());
        store.bytes += head.version.pre.len() + head.version.build.len();
        self.requires.shrink_to_fit();
        self.properties.shrink_to_fit();
        Entry {
            name: store.name(head.name),
            package: store.name(head.package),
            version: head.version,
            image: head.image.into(),
            owns: store.apis(&owns),
            crd_names: store.list(&crd_names),
            ships: store.apis(&ships),
            requires: self.requires,
            min_kube_version: self.min_kube_version,
            properties: self.properties,
            deprecation: None,
            inline,
        }
    }
}

/// The APIs that are owned, and the others.
///
/// A CRD has one owner for all of its versions, whichever of them the CSV describes. If the CSV
/// describes a kind that is not provided, it is a slip for some kind of that group.
fn split_by_owner(apis: Vec<Gvk>, owned: Option<&Owned>) -> (Vec<Gvk>, Vec<Gvk>) {
    let Some(owned) = owned else {
        return (apis, Vec::new());
    };
    let provided: HashSet<_> = apis.iter().map(group_and_kind).collect();
    let unclear: HashSet<_> =
        owned.keys().filter(|key| !provided.contains(*key)).map(|(group, _)| group).collect();
    apis.into_iter()
        .partition(|api| unclear.contains(&api.group) || owned.contains_key(&group_and_kind(api)))
}

/// What identifies a bundle.
pub struct Head<'a> {
    pub name: &'a str,
    pub package: &'a str,
    pub version: Version,
    pub image: &'a str,
}

pub fn as_csv(manifest: &RawValue) -> Option<Object<'_>> {
    let object = Object::parse(manifest, "").ok()?;
    (object.text("kind").ok()? == kinds::CSV).then_some(object)
}

impl Entry {
    /// The entry for a bundle that is already at hand, such as an installed one.
    pub fn of(bundle: &Bundle) -> Self {
        let mut draft = Draft::default();
        for property in &bundle.properties {
            match property.meaning() {
                Ok(Meaning::Other) | Err(_) => draft.properties.push(property.clone()),
                Ok(meaning) => draft.take(meaning),
            }
        }
        draft.learn(CsvFacts::deserialize(&bundle.csv["spec"]).ok());
        let (name, package, version) = (&bundle.name, &bundle.package, bundle.version.clone());
        draft.finish(Head { name, package, version, image: "" }, &mut Store::default())
    }
}
