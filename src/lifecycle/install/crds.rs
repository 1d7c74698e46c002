//! Takes CRDs through a move, and repairs them, without losing data. They gain versions and fields
//! first. They lose any, and their objects are rewritten, only once the operator is healthy and a scan
//! allows it. The guard holds each write to that; here is found the nearest form that it permits.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::closing::{self, Next};
use crate::api::{CsvPhase, Error, ErrorKind, Problem, Reason, labels};
use crate::compare;
use crate::json::Json;
use crate::lifecycle::csv::verdict::Verdict;
use crate::lifecycle::csv::writer::Writer;
use crate::lifecycle::csv::{conversion, migration};
use crate::lifecycle::hazards::{Hazards, open_hazards};
use crate::lifecycle::sharing::Apart;
use crate::lifecycle::stored_objects::Reach;
use crate::lifecycle::{
    Catch, CrdCheck, Flow, Key, LeftCrd, Operation, Record, Snapshot, Target, Transition,
    authority, fingerprint, gather, guard, sharing,
};
use crate::render::{Object, crd};

const SOONEST_RECHECK: Duration = Duration::from_secs(10);
const LATEST_RECHECK: Duration = Duration::from_secs(600);

/// Until objects have been rewritten, how far that has come.
pub type Progress<T> = Result<T, Problem>;

/// The CRD as it is in the cluster, unless it is as `wanted` already or not this install's to write.
fn differing<'a>(writer: &Writer<'a>, wanted: &Arc<Object>) -> Flow<Option<&'a Arc<Value>>> {
    let is_due = writer.draft.live(&wanted.id).is_some() && writer.is_due(wanted)?;
    if is_due { writer.draft.object(&wanted.id) } else { Ok(None) }
}

/// The form in which each of `wanted` is to be written before the operator is known to be healthy.
pub fn for_now(
    writer: &Writer,
    record: &Record,
    wanted: &[Arc<Object>],
) -> Flow<Progress<Vec<Arc<Object>>>> {
    let Some(target) = &record.target else {
        if record.unproven().is_some() {
            return until_verdict(writer, &record.key, wanted).map(Ok);
        }
        return Ok(Ok(wanted
            .iter()
            .filter(|it| writer.draft.live(&it.id).is_none())
            .cloned()
            .collect()));
    };
    let mut forms = Vec::new();
    for (definition, live) in
        wanted.iter().zip(gather(wanted.iter().map(|it| differing(writer, it)))?)
    {
        let Some(live) = live else {
            forms.push(definition.clone());
            continue;
        };
        if closing::is_under_way(writer, live) {
            continue;
        }
        if let Some(progress) = outlast_webhook(writer, record, live, definition)? {
            return Ok(Err(progress));
        }
        if let Some(progress) = store_defaults(writer, live, definition, target)? {
            return Ok(Err(progress));
        }
        if let Some(form) = stage(writer, &record.key, live, definition, target)? {
            forms.extend(if_due(writer, form)?);
        }
    }
    Ok(Ok(forms))
}

/// A form that the cluster has already is dropped at once, as all of them together are large.
fn if_due(writer: &Writer, form: Object) -> Flow<Option<Arc<Object>>> {
    let form = Arc::new(form);
    Ok(writer.is_due(&form)?.then_some(form))
}

/// What to write over `live` while the operator of `wanted` rolls out, if anything.
fn stage(
    writer: &Writer,
    key: &Key,
    live: &Arc<Value>,
    wanted: &Object,
    target: &Target,
) -> Flow<Option<Object>> {
    if changes_scope(live, wanted) {
        let delete = Operation::Delete { uid: Some(live.text("/metadata/uid").into()) };
        return match writer.draft.write_for(Some(&writer.author), [delete.on(wanted.id.clone())])? {
            Some(_) if target.rollback => Ok(None),
            Some(_) => Err(ErrorKind::Invalid.because(objects_in_the_way(wanted).message).into()),
            None => Err(Error::other(format!("{} is being made anew", wanted.id)).into()),
        };
    }
    let form = widened(writer, key, live, wanted)?;
    // It drops no field, but may give one another type.
    closing::close(writer, live, &form, Next::Staged).map(|()| Some(form))
}

fn widened(writer: &Writer, key: &Key, live: &Value, wanted: &Object) -> Flow<Object> {
    if !sharing::has_other_needs(writer.draft, key, &wanted.id) {
        return Ok(crd::staged(live, wanted));
    }
    let apart = Apart::of(writer.draft, key, &wanted.id);
    Ok(crd::staged(live, &sharing::covering(writer.draft, &apart, live, wanted)?))
}

