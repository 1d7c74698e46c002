//! Reads a bundle's Kubernetes objects and mends their authors' slips.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::kinds::{self, CRD, CSV};
use super::{Files, Reader, files_in, items, names, shapes, text};
use crate::content::document::{Document, Fault, Location};
use crate::content::property::Gvk;

pub struct Manifest {
    pub value: Value,
    pub place: Location,
}

impl Manifest {
    /// The field at `path`, whose keys are joined by dots.
    pub fn get(&self, path: &str) -> Part<'_> {
        Part { value: &self.value, place: self.place.clone() }.get(path)
    }
}

/// A value in a manifest, which is null if it is absent, and where it is written.
pub struct Part<'a> {
    pub value: &'a Value,
    pub place: Location,
}

impl<'a> Part<'a> {
    /// As [`Manifest::get`].
    pub fn get(&self, path: &str) -> Self {
        path.split('.')
            .fold(Self { value: self.value, place: self.place.clone() }, |part, key| part.key(key))
    }

    /// For a key that may hold dots itself.
    pub fn key(&self, key: &str) -> Self {
        Self { value: &self.value[key], place: self.place.at(&format!(".{key}")) }
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        let item =
            move |(position, value)| Self { value, place: self.place.at(&format!("[{position}]")) };
        items(self.value).enumerate().map(item)
    }

    pub fn text(&self) -> &'a str {
        text(self.value)
    }
}

#[derive(Default)]
pub struct Manifests {
    pub csv: Option<Manifest>,
    pub objects: Vec<Manifest>,
    /// Positions in `objects`, by group, kind, namespace and name.
    positions: HashMap<[String; 4], usize>,
    /// Whether a file could not be read, so that what seems to be missing may be in it.
    pub is_partial: bool,
}

impl Manifests {
    pub fn read(files: &Files, reader: &mut Reader, faults: &mut Vec<Fault>) -> Self {
        let mut manifests = Self::default();
        for (path, bytes) in files_in(files, "manifests") {
            let (documents, file) = (reader.documents(path, bytes, faults), Location::file(path));
            manifests.is_partial |= documents.is_none();
            for document in documents.into_iter().flatten() {
                manifests.add(document, &file, faults);
            }
        }
        let nested = files.keys().filter(|path| {
            path.strip_prefix("manifests/")
                .is_some_and(|rest| rest.contains('/') && !rest.split('/').any(names::is_stray))
        });
        faults.extend(nested.map(|path| {
            Location::file(path).warning("subfolders are not read; move this file up to manifests/")
        }));
        manifests.require_csv(&Location::file("manifests"), faults);
        manifests
    }

    pub fn require_csv(&self, place: &Location, faults: &mut Vec<Fault>) {
        if self.csv.is_none() && !self.is_partial {
            faults.push(place.fatal("there is no ClusterServiceVersion; a bundle needs one"));
        }
    }

    pub fn add(&mut self, document: Document, file: &Location, faults: &mut Vec<Fault>) {
        let place = document.place(file);
        let kind = document.field("kind").map(text).unwrap_or_default().to_owned();
        if kind.is_empty() {
            let is_meant = document.field("apiVersion").is_some();
            return faults.push(match is_meant {
                true => place.fatal("kind is missing"),
                false => place.warning("this is no Kubernetes object and is left out"),
            });
        }
        if kind == "List" {
            for item in document.into_items("items") {
                self.add(item, file, faults);
            }
            return;
        }
        let api_version = api_version(&document, &kind);
        let is_allowed = kinds::lookup(kinds::group_of(&api_version), &kind).is_some();
        // What is never applied need not be well-formed.
        let mut ignored = Vec::new();
        let mut value = match is_allowed {
            true => document.mend(shapes::of(Some(&kind)), file, faults),
            false => document.mend(shapes::of(None), file, &mut ignored),
        };
        if text(&value["metadata"]["name"]).is_empty() || api_version.is_empty() {
            self.is_partial |= is_allowed;
            let fault = if is_allowed {
                place.at(".metadata.name").fatal(format!("this {kind} has no metadata.name"))
            } else {
                place.warning(format!("this {kind} lacks a name or apiVersion and is left out"))
            };
            return faults.push(fault);
        }
        if let Some(fields) = value.as_object_mut() {
            fields.insert("apiVersion".into(), api_version.into());
            fields.retain(|key, _| !is_allowed || key != "status");
        }
        match kind.as_str() {
            CSV => self.set_csv(Manifest { value, place }, faults),
            _ => self.push(Manifest { value, place }, faults),
        }
    }

