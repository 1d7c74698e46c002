//! A whole path at once, hazards, and undoing a change of config.

use super::*;
use crate::safety::Careful;

#[test]
#[ignore = "needs a cluster"]
fn a_path_of_several_versions_is_shown_and_approved_at_once_and_no_further() {
    let t = Test::new();
    let notes = json!({"links": [{"name": "Release notes", "url": "https://example.com/notes"}]});
    let v1 = t.bundle("app", "1.0.0").spec(notes);
    let v2 = v1.next("1.1.0");
    let v3 = v2.next("1.2.0").container(json!({"args": ["--fast"]}));
    let v2 = v2.permits(json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]}));
    let (v4, app) = (v3.next("1.3.0"), &v1.package);
    t.install(&v1);
    t.amend(&v1, json!({"installPlanApproval": "Manual"}));
    t.offer(&[&v1, &v2, &v3, &v4]);
    t.wait(SUBSCRIPTION, app, |it| it.is("InstallPlanPending"));
    t.wait(PACKAGE_MANIFEST, app, |it| it.to_string().contains(&v4.name));

    assert_eq!(data(&t, &format!("status {app}"))["beyond"]["versions"], 2);
    assert_mentions(
        &admin(&t, &format!("diff {app}")).run(),
        &["--to 1.3.0", "https://example.com/notes"],
    );
    let (shown, progress) = ending(&mut admin(&t, &format!("diff {app} --to 1.2.0")), 0);
    assert!(shown.find("--fast").zip(shown.find("sha256:")).is_some_and(|(a, b)| a < b), "{shown}");
    assert_mentions(&progress, &[&v2.name, &v3.name]);
    assert_mentions(&shown, &["list on secrets", &format!("on the way, in {}", v2.name)]);
    for absent in ["0.9.0", "1.1.5", "2.0.0"] {
        ending(&mut admin(&t, &format!("approve {app} --to {absent} --yes")), 1);
    }
    admin(&t, &format!("approve {app} --to 1.2.0 --dry-run")).run();
    assert!(!t.get(SUBSCRIPTION, app)["spec"]["upgrade"]["approve"].exists());

    admin(&t, &format!("approve {app} --to v1.2.0 --yes")).run();

    t.plan(&v4, "RequiresApproval");
    let subscription = t.installed(&v3);
    let approved = &subscription["spec"]["upgrade"]["approve"];
    assert_eq!(approved["digest"], subscription["status"]["history"][2]["digest"]);
    let older = admin(&t, &format!("show {app}@1.1.0")).run();
    assert_mentions(&older, &[&format!("{app} 1.1.0\n"), "Install modes"]);
    ending(&mut admin(&t, &format!("show {app}@7.0.0")), 1);
}

#[test]
#[ignore = "needs a cluster"]
fn every_object_of_a_hazard_is_listed_and_a_kind_of_hazard_is_accepted_at_once() {
    let t = Test::new();
    let crds = ["Widget", "Gadget"].map(|kind| t.crd(kind));
    let [widget, gadget] = crds.each_ref().map(|crd| crd.field("colour", "string"));
    let v1 = t.bundle("app", "1.0.0").owns(widget.clone()).owns(gadget.clone());
    let (v2, app) = (v1.next("1.1.0").owns(crds[0].clone()).owns(crds[1].clone()), &v1.package);
    t.install(&v1);
    let names = ["first", "second", "third", "fourth", "fifth"];
    names.iter().for_each(|name| drop(t.apply(widget.object(name, json!({"colour": "red"})))));
    t.apply(gadget.object("sole", json!({"colour": "red"})));
    t.namespace("unwatched").apply(widget.object("faraway", json!({"colour": "red"})));
    t.amend(&v1, json!({"upgrade": {"acceptHazards": ["data-loss:earlier@0.1.0"]}}));
    t.offer(&[&v1, &v2]);
    t.wait(SUBSCRIPTION, app, |it| it.condition("UpgradeHeld")["reason"] == "Hazard");

    let shown = admin(&t, &format!("diff {app}")).run();
    assert_mentions(&shown, &[&names[..], &["faraway"]].concat());
    let reading =
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]}]);
    let (shown, notes) =
        ending(&mut as_user(&t.user("tenant", reading), &format!("diff {app}")), 0);
    assert_mentions(&shown, &[&names[..], &["1 that"]].concat());
    assert!(!shown.contains("faraway") && notes.contains("not every"), "{shown}{notes}");
    ending(&mut admin(&t, &format!("accept {app} data-loss")), 2);
    ending(&mut admin(&t, &format!("accept {app} data-loss foreign-object --yes")), 1);
    on_terminal(&t, &format!("accept {app} data-loss"), "[y/N] ", String::new).unwrap_err();
    let accepted = || t.get(SUBSCRIPTION, app)["spec"]["upgrade"]["acceptHazards"].items().len();
    assert_eq!(accepted(), 1);

    let one = format!("data-loss:{}@1.1.0", gadget.name());
    assert_mentions(&admin(&t, &format!("accept {app} {one} --yes")).run(), &["sole"]);
    assert_eq!(accepted(), 2);
    admin(&t, &format!("accept {app} data-loss --yes")).run();

    t.installed(&v2);
    assert_eq!(accepted(), 3);
}

