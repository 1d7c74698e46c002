//! The steps of an OLM user. A Subscription is named after its package.

use serde_json::{Value, json};

use super::{Bundle, CSV, Catalog, Namespace, Object, PLAN, SUBSCRIPTION, merged};

const CATALOG: &str = "main";

impl Namespace {
    /// Sets the targets of the OperatorGroup `group`. None means all namespaces.
    #[track_caller]
    pub fn operator_group(&self, targets: &[&str]) {
        self.apply(json!({
            "apiVersion": "operators.coreos.com/v1",
            "kind": "OperatorGroup",
            "metadata": {"name": "group"},
            "spec": {"targetNamespaces": targets},
        }));
    }

    /// The catalog that [`Self::offer`] fills and [`Self::subscribe`] uses.
    pub fn main_catalog(&self) -> Catalog {
        self.catalog(CATALOG)
    }

    /// Makes the main catalog hold exactly these bundles, and waits until Keelson has read it.
    #[track_caller]
    pub fn offer(&self, bundles: &[&Bundle]) {
        self.main_catalog().offer(bundles);
    }

    /// A Subscription to the bundle's package in the main catalog, with `spec` merged over it.
    pub fn subscription(&self, bundle: &Bundle, spec: Value) -> Value {
        let base = json!({"name": bundle.package, "source": CATALOG, "sourceNamespace": self.name});
        json!({
            "apiVersion": "operators.coreos.com/v1alpha1",
            "kind": "Subscription",
            "metadata": {"name": bundle.package},
            "spec": merged(base, spec),
        })
    }

    /// Applies [`Self::subscription`].
    #[track_caller]
    pub fn subscribe(&self, bundle: &Bundle, spec: Value) -> Value {
        self.apply(self.subscription(bundle, spec))
    }

    /// Merges `spec` into the Subscription's.
    #[track_caller]
    pub fn amend(&self, bundle: &Bundle, spec: Value) -> Value {
        self.patch(SUBSCRIPTION, &bundle.package, json!({"spec": spec}))
    }

    /// Offers this bundle alone, subscribes, and waits until it runs.
    #[track_caller]
    pub fn install(&self, bundle: &Bundle) -> Value {
        self.offer(&[bundle]);
        self.subscribe(bundle, json!({}));
        self.installed(bundle)
    }

    /// Waits until the bundle's CSV has succeeded, and gives the CSV.
    #[track_caller]
    pub fn succeeded(&self, bundle: &Bundle) -> Value {
        self.wait(CSV, &bundle.name, |csv| csv.phase() == "Succeeded")
    }

    /// Waits until the Subscription is ready on this very bundle, and gives the Subscription.
    #[track_caller]
    pub fn installed(&self, bundle: &Bundle) -> Value {
        self.succeeded(bundle);
        self.wait(SUBSCRIPTION, &bundle.package, |subscription| {
            subscription.ready() && subscription["status"]["installedCSV"] == bundle.name
        })
    }

    /// Waits until the Subscription's status has all these words, and gives the Subscription.
    #[track_caller]
    pub fn reports(&self, bundle: &Bundle, words: &[&str]) -> Value {
        self.wait(SUBSCRIPTION, &bundle.package, |it| it.says(words))
    }

    /// Waits for an InstallPlan with this bundle in this phase.
    #[track_caller]
    pub fn plan(&self, bundle: &Bundle, phase: &str) -> Value {
        self.find(PLAN, |plan| {
            let names = plan["spec"]["clusterServiceVersionNames"].items();
            plan.phase() == phase && names.iter().any(|name| *name == bundle.name)
        })
    }

    /// Waits for the bundle's plan to ask for approval, and gives it.
    #[track_caller]
    pub fn approve(&self, bundle: &Bundle) -> Value {
        let plan = self.plan(bundle, "RequiresApproval");
        self.patch(PLAN, plan.name(), json!({"spec": {"approved": true}}))
    }
}
