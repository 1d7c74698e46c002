//! `keelson uninstall`. It sets a deletion policy and deletes the Subscription; the controller does
//! the rest.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::connection::NamespaceFlags;
use super::waiting::{Patience, Progress, Waiter, condition, is_answered, reason};
use super::{output, prompt, screen};
use crate::admin::{self, Installed, Removal};
use crate::api::{DeletionPolicy, ObjectId, PendingPurge, Reason, kind, labels};
use crate::cluster::Api;
use crate::json::{Json, typed};
use crate::wording::some_of;

/// Remove an operator, and the dependencies that only it needs
///
/// Its CRDs and their objects stay, unless it is purged. While another operator requires it, it
/// keeps running and the command fails; it goes once that operator has gone.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson uninstall -n operators etcd
  keelson uninstall -n operators etcd --purge
  keelson uninstall -n operators etcd --purge --confirm-purge")]
pub struct Command {
    /// The name of a Subscription, a package or a CSV
    name: String,
    /// Also delete its CRDs, their objects, and so whatever those manage. It asks for the name
    #[arg(long)]
    purge: bool,
    /// Purge without asking
    #[arg(long, requires = "purge")]
    confirm_purge: bool,
    /// Do not ask. This is not enough for a purge
    #[arg(short, long)]
    yes: bool,
    /// Only say what would go, and check that the cluster would let you
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    patience: Patience,
    #[command(flatten)]
    namespace: NamespaceFlags,
}

impl Command {
    pub async fn run(mut self) -> Result<()> {
        let (is_sure, flag) = match self.purge {
            true => (self.confirm_purge, "--confirm-purge"),
            false => (self.yes, "--yes"),
        };
        let asks = !is_sure && !self.dry_run;
        if asks {
            prompt::require_terminal(flag);
        }
        let (api, namespace) = self.namespace.open().await?;
        let operator = admin::operator(&api, &namespace, &self.name).await?;
        let Installed { name, reason, message, .. } = &operator;
        ensure!(
            reason != Reason::DuplicateSubscription.name(),
            "{name} runs no operator. {message}"
        );
        ensure!(
            operator.subscribed || !self.purge,
            "{name} has no Subscription, and only one can purge; `keelson install` makes one"
        );
        let id =
            if operator.subscribed { kind::SUBSCRIPTION } else { kind::CSV }.id(&namespace, name);
        let uid = api.get_metadata(&id).await?.unwrap_or_default().text("/metadata/uid").to_owned();
        self.delete(&api.rehearsing(true), &id, &uid).await?;
        let removal = admin::removal(&api, &operator).await?;
        if self.purge && removal.is_absent {
            output::warn(format!(
                "{name} is not installed, so nothing is purged; to purge what an earlier install \
                 has left, install it first"
            ));
            self.purge = false;
        }
        let counted = self.describe(&api, &operator, &removal).await?;
        match (asks, self.purge) {
            (true, true) => ask_for_name(name)?,
            (true, false) => prompt::confirm(&format!("Uninstall {name}?"))?,
            (false, _) => {}
        }
        if !self.dry_run {
            self.delete(&api, &id, &uid).await?;
            self.see_out(&api, &id, &uid, counted, asks).await?;
        }
        let outcome = if self.purge { "purged" } else { "uninstalled" };
        output::done(format_args!("{name} is {outcome}"), self.dry_run)
    }

    /// Says what goes and what stays. Returns how many custom resources it named.
    async fn describe(&self, api: &Api, operator: &Installed, removal: &Removal) -> Result<u64> {
        let Installed { name, namespace, .. } = operator;
        let fate = if self.purge { "are deleted" } else { "stay" };
        screen::title(&format!(
            "{name} is to be removed from {namespace}. Its CRDs and their objects {fate}."
        ))?;
        output::warn_of(&removal.gaps);
        screen::section("Dependencies that go with it, whose CRDs stay", &removal.dependencies)?;
        if !removal.required_by.is_empty() {
            let users = some_of(&removal.required_by, 5);
            let obstacle = format!("{name} would keep running while it is required by {users}");
            ensure!(!self.dry_run, "{obstacle}; uninstall those first");
            output::warn(obstacle);
        }
        if !self.purge {
            return Ok(0);
        }
        let usage = admin::operator_usage(api, namespace, name).await?;
        output::warn_of(&usage.gaps);
        let counts = usage.operators.iter().flat_map(|it| it.count_by(|count| &count.resource));
        let bound = if usage.gaps.is_empty() { "" } else { "at least " };
        let lines = counts
            .map(|(crd, count)| screen::Span(screen::BAD, format!("{bound}{count} of {crd}")));
        screen::section("Custom resources, with whatever they manage", lines)?;
        Ok(usage.operators.iter().map(|it| it.total()).sum())
    }

