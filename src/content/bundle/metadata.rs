//! Reads `metadata/`, whose files are known by their top-level key and not by their name.

use std::collections::{BTreeMap, HashSet};

use serde_json::json;

use super::manifests::{Manifest, Part};
use super::{Files, Reader, files_in, names};
use crate::content::document::Severity::{Fatal, Invalid, Warning};
use crate::content::document::{self, Document, Fault, Location, MAX_VALUES, Shape};
use crate::content::property::Property;

const PREFIX: &str = "operators.operatorframework.io.bundle.";
const MEDIA_TYPE: &str = "registry+v1";
const KEYS: [&str; 3] = ["annotations", "dependencies", "properties"];
const DEPENDENCY_TYPES: [&str; 4] = ["olm.package", "olm.gvk", "olm.label", "olm.constraint"];
pub const ANNOTATIONS_FILE: &str = "metadata/annotations.yaml";

#[derive(Default)]
pub struct Metadata {
    pub package: String,
    pub channels: Vec<String>,
    pub default_channel: Option<String>,
    pub declared: Vec<(Location, Property)>,
}

impl Metadata {
    pub fn read(files: &Files, reader: &mut Reader, faults: &mut Vec<Fault>) -> Self {
        let mut metadata = Self::default();
        let mut annotated: Option<Location> = None;
        let mut is_partial = false;
        for (path, bytes) in files_in(files, "metadata") {
            let (documents, file) = (reader.documents(path, bytes, faults), Location::file(path));
            is_partial |= documents.is_none();
            for document in documents.into_iter().flatten() {
                let place = file.line(document.line);
                if !is_metadata(&document) && names::is_yaml_or_json(path) {
                    let keys = KEYS.join(", ");
                    let message = format!("this has none of the keys {keys}, and is left out");
                    faults.push(place.warning(message));
                    continue;
                }
                if let Some(annotations) = annotations(&document, &file, faults) {
                    match &annotated {
                        None => metadata.annotate(&annotations, &place, faults),
                        Some(first) => faults
                            .push(place.warning(format!("only the annotations at {first} count"))),
                    }
                    annotated.get_or_insert(place.clone());
                }
                metadata.declared.extend(declared(document, &file, faults));
            }
        }
        if annotated.is_none() && !is_partial {
            faults.push(Location::file(ANNOTATIONS_FILE).fatal(format!(
                "no file in metadata/ has the key `annotations`; add one that sets \
                 {PREFIX}package.v1 and {PREFIX}channels.v1"
            )));
        }
        metadata
    }

    fn annotate(&mut self, annotations: &Annotations, place: &Location, faults: &mut Vec<Fault>) {
        let get = |key| annotations.get(&format!("{PREFIX}{key}")).map_or("", |value| value.trim());
        let mut report = |severity, key: &str, problem: &str| {
            let place = place.at(&format!(".annotations.{PREFIX}{key}"));
            faults.push(place.fault(severity, format!("{PREFIX}{key} is {problem}")));
        };
        self.package = get("package.v1").to_owned();
        let mut seen = HashSet::from([""]);
        let channels = get("channels.v1").split(',').map(str::trim).take(MAX_VALUES);
        self.channels = channels.filter(|name| seen.insert(name)).map(str::to_owned).collect();
        self.default_channel = Some(get("channel.default.v1").to_owned()).filter(|c| !c.is_empty());

        if self.package.is_empty() {
            report(Fatal, "package.v1", "missing; name the package");
        } else if !names::is_package(&self.package) {
            report(Invalid, "package.v1", &format!("{:?}; {}", self.package, names::PACKAGE_RULE));
        }
        if self.channels.is_empty() {
            report(Invalid, "channels.v1", "missing; name a channel, such as stable");
        }
        match get("mediatype.v1") {
            MEDIA_TYPE => {}
            "" => report(Warning, "mediatype.v1", &format!("missing; set it to {MEDIA_TYPE}")),
            other => {
                report(Fatal, "mediatype.v1", &format!("{other:?}; only {MEDIA_TYPE} is read"))
            }
        }
    }
}

