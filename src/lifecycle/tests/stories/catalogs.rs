//! A catalog that is missing, slow or at fault, and what its Subscriptions say of that.

use super::*;

stories! {
    a_subscription_waits_for_its_catalog,
    the_last_good_reading_serves_on_while_the_registry_fails,
    each_fault_in_a_catalog_source_has_its_reason,
    a_bundle_that_cannot_be_had_is_reported_until_it_can,
    deprecations_and_skipped_packages_are_shown,
    an_image_template_follows_the_version_of_kubernetes,
}

fn source(spec: Value) -> Value {
    object(CATALOG_SOURCE, HERE, "own", json!({"spec": spec}))
}

fn a_subscription_waits_for_its_catalog(t: &mut Story) {
    t.world.publish([&app()]);
    t.subscribe(&app(), json!({"source": "own", "sourceNamespace": HERE}));
    t.shows(&app(), "Ready", Reason::CatalogNotFound);
    t.shows(&app(), "CatalogSourcesUnhealthy", Reason::UnhealthyCatalogSourceFound);
    t.delete(CATALOG_SOURCE, "olm/main");
    t.shows(&app(), "CatalogSourcesUnhealthy", Reason::NoCatalogSourcesFound);

    t.world.registry.hangs = true;
    t.apply(source(json!({"sourceType": "grpc", "image": "catalog"})));
    t.shows(&app(), "Ready", Reason::CatalogLoading);

    t.world.registry.catalog_fault = Some(Reason::SignatureInvalid.because("it is not signed"));
    t.world.registry.hangs = false;
    t.rest();
    t.gives(CATALOG_SOURCE, "own", Reason::SignatureInvalid);
    t.shows(&app(), "Ready", Reason::CatalogUnavailable);

    t.world.registry.catalog_fault = None;
    t.rest();
    t.installed(&app());
}

fn the_last_good_reading_serves_on_while_the_registry_fails(t: &mut Story) {
    t.offer(&[&app()]);
    t.world.registry.catalog_fault = Some(Reason::RegistryServerError.because("it is down"));
    t.await_poll();

    t.subscribe(&app(), json!({}));

    t.installed(&app());
    t.shows(&app(), "CatalogSourcesUnhealthy", Reason::UnhealthyCatalogSourceFound);
    let source = t.get(CATALOG_SOURCE, "olm/main");
    assert!(source.is("Ready") && source.is("Stale"));
    t.world.registry.catalog_fault = None;
    t.rest();
    t.shows(&app(), "CatalogSourcesUnhealthy", Reason::AllCatalogSourcesHealthy);
}

fn each_fault_in_a_catalog_source_has_its_reason(t: &mut Story) {
    let weekly = json!({"registryPoll": {"interval": "weekly"}});
    for (spec, reason) in [
        (json!({"sourceType": "ftp"}), Reason::SpecInvalidError),
        (json!({"sourceType": "configmap", "configMap": "absent"}), Reason::ConfigMapError),
        (
            json!({"sourceType": "grpc", "image": "catalog", "updateStrategy": weekly}),
            Reason::InvalidIntervalError,
        ),
    ] {
        t.apply(source(spec));
        t.gives(CATALOG_SOURCE, "own", reason);
    }
}

fn a_bundle_that_cannot_be_had_is_reported_until_it_can(t: &mut Story) {
    t.offer(&[&app()]);
    t.world.registry.bundle_fault = Some(Reason::UnpackingInProgress.because("Pulling."));
    t.subscribe(&app(), json!({}));
    t.wait(10);
    t.shows(&app(), "BundleUnpacking", Reason::UnpackingInProgress);

    t.world.registry.bundle_fault = Some(Reason::BundleUnpackFailed.because("it is not there"));
    t.rest();
    t.shows(&app(), "Ready", Reason::BundleUnpackFailed);

    t.world.registry.bundle_fault = None;
    t.rest();
    t.installed(&app());
}

fn deprecations_and_skipped_packages_are_shown(t: &mut Story) {
    t.install(&app());

    t.world.registry.edit = Some(|catalog| {
        catalog.packages.values_mut().for_each(|it| it.deprecation = Some("Use another.".into()));
        catalog.skipped.insert("broken".into(), "it has no channel".into());
    });
    t.await_poll();

    assert!(t.shows(&app(), "PackageDeprecated", Reason::Deprecated).says(&["Use another."]));
    t.gives(CATALOG_SOURCE, "olm/main", Reason::InvalidPackages);
}

fn an_image_template_follows_the_version_of_kubernetes(t: &mut Story) {
    let template = |text| json!({"metadata": {"annotations": {"olm.catalogImageTemplate": text}}});
    let plain = source(json!({"sourceType": "grpc", "image": "catalog"}));
    t.apply(merged(plain, template("catalog:v{kube_major_version}.{kube_minor_version}")));

    for minor in [33, 34] {
        let version = Some(semver::Version::new(1, minor, 2));
        t.world
            .process
            .change(t.world.now, |view, changes| view.set_kube_version(version, changes));
        t.rest();
        assert_eq!(t.get(CATALOG_SOURCE, "own")["spec"]["image"], format!("catalog:v1.{minor}"));
        t.gives(CATALOG_SOURCE, "own", Reason::AllTemplatesResolved);
    }
    t.patch(CATALOG_SOURCE, "own", template("catalog:{openshift}"));
    t.gives(CATALOG_SOURCE, "own", Reason::UnableToResolve);
    assert_eq!(t.get(CATALOG_SOURCE, "own")["spec"]["image"], "catalog:v1.34");
}
