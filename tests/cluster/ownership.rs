//! A CRD has one owner for a namespace, but many may ship it.

use crate::support::*;

/// With `first` installed, a Subscription to `second` in `place` is refused and writes nothing.
#[track_caller]
fn assert_refused(place: &Namespace, first: &Bundle, second: &Bundle, crd: &str) {
    let before = place.get(CRD, crd);
    place.subscribe(second, json!({}));

    let refused = place.reports(second, &[&first.package, &second.package, crd]);
    assert!(!refused.is("Ready"));
    assert!(!place.get(CSV, &second.name).exists());
    assert_eq!(place.get(CRD, crd).revision(), before.revision());
    let accounts = place.list(SERVICE_ACCOUNT);
    assert!(!accounts.iter().any(|it| it.name().starts_with(&second.package)));
}

#[test]
#[ignore = "needs a cluster"]
fn a_second_owner_of_a_crd_is_refused_before_any_write() {
    let t = Test::new();
    let (widget, extra) = (t.crd("Widget"), t.crd("Extra"));
    let first = t.bundle("first", "1.0.0").owns(widget.clone());
    let second =
        t.bundle("second", "1.0.0").owns(extra.clone()).owns(widget.field("colour", "string"));
    t.offer(&[&first, &second]);
    t.subscribe(&first, json!({}));
    t.installed(&first);

    assert_refused(&t, &first, &second, widget.name());

    assert!(!t.get(CRD, extra.name()).exists());
    let writes = t.installing_writes();
    assert!(!writes.iter().any(|it| it.name.contains(&second.package)), "{writes:?}");
    assert!(t.get(SUBSCRIPTION, &first.package).ready());
}

#[test]
#[ignore = "needs a cluster"]
fn a_helper_crd_that_two_packages_ship_stays_until_the_last_is_purged() {
    let t = Test::new();
    let helper = t.crd("Helper");
    let [a, b] = ["a", "b"].map(|it| t.bundle(it, "1.0.0").ships(helper.0.clone()));
    t.offer(&[&a, &b]);
    for bundle in [&a, &b] {
        t.subscribe(bundle, json!({"deletionPolicy": "Purge"}));
        t.installed(bundle);
    }
    let uid = t.get(CRD, helper.name()).uid().to_owned();

    t.delete(SUBSCRIPTION, &a.package);
    t.gone(SUBSCRIPTION, &a.package);
    t.gone(CSV, &a.name);
    let kept = t.get(CRD, helper.name());
    assert_eq!(kept.uid(), uid);
    assert!(!kept["metadata"]["deletionTimestamp"].exists());

    t.delete(SUBSCRIPTION, &b.package);
    t.gone(CRD, helper.name());
}

mod real_data {
    use super::*;

    #[test]
    #[ignore = "needs a cluster and KEELSON_TEST_DATA"]
    fn sn_operator_is_refused_beside_zookeeper_operator() {
        // These ship admission webhooks, which nothing would answer in the shared cluster.
        let t = Test::private(&[]);
        t.operator_group(&[]);
        let [first, second] = ["zookeeper-operator", "sn-operator"].map(Bundle::newest);
        t.offer(&[&first, &second]);
        t.subscribe(&first, json!({}));
        t.installed(&first);
        let crds = t.list(CRD).len();

        assert_refused(&t, &first, &second, "zookeeperclusters.zookeeper.streamnative.io");

        assert_eq!(t.list(CRD).len(), crds);
    }
}
