//! What others set on purpose stays, by Kubernetes' own record of who wrote what.

use super::*;
use crate::compatibility::webhook;

const WEBHOOKS: Kind =
    Kind::global("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations");

#[test]
#[ignore = "needs a cluster"]
fn a_password_stays_however_it_was_set_through_repair_upgrade_and_uninstall() {
    let t = Test::new();
    let secret = |data: Value| object("v1", "Secret", "login", json!({"stringData": data}));
    let defaults =
        |mode| secret(json!({"patched": "changeme", "applied": "changeme", "mode": mode}));
    let v1 = t.bundle("app", "1.0.0").ships(defaults("1"));
    let v2 = v1.next("1.1.0").ships(defaults("2"));
    let expected = json!({"patched": "bWluZQ==", "applied": "bWluZQ==", "mode": "Mg=="});
    t.install(&v1);

    t.patch(SECRET, "login", json!({"stringData": {"patched": "mine"}}));
    t.apply(secret(json!({"applied": "mine"})));
    let csv = t.get(CSV, &v1.name);
    t.delete(CSV, &v1.name);
    t.wait(CSV, &v1.name, |it| it.uid() != csv.uid());
    t.offer(&[&v1, &v2]);

    t.settled(&v2);
    assert_eq!(t.get(SECRET, "login")["data"], expected);
    t.amend(&v2, json!({"deletionPolicy": "Uninstall"}));
    t.wait(SUBSCRIPTION, &v2.package, |it| it["metadata"]["finalizers"].exists());
    t.delete(SUBSCRIPTION, &v2.package);
    t.gone(SUBSCRIPTION, &v2.package);
    t.find(EVENT, |it| it["reason"] == "LetGo");
    assert_eq!(t.get(SECRET, "login")["data"], expected);
}

#[test]
#[ignore = "needs a cluster"]
fn replicas_set_through_scale_and_a_platforms_term_in_a_selector_stay() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let v1 = t.bundle("app", "1.0.0").owns(widget.clone()).deployment(json!({"replicas": 1}));
    let v1 = v1
        .spec(json!({"webhookdefinitions": [webhook("ValidatingAdmissionWebhook", &v1, &widget)]}));
    let v2 = v1.next("1.1.0");
    t.install(&v1);
    let hooks = t.select(WEBHOOKS, &format!("olm.owner={}", v1.name)).remove(0);
    let term =
        json!({"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]});
    let selector = merged(
        hooks["webhooks"][0]["namespaceSelector"].clone(),
        json!({"matchExpressions": [term]}),
    );
    let edited = merged(hooks["webhooks"][0].clone(), json!({"namespaceSelector": selector}));
    let states = t.record(WEBHOOKS);

    t.kubectl(&format!("scale deployment/{} --replicas 2", v1.package)).run();
    let since = t.patch(WEBHOOKS, hooks.name(), json!({"webhooks": [edited]})).revision();
    t.offer(&[&v1, &v2]);

    t.settled(&v2);
    assert_eq!(t.get(DEPLOYMENT, &v1.package)["spec"]["replicas"], 2);
    let mut later = states.through(&t.get(WEBHOOKS, hooks.name()));
    later.retain(|it| it.name() == hooks.name() && it.revision() >= since);
    assert!(later.iter().all(|it| it["webhooks"][0]["namespaceSelector"] == selector));
}

#[test]
#[ignore = "needs a cluster"]
fn an_operator_may_point_a_crd_at_itself_where_its_bundle_gives_no_ca() {
    let t = Test::new();
    let pointing = |namespace: &str| {
        let client = json!({"service": {"namespace": namespace, "name": "own"}});
        let hook = json!({"conversionReviewVersions": ["v1"], "clientConfig": client});
        json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": hook}}})
    };
    let widget = Crd(merged(t.crd("Widget").0, pointing("system")));
    let v1 = t.bundle("app", "1.0.0").owns(widget.clone());
    let v2 = v1.next("1.1.0").owns(widget.field("colour", "string"));
    t.install(&v1);

    let conversion = t.patch(CRD, widget.name(), pointing(&t.name))["spec"]["conversion"].take();
    t.offer(&[&v1, &v2]);

    assert!(!t.settled(&v2).is("Warning"));
    assert_eq!(t.get(CRD, widget.name())["spec"]["conversion"], conversion);
}

#[test]
#[ignore = "needs a cluster"]
fn a_rejection_that_races_with_an_approval_either_stops_the_plan_or_fails() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    let plan = t.waiting_upgrade(&v1, &v2);

    let rejection = std::thread::scope(|scope| {
        let rejection = scope
            .spawn(|| t.cluster.keelson().args(["reject", "-n", &t.name, plan.name()]).attempt());
        t.patch(PLAN, plan.name(), json!({"spec": {"approved": true}}));
        rejection.join().unwrap()
    });

    match rejection {
        Ok(_) => assert_eq!(
            history(&t.shows(&v1, "UpgradeHeld", "Rejected")),
            ["Installed 1.0.0", "Rejected 1.1.0"]
        ),
        Err(_) => drop(t.settled(&v2)),
    }
}

#[test]
#[ignore = "needs a cluster"]
fn status_fails_for_a_healthy_operator_whose_channel_is_mistyped() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0");
    t.install(&app);

    t.amend(&app, json!({"channel": "stabel"}));

    assert!(t.shows(&app, "UpgradeHeld", "ConstraintsNotSatisfiable").ready());
    let said = t.cluster.keelson().args(["status", "-n", &t.name, &app.package]).attempt();
    assert_mentions(&said.expect_err("it gets no upgrades"), &["no upgrades"]);
}
