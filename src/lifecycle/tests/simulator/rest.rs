//! What must hold once faults have stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;

use super::node::{image, replicas};
use super::rules::{Rule, image_of, operator_of, subscriptions};
use super::server::is_deleting;
use super::support::Object;
use super::tenants::ROGUE;
use super::world::World;
use crate::api::{ObjectId, Reason, WaitsFor, kind, labels};
use crate::lifecycle::plan::assessment::ROUTINE_RECHECK;
use crate::lifecycle::{Key, Packed, Record, Revision, Task, Verification};
use crate::render::Part;

/// Longer than any poll or backoff.
const QUIET: Duration = Duration::from_secs(70);
/// Enough for several versions in a row to run out of the default time.
const PATIENCE: Duration = Duration::from_secs(3600);

impl World {
    /// What the controller writes in `time`. Pods that keep exiting are made anew for ever.
    pub fn writes_within(&mut self, time: Duration) -> Vec<ObjectId> {
        let before = self.writes.len();
        self.run(time, 20_000);
        self.writes[before..].iter().filter(|id| !id.is(kind::POD)).cloned().collect()
    }

    pub fn check_rest(&mut self) {
        let deadline = self.now + PATIENCE;
        loop {
            let (start, writes) = (self.now, self.writes_within(QUIET));
            let is_frantic = self.now < start + QUIET;
            let is_moving = self.referee.records.values().any(|record| self.will_time_out(record));
            match writes.last() {
                _ if self.referee.violation.is_some() => return,
                // A waiting plan says now and then that it has been checked, but never twice in a row.
                Some(id) if self.now > deadline + QUIET || is_frantic => {
                    return self.referee.object(Rule::NeverQuiet(id.clone()));
                }
                None if !is_moving || self.now > deadline => break,
                _ => {}
            }
        }
        // What is not watched shows in a waiting plan when that is next checked.
        let plans = self.server.list(&kind::INSTALL_PLAN.id("", ""));
        if plans.iter().any(|it| it["status"]["phase"] == "RequiresApproval") {
            self.writes_within(ROUTINE_RECHECK);
        }
        let disorder = self.blocked_by_rogue().or_else(|| self.disorder().map(Rule::Disorder));
        disorder.into_iter().for_each(|rule| self.referee.object(rule));
        // A task that has something to do when it is woken has missed a change.
        let keys = self.referee.records.values().map(|record| Task::Operator(record.key.clone()));
        let tasks = Vec::from_iter(keys);
        self.process.change(self.now, |_, changes| changes.tasks = tasks);
        let before =
            BTreeMap::from_iter(self.server.all().map(|(id, it)| (id.clone(), it.messages())));
        let mut writes = self.writes_within(Duration::from_secs(2));
        self.restart();
        writes.extend(self.writes_within(Duration::from_secs(2)));
        // A CSV whose pods crash turns to Failed in its own time.
        let deployments = self.server.list(&kind::DEPLOYMENT.id("", ""));
        if !deployments.iter().any(|it| self.node.crashing.contains(image(it)) || replicas(it) == 0)
        {
            // A waiting plan is checked at intervals, and says when.
            writes.retain(|id| !id.is(kind::INSTALL_PLAN));
            for id in writes {
                let said = [before.get(&id).cloned(), self.server.get(&id).map(|it| it.messages())];
                self.referee.object(Rule::WroteAtRest(id, said.map(Option::unwrap_or_default)));
            }
        }
    }

    fn is_suspended(&self, key: &Key) -> bool {
        subscriptions(&self.server, key).iter().any(|it| it["spec"]["suspend"] == true)
    }

    fn will_time_out(&self, record: &Record) -> bool {
        let target = record
            .target
            .as_ref()
            .filter(|it| !it.stalled && !it.timer.is_untried && !self.is_suspended(&record.key));
        let age = |it: &Verification| self.server.now.0.duration_since(it.since.0).as_secs();
        let is_watched = record.unproven().is_some_and(|it| age(it) < 200);
        // A regression is looked at only now and then.
        is_watched
            || target.is_some_and(|it| {
                self.server.has(&kind::CSV.id(&record.key.namespace, it.revision.csv()))
            })
    }

    fn disorder(&self) -> Option<String> {
        let all = self.server.list(&kind::SUBSCRIPTION.id("", ""));
        let unexplained = all
            .iter()
            .filter(|it| it["metadata"]["namespace"] != ROGUE)
            .find_map(|it| Some(format!("{} {}", ObjectId::of(it), self.unexplained(it)?)));
        let records = || {
            self.referee
                .records
                .values()
                .find_map(|it| Some(format!("{} {}", it.key, self.amiss(it)?)))
        };
        unexplained.or_else(records).or_else(|| self.left_over()).or_else(|| self.two_owners())
    }

    /// A handover is made or undone as a whole.
    fn two_owners(&self) -> Option<String> {
        let (mut owned, all) = (BTreeSet::new(), self.referee.records.values());
        let settled = all.filter(|it| it.target.is_none() && self.process.view.is_living(it));
        let mut claims = settled.flat_map(|it| {
            it.current
                .iter()
                .flat_map(Revision::exclusive_claims)
                .map(|claim| (&it.key.namespace, claim))
        });
        claims
            .find(|it| !owned.insert(*it))
            .map(|(namespace, claim)| format!("{claim} has two owners in {namespace}"))
    }

