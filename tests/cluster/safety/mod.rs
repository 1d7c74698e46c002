//! Safe upgrades: seen before they are approved, held if they would do harm, undone if they fail.

mod approval;
mod config;
mod crds;
mod drift;
mod edits;
mod hazards;
mod history;
mod leftovers;
mod plans;
mod real_data;
mod removal;
mod restore;
mod review;
mod rollback;
mod scale;

use crate::support::*;

fn manual() -> Value {
    json!({"installPlanApproval": "Manual"})
}

fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}

/// An object of a built-in kind, with `fields` merged over it.
fn object(api_version: &str, kind: &str, name: &str, fields: Value) -> Value {
    merged(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}), fields)
}

/// The lines of a list of strings.
fn lines(list: &Value) -> String {
    Vec::from_iter(list.items().iter().map(Object::text)).join("\n")
}

/// A Subscription's history, each entry as `EVENT VERSION`.
pub fn history(subscription: &Value) -> Vec<String> {
    let entries = subscription["status"]["history"].items().iter();
    let line = |it: &Value| format!("{} {}", it["event"].text(), it["version"].text());
    entries.map(line).collect()
}

/// The steps of an admin who takes care over upgrades.
pub trait Careful {
    /// Runs `old`, makes its Subscription Manual, and gives the plan that then waits for `new`.
    fn waiting_upgrade(&self, old: &Bundle, new: &Bundle) -> Value;
    /// Waits until the Subscription's condition holds for this reason, and gives the Subscription.
    fn shows(&self, bundle: &Bundle, condition: &str, reason: &str) -> Value;
    /// Waits until a hazard holds the plan for `bundle`, and gives the plan's hazards.
    fn hazards(&self, bundle: &Bundle) -> Vec<Value>;
    /// Merges `policy` into the Subscription's `spec.upgrade`.
    fn upgrade_policy(&self, bundle: &Bundle, policy: Value);
    /// Waits until `bundle` is the one revision in force, and gives the Subscription.
    fn settled(&self, bundle: &Bundle) -> Value;
    /// `keelson rollback` for the bundle's Subscription.
    fn roll_back(&self, bundle: &Bundle, flags: &[&str]) -> Result<String, String>;
}

impl Careful for Namespace {
    #[track_caller]
    fn waiting_upgrade(&self, old: &Bundle, new: &Bundle) -> Value {
        self.install(old);
        self.amend(old, manual());
        self.offer(&[old, new]);
        self.plan(new, "RequiresApproval")
    }

    #[track_caller]
    fn shows(&self, bundle: &Bundle, condition: &str, reason: &str) -> Value {
        self.wait(SUBSCRIPTION, &bundle.package, |it| {
            it.condition(condition)["reason"] == reason
                && it["status"]["observedGeneration"] == it["metadata"]["generation"]
        })
    }

    #[track_caller]
    fn hazards(&self, bundle: &Bundle) -> Vec<Value> {
        self.shows(bundle, "UpgradeHeld", "Hazard");
        let plan = self.find(PLAN, |plan| {
            plan["spec"]["clusterServiceVersionNames"][0] == bundle.name
                && plan.condition("Held")["reason"] == "Hazard"
        });
        assert!(!self.get(CSV, &bundle.name).exists());
        plan["status"]["hazards"].items().to_vec()
    }

    #[track_caller]
    fn upgrade_policy(&self, bundle: &Bundle, policy: Value) {
        self.amend(bundle, json!({"upgrade": policy}));
    }

    #[track_caller]
    fn settled(&self, bundle: &Bundle) -> Value {
        self.wait(SUBSCRIPTION, &bundle.package, |it| {
            it.ready() && it["status"]["installedVersion"] == bundle.version
        })
    }

    fn roll_back(&self, bundle: &Bundle, flags: &[&str]) -> Result<String, String> {
        let mut keelson = self.cluster.keelson();
        keelson.args(["rollback", "-n", &self.name, &bundle.package]);
        keelson.args(flags).attempt()
    }
}

/// The ids of hazards.
fn ids(hazards: &[Value]) -> Vec<&str> {
    hazards.iter().map(|it| it["id"].text()).collect()
}

/// `keelson plan` on these manifests, with the namespace as the default.
fn review(place: &Namespace, manifests: &[Value], flags: &[&str]) -> Result<String, String> {
    let text = Vec::from_iter(manifests.iter().map(Value::to_string)).join("\n---\n");
    let mut keelson = place.cluster.keelson();
    keelson.args(["plan", "-n", &place.name, "-f", "-"]);
    keelson.args(flags).attempt_with(&text)
}
