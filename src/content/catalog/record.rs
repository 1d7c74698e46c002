//! Reads one object of a catalog into what the index keeps of it.

use std::collections::HashMap;
use std::sync::Arc;

use semver::{Prerelease, Version};

use super::entry::{Draft, Head, Store};
use super::{BUNDLE, CHANNEL, DEPRECATIONS, Edge, Entry, PACKAGE, Requirement};
use crate::content::bundle::names;
use crate::content::document::Severity::{Fatal, Invalid, Warning};
use crate::content::document::{Descent, Lazy, Object, Plan, Severity};
use crate::content::property;
use crate::content::version::Range;

pub enum Record {
    Package {
        default_channel: String,
    },
    /// The edges' `bundle` is not yet set.
    Channel {
        name: String,
        entries: Vec<(Arc<str>, Edge)>,
    },
    Bundle {
        entry: Box<Entry>,
        release: Box<str>,
    },
    Deprecations(Vec<Deprecation>),
    /// An object that could not be read, so that others' references to it are not faults too.
    Broken {
        schema: String,
        name: Arc<str>,
    },
}

pub struct Deprecation {
    pub schema: String,
    pub name: String,
    pub message: String,
}

pub struct Reader<'a> {
    pub store: &'a mut Store,
    /// Also look for faults that do not keep a package from serving.
    pub is_thorough: bool,
    /// For the faults that an older opm lets pass.
    pub outdated: Severity,
    pub findings: Vec<(Severity, String)>,
}

/// Takes a bundle's properties apart as they pass, and with them its `olm.csv.metadata`, which is
/// most of a catalog's text.
pub struct Properties;
pub struct CsvMetadata;

impl Plan for Properties {
    type Items = CsvMetadata;

    fn descent(so_far: &Object<'_>, key: &str) -> Descent {
        match key == "properties" && so_far.keys().all(|earlier| earlier != key) {
            true => Descent::List,
            false => Descent::Keep,
        }
    }
}

impl Plan for CsvMetadata {
    type Items = Lazy;

    fn descent(so_far: &Object<'_>, key: &str) -> Descent {
        let follows_type = key == "value" && so_far.keys().eq(["type"]);
        match follows_type && so_far.text("type").is_ok_and(|kind| kind == property::CSV_METADATA) {
            true => Descent::Object,
            false => Descent::Keep,
        }
    }
}

/// The package that a catalog object belongs to. It is empty if the object does not say.
pub fn package_of(object: &Object<'_>) -> String {
    let is_header = object.text("schema").is_ok_and(|schema| schema == PACKAGE);
    object.text(if is_header { "name" } else { "package" }).unwrap_or_default().into_owned()
}

