//! The controller's own pod.

use crate::support::*;

#[test]
#[ignore = "needs real pods"]
fn the_controller_runs_restricted_and_read_only_under_its_own_account() {
    let t = Test::with_pods();
    let pod = t
        .cluster
        .namespace("olm")
        .find(POD, |pod| pod.is("Ready") && !pod["metadata"]["deletionTimestamp"].exists());
    let container = &pod["spec"]["containers"][0];

    assert_eq!(pod["spec"]["serviceAccountName"], "keelson");
    assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
    assert_eq!(container["livenessProbe"]["httpGet"]["path"], "/healthz");
    assert_eq!(container["readinessProbe"]["httpGet"]["path"], "/readyz");
    assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0);

    let restricted = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    t.patch(NAMESPACE, &t.name, json!({"metadata": {"labels": restricted}}));
    t.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "keelson"}}));
    let admit = |spec: Value| {
        let copy =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "copy"}, "spec": spec});
        t.cluster.api.send("POST", &format!("{}?dryRun=All", POD.path(&t.name)), &copy)
    };
    let as_root = merged(pod["spec"].clone(), json!({"securityContext": {"runAsUser": 0}}));
    until("the policy to be in force", || {
        admit(as_root.clone()).is_err_and(|refusal| refusal.contains("violates PodSecurity"))
    });
    eventually("the pod to be admitted", || admit(pod["spec"].clone()));
}
