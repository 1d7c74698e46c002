//! The reconciler of one package in one namespace.
//!
//! Its Subscription, its plans and its install are all handled by this one task, so they never
//! race with each other. A pass brings the install in line with its record ([`install`]), decides
//! whether the record should move on ([`advance`]), and reports.

mod adopt;
mod advance;
mod assess;
mod choose;
mod commit;
mod components;
mod configure;
mod conflicts;
mod content;
mod crds;
mod custom_resources;
mod deploy;
mod dry_run;
mod foreign;
mod gate;
mod hazards;
mod install;
mod missing;
mod offers;
mod plans;
mod preset;
pub mod preview;
mod propose;
mod purge;
mod removal;
mod restore;
mod room;
mod standing;
mod status;
mod tenant;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use kube::ResourceExt;
use parking_lot::Mutex;

pub use self::adopt::is_awaiting_adoption;
use self::advance::Progress;
pub use self::content::sweep;
use self::room::{Place, Room};
use self::standing::{RETRYING, Standing};
use super::{Context, Problem};
use crate::api::{Parsed, PendingPurge, Reference, Result, Subscription, labels};
use crate::cluster::{Install, Packed, Task};
use crate::lifecycle::{Key, Policy, Record};
use crate::render::Content;

/// A pass goes straight on to what it has just started, but not without end.
const ROUNDS: usize = 3;

#[derive(Default)]
pub struct Shared {
    /// Held while a plan makes its last check and claims its objects.
    claiming: tokio::sync::Mutex<()>,
    memories: Mutex<HashMap<Key, Memory>>,
    room: Room,
    /// Set in a preview: the objects of its manifests that no store holds.
    supposed: Option<Vec<crate::render::Object>>,
}

/// What may be lost at a restart.
#[derive(Default)]
struct Memory {
    /// What is rolling out and since when. Time while Keelson is down must not count against it.
    clock: Option<(String, Instant)>,
    assessment: Option<Arc<assess::Assessment>>,
    /// The Operator object's status as last written or seen.
    components: Option<String>,
    purge: Option<PendingPurge>,
}

/// One pass over one package in one namespace.
struct Pass<'a> {
    context: &'a Context,
    key: &'a Key,
    subscription: Option<Arc<Parsed<Subscription>>>,
    /// None if there is no Subscription or it is invalid.
    policy: Option<Policy>,
    place: tokio::sync::OnceCell<Place>,
}

impl<'a> Pass<'a> {
    fn new(
        context: &'a Context,
        key: &'a Key,
        subscription: Option<Arc<Parsed<Subscription>>>,
        policy: Option<Policy>,
    ) -> Self {
        Self { context, key, subscription, policy, place: Default::default() }
    }

    /// Waits until there is room for `packed`, which is then kept to the end of the pass.
    async fn unpack(&self, packed: &Packed) -> Result<Content> {
        self.place.get_or_init(|| self.context.operators.room.enter(packed.size())).await;
        packed.unpack()
    }

    fn install(&self) -> Result<Option<Arc<Install>>> {
        self.context.ledger.get(self.key)
    }

    fn record(&self) -> Result<Record> {
        Ok(self.install()?.map_or_else(|| Record::new(self.key), |install| install.record.clone()))
    }

    fn remember<T>(&self, access: impl FnOnce(&mut Memory) -> T) -> T {
        access(self.context.operators.memories.lock().entry(self.key.clone()).or_default())
    }

    fn is_suspended(&self) -> bool {
        self.subscription.as_ref().is_some_and(|subscription| subscription.spec.suspend)
    }

    fn audience(&self) -> Option<Reference> {
        self.subscription.as_ref().map(|subscription| Reference::to(&subscription.object))
    }

    /// Edits the record, and removes from the store the content that no record needs any more.
    async fn edit(&self, edit: impl Fn(&mut Record)) -> Result<()> {
        let mut after = self.record()?;
        edit(&mut after);
        self.discard_contents(&after).await?;
        self.context.ledger.update(self.key, edit).await
    }

    async fn delete_record(&self) -> Result<()> {
        self.discard_contents(&Record::default()).await?;
        components::remove(self).await?;
        self.context.ledger.delete(self.key).await
    }

    /// This comes before the record's change, since afterwards nothing would say what to remove.
    async fn discard_contents(&self, after: &Record) -> Result<()> {
        // A record that cannot be read may share it. It is swept up once that is mended.
        if !self.context.ledger.is_all_readable() {
            return Ok(());
        }
        let before = self.record()?;
        let is_dropped = |digest: &&str| after.contents().all(|kept| kept != *digest);
        for digest in Vec::from_iter(before.contents().filter(is_dropped)) {
            let _claiming = self.context.operators.claiming.lock().await;
            let mut others = self.context.ledger.peek_all();
            others.retain(|other| other.key != *self.key);
            if others.iter().flat_map(|other| other.contents()).all(|kept| kept != digest) {
                self.context.revisions.delete(digest).await?;
            }
        }
        Ok(())
    }
}

