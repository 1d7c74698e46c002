//! What an admin sees through kubectl.

use crate::support::*;

#[test]
#[ignore = "needs a cluster"]
fn kubectl_get_shows_what_runs_and_where_it_came_from() {
    let t = Test::new();
    let app = t.bundle("app", "1.2.3").spec(json!({"displayName": "Application"}));
    t.offer(&[&app]);
    t.main_catalog().create(json!({"displayName": "Favourites", "publisher": "Ourselves"}));
    t.subscribe(&app, json!({"channel": "stable"}));
    t.installed(&app);
    t.plan(&app, "Complete");

    let output = t.kubectl("get sub,csv,installplan,catsrc").run();

    let expected: [(&str, &[&str]); 4] = [
        ("PACKAGE SOURCE CHANNEL READY", &[&app.package, "main", "stable", "1.2.3", "True"]),
        ("DISPLAY VERSION REPLACES PHASE", &["Application", "1.2.3", "Succeeded"]),
        ("CSV APPROVAL APPROVED PHASE", &[&app.name, "Automatic", "true", "Complete"]),
        ("DISPLAY TYPE PUBLISHER AGE", &["Favourites", "grpc", "Ourselves", "READY"]),
    ];
    let tables: Vec<_> = output.split("\n\n").collect();
    assert_eq!(tables.len(), expected.len(), "{output}");
    for (table, (columns, cells)) in tables.iter().zip(expected) {
        let (header, row) = table.split_once('\n').unwrap();
        assert_mentions(header, &columns.split(' ').collect::<Vec<_>>());
        assert_mentions(row, cells);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn kubectl_describe_shows_events_for_a_refusal_and_an_install() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0");
    let shows = |words: &[&str]| {
        eventually("an Event", || {
            let description = t.kubectl(&format!("describe sub {}", app.package)).run();
            let (_, events) = description.rsplit_once("Events:").unwrap();
            let found = events.lines().any(|line| words.iter().all(|it| line.contains(it)));
            found.then_some(()).ok_or_else(|| events.to_owned())
        });
    };
    t.offer(&[&app]);

    t.subscribe(&app, json!({"channel": "nightly"}));
    shows(&["Warning", "nightly"]);

    t.amend(&app, json!({"channel": "stable"}));
    shows(&["Normal", "1.0.0"]);
}

#[test]
#[ignore = "needs a cluster"]
fn kubectl_applies_olm_manifests_and_waits_for_ready() {
    let t = Test::bare(Cluster::shared());
    let widget = t.crd("Widget");
    let app = t.bundle("app", "1.0.0").owns(widget.clone());
    let catalog = t.main_catalog();
    catalog.publish(&[&app]);
    let (namespace, package, image) = (&t.name, &app.package, t.cluster.reference(&catalog.path()));
    let manifests = format!(
        "\
apiVersion: operators.coreos.com/v1
kind: OperatorGroup
metadata: {{name: group}}
spec:
  targetNamespaces: [{namespace}]
  upgradeStrategy: Default
---
apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata: {{name: main}}
spec:
  sourceType: grpc
  image: {image}
  grpcPodConfig: {{securityContextConfig: restricted}}
  updateStrategy: {{registryPoll: {{interval: 60m}}}}
---
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata: {{name: app}}
spec:
  name: {package}
  channel: stable
  source: main
  sourceNamespace: {namespace}
  installPlanApproval: Automatic
"
    );

    t.kubectl("apply --filename -").run_with(&manifests);
    t.kubectl("wait --for=condition=Ready sub/app --timeout=2m").run();

    t.apply(widget.object("first", json!({"size": 1})));
    assert!(t.get(DEPLOYMENT, package).runs(&app));
}
