//! What bundles declare about themselves, in the vocabulary that catalogs and the resolver share.

use std::collections::HashSet;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use semver::Version;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::content::document::{Document, Object};

pub const PACKAGE: &str = "olm.package";
pub const PACKAGE_REQUIRED: &str = "olm.package.required";
pub const GVK: &str = "olm.gvk";
pub const GVK_REQUIRED: &str = "olm.gvk.required";
pub const LABEL: &str = "olm.label";
pub const LABEL_REQUIRED: &str = "olm.label.required";
pub const CONSTRAINT: &str = "olm.constraint";
pub const DEPRECATED: &str = "olm.deprecated";
pub const BUNDLE_OBJECT: &str = "olm.bundle.object";
pub const CSV_METADATA: &str = "olm.csv.metadata";

/// OLM's limit on the JSON text of one `olm.constraint`.
pub const MAX_CONSTRAINT_BYTES: usize = 128 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Property {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub value: Value,
}

impl Property {
    pub fn new(kind: &str, value: Value) -> Self {
        Self { kind: kind.to_owned(), value }
    }

    pub fn package(name: &str, version: &str, release: &str) -> Self {
        let value = match release {
            "" => json!({"packageName": name, "version": version}),
            _ => json!({"packageName": name, "version": version, "release": release}),
        };
        Self::new(PACKAGE, value)
    }

    pub fn bundle_object(manifest: &str) -> Self {
        Self::new(BUNDLE_OBJECT, json!({"data": STANDARD.encode(manifest)}))
    }

    /// An item of a list of dependencies, as a catalog writes it.
    pub fn into_requirement(self) -> Self {
        let value = Document::from(self.value);
        let field = |key| match value.field(key) {
            Some(Value::Number(number)) => number.to_string(),
            other => other.and_then(Value::as_str).unwrap_or_default().to_owned(),
        };
        match self.kind.as_str() {
            PACKAGE => Requirement::Package { name: field("packageName"), range: field("version") },
            GVK => Requirement::Api(Gvk::from_fields(field)),
            other => return Self::new(other, value.value),
        }
        .to_property()
    }

    pub fn meaning(&self) -> Result<Meaning, String> {
        let value = serde_json::value::to_raw_value(&self.value).map_err(|e| e.to_string())?;
        Meaning::of(&self.kind, &value)
    }
}

/// Keeps the first of equal properties.
pub fn dedup(properties: &mut Vec<Property>) {
    let mut seen = HashSet::new();
    properties.retain(|property| seen.insert((property.kind.clone(), property.value.to_string())));
}

#[derive(Clone, Debug, PartialEq)]
pub enum Requirement {
    Package {
        name: String,
        range: String,
    },
    Api(Gvk),
    Label(String),
    /// The value of an `olm.constraint`.
    Constraint(Value),
}

impl Requirement {
    pub fn to_property(&self) -> Property {
        match self {
            Self::Package { name, range } => {
                Property::new(PACKAGE_REQUIRED, json!({"packageName": name, "versionRange": range}))
            }
            Self::Api(api) => Property::new(GVK_REQUIRED, json!(api)),
            Self::Label(label) => Property::new(LABEL_REQUIRED, json!({"label": label})),
            Self::Constraint(value) => Property::new(CONSTRAINT, value.clone()),
        }
    }
}

/// What a property tells the resolver.
pub enum Meaning {
    Package { name: String, version: Version, release: String },
    Provides(Gvk),
    Requires(Requirement),
    Other,
}

impl Meaning {
    pub fn of(kind: &str, value: &RawValue) -> Result<Self, String> {
        Self::read(kind, value).map_err(|cause| format!("property {kind}: {cause}"))
    }

    fn read(kind: &str, value: &RawValue) -> Result<Self, String> {
        let fields = || Object::parse(value, "its value");
        Ok(match kind {
            GVK => Self::Provides(Gvk::read(&fields()?)?),
            GVK_REQUIRED => Self::Requires(Requirement::Api(Gvk::read(&fields()?)?)),
            PACKAGE => {
                let fields = fields()?;
                Self::Package {
                    name: fields.required_text("packageName")?.into(),
                    version: parse_version(&fields.required_text("version")?)?,
                    release: fields.text("release")?.into(),
                }
            }
            PACKAGE_REQUIRED => {
                let fields = fields()?;
                Self::Requires(Requirement::Package {
                    name: fields.required_text("packageName")?.into(),
                    range: fields.text("versionRange")?.into(),
                })
            }
            LABEL_REQUIRED => {
                Self::Requires(Requirement::Label(fields()?.required_text("label")?.into()))
            }
            CONSTRAINT if value.get().len() > MAX_CONSTRAINT_BYTES => {
                return Err(format!("it is longer than the limit of {MAX_CONSTRAINT_BYTES} bytes"));
            }
            CONSTRAINT => Self::Requires(Requirement::Constraint(
                serde_json::from_str(value.get()).map_err(|error| error.to_string())?,
            )),
            _ => Self::Other,
        })
    }
}

/// A bundle's version, which must be strict SemVer.
pub fn parse_version(text: &str) -> Result<Version, String> {
    Version::parse(text).map_err(|error| {
        format!("version {text:?} is not of the form 1.2.3 or 1.2.3-rc.1 ({error})")
    })
}

/// One version of one API.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Gvk {
    pub group: String,
    pub kind: String,
    pub version: String,
}

impl Gvk {
    pub fn from_fields(field: impl Fn(&'static str) -> String) -> Self {
        Self { group: field("group"), kind: field("kind"), version: field("version") }
    }

    fn read(fields: &Object<'_>) -> Result<Self, String> {
        let text = |key| fields.text(key).map(String::from);
        Ok(Self { group: text("group")?, kind: text("kind")?, version: text("version")? })
    }
}

/// `Kind.version.group`, as kubectl and OLM write it.
impl fmt::Display for Gvk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.kind, self.version, self.group)
    }
}
