//! Real charts, unchanged. Their images are stand-ins.

use crate::pods::AWS_CRDS;
use crate::support::*;

const WEBHOOKS: Kind =
    Kind::global("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations");

fn offer(t: &Test, charts: &[&Chart], values: &Value) {
    for manifest in charts.iter().flat_map(|chart| t.rendered(chart, values)) {
        let containers = manifest["spec"]["template"]["spec"]["containers"].items().iter();
        containers.for_each(|container| t.cluster.provide_image(container["image"].text()));
    }
    t.offer_charts(charts);
}

/// Purges what the Subscriptions have installed.
fn purge(t: &Test) {
    for subscription in t.list(SUBSCRIPTION) {
        t.cluster
            .keelson()
            .args(["uninstall", "--purge", "--confirm-purge", "-n", &t.name, subscription.name()])
            .run();
    }
}

#[test]
#[ignore = "needs real pods and KEELSON_TEST_DATA"]
fn the_s3_chart_climbs_with_buckets_stored_beside_the_iam_and_sqs_charts() {
    let _turn = AWS_CRDS.write();
    let t = Test::with_pods();
    let path = "1.0.4 1.0.14 1.0.35 1.1.1 1.1.2 1.4.0 1.8.0 1.8.1 1.8.2 1.9.0 1.10.0".split(' ');
    let s3 = Vec::from_iter(path.map(|version| Chart::real("s3-chart", version)));
    let others = [Chart::real("iam-chart", "1.8.1"), Chart::real("sqs-chart", "1.6.1")];
    offer(&t, &Vec::from_iter(s3.iter().chain(&others)), &json!({}));
    t.kubectl("apply --filename").arg(project("manifests/aws-chart-preset.yaml")).run();
    let spec =
        json!({"preset": "aws-charts", "config": {"resources": {"requests": {"cpu": "1m"}}}});
    t.subscribe_chart(&s3[0], merged(spec.clone(), json!({"version": "1.0.4"})));
    t.runs_chart(&s3[0]);
    let bucket = json!({"name": "logs", "policy": "{}", "tagging": {"tagSet": [{"key": "team", "value": "a"}]}});
    let head = json!({"apiVersion": "s3.services.k8s.aws/v1alpha1", "kind": "Bucket", "metadata": {"name": "logs"}});
    let stored = t.apply(merged(head, json!({"spec": bucket})));
    others.iter().for_each(|chart| t.subscribe_chart(chart, spec.clone()));

    t.amend_chart(&s3[0], json!({"version": null}));

    s3.last().into_iter().chain(&others).for_each(|chart| drop(t.runs_chart(chart)));
    assert_eq!(t.cluster.api.read(&t.name, &stored)["spec"], stored["spec"]);
    let account = t.get(SERVICE_ACCOUNT, "ack-s3-controller");
    assert!(
        account["metadata"]["annotations"]["eks.amazonaws.com/role-arn"]
            .text()
            .ends_with("/ack-s3-chart")
    );
    assert!(t.get(DEPLOYMENT, "s3-chart").container()["env"].to_string().contains("us-east-1"));
    assert!(
        ["fieldexports", "iamroleselectors"]
            .iter()
            .all(|it| t.get(CRD, &format!("{it}.services.k8s.aws")).exists())
    );
    t.kubectl("delete bucket logs").run();
    purge(&t);
}

#[test]
#[ignore = "needs real pods and KEELSON_TEST_DATA"]
fn the_load_balancer_chart_keeps_its_ca_across_an_upgrade() {
    let t = Test::with_pods();
    let [old, new] = ["3.4.3", "3.5.0"].map(|it| Chart::real("aws-load-balancer-controller", it));
    let probe = json!({"httpGet": {"port": 8081}, "initialDelaySeconds": 0});
    // Its webhook for Services would be called for other tests' too.
    let values = json!({
        "clusterName": "test", "keepTLSSecret": true,
        "replicaCount": 1, "enableServiceMutatorWebhook": false,
        "livenessProbe": probe, "readinessProbe": probe,
    });
    offer(&t, &[&old, &new], &values);
    t.subscribe_chart(&old, json!({"version": old.version, "config": {"values": values}}));
    t.runs_chart(&old);
    let authority = || {
        t.get(WEBHOOKS, "aws-load-balancer-webhook")["webhooks"][0]["clientConfig"]["caBundle"]
            .take()
    };
    let first = authority();

    t.amend_chart(&old, json!({"version": null}));

    t.runs_chart(&new);
    assert!(first.exists() && authority() == first);
    assert_eq!(t.get(SECRET, "aws-load-balancer-tls")["data"]["ca.crt"], first);
    t.delete(SUBSCRIPTION, &old.name);
    t.gone(SUBSCRIPTION, &old.name);
}

#[test]
#[ignore = "needs real pods and KEELSON_TEST_DATA"]
fn chaos_mesh_which_renders_differently_each_time_causes_no_write_after_a_restart() {
    let (t, chart) = (Test::with_pods(), Chart::real("chaos-mesh", "2.8.3"));
    // Its daemon would reach into the machine.
    let values = json!({
        "chaosDaemon": {"nodeSelector": {"none": "here"}}, "controllerManager": {"replicaCount": 1},
        "dashboard": {"create": false}, "dnsServer": {"create": false},
    });
    offer(&t, &[&chart], &values);
    let patch = json!({"container": "chaos-mesh", "merge": {"command": ["/bin/controller"]}});
    t.subscribe_chart(&chart, json!({"config": {"values": values, "patches": [patch]}}));
    t.runs_chart(&chart);
    let (olm, earlier) = (t.cluster.namespace("olm"), t.cluster.writes().len());
    let pod = olm.find(POD, |pod| pod.is("Ready"));

    olm.delete(POD, pod.name());
    olm.gone(POD, pod.name());
    // By the second repair, the new controller has been through all of the chart's objects.
    for _ in 0..2 {
        t.delete(SERVICE, "chaos-daemon");
        t.wait(SERVICE, "chaos-daemon", Object::exists);
    }
    t.find(EVENT, |event| event["reason"] == "DriftRepaired");

    let mut writes = t.cluster.writes().split_off(earlier);
    writes.retain(|it| {
        it.name.contains("chaos") && it.resource != "events" && it.group != "operators.coreos.com"
    });
    assert_eq!(
        Vec::from_iter(writes.iter().map(|it| (&*it.resource, &*it.name))),
        [("services", "chaos-daemon"); 2]
    );
    t.delete(SUBSCRIPTION, &chart.name);
    t.gone(SUBSCRIPTION, &chart.name);
}