/// The forms for a version that runs and has yet to be proven. They lose nothing and store as before,
/// but the old pods are gone, so the new ones convert.
pub fn until_verdict(writer: &Writer, key: &Key, wanted: &[Arc<Object>]) -> Flow<Vec<Arc<Object>>> {
    let forms = gather(wanted.iter().map(|definition| {
        let Some(live) = differing(writer, definition)? else {
            return Ok(Some(definition.clone()));
        };
        let mut form = widened(writer, key, live, definition)?;
        if crd::converts_by_webhook(&definition.body) {
            form.body.set("/spec/conversion", definition.body.at("/spec/conversion").clone());
        }
        if changes_scope(live, definition) { Ok(None) } else { if_due(writer, form) }
    }))?;
    Ok(forms.into_iter().flatten().collect())
}

/// The API server fills in defaults as it reads, so objects have to store theirs before those change.
fn store_defaults(
    writer: &Writer,
    live: &Arc<Value>,
    wanted: &Object,
    target: &Target,
) -> Flow<Option<Problem>> {
    let (draft, author) = (writer.draft, &writer.author);
    // A way back restores the defaults that the objects had.
    if target.rollback
        || !compare::crd::changes_a_default(live, &wanted.body)
        || !draft.has_objects(live)?
    {
        return Ok(None);
    }
    let keeping = crd::version_names(live).map(String::from).collect();
    match migration::run(draft, author, live, keeping, true).or_fail()? {
        Ok(progress) => Ok(progress),
        Err(error) if migration::is_worth_retrying(draft, live, &error) => Err(error.into()),
        Err(error) => {
            let of_version = Hazards { version: target.revision.version() };
            let hazard = of_version.changed_default(&wanted.id.name, &error);
            if author.account.is_none() && author.accepts(draft, &wanted.id.name, &hazard.id) {
                return Ok(None);
            }
            draft.wake_in(SOONEST_RECHECK);
            Ok(open_hazards(&[hazard]))
        }
    }
}

/// The pods that are about to go may be the last that can convert what is stored.
fn outlast_webhook(
    writer: &Writer,
    record: &Record,
    live: &Arc<Value>,
    wanted: &Object,
) -> Flow<Option<Problem>> {
    let (draft, author, new) = (writer.draft, &writer.author, &wanted.body);
    let others = record.present().filter(|revision| revision.csv() != author.csv);
    let mut going = others.filter_map(|revision| draft.csvs.get(author.namespace, revision.csv()));
    let is_known = crd::stored_versions(live).all(|version| crd::has_version(new, version));
    if !going.any(|csv| conversion::is_served_by(live, csv))
        || (crd::converts_by_webhook(new) && is_known)
    {
        return Ok(None);
    }
    let choices = [crd::storage_version(new), crd::storage_version(live)];
    let version = choices.into_iter().find(|it| crd::has_version(live, it)).unwrap_or_default();
    let progress = conversion::gather_objects(draft, author, live, version, true).or_fail()?;
    let progress = progress.map_err(|error| {
        let remedy = "The present version has to convert its objects before it goes. Mend its pods, or ask for it again";
        Error::other(format!("{error}. {remedy}"))
    })?;
    if progress.is_none() && !crd::converts_by_webhook(new) {
        conversion::switch_off(draft, author, live)?;
    }
    Ok(progress)
}

pub fn changes_scope(live: &Value, wanted: &Object) -> bool {
    live.at("/spec/scope") != wanted.body.at("/spec/scope")
}

/// A CRD changes its scope only by being made anew, and no acceptance lets that delete objects.
pub fn objects_in_the_way(Object { id, .. }: &Object) -> Problem {
    let remedy = "Export and delete them.";
    let message = format!("CRD {} changes its scope and still has objects. {remedy}", id.name);
    Reason::ObjectsInTheWay.because(message)
}

/// The verdict if one of `wanted` is not served.
pub fn await_established(snapshot: &Snapshot, wanted: &[Arc<Object>]) -> Flow<Option<Verdict>> {
    let pending = |it: &Arc<Object>| {
        Some((it.id.name.clone(), snapshot.live(&it.id)?.as_crd()?.pending.as_ref()?))
    };
    let Some((name, why)) = wanted.iter().find_map(pending) else { return Ok(None) };
    // The API server nearly always takes less, and then no status has to be written about the wait.
    snapshot.await_established(wanted.iter().map(|definition| definition.id.clone()).collect())?;
    let cause = Reason::RequirementsNotMet.because(format!("Waiting for CRD {name}: {why}."));
    Ok(Some(Verdict::new(CsvPhase::Pending, cause)))
}

