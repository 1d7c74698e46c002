//! Malformed input is named by file or field, and harms nothing else.

use crate::support::*;

/// Replaces a good bundle's image with `spoil`'s version, then mends it again.
fn a_spoilt_bundle_is_reported(spoil: impl Fn(&Bundle) -> Bundle, words: &[&str]) {
    let t = Test::new();
    let (app, neighbour) = (t.bundle("app", "1.0.0"), t.bundle("neighbour", "1.0.0"));
    let catalog = t.main_catalog();
    catalog.offer(&[&app, &neighbour]);
    t.cluster.push_files(&spoil(&app).files, None, &catalog.bundle_path(&app));

    t.subscribe(&app, json!({}));
    assert!(!t.reports(&app, words).is("Ready"));
    assert_eq!(t.installing_writes(), []);

    t.subscribe(&neighbour, json!({}));
    t.installed(&neighbour);
    catalog.push_bundle(&app);
    t.installed(&app);
}

#[test]
#[ignore = "needs a cluster"]
fn a_bundle_with_broken_yaml_is_reported_by_file() {
    let spoil =
        |app: &Bundle| app.file("manifests/service.yaml", "kind: Service\nspec: [unclosed\n");
    a_spoilt_bundle_is_reported(spoil, &["manifests/service.yaml"]);
}

#[test]
#[ignore = "needs a cluster"]
fn a_csv_with_a_mistyped_field_is_reported_by_field() {
    let spoil = |app: &Bundle| app.spec(json!({"install": {"spec": {"deployments": "one"}}}));
    a_spoilt_bundle_is_reported(spoil, &["clusterserviceversion.yaml", "deployments"]);
}

#[test]
#[ignore = "needs a cluster"]
fn a_deployment_that_the_server_would_refuse_is_reported_by_field() {
    let spoil = |app: &Bundle| app.deployment(json!({"replicas": -1}));
    a_spoilt_bundle_is_reported(spoil, &["replicas"]);
}

#[test]
#[ignore = "needs a cluster"]
fn a_broken_package_is_reported_by_file_and_the_rest_of_its_catalog_serves() {
    let t = Test::new();
    let (good, bad) = (t.bundle("good", "1.0.0"), t.bundle("bad", "1.0.0"));
    let catalog = t.main_catalog();
    let mut files = catalog.build(&[&good, &bad]);
    let path = format!("{}/catalog.json", bad.package);
    let content = files.get_mut(&path).unwrap();
    content.truncate(content.len() - 20);

    catalog.push_unchecked(&files);
    catalog.create(json!({}));
    t.subscribe(&good, json!({}));
    t.subscribe(&bad, json!({}));

    t.installed(&good);
    t.wait(CATALOG_SOURCE, &catalog.name, |it| it.says(&[&path]));
    assert!(!t.reports(&bad, &[&path]).is("Ready"));
}

#[test]
#[ignore = "needs a cluster"]
fn a_catalog_that_turns_to_garbage_is_reported_and_its_last_snapshot_serves() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0");
    let catalog = t.main_catalog();
    catalog.offer(&[&app]);

    catalog
        .push_unchecked(&Files::from([("index.json".into(), b"{\"schema\": \x00\xff".to_vec())]));

    t.wait(CATALOG_SOURCE, &catalog.name, |it| it.is("Stale") && it.says(&["index.json"]));
    t.subscribe(&app, json!({}));
    t.installed(&app);
}

#[test]
#[ignore = "needs a cluster"]
fn a_malformed_catalog_source_is_reported_by_field() {
    let t = Test::new();
    let cases = [
        (json!({"image": null}), "image"),
        (json!({"image": "no reference"}), "image"),
        (json!({"sourceType": "ftp"}), "sourceType"),
        (json!({"updateStrategy": {"registryPoll": {"interval": "often"}}}), "interval"),
    ];
    for (index, (spec, field)) in cases.into_iter().enumerate() {
        let catalog = t.catalog(&format!("case-{index}"));
        catalog.publish(&[&t.bundle("app", "1.0.0")]);
        catalog.create(spec);
        t.wait(CATALOG_SOURCE, &catalog.name, |it| it.says(&[field]));
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_malformed_subscription_is_reported_by_field_until_it_is_mended() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0");
    t.offer(&[&app]);
    let cases = [
        (json!({"name": ""}), "spec.name"),
        (json!({"source": ""}), "spec.source"),
        (json!({"sourceNamespace": "kube-system"}), "sourceNamespace"),
        (json!({"version": "latest!"}), "spec.version"),
        (json!({"channel": "stabel"}), "stabel"),
        (json!({"startingCSV": "app.v9"}), "app.v9"),
        (json!({"upgrade": {"timeout": "soon"}}), "timeout"),
        (json!({"config": {"env": "LEVEL=debug"}}), "env"),
        (json!({"config": {"env": [{"name": "LEVEL", "value": 5}]}}), "env"),
    ];
    for (spec, field) in cases {
        // It may be the API server that refuses it, which is better still.
        match t.try_apply(t.subscription(&app, spec)) {
            Err(refusal) => assert_mentions(&refusal, &[field]),
            Ok(applied) => {
                let reported = t.wait(SUBSCRIPTION, &app.package, |it| {
                    it["status"]["observedGeneration"] == applied["metadata"]["generation"]
                        && it.says(&[field])
                });
                assert!(!reported.is("Ready"));
            }
        }
        assert_eq!(t.installing_writes(), [], "{field}");
    }

    t.subscribe(&app, json!({}));
    t.installed(&app);
}
