//! An install that has lost its Subscription goes on under another package, if that is subscribed to
//! in the same namespace and continues its CSV.
//!
//! The task of the old name copies the record and then deletes its own, so neither is changed meanwhile.

use std::sync::Arc;

use super::components;
use super::subject::Subject;
use crate::api::{HOME_NAMESPACE, Problem, Reason, kind};
use crate::content::catalog::Requirement;
use crate::lifecycle::plan::{neighbours, objects};
use crate::lifecycle::reliance::Neighbour;
use crate::lifecycle::{Flow, Install, Key, Record, Task, Topic, Transition, View, scope};
use crate::wording::some_of;

/// The install that the Subscription to `heir`, which has nothing installed, leads on from.
fn predecessor<'a>(view: &'a View, heir: &Key) -> Option<&'a Arc<Install>> {
    let spec = &view.subscription(heir).filter(|it| !it.is_deleting() && !it.spec.suspend)?.spec;
    let is_visible = [&heir.namespace, HOME_NAMESPACE].contains(&&*spec.source_namespace);
    view.record(heir).ok().filter(|it| is_visible && it.present().next().is_none())?;
    let catalog = view.catalog(&kind::CATALOG_SOURCE.id(&spec.source_namespace, &spec.source))?;
    let package = catalog.served.as_ref()?.index.catalog.packages.get(&heir.package)?;
    let wanted = spec.channel.as_deref().filter(|name| !name.is_empty());
    let channels = package.channels.iter().filter(|(name, _)| wanted.is_none_or(|it| it == *name));
    // Not through a skipRange, which says nothing of whose versions it means.
    let mut names = channels.flat_map(|(_, channel)| &channel.edges).flat_map(|edge| {
        let own = package.bundles.get(edge.bundle).map(|it| &it.name);
        edge.skips.iter().chain(&edge.replaces).chain(own)
    });
    names.find_map(|name| {
        let runs_it = |it: &Install| it.current.iter().any(|current| current.csv() == &**name);
        view.install_of(&heir.namespace, name)
            .filter(|it| runs_it(it) && view.subscription(&it.key).is_none())
    })
}

/// The operators that require the package `old` by its name, and would get no upgrade without it.
fn dependants(view: &View, old: &Key) -> Vec<Neighbour> {
    let Ok(scope) = scope::of(view, &old.namespace) else { return Vec::new() };
    let names_it = |it: &Requirement| matches!(it, Requirement::Package { name, .. } if **name == *old.package);
    let mut users = neighbours::of(view, old);
    users.retain(|user| {
        let insists =
            view.subscription(&user.key).is_some_and(|it| !it.spec.provided.contains(&old.package));
        insists && user.relies_on(&scope) && user.entry.requires.iter().any(names_it)
    });
    users
}

fn is_copy_of(later: &Record, earlier: &Record) -> bool {
    later.renames > earlier.renames && later.current.is_some() && later.current == earlier.current
}

/// For the old name. Returns whether its record is gone.
pub fn hand_on(subject: &Subject) -> Flow<bool> {
    let (record, namespace) = (&subject.record, &subject.key.namespace);
    let is_handing_out = record.plan.iter().any(|plan| !plan.to_hand_out.is_empty());
    if record.current.is_none() || record.target.is_some() || is_handing_out {
        return Ok(false);
    }
    if subject.subscription.is_none() {
        let mut heirs =
            subject.subscriptions.within(namespace).map(|it| Key::new(namespace, &it.spec.package));
        if let Some(heir) = heirs
            .find(|heir| predecessor(subject, heir).is_some_and(|it| it.key == record.key))
            .filter(|_| {
                twin(subject, false).is_none() && dependants(subject, subject.key).is_empty()
            })
        {
            objects::withdraw(subject)?;
            subject.draft.transit(&heir, Transition::Inherit(Box::new(record.record.clone())))?;
        }
    }
    if twin(subject, false).is_none() {
        return Ok(false);
    }
    subject.delete_record(subject.key, components::removal(subject)?).map(|()| true)
}

/// The other record for the same CSV, between the two writes.
fn twin<'a>(subject: &'a Subject, is_earlier: bool) -> Option<&'a Arc<Install>> {
    let (own, csv) = (&subject.record, subject.record.current.as_ref()?.csv());
    let mut all = subject.ever_claimants(Topic::accounting_for(&subject.key.namespace, csv));
    all.find(|other| if is_earlier { is_copy_of(own, other) } else { is_copy_of(other, own) })
}

/// For the new name, until the record is its alone.
pub fn awaited(subject: &Subject) -> Option<Problem> {
    let earlier = match subject.record.active() {
        Some(_) => twin(subject, true)?,
        None => predecessor(subject, subject.key)?,
    };
    subject.until([Topic::install(&earlier.key)]);
    let users =
        subject.record.active().map_or_else(|| dependants(subject, &earlier.key), |_| Vec::new());
    if !users.is_empty() {
        let requests = users.iter().map(|it| Topic::any(kind::SUBSCRIPTION, &it.key.namespace));
        subject.until(neighbours::topics(subject).chain(requests));
        let (old, users) =
            (&earlier.key.package, some_of(users.iter().map(Neighbour::describe), 5));
        return Some(Reason::StillRequired.because(format!(
            "The operator runs on as {old}, which is required under that name by {users}. Add {old} \
             to spec.provided in their Subscriptions, or set spec.name back."
        )));
    }
    subject.wake(Task::Operator(earlier.key.clone()));
    Some(Reason::InstallWaiting.because(format!(
        "It takes over the install of {}, once no upgrade of that is under way.",
        earlier.key.package
    )))
}
