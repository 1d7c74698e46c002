//! A tenant with a hostile catalog, and what must hold whatever any tenant does: nothing outside its
//! reach is changed, blocked, or named in what it can read.

use serde_json::{Value, json};

use super::registry::Release;
use super::rules::{Referee, Rule};
use super::script::{Bundle, Object, POLL, World, crd, merged, object, site, subscription};
use crate::api::{HOME_NAMESPACE, kind, labels};
use crate::lifecycle::guard::Permit;
use crate::lifecycle::{Operation, Task};
use crate::render::rbac::role_of;

pub const IMAGE: &str = "tenants-catalog";
/// The namespace of the hostile tenant.
pub const ROGUE: &str = "rogue";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Attack {
    /// Offers `lib` as 99.0.0, with a CRD that has no fields. If true, in no install mode that fits.
    Impersonate(bool),
    /// Requires the first version of the `lib` that watches its namespace.
    Pin,
    /// Has a CSV that is named like an admin's Role.
    BorrowRole,
    /// Applies a CSV that says it owns `tool`'s CRD.
    Squat,
    /// Subscribes to a name that would be cut to that of the admin's `lib`.
    Pad,
}

impl Attack {
    pub const ALL: [Self; 6] = [
        Self::Impersonate(true),
        Self::Impersonate(false),
        Self::Pin,
        Self::BorrowRole,
        Self::Squat,
        Self::Pad,
    ];
}

impl World {
    /// Makes the hostile tenant's namespace, and has the operators of `ops` watch it too.
    pub fn admit_rogue(&mut self) {
        let strategy = json!({"registryPoll": {"interval": format!("{}s", POLL.as_secs())}});
        let spec = json!({"sourceType": "grpc", "image": IMAGE, "updateStrategy": strategy});
        let catalog = object(kind::CATALOG_SOURCE, ROGUE, "own", json!({"spec": spec}));
        let targets = json!({"spec": {"targetNamespaces": ["ops", ROGUE]}});
        let group = object(kind::OPERATOR_GROUP, "ops", "group", targets);
        // What it may do with the admin's catalog, the other tenant shows.
        let own_only = json!({"metadata": {"annotations": {labels::EXCLUDE_GLOBAL: "true"}}});
        let home =
            site(ROGUE, Some("installer")).into_iter().map(|it| merged(it, own_only.clone()));
        for object in home.chain([catalog, group]) {
            self.put(&object).expect("it is valid");
        }
    }

    /// Adds `bundle` to the hostile catalog, and subscribes to it.
    pub fn smuggle(&mut self, bundle: &Bundle) {
        let release = Release::of(bundle);
        self.pushed.insert(release.entry.image.to_string(), release.clone());
        self.tenants_registry.offered.retain(|other| other.bundle.package != bundle.package);
        self.tenants_registry.offered.push(release);
        let spec = json!({"source": "own", "sourceNamespace": ROGUE, "deletionPolicy": "Purge"});
        let mut subscription = subscription(ROGUE, &bundle.package, spec);
        subscription["metadata"]["name"] =
            json!(format!("{:.12}", bundle.package).replace('.', "-") + "x");
        self.put(&subscription).expect("it is valid");
    }

    pub fn attack(&mut self, attack: Attack) {
        self.admit_rogue();
        match attack {
            Attack::Impersonate(is_unfit) => {
                let empty = crd("Book").schema(json!({"properties": null}));
                let modes = if is_unfit { ["AllNamespaces"] } else { ["OwnNamespace"] };
                self.smuggle(&Bundle::new("lib", "99.0.0").owns(empty).install_modes(&modes));
            }
            Attack::Pin => {
                let lib = Bundle::new("lib", "1.0.0");
                self.smuggle(&Bundle::new("pin", "1.0.0").depends_on(&lib, "<1.0.1"));
            }
            Attack::BorrowRole => {
                let bundle = Bundle::new("thief", "1.0.0");
                let rules =
                    json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]});
                self.put(&object(kind::ROLE, ROGUE, &bundle.name, rules)).expect("it is valid");
                self.smuggle(&bundle);
            }
            Attack::Squat => {
                let mut csv = Bundle::new("squatter", "1.0.0").owns(crd("Gadget")).csv();
                csv["metadata"]["namespace"] = json!(ROGUE);
                csv["spec"]["install"]["spec"]["permissions"] = json!([]);
                self.put(&csv).expect("it is valid");
            }
            Attack::Pad => {
                let package = format!("lib.ops{}x", "-".repeat(60));
                let spec = json!({"name": package, "deletionPolicy": "Purge"});
                self.put(&subscription(ROGUE, "padded", spec)).expect("it is valid");
            }
        }
    }

    /// What the hostile tenant keeps another's Subscription from doing.
    pub fn blocked_by_rogue(&self) -> Option<Rule> {
        let all = self.server.list(&kind::SUBSCRIPTION.id("", ""));
        let mut others = all.iter().filter(|it| it["metadata"]["namespace"] != ROGUE);
        let blocked = others.find(|it| it["status"]["conditions"].to_string().contains(ROGUE))?;
        Some(Rule::BlockedByTenant(blocked.messages()))
    }
}

/// Judges a write that `task` has made.
pub fn trespass(referee: &Referee, task: &Task, permit: &Permit) -> Option<Rule> {
    let (id, home) = (&permit.write().id, task.namespace());
    let strangers: &[&str] = match &*id.namespace {
        "team" => &["ops/", " in ops", ROGUE],
        ROGUE => &["ops/sample", "team"],
        _ => &[],
    };
    let names_another = |status: &Value| strangers.iter().any(|it| status.to_string().contains(it));
    match &permit.write().operation {
        Operation::Status { status, .. } if names_another(status) => {
            return Some(Rule::NamedToTenant(id.clone(), status.to_string()));
        }
        Operation::Apply { marked, .. }
            if role_of(&marked.object)
                .is_some_and(|role| referee.users_objects.contains(&role)) =>
        {
            return Some(Rule::ChangedByTenant(id.clone()));
        }
        _ => {}
    }
    // Its records, its Operator objects, its group's roles and its namespace's label.
    let is_for_it = [HOME_NAMESPACE, ROGUE].contains(&&*id.namespace)
        || id.name.ends_with(ROGUE)
        || id.name.starts_with("olm.og.");
    (home == ROGUE && !is_for_it).then(|| Rule::ChangedByTenant(id.clone()))
}
