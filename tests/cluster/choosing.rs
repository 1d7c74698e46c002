//! Which version is chosen, and what the status says of the others.

use crate::support::*;

#[test]
#[ignore = "needs a cluster"]
fn a_version_range_holds_back_what_lies_outside_it() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let v1_1 = v1.next("1.1.0");
    let v2 = v1_1.next("2.0.0");
    t.offer(&[&v1, &v1_1, &v2]);
    let rests_on = |bundle: &Bundle, plans: usize| {
        t.installed(bundle);
        t.wait(SUBSCRIPTION, &bundle.package, |it| {
            it["status"]["installedVersion"] == bundle.version
                && it["status"]["availableVersion"] == "2.0.0"
        });
        t.plan(bundle, "Complete");
        assert_eq!(t.list(PLAN).len(), plans);
        assert!(t.get(DEPLOYMENT, &bundle.package).runs(bundle));
    };

    t.subscribe(&v1, json!({"version": "1.0.0"}));
    rests_on(&v1, 1);

    t.amend(&v1, json!({"version": "1.x"}));
    rests_on(&v1_1, 2);
}

#[test]
#[ignore = "needs a cluster"]
fn the_newest_version_that_fits_the_servers_kubernetes_is_chosen() {
    let release = Cluster::shared().api.get("/version");
    let plain: semver::Version =
        release["gitVersion"].text().trim_start_matches('v').parse().unwrap();
    let cluster = Cluster::private(&[&format!("--version=v{plain}-eks-1a2b3c")]);
    assert_mentions(cluster.api.get("/version")["gitVersion"].text(), &["-eks-1a2b3c"]);
    cluster.start_controller(&[]);
    let t = Test::on(cluster);
    let too_new = format!("{}.{}.0", plain.major, plain.minor + 1);
    let v1 = t.bundle("app", "1.0.0");
    // By SemVer the server's suffix would make it older than this.
    let v2 = v1.next("2.0.0").spec(json!({"minKubeVersion": plain.to_string()}));
    let v3 = v2.next("3.0.0").spec(json!({"minKubeVersion": too_new}));
    t.offer(&[&v1, &v2, &v3]);

    t.subscribe(&v1, json!({}));

    t.installed(&v2);
    t.reports(&v2, &["3.0.0", "Kubernetes", &too_new]);
    assert_eq!(t.list(PLAN).len(), 1);
}

#[test]
#[ignore = "needs a cluster"]
fn a_version_with_no_path_to_the_head_is_never_called_up_to_date() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.at("2.0.0");
    let v3 = v2.next("3.0.0");
    t.install(&v1);

    t.offer(&[&v2, &v3]);

    let stranded = t.reports(&v1, &["1.0.0", "3.0.0"]);
    assert_ne!(stranded["status"]["state"], "AtLatestKnown");
    assert_eq!(stranded["status"]["availableVersion"], "3.0.0");
    assert!(!stranded.messages().to_lowercase().contains("up to date"));
    assert!(t.get(DEPLOYMENT, &v1.package).runs(&v1));
}
