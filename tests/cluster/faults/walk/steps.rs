//! The steps of a walk. One that does not apply just now does nothing.

use super::*;
use crate::safety::Careful;

#[derive(Debug)]
pub enum Step {
    /// Subscribes, or else edits the Subscription, with this patch to its spec.
    Spec(String),
    /// Sets `spec.version` to the one published so many before the newest.
    Pin(usize),
    Approve,
    Publish {
        failing: bool,
    },
    Unsubscribe,
    /// Deletes one of the package's objects of this kind.
    Delete(&'static str),
    EditDeployment,
    RollBack,
    Release,
    CreateResource,
    KillAfterWrites(usize),
    /// Waits for rest first, and then expects no write.
    Restart,
}

const DELETABLE: [Kind; 5] = [DEPLOYMENT, ROLE, SERVICE_ACCOUNT, CSV, PLAN];

impl Step {
    pub fn random(random: &mut fastrand::Rng) -> Self {
        let mut below = |limit: usize| random.u32(..limit as u32) as usize;
        let spec = |patch: Value| Self::Spec(patch.to_string());
        match below(32) {
            0..=3 => spec(json!({"installPlanApproval": (["Manual", "Automatic"][below(2)])})),
            4 => spec(json!({"config": {"env": [{"name": "N", "value": below(9).to_string()}]}})),
            5 => spec(json!({"deletionPolicy": (["Orphan", "Uninstall"][below(2)])})),
            6 => spec(json!({"suspend": below(3) == 0})),
            7 => spec(json!({"upgrade": {"retry": below(9).to_string()}})),
            8 => spec(json!({"upgrade": {"onFailure": (["Rollback", "Stay"][below(2)])}})),
            9 => spec(json!({"version": null, "suspend": null})),
            10 => Self::Pin(below(3)),
            11..=14 => Self::Approve,
            15..=18 => Self::Publish { failing: below(4) == 0 },
            19 | 20 => Self::Unsubscribe,
            21 | 22 => Self::Delete(DELETABLE[below(DELETABLE.len())].plural),
            23 => Self::EditDeployment,
            24 => Self::RollBack,
            25 => Self::Release,
            26 => Self::CreateResource,
            27..=30 => Self::KillAfterWrites(1 + below(12)),
            _ => Self::Restart,
        }
    }
}

impl Walk {
    pub(super) fn take(&mut self, package: usize, step: &Step) {
        let first = self.packages[package].versions[0].clone();
        match step {
            Step::Spec(patch) => self.write_spec(package, patch.parse().expect("it is JSON")),
            Step::Pin(back) => {
                let versions = &self.packages[package].versions;
                let pinned = versions.iter().rev().nth(*back).unwrap_or(&first);
                self.write_spec(package, json!({"version": pinned.version}));
            }
            Step::Approve => self.approve(),
            Step::Publish { failing } => self.publish_next(package, *failing),
            Step::Unsubscribe => self.unsubscribe(package),
            Step::Delete(plural) => {
                let kind = DELETABLE.into_iter().find(|it| it.plural == *plural).expect("listed");
                let is_its =
                    |it: &Value| it["metadata"]["labels"].to_string().contains(&first.package);
                let doomed = self.t.list(kind).into_iter().rfind(is_its);
                doomed.iter().for_each(|it| self.t.delete(kind, it.name()));
            }
            Step::EditDeployment => {
                let edit =
                    json!({"spec": {"template": {"spec": {"serviceAccountName": "default"}}}});
                self.try_patch(DEPLOYMENT, &first.package, edit);
            }
            // The command refuses where there is no way back.
            Step::RollBack => drop(self.t.roll_back(&first, &["--timeout", "1s"])),
            Step::Release => drop(self.t.roll_back(&first, &["--release"])),
            Step::CreateResource => {
                let (crd, name) = (&self.packages[package].crd, format!("n{}", self.data.len()));
                if let Ok(made) = self.t.try_apply(crd.object(&name, json!({"size": 7}))) {
                    let path = format!("{}/{name}", crd.kind().path(&self.t.name));
                    self.data.insert(path, made.uid().into());
                }
            }
            Step::KillAfterWrites(writes) => self.t.controller.kill_after(*writes),
            Step::Restart => {
                self.come_to_rest();
                let mut writes = self.t.writes_of_a_restart();
                // Content that nothing needs is swept up at its own pace.
                writes.retain(|it| !(it.starts_with("DELETE") && it.contains("keelson-revision-")));
                // Pods that keep crashing are made anew from time to time.
                let deployments = self.t.list(DEPLOYMENT);
                if deployments.iter().all(|it| !it["status"]["unavailableReplicas"].exists()) {
                    assert_eq!(writes, [""; 0], "a restart at rest writes nothing");
                }
            }
        }
    }

