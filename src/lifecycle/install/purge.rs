//! Deletes an operator's custom resources while it still runs, and then their CRDs.

use std::collections::BTreeSet;
use std::time::Duration;

use kube::ResourceExt;
use serde_json::json;

use super::subject::Subject;
use crate::api::{Error, ObjectId, Parsed, PendingPurge, Reason, Subscription, kind, labels};
use crate::content::catalog::Requirement;
use crate::digest;

use crate::lifecycle::guard::Author;
use crate::lifecycle::stored_objects::{self, Census, NAMED_OBJECTS};
use crate::lifecycle::{Flow, Key, Operation, authority, gather, scope};
use crate::render::names;
use crate::wording::some_of;

const SOONEST_LOOK: Duration = Duration::from_secs(2);
const LATEST_LOOK: Duration = Duration::from_secs(60);

/// A CRD, the collection of its objects, and their count.
type Counted = (ObjectId, ObjectId, Census);

/// Waits if it is not done. `pending` is set while that is for a confirmation.
pub fn run(
    subject: &Subject,
    subscription: &Parsed<Subscription>,
    pending: &mut Option<PendingPurge>,
) -> Flow<()> {
    // It cannot be known before the deletion, so it cannot sit in Git and wait for a mistake.
    let deleted = &subscription.metadata.deletion_timestamp;
    let secret = digest::short(json!([subscription.uid(), deleted]).to_string());
    // A token ends with the creation time of the newest object that was counted, and covers none newer.
    let given = subscription.annotation(labels::CONFIRM_PURGE);
    let covered = given.and_then(|token| token.strip_prefix(&secret)?.parse::<i64>().ok());
    let counted = subject.conclude("census", || count(subject))?;
    if let Some(created_until) = covered {
        let scope = scope::of(subject, &subject.key.namespace)?;
        scope::check_account(subject, &scope)?;
        let author = Author {
            account: scope.service_account.as_deref(),
            ..Author::of_csv(&scope.namespace, "")
        };
        let due =
            counted.iter().filter(|(.., it)| it.oldest_left.is_some_and(|it| it <= created_until));
        let purges =
            due.map(|(_, objects, _)| Operation::Purge { created_until }.on(objects.clone()));
        subject.write_for(Some(&author), purges)?;
    }
    let total: usize = counted.iter().map(|(.., census)| census.total).sum();
    if total == 0 {
        let deletes =
            counted.iter().map(|(crd, ..)| Operation::Delete { uid: None }.on(crd.clone()));
        let appeared =
            |_| Err(Error::other("a custom resource was created during the purge").into());
        return subject.write_for(None, deletes)?.map_or(Ok(()), appeared);
    }
    let newest = counted.iter().map(|(.., census)| census.newest).max().unwrap_or_default();
    let (token, is_confirmed) = (format!("{secret}{newest}"), covered >= Some(newest));
    // Custom resources are not watched.
    let waited = deleted.as_ref().map(|deleted| subject.age(deleted)).unwrap_or_default();
    subject.wake_in(match is_confirmed {
        true => (waited / 100).clamp(SOONEST_LOOK, LATEST_LOOK),
        false => (waited / 10).clamp(SOONEST_LOOK, LATEST_LOOK).max(subject.facts.spent * 10),
    });
    let filled = counted.iter().filter(|(.., census)| census.total > 0);
    let counts =
        some_of(filled.map(|(crd, _, census)| format!("{} of {}", census.total, crd.name)), 10);
    let what = format!("{total} custom resource{}", if total == 1 { "" } else { "s" });
    let examples = counted.iter().flat_map(|(.., census)| &census.examples).take(NAMED_OBJECTS);
    let examples = match Vec::from_iter(examples.cloned()) {
        none if none.is_empty() => "They are outside this operator's namespaces.".into(),
        all if all.len() == total => format!("That is: {}.", all.join("; ")),
        some => format!("Among them: {}.", some.join("; ")),
    };
    if is_confirmed {
        let message = format!(
            "Waiting for {what} to be deleted ({counts}). {examples} If one stays, read the \
             operator's log; removing its finalizer leaves behind whatever it manages."
        );
        return Err(Reason::Purging.because(message).into());
    }
    let (namespace, name) = (subscription.home(), subscription.name());
    let message = format!(
        "A purge would delete {what} ({counts}) and whatever they manage. {examples} To \
         confirm: kubectl -n {namespace} annotate subscription {name} --overwrite {}={token}. To \
         keep them, change spec.deletionPolicy.",
        labels::CONFIRM_PURGE
    );
    *pending = Some(PendingPurge { resources: total as u64, token });
    Err(Reason::PurgeNeedsConfirmation.because(message).into())
}

fn count(subject: &Subject) -> Flow<Vec<Counted>> {
    let counted = gather(purgeable(subject).into_iter().map(|crd| {
        let Some(live) = subject.object(crd)? else { return Ok(None) };
        let fault =
            format!("{crd} serves no version, so its objects cannot be counted; delete it by hand");
        let objects = stored_objects::served(live).ok_or(Error::other(fault))?;
        Ok(Some((
            crd.clone(),
            objects.clone(),
            subject.census(&objects, authority::reach(subject, &subject.key.namespace))?.clone(),
        )))
    }))?;
    Ok(counted.into_iter().flatten().collect())
}

/// The CRDs that are this install's alone: no other ships them or requires their APIs.
fn purgeable<'a>(subject: &'a Subject) -> BTreeSet<&'a ObjectId> {
    let (record, label_of) =
        (&subject.record, |it: &Key| names::operator_label(&it.package, &it.namespace));
    let others =
        Vec::from_iter(subject.living_installs().filter(|other| other.key != *subject.key));
    let csvs = subject.csvs.all().filter(|csv| !record.accounts_for(csv.home(), csv.name()));
    let described = csvs.flat_map(|csv| csv.spec.crds.owned.iter().chain(&csv.spec.crds.required));
    let described = BTreeSet::from_iter(described.map(|api| &api.name));
    let is_used = |id: &ObjectId| {
        let live = subject.live(id);
        let is_it = |requirement: &Requirement| match (requirement, live.and_then(|it| it.as_crd()))
        {
            (Requirement::Api(api), Some(crd)) => crd.group == api.group && crd.kind == api.kind,
            _ => false,
        };
        described.contains(&id.name)
            || others.iter().any(|other| {
                let has_left_it =
                    live.is_some_and(|it| it.labels.contains_key(&label_of(&other.key)));
                has_left_it
                    || other.claims(id)
                    || other.entry.iter().flat_map(|it| &it.requires).any(is_it)
            })
    };
    let claims = record.present().flat_map(|revision| &revision.claims);
    // A record that cannot be read may ship any CRD. One that it owns, its CSV names.
    let is_certain = subject.is_every_record_readable();
    let claimed =
        claims.filter(|claim| is_certain || claim.exclusive.is_some()).map(|claim| &claim.object);
    // Those that only earlier versions shipped.
    let made = record
        .made
        .iter()
        .flatten()
        .filter(|id| is_certain && subject.live(id).is_some_and(|it| it.is_managed()));
    let is_free = |id: &&ObjectId| !is_used(id) && subject.unreadable_holders(id).is_empty();
    claimed.chain(made).filter(|id| id.is(kind::CRD)).filter(is_free).collect()
}
