//! OperatorGroups, and the CSV copies in the namespaces that they target.

use super::*;

fn group(name: &str, spec: Value) -> Value {
    json!({"apiVersion": OPERATOR_GROUP.api_version, "kind": "OperatorGroup", "metadata": {"name": name}, "spec": spec})
}

/// Waits until the operator has been told these targets and runs with them.
#[track_caller]
fn watches(t: &Test, app: &Bundle, targets: &[&str]) {
    t.wait(DEPLOYMENT, &app.package, |it| {
        template(it)["metadata"]["annotations"]["olm.targetNamespaces"] == targets.join(",")
    });
    t.installed(app);
}

#[test]
#[ignore = "needs a cluster"]
fn permissions_and_copies_follow_the_targets_through_all_four_install_modes() {
    let t = Test::new();
    let (a, b) = (t.namespace("a"), t.namespace("b"));
    let app = t.bundle("app", "1.0.0");
    t.install(&app);
    let marker = format!("olm.operatorgroup.uid/{}", t.get(OPERATOR_GROUP, "group").uid());

    for targets in [&[&*a.name][..], &[&a.name, &b.name], &[], &[&t.name]] {
        t.operator_group(targets);
        watches(&t, &app, targets);
        for place in [&a, &b] {
            let named = targets.contains(&&*place.name);
            let reading = format!("get configmaps --namespace {}", place.name);
            until(&format!("{} to be as {targets:?} says", place.name), || {
                may(&t, &app.package, &reading) == (named || targets.is_empty())
                    && (place.get(CSV, &app.name)["status"]["reason"] == "Copied") == named
                    && place.get(NAMESPACE, &place.name)["metadata"]["labels"][&marker].exists()
                        == named
            });
        }
        let listed = if targets.is_empty() { &[""] } else { targets };
        t.wait(OPERATOR_GROUP, "group", |it| it["status"]["namespaces"] == json!(listed));
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_selector_follows_namespaces_as_they_come_and_go() {
    let t = Test::bare(Cluster::shared());
    t.apply(group("group", json!({"selector": {"matchLabels": {"team": t.id}}})));
    let app = t.bundle("app", "1.0.0");
    t.offer(&[&app]);
    t.subscribe(&app, json!({}));
    csv_with_reason(&t, &app, "NoTargetNamespaces");

    let [a, b, c] = ["a", "b", "c"].map(|name| t.namespace(name));
    let label = |place: &Namespace, team: Value| {
        t.patch(NAMESPACE, &place.name, json!({"metadata": {"labels": {"team": team}}}))
    };
    for place in [&a, &b, &c] {
        label(place, json!(t.id));
    }
    watches(&t, &app, &[&a.name, &b.name, &c.name]);
    let copy = a.wait(CSV, &app.name, |csv| csv.phase() == "Succeeded");
    assert_eq!(copy["metadata"]["labels"]["olm.copiedFrom"], t.name);
    assert!(!copy["metadata"]["annotations"]["olm.targetNamespaces"].exists());
    a.delete(CSV, &app.name);
    a.wait(CSV, &app.name, |csv| csv.uid() != copy.uid() && csv.phase() == "Succeeded");

    label(&b, Value::Null);
    t.delete(NAMESPACE, &c.name);
    watches(&t, &app, &[&a.name]);
    b.gone(CSV, &app.name);
    b.gone(ROLE_BINDING, a.list(ROLE_BINDING)[0].name());
    assert_at_rest(&t, &[(&t, &app)]);

    uninstall(&t, &app);
    assert!(a.list(CSV).is_empty() && a.list(ROLE).is_empty());
}

#[test]
#[ignore = "needs a cluster"]
fn a_group_that_does_not_fit_fails_the_csv_until_it_is_mended() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0").install_modes(&["AllNamespaces"]);
    t.offer(&[&app]);
    t.subscribe(&app, json!({}));
    let refused = csv_with_reason(&t, &app, "UnsupportedOperatorGroup");
    assert_mentions(&refused.messages(), &["OwnNamespace", "AllNamespaces"]);
    assert!(t.list(DEPLOYMENT).is_empty());
    t.operator_group(&[]);
    t.installed(&app);

    t.apply(group("second", json!({})));
    csv_with_reason(&t, &app, "TooManyOperatorGroups");
    t.wait(OPERATOR_GROUP, "second", |it| it.is("MultipleOperatorGroup"));
    t.delete(OPERATOR_GROUP, "second");
    t.delete(OPERATOR_GROUP, "group");
    csv_with_reason(&t, &app, "NoOperatorGroup");
    assert!(t.get(DEPLOYMENT, &app.package).runs(&app));
    let roles = format!("olm.owner.kind=OperatorGroup,olm.owner.namespace={}", t.name);
    until("the groups' roles to go", || t.select(CLUSTER_ROLE, &roles).is_empty());

    t.operator_group(&[]);
    t.installed(&app);
}

#[test]
#[ignore = "needs a cluster"]
fn owned_apis_are_listed_on_the_group_and_aggregated_into_roles() {
    let t = Test::new();
    let widget = t.crd("Widget");
    t.install(&t.bundle("app", "1.0.0").owns(widget.clone()));

    t.wait(OPERATOR_GROUP, "group", |it| {
        it["metadata"]["annotations"]["olm.providedAPIs"]
            == format!("Widget.v1.{}.example.com", t.id)
    });
    t.find(CLUSTER_ROLE, |role| {
        role.name().starts_with("olm.og.group.edit-")
            && role["metadata"]["labels"]["olm.owner.namespace"] == t.name
            && role["rules"][0]["resources"] == json!(["widgets"])
    });
    t.kubectl(&format!(
        "create rolebinding viewer --clusterrole view --serviceaccount {}:viewer",
        t.name
    ))
    .run();
    until("a viewer to see widgets", || may(&t, "viewer", &format!("list {}", widget.name())));
    assert!(!may(&t, "viewer", &format!("create {}", widget.name())));
}

#[test]
#[ignore = "needs a cluster"]
fn a_static_group_admits_only_its_apis_and_keeps_them_from_others() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0").owns(t.crd("Widget"));
    t.install(&app);
    let fixed = |apis: &str| {
        let spec = json!({"targetNamespaces": [t.name], "staticProvidedAPIs": true});
        merged(
            group("group", spec),
            json!({"metadata": {"annotations": {"olm.providedAPIs": apis}}}),
        )
    };
    let api = format!("Widget.v1.{}.example.com", t.id);

    let other = t.namespace("other");
    other.apply(fixed(&api));
    csv_with_reason(&t, &app, "InterOperatorGroupOwnerConflict");
    other.delete(OPERATOR_GROUP, "group");
    t.installed(&app);

    t.apply(fixed(""));
    csv_with_reason(&t, &app, "CannotModifyStaticOperatorGroupProvidedAPIs");
    t.apply(fixed(&api));
    t.installed(&app);
}

