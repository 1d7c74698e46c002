//! What a cluster has proven of an operator's versions, for other clusters to go by.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::read;
use crate::api::{
    Condition, Outcome, Reason, Result, Subscription, SubscriptionStatus, VERIFIED,
    VerificationStatus, kind,
};
use crate::cluster::Api;

/// The condition `Verified`, with what it rests on.
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub status: String,
    pub reason: String,
    pub message: String,
    #[serde(flatten)]
    pub evidence: VerificationStatus,
}

impl Verdict {
    pub fn of(status: &SubscriptionStatus) -> Option<Self> {
        let condition = Condition::find(&status.conditions, VERIFIED)?.clone();
        Some(Self {
            status: condition.status,
            reason: condition.reason.unwrap_or_default(),
            message: condition.message.unwrap_or_default(),
            evidence: status.verification.clone().unwrap_or_default(),
        })
    }

    pub fn is(&self, reason: Reason) -> bool {
        self.reason == reason.name()
    }
}

/// A bundle that has passed its verification.
#[derive(Clone, Debug, PartialEq)]
pub struct Proof {
    pub version: String,
    pub digest: String,
    pub watched: u64,
    /// How long it has run since its verdict.
    pub soaked: Duration,
}

impl Proof {
    /// Of the version that runs. The error says why there is none.
    pub fn of_running(status: &SubscriptionStatus, now: Timestamp) -> Result<Self, String> {
        let message = |it: &Condition| it.message.clone().unwrap_or_default();
        let verdict = Condition::find(&status.conditions, VERIFIED);
        let verdict = verdict.ok_or(
            "It has no verdict: it was rolled back to, or verification was off when it came.",
        )?;
        let ready = Condition::find(&status.conditions, "Ready");
        if let Some(fault) = [verdict].into_iter().chain(ready).find(|it| !it.holds()) {
            return Err(message(fault));
        }
        let VerificationStatus { version, digest, verified_at, watched, excluded, .. } =
            status.verification.clone().unwrap_or_default();
        let (digest, since) = digest.zip(verified_at).ok_or("Its bundle has no digest.")?;
        Ok(Self {
            version,
            digest,
            watched: watched.saturating_sub(excluded),
            soaked: between(since.0, now),
        })
    }

    /// Of `version`, which may have been upgraded from since. One that was rolled back from has none.
    pub fn of(status: &SubscriptionStatus, version: &str, now: Timestamp) -> Result<Self, String> {
        if status.installed_version.as_deref() == Some(version) {
            return Self::of_running(status, now);
        }
        let is_move =
            |event| matches!(event, Outcome::Installed | Outcome::Upgraded | Outcome::RolledBack);
        let moves = status.history.iter().enumerate().filter(|(_, it)| is_move(it.event));
        let (start, _) = moves
            .clone()
            .rfind(|(_, it)| it.version == version)
            .ok_or("It has not run there lately.")?;
        let (end, next) =
            moves.into_iter().find(|(at, _)| *at > start).ok_or("It no longer runs there.")?;
        if next.event == Outcome::RolledBack {
            return Err("It has been rolled back there.".into());
        }
        let passed = status.history[start..end].iter().find_map(|it| {
            Some((it.verified_objects?, it.digest.clone()?, between(it.time.0, next.time.0)))
        });
        let (watched, digest, soaked) = passed.ok_or("It ran there, and was not verified.")?;
        Ok(Self { version: version.into(), digest, watched, soaked })
    }

    pub fn soaked_for(self, least: Option<Duration>) -> Result<Self, String> {
        let words = |time: Duration| {
            format!("{:#}", jiff::SignedDuration::from_secs(time.as_secs() as i64))
        };
        match least.filter(|least| self.soaked < *least) {
            None => Ok(self),
            Some(least) => Err(format!(
                "Version {} has run for {} since its verdict, and {} is asked for.",
                self.version,
                words(self.soaked),
                words(least)
            )),
        }
    }
}

/// The versions whose latest outcome is that they regressed or failed.
pub fn disproven(status: &SubscriptionStatus) -> BTreeSet<&str> {
    let mut versions = BTreeSet::new();
    for entry in &status.history {
        match entry.event {
            Outcome::Regressed | Outcome::Failed => versions.insert(entry.version.as_str()),
            Outcome::Installed | Outcome::Upgraded | Outcome::Verified => {
                versions.remove(entry.version.as_str())
            }
            _ => false,
        };
    }
    versions
}

/// Why a way to the proven version may not lead through one of those.
pub fn detour(version: &str) -> String {
    format!(
        "The way leads through {version}, which has regressed or failed where the proof is from. Set spec.upgrade.path to Direct if the catalog lets it be skipped."
    )
}

fn between(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
}

/// The Subscription to `package` in `namespace` or, if that has none, those in all others.
pub async fn subscriptions_to(
    api: &Api,
    namespace: &str,
    package: &str,
) -> Result<Vec<read::Shared<Subscription>>> {
    let within = async |scope| -> Result<Vec<_>> {
        let all = read::list::<Subscription>(api, kind::SUBSCRIPTION, scope, "").await?;
        Ok(all.into_iter().filter(|it| it.spec.package == package).collect())
    };
    match within(Some(namespace)).await? {
        own if own.is_empty() => within(None).await,
        own => Ok(own),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_version_that_was_left_is_proven_only_if_it_passed_and_was_not_rolled_back() {
        let events = [
            ("Installed", "1.0.0", Some(0)),
            ("Upgraded", "1.1.0", None),
            ("Verified", "1.1.0", Some(7)),
            ("Upgraded", "1.2.0", None),
            ("Regressed", "1.2.0", None),
            ("Upgraded", "1.3.0", Some(0)),
            ("RolledBack", "1.2.0", None),
        ];
        let history = events.iter().enumerate().map(|(hour, (event, version, objects))| {
            let time = format!("2026-01-01T0{hour}:00:00Z");
            json!({"time": time, "event": event, "version": version, "digest": "d", "verifiedObjects": objects})
        });
        let status = json!({"installedVersion": "1.2.0", "history": Vec::from_iter(history)});
        let status = serde_json::from_value(status).expect("it is valid");
        let proof = |version| Proof::of(&status, version, Timestamp::MAX);

        let proven = ["1.0.0", "1.1.0", "1.2.0", "1.3.0", "1.4.0"]
            .map(|it| proof(it).ok().map(|it| it.watched));

        assert_eq!(proven, [Some(0), Some(7), None, None, None]);
        assert_eq!(disproven(&status), ["1.2.0"].into());
        let soaked = |seconds| proof("1.1.0")?.soaked_for(Some(Duration::from_secs(seconds)));
        assert!(soaked(3600).is_ok() && soaked(3601).is_err());
    }
}
