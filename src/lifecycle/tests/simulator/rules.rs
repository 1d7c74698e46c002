//! The promises that must hold after every step. The referee knows what users have done and what is
//! in etcd, and nothing of how the controller works.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::node::Node;
use super::server::{Event, Server, crd_of, is_custom, is_deleting, key};
use crate::api::{ObjectId, Outcome, Result, kind, labels};
use crate::json::Json;
use crate::lifecycle::guard::{Manner, Permit};
use crate::lifecycle::{Install, Key, Operation, Record, State, StoredRecord, Task};

/// How long a version has to become healthy, where a Subscription here says.
pub const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    /// No value goes unless someone accepted that very loss.
    ValueLost {
        object: ObjectId,
        field: String,
        was_fresh: bool,
    },
    /// Keelson deletes only what it made.
    ForeignObjectDeleted(ObjectId),
    SpecRewritten(ObjectId),
    /// Neither approval nor rejection can be reached round.
    UnapprovedBundleRan {
        csv: String,
        by_own_plan: bool,
    },
    RejectedBundleRan {
        csv: String,
        by_own_plan: bool,
        was_withdrawn: bool,
    },
    /// A version has failed only if its pods ran and did not become healthy, and then it has.
    GoodVersionFailed(String),
    BadVersionStays(String),
    PassWentInCircles(Task),
    UnlistedEdge([&'static str; 3]),
    /// Once faults stop, everything converges and stays quiet.
    NeverQuiet(ObjectId),
    WroteAtRest(ObjectId),
    Disorder(String),
}

#[derive(Clone)]
struct Promise {
    value: Value,
    /// The controller has not been at rest since it was written.
    is_fresh: bool,
}

#[derive(Clone, Default)]
pub struct Referee {
    pub violation: Option<Rule>,
    /// How many actions have been taken.
    pub beats: usize,
    /// Whether it lets everything pass.
    pub is_lenient: bool,
    /// What users have written, by object and field.
    values: BTreeMap<(ObjectId, String), Promise>,
    accepted: BTreeSet<String>,
    users_objects: BTreeSet<ObjectId>,
    pub records: BTreeMap<ObjectId, Arc<Install>>,
    /// Packages that have had only Manual Subscriptions since the last calm.
    guarded: BTreeSet<Key>,
    /// CSVs, by namespace.
    approved: BTreeSet<(String, String)>,
    rejected: BTreeMap<(String, String), Rejection>,
    /// For how long a version that crashes has been rolling out.
    crashing_for: BTreeMap<Key, Duration>,
    has_changed: bool,
    is_calm: bool,
}

#[derive(Clone)]
struct Rejection {
    plan: String,
    /// Whether the controller has had time to see it, and whether it has dropped the plan since.
    is_seen: bool,
    was_withdrawn: bool,
}

pub fn subscriptions(server: &Server, key: &Key) -> Vec<Arc<Value>> {
    let mut all = server.list(&kind::SUBSCRIPTION.id(&key.namespace, ""));
    all.retain(|it| it["spec"]["name"] == key.package);
    all
}

fn is_manual(subscription: &Value) -> bool {
    subscription["spec"]["installPlanApproval"] == "Manual"
        && subscription["spec"]["upgrade"]["approve"].is_null()
        && subscription["spec"]["upgrade"]["autoApprove"].is_null()
        && !is_deleting(subscription)
}

/// The image that the test bundles give to the CSV of this name.
pub fn image_of(csv: &str) -> String {
    format!("registry.example/{}", csv.replace(".v", ":"))
}

impl Referee {
    pub fn object(&mut self, rule: Rule) {
        self.violation = self.violation.take().or((!self.is_lenient).then_some(rule));
    }

    /// A user has written `field`, a JSON pointer, and it must stay.
    pub fn promise(&mut self, server: &Server, id: &ObjectId, field: String) {
        let is_given_up = self.accepted.contains(&crd_of(id).name) && field != "/spec/size";
        if let Some(value) =
            server.get(id).and_then(|it| it.pointer(&field).cloned()).filter(|_| !is_given_up)
        {
            self.values.insert((key(id), field), Promise { value, is_fresh: true });
        }
    }

    pub fn note_users_object(&mut self, id: &ObjectId) {
        self.users_objects.insert(key(id));
    }

    /// A user has deleted these, or has accepted their loss.
    pub fn release(&mut self, is_given_up: impl Fn(&ObjectId, &str) -> bool) {
        self.values.retain(|(id, field), _| !is_given_up(id, field));
    }

    /// An accepted hazard covers all objects of its CRD, those yet to come too.
    pub fn accept_loss(&mut self, crd: &str) {
        self.accepted.insert(crd.into());
        self.release(|id, field| crd_of(id).name == crd && field != "/spec/size");
    }

    pub fn note_approval(&mut self, plan: &Value) {
        let csvs = plan.items("/spec/clusterServiceVersionNames").iter();
        self.approved
            .extend(csvs.map(|csv| (plan.text("/metadata/namespace").into(), csv.text("").into())));
    }

    pub fn note_rejection(&mut self, plan: &Value, is_rejected: bool) {
        let csv = (
            plan.text("/metadata/namespace").into(),
            plan.text("/spec/clusterServiceVersionNames/0").into(),
        );
        let rejection = Rejection {
            plan: plan.text("/metadata/name").into(),
            is_seen: false,
            was_withdrawn: false,
        };
        if is_rejected {
            self.rejected.entry(csv).or_insert(rejection);
        } else {
            self.rejected.remove(&csv);
        }
    }

    pub fn note_restart(&mut self) {
        self.is_calm = false;
    }

    /// The controller has seen all that has happened, and has nothing to do.
    pub fn note_calm(&mut self, server: &Server) {
        if std::mem::replace(&mut self.is_calm, true) {
            return;
        }
        let all = server.list(&kind::SUBSCRIPTION.id("", ""));
        let keys =
            all.iter().map(|it| Key::new(it.text("/metadata/namespace"), it.text("/spec/name")));
        self.guarded =
            keys.filter(|key| subscriptions(server, key).iter().all(|it| is_manual(it))).collect();
        self.rejected.values_mut().for_each(|rejection| rejection.is_seen = true);
        if self.records.values().all(|record| record.target.is_none())
            && !all.iter().any(|it| is_deleting(it))
        {
            self.values.values_mut().for_each(|promise| promise.is_fresh = false);
        }
    }

    pub fn note_pass(&mut self, task: &Task, outcome: &Result<()>) {
        if outcome.as_ref().is_err_and(|error| error.message.ends_with("does not come to rest")) {
            self.object(Rule::PassWentInCircles(task.clone()));
        }
    }

    /// Takes in a change, whoever made it.
    pub fn notice(&mut self, server: &Server, Event { id, before, after, .. }: &Event) {
        (self.has_changed, self.is_calm) = (true, false);
        if id.is(kind::SUBSCRIPTION) && after.as_ref().is_none_or(|it| !is_manual(it)) {
            let package = before
                .iter()
                .chain(after)
                .map(|it| it.text("/spec/name"))
                .next()
                .unwrap_or_default();
            self.guarded.remove(&Key::new(&id.namespace, package));
            // Whoever deletes a Subscription takes its plans, and what was said of them, with it.
            let is_its = |(namespace, csv): &(String, String)| {
                *namespace == id.namespace && csv.starts_with(package)
            };
            self.rejected.retain(|csv, _| after.is_some() || !is_its(csv));
        }
        if id.is(kind::INSTALL_PLAN) && after.is_none() {
            let own = self.rejected.values_mut().filter(|rejection| rejection.plan == id.name);
            own.for_each(|it| {
                it.was_withdrawn |= !self
                    .records
                    .values()
                    .any(|record| record.plan.iter().any(|plan| plan.name == it.plan))
            });
        }
        if after.is_none() {
            self.users_objects.remove(id);
        }
        if before.iter().chain(after).any(|it| it["metadata"]["labels"][labels::STORE] == "record")
        {
            match server.get(id).and_then(|secret| StoredRecord::read(&secret).install.ok()) {
                Some(record) => self.records.insert(id.clone(), record),
                None => self.records.remove(id),
            };
        }
    }

    /// Judges one of Keelson's writes, whose events are still with the server.
    pub fn note_write(&mut self, server: &Server, node: &Node, permit: &Permit) {
        let id = &permit.write().id;
        let Some(Event { before, after, .. }) = server.events.last() else { return };
        match &permit.write().operation {
            Operation::Delete { .. }
                if self.users_objects.contains(id) && permit.manner() != Manner::HandingBack =>
            {
                self.object(Rule::ForeignObjectDeleted(id.clone()));
            }
            Operation::Save { record, .. } => {
                let blank = Record::default();
                let before = self.records.get(id).cloned();
                self.judge(node, before.as_deref().map_or(&blank, |it| &it.record), record);
            }
            _ if id.is(kind::SUBSCRIPTION) => {
                let is_users =
                    |it: &Value| it["metadata"]["annotations"][labels::GENERATED_BY].is_null();
                if before
                    .as_ref()
                    .zip(after.as_ref())
                    .is_some_and(|(old, new)| is_users(old) && old["spec"] != new["spec"])
                {
                    self.object(Rule::SpecRewritten(id.clone()));
                }
            }
            _ => {}
        }
    }

    fn judge(&mut self, node: &Node, before: &Record, after: &Record) {
        let started = after.plan.iter().filter(|_| after.plans_started > before.plans_started);
        for moving in started.flat_map(|plan| &plan.moves) {
            let (namespace, csv) =
                (&after.key.namespace, format!("{}.v{}", moving.package, moving.version));
            let (name, by_own_plan) =
                ((namespace.clone(), csv.clone()), moving.package == after.key.package);
            if let Some(Rejection { is_seen: true, was_withdrawn, .. }) =
                self.rejected.remove(&name)
            {
                self.object(Rule::RejectedBundleRan { csv, by_own_plan, was_withdrawn });
            } else if self.guarded.contains(&Key::new(namespace, &moving.package))
                && !self.approved.contains(&name)
            {
                self.object(Rule::UnapprovedBundleRan { csv, by_own_plan });
            }
        }
        for entry in after
            .history
            .iter()
            .filter(|it| it.event == Outcome::Failed && !before.history.contains(it))
        {
            let csv = format!("{}.v{}", after.key.package, entry.version);
            if !node.crashing.contains(&image_of(&csv)) {
                self.object(Rule::GoodVersionFailed(csv));
            }
        }
    }

    /// `passed` is the time since the last check in which the API server was up.
    pub fn check(&mut self, server: &Server, node: &Node, passed: Duration) {
        if std::mem::take(&mut self.has_changed) {
            let lost = self.values.iter().find(|((id, field), promise)| {
                server.get(id).is_none_or(|object| object.pointer(field) != Some(&promise.value))
            });
            let rule = lost.map(|((object, field), promise)| Rule::ValueLost {
                object: object.clone(),
                field: field.clone(),
                was_fresh: promise.is_fresh,
            });
            rule.into_iter().for_each(|rule| self.object(rule));
        }
        // Steps take next to no time, so it is enough to look between them.
        if passed > Duration::from_millis(1) {
            self.check_rollouts(server, node, passed);
        }
    }

    fn check_rollouts(&mut self, server: &Server, node: &Node, passed: Duration) {
        let mut known = std::mem::take(&mut self.crashing_for);
        for record in self.records.values() {
            let State::Upgrading(target) = State::of(record) else { continue };
            let (key, csv) = (&record.key, target.revision.csv());
            let deployment = server.get(&kind::DEPLOYMENT.id(&key.namespace, &key.package));
            let is_timed = |it: &Arc<Value>| {
                let upgrade = &it["spec"]["upgrade"];
                let is_valid = upgrade["soak"].is_null();
                it["spec"]["suspend"] != true && upgrade["timeout"].is_string() && is_valid
            };
            if deployment.is_some_and(|it| super::node::image(&it) == image_of(csv))
                && node.crashing.contains(&image_of(csv))
                && subscriptions(server, key).first().is_some_and(is_timed)
            {
                let time = known.remove(key).unwrap_or_default() + passed;
                self.violation = self
                    .violation
                    .take()
                    .or((time > TIMEOUT * 4).then(|| Rule::BadVersionStays(csv.into())));
                self.crashing_for.insert(key.clone(), time);
            }
        }
    }

    /// A new spec is a new attempt, which starts the clock again.
    pub fn note_edit(&mut self, key: &Key) {
        self.crashing_for.remove(key);
    }

    /// A purge has been confirmed. It may take the objects of CRDs that no other operator ships.
    pub fn note_purge(&mut self, is_shared: impl Fn(&ObjectId) -> bool) {
        self.release(|id, _| is_custom(id) && !is_shared(&crd_of(id)));
    }
}
