//! What deleting a Subscription does.

use super::*;

const WEBHOOKS: Kind =
    Kind::global("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations");

fn with_finalizer(object: Value) -> Value {
    merged(object, json!({"metadata": {"finalizers": ["example.com/cleanup"]}}))
}

fn install_with(t: &Namespace, bundle: &Bundle, policy: &str) {
    t.subscribe(bundle, json!({"deletionPolicy": policy}));
    t.installed(bundle);
}

/// An operator under the Purge policy, with two custom resources.
fn purgeable(t: &Test) -> (Bundle, Crd) {
    let widget = t.crd("Widget");
    let app = t.bundle("app", "1.0.0").owns(widget.clone());
    t.offer(&[&app]);
    install_with(t, &app, "Purge");
    t.apply(with_finalizer(widget.object("a", json!({}))));
    t.apply(widget.object("b", json!({})));
    (app, widget)
}

fn is_untouched(t: &Namespace, widget: &Crd) -> bool {
    let objects = t.list(widget.kind());
    objects.len() == 2 && objects.iter().all(|it| !it["metadata"]["deletionTimestamp"].exists())
}

#[test]
#[ignore = "needs a cluster"]
fn an_uninstall_removes_the_operator_keeps_its_data_and_takes_dependencies_that_nobody_needs() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let [own, shared] = ["own", "shared"].map(|name| t.bundle(name, "1.0.0"));
    let other = t.bundle("other", "1.0.0").depends_on(&shared, ">=1.0.0");
    let app = t
        .bundle("app", "1.0.0")
        .owns(widget.clone())
        .depends_on(&own, ">=1.0.0")
        .depends_on(&shared, ">=1.0.0");
    let app = app.permits_everywhere(rule("", "nodes", &["get"])).spec(json!({"webhookdefinitions": [{
        "type": "ValidatingAdmissionWebhook",
        "generateName": format!("{}.example.com", t.id),
        "deploymentName": app.package,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "rules": [{"apiGroups": [widget.0["spec"]["group"]], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["widgets"]}],
    }]}));
    t.offer(&[&app, &own, &shared, &other]);
    install_with(&t, &app, "Uninstall");
    install_with(&t, &other, "Orphan");
    let data = t.apply(with_finalizer(widget.object("a", json!({}))));
    let kinds = [
        DEPLOYMENT,
        SERVICE,
        SERVICE_ACCOUNT,
        ROLE,
        ROLE_BINDING,
        CLUSTER_ROLE,
        CLUSTER_ROLE_BINDING,
        WEBHOOKS,
    ];
    let owned = |kind| t.select(kind, &format!("olm.owner={}", app.name)).len();
    assert!(kinds.into_iter().all(|kind| owned(kind) > 0));

    t.delete(SUBSCRIPTION, &app.package);

    t.gone(SUBSCRIPTION, &app.package);
    assert_eq!(kinds.map(owned), [0; 8]);
    t.gone(CSV, &app.name);
    t.gone(DEPLOYMENT, &own.package);
    until("two Subscriptions to be left", || t.list(SUBSCRIPTION).len() == 2);
    assert!(t.get(DEPLOYMENT, &shared.package).runs(&shared));
    assert_eq!(t.get(widget.kind(), "a"), data);
    t.patch(widget.kind(), "a", json!({"metadata": {"finalizers": null}}));
}

#[test]
#[ignore = "needs a cluster"]
fn a_provider_is_not_uninstalled_from_under_an_operator_that_needs_it() {
    let t = Test::new();
    let provider = t.bundle("provider", "1.0.0");
    let user = t.bundle("user", "1.0.0").depends_on(&provider, ">=1.0.0");
    t.offer(&[&provider, &user]);
    install_with(&t, &provider, "Uninstall");
    install_with(&t, &user, "Uninstall");

    t.delete(SUBSCRIPTION, &provider.package);

    assert!(t.shows(&provider, "Ready", "StillRequired").says(&[&user.name]));
    assert!(t.get(DEPLOYMENT, &provider.package).runs(&provider));
    t.delete(SUBSCRIPTION, &user.package);
    t.gone(SUBSCRIPTION, &provider.package);
    t.gone(DEPLOYMENT, &provider.package);
}

#[test]
#[ignore = "needs a cluster"]
fn a_purge_counts_asks_and_then_deletes_the_data_while_its_operator_runs() {
    let t = Test::new();
    let (app, widget) = purgeable(&t);

    t.delete(SUBSCRIPTION, &app.package);

    let asking = t.shows(&app, "Ready", "PurgeNeedsConfirmation").messages();
    assert_mentions(&asking, &["2 custom resources", widget.name()]);
    assert_eq!(t.get(SUBSCRIPTION, &app.package)["status"]["purge"]["resources"], 2);
    assert!(is_untouched(&t, &widget));
    let (_, command) = asking.split_once("kubectl ").expect("it gives the command");
    let (command, _) = command.split_once(". To keep").expect("it gives the way out");
    t.kubectl(command).run();

    t.gone(widget.kind(), "b");
    t.reports(&app, &["Waiting for 1 ", &format!("{}/a, held by finalizer", t.name)]);
    assert!(!t.get(SUBSCRIPTION, &app.package)["status"]["purge"].exists());
    assert!(t.get(DEPLOYMENT, &app.package).runs(&app));
    t.patch(widget.kind(), "a", json!({"metadata": {"finalizers": null}}));
    t.gone(SUBSCRIPTION, &app.package);
    t.gone(CRD, widget.name());
    t.gone(DEPLOYMENT, &app.package);
}

