//! The real AWS bundles, unchanged, from the full community catalog. Their images are stand-ins.

use crate::support::*;

/// Makes the bundles pullable, and subscribes to their package.
fn subscribe(t: &Test, bundles: &[&Bundle], spec: Value) {
    let catalog = t.cluster.community_catalog();
    for bundle in bundles {
        catalog.push_bundle(bundle);
    }
    // Each asks for a tenth of a core, and twenty of those would not fit on a small machine.
    let modest = json!({"config": {"resources": {"requests": {"cpu": "1m"}}}});
    t.subscribe(bundles[0], catalog.source(merged(modest, spec)));
}

#[test]
#[ignore = "needs real pods and KEELSON_TEST_DATA"]
fn the_s3_controller_installs_once_it_is_configured() {
    let _turn = super::AWS_CRDS.read();
    let t = Test::with_pods();
    let s3 = Bundle::newest("ack-s3-controller");

    subscribe(&t, &[&s3], json!({"channel": "alpha"}));
    t.reports(&s3, &["ack-s3-user-config", "AWS_REGION"]);
    t.configure_aws(&s3);

    t.installed(&s3);
    assert!(t.get(DEPLOYMENT, &s3.package).runs(&s3));
    t.apply(json!({
        "apiVersion": "s3.services.k8s.aws/v1alpha1",
        "kind": "Bucket",
        "metadata": {"name": "logs"},
        "spec": {"name": "logs"},
    }));
}

#[test]
#[ignore = "needs real pods and KEELSON_TEST_DATA"]
fn the_sqs_controller_climbs_three_versions_to_the_head() {
    let _turn = super::AWS_CRDS.read();
    let t = Test::with_pods();
    let path =
        ["1.5.3", "1.5.4", "1.6.0", "1.6.1"].map(|it| Bundle::real("ack-sqs-controller", it));
    let deployments = t.record(DEPLOYMENT);
    t.configure_aws(&path[0]);

    subscribe(&t, &path.each_ref(), json!({"startingCSV": path[0].name}));

    let healthy = path.each_ref().map(|hop| deployments.first(|it| it.runs(hop)).revision());
    assert!(healthy.is_sorted());
    t.installed(&path[3]);
    until("only the head's CSV to be left", || t.list(CSV).len() == 1);
}

#[test]
#[ignore = "needs real pods and KEELSON_TEST_DATA"]
fn a_manual_upgrade_of_the_sns_controller_waits_and_then_proceeds() {
    let _turn = super::AWS_CRDS.read();
    let t = Test::with_pods();
    let [old, new] = ["1.9.0", "1.9.1"].map(|it| Bundle::real("ack-sns-controller", it));
    t.configure_aws(&old);
    subscribe(&t, &[&old, &new], json!({"startingCSV": old.name, "installPlanApproval": "Manual"}));
    t.approve(&old);

    t.plan(&new, "RequiresApproval");
    t.installed(&old);
    assert!(t.get(DEPLOYMENT, &old.package).runs(&old));
    assert!(!t.get(CSV, &new.name).exists());

    t.approve(&new);
    t.installed(&new);
    assert!(t.get(DEPLOYMENT, &old.package).runs(&new));
}

#[test]
#[ignore = "needs real pods and KEELSON_TEST_DATA"]
fn twenty_controllers_subscribed_at_once_all_succeed() {
    let _turn = super::AWS_CRDS.read();
    let t = Test::with_pods();
    let controllers = twenty_aws_controllers();
    let catalog = t.cluster.community_catalog();
    for controller in &controllers {
        catalog.push_bundle(controller);
        t.configure_aws(controller);
    }

    for controller in &controllers {
        subscribe(&t, &[controller], json!({}));
    }

    for controller in &controllers {
        t.installed(controller);
    }
    assert_eq!(t.list(POD).iter().filter(|it| it.is("Ready")).count(), 20);
}