/// The Subscriptions to `key`'s package. The first is the one that counts: the oldest, unless it is
/// being deleted.
fn subscriptions(context: &Context, key: &Key) -> Vec<Arc<Parsed<Subscription>>> {
    let mut all = context.watched.subscriptions.peek_list(&key.namespace);
    all.retain(|subscription| subscription.spec.package == key.package);
    all.sort_by_key(|subscription| (subscription.is_deleting(), subscription.creation_timestamp()));
    all
}

fn policy_of(subscription: &Parsed<Subscription>) -> Result<Policy, Problem> {
    let policy = subscription.fault.clone().map_or_else(|| Policy::of(subscription), Err);
    policy.map_err(|fault| Problem::new("InvalidSpec", fault))
}

/// The installs whose claims count. A record with neither a CSV nor a Subscription may be waiting
/// for the rest of a restore, so it is kept, but it must not stand in anyone's way.
pub fn living_installs(context: &Context) -> Vec<Arc<Install>> {
    let mut installs = context.ledger.peek_all();
    installs.retain(|install| {
        let has_csv = |revision: &crate::lifecycle::Revision| {
            context.watched.csvs.peek(&install.key.namespace, revision.csv()).is_some()
        };
        install.in_force().any(has_csv)
            || (install.active().is_some() && !subscriptions(context, &install.key).is_empty())
    });
    installs
}

pub async fn reconcile(context: &Context, key: &Key) -> Result<()> {
    let all = subscriptions(context, key);
    for extra in all.iter().skip(1) {
        removal::set_finalizer(context, extra, false).await?;
        if let Some(first) = all.first().filter(|_| !extra.is_deleting()) {
            status::report_duplicate(context, extra, first).await?;
        }
    }
    let subscription = all.into_iter().next();
    let policy = subscription.as_deref().map(policy_of).transpose();
    let pass = Pass::new(context, key, subscription, policy.clone().ok().flatten());
    let mut progress = Progress { obstacle: policy.err(), ..Progress::default() };
    let mut standing = None;
    let outcome = work(&pass, &mut standing, &mut progress).await;
    // With its last finalizer off it is gone, and there is nothing left to report on.
    let is_gone = |read: &Parsed<Subscription>| {
        read.is_deleting()
            && outcome.is_ok()
            && progress.obstacle.is_none()
            && read.finalizers().iter().all(|name| name == labels::SUBSCRIPTION_FINALIZER)
    };
    if pass.subscription.as_deref().is_some_and(|it| !is_gone(it))
        && context.is_open(&key.namespace)
    {
        context.counters.count_sync(key);
        if let Err(error) = &outcome {
            progress.error = Some(Problem::new(RETRYING, error.to_string()));
        }
        status::report(&pass, standing.as_ref(), &progress).await?;
    } else if pass.install()?.is_none() {
        context.operators.memories.lock().remove(key);
        context.counters.forget(key);
    }
    outcome
}

async fn work(
    pass: &Pass<'_>,
    standing: &mut Option<Standing>,
    progress: &mut Progress,
) -> Result<()> {
    if let Some(subscription) = &pass.subscription {
        if subscription.is_deleting() {
            progress.obstacle = removal::carry_out(pass, subscription).await?;
            if progress.obstacle.is_none() {
                return Ok(());
            }
            *standing = install::run(pass).await?;
            return Ok(());
        }
        removal::set_finalizer(pass.context, subscription, removal::is_wanted(subscription))
            .await?;
    }
    // Nothing can be made in a namespace that is going, so there is only the uninstall to see to.
    if !pass.context.is_open(&pass.key.namespace) {
        return install::run(pass).await.map(drop);
    }
    let policy = pass.policy.as_ref().filter(|_| !pass.is_suspended());
    if let Some(policy) = policy {
        if let Some(problem) = restore::awaited(pass)? {
            *standing = Some(Standing::waiting(problem));
            return Ok(());
        }
        adopt::run(pass, policy).await?;
        progress.config = configure::run(pass, policy).await?;
    }
    plans::finish_showing(pass).await?;
    for round in 1..=ROUNDS {
        // A version that cannot be installed must not keep a newer spec from replacing it.
        let installed = install::run(pass).await;
        *standing = installed.clone().unwrap_or_else(|error| Some(Standing::erred(&error)));
        preset::conclude_trial(pass, standing.as_ref()).await?;
        plans::report_started(pass, standing.as_ref()).await?;
        let moved = match policy {
            Some(policy) => advance::run(pass, policy, progress).await?,
            None => false,
        };
        if !moved {
            installed?;
            break;
        }
        if round == ROUNDS {
            *standing = None;
            pass.context.tasks.wake(Task::Operator(pass.key.clone()));
        }
    }
    plans::tidy(pass).await?;
    components::report(pass, standing.as_ref()).await
}