pub fn is_metadata(document: &Document) -> bool {
    KEYS.iter().any(|key| document.field(key).is_some())
}

type Annotations = BTreeMap<String, String>;

fn annotations(
    document: &Document,
    file: &Location,
    faults: &mut Vec<Fault>,
) -> Option<Annotations> {
    document.field("annotations")?;
    let shape = Shape::object([("annotations", Shape::Text.map())]);
    let mut value = document.clone().mend(&shape, file, faults);
    Some(serde_json::from_value(value.get_mut("annotations")?.take()).unwrap_or_default())
}

/// The properties and dependencies of `document`, both as a catalog writes them.
fn declared(
    document: Document,
    file: &Location,
    faults: &mut Vec<Fault>,
) -> Vec<(Location, Property)> {
    if !document.value.is_object() {
        return Vec::new();
    }
    let list = Shape::object([("type", Shape::Text), ("value", Shape::Any)]).list();
    let shape = Shape::object([("dependencies", list.clone()), ("properties", list)]);
    let place = document.place(file);
    let whole = Manifest { value: document.mend(&shape, file, faults), place };
    let read = |item: Part<'_>| {
        let property = Property::new(item.get("type").text(), item.get("value").value.clone());
        (item.place, property)
    };
    for kind in whole.get("dependencies").items().map(|item| item.get("type")) {
        let is_known = DEPENDENCY_TYPES.contains(&kind.text().trim_end_matches(".required"));
        // The check of properties has words for a missing type, and for a slip.
        if !is_known
            && !kind.text().is_empty()
            && document::slip_for(kind.text(), DEPENDENCY_TYPES).is_none()
        {
            let (known, written) = (DEPENDENCY_TYPES.join(", "), kind.text());
            faults.push(kind.place.invalid(format!(
                "a dependency of type {written} requires nothing; use one of {known}"
            )));
        }
    }
    let dependencies = whole.get("dependencies").items().map(read);
    let dependencies =
        dependencies.map(|(place, dependency)| (place, dependency.into_requirement()));
    dependencies.chain(whole.get("properties").items().map(read)).collect()
}

/// Whether `bytes` hold a bundle's annotations.
pub fn is_annotations_file(bytes: &[u8]) -> bool {
    let documents = document::documents(bytes).unwrap_or_default();
    documents.iter().any(|document| document.field("annotations").is_some())
}

/// The labels of the bundle's image: its annotations.
pub fn labels(files: &Files) -> BTreeMap<String, String> {
    let mut labels = files_in(files, "metadata")
        .flat_map(|(_, bytes)| document::documents(bytes).unwrap_or_default())
        .find_map(|document| annotations(&document, &Location::default(), &mut Vec::new()))
        .unwrap_or_default();
    labels.extend(layout());
    labels
}

/// `files` with an annotations file, for a bundle that has its annotations elsewhere.
pub fn with_annotations(mut files: Files, annotations: &BTreeMap<String, String>) -> Files {
    let text = format!("{:#}\n", json!({"annotations": annotations}));
    files.insert(ANNOTATIONS_FILE.to_owned(), text.into_bytes());
    files
}

/// The annotations of a bundle of `package`.
pub fn annotations_for(package: &str, channels: &[&str], default_channel: &str) -> Annotations {
    let channels = channels.join(",");
    let own = [
        ("package.v1", package),
        ("channels.v1", &channels),
        ("channel.default.v1", default_channel),
    ];
    own.into_iter().map(prefixed).chain(layout()).collect()
}

fn layout() -> [(String, String); 3] {
    [("mediatype.v1", MEDIA_TYPE), ("manifests.v1", "manifests/"), ("metadata.v1", "metadata/")]
        .map(prefixed)
}

fn prefixed((key, value): (&str, &str)) -> (String, String) {
    (format!("{PREFIX}{key}"), value.to_owned())
}
