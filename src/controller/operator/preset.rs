//! Presets: a config that many Subscriptions share. A change reaches their operators one at a time,
//! each on trial until it is healthy, so a bad value stops at the first.

use serde_json::json;

use super::standing::Standing;
use super::{Pass, living_installs, subscriptions};
use crate::api::{Config, CsvPhase, Result, kind, read_strictly};
use crate::content::document;
use crate::controller::{Context, Problem};
use crate::digest;
use crate::lifecycle::{Key, Policy, Preset, Record};

/// The preset that `policy` names, as it is written now.
pub async fn wanted(
    context: &Context,
    key: &Key,
    policy: &Policy,
) -> Result<Result<Option<Preset>, Problem>> {
    let Some(name) = policy.spec.preset.as_deref().filter(|name| !name.is_empty()) else {
        return Ok(Ok(None));
    };
    let id = kind::CONFIG_MAP.id(&key.namespace, name);
    let Some(found) = context.users_object(&id).await? else {
        let message = format!("spec.preset names {id}, which does not exist. Create it.");
        return Ok(Err(Problem::new("PresetNotFound", message)));
    };
    let text = found["data"]["config"].as_str();
    let preset = text.ok_or("it has no key named config".into()).and_then(|text| {
        Ok(Some(Preset {
            name: name.into(),
            digest: digest::short(text),
            config: parse(&text.replace("${package}", &key.package))?,
            on_trial: false,
        }))
    });
    let invalid = |fault: String| {
        let remedy = "Its key config must hold YAML in the form of spec.config.";
        Problem::new("PresetInvalid", format!("{id}: {}. {remedy}", fault.trim_end_matches('.')))
    };
    Ok(preset.map_err(invalid))
}

fn parse(text: &str) -> Result<Config, String> {
    let mut documents = document::parse(text.as_bytes()).map_err(|error| error.to_string())?;
    let written = documents.pop().unwrap_or(json!({}));
    if !documents.is_empty() {
        return Err("config holds several documents".into());
    }
    let config: Config = read_strictly("config", &written)?;
    config.check("config")?;
    Ok(config)
}

/// `preset` as `record` may take it up now, or whom it has to wait for. The caller holds the lock.
pub fn take_turn(
    context: &Context,
    record: &Record,
    mut preset: Preset,
) -> Result<Preset, Problem> {
    let Some(current) = &record.current else {
        return Ok(preset);
    };
    // The one that a bad value has broken is the one to try the next.
    let is_first =
        record.preset.as_ref().is_some_and(|own| own.on_trial && own.name == preset.name);
    if !is_first && let Some(first) = on_trial(context, &record.key, &preset.name) {
        let message = format!(
            "Preset {} has changed. It is taken up here once {} is healthy with it.",
            preset.name, first.package
        );
        return Err(Problem::new("PresetRollingOut", message));
    }
    // One that is unhealthy already says nothing about the preset, and must not hold up the rest.
    let csv = context.watched.csvs.peek(&record.key.namespace, current.csv());
    preset.on_trial = is_first || csv.is_some_and(|csv| csv.phase() != CsvPhase::Failed);
    Ok(preset)
}

/// The operator that has taken up preset `name` and is not yet healthy with it. The calling task
/// is woken when that may have changed.
fn on_trial(context: &Context, own: &Key, name: &str) -> Option<Key> {
    let tries = |record: &Record| {
        record.preset.as_ref().is_some_and(|preset| preset.on_trial && preset.name == name)
    };
    let is_tended = |key: &Key| {
        let subscription = subscriptions(context, key).into_iter().next();
        let watched = subscription
            .and_then(|found| context.watched.subscriptions.get(&key.namespace, &found.id().name));
        watched.is_some_and(|subscription| !subscription.spec.suspend)
    };
    let is_first = |key: &Key| {
        let latest = context.ledger.get(key).ok().flatten();
        latest.is_some_and(|install| tries(&install)) && is_tended(key)
    };
    let mut others = living_installs(context);
    others
        .retain(|other| other.key.namespace == own.namespace && other.key != *own && tries(other));
    others.iter().map(|other| &other.key).find(|key| is_first(key)).cloned()
}

/// Lets the next operator take up a changed preset, once this one is healthy with it.
pub async fn conclude_trial(pass: &Pass<'_>, standing: Option<&Standing>) -> Result<()> {
    let on_trial = pass
        .install()?
        .is_some_and(|install| install.preset.as_ref().is_some_and(|preset| preset.on_trial));
    if on_trial && standing.is_some_and(|standing| standing.problem.is_none()) {
        pass.edit(|record| record.preset.iter_mut().for_each(|preset| preset.on_trial = false))
            .await?;
    }
    Ok(())
}
