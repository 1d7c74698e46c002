//! What an install should move to next.

use std::sync::Arc;

use super::catalogs;
use super::choice::{Choice, Pick, Question};
use crate::api::{HOME_NAMESPACE, Problem, Reason};
use crate::content::bundle::Bundle;
use crate::content::catalog::Entry;
use crate::content::chart::repository::csv_name;
use crate::content::property::{Property, Requirement};
use crate::content::version::Range;
use crate::lifecycle::chart::settings::{self, Settings};
use crate::lifecycle::chart::{adoption, rendering};
use crate::lifecycle::install::configure;
use crate::lifecycle::install::subject::Subject;
use crate::lifecycle::{
    Catch, Flow, Intent, Key, Payload, Policy, Revision, Stop, Target, Topic, intent, unadopted,
};
use crate::render::Scope;

pub enum Destination<'a> {
    /// With their packages, the install's own first.
    Kept(Vec<(&'a str, &'a Revision)>),
    Chosen(Arc<Choice>),
    /// The same chart, with other values.
    Reconfigured(&'a Revision),
}

/// Waits if there is none. If `is_final`, no earlier answer of the resolver is used.
pub fn destination<'a>(
    subject: &'a Subject,
    policy: &Policy,
    scope: &Scope,
    is_final: bool,
) -> Flow<Destination<'a>> {
    let record = &subject.record;
    let outdated = || {
        let has_failed =
            |it: &&Revision| record.failed.iter().any(|failure| failure.csv == it.csv());
        Ok::<_, Stop>(settings::outdated(subject, policy)?.filter(|it| !has_failed(it)))
    };
    let stay = |outdated: Option<_>| {
        outdated.map_or(Destination::Chosen(Arc::default()), Destination::Reconfigured)
    };
    let from = match intent(record, policy) {
        Intent::Restore(kept) => return Ok(Destination::Kept(way_back(subject, kept))),
        Intent::Resolve(from) => from,
        Intent::Continue => return Ok(stay(outdated()?)),
        Intent::TurnBack => return Ok(stay(None)),
    };
    // New values wait for no upgrade, unless the spec asks for that too: they may be meant for it.
    let outdated = outdated()?;
    if outdated
        .is_some_and(|it| policy.goal(record).is_none_or(|(range, _)| range.matches(it.version())))
    {
        return Ok(stay(outdated));
    }
    let choice = onward(subject, policy, scope, from, is_final)?;
    if choice.picks.is_empty() && outdated.is_some() {
        return Ok(stay(outdated));
    }
    Ok(Destination::Chosen(providers(subject, policy, scope, &choice, is_final)?.unwrap_or(choice)))
}

/// The resolver's choice.
fn onward(
    subject: &Subject,
    policy: &Policy,
    scope: &Scope,
    from: Option<&Revision>,
    is_final: bool,
) -> Flow<Arc<Choice>> {
    let record = &subject.record;
    let choose = |from: Option<&Revision>| choose(subject, policy, scope, from, is_final).or_wait();
    let is_outside =
        |it: &Revision| policy.demanded(record).is_some_and(|range| !range.matches(it.version()));
    let choice = choose(from)?;
    let choice = match (from, &record.target) {
        (None, Some(target @ Target { revision, .. })) => {
            // This takes the place of a first install that has stalled, or whose spec was edited.
            let moves_off = |choice: &Result<Arc<Choice>, Problem>| {
                let mut entries = choice.iter().flat_map(|it| &it.picks).map(|pick| &pick.entry);
                entries.any(|it| *it.package == subject.key.package && *it.name != *revision.csv())
            };
            let is_edited =
                target.request.as_ref().is_some_and(|it| *it != policy.request_digest(record));
            // An unchanged startingCSV would lead back to a version that has been left behind.
            if moves_off(&choice) && (is_edited || policy.spec.starting_csv.is_none()) {
                choice
            } else {
                let onward =
                    (target.stalled || is_outside(revision)).then(|| choose(Some(revision)));
                let stay = if moves_off(&choice) { Ok(Arc::default()) } else { choice };
                onward.transpose()?.filter(moves_off).unwrap_or(stay)
            }
        }
        (Some(from), _)
            if is_outside(from)
                && policy.upgrade.allow_downgrade
                && choice.iter().all(|choice| choice.picks.is_empty()) =>
        {
            choose(None)?
        }
        _ => choice,
    };
    Ok(choice?)
}

