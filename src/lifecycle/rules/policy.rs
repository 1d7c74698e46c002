//! A Subscription's wishes, read and checked once.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use semver::Version;
use serde_json::json;

use super::Verify;
use super::window::Window;
use crate::api::{
    HOME_NAMESPACE, OnFailure, Parsed, Problem, Reason, StepSize, Subscription, SubscriptionSpec,
    UpgradePath, UpgradePolicy, labels, parse_duration, parse_period,
};
use crate::content::bundle::names;
use crate::content::version::Range;
use crate::digest;
use crate::lifecycle::Record;
use crate::resolve::Request;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Debug)]
pub struct Policy {
    pub spec: SubscriptionSpec,
    pub upgrade: UpgradePolicy,
    pub timeout: Duration,
    /// The version that the annotation pins, or `Some(None)` if it releases the pin.
    pub pin: Option<Option<Version>>,
    /// The version that `upgrade.approve` names.
    pub approved: Option<Version>,
    pub verify: Verify,
    range: Option<Range>,
    soak: Duration,
    windows: Vec<Window>,
}

/// One package's part in a plan, as far as approval cares.
pub struct Hop<'a> {
    pub from: Option<&'a Version>,
    pub to: &'a Version,
    /// The digest of the bundle that `upgrade.approve` names, if it is known.
    pub approved_bundle: Option<&'a str>,
    /// Whether the plan gains no permission and has no hazard.
    pub harmless: bool,
    /// Whether no publisher vouches for the step.
    pub is_unvouched: bool,
    /// Whether it only gives a chart other values.
    pub reconfigures: bool,
}

fn version(field: &str, text: &str) -> Result<Version, String> {
    let parsed = Version::parse(text.trim().trim_start_matches('v'));
    parsed.map_err(|_| format!("{field}: {text:?} is not a version such as 1.2.3"))
}

/// Templates often leave an empty string where nothing is meant.
fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.trim().is_empty())
}

fn is_release_name(name: &str) -> bool {
    name.len() <= 53
        && names::is_label_value(name)
        && !name.contains(|c| matches!(c, 'A'..='Z' | '_'))
}

impl Policy {
    pub fn read(subscription: &Parsed<Subscription>) -> Result<Self, Problem> {
        let policy = subscription.fault.clone().map_or_else(|| Self::of(subscription), Err);
        policy.map_err(|fault| Reason::InvalidSpec.because(fault))
    }

    /// The error names the field.
    pub fn of(subscription: &Subscription) -> Result<Self, String> {
        let spec = subscription.spec.clone();
        for (field, value) in [("name", &spec.package), ("source", &spec.source)] {
            if value.is_empty() {
                return Err(format!("spec.{field}: it must not be empty"));
            }
        }
        let own = subscription.namespace().unwrap_or_default();
        if ![own.as_str(), HOME_NAMESPACE].contains(&spec.source_namespace.as_str()) {
            return Err(format!(
                "spec.sourceNamespace: a catalog in {:?} cannot be seen from here; use one in \
                 {own} or {HOME_NAMESPACE}",
                spec.source_namespace
            ));
        }
        spec.config.iter().try_for_each(|config| config.check("spec.config"))?;
        if given(&spec.release_name).is_some_and(|name| !is_release_name(name)) {
            let rule = "it may have up to 53 lowercase letters, digits, dots and hyphens";
            return Err(format!("spec.releaseName: {rule}"));
        }
        let upgrade = spec.upgrade.clone().unwrap_or_default();
        let duration = |field: &str, text, parse: fn(&str) -> Result<Duration, String>| {
            let parsed = given(text).map(parse).transpose();
            parsed.map_err(|fault| format!("spec.upgrade.{field}: {fault}"))
        };
        let window = |(index, window)| {
            Window::parse(window).map_err(|fault| format!("spec.upgrade.windows[{index}].{fault}"))
        };
        let pin = subscription.annotations().get(labels::PIN).map(|text| match text.as_str() {
            labels::RELEASED => Ok(None),
            text => version(&format!("annotation {}", labels::PIN), text).map(Some),
        });
        let approved =
            upgrade.approve.as_ref().filter(|approve| !approve.version.trim().is_empty());
        let approved =
            approved.map(|approve| version("spec.upgrade.approve.version", &approve.version));
        let range = given(&spec.version).map(Range::parse).transpose();
        let verify = upgrade.verify.as_ref().map(Verify::parse).transpose();
        Ok(Self {
            range: range.map_err(|fault| format!("spec.version: {fault}"))?,
            timeout: duration("timeout", &upgrade.timeout, parse_duration)?
                .unwrap_or(DEFAULT_TIMEOUT),
            soak: duration("soak", &upgrade.soak, parse_period)?.unwrap_or_default(),
            verify: verify
                .map_err(|fault| format!("spec.upgrade.verify.{fault}"))?
                .unwrap_or_default(),
            windows: upgrade.windows.iter().enumerate().map(window).collect::<Result<_, _>>()?,
            pin: pin.transpose()?,
            approved: approved.transpose()?,
            upgrade,
            spec,
        })
    }

    /// The timeout of an install whose Subscription is gone or cannot be read.
    pub fn timeout_of(policy: Option<&Self>) -> Duration {
        policy.map_or(DEFAULT_TIMEOUT, |policy| policy.timeout)
    }