fn resident_kib(cluster: &Cluster) -> u64 {
    let mut ps = std::process::Command::new("ps");
    let size = ps.args(["-o", "rss=", "-p", &cluster.controller_pid()]).run();
    size.trim().parse().expect("ps prints a number")
}

#[test]
#[ignore = "needs a cluster"]
fn all_namespace_operators_cost_nothing_per_namespace_unless_copies_are_asked_for() {
    let cluster = Cluster::lean(&[]);
    cluster.start_controller(&[]);
    let t = Test::bare(cluster.clone());
    t.operator_group(&[]);
    let apps = Vec::from_iter((0..15).map(|n| t.bundle(&format!("app{n}"), "1.0.0")));
    t.offer(&Vec::from_iter(&apps));
    for app in &apps {
        t.subscribe(app, json!({}));
    }
    apps.iter().for_each(|app| drop(t.installed(app)));

    let default = cluster.namespace("default");
    for (disabled, copies) in [(json!(false), 15), (Value::Null, 0)] {
        t.patch(
            OLM_CONFIG,
            "cluster",
            json!({"spec": {"features": {"disableCopiedCSVs": disabled}}}),
        );
        t.wait(OLM_CONFIG, "cluster", |it| it.is("DisabledCopiedCSVs") == (copies == 0));
        until("the copies to follow", || default.list(CSV).len() == copies);
    }
    let everywhere = "/apis/operators.coreos.com/v1alpha1/clusterserviceversions";
    until("all copies to go", || cluster.api.get(everywhere)["items"].items().len() == 15);
    assert_at_rest(&t, &Vec::from_iter(apps.iter().map(|app| (&*t, app))));
    let (writes, memory) = (cluster.writes().len(), resident_kib(&cluster));

    for n in 0..2000 {
        let namespace = object("Namespace", &format!("team-{n}"), json!({}));
        cluster.api.send("POST", &NAMESPACE.path(""), &namespace).unwrap();
    }
    // Once the last one has been seen, so have all.
    let last = cluster.namespace("team-1999");
    last.operator_group(&[&last.name]);
    last.wait(NAMESPACE, &last.name, |it| it["metadata"]["labels"].to_string().contains("olm."));

    let mut later = cluster.writes().split_off(writes);
    later.retain(|it| {
        ![&it.namespace, &it.name].contains(&&last.name) && !it.name.starts_with("olm.og.")
    });
    later.retain(|it| it.resource != "events");
    assert_eq!(later, []);
    let growth = resident_kib(&cluster).saturating_sub(memory);
    assert!(growth < 4096, "2,000 namespaces took {growth} KiB");
}

#[test]
#[ignore = "needs a cluster"]
fn a_watched_namespace_that_is_being_deleted_has_no_effect_on_the_operator() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0");
    t.install(&app);
    let (csvs, watched) =
        (t.record(CSV), Vec::from_iter((0..12).map(|it| t.namespace(&format!("w{it}")))));
    let names = Vec::from_iter(
        [&t.name].into_iter().chain(watched.iter().map(|it| &it.name)).map(String::as_str),
    );

    // They go while their roles and copies are being written.
    t.operator_group(&names);
    watched.iter().rev().for_each(|it| t.delete(NAMESPACE, &it.name));

    t.amend(&app, json!({"upgrade": {"timeout": "11m"}}));
    t.installed(&app);
    assert!(csvs.drain().iter().all(|csv| csv["status"]["reason"] != "InstallComponentFailed"));
}
