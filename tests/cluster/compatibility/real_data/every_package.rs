//! The newest bundle of real packages is installed up to its Deployments, and removed again.
//!
//! By default that is every 16th package and the exceptions; `KEELSON_TEST_PACKAGES=all` takes all.
//!
//! `KEELSON_TEST_PACKAGES`, a comma list, narrows it to some packages.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::support::*;

const WORKERS: usize = 4;
const REPLICA_SET: Kind = Kind::namespaced("apps/v1", "replicasets");

/// The packages that cannot be installed, each with the words by which Keelson says why.
const EXCEPTIONS: &[(&str, &str)] = &[
    // They need each other, and ship CRDs that Kubernetes no longer takes.
    ("awss3-operator-registry", "apiextensions.k8s.io/v1beta1"),
    ("lib-bucket-provisioner", "apiextensions.k8s.io/v1beta1"),
    // They need more than the test cluster is.
    ("file-integrity-console-plugin", "needs Kubernetes 1.35.0"),
    ("openshift-integration-operator", "does not serve Route.v1.route.openshift.io"),
    // The data lacks a dependency.
    ("eclipse-che", "devworkspace-operator >=0.11.0, which no catalog offers"),
    ("l5-operator", "crunchy-postgres-operator >=5.1.0, which no catalog offers"),
    ("mercury-operator", "strimzi-kafka-operator:0.28.0"),
    ("shipwright-operator", "TektonConfig.v1alpha1.operator.tekton.dev, which no catalog offers"),
    (
        "special-resource-operator",
        "NodeFeatureDiscovery.v1.nfd.openshift.io, which no catalog offers",
    ),
];

/// What one of those is refused for first, on the oldest Kubernetes that is tested.
const TOO_OLD: &str = "needs Kubernetes 1.32.0 or later, and the cluster runs 1.30";

#[test]
#[ignore = "needs a cluster and KEELSON_TEST_DATA"]
fn each_is_installed_or_refused_for_a_fault_of_its_own() {
    // Nothing answers these operators' webhooks, and some of them intercept every pod or Secret.
    let no_webhooks =
        "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook";
    let cluster = Cluster::lean(&[no_webhooks]);
    cluster.start_controller(&[]);
    let catalog = cluster.real_catalog();
    let mut packages = packages();
    assert_eq!(packages.len(), 254);
    match std::env::var("KEELSON_TEST_PACKAGES").as_deref() {
        Ok("all") => {}
        Ok(only) => packages.retain(|package| only.split(',').any(|it| it == package)),
        // All of them would take longer than every other test together.
        Err(_) => {
            let sample = Vec::from_iter(packages.iter().step_by(16).cloned());
            packages
                .retain(|it| sample.contains(it) || EXCEPTIONS.iter().any(|(name, _)| name == it));
        }
    }

    let (queue, refused) = (Mutex::new(packages.clone()), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for _ in 0..WORKERS {
            scope.spawn(|| {
                while let Some(package) = { queue.lock().pop() } {
                    if attempt(&cluster, &catalog, &package, "a").is_some() {
                        refused.lock().push(package);
                    }
                }
            });
        }
    });
    // Many packages own the same CRDs, so a refusal counts only in an otherwise empty cluster.
    let alone = |package: String| {
        let mut why = attempt(&cluster, &catalog, &package, "b")?;
        // A newer version of a dependency has left this CRD behind.
        if let Some(crd) = why.strip_prefix("NewerCrd: CRD ").and_then(|it| it.split(' ').next()) {
            let home = cluster.namespace("olm");
            home.delete(CRD, crd);
            home.gone(CRD, crd);
            why = attempt(&cluster, &catalog, &package, "c")?;
        }
        Some((package, why))
    };
    let mut refused: BTreeMap<_, _> = refused.into_inner().into_iter().filter_map(alone).collect();

    for (package, words) in
        EXCEPTIONS.iter().filter(|(it, _)| packages.iter().any(|tried| tried == it))
    {
        match refused.remove(*package) {
            Some(why) if why.contains(words) => {}
            Some(why) if why.contains(TOO_OLD) && *package == "openshift-integration-operator" => {}
            other => drop(refused.insert(package.to_string(), format!("not {words:?}: {other:?}"))),
        }
    }
    assert!(refused.is_empty(), "{refused:#?}");
}

