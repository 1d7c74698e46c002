//! `plans`, `diff`, `approve`, `reject`, `history` and `rollback`.

use super::*;
use crate::safety::history;

const QUESTION: &str = "[y/N] ";

#[test]
#[ignore = "needs a cluster"]
fn a_plan_is_read_rejected_and_approved_in_the_users_name() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let v1 = t.bundle("app", "1.0.0").owns(widget.clone());
    let v2 = (v1.next("1.1.0").owns(widget.field("colour", "string")))
        .permits(json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}));
    let app = &v1.package;
    t.install(&v1);
    t.amend(&v1, json!({"installPlanApproval": "Manual"}));
    t.offer(&[&v1, &v2]);
    let plan = t.plan(&v2, "RequiresApproval").name().to_owned();
    t.wait(SUBSCRIPTION, app, |it| it.is("InstallPlanPending"));

    let plans = admin(&t, "plans").run();
    assert_eq!(
        line(&plans, &plan)[1..9],
        ["upgrade", app, "1.0.0", "→", "1.1.0", "NeedsApproval", "0", "1"]
    );
    assert_eq!(plans.lines().count(), 2, "{plans}");
    assert_eq!(data(&t, "plans --all")["items"][1]["state"], "Complete");
    assert_eq!(
        line(&admin(&t, "list").run(), app)[1..5],
        ["1.0.0", "Healthy", "1.1.0", "RequiresApproval"]
    );
    let summary = admin(&t, &format!("diff {app}")).run();
    assert_mentions(
        &summary,
        &[&plan, "+ [secrets]", "CRDs\n", "colour", &v2.images()[0], "sha256:"],
    );
    assert!(!summary.contains("=== ") && !summary.contains('\u{1b}'), "{summary}");
    assert_mentions(&admin(&t, &format!("diff {plan} --full")).run(), &["=== Deployment"]);

    let reader = t.user("reader", json!([reading()]));
    assert_eq!(as_user(&reader, &format!("diff {app}")).run(), summary);
    for (command, lacking) in [
        ("diff NAME --full", "get resource \"configmaps\""),
        ("approve NAME --yes", "patch resource \"installplans\""),
        ("reject NAME", "patch resource \"installplans\""),
        ("rollback NAME --release", "patch resource \"subscriptions\""),
        ("uninstall NAME --yes", "patch resource \"subscriptions\""),
    ] {
        assert_mentions(
            &ending(&mut as_user(&reader, &command.replace("NAME", app)), 1).1,
            &[lacking],
        );
    }
    assert_mentions(&ending(&mut admin(&t, &format!("approve {app}")), 2).1, &["--yes"]);
    let before = t.get(PLAN, &plan);
    for command in ["approve", "reject"] {
        for flag in ["--dry-run", "--dry-run=client", "--dry-run=server"] {
            assert_mentions(&admin(&t, &format!("{command} {app} {flag}")).run(), &["(dry run)"]);
        }
    }
    assert_eq!(t.get(PLAN, &plan), before);

    let deciding = json!({"apiGroups": ["operators.coreos.com"], "resources": ["installplans"], "verbs": ["patch"]});
    let approver = t.user("approver", json!([deciding, reading()]));
    as_user(&approver, &format!("reject {app} --reason=Secrets\u{1b}[2J")).run();
    t.wait(PLAN, &plan, |it| it.condition("Held")["reason"] == "Rejected");
    t.wait(SUBSCRIPTION, app, |it| it.condition("InstallPlanPending")["reason"] == "Rejected");
    let listed = admin(&t, "list -o wide").run();
    assert_eq!((line(&listed, app)[4], line(&listed, app).pop()), ("Rejected", Some(&*plan)));
    let rejected = admin(&t, &format!("diff {app}")).run();
    assert_mentions(&rejected, &["Rejected", "Secrets\\u{1b}[2J", &approver.name]);

    assert_mentions(&as_user(&approver, &format!("approve {app} --yes")).run(), &["+ [secrets]"]);
    t.installed(&v2);
    assert_eq!(
        line(&as_user(&reader, "history").run(), "Upgraded")[3..],
        ["1.1.0", &approver.name]
    );
    assert_eq!(data(&t, &format!("history {app}"))["items"][2]["plan"], plan);
    assert_mentions(&admin(&t, &format!("reject {plan}")).attempt().unwrap_err(), &["not waiting"]);

    assert_mentions(
        &admin(&t, &format!("rollback {app} --dry-run")).run(),
        &["1.0.0", "(dry run)"],
    );
    assert!(!t.get(SUBSCRIPTION, app)["metadata"]["annotations"]["keelson.dev/hold"].exists());

    let v3 = v2.next("1.2.0");
    t.offer(&[&v1, &v2, &v3]);
    t.plan(&v3, "RequiresApproval");
    let holding = json!({"apiGroups": ["operators.coreos.com"], "resources": ["subscriptions"], "verbs": ["patch"]});
    let asker = t.user("asker", json!([holding, reading()]));
    // No plan can be made while the namespace has two groups.
    t.apply(json!({"apiVersion": "operators.coreos.com/v1", "kind": "OperatorGroup", "metadata": {"name": "second"}, "spec": {}}));
    t.wait(SUBSCRIPTION, app, |it| it.is("ResolutionFailed"));
    let (_, said) = ending(&mut as_user(&asker, &format!("rollback {app} --timeout 1s")), 1);
    assert!(
        said.contains("no plan for the rollback") && !said.contains("keelson approve"),
        "{said}"
    );
    t.delete(OPERATOR_GROUP, "second");
    let (_, said) = ending(&mut as_user(&asker, &format!("rollback {app} --timeout 2m")), 0);
    let (_, next) = said.trim().split_once("waits for: keelson ").unwrap();
    assert_mentions(next, &[" install-"]);
    let approved = t.cluster.keelson().args(next.split(' ')).arg("--yes").run();
    assert_mentions(&approved, &["roll back"]);
    let back = t.wait(SUBSCRIPTION, app, |it| it["status"]["installedVersion"] == "1.0.0");
    let all = ["Installed 1.0.0", "Rejected 1.1.0", "Upgraded 1.1.0", "RolledBack 1.0.0"];
    assert_eq!(history(&back), all);
    assert_eq!(back["status"]["history"][3]["changedBy"], asker.name);
}