/// What has to be installed first, if `choice` is of a chart with kinds that the cluster lacks. No
/// repository says so, and so it shows only in rendering.
fn providers(
    subject: &Subject,
    policy: &Policy,
    scope: &Scope,
    choice: &Choice,
    is_final: bool,
) -> Flow<Option<Arc<Choice>>> {
    let is_own_chart = |it: &&Pick| it.entry.is_chart() && *it.entry.package == subject.key.package;
    let Some(Pick { entry, catalog, .. }) = choice.picks.iter().find(is_own_chart) else {
        return Ok(None);
    };
    let Payload::Chart(chart) = &subject.pull(catalog, &entry.package, &entry.name)?.payload else {
        return Ok(None);
    };
    let record = configure::next(subject, &subject.record, policy)?;
    let Err(apis) =
        rendering::of(subject, (&record, Some(policy)), scope, (chart, &entry.version))?
    else {
        return Ok(None);
    };
    let mut request = policy.request(&record, 0);
    request.range = Range::parse(&entry.version.to_string()).ok();
    let needs = apis.iter().map(|api| Requirement::Api(api.clone()).to_property());
    let own = Property::package(&entry.package, &entry.version.to_string(), "");
    let supposed = Bundle {
        package: entry.package.to_string(),
        name: entry.name.to_string(),
        version: entry.version.clone(),
        channels: Vec::new(),
        default_channel: None,
        csv: Default::default(),
        objects: Vec::new(),
        properties: needs.chain([own]).collect(),
    };
    let (key, scope) = (subject.key.clone(), scope.clone());
    let (catalogs, from) = (catalogs::visible(subject, &scope, catalog).0, Some(supposed));
    subject.until([&*key.namespace, HOME_NAMESPACE].map(Topic::catalog_contents));
    let question = Question { key, scope, request, from, catalogs, unadopted: None, is_final };
    let found = subject.resolve(question)?.clone().ok().filter(|choice| !choice.picks.is_empty());
    Ok(Some(found.ok_or_else(|| rendering::waiting_for(&apis))?))
}

/// `kept`, and the revisions that the partners in each handover since then had before it.
fn way_back<'a>(subject: &'a Subject, kept: &'a Revision) -> Vec<(&'a str, &'a Revision)> {
    let (record, namespace) = (&subject.record, &subject.key.namespace);
    let undone =
        record.current.iter().chain(&record.kept).filter(|it| it.version() > kept.version());
    let mut partners = Vec::from_iter(undone.flat_map(|revision| &revision.partners));
    partners.sort_by_key(|it| (&it.package, &it.from));
    partners.dedup_by_key(|it| &it.package);
    let before = partners.into_iter().filter_map(|partner| {
        let key = Key::new(namespace, &partner.package);
        subject.until([Topic::install(&key)]);
        let other = subject.view.install(&key).ok()??;
        let from = partner.from.as_ref().filter(|from| **from < partner.to)?;
        let policy = subject.draft.policy(subject.view.subscription(&key)?).ok()?;
        let is_free = other.target.is_none()
            && other.current.as_ref().is_some_and(|it| *it.version() >= partner.to)
            && policy.demanded(other).is_none_or(|range| range.matches(from));
        let earlier = other.kept.iter().find(|it| is_free && it.version() == from)?;
        Some((partner.package.as_str(), earlier))
    });
    [(subject.key.package.as_str(), kept)].into_iter().chain(before).collect()
}

/// What should follow `from`, or come first if that is nothing.
fn choose(
    subject: &Subject,
    policy: &Policy,
    scope: &Scope,
    from: Option<&Revision>,
    is_final: bool,
) -> Flow<Arc<Choice>> {
    let (key, own) = (subject.key, catalogs::own(subject, policy)?);
    let (catalogs, is_loading) = catalogs::visible(subject, scope, own);
    let mut request = policy.request(&subject.record, 0);
    let unadopted = from.is_none().then(|| unadopted::candidate(subject, key)).flatten();
    let unadopted = unadopted.map(|csv| csv.name().to_owned());
    let listed = unadopted.clone().filter(|csv| own.entry(&key.package, csv).is_some());
    request.starting_csv = listed.or(request.starting_csv);
    let package = own.index.catalog.packages.get(&key.package);
    if from.is_none() && package.is_some_and(|it| it.bundles.iter().any(Entry::is_chart)) {
        let name = Settings::of(subject, &subject.record, Some(policy))?.release;
        let release = adoption::release(subject, &subject.record, &name)?;
        let running = release.map(|release| csv_name(&key.package, &release.version));
        request.starting_csv = running.or(request.starting_csv);
    }
    let answer = subject.resolve(Question {
        key: key.clone(),
        scope: scope.clone(),
        request,
        from: from.map(|it| Bundle { package: key.package.clone(), ..it.outline.clone() }),
        catalogs,
        unadopted,
        is_final,
    })?;
    let is_alone =
        |choice: &Arc<Choice>| choice.picks.iter().all(|it| *it.entry.package == key.package);
    // A dependency might be better met, or only met, by the catalog that is still being read.
    if is_loading && !answer.as_ref().is_ok_and(is_alone) {
        let message = "Waiting for the other catalogs to be read.";
        return Err(Reason::CatalogLoading.because(message).into());
    }
    Ok(answer.clone().map_err(|why| Reason::ConstraintsNotSatisfiable.because(why))?)
}
