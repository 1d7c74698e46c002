//! Catalogs that are not images, and the PackageManifests that list any catalog.

use std::net::TcpListener;

use bytes::{BufMut, Bytes, BytesMut};
use prost::encoding::string;
use tokio::runtime::Runtime;

use super::*;

fn source(name: &str, spec: Value) -> Value {
    json!({"apiVersion": CATALOG_SOURCE.api_version, "kind": "CatalogSource", "metadata": {"name": name}, "spec": spec})
}

#[test]
#[ignore = "needs a cluster"]
fn a_config_map_is_a_catalog_and_an_edit_to_it_is_an_update() {
    let t = Test::new();
    let widget = t.crd("Widget");
    let (v1, wider) =
        (t.bundle("app", "1.0.0").owns(widget.clone()), widget.clone().versions(&["v1", "v2"]));
    let [v1, v2] =
        [&v1, &v1.next("1.1.0").owns(wider.clone())].map(|it| it.in_package(&t.unique("App")));
    let name = t.unique("app");
    let publish = |head: &Bundle, csvs: Value| {
        let channels = json!([{"name": "stable", "currentCSV": head.name}]);
        t.config_map("bundles", json!({
            "packages": json!([{"packageName": head.package, "channels": channels}]).to_string(),
            "clusterServiceVersions": csvs.to_string(),
            "customResourceDefinitions": json!([widget.0, wider.0]).to_string(),
        }));
    };
    t.apply(source("main", json!({"sourceType": "configmap", "configMap": "bundles"})));
    t.wait(CATALOG_SOURCE, "main", |it| it["status"]["reason"] == "ConfigMapError");
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": t.name, "uid": t.get(NAMESPACE, &t.name).uid()});
    t.config_map("bundles", json!({}));
    t.patch(CONFIG_MAP, "bundles", json!({"metadata": {"ownerReferences": [owner]}}));

    publish(&v1, json!([v1.csv()]));
    t.apply(merged(t.subscription(&v1, json!({})), json!({"metadata": {"name": name}})));
    t.wait(SUBSCRIPTION, &name, Object::ready);
    assert_eq!(t.get(CRD, widget.name())["spec"]["versions"].items().len(), 1);
    assert!(t.get(OPERATOR, &format!("{name}.{}", t.name)).exists());

    publish(&v2, json!([v1.csv(), v2.csv()]));
    t.wait(SUBSCRIPTION, &name, |it| it.ready() && it["status"]["installedCSV"] == v2.name);
    assert_eq!(t.get(CRD, widget.name())["spec"]["versions"].items().len(), 2);
    t.wait(PACKAGE_MANIFEST, &name, |it| it["status"]["channels"][0]["currentCSV"] == v2.name);
    let read = t.get(CONFIG_MAP, "bundles")["metadata"].take();
    t.wait(CATALOG_SOURCE, "main", |it| {
        let reference = &it["status"]["configMapReference"];
        let fields = ["name", "namespace", "uid", "resourceVersion"];
        fields.iter().all(|field| reference[field] == read[field])
            && reference["lastUpdateTime"].exists()
    });
    let owners = read["ownerReferences"].items().iter().map(|it| it["kind"].text());
    assert_eq!(Vec::from_iter(owners), ["Namespace", "CatalogSource"]);
}

/// A gRPC message of string fields, by their numbers in OLM's registry API.
fn message(fields: &[(u32, &str)]) -> Bytes {
    let (mut body, mut frame) = (Vec::new(), BytesMut::new());
    for (number, text) in fields {
        string::encode(*number, &text.to_string(), &mut body);
    }
    frame.put_u8(0);
    frame.put_u32(body.len() as u32);
    frame.put_slice(&body);
    frame.freeze()
}

/// Answers each call of `api.Registry` with the message for that method.
async fn serve(
    socket: tokio::net::TcpStream,
    answers: [(&str, Bytes); 3],
) -> Result<(), h2::Error> {
    let mut connection = h2::server::handshake(socket).await?;
    while let Some((request, mut reply)) = connection.accept().await.transpose()? {
        let method = request.uri().path().trim_start_matches("/api.Registry/");
        let answer = answers.iter().find(|(name, _)| *name == method);
        let answer = answer.map_or(message(&[]), |(_, answer)| answer.clone());
        tokio::spawn(async move {
            let mut body = request.into_body();
            while body.data().await.is_some() {}
            let head = http::Response::builder().header("content-type", "application/grpc");
            let mut stream =
                reply.send_response(head.body(()).expect("the head is valid"), false)?;
            stream.send_data(answer, false)?;
            let ok = (http::HeaderName::from_static("grpc-status"), 0.into());
            stream.send_trailers(http::HeaderMap::from_iter([ok]))
        });
    }
    Ok(())
}

/// Serves `bundle` until the runtime is dropped.
fn start_server(t: &Test, listener: &TcpListener, bundle: &Bundle) -> std::io::Result<Runtime> {
    t.main_catalog().push_bundle(bundle);
    let image = t.cluster.reference(&t.main_catalog().bundle_path(bundle));
    let (csv, Bundle { name, package, version, .. }) = (bundle.csv(), bundle);
    let entry = [
        (1, &**name),
        (2, package),
        (3, "stable"),
        (6, &image),
        (9, version),
        (13, csv["spec"]["replaces"].text()),
    ];
    let answers = [
        ("ListBundles", message(&entry)),
        ("GetBundle", message(&[&entry[..], &[(4, &csv.to_string())]].concat())),
        ("GetPackage", message(&[(1, package), (3, "stable")])),
    ];
    let (runtime, listener) = (Runtime::new()?, listener.try_clone()?);
    listener.set_nonblocking(true)?;
    runtime.spawn(async move {
        let listener = tokio::net::TcpListener::from_std(listener).expect("it listens");
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(serve(socket, answers.clone()));
        }
    });
    Ok(runtime)
}

