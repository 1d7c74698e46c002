//! Helm charts, rendered by the `helm` in the controller's image.

mod real_data;

use crate::support::*;

#[test]
#[ignore = "needs real pods"]
fn hooks_really_run_and_one_that_exits_badly_fails_its_version() {
    let t = Test::with_pods();
    let job = r#"
apiVersion: batch/v1
kind: Job
metadata: {name: check, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: check
          image: registry.example/stand-in:1
          command: [/bin/busybox, test, "{{ .Chart.Version }}", "!=", "1.1.0"]
"#;
    let [good, bad] = ["1.0.0", "1.1.0"]
        .map(|it| Chart::new(&t.unique("app"), it, &[("templates/job.yaml", job)]));
    t.offer_charts(&[&good]);
    t.subscribe_chart(&good, json!({}));
    t.runs_chart(&good);
    assert!(t.get(JOB, "check").is("Complete"));

    t.push_chart(&bad);

    t.wait(SUBSCRIPTION, &good.name, |it| it.condition("UpgradeHeld")["reason"] == "FailedBefore");
    t.runs_chart(&good);
}