fn packages() -> Vec<String> {
    let entries = std::fs::read_dir(data("bundles")).expect("the data has bundles").flatten();
    let entries = entries.filter(|entry| entry.path().is_dir());
    let mut names =
        Vec::from_iter(entries.map(|it| it.file_name().into_string().expect("names are text")));
    names.sort_by(|a, b| b.cmp(a));
    names
}

/// Installs the package in a namespace of its own and removes it. Gives the reason if it fails.
fn attempt(
    cluster: &Arc<Cluster>,
    catalog: &Catalog,
    package: &str,
    round: &str,
) -> Option<String> {
    let bundle = Bundle::newest(package);
    catalog.push_bundle(&bundle);
    let place = cluster.namespace(&format!("{round}-{package}"));
    place.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": place.name}}));
    let csv = bundle.csv();
    let supports = |mode: &str| {
        let mut modes = csv["spec"]["installModes"].items().iter();
        modes.any(|it| it["type"] == mode && it["supported"] == true)
    };
    let targets = if supports("AllNamespaces") {
        vec![]
    } else if supports("OwnNamespace") {
        vec![place.name.as_str()]
    } else {
        vec!["default"]
    };
    place.operator_group(&targets);
    let pinned = json!({"startingCSV": bundle.name, "version": csv["spec"]["version"]});
    place.subscribe(&bundle, catalog.source(pinned));

    let refusal = eventually(&format!("the outcome for {package}"), || {
        outcome(&place, catalog, &bundle, &csv)
    });
    clear(&place);
    refusal
}

/// No reason once the Deployments exist, the reason once it is refused, and an error until then.
fn outcome(
    place: &Namespace,
    catalog: &Catalog,
    bundle: &Bundle,
    csv: &Value,
) -> Result<Option<String>, String> {
    let subscription = place.get(SUBSCRIPTION, &bundle.package);
    let ready = subscription.condition("Ready");
    let (reason, message) = (ready["reason"].text(), ready["message"].text());
    let mut deployments = csv["spec"]["install"]["spec"]["deployments"].items().iter();
    match reason {
        "InstallSucceeded" | "InstallWaiting" | "ConfigMissing"
            if deployments.all(|it| place.get(DEPLOYMENT, it["name"].text()).exists()) =>
        {
            Ok(None)
        }
        "BundleUnpackFailed" if provide_dependency(catalog, message) => Err(message.into()),
        "RequirementsNotMet" if message.contains("does not serve") => Ok(Some(message.into())),
        ""
        | "InstallSucceeded"
        | "InstallWaiting"
        | "ConfigMissing"
        | "RequirementsNotMet"
        | "WaitingForDependency"
        | "UnpackingInProgress"
        | "NoOperatorGroup"
        | "Retrying" => Err(format!("{reason}: {message}")),
        _ => Ok(Some(format!("{reason}: {message}"))),
    }
}

/// Pushes the bundle whose pull has failed, if the data has it.
fn provide_dependency(catalog: &Catalog, message: &str) -> bool {
    let image = message.split("/bundles/").nth(1).unwrap_or_default();
    let image = image.split([' ', ',', ';']).next().unwrap_or_default();
    let mut parts = image.split(':');
    let (Some(package), Some(version)) = (parts.next(), parts.next()) else {
        return false;
    };
    let known = data("bundles").join(package).join(version).is_dir();
    if known {
        catalog.push_bundle(&Bundle::real(package, version));
    }
    known
}

/// Removes the operators as under OLM, and their pods, since there is no garbage collector.
fn clear(place: &Namespace) {
    let delete_all = |kind: Kind| {
        let path = kind.path(&place.name);
        place
            .cluster
            .api
            .send("DELETE", &path, &Value::Null)
            .expect("the collection can be deleted");
    };
    until(&format!("{} to be empty", place.name), || {
        [SUBSCRIPTION, CSV].into_iter().for_each(delete_all);
        [CSV, DEPLOYMENT].iter().all(|kind| place.list(*kind).is_empty())
    });
    [REPLICA_SET, POD, OPERATOR_GROUP].into_iter().for_each(delete_all);
}