    async fn delete(&self, api: &Api, id: &ObjectId, uid: &str) -> Result<()> {
        let policy = if self.purge { DeletionPolicy::Purge } else { DeletionPolicy::Uninstall };
        let mut attempts = 0;
        while id.is(kind::SUBSCRIPTION) {
            let live = api.get_metadata(id).await?.filter(|live| live["metadata"]["uid"] == uid);
            let live = live.with_context(|| format!("{id} was deleted or replaced meanwhile"))?;
            // Without the finalizer, a deletion that comes before the controller has seen the
            // policy would leave the operator running.
            let mut finalizers = live.items("/metadata/finalizers").to_vec();
            if !finalizers.iter().any(|name| name == labels::SUBSCRIPTION_FINALIZER) {
                finalizers.push(labels::SUBSCRIPTION_FINALIZER.into());
            }
            let version = live.at("/metadata/resourceVersion");
            let metadata = json!({"finalizers": finalizers, "resourceVersion": version});
            let patch = json!({"metadata": metadata, "spec": {"deletionPolicy": policy}});
            attempts += 1;
            match api.merge(id, &patch).await {
                Err(error) if error.is_conflict() && attempts < 5 => {}
                Err(error) => return Err(error.into()),
                Ok(_) => break,
            }
        }
        Ok(api.delete(id, Some(uid)).await?)
    }

    /// Waits until the object has gone. `shown` is how many custom resources the caller has agreed
    /// to lose. The controller's own count may be higher, and only a person can agree to that.
    async fn see_out(
        &self,
        api: &Api,
        id: &ObjectId,
        uid: &str,
        shown: u64,
        asks: bool,
    ) -> Result<()> {
        let mut waiter = self.patience.start(api);
        let Some((purge, demand)) = until_gone(&waiter, id, uid).await? else {
            return Ok(());
        };
        let PendingPurge { resources: total, token } = purge;
        if total > shown {
            let way_out = "the purge waits; to keep the data, run this again without --purge";
            output::note(format_args!("There is more to delete than was shown. {demand}"));
            ensure!(asks, "the controller counts {total}, not {shown}, so {way_out}");
            ask_for_name(&id.name).context(way_out)?;
            waiter = self.patience.start(api);
        }
        let annotations = json!({labels::CONFIRM_PURGE: token});
        api.merge(id, &json!({"metadata": {"uid": uid, "annotations": annotations}})).await?;
        let renewed = until_gone(&waiter, id, uid).await?;
        ensure!(
            renewed.is_none(),
            "custom resources were created meanwhile, so the purge waits; run this again"
        );
        Ok(())
    }
}

fn ask_for_name(name: &str) -> Result<()> {
    let answer = prompt::ask(&format!("This cannot be undone. To purge, type {name}:"))?;
    ensure!(answer == name, "that is not its name, so nothing was purged");
    Ok(())
}

/// Returns early, with the controller's message, if that asks for a confirmation that it lacks.
async fn until_gone(
    waiter: &Waiter<'_>,
    id: &ObjectId,
    uid: &str,
) -> Result<Option<(PendingPurge, String)>> {
    let is_gone = |object: &Value| object["metadata"]["uid"] != uid;
    let pending = |object: &Value| typed::<PendingPurge>("", object.at("/status/purge")).ok();
    let judge = |object: &Value| {
        let ready = condition(object, "Ready");
        let given = &object["metadata"]["annotations"][labels::CONFIRM_PURGE];
        match (pending(object), reason(ready)) {
            _ if is_gone(object) => Progress::Done,
            _ if !is_answered(object) => Progress::Unanswered,
            (Some(purge), _) if *given == purge.token => Progress::Unanswered,
            (Some(_), _) => Progress::Done,
            (_, Some(Reason::StillRequired)) => Progress::Failed(ready.text("/message").into()),
            _ => Progress::waiting(ready),
        }
    };
    let last = waiter.follow(id, &judge).await?;
    let message = condition(&last, "Ready").text("/message").to_owned();
    Ok(pending(&last).filter(|_| !is_gone(&last)).map(|purge| (purge, message)))
}
