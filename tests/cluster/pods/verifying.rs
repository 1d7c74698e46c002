//! A version of the sample operator that is ready, and fails its objects.

use crate::safety::{Careful, history};
use crate::support::*;
use crate::verifying::verdict;

#[test]
#[ignore = "needs real pods"]
fn a_ready_version_that_fails_its_objects_is_held_and_then_rolled_back_and_a_good_one_passes() {
    let t = Test::with_pods();
    let group = format!("{}.example.com", t.id);
    let book = t.crd("Phrasebook").field("old", "integer").reporting();
    let book = book.edit(|crd| crd["spec"]["versions"][0]["subresources"] = json!({"status": {}}));
    let narrower = book.edit(|crd| {
        let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        schema["properties"]["spec"]["properties"] = json!({"size": {"type": "integer"}});
    });
    let sample = Bundle::sample("phrasebook", "1.0.0").csv();
    let sample = sample["spec"]["install"]["spec"]["deployments"][0].container();
    let running = |bundle: Bundle, flags: &[&str]| {
        let args = [&["phrasebook", "--group", &group, "--namespaces", &t.name], flags].concat();
        bundle.container(json!({"image": sample["image"], "args": args, "readinessProbe": sample["readinessProbe"]}))
    };
    let v1 = t.bundle("app", "1.0.0").owns(book.clone());
    let v1 =
        running(v1.permits(json!({"apiGroups": [group], "resources": ["*"], "verbs": ["*"]})), &[]);
    let v2 = running(v1.next("1.1.0").owns(narrower.versions(&["v1", "v2"])), &["--fail-objects"]);
    let (v3, name) = (running(v2.next("1.2.0"), &[]), &v1.package);
    t.install(&v1);
    t.apply(book.object("a", json!({"size": 1})));
    t.wait(book.kind(), "a", |it| it.is("Ready"));
    t.upgrade_policy(&v1, json!({"verify": {"for": "8s"}}));

    t.offer(&[&v1, &v2, &v3]);

    assert!(verdict(&t, name, "1.1.0", "Regressed").says(&["no phrase can be read"]));
    t.wait(SUBSCRIPTION, name, |it| {
        it.ready() && it.condition("UpgradeHeld")["reason"] == "Regressed"
    });
    let crd = t.get(CRD, book.name());
    assert!(
        crd["status"]["storedVersions"] == json!(["v1"])
            && crd["spec"].to_string().contains(r#""old""#)
    );

    t.upgrade_policy(&v1, json!({"verify": {"onRegression": "Rollback"}}));
    assert_eq!(history(&t.settled(&v1))[2..], ["Regressed 1.1.0", "RolledBack 1.0.0"]);
    t.wait(book.kind(), "a", |it| it.is("Ready"));

    // By this rule one object is broken before the good version comes.
    let refuses = json!({"verify": {"healthy": [{"kind": "Phrasebook", "expression": "self.spec.size > 0 && self.status.conditions[0].status == 'True'"}]}});
    t.upgrade_policy(&v1, refuses);
    t.apply(book.object("broken", json!({"size": 0})));
    t.approve(&v3);
    assert_eq!(verdict(&t, name, "1.2.0", "Verified")["status"]["verification"]["watched"], 1);
    t.wait(CRD, book.name(), |it| it["status"]["storedVersions"] == json!(["v2"]));
}

#[test]
#[ignore = "needs real pods"]
fn a_charts_test_and_a_job_from_a_cron_job_really_run() {
    let t = Test::with_pods();
    let pod = |last: &str| {
        let container = json!({"name": "check", "image": "registry.example/stand-in:1", "command": ["/bin/busybox", "test", last, "!=", "1.2.0"]});
        json!({"restartPolicy": "Never", "containers": [container]})
    };
    let metadata = json!({"name": "test", "annotations": {"helm.sh/hook": "test"}});
    let test = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod("{{ .Chart.Version }}")}).to_string();
    let [v1, v2, v3] = ["1.0.0", "1.1.0", "1.2.0"]
        .map(|it| Chart::new(&t.unique("app"), it, &[("templates/test.yaml", &test)]));
    let spec = json!({"schedule": "@yearly", "suspend": true, "jobTemplate": {"spec": {"template": {"spec": pod("0")}}}});
    t.apply(json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "smoke"}, "spec": spec}));
    t.offer_charts(&[&v1]);
    t.subscribe_chart(
        &v1,
        json!({"upgrade": {"verify": {"for": "1s", "chartTests": true, "cronJob": "smoke"}}}),
    );
    t.runs_chart(&v1);

    [&v2, &v3].into_iter().for_each(|chart| t.push_chart(chart));

    let events = ["Upgraded 1.1.0", "Verified 1.1.0", "Upgraded 1.2.0", "Regressed 1.2.0"];
    assert_eq!(history(&verdict(&t, &v1.name, "1.2.0", "Regressed"))[1..], events);
    assert_eq!(t.get(POD, "test").phase(), "Failed");
    assert!(t.list(JOB).iter().all(|job| job.is("Complete")) && t.list(JOB).len() == 1);
}