#[test]
#[ignore = "needs a cluster"]
fn only_the_plan_that_was_shown_is_approved() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let (app, approve) = (&v1.package, format!("approve {}", v1.package));
    let waiting = |not: &Value| {
        let plan = t.find(PLAN, |it| it.phase() == "RequiresApproval" && it.uid() != not.uid());
        t.wait(SUBSCRIPTION, app, |it| it["status"]["installPlanRef"]["uid"] == plan.uid());
        plan
    };
    t.offer(&[&v1]);
    t.subscribe(&v1, json!({"installPlanApproval": "Manual"}));
    let first = waiting(&Value::Null);

    let declined = on_terminal(&t, &approve, QUESTION, String::new).unwrap_err();
    assert_mentions(&declined, &["\u{1b}[1minstall", "nothing was changed"]);
    let replaced = on_terminal(&t, &approve, QUESTION, || {
        t.delete(PLAN, first.name());
        assert_eq!(waiting(&first).name(), first.name());
        "y".into()
    });
    assert_mentions(&replaced.unwrap_err(), &["replaced after it was shown"]);
    let overruled = on_terminal(&t, &approve, QUESTION, || {
        admin(&t, &format!("reject {app}")).run();
        "y".into()
    });
    assert_mentions(&overruled.unwrap_err(), &["rejected meanwhile"]);
    assert_eq!(t.get(PLAN, first.name())["spec"]["approved"], false);

    t.amend(&v1, json!({"suspend": true}));
    t.wait(SUBSCRIPTION, app, |it| it.condition("Ready")["reason"] == "Suspended");
    t.patch(PLAN, first.name(), json!({"metadata": {"annotations": {"keelson.dev/rejected": null}}, "spec": {"approved": true}}));
    // The status that the last pass left says whether it had seen the rejection.
    t.kubectl(&format!(r#"patch installplan {} --subresource status --type merge -p {{"status":{{"conditions":null}}}}"#, first.name())).run();
    assert_eq!(data(&t, "plans")["items"][0]["state"], "Approved");
    assert_mentions(&ending(&mut admin(&t, &format!("status {app}")), 1).0, &["has not started"]);
    admin(&t, &format!("reject {app}")).run();
    t.amend(&v1, json!({"suspend": false}));
    t.wait(SUBSCRIPTION, app, |it| it.condition("Ready")["reason"] == "Rejected");

    on_terminal(&t, &approve, QUESTION, || "Yes".into()).unwrap();
    t.installed(&v1);
}

#[test]
#[ignore = "needs a cluster"]
fn a_hazard_comes_first_and_outlasts_an_approval() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let v1 = t.bundle("app", "1.0.0").owns(widget.clone());
    let v2 = v1
        .next("1.1.0")
        .owns(widget.schema(json!({"properties": {"size": null, "count": {"type": "integer"}}})));
    let app = &v1.package;
    t.install(&v1);
    t.apply(widget.object("one", json!({"size": 3})));
    t.amend(&v1, json!({"installPlanApproval": "Manual"}));
    t.offer(&[&v1, &v2]);
    t.wait(SUBSCRIPTION, app, |it| it.is("UpgradeHeld"));

    let (shown, said) = ending(&mut admin(&t, &format!("approve {app} --yes")), 0);

    let first_section = shown.split("\n\n").nth(1).unwrap();
    assert!(
        first_section.starts_with(&format!("Hazards\n  data-loss:{}@1.1.0", widget.name())),
        "{shown}"
    );
    assert_mentions(&said, &["acceptHazards"]);
    t.wait(SUBSCRIPTION, app, |it| it.condition("InstallPlanPending")["reason"] == "Hazard");
    let held = &data(&t, "plans")["items"][0];
    assert_eq!(held["state"], "Held");
    assert_eq!(data(&t, "list")["items"][0]["waitingPlan"], held["name"]);
    assert_eq!(data(&t, &format!("status {app}"))["firstBroken"]["stage"], "Plan");
}