impl Reader<'_> {
    /// `None` for an object of an unknown schema, or of none.
    pub fn read(&mut self, object: &Object<'_>) -> Option<Record> {
        let schema = object.required_text("schema").map_err(|cause| {
            let hint = "list files that are not part of the catalog in .indexignore";
            self.find(Fatal, format!("{cause}; {hint}"));
        });
        let schema = schema.ok()?;
        let record = match &*schema {
            PACKAGE => self.package(object),
            CHANNEL => self.channel(object),
            BUNDLE => self.bundle(object),
            DEPRECATIONS => self.deprecations(object),
            _ => return None,
        };
        self.findings.extend(distinct_keys(object).err().map(|cause| (self.outdated, cause)));
        let name = object.text("name").unwrap_or_default();
        let record = record.unwrap_or_else(|cause| {
            // A deprecation only informs.
            self.find(if schema == DEPRECATIONS { self.outdated } else { Fatal }, cause);
            Record::Broken { schema: schema.to_string(), name: self.store.name(&name) }
        });
        let noun = schema.trim_start_matches("olm.");
        for (_, message) in self.findings.iter_mut().filter(|_| schema != PACKAGE) {
            *message = format!("{}: {message}", format!("{noun} {name}").trim_end());
        }
        Some(record)
    }

    fn find(&mut self, severity: Severity, message: impl Into<String>) {
        self.findings.push((severity, message.into()));
    }

    fn package(&mut self, object: &Object<'_>) -> Result<Record, String> {
        let name = object.required_text("name")?;
        if !names::is_package(&name) {
            let severity = if names::is_label_value(&name) { self.outdated } else { Fatal };
            self.find(severity, format!("the name is not valid; {}", names::PACKAGE_RULE));
        }
        let default_channel = object.required_text("defaultChannel")?.into_owned();
        self.store.bytes += default_channel.len();
        Ok(Record::Package { default_channel })
    }

    fn channel(&mut self, object: &Object<'_>) -> Result<Record, String> {
        object.required_text("package")?;
        let name = object.required_text("name")?.into_owned();
        let entries = object.objects("entries")?;
        let entries = entries.iter().enumerate().map(|(position, entry)| {
            self.edge(entry).map_err(|cause| format!("entries[{position}].{cause}"))
        });
        let entries = entries.collect::<Result<_, _>>()?;
        self.store.bytes += name.len();
        Ok(Record::Channel { name, entries })
    }

    fn edge(&mut self, entry: &Object<'_>) -> Result<(Arc<str>, Edge), String> {
        let (name, replaces) = (entry.required_text("name")?, entry.text("replaces")?);
        let (mut skips, range) = (entry.texts("skips")?, entry.text("skipRange")?);
        if skips.iter().any(|skip| skip.is_empty()) {
            self.find(Invalid, format!("{name} has an empty name in skips; remove it"));
            skips.retain(|skip| !skip.is_empty());
        }
        if self.is_thorough
            && !range.is_empty()
            && let Err(error) = Range::parse_olm(&range)
        {
            self.find(Invalid, format!("skipRange of {name}: {error}"));
        }
        self.store.bytes += size_of::<Edge>() + range.len();
        let edge = Edge {
            bundle: 0,
            replaces: (!replaces.is_empty()).then(|| self.store.name(&replaces)),
            skips: skips.iter().map(|skip| self.store.name(skip)).collect(),
            skip_range: (!range.is_empty()).then(|| range.into()),
        };
        Ok((self.store.name(&name), edge))
    }

    fn bundle(&mut self, object: &Object<'_>) -> Result<Record, String> {
        let (name, package) = (object.required_text("name")?, object.required_text("package")?);
        let image = object.text("image")?;
        let mut draft = Draft::default();
        for property in object.objects("properties")? {
            let kind =
                property.required_text("type").map_err(|cause| format!("a property's {cause}"))?;
            match property.get("value") {
                _ if kind == property::CSV_METADATA => {
                    draft.add_csv_metadata(&property.object("value")?)
                }
                None => self.find(self.outdated, format!("property {kind} has no value")),
                Some(value) if kind == property::BUNDLE_OBJECT => {
                    draft.add_object(value, image.is_empty())?;
                }
                Some(value) => draft.add(&kind, value)?,
            }
        }
        let (version, release) = self.identity(&mut draft, &name, &package)?;
        if draft.csv_metadata_count > 1 {
            self.find(Invalid, "it has more than one olm.csv.metadata; keep one");
        }
        if image.is_empty() && !draft.has_manifests() {
            self.find(Fatal, "it has no image and no olm.bundle.object; set image");
        } else if !image.is_empty() && !names::is_image(&image) {
            self.find(self.outdated, not_an_image("image", &image));
        }
        let head = Head { name: &name, package: &package, version, image: &image };
        let entry = Box::new(draft.finish(head, self.store));
        if self.is_thorough {
            self.check_references(object, &entry);
        }
        Ok(Record::Bundle { entry, release: release.into() })
    }

    fn identity(
        &mut self,
        draft: &mut Draft,
        name: &str,
        package: &str,
    ) -> Result<(Version, String), String> {
        let count = draft.identities.len();
        let (named, version, release) = draft.identities.pop().filter(|_| count == 1).ok_or_else(|| {
            format!("it has {count} olm.package properties; give it one, with packageName and version")
        })?;
        if named != package {
            return Err(format!("its olm.package property names {named:?}; make the two agree"));
        }
        if !release.is_empty() {
            let wanted = format!("{package}-v{version}-{release}");
            if release.len() > 20 || Prerelease::new(&release).is_err() {
                let rule = "must be at most 20 characters, written like a pre-release";
                self.find(self.outdated, format!("release {release:?} {rule}"));
            } else if !version.build.is_empty() {
                self.find(Invalid, "it has both a release and build metadata; keep one");
            } else if name != wanted {
                self.find(Invalid, format!("with a release, its name must be {wanted}"));
            }
        }
        Ok((version, release))
    }

    fn check_references(&mut self, object: &Object<'_>, entry: &Entry) {
        let related = object.objects("relatedImages").and_then(|related| {
            related.iter().map(|related| related.text("image")).collect::<Result<Vec<_>, _>>()
        });
        for image in related.iter().flatten().filter(|image| !names::is_image(image)) {
            self.find(Invalid, not_an_image("related image", image));
        }
        self.findings.extend(related.err().map(|cause| (Invalid, cause)));
        for requirement in &entry.requires {
            if let Requirement::Package { name, range } = requirement
                && let Err(error) = Range::parse_olm(range)
            {
                self.find(Warning, format!("its need for {name} can never be met: {error}"));
            }
        }
    }

    fn deprecations(&mut self, object: &Object<'_>) -> Result<Record, String> {
        object.required_text("package")?;
        let mut deprecations = Vec::new();
        for entry in object.objects("entries")? {
            let reference = entry.object("reference")?;
            let (schema, name) = (reference.text("schema")?.into(), reference.text("name")?.into());
            let deprecation = Deprecation { schema, name, message: entry.text("message")?.into() };
            self.store.bytes +=
                128 + deprecation.schema.len() + deprecation.name.len() + deprecation.message.len();
            deprecations.push(deprecation);
        }
        Ok(Record::Deprecations(deprecations))
    }
}

fn not_an_image(field: &str, text: &str) -> String {
    format!("{field} {text:?} is not of the form HOST/PATH:TAG or HOST/PATH@DIGEST")
}

fn distinct_keys(object: &Object<'_>) -> Result<(), String> {
    let mut seen = HashMap::new();
    let clash = object.keys().find_map(|key| {
        let twin = seen.insert(key.to_ascii_lowercase(), key).filter(|twin| *twin != key)?;
        Some(format!("the keys {twin} and {key} differ only in letter case; keep one"))
    });
    clash.map_or(Ok(()), Err)
}