    fn left_over(&self) -> Option<String> {
        let contents = self.referee.records.values().flat_map(|record| record.contents());
        let needed = BTreeSet::from_iter(contents.map(Packed::key));
        let (id, _) = self.server.all().find(|(id, object)| {
            let marks = &object["metadata"]["labels"];
            let owner =
                kind::CSV.id(marks[labels::OWNER_NAMESPACE].text(), marks[labels::OWNER].text());
            let is_keelsons = object["metadata"]["managedFields"]
                .items()
                .iter()
                .any(|it| it["manager"] == "keelson");
            (Packed::key_in(id).is_some_and(|key| !needed.contains(key))
                && !marks[labels::UNNAMED_SINCE].exists())
                || (marks[labels::OWNER_KIND] == kind::CSV.1
                    && is_keelsons
                    && !self.server.has(&owner)
                    && !self.is_awaited(&owner)
                    && !self.referee.from_a_lost_future.contains(id)
                    && !self.referee.records.values().any(|record| record.claims(id)))
        })?;
        Some(format!("{id} is left over"))
    }

    /// Whether a record still stands for the CSV, which is to be restored.
    fn is_awaited(&self, csv: &ObjectId) -> bool {
        self.referee.records.values().any(|record| record.accounts_for(&csv.namespace, &csv.name))
    }

    /// An upgrade ends where a fresh install would, and needs nothing but the cluster to stay there.
    fn amiss(&self, record: &Record) -> Option<String> {
        let csv = record.active().map(|it| kind::CSV.id(&record.key.namespace, it.csv()));
        let csv = self.server.get(&csv?).filter(|_| !self.is_suspended(&record.key))?;
        if let Some(lost) =
            record.in_force().find(|it| !self.server.has(&Packed::part_id(&it.content, 0)))
        {
            return Some(format!("has lost the content of {}", lost.csv()));
        }
        let current = record
            .current
            .as_ref()
            .filter(|_| record.target.is_none() && csv.phase() == "Succeeded")?;
        let mut known =
            self.pushed.values().filter_map(|it| it.fetched.packed()).chain(&self.renderings);
        let content = known.find(|it| it.digest == current.content)?.unpack().ok()?;
        let scope = crate::lifecycle::scope::of(&self.process.view, &record.key.namespace).ok()?;
        let site = crate::render::Site {
            scope: &scope,
            config: &record.effective_config(),
            mirrors: &Default::default(),
        };
        let fresh = crate::render::whole(&content, site, &|_| false).ok()?.objects;
        if let Some(missing) = fresh
            .iter()
            .find(|it| ![Part::Crd, Part::Hook].contains(&it.part) && !self.server.has(&it.id))
        {
            return Some(format!("lacks {}", missing.id));
        }
        let (extra, _) = self.server.all().find(|(id, object)| {
            let marks = &object["metadata"]["labels"];
            marks[labels::OWNER]
                .text()
                .starts_with(&format!("{}.v", operator_of(&record.key.package)))
                && marks[labels::OWNER_NAMESPACE] == record.key.namespace
                && !self.referee.users_objects.contains(id)
                && !id.is(kind::CSV)
                && fresh.iter().all(|wanted| wanted.id != **id)
                && !self.referee.records.values().any(|other| other.claims(id))
        })?;
        Some(format!("still has {extra}"))
    }

    /// What is amiss with a Subscription that its status does not account for.
    fn unexplained(&self, subscription: &Value) -> Option<String> {
        let (id, status, spec) =
            (ObjectId::of(subscription), &subscription["status"], &subscription["spec"]);
        let (ready, package) = (subscription.condition("Ready"), spec["name"].text());
        let (reason, message) = (Reason::parse(ready["reason"].text()), ready["message"].text());
        let deployment = self
            .server
            .get(&kind::DEPLOYMENT.id(&id.namespace, operator_of(package)))
            .unwrap_or_default();
        if status["observedGeneration"] != subscription["metadata"]["generation"] {
            return Some("has a spec that has not been read".into());
        }
        if !subscription.ready() {
            let is_explained = match reason? {
                Reason::WaitingForDependency => {
                    subscription.is("ResolutionFailed")
                        || self.referee.records.values().any(|it| {
                            it.key.namespace == id.namespace
                                && it.key.package != package
                                && it.target.is_some()
                        })
                }
                Reason::InstallWaiting => {
                    self.node.crashing.contains(image(&deployment)) || replicas(&deployment) == 0
                }
                // Its verdict waits for pods.
                Reason::Verifying => replicas(&deployment) == 0,
                // A tenant's purge may not reach the objects of other namespaces.
                Reason::Retrying => is_deleting(subscription) && message.contains("may not"),
                reason => reason.waits_for() != WaitsFor::Work,
            };
            return (!is_explained)
                .then(|| format!("is stuck with {}: {message}", ready["reason"]));
        }
        let version = status["installedVersion"].text();
        let has_config = spec["config"]["env"]
            .items()
            .iter()
            .all(|it| deployment.container()["env"].items().contains(it));
        if spec["suspend"] != true
            && (image(&deployment) != image_of(&format!("{}.v{version}", operator_of(package)))
                || !has_config)
        {
            return Some("is ready, but does not run as it says".into());
        }
        let newest = self.registry.offered.iter().rfind(|it| it.bundle.package == package)?;
        let says_why =
            ["UpgradeHeld", "InstallPlanPending", "ResolutionFailed"].map(|it| subscription.is(it));
        (newest.bundle.version.to_string() != version && !says_why.contains(&true))
            .then(|| "is behind, and does not say why".into())
    }
}