#[test]
#[ignore = "needs a cluster"]
fn a_change_of_config_is_named_and_undone_and_a_support_archive_has_none_of_its_values() {
    let (t, folder) = (Test::new(), tempfile::tempdir().unwrap());
    let v1 = t.bundle("app", "1.0.0");
    let app = &v1.package;
    t.install(&v1);
    ending(&mut admin(&t, &format!("rollback {app} --config --yes")), 1);
    let set = |config: Value| {
        t.amend(&v1, json!({"config": config}));
        t.installed(&v1)["spec"]["config"].take()
    };
    let good = set(json!({"env": [{"name": "PASSWORD", "value": "hunter2"}]}));
    set(json!({"env": [{"name": "PASSWORD", "value": "hunter3"}], "annotations": {"a": "b"}}));

    let (_, hint) = ending(&mut admin(&t, &format!("history {app}")), 0);
    assert_mentions(&hint, &["env[PASSWORD].value", "annotations", "--config"]);
    let archive = folder.path().join("support.tar.gz");
    let support = || admin(&t, &format!("support --out {}", archive.display()));
    support().run();
    let all = Command::new("tar").arg("-xzOf").arg(&archive).run();
    assert_mentions(
        &all,
        &[&v1.name, "env[PASSWORD].value", "containerStatuses", "\"kubernetes\""],
    );
    assert!(!all.contains("hunter"), "{all}");
    ending(&mut support(), 1);

    let shown = admin(&t, &format!("rollback {app} --config --yes")).run();

    assert_mentions(&shown, &["- config.env[PASSWORD].value: \"hunter3\"", "hunter2"]);
    assert_eq!(t.installed(&v1)["spec"]["config"], good);
}

#[test]
#[ignore = "needs a cluster"]
fn every_field_is_shown_though_the_plan_has_no_room_for_all() {
    let t = Test::new();
    let data = Value::from_iter((0..900).map(|it| (format!("key-{it:03}"), "x".repeat(80))));
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "large"}, "data": data});
    let app = t.bundle("app", "1.0.0").ships(map);
    t.offer(&[&app]);
    t.subscribe(&app, json!({"installPlanApproval": "Manual"}));
    let plan = t.plan(&app, "RequiresApproval");
    t.wait(SUBSCRIPTION, &app.package, |it| it.is("InstallPlanPending"));
    assert!(!t.wait(CONFIG_MAP, plan.name(), Value::exists).to_string().contains("key-899"));

    for flags in ["--full", "--full --to 1.0.0"] {
        assert_mentions(&admin(&t, &format!("diff {} {flags}", app.package)).run(), &["key-899"]);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn one_account_gets_its_own_annotations() {
    let t = Test::new();
    let other =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "webhook"}});
    let v1 = t.bundle("app", "1.0.0").ships(other);
    let own = |name: &str| json!({"name": name, "annotations": {"role": "own"}});
    let config = json!({"serviceAccountAnnotations": {"team": "a"}, "serviceAccounts": [own("webhook"), own("slip")]});
    t.offer(&[&v1]);

    t.subscribe(&v1, json!({"config": config}));

    t.reports(&v1, &["names slip"]);
    t.installed(&v1);
    let annotations = |name| t.get(SERVICE_ACCOUNT, name)["metadata"]["annotations"].take();
    let [webhook, main] = ["webhook", &v1.package].map(annotations);
    assert_eq!([&webhook["role"], &webhook["team"], &main["team"]], ["own", "a", "a"]);
    assert!(!main["role"].exists());
}

#[test]
#[ignore = "needs a cluster"]
fn every_hazard_of_a_held_config_is_shown_and_accepted_at_once() {
    let t = Test::new();
    let names = Vec::from_iter((1..=7).map(|it| format!("VARIABLE{it}")));
    let args = Vec::from_iter(names.iter().map(|it| format!("$({it})")));
    let env = Vec::from_iter(names.iter().map(|it| json!({"name": it, "value": "set"})));
    let app = t.bundle("app", "1.0.0").container(json!({"args": args}));
    t.offer(&[&app]);
    t.subscribe(&app, json!({"config": {"env": env}}));
    t.installed(&app);
    t.amend(&app, json!({"config": null}));
    t.shows(&app, "Ready", "ConfigHeld");

    let said = admin(&t, &format!("accept {} missing-config --yes", app.package)).run();

    assert_mentions(&said, &Vec::from_iter(names.iter().map(String::as_str)));
    t.wait(SUBSCRIPTION, &app.package, |it| {
        it.is("Ready") && it["status"]["configHazards"].is_null()
    });
}
