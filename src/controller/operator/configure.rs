//! Copies a Subscription's config, preset and hold into its record, from where they take effect.

use serde_json::Value;

use super::Pass;
use super::install::Standing;
use crate::api::{Config, Outcome};
use crate::cluster::Result;
use crate::controller::{Context, Problem, now};
use crate::json::typed;
use crate::plan::{Key, Policy, Preset, Record};
use crate::render::kind;
use crate::{digest, document};

/// The preset that `policy` names, as it is written now.
async fn preset(
    context: &Context,
    key: &Key,
    policy: &Policy,
) -> Result<Result<Option<Preset>, Problem>> {
    let Some(name) = policy
        .spec
        .preset
        .as_deref()
        .filter(|name| !name.is_empty())
    else {
        return Ok(Ok(None));
    };
    let id = kind::CONFIG_MAP.id(&key.namespace, name);
    let Some(found) = context.named.get(&id).await? else {
        return Ok(Err(Problem::new(
            "PresetNotFound",
            format!("spec.preset names {id}, which does not exist. Create it."),
        )));
    };
    let read = || {
        let text = found["data"]["config"]
            .as_str()
            .ok_or("it has no key named config")?;
        let documents = document::parse(text.replace("${package}", &key.package).as_bytes())
            .map_err(|e| e.to_string())?;
        let written = match documents.as_slice() {
            [] => &Value::Object(Default::default()),
            [only] => only,
            _ => return Err("config holds several documents".to_owned()),
        };
        let config: Config = typed("config", written)?;
        let known = serde_json::json!(config);
        if let Some(unknown) = written
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys())
            .find(|field| known.get(field).is_none())
        {
            return Err(format!("config.{unknown}: there is no such field"));
        }
        config.check("config")?;
        Ok(Preset {
            name: name.into(),
            digest: digest::short(text),
            config,
            on_trial: false,
        })
    };
    Ok(read()
        .map(Some)
        .map_err(|fault: String| Problem::new("PresetInvalid", format!("{id}: {fault}"))))
}

/// `record` with the config that `policy` gives it, or why that cannot be known yet.
pub async fn applied(
    context: &Context,
    mut record: Record,
    policy: &Policy,
) -> Result<Result<Record, Problem>> {
    record.config = policy.spec.config.clone().unwrap_or_default();
    // One that is installed takes a changed preset only in its turn.
    if record.active().is_none() {
        match preset(context, &record.key, policy).await? {
            Ok(preset) => record.preset = preset,
            Err(problem) => return Ok(Err(problem)),
        }
    }
    Ok(Ok(record))
}

/// Returns what keeps part of the config from taking effect, if anything does.
pub async fn run(pass: &Pass<'_>, policy: &Policy) -> Result<Option<Problem>> {
    let (context, record) = (pass.context, pass.record()?);
    let Some(active) = record.active() else {
        return Ok(None);
    };
    let wanted = preset(context, pass.key, policy).await?;
    let identity = |preset: &Option<Preset>| {
        preset
            .as_ref()
            .map(|preset| (preset.name.clone(), preset.digest.clone()))
    };
    let mut change = wanted
        .clone()
        .ok()
        .filter(|wanted| identity(wanted) != identity(&record.preset));
    let mut problem = wanted.err();
    let mut _turn = None;
    if let Some(Some(preset)) = change.as_mut().filter(|_| record.current.is_some()) {
        preset.on_trial = true;
        _turn = Some(context.operators.claiming.lock().await);
        if let Some(first) = on_trial(context, pass.key, preset) {
            let message = format!(
                "Preset {} has changed. It is taken up here once {} is healthy with it.",
                preset.name, first.package
            );
            (problem, change) = (Some(Problem::new("PresetRollingOut", message)), None);
        }
    }
    let config = policy.spec.config.clone().unwrap_or_default();
    let changed_by = pass
        .subscription
        .as_ref()
        .and_then(|subscription| subscription.changed_by.clone());
    let edit = |record: &mut Record| {
        if record.current.is_some() && record.config != config {
            record
                .note(
                    &now(),
                    Outcome::Reconfigured,
                    active,
                    Some("spec.config changed."),
                )
                .changed_by = changed_by.clone();
        }
        record.config = config.clone();
        if let Some(preset) = &change {
            if record.current.is_some() {
                let what = preset
                    .as_ref()
                    .map_or("The preset was removed.".into(), |p| {
                        format!("Preset {} is now {}.", p.name, p.digest)
                    });
                record.note(&now(), Outcome::Reconfigured, active, Some(&what));
            }
            record.preset = preset.clone();
        }
        if let Some(hold) = &policy.hold {
            record.hold = hold.clone();
        }
    };
    context.ledger.update(pass.key, edit).await?;
    Ok(problem)
}

/// The operator that has taken up `preset` and is not yet healthy with it.
fn on_trial(context: &Context, own: &Key, preset: &Preset) -> Option<Key> {
    super::living_installs(context)
        .into_iter()
        .find_map(|other| {
            let tries = |install: &Record| {
                install
                    .preset
                    .as_ref()
                    .is_some_and(|p| p.on_trial && p.digest == preset.digest)
            };
            let is_first =
                other.key.namespace == own.namespace && other.key != *own && tries(&other);
            // Read again, so as to be woken when it is done.
            (is_first
                && context
                    .ledger
                    .get(&other.key)
                    .ok()??
                    .preset
                    .as_ref()?
                    .on_trial)
                .then(|| other.key.clone())
        })
}

/// Lets the next operator take up a changed preset, once this one is healthy with it.
pub async fn conclude_trial(pass: &Pass<'_>, standing: Option<&Standing>) -> Result<()> {
    let on_trial = pass.install()?.is_some_and(|install| {
        install
            .preset
            .as_ref()
            .is_some_and(|preset| preset.on_trial)
    });
    if on_trial && standing.is_some_and(|standing| standing.problem.is_none()) {
        pass.edit(|record| {
            record
                .preset
                .iter_mut()
                .for_each(|preset| preset.on_trial = false)
        })
        .await?;
    }
    Ok(())
}
