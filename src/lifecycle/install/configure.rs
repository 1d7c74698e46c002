//! Copies a Subscription's config, preset and pin into its record, from where they take effect.

use std::time::Duration;

use super::subject::{ConfigHold, Subject};
use super::{content, preset};
use crate::api::{Hazard, Parsed, Problem, Reason, Subscription, labels};
use crate::lifecycle::hazards::open_hazards;
use crate::lifecycle::plan::{missing, values};
use crate::lifecycle::{
    Catch, Configuration, Flow, Notice, Policy, Preset, Record, Same, Signature, Snapshot, Topic,
    Transition, scope,
};

const RECHECK: Duration = Duration::from_secs(10);

/// What the next revision of `record` runs with. Waits if that cannot be known yet.
pub fn wanted(snapshot: &Snapshot, record: &Record, policy: &Policy) -> Flow<Configuration> {
    let preset = match record.active() {
        // One that is installed takes a changed preset only in its turn.
        Some(_) => record.preset.clone(),
        None => preset::wanted(snapshot, &record.key, policy)?,
    };
    Ok(Configuration { config: policy.spec.config.clone().unwrap_or_default(), preset })
}

/// `record` with that.
pub fn next(snapshot: &Snapshot, record: &Record, policy: &Policy) -> Flow<Record> {
    let Configuration { config, preset } = wanted(snapshot, record, policy)?;
    Ok(Record { config, preset, ..record.clone() })
}

/// Returns what keeps part of the config from taking effect, if anything does.
pub fn run(subject: &Subject, policy: &Policy) -> Flow<ConfigHold> {
    let (record, Some(subscription)) = (&subject.record, subject.subscription) else {
        return Ok(ConfigHold::default());
    };
    let signature = signature(record, subscription);
    if signature != record.signature {
        subject.transit(Transition::Sign(signature))?;
    }
    take_pin(subject, policy)?;
    let identity =
        |preset: &Option<Preset>| preset.as_ref().map(|it| (it.name.clone(), it.digest.clone()));
    subject.conclude("config", || match preset::wanted(subject, subject.key, policy).or_wait()? {
        Ok(wanted) if identity(&wanted) == identity(&record.preset) => {
            take_up(subject, policy, Ok(record.preset.clone()))
        }
        Ok(Some(changed)) if !subject.is_preview() => {
            let in_turn =
                || take_up(subject, policy, preset::take_turn(subject, changed).map(Some));
            subject.locked([Topic::presets(&subject.key.namespace)], in_turn)
        }
        other => take_up(subject, policy, other),
    })
}

pub fn take_pin(subject: &Subject, policy: &Policy) -> Flow<()> {
    match policy.pin.as_ref().filter(|pin| **pin != subject.record.pin) {
        Some(pin) => subject.transit(Transition::Pin(pin.clone())),
        None => Ok(()),
    }
}

fn take_up(
    subject: &Subject,
    policy: &Policy,
    preset: Result<Option<Preset>, Problem>,
) -> Flow<ConfigHold> {
    let record = &subject.record;
    let config = policy.spec.config.clone().unwrap_or_default();
    let new = Configuration { config, preset: preset.clone().unwrap_or(record.preset.clone()) };
    let of_preset = ConfigHold { problem: preset.err(), hazards: Vec::new() };
    if (&new.config, &new.preset) == (&record.config, &record.preset) {
        return Ok(of_preset);
    }
    let revision = record.active().filter(|_| record.current.is_some());
    let (mut overwrites, mut spent) = (Vec::new(), Vec::new());
    if let (Some(revision), Ok(scope)) = (revision, scope::of(subject, &subject.key.namespace)) {
        let before = content::rendered(subject, Some(revision), &scope, record.effective_config())?;
        let after = content::rendered(subject, Some(revision), &scope, new.effective())?;
        let objects = [&*before.objects, &after.objects];
        let mut hazards = missing::config_hazards(subject, revision, objects)?;
        let edited = values::of_config(subject, revision, objects)?;
        // Another's ConfigMap is not watched.
        edited.hazards.first().inspect(|_| subject.wake_in(RECHECK));
        spent.extend(edited.hazards.iter().map(|it| it.id.unspent(&record.spent)));
        hazards.extend(
            edited.hazards.into_iter().zip(spent.clone()).map(|(it, id)| Hazard { id, ..it }),
        );
        overwrites = edited.overwrites;
        hazards
            .iter_mut()
            .for_each(|it| it.accepted = it.id.is_among(&policy.upgrade.accept_hazards));
        if subject.is_preview() {
            subject.notice(Notice::Reconfigured([Same(before), Same(after)], hazards));
        } else if let Some(Problem { message, .. }) = open_hazards(&hazards) {
            let message = format!("The new config is not in force. {message}");
            hazards.retain(|it| !it.accepted);
            hazards.truncate(Hazard::MOST_LISTED);
            return Ok(ConfigHold { problem: Some(Reason::ConfigHeld.because(message)), hazards });
        }
    }
    let author = subject.subscription.and_then(|subscription| author(record, subscription));
    subject.transit(Transition::Reconfigure(new, author, overwrites, spent)).map(|()| of_preset)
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
    Some(if is_left_over { format!("unattributed (last signed by {writer})") } else { writer })
}
