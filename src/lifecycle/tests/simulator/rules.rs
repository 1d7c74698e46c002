//! The promises that must hold after every step. The referee knows what users have done and what is
//! in etcd, and nothing of how the controller works.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use semver::Version;
use serde_json::Value;

use super::node::{Node, objects_of, replicas};
use super::server::{Event, Server, Shared, crd_of, is_custom, is_deleting, key};
use crate::api::{ObjectId, Outcome, Result, kind, labels};
use crate::json::Json;
use crate::lifecycle::guard::{Manner, Permit};
use crate::lifecycle::{Install, Key, Operation, Record, State, StoredRecord, Task};
use crate::render::crd;

/// How long a version has to become healthy, where a Subscription here says.
pub const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    /// No value goes unless someone accepted that very loss.
    ValueLost {
        object: ObjectId,
        field: String,
    },
    /// Keelson deletes only what it made.
    ForeignObjectDeleted(ObjectId),
    SpecRewritten(ObjectId),
    ScalingUndone(ObjectId),
    /// A request is converted or it fails.
    ServedUnconverted(ObjectId),
    /// Neither approval nor rejection can be reached round.
    UnapprovedBundleRan(String),
    RejectedBundleRan(String),
    PassedOverUnasked(String),
    /// No pods is not healthy.
    UnprovenVersionArrived(String),
    /// A version has failed only if its pods ran and did not become healthy, and then it has.
    GoodVersionFailed(String),
    BadVersionStays(String),
    /// A version regresses if it fails what was healthy, and only then. Until its verdict, no other follows.
    BadVersionVerified(String),
    GoodVersionRegressed(String),
    LeftUnproven(String),
    /// A tenant changes, blocks and learns nothing outside its reach.
    ChangedByTenant(ObjectId),
    BlockedByTenant(String),
    NamedToTenant(ObjectId, String),
    PassWentInCircles(Task),
    UnlistedEdge([&'static str; 3]),
    /// Once faults stop, everything converges and stays quiet.
    NeverQuiet(ObjectId),
    /// With what its status said before and after.
    WroteAtRest(ObjectId, [String; 2]),
    Disorder(String),
}

#[derive(Clone, Default)]
pub struct Referee {
    pub violation: Option<Rule>,
    /// Whether the catalog has edges that skip versions.
    pub allows_leaps: bool,
    /// What users have written, by object and field.
    values: BTreeMap<(ObjectId, String), Value>,
    /// Each with the namespace of the tenant that has accepted it, if one has.
    accepted: BTreeSet<(String, Option<String>)>,
    pub users_objects: BTreeSet<ObjectId>,
    pub records: BTreeMap<ObjectId, Arc<Install>>,
    /// Packages that have had only Manual Subscriptions since the last calm.
    guarded: BTreeSet<Key>,
    /// CSVs, by namespace.
    approved: BTreeSet<(String, String)>,
    /// Each with whether the controller has had time to see the rejection.
    rejected: BTreeMap<(String, String), bool>,
    /// For how long a version that crashes has been rolling out.
    crashing_for: BTreeMap<Key, Duration>,
    /// What Keelson made before it could know that etcd had gone back. No record names these, and
    /// so it may not delete them.
    pub from_a_lost_future: BTreeSet<ObjectId>,
    pub is_just_restored: bool,
    /// For a CSV, by namespace: the objects that were healthy from its start to its first write.
    healthy_before: BTreeMap<(String, String), Vec<[Value; 2]>>,
    has_changed: bool,
    is_calm: bool,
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
        && subscription["spec"]["upgrade"]["verify"]["onRegression"] != "Rollback"
        && !is_deleting(subscription)
}

/// Whether a hazard that names `what` may take `field` from `id`. No version drops or changes the rest.
fn is_at_stake((what, tenant): &(String, Option<String>), id: &ObjectId, field: &str) -> bool {
    let is_named =
        crd_of(id).name == *what || format!("{}/{}", id.kind.to_lowercase(), id.name) == *what;
    is_named
        && tenant.iter().all(|it| *it == id.namespace)
        && !["/spec/size", "/status/id", "/data/token"].contains(&field)
}

/// A second package with the bundles of `tool`.
pub const KIT: &str = "kit";

/// What the CSVs and the Deployment of `package` are named after.
pub fn operator_of(package: &str) -> &str {
    if package == KIT { "tool" } else { package }
}

/// The image that the test bundles give to the CSV of this name.
pub fn image_of(csv: &str) -> String {
    format!("registry.example/{}", csv.replace(".v", ":"))
}

/// The UID and generation of each object that the operator of `csv` sees to.
fn editions(server: &Server, namespace: &str, csv: &str, must_be_ready: bool) -> Vec<[Value; 2]> {
    let all = objects_of(server, namespace, csv.split('.').next().unwrap_or_default()).into_iter();
    let all = all.filter(|it| !must_be_ready || it["status"]["ready"] == true);
    all.map(|it| ["uid", "generation"].map(|field| it["metadata"][field].clone())).collect()
}

impl Referee {
    pub fn object(&mut self, rule: Rule) {
        self.violation = self.violation.take().or(Some(rule));
    }

    /// A user has written `field`, a JSON pointer, and it must stay.
    pub fn promise(&mut self, server: &Server, id: &ObjectId, field: String) {
        let is_given_up = self.accepted.iter().any(|what| is_at_stake(what, id, &field));
        if let Some(value) =
            server.get(id).and_then(|it| it.pointer(&field).cloned()).filter(|_| !is_given_up)
        {
            self.values.insert((key(id), field), value);
        }
    }

    pub fn note_users_object(&mut self, id: &ObjectId) {
        self.users_objects.insert(key(id));
    }

    /// A user has deleted these, or has accepted their loss.
    pub fn release(&mut self, is_given_up: impl Fn(&ObjectId, &str) -> bool) {
        self.values.retain(|(id, field), _| !is_given_up(id, field));
    }

    /// An accepted hazard covers all objects of its CRD, those yet to come too. A tenant's covers only
    /// its own.
    pub fn accept_loss(&mut self, what: &str, tenant: Option<&str>) {
        let acceptance = (what.into(), tenant.map(Into::into));
        self.release(|id, field| is_at_stake(&acceptance, id, field));
        self.accepted.insert(acceptance);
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
        // That is a rejection of values, and others may bring the same CSV.
        if is_rejected && plan.text("/status/moves/0/verb") != "reconfigure" {
            self.rejected.entry(csv).or_default();
        } else {
            self.rejected.remove(&csv);
        }
    }

    pub fn note_restart(&mut self) {
        self.is_calm = false;
    }

    /// The controller has seen all that has happened, and has nothing to do.
    pub fn note_calm(&mut self, server: &Server) {
        self.is_just_restored = false;
        if std::mem::replace(&mut self.is_calm, true) {
            return;
        }
        let all = server.list(&kind::SUBSCRIPTION.id("", ""));
        let keys =
            all.iter().map(|it| Key::new(it.text("/metadata/namespace"), it.text("/spec/name")));
        self.guarded =
            keys.filter(|key| subscriptions(server, key).iter().all(|it| is_manual(it))).collect();
        self.rejected.values_mut().for_each(|is_seen| *is_seen = true);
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
        }
        if id.is(kind::NAMESPACE) {
            self.rejected.retain(|(namespace, _), _| *namespace != id.name || after.is_some());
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
        let has_owner = after.iter().any(|it| it["metadata"]["ownerReferences"].is_array());
        if self.is_just_restored && before.is_none() && !has_owner {
            let is_named = self.records.values().any(|record| record.claims(id));
            self.from_a_lost_future.extend((!is_named).then(|| id.clone()));
        }
        match &permit.write().operation {
            Operation::Delete { .. }
                if self.users_objects.contains(id) && *permit.manner() == Manner::Plain =>
            {
                self.object(Rule::ForeignObjectDeleted(id.clone()));
            }
            Operation::Save { record, .. } => {
                let blank = Record::default();
                let before = self.records.get(id).cloned();
                let before = before.as_deref().map_or(&blank, |it| &it.record);
                self.judge(node, before, record);
                self.judge_verdicts(server, node, before, record);
            }
            Operation::Apply { .. } if id.is(kind::CSV) => {
                let healthy = editions(server, &id.namespace, &id.name, true);
                let known = self.healthy_before.get_mut(&(id.namespace.clone(), id.name.clone()));
                known.into_iter().for_each(|known| known.retain(|it| healthy.contains(it)));
            }
            Operation::Apply { .. } if id.is(kind::DEPLOYMENT) => {
                let is_scaled = |it: &&Shared| {
                    it.items("/metadata/managedFields")
                        .iter()
                        .any(|it| it["subresource"] == "scale")
                };
                if before
                    .as_ref()
                    .filter(is_scaled)
                    .zip(after.as_ref())
                    .is_some_and(|(old, new)| replicas(old) != replicas(new))
                {
                    self.object(Rule::ScalingUndone(id.clone()));
                }
            }
            _ if id.is(kind::CRD)
                && after.as_ref().is_some_and(|it| self.is_unconverted(server, before, it)) =>
            {
                self.object(Rule::ServedUnconverted(id.clone()));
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

    /// Whether a CRD that needs a webhook has none, and yet serves or stores two versions.
    fn is_unconverted(&self, server: &Server, before: &Option<Shared>, after: &Value) -> bool {
        let present = self.records.values().flat_map(|record| {
            record
                .in_force()
                .filter_map(|it| server.get(&kind::CSV.id(&record.key.namespace, it.csv())))
        });
        let declares = |csv: &Shared| {
            let hooks = csv.items("/spec/webhookdefinitions").iter();
            hooks
                .flat_map(|hook| hook.items("/conversionCRDs"))
                .any(|name| *name == after["metadata"]["name"])
        };
        let needs_one = before.iter().any(|it| crd::converts_by_webhook(it))
            || present.into_iter().any(|csv| declares(&csv));
        let served = after.items("/spec/versions").iter().filter(|it| it["served"] == true);
        let versions = served.map(|it| it.text("/name")).chain(crd::stored_versions(after));
        needs_one && !crd::converts_by_webhook(after) && BTreeSet::from_iter(versions).len() > 1
    }

    fn judge(&mut self, node: &Node, before: &Record, after: &Record) {
        let started = after.plan.iter().filter(|_| after.plans_started > before.plans_started);
        for moving in started.flat_map(|plan| &plan.moves) {
            let (namespace, csv) = (
                &after.key.namespace,
                format!("{}.v{}", operator_of(&moving.package), moving.version),
            );
            let name = (namespace.clone(), csv.clone());
            let is_between = |failed: &Version| {
                before.current.iter().any(|it| it.version() < failed) && *failed < moving.version
            };
            let passes_over = moving.package == after.key.package
                && before.failed.iter().any(|it| is_between(&it.version));
            if self.rejected.remove(&name) == Some(true) {
                self.object(Rule::RejectedBundleRan(csv));
            } else if self.approved.contains(&name) {
                continue;
            } else if passes_over && !self.allows_leaps {
                self.object(Rule::PassedOverUnasked(csv));
            } else if self.guarded.contains(&Key::new(namespace, &moving.package))
                && before.postponed.is_none()
            {
                self.object(Rule::UnapprovedBundleRan(csv));
            }
        }
        let is_inherited = after.renames > before.renames;
        let partners = before
            .target
            .as_ref()
            .filter(|it| it.plan.is_some())
            .map_or(&[][..], |it| &it.revision.partners);
        for entry in after.history.iter().filter(|it| !is_inherited && !before.history.contains(it))
        {
            let is_partners_fault = partners
                .iter()
                .any(|it| node.crashing.contains(&image_of(&format!("{}.v{}", it.package, it.to))));
            let csv = format!("{}.v{}", operator_of(&after.key.package), entry.version);
            match entry.event {
                Outcome::Failed
                    if !node.crashing.contains(&image_of(&csv)) && !is_partners_fault =>
                {
                    self.object(Rule::GoodVersionFailed(csv))
                }
                Outcome::Upgraded if !node.proven.contains(&image_of(&csv)) => {
                    self.object(Rule::UnprovenVersionArrived(csv))
                }
                _ => {}
            }
        }
    }

    fn judge_verdicts(&mut self, server: &Server, node: &Node, before: &Record, after: &Record) {
        let (namespace, operator) = (&after.key.namespace, operator_of(&after.key.package));
        let plan = |record: &Record| record.target.as_ref().and_then(|target| target.plan.clone());
        if let Some(target) = after.advancing().filter(|_| plan(after) != plan(before)) {
            let csv = target.revision.csv().to_owned();
            let healthy =
                after.current.iter().flat_map(|_| editions(server, namespace, &csv, true));
            self.healthy_before.insert((namespace.clone(), csv.clone()), healthy.collect());
            before
                .unproven()
                .into_iter()
                .for_each(|_| self.object(Rule::LeftUnproven(csv.clone())));
        }
        let is_new =
            |entry: &&_| after.renames == before.renames && !before.history.contains(entry);
        for entry in after.history.iter().filter(is_new) {
            let csv = format!("{operator}.v{}", entry.version);
            let (fails, present) =
                (node.failing.contains(&image_of(&csv)), editions(server, namespace, &csv, false));
            let mut witnesses =
                self.healthy_before.get(&(namespace.clone(), csv.clone())).into_iter().flatten();
            if entry.event == Outcome::Regressed && !fails && node.reconciles {
                self.object(Rule::GoodVersionRegressed(csv));
            } else if entry.verified_objects.is_some()
                && fails
                && witnesses.any(|it| present.contains(it))
            {
                self.object(Rule::BadVersionVerified(csv));
            }
        }
    }

    /// `passed` is the time since the last check in which the API server was up.
    pub fn check(&mut self, server: &Server, node: &Node, passed: Duration) {
        if std::mem::take(&mut self.has_changed) {
            let lost = self.values.iter().find(|((id, field), value)| {
                server.get(id).is_none_or(|object| object.pointer(field) != Some(value))
            });
            let rule = lost.map(|((object, field), _)| Rule::ValueLost {
                object: object.clone(),
                field: field.clone(),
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
            let deployment =
                server.get(&kind::DEPLOYMENT.id(&key.namespace, operator_of(&key.package)));
            let is_timed = |it: &Arc<Value>| {
                let upgrade = &it["spec"]["upgrade"];
                let is_valid = upgrade["soak"].is_null();
                it["spec"]["suspend"] != true && upgrade["timeout"].is_string() && is_valid
            };
            if deployment
                .is_some_and(|it| super::node::image(&it) == image_of(csv) && replicas(&it) > 0)
                && node.crashing.contains(&image_of(csv))
                && !node.is_offline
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
    pub fn note_purge(&mut self, tenant: Option<&str>, is_shared: impl Fn(&ObjectId) -> bool) {
        self.release(|id, _| {
            is_custom(id) && tenant.is_none_or(|it| it == id.namespace) && !is_shared(&crd_of(id))
        });
    }
}
