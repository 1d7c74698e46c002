//! The example that runs the stream in a cluster.

use super::*;

/// The container's arguments, with the receiver's URL and with each volume in a part of `folder`.
fn arguments(pod: &Value, folder: &Folder, receiver: &Receiver) -> Vec<String> {
    let container = &pod["spec"]["containers"][0];
    let volume_at = |path: &str| {
        let mut mounts = container["volumeMounts"].items().iter();
        let mount =
            mounts.find(|it| path.starts_with(it["mountPath"].text())).expect("it is mounted");
        let mut volumes = pod["spec"]["volumes"].items().iter();
        volumes.find(|it| it["name"] == mount["name"]).expect("it has that volume")
    };
    let local = |argument: &Value| match argument.text().split_once('=') {
        Some(("--post", _)) => format!("--post={}", receiver.url),
        Some(("--hmac-key-file", path)) => {
            assert!(volume_at(path)["secret"].exists());
            format!("--hmac-key-file={}", folder.write("key", KEY).display())
        }
        Some(("--checkpoint", path)) => {
            assert_eq!(volume_at(path)["persistentVolumeClaim"]["claimName"], "checkpoint");
            format!("--checkpoint={}", folder.path("checkpoint").display())
        }
        _ => argument.text().into(),
    };
    container["args"].items().iter().map(local).collect()
}

#[test]
#[ignore = "needs a cluster"]
fn the_example_is_admitted_and_its_account_may_do_all_that_the_stream_needs_and_no_more() {
    let (t, folder) = (Test::new(), Folder::new());
    let home = t.cluster.namespace(&t.unique("events"));
    let manifest =
        read(project("examples/events/stream.yaml")).replace("keelson-events", &home.name);
    home.kubectl("apply --validate=strict --warnings-as-errors -f -").run_with(&manifest);
    // No controller runs here that would take this finalizer off.
    home.patch(VOLUME_CLAIM, "checkpoint", json!({"metadata": {"finalizers": null}}));
    let pod = home.find(POD, |_| true);
    let account = home.account(pod["spec"]["serviceAccountName"].text());
    let may =
        |right: &str| t.kubectl(&format!("auth can-i {right} --as {}", account.name)).attempt();
    eventually("the binding to count", || may("watch events"));
    let receiver = Receiver::start(|_| 200);
    let mut command = account.keelson();
    command.args(arguments(&pod, &folder, &receiver));
    let app = t.bundle("app", "1.0.0");

    let mut first = Running::watching(&mut command);
    t.offer(&[&app]);
    t.subscribe(&app, json!({"installPlanApproval": "Manual"}));
    receiver.up_to(&format!("approval-needed {}", t.plan(&app, "RequiresApproval").name()));
    assert_eq!(first.terminate(), Some(0));
    t.approve(&app);
    t.installed(&app);
    let _second = Running::watching(&mut command);
    receiver.up_to(&format!("installed {}", app.package));
    t.delete(DEPLOYMENT, &app.package);

    let told = receiver.up_to(&format!("drift-repaired {}", app.package));
    let mut own = told.iter().filter(|it| it["data"]["package"] == app.package);
    assert!(own.any(|it| verb(it) == "drift-repaired" && object(it)["spec"].exists()));
    assert!(parse_json(&read(folder.path("checkpoint")))["cluster"].is_string());
    for right in ["list secrets", "patch installplans", "create subscriptions", "list namespaces"] {
        assert_mentions(&may(right).expect_err(right), &[":\nno"]);
    }
    home.kubectl("delete --wait=false -f -").run_with(&manifest);
}
