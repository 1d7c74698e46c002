//! Starts a plan: it is checked again and written to the record. From then on it needs no registry,
//! survives a restart, and holds its claims.
//!
//! Only plans with an interest in common wait for each other, and only for that one write. Whatever a
//! namespace could make slow, such as resolving or a write in it, comes before or after.

use std::time::Duration;

use serde_json::json;

use super::assessment::Assessment;
use super::next::{Destination, destination};
use super::proposal::{Move, Proposal};
use super::tenant::Clearance;
use super::{conflicts, neighbours, objects, rejection};
use crate::api::{InstallPlanStatus, ObjectId, kind, labels};
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::install::{configure, content};
use crate::lifecycle::{
    Awaited, Catch, Configuration, Draft, Flow, Key, Notice, Origin, Overwrite, Packed, Plan,
    Policy, Record, Revision, Target, Timer, Topic, Transition, Undo, View, Write, gather,
    interests,
};
use crate::render::{Object, Part, names};
use crate::resolve::ownership::Conflict;

/// Does nothing if the starting point has changed meanwhile. The task then runs again.
pub fn start(
    subject: &Subject,
    policy: &Policy,
    (proposal, settled): (&Proposal, &[Conflict]),
    assessment: &Assessment,
    (approver, _): (&str, &Clearance),
) -> Flow<()> {
    if !subject.is_preview() && !is_up_to_date(subject, proposal)? {
        return Ok(());
    }
    let mut interests = proposal.interests();
    interests.retain(|topic| *topic != Topic::CONSTRAINED);
    let to = destination(subject, policy, &proposal.scope, true).or_wait()?;
    // Each round checks this anew, and so also the one that has the lock.
    if !to.is_ok_and(|to| still_stands(subject, proposal, &to, settled)) {
        subject.wake_in(Duration::ZERO);
        return Ok(());
    }
    if is_promised_elsewhere(subject, &interests) {
        return Ok(());
    }
    subject.write(proposal.moves.iter().map(|moving| Write::store(&moving.packed, false)))?;
    let start_time = subject.conclude("start time", || Ok(Some(subject.now())))?;
    let summary = InstallPlanStatus { start_time, ..assessment.summary.clone() };
    objects::retract(subject, &proposal.name)?;
    objects::announce_start(subject, &proposal.name, &summary)?;
    let contents = proposal.moves.iter().map(|it| Topic::revision(Packed::key(&it.packed.digest)));
    subject.locked(interests.iter().copied().chain(contents), || {
        proposal.moves.iter().try_for_each(|moving| content::restore(subject, &moving.packed))?;
        let waited = subject.record.plan.as_ref().filter(|plan| plan.name == proposal.name);
        let approved_at = waited.and_then(|plan| plan.approved_at.clone()).or(Some(subject.now()));
        let target = |(moving, (overwrites, undo)): (&Move, &(Vec<Overwrite>, Vec<Undo>))| Target {
            revision: Revision {
                partners: proposal.partners_of(moving),
                ..moving.revision.clone()
            },
            plan: Some(proposal.name.clone()),
            rollback: moving.rollback,
            replaces: moving.from().map(|from| from.csv().into()),
            after: moving.after.clone(),
            request: moving
                .subscription
                .as_ref()
                .map(|_| moving.policy.request_digest(&moving.record)),
            approved_by: Some(approver.into()),
            approved_at: approved_at.clone(),
            changed_by: author(subject, moving),
            stalled: false,
            timer: Timer::default(),
            accepted: assessment.hazards.clone(),
            overwrites: overwrites.clone(),
            undo: undo.clone(),
            baseline: None,
        };
        let awaited = |it: &Move| Awaited {
            package: it.key().package.clone(),
            version: it.revision.version().clone(),
        };
        let plan = Plan {
            name: proposal.name.clone(),
            uid: waited.and_then(|plan| plan.uid.clone()),
            automatic: proposal.is_automatic(),
            generation: proposal.generation,
            moves: proposal.moves.iter().map(awaited).collect(),
            csvs: proposal.csv_names(subject.key),
            started: Some(summary),
            diff: Some(assessment.diff.clone()),
            to_hand_out: proposal.moves.iter().zip(&assessment.overwrites).map(target).collect(),
            ..Plan::default()
        };
        subject.memory().assessment = None;
        let own = proposal.move_of(subject.key).map(|own| Configuration::of(&own.record));
        subject.transit(Transition::Start(Box::new(plan), own))
    })
}

fn author(subject: &Subject, Move { subscription, record, .. }: &Move) -> Option<String> {
    let cause = subscription.as_ref().or(subject.subscription)?;
    if record.pin.is_some() { cause.pinned_by.clone() } else { configure::author(record, cause) }
}