/// Writes the CRDs' final form, at the end of a move and at rest. Returns those that cannot take it.
pub fn finish(
    writer: &mut Writer,
    record: &Record,
    wanted: &[Arc<Object>],
) -> Flow<Progress<Vec<LeftCrd>>> {
    let mut left = Vec::new();
    for definition in wanted {
        let name = &definition.id.name;
        let is_left = record.current.iter().any(|it| it.has_left(name));
        // A mere repair rewrites no object.
        let may_rewrite = record.target.is_some() || record.finishing().is_some() || is_left;
        match writer.conclude(name, |writer| check(writer, record, definition, may_rewrite))? {
            Ok(Some(crd)) => left.push(crd),
            Ok(None) if is_left && record.target.is_none() => {
                writer.draft.transit(&record.key, Transition::FinishCrd(name.clone()))?;
            }
            Ok(None) => {}
            Err(progress) => return Ok(Err(progress)),
        }
    }
    Ok(Ok(left))
}

/// What has come of a CRD.
enum Form {
    Final,
    /// It keeps what stored objects use, which is no cause for concern.
    Wider,
    Left(LeftCrd),
    Migrating(Problem),
}

/// Stored objects are not watched, so a CRD that waits for them is looked at again at intervals.
fn check(
    writer: &mut Writer,
    record: &Record,
    wanted: &Arc<Object>,
    may_rewrite: bool,
) -> Flow<Progress<Option<LeftCrd>>> {
    let (draft, id, now) = (writer.draft, &wanted.id, writer.draft.clock.elapsed);
    let Some(known) = draft.live(id).filter(|_| writer.author.claims(id)) else {
        return Ok(Ok(None));
    };
    let stored = known.as_crd().map_or(&[][..], |crd| &crd.stored);
    let is_mixed = may_rewrite && stored.iter().any(|it| it != crd::storage_version(&wanted.body));
    let is_shared = sharing::has_other_needs(draft, &record.key, id);
    if guard::veto(draft, &writer.author, wanted)?.is_some()
        || !(is_mixed || is_shared || writer.is_due(wanted)?)
    {
        draft.memory().crds.remove(&id.name);
        return writer.write(std::slice::from_ref(wanted)).map(|()| Ok(None));
    }
    let spec = draft.subscription(&record.key).map(|it| it.metadata.generation);
    let state = (
        &known.uid,
        known.generation,
        known.fields_fingerprint,
        known.label(labels::APPLIED),
        stored,
    );
    let inputs = fingerprint((state, writer.edition(wanted)?, spec, may_rewrite, is_shared));
    let earlier = draft.memory().crds.get(&id.name).cloned().filter(|it| it.inputs == inputs);
    let outcome = match earlier.clone().filter(|it| it.due.is_none_or(|due| now < due)) {
        Some(earlier) => earlier,
        None => {
            let since = earlier.map_or(now, |earlier| earlier.since);
            let form = settle(writer, record, wanted, may_rewrite)?;
            let pause = ((now - since) / 10).max(draft.facts.spent * 20);
            let due = Some(now + pause.clamp(SOONEST_RECHECK, LATEST_RECHECK));
            match form {
                Form::Final => CrdCheck { inputs, since, due: None, left: None },
                Form::Wider => CrdCheck { inputs, since, due, left: None },
                Form::Left(left) => CrdCheck { inputs, since, due, left: Some(left) },
                Form::Migrating(progress) => return Ok(Err(progress)),
            }
        }
    };
    outcome.due.inspect(|due| draft.wake_in(due.saturating_sub(now)));
    if !writer.tally.contested.contains(id) {
        draft.memory().crds.insert(id.name.clone(), outcome.clone());
    }
    Ok(Ok(outcome.left))
}