#[test]
#[ignore = "needs a cluster"]
fn a_purge_takes_crds_of_earlier_versions_and_leaves_those_that_another_install_uses() {
    let t = Test::new();
    let (shared, retired) = (t.crd("Widget"), t.crd("Gadget"));
    let base = t.bundle("app", "1.0.0").owns(shared.clone());
    let (v1, v2) = (base.owns(retired.clone()), base.next("1.1.0"));
    let there = t.namespace("there");
    there.operator_group(&[&there.name]);
    there.install(&v2);
    let data = there.apply(shared.object("a", json!({})));
    t.offer(&[&v1, &v2]);
    t.subscribe(&v1, json!({"startingCSV": v1.name, "deletionPolicy": "Purge"}));
    t.settled(&v2);

    t.delete(SUBSCRIPTION, &v1.package);

    t.gone(SUBSCRIPTION, &v1.package);
    t.gone(CRD, retired.name());
    assert_eq!(there.get(shared.kind(), "a"), data);
}

#[test]
#[ignore = "needs a cluster"]
fn a_purge_by_mistake_deletes_nothing_and_a_new_subscription_adopts_the_install() {
    let t = Test::new();
    let (app, widget) = purgeable(&t);
    let pod = t.find(POD, Object::exists);
    let in_git = json!({"metadata": {"annotations": {"keelson.dev/confirm-purge": "true"}}});
    t.patch(SUBSCRIPTION, &app.package, in_git);
    t.delete(SUBSCRIPTION, &app.package);
    t.shows(&app, "Ready", "PurgeNeedsConfirmation");

    let renamed = t.subscription(&app, json!({"deletionPolicy": "Purge"}));
    t.apply(merged(renamed, json!({"metadata": {"name": "renamed"}})));

    t.gone(SUBSCRIPTION, &app.package);
    t.wait(SUBSCRIPTION, "renamed", Object::ready);
    assert!(is_untouched(&t, &widget));
    assert_eq!(t.get(POD, pod.name()).uid(), pod.uid());
    t.patch(widget.kind(), "a", json!({"metadata": {"finalizers": null}}));
}

#[test]
#[ignore = "needs a cluster"]
fn a_purge_that_goes_with_its_namespace_deletes_no_custom_resource() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let app = t.bundle("app", "1.0.0").owns(widget.clone());
    let home = t.namespace("home");
    home.operator_group(&[&t.name]);
    home.offer(&[&app]);
    install_with(&home, &app, "Purge");
    for name in ["a", "b"] {
        t.apply(widget.object(name, json!({})));
    }

    t.delete(NAMESPACE, &home.name);

    t.gone(NAMESPACE, &home.name);
    assert!(is_untouched(&t, &widget));
}

#[test]
#[ignore = "needs a cluster"]
fn a_purge_token_does_not_cover_what_was_created_after_it_was_shown() {
    let t = Test::new();
    let (app, widget) = purgeable(&t);
    t.delete(SUBSCRIPTION, &app.package);
    let asking = t.shows(&app, "Ready", "PurgeNeedsConfirmation").messages();
    let (_, command) = asking.split_once("kubectl ").expect("it gives the command");
    let (command, _) = command.split_once(". To keep").expect("it gives the way out");
    let shown = jiff::Timestamp::now().as_second();
    until("the next second", || jiff::Timestamp::now().as_second() > shown);
    let late = t.apply(widget.object("late", json!({})));

    t.kubectl(command).run();

    t.gone(widget.kind(), "b");
    t.patch(widget.kind(), "a", json!({"metadata": {"finalizers": null}}));
    t.reports(&app, &["would delete 1 custom resource "]);
    assert_eq!(t.get(widget.kind(), "late"), late);
}

#[test]
#[ignore = "needs a cluster"]
fn a_dependency_goes_although_another_namespace_needs_its_own_copy() {
    let t = Test::new();
    let library = t.bundle("library", "1.0.0");
    let app = t.bundle("app", "1.0.0").depends_on(&library, ">=1.0.0");
    let there = t.namespace("there");
    there.operator_group(&[&there.name]);
    for place in [&*t, &there] {
        place.offer(&[&library, &app]);
        install_with(place, &app, "Uninstall");
    }

    t.delete(SUBSCRIPTION, &app.package);

    t.gone(CSV, &library.name);
    there.succeeded(&library);
}

#[test]
#[ignore = "needs a cluster"]
fn changing_the_package_warns_that_the_old_operator_runs_on() {
    let t = Test::new();
    let (old, new) = (t.bundle("old", "1.0.0"), t.bundle("new", "1.0.0"));
    t.offer(&[&old, &new]);
    t.subscribe(&old, json!({}));
    t.installed(&old);

    t.amend(&old, json!({"name": new.package}));

    let warning = t.find(EVENT, |it| it["reason"] == "OperatorOrphaned");
    assert_mentions(&warning.to_string(), &[&old.name]);
    t.succeeded(&new);
    assert!(t.get(DEPLOYMENT, &old.package).runs(&old));
}