    fn set_csv(&mut self, mut csv: Manifest, faults: &mut Vec<Fault>) {
        if let Some(spec) = csv.value.get_mut("spec").and_then(Value::as_object_mut) {
            spec.entry("displayName").or_insert(json!(""));
            if let Some(install) = spec.entry("install").or_insert(json!({})).as_object_mut() {
                install.entry("strategy").or_insert(json!("deployment"));
            }
        }
        match &self.csv {
            None => self.csv = Some(csv),
            Some(first) if first.value == csv.value => {}
            Some(first) => faults.push(csv.place.fatal(format!(
                "a second ClusterServiceVersion (the first is at {}); keep only one",
                first.place
            ))),
        }
    }

    fn push(&mut self, manifest: Manifest, faults: &mut Vec<Fault>) {
        let (value, metadata) = (&manifest.value, &manifest.value["metadata"]);
        let (kind, name) = (text(&value["kind"]), text(&metadata["name"]));
        let group = kinds::group_of(text(&value["apiVersion"]));
        if is_crd(value) {
            let missing = ["/spec/group", "/spec/names/kind"].into_iter();
            for pointer in missing.filter(|pointer| value.pointer(pointer).is_none()) {
                let path = pointer.replace('/', ".");
                let message = format!("CRD {name}: {} is missing", path.trim_start_matches('.'));
                faults.push(manifest.place.at(&path).fatal(message));
            }
        }
        // Allowed kinds all land in the operator's namespace, whichever they name.
        let is_allowed = kinds::lookup(group, kind).is_some();
        let namespace = if is_allowed { "" } else { text(&metadata["namespace"]) };
        let key = [group, kind, namespace, name].map(str::to_owned);
        let position = *self.positions.entry(key).or_insert(self.objects.len());
        match self.objects.get_mut(position) {
            None => self.objects.push(manifest),
            Some(first) if first.value == manifest.value => {}
            Some(first) => {
                let message = format!("{kind} {name} overrides the one at {}", first.place);
                faults.push(manifest.place.warning(message));
                *first = manifest;
            }
        }
    }

    pub fn check_owned_crds(&self, faults: &mut Vec<Fault>) {
        let Some(csv) = self.csv.as_ref().filter(|_| !self.is_partial) else { return };
        let described = csv.get("spec.customresourcedefinitions.owned").items();
        for Part { value: owned, place } in described {
            let (name, version) = (text(&owned["name"]), text(&owned["version"]));
            let key = ["apiextensions.k8s.io", CRD, "", name].map(str::to_owned);
            let fault = match self.positions.get(&key).and_then(|at| self.objects.get(*at)) {
                None => place
                    .at(".name")
                    .fatal(format!("the CSV owns CRD {name}, which is not in manifests/; add it")),
                Some(crd) if crd_apis(&crd.value).any(|api| api.version == version) => {
                    let (given, kind) = (text(&owned["kind"]), crd.get("spec.names.kind").text());
                    if given == kind || kind.is_empty() {
                        continue;
                    }
                    let message =
                        format!("the CSV gives CRD {name} the kind {given:?}, but it is {kind}");
                    place.at(".kind").warning(message)
                }
                Some(crd) => place.at(".version").fatal(format!(
                    "the CSV owns version {version:?} of CRD {name}, which {} does not define",
                    crd.place
                )),
            };
            faults.push(fault);
        }
    }
}

/// The `apiVersion` that the author meant. OLM goes by the kind alone, so slips went unnoticed.
fn api_version(document: &Document, kind: &str) -> String {
    let written = document.field("apiVersion").map(text).unwrap_or_default();
    let Some(current) = kinds::api_version(kind) else {
        return written.to_owned();
    };
    let lacks_group = !written.contains('/');
    // These versions are gone from Kubernetes, and their successors have the same fields.
    let is_retired = kinds::group_of(written) == kinds::group_of(current)
        && matches!(kinds::group_of(current), "rbac.authorization.k8s.io" | "scheduling.k8s.io");
    if kind == CSV || lacks_group || is_retired { current } else { written }.to_owned()
}

pub fn is_crd(object: &Value) -> bool {
    object["kind"] == CRD && kinds::group_of(text(&object["apiVersion"])) == "apiextensions.k8s.io"
}

/// Every version of a CRD, served or not. A `v1beta1` CRD may name its only one in `spec.version`.
pub fn crd_apis(crd: &Value) -> impl Iterator<Item = Gvk> {
    let spec = &crd["spec"];
    let single = (crd["apiVersion"] != "apiextensions.k8s.io/v1").then_some(&spec["version"]);
    let versions = items(&spec["versions"]).map(|version| &version["name"]).chain(single);
    versions.filter_map(Value::as_str).map(|version| Gvk {
        group: text(&spec["group"]).to_owned(),
        kind: text(&spec["names"]["kind"]).to_owned(),
        version: version.to_owned(),
    })
}