fn settle(
    writer: &mut Writer,
    record: &Record,
    wanted: &Arc<Object>,
    may_rewrite: bool,
) -> Flow<Form> {
    let (draft, name) = (writer.draft, &wanted.id.name);
    let Some(live) = draft.object(&wanted.id)? else { return Ok(Form::Final) };
    let left = |why: String, hazards| Form::Left(LeftCrd { name: name.clone(), why, hazards });
    if let Some(keeping) = migration::under_way(draft, live).filter(|_| may_rewrite)
        && let Some(form) = migrate(writer, live, keeping)?
    {
        return Ok(form);
    }
    if changes_scope(live, wanted) {
        return Ok(left(
            "It has objects, and this version's has another scope.".into(),
            Vec::new(),
        ));
    }
    let mut form =
        sharing::covering(draft, &Apart::of(draft, &record.key, &wanted.id), live, wanted)?;
    let drops_version = crd::version_names(live).any(|it| !crd::has_version(&form.body, it));
    if drops_version
        && !may_rewrite
        && (crd::stored_versions(live).any(|it| !crd::has_version(&form.body, it))
            || draft.has_objects(live)?)
    {
        return writer.write(&[Arc::new(crd::staged(live, &form))]).map(|()| Form::Wider);
    }
    let harms = draft.scan(
        live,
        &form.body,
        may_rewrite,
        authority::reach(draft, writer.author.namespace),
    )?;
    let hazards = writer.author.open_hazards(draft, live, harms)?;
    if let Some(Problem { message, .. }) = open_hazards(&hazards) {
        // One that is open though it is accepted is out of a tenant's reach.
        let is_futile = hazards.iter().any(|it| writer.author.accepts(draft, name, &it.id));
        let (why, hazards) = match writer.author.may_accept(name) && !is_futile {
            true => (message, hazards),
            false => {
                (hazards.into_iter().map(|it| it.message).collect::<Vec<_>>().join(" "), Vec::new())
            }
        };
        return writer.write(&[Arc::new(crd::staged(live, &form))]).map(|()| left(why, hazards));
    }
    if let Some(why) = writer.author.obstacle_to_conversion(live, harms) {
        let why = format!("Its objects have yet to be converted: {why}");
        let staged = Arc::new(crd::staged(live, &form));
        return writer.write(&[staged]).map(|()| left(why, Vec::new()));
    }
    harms.loses_status().then(|| crd::keep_status(&mut form.body, live));
    closing::close(writer, live, &form, Next::Final { rewrites: may_rewrite })?;
    let keeping = Vec::from_iter(crd::version_names(&form.body).map(String::from));
    if may_rewrite
        && (drops_version || crd::stores_other_than(live, crd::storage_version(&form.body)))
    {
        let mut bridge = form.clone();
        crd::keep_versions(&mut bridge.body, live);
        if !write(writer, bridge)? {
            return Ok(left(VETOED.into(), Vec::new()));
        }
        if let Some(form) = migrate(writer, live, keeping)? {
            return Ok(form);
        }
    }
    Ok(match write(writer, form)? {
        true if harms.loses_status() => Form::Wider,
        true => Form::Final,
        false => left(VETOED.into(), Vec::new()),
    })
}

const VETOED: &str = "Its stored objects would lose values.";

/// Returns false if the guard has vetoed it.
fn write(writer: &mut Writer, form: Object) -> Flow<bool> {
    let form = Arc::new(form);
    let is_permitted = writer.try_write(std::slice::from_ref(&form))?.is_none();
    // Another holder that found it missing may have written just afterwards.
    if is_permitted && writer.is_due(&form)? && !writer.tally.contested.contains(&form.id) {
        writer.tally.contested.push(form.id.clone());
        writer.draft.wake_in(Duration::ZERO);
    }
    Ok(is_permitted)
}

/// Returns nothing once it is done. A migration that keeps failing holds up no operator.
fn migrate(writer: &Writer, live: &Arc<Value>, keeping: Vec<String>) -> Flow<Option<Form>> {
    let (draft, name) = (writer.draft, live.text("/metadata/name").to_owned());
    match migration::run(draft, &writer.author, live, keeping, true).or_fail()? {
        Ok(progress) => Ok(progress.map(Form::Migrating)),
        Err(error) if migration::is_worth_retrying(draft, live, &error) => Err(error.into()),
        Err(error) => {
            let why = format!(
                "Its objects have yet to be rewritten as {}: {error}",
                crd::storage_version(live)
            );
            // At rest it is tried again and again, and the condition `Warning` tells of it.
            if writer.author.install.is_some_and(|install| install.target.is_some()) {
                draft.event(
                    &writer.audience,
                    Reason::MigrationDeferred.because(format!("CRD {name} is not finished. {why}")),
                );
            }
            Ok(Some(Form::Left(LeftCrd { name, why, hazards: Vec::new() })))
        }
    }
}

/// Waits if a rollback to `old` would take away the webhook, which has to convert the objects first,
/// and that could lose values.
pub fn check_conversion_back(
    snapshot: &Snapshot,
    live: &Arc<Value>,
    old: &Object,
    reach: Reach,
) -> Flow<()> {
    if !crd::converts_by_webhook(live) || crd::converts_by_webhook(&old.body) {
        return Ok(());
    }
    let (harms, name) = (snapshot.scan(live, &old.body, true, reach)?, &old.id.name);
    let message = match (harms.lost_in_conversion(), &harms.unchecked_webhook) {
        (Some(objects), _) => format!(
            "Converting {name} back would lose data from {objects}. Move or remove those values."
        ),
        (None, Some(why)) => format!(
            "Keelson cannot check that converting {name} back loses nothing: {why}. Let the API \
             server's proxy reach the webhook, or export and delete the objects."
        ),
        (None, None) => return Ok(()),
    };
    Err(Reason::ObjectsInTheWay.because(message).into())
}

/// Why a rollback would leave the CRD as it is, if it would.
pub fn harm_of_going_back(
    snapshot: &Snapshot,
    live: &Arc<Value>,
    old: &Object,
    reach: Reach,
) -> Flow<Option<String>> {
    if changes_scope(live, old) {
        return Ok(Some("it has objects, and the old one has another scope".into()));
    }
    Ok(snapshot.scan(live, &old.body, true, reach)?.against_going_back())
}
