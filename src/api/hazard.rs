//! Hazards and their ids.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hazard {
    /// Add this to the Subscription's spec.upgrade.acceptHazards to go ahead regardless.
    #[schemars(with = "String")]
    pub id: HazardId,
    /// What would happen, and the remedy.
    #[serde(default)]
    pub message: String,
    /// Whether the Subscription accepts it.
    #[serde(default)]
    pub accepted: bool,
    /// The stored objects that it would harm, and how. A plan names up to 500 in all, from the
    /// operator's own namespace and its targets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<String>,
    /// How many it would harm, whether or not they are named.
    #[serde(default, rename = "objectCount", skip_serializing_if = "is_zero")]
    pub object_count: usize,
}

impl Hazard {
    /// In one status.
    pub const MOST_LISTED: usize = 50;

    pub fn new(id: HazardId, message: &str) -> Self {
        let message = super::cap_message(message);
        Self { id, message, accepted: false, objects: Vec::new(), object_count: 0 }
    }

    pub fn unlisted(&self) -> usize {
        self.object_count.saturating_sub(self.objects.len())
    }
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// Written `kind:object@version`. With the version, an acceptance left in Git waives nothing later.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct HazardId {
    pub kind: HazardKind,
    pub object: String,
    pub version: Version,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum HazardKind {
    ApiInUse,
    ChangedScope,
    ChangedSettings,
    DataLoss,
    DroppedVersion,
    ForeignObject,
    MissingConfig,
    RejectedObjects,
    /// Given only where there is no cluster whose objects could be checked.
    RiskySchema,
    /// A later Keelson's. Its plans must stay readable, and must not seem harmless.
    #[serde(untagged)]
    Unknown(String),
}

impl HazardId {
    /// The first of its [`Self::repetitions`] that is not among `spent`.
    pub fn unspent(&self, spent: &[Self]) -> Self {
        self.repetitions().find(|id| !spent.contains(id)).unwrap_or_else(|| self.clone())
    }

    /// Whether it is of deleting an object, which is a move's last step, and not of writing one.
    pub fn is_of_a_deletion(&self) -> bool {
        let path = Vec::from_iter(self.object.split('/'));
        self.kind == HazardKind::DataLoss
            && matches!(path[..], [kind, _] if !["configmap", "secret"].contains(&kind))
    }

    /// Whether it is one of the repetitions of `first`.
    pub fn repeats(&self, first: &Self) -> bool {
        (&self.kind, &self.object) == (&first.kind, &first.object)
            && self.version.cmp_precedence(&first.version).is_eq()
    }

    /// `self`, `…@1.0.0+2`, `…@1.0.0+3` and so on.
    fn repetitions(&self) -> impl Iterator<Item = Self> {
        let numbered = |number: usize| {
            let build = format!("{}.{number}", self.version.build);
            let build = build.trim_start_matches('.').parse().unwrap_or_default();
            Self { version: Version { build, ..self.version.clone() }, ..self.clone() }
        };
        [self.clone()].into_iter().chain((2..).map(numbered))
    }

    /// `accepted` is as a user wrote it. An entry that is no id matches nothing.
    pub fn is_among(&self, accepted: &[String]) -> bool {
        accepted.contains(&self.to_string())
    }
}

impl fmt::Display for HazardKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for HazardId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}@{}", self.kind, self.object, self.version)
    }
}

impl FromStr for HazardId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // An object's name may have either separator in it.
        let read = || {
            let (kind, rest) = text.split_once(':')?;
            let (object, version) = rest.rsplit_once('@')?;
            let kind = serde_json::from_value(kind.into()).ok()?;
            Some(Self { kind, object: object.into(), version: version.parse().ok()? })
        };
        read().ok_or_else(|| format!("{text:?} is no hazard id, which is KIND:OBJECT@VERSION"))
    }
}

impl TryFrom<String> for HazardId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HazardId> for String {
    fn from(id: HazardId) -> Self {
        id.to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_id_is_written_as_it_was_read() {
        for (text, kind, object) in [
            ("data-loss:a.example.com@1.0.0", HazardKind::DataLoss, "a.example.com"),
            ("foreign-object:role/a:b@c@1.0.0-rc.1+x", HazardKind::ForeignObject, "role/a:b@c"),
            ("novel:a@1.0.0", HazardKind::Unknown("novel".into()), "a"),
        ] {
            let id: HazardId = serde_json::from_value(json!(text)).unwrap();
            assert_eq!((&id.kind, id.object.as_str()), (&kind, object));
            assert_eq!(json!(id), text);
        }
    }

    #[test]
    fn a_mistyped_acceptance_accepts_nothing_and_spoils_no_other() {
        let id: HazardId = "data-loss:a@1.0.0".parse().unwrap();
        let mut accepted = ["", "data-loss:a", "data-loss:a@v1.0.0", "DataLoss:a@1.0.0"]
            .map(String::from)
            .to_vec();
        assert!(!id.is_among(&accepted));
        accepted.push("data-loss:a@1.0.0".into());
        assert!(id.is_among(&accepted));
    }
}
