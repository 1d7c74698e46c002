//! The task of a CSV that no install accounts for: applied by hand, or left by OLM with no
//! Subscription.

use std::sync::Arc;

use super::verdict::Verdict;
use super::writer::Writer;
use super::{admission, conversion, copies, extension, requirements, retire, rollout};
use crate::api::{Config, Csv, CsvPhase, ObjectId, Parsed, Reason, kind, labels};
use crate::lifecycle::{Catch, Draft, Flow, Key, Stop, Task, Topic, scope, status, unadopted};
use crate::render::aggregated;

pub fn decide(draft: &Draft, namespace: &str, name: &str) -> Flow<()> {
    let Some(csv) = draft.csvs.get(namespace, name).filter(|_| !draft.is_recorded(namespace, name))
    else {
        return Ok(());
    };
    let successor = admission::successors(draft, csv).next();
    // The oldest goes first, as each finds the newest through those between.
    let earlier = draft.predecessors(namespace, name).next();
    draft.until(earlier.filter(|_| successor.is_some()).map(|it| Topic::object(&it.id())));
    let is_replaced = successor.is_some_and(|next| admission::has_taken_over(draft, next));
    if csv.is_deleting() || (is_replaced && earlier.is_none_or(|it| it.is_deleting())) {
        return retire::retire(draft, namespace, name, &|_| false);
    }
    if !draft.is_open(namespace) {
        return Ok(());
    }
    let outcome = match successor {
        Some(next) => Ok(Some(Verdict::replaced_by(next.name()))),
        None => draft.conclude(&csv.metadata.uid, || run(draft, csv)),
    };
    let verdict = match &outcome {
        Ok(verdict) => verdict.clone(),
        Err(Stop::Wait(problem)) => Some(Verdict::failed(problem.clone())),
        Err(Stop::Fail(error)) => Some(Verdict::erred(csv, error)),
        Err(Stop::Act | Stop::Ask(_)) => None,
    };
    draft.write(verdict.and_then(|verdict| status::of_csv(draft, csv, &verdict)))?;
    outcome.or_wait().map(drop)
}

fn run(draft: &Draft, csv: &Parsed<Csv>) -> Flow<Option<Verdict>> {
    let scope = scope::of(draft, csv.home())?;
    admission::join_group(draft, csv, &scope)?;
    // A chart's CSV only describes it.
    if csv.spec.install.strategy == "helm" && csv.annotation(labels::REVISION).is_some() {
        is_awaiting_adoption(draft, csv);
        return Ok(None);
    }
    let check = || requirements::check(draft, csv, &scope, &[]);
    if let Err(problem) = admission::admit(draft, csv, &scope).or_wait()? {
        let found = (problem.reason == Reason::OwnerConflict).then(check).transpose()?;
        let requirements = found.map(|it| it.unwrap_or_else(|unmet| unmet.requirements));
        return Ok(Some(Verdict {
            requirements: requirements.unwrap_or_default(),
            ..Verdict::failed(problem)
        }));
    }
    let requirements = match check()? {
        Ok(met) => met,
        Err(verdict) => return Ok(Some(verdict)),
    };
    // Its config is not known here, and running it without would restart its pods.
    if is_awaiting_adoption(draft, csv) || csv.annotation(labels::REVISION).is_some() {
        return Ok(None);
    }
    if let Some(verdict) = held_by_predecessor(draft, csv) {
        return Ok(Some(verdict));
    }
    let verdict = deploy(&mut Writer::new(draft, &scope, csv, None))?;
    Ok(Some(Verdict { requirements, ..verdict }))
}

fn is_awaiting_adoption(draft: &Draft, csv: &Parsed<Csv>) -> bool {
    let subscriptions = draft.subscriptions.within(csv.home());
    let own = subscriptions.filter(|subscription| unadopted::belongs_to(draft, csv, subscription));
    let mut keys = own.map(|subscription| Key::new(csv.home(), &subscription.spec.package));
    let is_free =
        |key: &Key| draft.install(key).ok().flatten().is_none_or(|it| it.active().is_none());
    let Some(key) = keys.find(is_free) else { return false };
    draft.until([Topic::install(&key)]);
    draft.wake(Task::Operator(key));
    true
}

fn held_by_predecessor(draft: &Draft, csv: &Parsed<Csv>) -> Option<Verdict> {
    let has_started = matches!(csv.phase(), CsvPhase::Installing | CsvPhase::Succeeded);
    let replaced = csv.spec.replaces.as_deref().filter(|_| !has_started)?;
    let why = draft.conditions.get(csv.home(), replaced)?.forbids_upgrade()?;
    draft.until([Topic::named(kind::OPERATOR_CONDITION, csv.home(), replaced)]);
    let message = format!("The running version says that it must not be upgraded now: {why}");
    Some(Verdict::new(CsvPhase::Pending, Reason::OperatorConditionNotUpgradeable.because(message)))
}

fn deploy(writer: &mut Writer) -> Flow<Verdict> {
    let certs = rollout::certificates(writer)?;
    conversion::renew(writer, &certs)?;
    // A tenant could name anyone's CRD as its own, and so hand that out to every user.
    if writer.author.account.is_none() {
        writer
            .write(&Vec::from_iter(aggregated::for_apis(writer.csv).into_iter().map(Arc::new)))?;
    }
    let unmet = writer.conclude("extension", extension::write)?;
    let verdict = writer.conclude("rollout", |it| rollout::roll_out(it, &Config::default()))?;
    let verdict = unmet.unwrap_or(verdict);
    if verdict.is_healthy() {
        conversion::switch_on(writer, &certs)?;
    }
    copies::write(writer, &verdict)?;
    // Its permissions are not Keelson's to take away, even those that OLM once gave it.
    let derived = [kind::DEPLOYMENT, kind::API_SERVICE, kind::CSV];
    let is_extension = |id: &ObjectId| {
        writer.draft.live(id).is_some_and(|it| it.label(labels::EXTENDED).is_some())
    };
    let is_derived = |id: &ObjectId| {
        id.is_webhook() || derived.iter().any(|kind| id.is(*kind)) || is_extension(id)
    };
    let keep = |id: &ObjectId| writer.tally.wanted.contains(id) || !is_derived(id);
    retire::prune(writer.draft, writer.author.namespace, writer.author.csv, &keep).map(|()| verdict)
}
