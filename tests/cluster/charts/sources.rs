//! Where charts come from: registries with logins and signatures, HTTP repositories, and mirrors.

use axum::routing::get;

use super::*;
use crate::registries::{Gate, Signer};

/// A repository with an `index.yaml`.
struct Repository {
    address: String,
    _runtime: tokio::runtime::Runtime,
}

impl Repository {
    fn of(charts: &[&Chart]) -> Self {
        let (folder, mut routes) =
            (tempfile::tempdir().expect("a folder can be made"), axum::Router::new());
        for Chart { name, version, archive, .. } in charts.iter().copied().cloned() {
            let file = format!("{name}-{version}.tgz");
            std::fs::write(folder.path().join(&file), &archive).expect("it is writable");
            routes = routes.route(&format!("/charts/{file}"), get(archive));
        }
        Command::new("helm").args(["repo", "index"]).arg(folder.path()).run();
        let index = std::fs::read(folder.path().join("index.yaml")).expect("Helm has written it");
        let runtime = tokio::runtime::Runtime::new().expect("a runtime starts");
        let listener =
            runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).expect("a port is free");
        let address = format!("http://{}/charts", listener.local_addr().expect("it is bound"));
        runtime.spawn(
            axum::serve(listener, routes.route("/charts/index.yaml", get(index))).into_future(),
        );
        Self { address, _runtime: runtime }
    }
}

#[test]
#[ignore = "needs a cluster"]
fn an_index_leads_through_the_newest_patch_of_each_minor_version() {
    let t = Test::new();
    let all =
        ["1.0.0", "1.1.0", "1.1.1", "1.2.0", "1.3.0-rc.1", "2.0.0"].map(|it| chart(&t, it, &[]));
    let repository = Repository::of(&all.each_ref());
    t.chart_source(&[], json!({"helm": {"repository": repository.address}}));
    t.subscribe_chart(&all[0], json!({"version": "1.0.0"}));
    t.runs_chart(&all[0]);

    t.amend_chart(&all[0], json!({"version": null}));
    t.runs_chart(&all[3]);
    t.approve_next();

    let subscription = t.runs_chart(&all[5]);
    let mut versions = Vec::from_iter(
        subscription["status"]["history"].items().iter().map(|it| it["version"].text()),
    );
    versions.sort();
    assert_eq!(versions, ["1.0.0", "1.1.1", "1.2.0", "2.0.0"]);
}

#[test]
#[ignore = "needs a cluster and cosign"]
fn a_private_chart_is_used_with_its_login_once_it_is_signed() {
    let (t, signer) = (Test::new(), Signer::new());
    let (app, gate) = (chart(&t, "1.0.0", &[]), Gate::before(&t.cluster.registry, "sesame"));
    t.push_chart(&app);
    gate.write_secret(&t, "login", "sesame");
    t.chart_source(
        &[&app.name],
        json!({
            "helm": {"repository": t.chart_repository().replace(&t.cluster.registry, &gate.host)},
            "secrets": ["login"],
            "verify": {"publicKeys": [signer.public_key()]},
        }),
    );

    t.subscribe_chart(&app, json!({}));
    t.wait(SUBSCRIPTION, &app.name, |it| it.says(&["is not signed"]));
    assert!(t.list(DEPLOYMENT).is_empty());

    signer.sign(&format!("{}/{}:1.0.0", &t.chart_repository()["oci://".len()..], app.name), false);
    t.runs_chart(&app);
}

#[test]
#[ignore = "needs a cluster"]
fn charts_and_their_images_are_mirrored_from_either_kind_of_repository() {
    let t = Test::new();
    let (image, prefix) =
        (format!("{}/operator:1", t.name), t.cluster.reference(&t.unique("mirror")));
    t.cluster.push_files(&Files::new(), None, &image);
    let operator = OPERATOR
        .replace("registry.example/operator:{{ .Chart.Version }}", &t.cluster.reference(&image));
    let [old, new] =
        ["1.0.0", "1.1.0"].map(|it| chart(&t, it, &[("templates/operator.yaml", &operator)]));
    let repository = Repository::of(&[&old, &new]);
    [&old, &new].into_iter().for_each(|chart| t.push_chart(chart));
    let copy_of = |address: &str| format!("{prefix}/{}", address.replacen(':', "_", 1));

    for source in [&t.chart_repository(), &repository.address] {
        let mut mirror = t.cluster.keelson();
        mirror
            .args(["mirror", "--catalog", source, "--to", &prefix, &format!("{}@>=1.1", new.name)])
            .run();

        let place = copy_of(source.split_once("://").expect("it is an address").1);
        assert_eq!(
            t.cluster.crane("ls").arg(format!("{place}/{}", new.name)).run().trim(),
            "1.1.0"
        );
        assert_eq!(
            t.helm(&format!("show values --plain-http oci://{place}/{}", new.name))
                .run()
                .trim_end()
                .lines()
                .last(),
            VALUES.lines().last()
        );
        t.chart_source(&[&new.name], json!({"helm": {"repository": format!("oci://{place}")}}));
    }
    t.cluster.crane("digest").arg(copy_of(&t.cluster.reference(&image))).run();
    t.subscribe_chart(&new, json!({}));
    t.runs_chart(&new);
}
