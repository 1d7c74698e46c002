//! An API that moves to another package, and an operator that does.

use super::*;

#[test]
#[ignore = "needs a cluster"]
fn a_crd_changes_hands_in_one_plan_and_goes_back_in_one() {
    let t = Test::new();
    let (widget, giver, taker) =
        (t.crd("Widget"), t.bundle("giver", "1.0.0"), t.bundle("taker", "1.0.0"));
    let (needy, owning) =
        (giver.next("2.0.0").requires(&widget), taker.next("2.0.0").owns(widget.clone()));
    let giver = giver.owns(widget.clone());
    t.offer(&[&giver, &taker]);
    for bundle in [&giver, &taker] {
        t.subscribe(bundle, json!({}));
        t.installed(bundle);
    }
    let stored = t.apply(widget.object("precious", json!({"size": 3})));

    t.offer(&[&giver, &taker, &needy, &owning]);

    for bundle in [&needy, &owning] {
        t.installed(bundle);
    }
    assert_eq!(t.plan(&needy, "Complete").name(), t.plan(&owning, "Complete").name());
    t.cluster.keelson().args(["rollback", &giver.package, "-n", &t.name]).run();
    for (old, new) in [(&giver, &needy), (&taker, &owning)] {
        t.installed(old);
        t.gone(CSV, &new.name);
    }
    assert_eq!(t.get(widget.kind(), "precious"), stored);
}

#[test]
#[ignore = "needs a cluster"]
fn a_subscription_that_names_a_renamed_package_upgrades_and_keeps_its_history() {
    let t = Test::new();
    let old = t.bundle("old", "1.0.0").owns(t.crd("Widget"));
    let new = t.bundle("new", "2.0.0").owns(t.crd("Widget")).spec(json!({"replaces": old.name}));
    t.install(&old);
    t.offer(&[&old, &new]);

    t.amend(&old, json!({"name": new.package}));

    let is_upgraded = |it: &Value| it.ready() && it["status"]["installedCSV"] == new.name;
    let history = t.wait(SUBSCRIPTION, &old.package, is_upgraded)["status"]["history"].take();
    assert_eq!(
        Vec::from_iter(history.items().iter().map(|it| it["event"].text())),
        ["Installed", "Reconfigured", "Upgraded"]
    );
    t.gone(DEPLOYMENT, &old.package);
}

#[test]
#[ignore = "needs a cluster"]
fn a_short_name_that_kubernetes_refuses_to_add_holds_up_no_version() {
    let t = Test::new();
    let named =
        Crd(merged(t.crd("Widget").0, json!({"spec": {"names": {"shortNames": ["widget"]}}})));
    let v1 = t.bundle("app", "1.0.0").owns(t.crd("Widget"));
    let v2 = v1.next("1.1.0").owns(named.clone());
    t.install(&v1);

    t.offer(&[&v1, &v2]);

    t.wait(CRD, named.name(), |it| it.condition("NamesAccepted")["status"] == "False");
    t.amend(&v2, json!({"upgrade": {"timeout": "11m"}}));
    t.installed(&v2);
}
