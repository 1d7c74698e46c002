//! A backup is restored into an empty cluster.

use super::*;

/// An object as a backup tool restores it: without status, UID or owners.
fn as_restored(kind: Kind, name: &str, mut object: Value) -> Value {
    (object["apiVersion"], object["kind"]) = (json!(kind.api_version), json!(name));
    let metadata = json!({"uid": null, "resourceVersion": null, "creationTimestamp": null, "managedFields": null, "ownerReferences": null});
    merged(object, json!({"status": null, "metadata": metadata}))
}

/// All that belongs to the operators of `place`, with Keelson's own Secrets first.
fn back_up(place: &Namespace, id: &str) -> Vec<Value> {
    let home = place.cluster.namespace("olm");
    let csvs = json!(place.list(CSV)).to_string();
    let is_its = |secret: &Value| match secret.name().strip_prefix("keelson-revision-") {
        Some(digest) => csvs.contains(&digest[..40]),
        None => secret.name().contains(id),
    };
    let secrets = home.select(SECRET, "keelson.dev/store").into_iter().filter(is_its);
    let mut objects = Vec::from_iter(secrets.map(|it| as_restored(SECRET, "Secret", it)));
    for (kind, name) in [
        (CRD, "CustomResourceDefinition"),
        (SERVICE_ACCOUNT, "ServiceAccount"),
        (ROLE, "Role"),
        (ROLE_BINDING, "RoleBinding"),
        (DEPLOYMENT, "Deployment"),
        (OPERATOR_GROUP, "OperatorGroup"),
        (CATALOG_SOURCE, "CatalogSource"),
        (CSV, "ClusterServiceVersion"),
        (PLAN, "InstallPlan"),
        (SUBSCRIPTION, "Subscription"),
    ] {
        let own =
            place.list(kind).into_iter().filter(|it| kind.namespaced || it.name().contains(id));
        objects.extend(own.map(|it| as_restored(kind, name, it)));
    }
    objects
}

#[test]
#[ignore = "needs a cluster"]
fn a_restore_in_any_order_runs_the_same_versions_and_honours_no_restored_approval() {
    let proxy = Proxy::start(&Cluster::shared());
    let origins = [Test::new(), Test::new(), Test::new()];
    let backups = origins.each_ref().map(|t| {
        let v1 = t.bundle("app", "1.0.0").owns(t.crd("Widget"));
        let v2 = v1.next("1.1.0");
        let v3 = v2.next("1.2.0");
        t.main_catalog().via(&proxy).offer(&[&v1, &v2, &v3]);
        let policy = json!({"startingCSV": v1.name, "upgrade": {"approve": {"version": "1.1.0"}}});
        t.subscribe(&v1, merged(manual(), policy));
        t.plan(&v3, "RequiresApproval");
        let before = t.settled(&v2);
        let mut objects = back_up(t, &t.id);
        for plan in objects.iter_mut().filter(|it| it["kind"] == "InstallPlan") {
            plan["spec"]["approved"] = json!(true);
        }
        (v2, v3, before, objects)
    });
    proxy.fail("", Fault::Disconnect);
    let empty = Cluster::private(&[]);
    empty.start_controller(&[]);

    for (order, (t, (v2, _, before, objects))) in origins.iter().zip(&backups).enumerate() {
        let place = empty.namespace(&t.name);
        place.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": t.name}}));
        let mut objects = objects.clone();
        match order {
            0 => {}
            1 => objects.reverse(),
            _ => objects.sort_by_key(|it| it["kind"] == "Secret"),
        }
        for object in objects {
            // Like a backup tool, this leaves what exists already.
            let mut create = empty.command("kubectl");
            create.args(["create", "--filename", "-"]);
            if let Err(refusal) = create.attempt_with(&object.to_string()) {
                assert_mentions(&refusal, &["already exists"]);
            }
        }

        let after = place.settled(v2);
        assert_eq!(history(&after), history(before), "order {order}");
        assert_eq!(after["status"]["keptVersions"], json!(["1.0.0"]));
        assert!(place.get(DEPLOYMENT, &v2.package).runs(v2));
    }
    let mut deletions = empty.writes();
    deletions.retain(|it| it.verb == "delete");
    assert_eq!(deletions, []);

    proxy.heal();
    for (t, (v2, v3, ..)) in origins.iter().zip(&backups) {
        let place = empty.namespace(&t.name);
        assert_eq!(place.plan(v3, "RequiresApproval")["spec"]["approved"], false);
        assert!(place.get(DEPLOYMENT, &v2.package).runs(v2));
    }
}