    /// Keelson may delete the object at any moment.
    fn try_patch(&self, kind: Kind, name: &str, patch: Value) -> Option<Value> {
        let path = format!("{}/{name}", kind.path(&self.t.name));
        self.t.cluster.api.send("PATCH", &path, &patch).ok()
    }

    fn write_spec(&mut self, package: usize, patch: Value) {
        let first = &self.packages[package].versions[0];
        let written = match self.subscriptions(package).first() {
            Some(found) => self.try_patch(SUBSCRIPTION, found.name(), json!({"spec": patch})),
            None => {
                let usual = json!({"deletionPolicy": "Uninstall", "upgrade": {"timeout": "3s"}});
                Some(self.t.subscribe(first, merged(usual, patch)))
            }
        };
        if let Some(mut written) = written.filter(|it| it.name() == first.package) {
            self.packages[package].spec = Some(written["spec"].take());
        }
        self.packages.iter_mut().for_each(|it| it.uninstalling = false);
    }

    fn approve(&mut self) {
        for plan in self.t.list(PLAN).iter().filter(|it| it.phase() == "RequiresApproval") {
            let csvs = plan["spec"]["clusterServiceVersionNames"].items();
            self.approved.extend(csvs.iter().map(|it| it.text().to_owned()));
            self.try_patch(PLAN, plan.name(), json!({"spec": {"approved": true}}));
        }
    }

    /// Each version has a field more in its CRD, and every second one ships a ConfigMap.
    fn publish_next(&mut self, package: usize, failing: bool) {
        let Package { versions, crd, .. } = &mut self.packages[package];
        let (minor, replaced) = (versions.len(), &versions[versions.len() - 1].name);
        *crd = crd.field(&format!("field{minor}"), "string");
        let next = versions[0].at(&format!("1.{minor}.0")).spec(json!({"replaces": replaced}));
        let mut next = next.owns(crd.clone());
        if minor % 2 == 1 {
            let metadata = json!({"name": next.package});
            next =
                next.ships(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
        }
        self.failing.extend(failing.then(|| next.clone()));
        versions.push(next);
        self.t.crash_pods(&Vec::from_iter(&self.failing));
        self.publish();
    }

    fn unsubscribe(&mut self, package: usize) {
        let found = self.subscriptions(package);
        found.iter().for_each(|it| self.t.delete(SUBSCRIPTION, it.name()));
        // The app's Subscription may bring the library back.
        self.packages[package].uninstalling |= package == APP
            && found.iter().any(|it| {
                it["spec"]["deletionPolicy"] == "Uninstall" && it["metadata"]["finalizers"].exists()
            });
    }

    /// Deletes Subscriptions and CSVs, as under OLM, after which only the data may be left.
    pub(super) fn remove_everything(&mut self) {
        self.story.steps.push("remove everything".into());
        for package in [APP, LIBRARY] {
            self.unsubscribe(package);
            self.come_to_rest();
            let prefix = format!("{}.", self.packages[package].name);
            let csvs = self.t.list(CSV).into_iter().filter(|it| it.name().starts_with(&prefix));
            csvs.for_each(|it| self.t.delete(CSV, it.name()));
        }
        eventually("all but the CRDs to go", || {
            let paths = Vec::from_iter(snapshot::take(&self.t).into_keys());
            // The content of a plan that lapsed as it started is kept for a week, and labelled so.
            let label = ".metadata.labels.keelson.dev/unnamed-since";
            let kept = Vec::from_iter(paths.iter().filter_map(|path| path.strip_suffix(label)));
            let stays =
                |path: &str| kept.iter().chain([&CRD.plural]).any(|it| path.starts_with(it));
            none(paths.iter().filter(|path| !stays(path)).take(20).cloned())
        });
        self.check_safety();
    }
}
