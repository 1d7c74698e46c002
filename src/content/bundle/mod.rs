//! Reads and validates registry+v1 bundles.

mod advice;
mod csv;
mod files;
pub mod kinds;
pub mod legacy;
mod manifests;
mod mentions;
mod metadata;
pub mod names;
mod properties;
pub mod shapes;
mod slips;
#[cfg(test)]
pub(crate) mod tests;
mod unused;

use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::csv::{items, text};
use self::files::{Reader, files_in};
use self::manifests::Manifests;
use self::metadata::Metadata;
use crate::content::document::{self, Document, Fault, Location};
use crate::content::property::{self, Property};

pub use self::metadata::{
    ANNOTATIONS_FILE, annotations_for, is_annotations_file, labels, with_annotations,
};

pub use self::advice::MISPLACED;
pub use self::csv::{NAMESPACE_PLACEHOLDER, operands};
pub use self::files::Files;
pub use self::manifests::crd_apis;
pub use self::mentions::{Mention, mentions};

/// The most that a bundle's files may hold together, in bytes.
pub const MAX_BYTES: usize = 64 << 20;
pub const MAX_FILES: usize = 10_000;
/// The folders of a bundle that are read.
pub const FOLDERS: [&str; 2] = ["manifests", "metadata"];

/// A valid bundle. Its JSON form is kept in clusters as a revision, so it is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bundle {
    pub package: String,
    /// The CSV's name.
    pub name: String,
    pub version: Version,
    pub channels: Vec<String>,
    pub default_channel: Option<String>,
    /// With authors' quirks mended: the right `apiVersion`, keys in their proper case, no nulls,
    /// and strings for label and annotation values.
    pub csv: Value,
    /// Every other manifest, in file order, each with `apiVersion`, `kind` and `metadata.name`.
    pub objects: Vec<Value>,
    /// Declared and derived, without `olm.bundle.object` and `olm.csv.metadata`.
    pub properties: Vec<Property>,
}

/// Every fault of a bundle that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}", summary(.0))]
pub struct Error(Vec<Fault>);

