//! Who approved what, who changed the spec, and the admission policies that keep both honest.

use super::*;

const ADMISSION: &str = "admissionregistration.k8s.io/v1";

/// A merge patch by `kubectl`, as an administrator of this name.
fn patch_as(t: &Test, user: &str, object: &str, patch: Value) -> Result<String, String> {
    t.kubectl(&format!(
        "patch {object} --as {user} --as-group system:masters --type merge --patch {patch}"
    ))
    .attempt()
}

fn signed(annotation: &str, name: &str, spec: Value) -> Value {
    json!({"metadata": {"annotations": {format!("keelson.dev/{annotation}"): name}}, "spec": spec})
}

fn approval() -> Value {
    json!({"approved": true})
}

#[test]
#[ignore = "needs a cluster"]
fn history_names_the_approver_and_nobody_can_record_anothers_name() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    let v3 = v2.next("1.2.0");
    let plan = t.waiting_upgrade(&v1, &v2);
    let object = format!("installplan/{}", plan.name());
    let as_approver = signed("approved-by", "approver", approval());

    let refusal =
        patch_as(&t, "other", &object, as_approver.clone()).expect_err("it is another's name");
    assert_mentions(&refusal, &["may only name yourself"]);
    patch_as(&t, "approver", &object, as_approver).expect("it is their own name");

    let entry = &t.settled(&v2)["status"]["history"][1];
    assert_eq!((entry["approvedBy"].text(), entry["plan"].text()), ("approver", plan.name()));
    assert!(entry["approvedAt"].exists() && entry["approvedAt"].text() <= entry["time"].text());

    t.offer(&[&v2, &v3]);
    t.approve(&v3);
    assert_eq!(t.settled(&v3)["status"]["history"][2]["approvedBy"], "unattributed");
}

#[test]
#[ignore = "needs a cluster"]
fn a_name_on_a_subscription_counts_only_for_the_change_that_it_came_with() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0");
    t.install(&app);
    let object = format!("subscription/{}", app.package);
    let mode = |value: &str| json!({"config": {"env": [{"name": "MODE", "value": value}]}});
    let author_of = |entry: usize| {
        let subscription = t.wait(SUBSCRIPTION, &app.package, |it| history(it).len() > entry);
        subscription["status"]["history"][entry]["changedBy"].clone()
    };

    patch_as(&t, "other", &object, signed("changed-by", "author", mode("a")))
        .expect_err("it is another's name");
    patch_as(&t, "author", &object, signed("changed-by", "author", mode("a")))
        .expect("it is their own name");
    assert_eq!(author_of(1), "author");

    patch_as(&t, "other", &object, json!({"spec": mode("b")})).expect("a plain patch works");
    assert_eq!(author_of(2), "unattributed (last signed by author)");
    assert_eq!(author_of(0), "field manager test");
}

#[test]
#[ignore = "needs a cluster"]
fn the_optional_policy_refuses_an_approval_without_a_name() {
    let t = Test::new();
    let printed = keelson().args(["manifests", "--require-approver"]).run();
    // Renamed and confined to this namespace, since other tests approve without a name.
    for document in printed.replace("keelson-require-approver", &t.name).split("---\n") {
        let mut object: Value = serde_saphyr::from_str(document).expect("it is YAML");
        if object["spec"]["policyName"].exists() {
            let here = json!({"matchLabels": {"kubernetes.io/metadata.name": t.name}});
            object["spec"]["matchResources"] = json!({"namespaceSelector": here});
        }
        t.apply(object);
    }
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    let object = format!("installplan/{}", t.waiting_upgrade(&v1, &v2).name());

    until("the policy to refuse", || {
        let tried = patch_as(
            &t,
            "approver",
            &format!("{object} --dry-run=server"),
            json!({"spec": approval()}),
        );
        tried.is_err_and(|refusal| {
            refusal.contains("must also set the annotation keelson.dev/approved-by")
        })
    });
    patch_as(&t, "approver", &object, signed("approved-by", "approver", approval()))
        .expect("it has a name");

    t.installed(&v2);
    for plural in ["validatingadmissionpolicybindings", "validatingadmissionpolicies"] {
        t.delete(Kind::global(ADMISSION, plural), &t.name);
    }
}
