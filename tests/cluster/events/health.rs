//! The manual's health checks for Argo CD and Flux, on real Subscriptions.

use super::*;
use crate::safety::Careful;

/// The first YAML block under this heading of the manual.
fn snippet(heading: &str) -> Value {
    let manual = read(project("docs/gitops.md"));
    let (_, section) = manual.split_once(&format!("### {heading}\n")).expect("it has the heading");
    let (_, block) = section.split_once("```yaml\n").expect("it has a snippet");
    yaml(block.split_once("```").expect("the snippet ends").0).remove(0)
}

fn as_lua(value: &Value) -> String {
    let table = |fields: Vec<String>| format!("{{{}}}", fields.join(","));
    let quoted = |text: &str| {
        format!("'{}'", String::from_iter(text.bytes().map(|byte| format!("\\{byte:03}"))))
    };
    match value {
        Value::Null => "nil".into(),
        Value::String(text) => quoted(text),
        Value::Array(items) => table(items.iter().map(as_lua).collect()),
        Value::Object(map) => table(
            map.iter().map(|(key, value)| format!("[{}]={}", quoted(key), as_lua(value))).collect(),
        ),
        other => other.to_string(),
    }
}

/// The status and the message. As in Argo CD, the script has no string library.
fn argo(subscription: &Value) -> (String, String) {
    let key = "resource.customizations.health.operators.coreos.com_Subscription";
    let program = format!(
        "local globals = {{obj = {}, pairs = pairs, ipairs = ipairs}}
         local health = assert(load({}, 'check', 't', globals))()
         io.write(health.status, ' ', health.message)",
        as_lua(subscription),
        as_lua(&snippet("Argo CD")["data"][key]),
    );
    let answer = Command::new("lua").arg("-").run_with(&program);
    let (status, message) = answer.split_once(' ').expect("it gives both");
    (status.into(), message.into())
}

/// The steps that Flux takes: the generation, then `failed`, then `current`.
fn flux(subscription: &Value) -> &'static str {
    let check = &snippet("Flux")["spec"]["healthCheckExprs"][0];
    assert!(["apiVersion", "kind"].iter().all(|field| check[field] == subscription[field]));
    // Without a status the expressions have no value, and Flux goes on waiting.
    if subscription["status"]["observedGeneration"] != subscription["metadata"]["generation"] {
        return "InProgress";
    }
    let environment = std::sync::Arc::new(cel::Env::stdlib());
    let mut context = cel::Context::with_env(environment.clone());
    context.add_variable("status", &subscription["status"]).expect("JSON is a value");
    let holds = |name: &str| {
        let program = environment.compile(check[name].text()).expect("it is CEL");
        program.execute(&context).expect("it has a value") == cel::Value::Bool(true)
    };
    match (holds("failed"), holds("current")) {
        (true, _) => "Failed",
        (_, true) => "Current",
        _ => "InProgress",
    }
}

#[track_caller]
fn assert_health(subscription: &Value, in_argo: &str, in_flux: &str) {
    let judged = (argo(subscription).0, flux(subscription));
    assert_eq!(judged, (in_argo.into(), in_flux), "{}", subscription["status"]);
}

#[test]
#[ignore = "needs a cluster and lua"]
fn both_checks_follow_a_subscription_through_its_states() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    let ready_for = |reason| t.shows(&v1, "Ready", reason);
    t.hold_pods(&[&v1]);

    let unseen = t.subscribe(&v1, json!({"installPlanApproval": "Manual"}));
    assert_health(&unseen, "Progressing", "InProgress");
    assert_health(&ready_for("CatalogNotFound"), "Progressing", "InProgress");
    t.offer(&[&v1]);
    let asking = ready_for("RequiresApproval");
    assert_health(&asking, "Suspended", "InProgress");
    assert_eq!(argo(&asking).1, asking.condition("Ready")["message"]);
    t.approve(&v1);
    assert_health(&ready_for("InstallWaiting"), "Progressing", "InProgress");
    t.hold_pods(&[]);
    t.crash_pods(&[&v2]);
    assert_health(&t.installed(&v1), "Healthy", "Current");

    t.offer(&[&v1, &v2]);
    assert_health(&t.shows(&v1, "InstallPlanPending", "RequiresApproval"), "Healthy", "Current");
    let outdated = t.amend(&v1, json!({"version": "1.1.0"}));
    assert!(outdated.is("Ready"));
    assert_health(&outdated, "Progressing", "InProgress");
    t.amend(&v1, json!({"installPlanApproval": "Automatic"}));
    t.wait(DEPLOYMENT, &v1.package, |it| it.container()["image"] == v2.images()[0]);
    t.upgrade_policy(&v1, json!({"timeout": "1s"}));
    t.wait(SUBSCRIPTION, &v1.package, |it| it.is("InstallPlanFailed"));
    t.upgrade_policy(&v1, json!({"timeout": null}));
    assert_health(&ready_for("VersionNotReached"), "Degraded", "Failed");

    t.amend(&v1, json!({"version": null}));
    assert_health(&t.settled(&v1), "Healthy", "Current");
    t.amend(&v1, json!({"preset": "nosuch"}));
    assert_health(&ready_for("PresetNotFound"), "Degraded", "Failed");
    t.amend(&v1, json!({"preset": null}));
    t.settled(&v1);
    t.crash_pods(&[&v1]);
    assert_health(&ready_for("ComponentUnhealthy"), "Degraded", "Failed");
}
