//! What a record keeps of the verification of a new version. This is a stored format.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::api::{HazardId, RegressedObject, Time};
use crate::wording::{count, some_of};

/// The latest verification of an install. After a rollback it is still about the version that regressed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    pub version: Version,
    pub digest: Option<String>,
    /// When the version became healthy.
    pub since: Time,
    /// The content of the revision before it.
    pub from: Option<String>,
    pub step: VerificationStep,
    pub watched: u64,
    /// Empty once it is no longer watched.
    pub baseline: Roll,
    /// How often its pods had restarted by then, by their UIDs.
    pub restarts: BTreeMap<String, u64>,
    /// The hazards that its plan started with.
    pub accepted: Vec<HazardId>,
    pub regression: Option<Regression>,
    pub passed: Option<Time>,
    #[serde(default)]
    pub tally: Tally,
}

/// What a good verdict rests on, beside the number of watched objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tally {
    /// Watched objects that were edited or deleted, and so are no evidence.
    pub excluded: u64,
    pub already_failing: u64,
    /// A Job or a chart's tests have succeeded.
    pub is_checked: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum VerificationStep {
    /// The next hop waits, and so does every step that cannot be undone.
    Watching,
    /// It passed or was waived at this time, and its CRDs now take their final form.
    Finishing(Time),
    Over,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Regression {
    pub objects: Roll,
    /// The first of those that may be named.
    pub named: Vec<RegressedObject>,
    /// What ails the operator itself.
    pub operator: Option<String>,
    /// How a Job or a chart's test has failed.
    pub check: Option<String>,
}

/// Objects as they were at one time, in ten bytes each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Roll(Arc<str>);

/// The start of the SHA-256 of an object's UID.
pub type Identity = [u8; 6];
/// Likewise of its generation, and of all but its metadata and status.
pub type Edition = [[u8; 2]; 2];

impl Roll {
    const ENTRY_BYTES: usize = size_of::<Identity>() + size_of::<Edition>();

    pub fn of(objects: &BTreeMap<Identity, Edition>) -> Self {
        let bytes =
            objects.iter().flat_map(|(id, edition)| id.iter().chain(edition.as_flattened()));
        Self(BASE64_STANDARD.encode(Vec::from_iter(bytes.copied())).into())
    }

    pub fn objects(&self) -> BTreeMap<Identity, Edition> {
        let bytes = BASE64_STANDARD.decode(&*self.0).unwrap_or_default();
        let entries = bytes.as_chunks::<{ Self::ENTRY_BYTES }>().0.iter();
        entries.map(|&[id @ .., a, b, c, d]| (id, [[a, b], [c, d]])).collect()
    }

    pub fn count(&self) -> u64 {
        (self.0.len() / 4 * 3 / Self::ENTRY_BYTES) as u64
    }
}

impl Verification {
    /// How many objects were evidence.
    pub fn judged(&self) -> u64 {
        self.watched.saturating_sub(self.tally.excluded)
    }

    pub fn has_evidence(&self) -> bool {
        self.judged() > 0 || self.tally.is_checked
    }

    pub fn praise(&self) -> String {
        let (version, judged) = (&self.version, count(self.judged() as usize, "watched object"));
        let gist = match self.has_evidence() {
            true => format!("Version {version} is verified, with {judged}."),
            false => {
                format!("Version {version} had no healthy objects to go by, and no check to run.")
            }
        };
        match self.tally.excluded {
            0 => gist,
            others => format!("{gist} Edited or deleted meanwhile, and so left out: {others}."),
        }
    }

    /// What has gone wrong, in sentences.
    pub fn complaint(&self) -> Option<String> {
        let Regression { objects, named, operator, check } = self.regression.as_ref()?;
        let examples = match some_of(named.iter().take(3), 3) {
            examples if examples.is_empty() => examples,
            examples if objects.count() > 3 => format!(", such as {examples}"),
            examples => format!(": {examples}"),
        };
        let (failing, watched) = (objects.count(), count(self.watched as usize, "watched object"));
        let objects =
            (failing > 0).then(|| format!("Unhealthy: {failing} of {watched}{examples}."));
        let causes = Vec::from_iter([&objects, operator, check].into_iter().flatten().cloned());
        Some(format!("Version {} has regressed. {}", self.version, causes.join(" ")))
    }
}
