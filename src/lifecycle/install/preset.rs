//! Presets: a config that many Subscriptions share. A change reaches their operators one at a time,
//! each on trial until it is healthy, so a bad value stops at the first.

use serde_json::json;

use super::subject::{Readiness, Subject};
use crate::api::{Config, CsvPhase, Problem, Reason, kind, read_strictly};
use crate::content::document;
use crate::digest;
use crate::lifecycle::chart::settings;
use crate::lifecycle::{Catch, Flow, Key, Policy, Preset, Record, Snapshot, Topic, Transition};

/// The preset that `policy` names, as it is written now. Waits if it is missing or invalid.
pub fn wanted(snapshot: &Snapshot, key: &Key, policy: &Policy) -> Flow<Option<Preset>> {
    let Some(name) = policy.spec.preset.as_deref().filter(|name| !name.is_empty()) else {
        return Ok(None);
    };
    let id = kind::CONFIG_MAP.id(&key.namespace, name);
    let missing = || format!("spec.preset names {id}, which does not exist. Create it.");
    let found = snapshot.watch(&id)?.ok_or_else(|| Reason::PresetNotFound.because(missing()))?;
    let invalid = |fault: String| {
        let remedy = "Its key config must hold YAML in the form of spec.config.";
        Reason::PresetInvalid.because(format!("{id}: {}. {remedy}", fault.trim_end_matches('.')))
    };
    let text = found["data"]["config"]
        .as_str()
        .ok_or_else(|| invalid("it has no key named config".into()))?;
    let config =
        snapshot.memo.get(key, text.replace("${package}", &key.package), |text| parse(text));
    let (config, digest) = (config.map_err(invalid)?, digest::short(text));
    Ok(Some(Preset { name: name.into(), digest, config, on_trial: false }))
}

fn parse(text: &str) -> Result<Config, String> {
    let mut documents = document::parse(text.as_bytes()).map_err(|error| error.to_string())?;
    let written = documents.pop().unwrap_or(json!({}));
    if !documents.is_empty() {
        return Err("config holds several documents".into());
    }
    let config: Config = read_strictly("config", &written)?;
    config.check("config").map(|()| config)
}

/// `preset` as the install may take it up now, or whom it has to wait for. It needs the lock.
pub fn take_turn(subject: &Subject, mut preset: Preset) -> Result<Preset, Problem> {
    let (Some(current), namespace) = (&subject.record.current, &subject.key.namespace) else {
        return Ok(preset);
    };
    let tries = |it: &Record| it.preset.iter().any(|own| own.on_trial && own.name == preset.name);
    // The one that a bad value has broken is the one to try the next.
    let is_first = tries(&subject.record);
    for other in subject.installs_in(namespace).filter(|other| !is_first && tries(other)) {
        let tended = subject.view.subscription(&other.key).filter(|it| !it.spec.suspend);
        if let Some(subscription) = tended.filter(|_| subject.is_living(other)) {
            subject.until([Topic::install(&other.key), Topic::object(&subscription.id())]);
            return Err(Reason::PresetRollingOut.because(format!(
                "Preset {} has changed. It is taken up here once {} is healthy with it.",
                preset.name, other.key.package
            )));
        }
    }
    // One that is unhealthy already says nothing about the preset, and must not hold up the rest.
    let csv = subject.csvs.get(namespace, current.csv());
    preset.on_trial = is_first || csv.is_some_and(|csv| csv.phase() != CsvPhase::Failed);
    Ok(preset)
}

/// Lets the next operator take up a changed preset, once this one is healthy with it.
pub fn conclude_trial(subject: &Subject, readiness: Option<&Readiness>) -> Flow<()> {
    let is_on_trial = subject.record.preset.iter().any(|preset| preset.on_trial);
    if !is_on_trial || readiness.is_none_or(|readiness| readiness.problem.is_some()) {
        return Ok(());
    }
    // Its values reach a chart only through a plan.
    let outdated = subject.policy.as_ref().map(|it| settings::outdated(subject, it).or_wait());
    match outdated.transpose()? {
        None | Some(Ok(None)) => subject.transit(Transition::PassTrial),
        _ => Ok(()),
    }
}