    pub fn rolls_back(&self) -> bool {
        self.upgrade.on_failure != Some(OnFailure::Stay)
    }

    pub fn release_name(&self) -> Option<&str> {
        given(&self.spec.release_name)
    }

    pub fn channel(&self) -> Option<&str> {
        given(&self.spec.channel)
    }

    /// The versions that may run. A pin overrides the spec.
    pub fn demanded(&self, record: &Record) -> Option<Range> {
        match &record.pin {
            Some(version) => Range::parse(&version.to_string()).ok(),
            None => self.range.clone(),
        }
    }

    /// The versions to head for, and the setting that says so.
    pub fn goal(&self, record: &Record) -> Option<(Range, &'static str)> {
        let range = self.demanded(record);
        // A shortcut past the approved version would need an approval that Git has not given.
        let behind =
            |limit: &&Version| record.current.as_ref().is_none_or(|r| r.version() < *limit);
        if let Some(limit) = self.approved.as_ref().filter(behind)
            && range.as_ref().is_none_or(|range| range.matches(limit))
        {
            return Some((Range::parse(&limit.to_string()).ok()?, "spec.upgrade.approve.version"));
        }
        Some((range?, if record.pin.is_some() { labels::PIN } else { "spec.version" }))
    }

    /// What to ask the resolver, for the catalog at position `source`.
    pub fn request(&self, record: &Record, source: usize) -> Request {
        let (range, range_setting) = self.goal(record).unzip();
        Request {
            package: self.spec.package.clone(),
            source,
            channel: self.channel().map(Into::into),
            starting_csv: given(&self.spec.starting_csv).map(Into::into),
            range,
            range_setting,
            provided: self.spec.provided.clone(),
            // What runs can have failed only with other values.
            failed: (record.failed.iter().map(|failure| failure.csv.clone()))
                .filter(|csv| record.current.iter().all(|it| !it.is_chart() || it.csv() != csv))
                .collect(),
            direct: self.upgrade.path == Some(UpgradePath::Direct),
        }
    }

    /// Changes when the Subscription asks for something else.
    pub fn request_digest(&self, record: &Record) -> String {
        let spec = &self.spec;
        let source = [&spec.source, &spec.source_namespace];
        let asked = json!([source, spec.channel, spec.starting_csv, spec.version, record.pin]);
        digest::short(asked.to_string())
    }

    /// Changes when a failed version deserves another try.
    pub fn attempt(policy: Option<&Self>, record: &Record) -> String {
        let retry = policy.and_then(|policy| policy.upgrade.retry.as_ref());
        digest::short(json!([record.effective_config(), retry]).to_string())
    }

    /// The digest that `upgrade.approve` pins, if it does.
    pub fn approved_digest(&self) -> Option<&str> {
        given(&self.upgrade.approve.as_ref()?.digest).map(str::trim)
    }

    /// The setting that approves `hop`, if one does.
    pub fn approves(&self, record: &Record, hop: &Hop) -> Option<&'static str> {
        let manual = self.spec.is_manual();
        let from_git = self.approved.as_ref().is_some_and(|limit| {
            let pinned = self.approved_digest();
            hop.to.cmp_precedence(limit).is_le()
                && pinned.is_none_or(|d| hop.approved_bundle == Some(d))
        });
        let small = self.upgrade.auto_approve.zip(hop.from).is_some_and(|(size, from)| {
            let same_line = from.major == hop.to.major && from <= hop.to;
            same_line && (from.minor == hop.to.minor || (size == StepSize::Minor && from.major > 0))
        });
        let needs_a_person = record.waited_under_olm == Some(manual) || hop.is_unvouched;
        match () {
            () if self.verify.way_back(record).is_some_and(|kept| kept.version() == hop.to) => {
                Some("upgrade.verify.onRegression")
            }
            () if !manual && !needs_a_person => Some("installPlanApproval"),
            // These settings speak of versions.
            () if hop.reconfigures => None,
            () if from_git => Some("upgrade.approve"),
            () if small && hop.harmless && !needs_a_person => Some("upgrade.autoApprove"),
            () => None,
        }
    }

    /// What every upgrade waits for, in a sentence.
    pub fn pacing(&self) -> Option<String> {
        let soak = given(&self.upgrade.soak).filter(|_| !self.soak.is_zero());
        let soak = soak.map(|soak| format!("until the version before it has run for {soak}"));
        let window = (!self.windows.is_empty()).then(|| "for one of spec.upgrade.windows".into());
        let waits = Vec::from_iter(soak.into_iter().chain(window));
        (!waits.is_empty()).then(|| format!("Each upgrade waits {}.", waits.join(", and then ")))
    }

    /// If an upgrade from a version that is healthy `since` may not start `now`: why, and until when.
    pub fn delay(&self, since: Timestamp, now: Timestamp) -> Option<(Reason, Timestamp)> {
        let soaked = since.checked_add(self.soak).unwrap_or(Timestamp::MAX);
        let earliest = soaked.max(now);
        let opens = self.windows.iter().filter_map(|window| window.next_open(earliest));
        let start = opens.min().unwrap_or(earliest);
        (start > now)
            .then_some((if soaked > now { Reason::Soaking } else { Reason::OutsideWindow }, start))
    }
}
