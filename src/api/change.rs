//! What a plan changes, as data. Each type displays as its line in a status.

use std::fmt;

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PackageMove {
    pub package: String,
    /// The version that runs. A first install has none.
    #[schemars(with = "Option<String>")]
    pub from: Option<Version>,
    /// The version to install.
    #[schemars(with = "String")]
    pub to: Version,
    /// For a chart: reconfigure if only its values change, or adopt if Helm has installed it.
    #[schemars(with = "Option<String>")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verb: Option<Verb>,
}

impl PackageMove {
    pub fn new(package: &str, from: Option<&Version>, to: &Version) -> Self {
        Self { package: package.into(), from: from.cloned(), to: to.clone(), verb: None }
    }

    pub fn change(&self) -> Change {
        let Self { package, from, to, verb } = self;
        let (verb, detail) = match from {
            _ if let Some(verb) = verb => (*verb, to.to_string()),
            None => (Verb::Install, to.to_string()),
            Some(from) if to < from => (Verb::RollBack, format!("{from} → {to}")),
            Some(from) => (Verb::Upgrade, format!("{from} → {to}")),
        };
        Change { verb, kind: None, name: package.clone(), detail: Some(detail) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Change {
    /// Of a package: install, upgrade, roll back, reconfigure or adopt. Of an object: add, change,
    /// replace, remove, keep or run.
    #[schemars(with = "String")]
    pub verb: Verb,
    /// The object's kind. A package has none.
    pub kind: Option<String>,
    /// The object or the package.
    pub name: String,
    /// What differs, for people.
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Install,
    Upgrade,
    #[serde(rename = "roll back")]
    RollBack,
    Reconfigure,
    Adopt,
    Run,
    Add,
    Replace,
    Remove,
    Keep,
    #[default]
    #[serde(other)]
    Change,
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { verb, kind, name, detail } = self;
        match (kind, detail) {
            (Some(kind), Some(detail)) => write!(f, "{verb} {kind} {name}: {detail}"),
            (Some(kind), None) => write!(f, "{verb} {kind} {name}"),
            (None, _) => write!(f, "{verb} {name} {}", detail.as_deref().unwrap_or_default()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PermissionDetails {
    pub gained: Vec<PermissionDetail>,
    pub lost: Vec<PermissionDetail>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PermissionDetail {
    /// Who may do what, for people.
    pub rule: String,
    /// What makes it far-reaching: wildcard, secrets, escalate, bind, impersonate, host,
    /// existing role.
    pub flags: Vec<String>,
}

impl PermissionDetail {
    /// The flag of a binding to a role that is not in the bundle, and whose rules are unknown.
    pub const EXISTING_ROLE: &str = "existing role";
    /// The flag of a pod's reach into its node.
    pub const HOST: &str = "host";
}

impl fmt::Display for PermissionDetail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.flags.join(", ").as_str() {
            "" => f.write_str(&self.rule),
            flag @ Self::EXISTING_ROLE => write!(f, "{} [{flag}]", self.rule),
            flags => write!(f, "[{flags}] {}", self.rule),
        }
    }
}