/// Whether the Subscriptions that approve the plan are as they were read. After an outage their
/// watch may be a minute behind, while a catalog is not.
fn is_up_to_date(subject: &Subject, proposal: &Proposal) -> Flow<bool> {
    let others = proposal.moves.iter().filter(|moving| moving.key() != subject.key);
    let all = subject.subscription.into_iter().chain(others.flat_map(|it| &it.subscription));
    let sameness = gather(all.map(|read| {
        let (found, read) = (subject.metadata(&read.id())?, &read.metadata);
        Ok(found["uid"].as_str() == read.uid.as_deref()
            && found["generation"].as_i64() == read.generation)
    }))?;
    // A dependency's own plan may just have been rejected.
    let others = proposal.moves.iter().filter(|moving| moving.key() != subject.key);
    let twins = others.filter_map(|it| rejection::twin_plan(&it.record, &it.revision.release()));
    let rejected = gather(twins.map(|plan| {
        let id = kind::INSTALL_PLAN.id(&subject.key.namespace, &plan.name);
        subject.until([Topic::object(&id)]);
        Ok(!subject.metadata(&id)?["annotations"][labels::REJECTED].is_null())
    }))?;
    Ok(!sameness.contains(&false) && !rejected.contains(&true))
}

fn still_stands(
    subject: &Subject,
    proposal: &Proposal,
    to: &Destination,
    settled: &[Conflict],
) -> bool {
    let is_unmoved = |moving: &Move| {
        let is_new =
            moving.subscription.is_none() && subject.view.subscription(moving.key()).is_some();
        let before = moving.record.in_force().map(|it| &it.content);
        let now = subject.view.record(moving.key());
        !is_new && now.is_ok_and(|now| now.in_force().map(|it| &it.content).eq(before))
    };
    let planned = proposal.moves.iter().map(|moving| moving.revision.csv());
    let is_same_choice = match to {
        Destination::Chosen(choice) => {
            let now =
                neighbours::standing(subject, subject.key, &proposal.scope, &choice.interests);
            now == choice.standing && choice.picks.iter().map(|it| &*it.entry.name).eq(planned)
        }
        Destination::Reconfigured(revision) => planned.eq([revision.csv()]),
        Destination::Kept(all) => planned.eq(all.iter().map(|(_, kept)| kept.csv())),
    };
    let conflicts = || conflicts::all(subject, subject.key, proposal);
    proposal.moves.iter().all(is_unmoved)
        && is_same_choice
        && conflicts().iter().all(|conflict| settled.contains(conflict))
}

/// The targets of `owner`'s plan that are not in their own records yet, and so have no claims.
fn promised<'a>(view: &'a View, owner: &'a Record) -> impl Iterator<Item = (Key, &'a Target)> {
    let plan = owner.plan.iter().filter(|_| view.is_open(&owner.key.namespace));
    plan.flat_map(move |plan| {
        plan.parts().filter_map(move |(package, target)| {
            let key = Key::new(&owner.key.namespace, package);
            let has_it =
                |it: &Record| it.is_moving_for(&plan.name) || it.outcome_of(&plan.name).is_some();
            (!view.record(&key).is_ok_and(|it| has_it(&it))).then_some((key, target))
        })
    })
}

fn is_promised_elsewhere(draft: &Draft, own: &[Topic]) -> bool {
    draft.ever_claimants(Topic::PROMISES).any(|owner| {
        promised(draft, owner).any(|(key, target)| {
            let is_rival =
                interests::of_revision(&target.revision).iter().any(|it| own.contains(it));
            is_rival.then(|| draft.until([&owner.key, &key].map(Topic::install)));
            is_rival
        })
    })
}

/// Writes each target of a plan that moves several packages to its own record, and then subscribes to
/// new dependencies.
pub fn hand_out(draft: &Draft, owner: &Record) -> Flow<()> {
    let Some(plan) = owner.plan.as_ref().filter(|plan| !plan.to_hand_out.is_empty()) else {
        return Ok(());
    };
    for (key, target) in promised(draft, owner) {
        draft.transit(&key, Transition::Join(Box::new(target.clone())))?;
    }
    for (package, target) in plan.parts().filter(|_| draft.is_open(&owner.key.namespace)) {
        let key = Key::new(&owner.key.namespace, package);
        if key != owner.key && draft.subscription(&key).is_none() {
            subscribe(draft, &owner.key, &key, target)?;
        }
    }
    draft.transit(&owner.key, Transition::HandedOut)
}

/// The Subscription that a new dependency gets.
pub fn subscription_id(key: &Key, origin: &Origin) -> ObjectId {
    let name =
        [&*key.package, &origin.channel, &origin.catalog, &origin.catalog_namespace].join("-");
    kind::SUBSCRIPTION.id(&key.namespace, &names::of_object(&name))
}

fn subscribe(draft: &Draft, dependant: &Key, key: &Key, target: &Target) -> Flow<()> {
    let Some(origin) = &target.revision.origin else { return Ok(()) };
    let is_manual = draft.subscription(dependant).is_some_and(|it| it.spec.is_manual());
    let spec = json!({"spec": {
        "name": key.package,
        "channel": origin.channel,
        "source": origin.catalog,
        "sourceNamespace": origin.catalog_namespace,
        "startingCSV": target.revision.csv(),
        "installPlanApproval": if is_manual { "Manual" } else { "Automatic" },
    }});
    let mut object = Object::new(subscription_id(key, origin), Part::Config, spec);
    object.label(labels::MANAGED, "true");
    object.annotate(labels::GENERATED_BY, target.plan.as_deref().unwrap_or_default());
    match draft.write([Write::create(object)]).or_fail()? {
        // One that cannot be made must not keep the plan from going on.
        Err(error) if error.is_conflict() || error.is_refusal() => {
            draft.notice(Notice::Trouble(format!("a dependency has no Subscription: {error}")));
            Ok(())
        }
        outcome => Ok(outcome?),
    }
}