#[test]
#[ignore = "needs a cluster"]
fn a_registry_server_is_a_catalog_by_its_address_and_is_read_again_when_it_restarts() {
    let t = Test::new();
    let (app, listener) = (t.bundle("app", "1.0.0"), TcpListener::bind("127.0.0.1:0").unwrap());
    let (server, address) =
        (start_server(&t, &listener, &app).unwrap(), listener.local_addr().unwrap().to_string());

    // No poll comes within this test.
    let strategy = json!({"registryPoll": {"interval": "24h"}});
    t.apply(source(
        "main",
        json!({"sourceType": "grpc", "address": address, "updateStrategy": strategy}),
    ));
    t.subscribe(&app, json!({}));

    t.installed(&app);
    let state = &t.get(CATALOG_SOURCE, "main")["status"]["connectionState"];
    assert_eq!((state["lastObservedState"].text(), state["address"].text()), ("READY", &*address));
    t.wait(PACKAGE_MANIFEST, &app.package, |it| it["status"]["defaultChannel"] == "stable");

    drop(server);
    let _server = start_server(&t, &listener, &app.next("1.1.0")).unwrap();
    t.installed(&app.next("1.1.0"));
    t.delete(CATALOG_SOURCE, "main");
}

#[test]
#[ignore = "needs a cluster"]
fn global_packages_are_listed_in_operators_and_wherever_a_label_asks() {
    let t = Test::private(&[]);
    let (app, stock) = (t.bundle("app", "1.0.0"), t.cluster.namespace("operators"));
    let global = t.cluster.namespace("olm").catalog("global");
    let label = |value| json!({"metadata": {"labels": {"keelson.dev/global-packages": value}}});
    let others = Vec::from_iter((0..30).map(|it| t.bundle(&format!("a{it}"), "1.0.0")));
    global.publish(&Vec::from_iter(others.iter().chain([&app])));

    global.create(json!({}));

    // At once, before the catalog has been read or its packages listed.
    t.cluster.keelson().args(["install", &app.package, "-n", &t.name]).run();
    let copy = stock.wait(PACKAGE_MANIFEST, &app.package, Object::exists);
    assert_eq!(copy["status"]["catalogSourceNamespace"], "olm");
    let found = t.cluster.keelson().args(["search", &app.package, "-A"]).run();
    assert_eq!(found.lines().filter(|line| line.contains(&app.package)).count(), 1, "{found}");
    let last = t.bundle("zither", "1.0.0");
    global.publish(&Vec::from_iter(others.iter().chain([&app, &last])));
    stock.wait(PACKAGE_MANIFEST, &last.package, Object::exists);
    let is_to_copy = |it: &&Write| it.namespace == stock.name && it.name == app.package;
    assert_eq!(t.writes().iter().filter(is_to_copy).count(), 1);
    assert!(t.list(PACKAGE_MANIFEST).is_empty());
    t.patch(NAMESPACE, &t.name, label("true"));
    t.wait(PACKAGE_MANIFEST, &app.package, Object::exists);
    t.patch(NAMESPACE, &t.name, label("false"));
    t.gone(PACKAGE_MANIFEST, &app.package);
    t.cluster.namespace("olm").delete(CATALOG_SOURCE, "global");
    stock.gone(PACKAGE_MANIFEST, &app.package);
}

#[test]
#[ignore = "needs a cluster"]
fn package_manifests_follow_their_catalogs_and_are_written_only_on_change() {
    let t = Test::new();
    let v1 = t.bundle("app", "1.0.0").spec(json!({"provider": {"name": "Acme Inc."}}));
    let (v2, other) = (v1.next("1.1.0"), t.bundle("other", "1.0.0"));
    t.offer(&[&v1, &other]);
    let untouched = t.wait(PACKAGE_MANIFEST, &other.package, Object::exists);

    t.offer(&[&v1, &v2, &other]);
    let listed = t.wait(PACKAGE_MANIFEST, &v1.package, |it| {
        it["status"]["channels"][0]["currentCSV"] == v2.name
    });
    let (status, labels) = (&listed["status"], &listed["metadata"]["labels"]);
    assert_eq!((labels["catalog"].text(), labels["catalog-namespace"].text()), ("main", &*t.name));
    assert_eq!(status["provider"]["name"], "Acme Inc.");
    assert_eq!(status["channels"][0]["currentCSVDesc"]["installModes"].items().len(), 4);
    let image = t.cluster.reference(&t.main_catalog().bundle_path(&v1));
    let entry = json!({"name": v1.name, "version": "1.0.0", "bundleImage": image});
    assert_eq!(status["channels"][0]["entries"][1], entry);
    assert_mentions(&t.kubectl("get packagemanifests").run(), &["CATALOG", &v1.package]);

    let preferred = t.catalog("preferred");
    preferred.publish(&[&v1]);
    preferred.create(json!({"priority": 10}));
    t.wait(PACKAGE_MANIFEST, &v1.package, |it| it["status"]["catalogSource"] == "preferred");
    t.wait(PACKAGE_MANIFEST, &format!("{}.main", v1.package), Object::exists);
    assert_eq!(t.get(PACKAGE_MANIFEST, &other.package).revision(), untouched.revision());

    t.delete(CATALOG_SOURCE, "main");
    until("one package to be left", || t.list(PACKAGE_MANIFEST).len() == 1);
}