fn summary(faults: &[Fault]) -> String {
    const SHOWN: usize = 5;
    let shown = Vec::from_iter(faults.iter().take(SHOWN).map(Fault::to_string)).join("; ");
    match faults.len().saturating_sub(SHOWN) {
        0 => shown,
        more => format!("{shown}; and {more} more"),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Publishing,
    Installing,
}

/// All that reading a bundle found.
pub struct Report {
    /// Present unless a fault is fatal.
    pub bundle: Option<Bundle>,
    pub faults: Vec<Fault>,
}

impl Report {
    fn into_result(mut self) -> Result<Bundle, Error> {
        self.faults.retain(Fault::is_fatal);
        self.bundle.ok_or(Error(self.faults))
    }
}

impl Bundle {
    /// Reads a bundle to install it. A fault in a part that no install uses does not count.
    pub fn read(files: &Files) -> Result<Self, Error> {
        Self::inspect_for(Purpose::Installing, files).into_result()
    }

    /// Reads a bundle and finds all of its faults, also those that do not bar its use.
    pub fn inspect(files: &Files) -> Report {
        Self::inspect_for(Purpose::Publishing, files)
    }

    fn inspect_for(purpose: Purpose, files: &Files) -> Report {
        let (mut reader, mut faults) = (Reader::default(), Vec::new());
        let metadata = Metadata::read(files, &mut reader, &mut faults);
        let manifests = Manifests::read(files, &mut reader, &mut faults);
        advice::give(&manifests, &mut faults);
        faults.extend(advice::on_misplaced(files));
        manifests.check_owned_crds(&mut faults);
        let mut report = Self::assemble(purpose, metadata, manifests, faults);
        document::pinpoint(&mut report.faults, |file| files.get(file).map(Vec::as_slice));
        report.faults.sort();
        report
    }

    /// A bundle whose manifests come from a catalog or a cluster and not from files.
    ///
    /// The CRDs that the CSV owns may be absent. The properties that OLM noted on an installed CSV
    /// count as declared.
    pub fn from_objects(package: &str, objects: Vec<Value>) -> Result<Self, Error> {
        let mut faults = Vec::new();
        let mut manifests = Manifests::default();
        for object in objects {
            manifests.add(Document::from(object), &Location::default(), &mut faults);
        }
        manifests.require_csv(&Location::default(), &mut faults);
        let metadata = Metadata { package: package.to_owned(), ..Metadata::default() };
        let noted = manifests.csv.iter().flat_map(|csv| properties::noted(&csv.value)).collect();
        let mut bundle =
            Self::assemble(Purpose::Installing, metadata, manifests, faults).into_result()?;
        bundle.declare(noted);
        Ok(bundle)
    }

    fn assemble(
        purpose: Purpose,
        metadata: Metadata,
        manifests: Manifests,
        mut faults: Vec<Fault>,
    ) -> Report {
        let Some(csv) = manifests.csv else {
            return Report { bundle: None, faults };
        };
        let version = match text(&csv.value["spec"]["version"]) {
            "" => Err("version is missing; set it, for example to 1.0.0".to_owned()),
            version => property::parse_version(version),
        };
        let version = version.map_err(|cause| {
            faults.push(csv.place.at(".spec.version").fatal(format!("spec.{cause}")))
        });
        let objects: Vec<_> = manifests.objects.into_iter().map(|object| object.value).collect();
        let properties = properties::gather(&metadata, &csv, &objects, &mut faults);
        if purpose == Purpose::Installing && !metadata.package.is_empty() {
            faults.retain(|fault| !unused::holds(&csv.place, &fault.place));
        }
        let usable = !faults.iter().any(Fault::is_fatal);
        let bundle = version.ok().filter(|_| usable).map(|version| Self {
            package: metadata.package,
            name: text(&csv.value["metadata"]["name"]).to_owned(),
            version,
            channels: metadata.channels,
            default_channel: metadata.default_channel,
            csv: csv.value,
            objects,
            properties,
        });
        Report { bundle, faults }
    }

    /// Adds properties that are known from elsewhere, such as the bundle's catalog.
    pub fn declare(&mut self, mut properties: Vec<Property>) {
        properties.retain(|property| !properties::is_derived_only(property));
        self.properties.extend(properties);
        property::dedup(&mut self.properties);
    }

    pub fn release(&self) -> &str {
        text(&self.csv["spec"]["release"])
    }

    pub fn replaces(&self) -> &str {
        text(&self.csv["spec"]["replaces"])
    }

    pub fn skips(&self) -> impl Iterator<Item = &str> {
        items(&self.csv["spec"]["skips"]).map(text).filter(|name| !name.is_empty())
    }

    pub fn skip_range(&self) -> &str {
        text(&self.csv["metadata"]["annotations"]["olm.skipRange"])
    }

    /// The valid images that the CSV names, each with the name that it has there, if any.
    pub fn images(&self) -> impl Iterator<Item = (&str, &str)> {
        csv::images(&self.csv).filter(|(image, _)| names::is_image(image))
    }

    /// What the operator is told to run, which its author may have forgotten to list as related.
    pub fn operand_images(&self) -> impl Iterator<Item = (&str, &str)> {
        csv::containers(&self.csv).flat_map(operands)
    }

    /// What looks like an image in the containers' commands, arguments and variables.
    pub fn mentioned_images(&self) -> impl Iterator<Item = Mention<'_>> {
        csv::containers(&self.csv).flat_map(mentions)
    }
}

/// The files that the bundle is read from. What else lies in its folders, perhaps through a link,
/// is not for publishing.
pub fn used_files(files: &Files) -> Files {
    let holding = |folder, is_used: fn(&Document) -> bool| {
        files_in(files, folder).filter(move |(_, bytes)| {
            document::documents(bytes).is_ok_and(|documents| documents.iter().any(is_used))
        })
    };
    let is_manifest = |document: &Document| {
        document.field("kind").is_some()
            && document.field("metadata").or(document.field("items")).is_some()
    };
    let used = holding("manifests", is_manifest).chain(holding("metadata", metadata::is_metadata));
    used.map(|(path, bytes)| (path.to_owned(), bytes.to_owned())).collect()
}
