//! What a Subscription asks of the verification of its upgrades, read and checked once.

use std::time::Duration;

use semver::Version;

use super::survey;
use crate::api::{HealthRule, OnRegression, VerifyPolicy, parse_period};
use crate::content::bundle::names;
use crate::lifecycle::{Record, Revision};

const DEFAULT_PERIOD: Duration = Duration::from_secs(120);
const MAX_RULES: usize = 50;

#[derive(Clone, Debug)]
pub struct Verify {
    pub period: Duration,
    pub rules: Vec<HealthRule>,
    pub cron_job: Option<String>,
    pub chart_tests: bool,
    rolls_back: bool,
    waived: Option<Version>,
}

impl Default for Verify {
    fn default() -> Self {
        let (rules, cron_job, chart_tests, rolls_back, waived) = Default::default();
        Self { period: DEFAULT_PERIOD, rules, cron_job, chart_tests, rolls_back, waived }
    }
}

impl Verify {
    /// The error starts with the field.
    pub(super) fn parse(policy: &VerifyPolicy) -> Result<Self, String> {
        let given = |text: &Option<String>| {
            text.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(String::from)
        };
        if policy.healthy.len() > MAX_RULES {
            return Err(format!("healthy: it may have at most {MAX_RULES} rules"));
        }
        for (index, rule) in policy.healthy.iter().enumerate() {
            if rule.kind.trim().is_empty() {
                return Err(format!("healthy[{index}].kind: it must not be empty"));
            }
            let fault = |why| format!("healthy[{index}].expression: {why}");
            if !survey::compile(rule).map_err(fault)?.reads_its_input() {
                return Err(fault("it must speak of self, as in self.status.phase == 'Up'".into()));
            }
        }
        let cron_job = given(&policy.cron_job);
        if cron_job.as_ref().is_some_and(|name| !names::is_label_value(name)) {
            return Err("cronJob: it must be the name of a CronJob in this namespace".into());
        }
        let waived = given(&policy.waive).map(|text| {
            let version = Version::parse(text.trim_start_matches('v'));
            version.map_err(|_| format!("waive: {text:?} is not a version such as 1.2.3"))
        });
        let period = given(&policy.period).map(|text| parse_period(&text)).transpose();
        Ok(Self {
            period: period.map_err(|why| format!("for: {why}"))?.unwrap_or(DEFAULT_PERIOD),
            rules: policy.healthy.clone(),
            cron_job,
            chart_tests: policy.chart_tests,
            rolls_back: policy.on_regression == Some(OnRegression::Rollback),
            waived: waived.transpose()?,
        })
    }

    pub fn has_check(&self, has_tests: bool) -> bool {
        self.cron_job.is_some() || (self.chart_tests && has_tests)
    }

    pub fn applies_to(&self, version: &Version) -> bool {
        !self.period.is_zero() && self.waived.as_ref() != Some(version)
    }

    /// How long a fault has to last to be more than a blip.
    pub fn grace(&self) -> Duration {
        (self.period / 4).clamp(Duration::from_secs(2), Duration::from_secs(30))
    }

    /// The kept revision to return to unasked, if the current one has regressed.
    pub fn way_back<'a>(&self, record: &'a Record) -> Option<&'a Revision> {
        let regressed = record.unproven().filter(|it| {
            self.rolls_back && it.regression.is_some() && self.applies_to(&it.version)
        })?;
        let kept = record.kept.iter().find(|it| Some(&it.content) == regressed.from.as_ref())?;
        record.failed.iter().all(|failure| failure.csv != kept.csv()).then_some(kept)
    }
}
