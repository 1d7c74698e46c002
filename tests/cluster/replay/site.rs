//! A namespace in which one package is installed, moved and removed.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::support::*;

pub struct Site {
    pub place: Namespace,
    pub crds: BTreeSet<String>,
}

/// The ids and messages of hazards.
pub type Hazards = Vec<(String, String)>;

impl Site {
    pub fn new(cluster: &Arc<Cluster>, name: &str, bundles: &[Bundle; 2]) -> Self {
        let place = cluster.namespace(name);
        place.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        let csvs = bundles.each_ref().map(Bundle::csv);
        let both_support = |mode: &str| {
            let has = |it: &Value| it["type"] == mode && it["supported"] == true;
            csvs.iter().all(|csv| csv["spec"]["installModes"].items().iter().any(has))
        };
        place.operator_group(&match () {
            () if both_support("AllNamespaces") => vec![],
            () if both_support("OwnNamespace") => vec![name],
            () => vec!["default"],
        });
        let shipped = Vec::from_iter(bundles.iter().flat_map(Bundle::manifests));
        csvs.iter().for_each(|csv| provide_config(&place, &csv["spec"]["install"], &shipped));
        let crds = shipped.iter().filter(|it| it["kind"] == "CustomResourceDefinition");
        let catalog = place.main_catalog();
        catalog.publish(&bundles.each_ref());
        catalog.create(json!({"updateStrategy": null}));
        place.wait(CATALOG_SOURCE, "main", |it| it["status"].exists());
        Self { crds: crds.map(|it| it.name().into()).collect(), place }
    }

    /// Asks for `bundle`, accepts each hazard that holds it, and waits until it runs.
    pub fn move_to(&self, bundle: &Bundle) -> Result<Hazards, String> {
        let (version, mut accepted) = (bundle.csv()["spec"]["version"].take(), Hazards::new());
        let version = version.text().trim_start_matches('v');
        loop {
            let ids = Vec::from_iter(accepted.iter().map(|(id, _)| id));
            let spec = json!({"version": version, "deletionPolicy": "Uninstall", "upgrade": {"acceptHazards": ids}});
            self.place.subscribe(bundle, spec);
            let open = eventually(&bundle.name, || self.outcome(bundle))?;
            if open.is_empty() {
                return Ok(accepted);
            }
            accepted.extend(open);
        }
    }

    /// The hazards that are open, or why it is refused; and an error while there is neither.
    fn outcome(&self, bundle: &Bundle) -> Result<Result<Hazards, String>, String> {
        let subscription = self.place.get(SUBSCRIPTION, &bundle.package);
        let (status, ready) = (&subscription["status"], subscription.condition("Ready"));
        let said = format!("{}: {}", ready["reason"].text(), ready["message"].text());
        let is_read = status["observedGeneration"] == subscription["metadata"]["generation"];
        match ready["reason"].text() {
            _ if !is_read => Err(said),
            "InstallSucceeded" if status["installedCSV"] == bundle.name => Ok(Ok(Vec::new())),
            "Hazard" => {
                let plan = self.plan(&subscription);
                let open =
                    plan["status"]["hazards"].items().iter().filter(|it| it["accepted"] != true);
                let open = Vec::from_iter(
                    open.map(|it| (it["id"].text().into(), it["message"].text().into())),
                );
                if open.is_empty() { Err(said) } else { Ok(Ok(open)) }
            }
            _ if said.contains("Waiting for APIService")
                || said.contains("does not exist.") && said.starts_with("Req") =>
            {
                Ok(Err(said))
            }
            "CatalogLoading"
            | "InstallSucceeded"
            | "InstallWaiting"
            | "Migrating"
            | "RequirementsNotMet"
            | "Retrying"
            | "UnpackingInProgress" => Err(said),
            _ => Ok(Err(said)),
        }
    }

    pub fn plan(&self, subscription: &Value) -> Value {
        self.place.get(PLAN, subscription["status"]["installPlanRef"]["name"].text())
    }

    pub fn suspend(&self, bundle: &Bundle) {
        self.place.subscribe(
            bundle,
            merged(
                self.place.get(SUBSCRIPTION, &bundle.package)["spec"].take(),
                json!({"suspend": true}),
            ),
        );
        self.place.wait(SUBSCRIPTION, &bundle.package, |it| {
            it.condition("UpgradeHeld")["reason"] == "Suspended"
        });
    }

    /// Removes the operator, its CRDs and, since there is no garbage collector, its pods.
    pub fn clear(&self, package: &str) {
        let place = &self.place;
        place.delete(SUBSCRIPTION, package);
        place.gone(SUBSCRIPTION, package);
        for kind in [PLAN, Kind::namespaced("apps/v1", "replicasets"), POD] {
            place
                .cluster
                .api
                .send(
                    "DELETE",
                    &format!("{}?gracePeriodSeconds=0", kind.path(&place.name)),
                    &Value::Null,
                )
                .expect("it can be emptied");
        }
        // Objects cannot be deleted through a webhook that nothing serves.
        let plain = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
        for name in &self.crds {
            if place.get(CRD, name)["spec"]["conversion"]["strategy"] == "Webhook" {
                place.patch(CRD, name, plain.clone());
            }
            place.delete(CRD, name);
        }
        self.crds.iter().for_each(|name| place.gone(CRD, name));
    }
}

/// Makes the ConfigMaps, Secrets and PriorityClasses that `part` of a CSV refers to and that are not `shipped`.
fn provide_config(place: &Namespace, part: &Value, shipped: &[Value]) {
    part.items().iter().for_each(|item| provide_config(place, item, shipped));
    for (field, reference) in part.as_object().into_iter().flatten() {
        let kind = match field.as_str() {
            "configMap" | "configMapRef" | "configMapKeyRef" => "ConfigMap",
            "secret" | "secretRef" | "secretKeyRef" => "Secret",
            "priorityClassName"
                if shipped.iter().all(|it| it["metadata"]["name"] != *reference) =>
            {
                let head = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"});
                // Kubernetes has its own already, and refuses those.
                drop(place.try_apply(merged(head, json!({"metadata": {"name": reference}}))));
                continue;
            }
            _ => {
                provide_config(place, reference, shipped);
                continue;
            }
        };
        let name = reference["name"].as_str().unwrap_or(reference["secretName"].text());
        let is_provided = shipped.iter().any(|it| it["kind"] == kind && it.name() == name)
            || name.ends_with("-service-cert");
        if !is_provided && reference["optional"] != true {
            let (collection, key) = (
                if kind == "Secret" { SECRET } else { CONFIG_MAP },
                reference["key"].as_str().unwrap_or("key"),
            );
            let data = merged(place.get(collection, name)["data"].take(), json!({key: "YWJj"}));
            drop(place.try_apply(
                json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "data": data}),
            ));
        }
    }
}
