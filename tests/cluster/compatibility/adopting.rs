//! A Subscription takes up what is there, and leaves alone what others have added.

use super::*;

#[test]
#[ignore = "needs a cluster"]
fn a_subscription_that_is_made_again_or_loses_its_status_restarts_no_pod() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let spec = json!({"config": {"env": [{"name": "LEVEL", "value": "debug"}]}});
    t.offer(&[&v1]);
    t.subscribe(&v1, spec.clone());
    t.installed(&v1);
    let (deployment, csv) = (t.get(DEPLOYMENT, &v1.package), t.get(CSV, &v1.name));

    t.delete(SUBSCRIPTION, &v1.package);
    t.gone(SUBSCRIPTION, &v1.package);
    t.subscribe(&v1, spec);
    t.installed(&v1);
    t.patch(SUBSCRIPTION, &format!("{}/status", v1.package), json!({"status": null}));
    assert_eq!(t.installed(&v1)["status"]["state"], "AtLatestKnown");

    assert_eq!(t.get(DEPLOYMENT, &v1.package).revision(), deployment.revision());
    assert_eq!(t.get(CSV, &v1.name).uid(), csv.uid());
    let v2 = v1.next("1.1.0");
    t.offer(&[&v1, &v2]);
    t.installed(&v2);
}

#[test]
#[ignore = "needs a cluster"]
fn anothers_annotation_on_the_account_survives_upgrade_rollback_and_repair() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    t.install(&v1);
    let role = json!({"eks.amazonaws.com/role-arn": "arn:aws:iam::1:role/app"});
    let annotated =
        t.patch(SERVICE_ACCOUNT, &v1.package, json!({"metadata": {"annotations": role}}));

    t.offer(&[&v1, &v2]);
    t.installed(&v2);
    t.amend(&v1, json!({"version": "1.0.0"}));
    t.installed(&v1);
    t.patch(SERVICE_ACCOUNT, &v1.package, json!({"metadata": {"labels": {"olm.owner": null}}}));

    let account =
        t.wait(SERVICE_ACCOUNT, &v1.package, |it| it["metadata"]["labels"]["olm.owner"] == v1.name);
    assert_eq!(account["metadata"]["annotations"], role);
    assert_eq!(account.uid(), annotated.uid());
}
