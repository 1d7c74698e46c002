//! Which version is chosen for a real server.

use crate::support::*;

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
