//! What the controller will make of an uninstall, as far as the CSVs tell.

use std::collections::BTreeSet;

use super::installed::{self, Sources};
use super::{Installed, read};
use crate::api::{DeletionPolicy, Result, labels};
use crate::cluster::Api;
use crate::content::catalog::Entry;
use crate::lifecycle::outline;
use crate::lifecycle::reliance::{is_sole_provider, may_need};

#[derive(Debug, Default)]
pub struct Removal {
    /// The operators that keep it from going, as `CSV in NAMESPACE`.
    pub required_by: Vec<String>,
    /// The Subscriptions that Keelson made for its dependencies, and that go with it.
    pub dependencies: Vec<String>,
    pub gaps: Vec<String>,
}

struct Running<'a> {
    summary: &'a Installed,
    entry: Entry,
    /// None stands for all namespaces.
    targets: Option<BTreeSet<&'a str>>,
    is_generated: bool,
    is_deleting: bool,
    policy: Option<DeletionPolicy>,
}

impl<'a> Running<'a> {
    fn of(sources: &'a Sources) -> Option<Self> {
        let (csv, subscription) = (sources.csv()?, sources.subscription.as_ref());
        let targets = csv.annotation(labels::TARGET_NAMESPACES).filter(|it| !it.is_empty());
        Some(Self {
            summary: &sources.summary,
            entry: Entry::of(&outline::of_csv(csv, &sources.summary.package)),
            targets: targets.map(|names| names.split(',').collect()),
            is_generated: subscription
                .is_some_and(|it| it.annotation(labels::GENERATED_BY).is_some()),
            is_deleting: subscription.is_some_and(|it| it.is_deleting()),
            policy: subscription.and_then(|it| it.spec.deletion_policy),
        })
    }

    fn is_beside(&self, other: &Self) -> bool {
        self.summary.namespace == other.summary.namespace
    }

    fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self.summary, other.summary)
    }

    fn serves(&self, user: &Self) -> bool {
        let covers = |own| user.targets.as_ref().is_some_and(|theirs| theirs.is_subset(own));
        self.is_beside(user) || self.targets.as_ref().is_none_or(covers)
    }
}

pub async fn removal(api: &Api, operator: &Installed) -> Result<Removal> {
    let mut removal = Removal::default();
    // A CSV is simply deleted.
    if !operator.subscribed {
        return Ok(removal);
    }
    let Installed { namespace, name, .. } = operator;
    let sources = match read::permitted(installed::gather(api, None).await, &mut removal.gaps)? {
        Some(everywhere) => everywhere,
        None => installed::gather(api, Some(namespace)).await?,
    };
    for gap in &mut removal.gaps {
        *gap = format!("operators in other namespaces may require it, or its dependencies: {gap}");
    }
    let all = Vec::from_iter(sources.iter().filter_map(Running::of));
    let is_it = |it: &&Running| it.summary.namespace == *namespace && it.summary.name == *name;
    if let Some(own) = all.iter().find(is_it) {
        removal.required_by = required_by(own, &all);
        removal.dependencies = released(own, &all);
    }
    Ok(removal)
}

fn required_by(own: &Running, all: &[Running]) -> Vec<String> {
    let others = all.iter().filter(|other| !other.is(own));
    let depends = |user: &&Running| {
        let stand_ins = others.clone().filter(|it| it.serves(own) || it.is_beside(user));
        let goes_too = may_need(&own.entry, &user.entry) && (user.is_deleting || user.is_generated);
        own.serves(user)
            && is_sole_provider(&own.entry, &user.entry, stand_ins.map(|it| &it.entry))
            && !goes_too
    };
    let users = others.clone().filter(depends);
    users.map(|user| format!("{} in {}", user.entry.name, user.summary.namespace)).collect()
}

/// Each dependency that goes releases its own in turn.
fn released(own: &Running, all: &[Running]) -> Vec<String> {
    let mut going = vec![own];
    loop {
        let staying = || all.iter().filter(|it| !going.iter().any(|gone| gone.is(it)));
        let is_released = |it: &&Running| {
            let has_its_own = |user: &Running| {
                let is_twin = |twin: &Running| twin.entry.package == it.entry.package;
                !user.is_beside(it) && all.iter().any(|twin| twin.is_beside(user) && is_twin(twin))
            };
            let needs = |user: &Running| may_need(&user.entry, &it.entry);
            it.is_beside(own)
                && it.is_generated
                && it.policy.is_none_or(|policy| policy == DeletionPolicy::Uninstall)
                && going.iter().any(|user| needs(user))
                && !staying().any(|user| !user.is(it) && !has_its_own(user) && needs(user))
        };
        let Some(next) = staying().find(is_released) else {
            return going.iter().skip(1).map(|it| it.summary.name.clone()).collect();
        };
        going.push(next);
    }
}
