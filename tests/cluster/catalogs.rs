//! Catalogs and registries that fail, and images that other tools made.

use crate::support::*;

fn recovers_from(fault: Fault, shown: &[&str]) {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0");
    let proxy = Proxy::start(&t.cluster);
    t.main_catalog().via(&proxy).offer(&[&app]);
    proxy.fail("/bundles/", fault);

    t.subscribe(&app, json!({}));
    let failing = t.reports(&app, shown);
    assert_mentions(&failing.messages(), &[&proxy.address]);
    assert!(!failing.is("Ready"));

    proxy.heal();
    assert!(!t.installed(&app).is("BundleUnpackFailed"));
}

#[test]
#[ignore = "needs a cluster"]
fn an_install_outlasts_a_rate_limit() {
    recovers_from(Fault::Status(429), &["429"]);
}

#[test]
#[ignore = "needs a cluster"]
fn an_install_outlasts_a_server_error() {
    recovers_from(Fault::Status(500), &["500", "injected fault"]);
}

#[test]
#[ignore = "needs a cluster"]
fn an_install_outlasts_a_missing_bundle() {
    recovers_from(Fault::Status(404), &["404"]);
}

#[test]
#[ignore = "needs a cluster"]
fn an_install_outlasts_dropped_connections() {
    recovers_from(Fault::Disconnect, &["connection"]);
}

#[test]
#[ignore = "needs a cluster"]
fn a_broken_or_deleted_catalog_does_not_touch_those_who_use_another() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    let unused = t.catalog("unused");
    unused.create(json!({"priority": 100}));
    t.wait(CATALOG_SOURCE, &unused.name, |it| it.says(&[&t.cluster.registry]));

    assert!(!t.install(&v1).is("CatalogSourcesUnhealthy"));

    t.delete(CATALOG_SOURCE, &unused.name);
    t.offer(&[&v1, &v2]);
    assert!(!t.installed(&v2).is("CatalogSourcesUnhealthy"));
}

#[test]
#[ignore = "needs a cluster"]
fn the_last_good_snapshot_serves_while_its_catalog_is_unreachable() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    let proxy = Proxy::start(&t.cluster);
    let catalog = t.main_catalog().via(&proxy);
    catalog.offer(&[&v1]);

    proxy.fail("/catalog/", Fault::Status(503));
    t.wait(CATALOG_SOURCE, &catalog.name, |it| it.is("Stale") && it.says(&["503"]));
    t.subscribe(&v1, json!({}));
    t.installed(&v1);

    catalog.publish(&[&v1, &v2]);
    proxy.heal();
    t.installed(&v2);
    assert!(!catalog.served().is("Stale"));
}

#[test]
#[ignore = "needs a cluster"]
fn images_made_by_another_tool_install() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0").owns(t.crd("Widget"));
    let catalog = t.main_catalog();
    catalog.push_unchecked(&catalog.build(&[&app]));
    t.cluster.push_files(&app.files, None, &catalog.bundle_path(&app));

    catalog.create(json!({}));
    t.subscribe(&app, json!({}));

    t.installed(&app);
}
