//! Catalogs that are built from images, and images that are not what they are taken for.

use crate::support::{Auth, Server, succeed};
use crate::{CSV, User, fail};

#[tokio::test]
#[ignore = "needs a registry"]
async fn a_template_is_expanded_from_pushed_bundles() {
    let server = Server::plain(Auth::Open).await;
    let (user, host) = (User::of(&server).await, &server.host);
    let keelson = |arguments: String| user.keelson(&format!("{arguments} --plain-http {host}"));
    for version in ["1.0.0", "1.1.0"] {
        let csv = format!("\u{feff}{}", CSV.replace("1.0.0", version));
        let utf16: Vec<_> = csv.encode_utf16().flat_map(u16::to_le_bytes).collect();
        std::fs::write(user.path("lamp/manifests/csv.yaml"), utf16).unwrap();
        succeed(&mut keelson(format!("bundle push lamp {host}/lamp:{version}"))).await;
    }
    let template = |version| {
        let bundles = format!("[{{image: {host}/lamp:1.0.0}}, {{image: {host}/lamp:{version}}}]");
        let head = "schema: olm.semver\ngenerateMajorChannels: true";
        user.write("t.yaml", &format!("{head}\nstable: {{bundles: {bundles}}}"));
    };
    template("9.9.9");
    fail(&mut keelson("catalog build t.yaml --out out".into()), "lamp:9.9.9").await;
    assert!(!user.path("out").exists());

    template("1.1.0");
    succeed(&mut keelson("catalog build t.yaml --out out".into())).await;
    let built = std::fs::read_to_string(user.path("out/lamp/catalog.json")).unwrap();
    assert!(built.contains(r#"{"name":"lamp.v1.1.0","replaces":"lamp.v1.0.0"}"#), "{built}");

    succeed(&mut keelson(format!("catalog push out {host}/catalog:1"))).await;
    let said = succeed(&mut keelson(format!("catalog validate {host}/catalog:1"))).await;
    assert!(said.ends_with("1 package, 2 bundles"), "{said}");
    fail(&mut keelson(format!("catalog validate {host}/lamp:1.0.0")), "not a catalog").await;
    fail(&mut keelson(format!("bundle validate {host}/catalog:1")), "not a bundle").await;

    user.write("out/bad.yaml", "{schema: olm.package, name: bad}");
    fail(&mut keelson(format!("catalog push out {host}/catalog:1")), "nothing was pushed").await;
    succeed(&mut keelson(format!("catalog push out {host}/catalog:1 --force"))).await;
    fail(&mut keelson(format!("catalog validate {host}/catalog:1")), "bad.yaml:1: package bad")
        .await;
}

#[tokio::test]
#[ignore = "needs a registry and crane"]
async fn a_sqlite_index_is_refused_with_the_way_to_migrate() {
    let server = Server::plain(Auth::Open).await;
    let (user, host) = (User::of(&server).await, &server.host);
    let keelson =
        |arguments| user.keelson(&format!("{arguments} {host}/index:1 --plain-http {host}"));
    succeed(&mut keelson("bundle push lamp")).await;
    let label = "operators.operatorframework.io.index.database.v1=/database/index.db";
    succeed(&mut user.run("crane", &format!("mutate --label {label} {host}/index:1"))).await;
    fail(&mut keelson("catalog validate"), "opm migrate").await;
}
