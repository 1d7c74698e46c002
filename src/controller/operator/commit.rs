//! Starts a plan: under one lock it is checked again and its targets are written to the records.
//! From then on it needs no registry, survives a restart, and holds its claims.

use std::sync::atomic::Ordering;

use kube::ResourceExt;
use serde_json::json;

use super::advance::{Next, next_choice};
use super::assess::Assessment;
use super::propose::{Move, Proposal};
use super::{Pass, configure, conflicts, plans, subscriptions};
use crate::api::{Result, Time, kind, labels};
use crate::controller::{Context, now};
use crate::lifecycle::{Awaited, Key, Plan, Policy, Record, Target};
use crate::render::{Object, Part, Scope};
use crate::resolve::ownership::Conflict;

/// Whether the Subscriptions that approve the plan are as they were read. After an outage their
/// watch may be a minute behind, while a catalog is not. When it catches up, the task runs again.
pub async fn is_up_to_date(pass: &Pass<'_>, proposal: &Proposal) -> Result<bool> {
    let others = proposal.moves.iter().filter(|one| one.key() != pass.key);
    let others = others.filter_map(|one| one.subscription.as_ref());
    for read in Vec::from_iter(pass.subscription.iter().chain(others)) {
        let found = pass.context.api.get_metadata(&read.id()).await?.unwrap_or_default();
        let found = &found["metadata"];
        if (found["uid"].as_str(), found["generation"].as_i64())
            != (read.metadata.uid.as_deref(), read.metadata.generation)
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Does nothing if another plan has changed the starting point meanwhile.
pub async fn start(
    pass: &Pass<'_>,
    policy: &Policy,
    scope: &Scope,
    proposal: &Proposal,
    (assessment, settled): (&Assessment, &[Conflict]),
    approver: &str,
) -> Result<()> {
    let context = pass.context;
    for one in &proposal.moves {
        context.revisions.put(&one.packed).await?;
    }
    let claiming = context.operators.claiming.lock().await;
    for install in context.ledger.peek_all() {
        hand_out(context, &install).await?;
    }
    if !still_stands(pass, policy, scope, proposal, settled)? {
        return Ok(());
    }
    for one in &proposal.moves {
        context.revisions.restore(&one.packed).await?;
    }
    let waited = pass.record()?.plan.filter(|plan| plan.name == proposal.name);
    let approved_at = waited.as_ref().and_then(|plan| plan.approved_at.clone());
    let approval = (approver, approved_at.unwrap_or_else(now));
    let targets: Vec<Target> =
        proposal.moves.iter().map(|one| target(pass, one, &proposal.name, &approval)).collect();
    let own = proposal.moves.iter().find(|one| one.key() == pass.key);
    let mut summary = assessment.summary.clone();
    summary.start_time = Some(now());
    let edit = |record: &mut Record| {
        let mut to_hand_out = targets.clone();
        if let Some(own) = own {
            (record.config, record.preset) = (own.record.config.clone(), own.record.preset.clone());
            if to_hand_out.len() == 1 {
                to_hand_out.drain(..).for_each(|target| record.begin(&now(), target));
            }
        }
        record.plans_started = proposal.generation;
        record.plan = Some(Plan {
            name: proposal.name.clone(),
            uid: waited.as_ref().and_then(|plan| plan.uid.clone()),
            approved_at: None,
            rejected: None,
            automatic: plans::is_automatic(proposal),
            generation: proposal.generation,
            moves: proposal
                .moves
                .iter()
                .map(|one| Awaited {
                    package: one.key().package.clone(),
                    version: one.revision.version().clone(),
                })
                .collect(),
            csvs: proposal.csv_names(pass.key),
            started: Some(summary.clone()),
            diff: Some(assessment.diff.clone()),
            to_hand_out,
        });
    };
    context.ledger.update(pass.key, edit).await?;
    hand_out(context, &pass.record()?).await?;
    drop(claiming);
    context.counters.plan_warnings.fetch_add(summary.warnings.len() as u64, Ordering::Relaxed);
    plans::show_started(pass).await.map(drop)
}

fn still_stands(
    pass: &Pass,
    policy: &Policy,
    scope: &Scope,
    proposal: &Proposal,
    settled: &[Conflict],
) -> Result<bool> {
    let contents = |record: &Record| {
        Vec::from_iter(record.in_force().map(|revision| revision.content.clone()))
    };
    for one in &proposal.moves {
        let now = pass
            .context
            .ledger
            .get(one.key())?
            .map(|install| contents(&install))
            .unwrap_or_default();
        if now != contents(&one.record) {
            return Ok(false);
        }
    }
    let planned = proposal.moves.iter().map(|one| one.revision.csv());
    let same_choice = match next_choice(pass, policy, scope, &pass.record()?) {
        Ok(Next::Choice(choice)) => choice.picks.iter().map(|pick| &*pick.entry.name).eq(planned),
        Ok(Next::Restore(kept)) => planned.eq([kept.csv()]),
        Err(_) => false,
    };
    // An edit that came while the plan was being checked must win.
    let latest = subscriptions(pass.context, pass.key)
        .into_iter()
        .next()
        .map(|latest| (latest.uid(), latest.metadata.generation));
    let same_spec =
        latest == pass.subscription.as_ref().map(|read| (read.uid(), read.metadata.generation));
    Ok(same_choice
        && same_spec
        && conflicts::all(pass, proposal, scope).iter().all(|conflict| settled.contains(conflict)))
}

fn target(pass: &Pass, one: &Move, plan: &str, (approver, time): &(&str, Time)) -> Target {
    let cause = one.subscription.as_ref().or(pass.subscription.as_ref());
    Target {
        revision: one.revision.clone(),
        plan: Some(plan.into()),
        rollback: one.rollback,
        replaces: one.from().map(|from| from.csv().into()),
        after: one.after.clone(),
        request: one.subscription.as_ref().map(|_| one.policy.request_digest(&one.record)),
        approved_by: Some((*approver).into()),
        approved_at: Some(time.clone()),
        changed_by: cause.and_then(|subscription| match one.record.hold {
            Some(_) => subscription.held_by.clone(),
            None => configure::author(&one.record, subscription),
        }),
        stalled: false,
    }
}

/// Completes a start that was cut short.
pub async fn finish_handing_out(pass: &Pass<'_>) -> Result<()> {
    if pass.record()?.plan.is_some_and(|plan| !plan.to_hand_out.is_empty()) {
        let _claiming = pass.context.operators.claiming.lock().await;
        hand_out(pass.context, &pass.record()?).await?;
    }
    Ok(())
}

/// Writes each target of a plan that moves several packages to its own record, and subscribes to
/// new dependencies. Doing it twice is harmless.
async fn hand_out(context: &Context, owner: &Record) -> Result<()> {
    let Some(plan) = owner.plan.as_ref().filter(|plan| !plan.to_hand_out.is_empty()) else {
        return Ok(());
    };
    let is_open = context.is_open(&owner.key.namespace);
    for target in plan.to_hand_out.iter().filter(|_| is_open).collect::<Vec<_>>() {
        let key = Key::new(&owner.key.namespace, &target.revision.outline.package);
        let begin = |record: &mut Record| {
            if !record.is_moving_for(&plan.name) && record.outcome_of(&plan.name).is_none() {
                record.begin(&now(), target.clone());
            }
        };
        context.ledger.update(&key, begin).await?;
        if key != owner.key && subscriptions(context, &key).is_empty() {
            subscribe(context, &owner.key, &key, target).await?;
        }
    }
    context
        .ledger
        .update(&owner.key, |record| {
            record.plan.iter_mut().for_each(|plan| plan.to_hand_out.clear())
        })
        .await
}

async fn subscribe(context: &Context, dependant: &Key, key: &Key, target: &Target) -> Result<()> {
    let Some(origin) = &target.revision.origin else {
        return Ok(());
    };
    let manual = subscriptions(context, dependant)
        .first()
        .is_some_and(|subscription| subscription.spec.is_manual());
    let name = format!(
        "{}-{}-{}-{}",
        key.package, origin.channel, origin.catalog, origin.catalog_namespace
    );
    let name = name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    let spec = json!({"spec": {
        "name": key.package,
        "channel": origin.channel,
        "source": origin.catalog,
        "sourceNamespace": origin.catalog_namespace,
        "startingCSV": target.revision.csv(),
        "installPlanApproval": if manual { "Manual" } else { "Automatic" },
    }});
    let mut subscription =
        Object::new(kind::SUBSCRIPTION.id(&key.namespace, &name), Part::Config, spec);
    subscription.label(labels::MANAGED, "true");
    subscription.annotate(labels::GENERATED_BY, target.plan.as_deref().unwrap_or_default());
    match context.api.create(&subscription.body).await {
        Ok(created) => context.watched.subscriptions.absorb(created),
        // One that cannot be made must not keep every other plan from starting.
        Err(error) if error.is_conflict() || error.is_refusal() => {
            tracing::warn!(%error, "a dependency has no Subscription")
        }
        Err(error) => return Err(error),
    }
    Ok(())
}
