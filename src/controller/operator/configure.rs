//! Copies a Subscription's config, preset and hold into its record, from where they take effect.

use super::{Pass, gate, missing, preset};
use crate::api::{Outcome, Parsed, Result, Subscription, labels};
use crate::controller::{Context, Problem, now};
use crate::lifecycle::{Policy, Preset, Record, Signature};

pub const CONFIG_HELD: &str = "ConfigHeld";

/// `record` with the config that `policy` gives it, or why that cannot be known yet.
pub async fn applied(
    context: &Context,
    mut record: Record,
    policy: &Policy,
) -> Result<Result<Record, Problem>> {
    record.config = policy.spec.config.clone().unwrap_or_default();
    // One that is installed takes a changed preset only in its turn.
    if record.active().is_none() || context.is_preview() {
        match preset::wanted(context, &record.key, policy).await? {
            Ok(preset) => record.preset = preset,
            Err(problem) => return Ok(Err(problem)),
        }
    }
    Ok(Ok(record))
}

/// Returns what keeps part of the config from taking effect, if anything does.
pub async fn run(pass: &Pass<'_>, policy: &Policy) -> Result<Option<Problem>> {
    let (context, record) = (pass.context, pass.record()?);
    let Some(subscription) = pass.subscription.as_ref().filter(|_| record.active().is_some())
    else {
        return Ok(None);
    };
    let mut _turn = None;
    let preset = match preset::wanted(context, pass.key, policy).await? {
        Ok(wanted) if identity(&wanted) == identity(&record.preset) => Ok(record.preset.clone()),
        Ok(Some(changed)) => {
            _turn = Some(context.operators.claiming.lock().await);
            preset::take_turn(context, &record, changed).map(Some)
        }
        other => other,
    };
    let config = policy.spec.config.clone().unwrap_or_default();
    let mut configured = Record { config: config.clone(), ..record.clone() };
    configured.preset = preset.clone().unwrap_or(configured.preset);
    let hazards = missing::config_hazards(context, policy, &record, &configured).await?;
    let held = gate::open_hazards(&hazards).map(|hazard| {
        Problem::new(CONFIG_HELD, format!("The new config is not in force. {}", hazard.message))
    });
    let edit = |record: &mut Record| {
        record.signature = signature(record, subscription);
        if let Some(hold) = &policy.hold {
            record.hold = hold.clone();
        }
        if held.is_some() {
            return;
        }
        if record.config != config {
            let author = author(record, subscription);
            note(record, "spec.config changed.", author);
            record.config = config.clone();
        }
        if let Ok(preset) = &preset
            && identity(preset) != identity(&record.preset)
        {
            let what = match identity(preset) {
                Some((name, digest)) => format!("Preset {name} is now {digest}."),
                None => "The preset was removed.".into(),
            };
            note(record, &what, None);
            record.preset = preset.clone();
        }
    };
    context.ledger.update(pass.key, edit).await?;
    Ok(held.or(preset.err()))
}

fn identity(preset: &Option<Preset>) -> Option<(&str, &str)> {
    preset.as_ref().map(|preset| (&*preset.name, &*preset.digest))
}

/// A change before the first healthy revision is part of the install.
fn note(record: &mut Record, what: &str, author: Option<String>) {
    if let Some(active) = record.current.as_ref().and(record.active()).cloned() {
        record.note(&now(), Outcome::Reconfigured, &active, Some(what)).changed_by = author;
    }
}

/// The name on `subscription`, with the generation at which it was first seen.
fn signature(record: &Record, subscription: &Parsed<Subscription>) -> Option<Signature> {
    let name = subscription.annotation(labels::CHANGED_BY)?;
    let known = record.signature.clone().filter(|known| known.name == name);
    known.or(Some(Signature { name: name.into(), generation: subscription.metadata.generation }))
}

/// Who last changed the spec. A name stays on the object when someone else edits it with the same
/// tool, so it vouches only for the change that brought it.
pub fn author(record: &Record, subscription: &Parsed<Subscription>) -> Option<String> {
    let writer = subscription.changed_by.clone()?;
    let is_left_over = signature(record, subscription).is_some_and(|signed| {
        signed.name == writer && signed.generation != subscription.metadata.generation
    });
    Some(match is_left_over {
        true => format!("unattributed (last signed by {writer})"),
        false => writer,
    })
}
