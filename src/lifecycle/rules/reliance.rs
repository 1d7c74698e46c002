//! Which operators need which, and so what an uninstall may remove. The controller and the forecast
//! of `keelson uninstall` both go by these rules.

use std::sync::Arc;

use crate::api::{DeletionPolicy, Parsed, Subscription, labels};
use crate::content::catalog::{Entry, Requirement};
use crate::lifecycle::{Install, Key};
use crate::render::{Scope, Targets};

/// An operator in the cluster, whoever installed it.
pub struct Neighbour {
    pub key: Key,
    pub entry: Arc<Entry>,
    /// None if its namespace has no usable OperatorGroup.
    pub scope: Option<Arc<Scope>>,
    /// A tenant's own content must not stand in for what another namespace requires.
    pub is_trusted: bool,
    /// No admin stands behind it, so it keeps no API from an admin's operator.
    pub is_tenants: bool,
    pub install: Option<Arc<Install>>,
}

impl Neighbour {
    fn relates(&self, scope: &Scope, elsewhere: impl Fn(&Scope) -> bool) -> bool {
        let is_here = self.key.namespace == scope.namespace;
        self.scope.as_deref().is_some_and(|own| is_here || elsewhere(own))
    }

    /// Whether no API may have it and an operator of `scope` as owners.
    pub fn overlaps(&self, scope: &Scope) -> bool {
        let counts = !self.is_tenants || scope.service_account.is_some();
        self.relates(scope, |own| counts && own.overlaps(scope))
    }

    /// Whether it can meet the requirements of the operators of `scope`.
    pub fn serves(&self, scope: &Scope) -> bool {
        self.relates(scope, |own| self.is_trusted && own.covers(scope))
    }

    /// Whether it can hold back the operators of `scope`. A tenant's needs count only at home, unless
    /// an admin has set it up to serve the whole cluster.
    pub fn may_hold_back(&self, scope: &Scope) -> bool {
        let is_tenant = |own: &Scope| {
            own.service_account.is_some() && !(self.is_trusted && own.targets == Targets::All)
        };
        self.key.namespace == scope.namespace || !self.scope.as_deref().is_some_and(is_tenant)
    }

    /// Whether the operators of `scope` have to go on meeting its requirements.
    pub fn relies_on(&self, scope: &Scope) -> bool {
        self.may_hold_back(scope) && self.draws_on(scope)
    }

    /// Whether the operators of `scope` can meet its requirements. It runs on with no group.
    pub fn draws_on(&self, scope: &Scope) -> bool {
        let is_here = self.key.namespace == scope.namespace;
        is_here
            || self.scope.as_deref().map_or(scope.targets == Targets::All, |own| scope.covers(own))
    }

    pub fn describe(&self) -> String {
        format!("{} in {}", self.entry.name, self.key.namespace)
    }
}

pub type Subscriptions<'a> = &'a dyn Fn(&Key) -> Option<Arc<Parsed<Subscription>>>;

fn is_generated(subscription: &Parsed<Subscription>) -> bool {
    subscription.annotation(labels::GENERATED_BY).is_some()
}

/// Those of `others` that have a requirement which only `own`, an operator of `scope`, meets.
pub fn required_by<'a>(
    (own, scope): (&Entry, &Scope),
    others: &[&'a Neighbour],
    subscription: Subscriptions,
) -> Vec<&'a Neighbour> {
    let depends = |user: &Neighbour| {
        let can_stand_in =
            |it: &Neighbour| it.serves(scope) || it.key.namespace == user.key.namespace;
        user.entry.requires.iter().any(|requirement| {
            let met_by = |provider: &Entry| meets(provider, requirement) == Some(true);
            met_by(own) && !others.iter().any(|other| can_stand_in(other) && met_by(&other.entry))
        })
    };
    // In a cycle each would wait for the other.
    let goes_too = |user: &Neighbour| {
        may_need(own, &user.entry)
            && subscription(&user.key).is_some_and(|it| it.is_deleting() || is_generated(&it))
    };
    let users = others.iter().filter(|it| it.relies_on(scope) && depends(it) && !goes_too(it));
    users.copied().collect()
}

/// The dependencies of `own` in `namespace` that Keelson subscribed to and none of `others` needs.
pub fn released<'a>(
    (own, namespace): (&Entry, &str),
    others: &[&'a Neighbour],
    subscription: Subscriptions,
) -> Vec<(&'a Neighbour, Arc<Parsed<Subscription>>)> {
    let is_needed = |provider: &Neighbour| {
        let has_its_own = |user: &Neighbour| {
            let theirs = Key::new(&user.key.namespace, &provider.key.package);
            theirs != provider.key && others.iter().any(|other| other.key == theirs)
        };
        let mut users = others.iter().filter(|user| user.key != provider.key);
        users.any(|user| may_need(&user.entry, &provider.entry) && !has_its_own(user))
    };
    let providers =
        others.iter().filter(|it| it.key.namespace == namespace && may_need(own, &it.entry));
    let released = providers.filter(|provider| !is_needed(provider)).filter_map(|provider| {
        let found = subscription(&provider.key).filter(|found| is_generated(found))?;
        // An admin who has chosen a policy for it has made it their own.
        let is_free = found.spec.deletion_policy.is_none_or(|it| it == DeletionPolicy::Uninstall);
        is_free.then_some((*provider, found))
    });
    released.collect()
}

/// A label or a constraint is taken to mean any operator, so that none that is needed is removed.
pub fn may_need(user: &Entry, provider: &Entry) -> bool {
    user.requires.iter().any(|requirement| meets(provider, requirement) != Some(false))
}

/// None for a label or a constraint.
fn meets(provider: &Entry, requirement: &Requirement) -> Option<bool> {
    match requirement {
        Requirement::Package { name, .. } => Some(**name == *provider.package),
        Requirement::Api(api) => Some(provider.owns.contains(api) || provider.ships.contains(api)),
        _ => None,
    }
}
