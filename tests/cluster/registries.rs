//! Private registries, mirrors, the allow-list, signatures and polling.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::registry_support::{self, USER, docker_config};
use crate::support::*;

/// A registry behind a password that can be changed.
pub struct Gate {
    pub host: String,
    password: Arc<Mutex<String>>,
    _runtime: tokio::runtime::Runtime,
}

pub fn basic(password: &str) -> String {
    BASE64_STANDARD.encode(format!("{USER}:{password}"))
}

impl Gate {
    pub fn before(registry: &str, password: &str) -> Self {
        let runtime = tokio::runtime::Runtime::new().expect("a runtime starts");
        let proxy = runtime.block_on(registry_support::Proxy::to(registry));
        let password = Arc::new(Mutex::new(password.to_owned()));
        let valid = password.clone();
        proxy.tamper(move |exchange| {
            let given = exchange.headers.get("authorization");
            let given = given.and_then(|it| it.to_str().ok()).unwrap_or_default();
            // Some registries do repeat what they were sent.
            let body = json!({"errors": [{"message": format!("refused {given}")}]});
            let refusal = http::Response::builder().status(401);
            let refusal = refusal.header("www-authenticate", "Basic realm=\"test\"");
            let is_valid = given == format!("Basic {}", basic(&valid.lock()));
            refusal.body(body.to_string().into()).ok().filter(|_| !is_valid)
        });
        Self { host: proxy.host.clone(), password, _runtime: runtime }
    }

    pub fn change_password(&self, password: &str) {
        *self.password.lock() = password.into();
    }

    pub fn write_secret(&self, namespace: &Namespace, name: &str, password: &str) {
        write_pull_secret(namespace, name, &self.host, password);
    }

    /// Publishes a catalog that names its bundles behind the gate, and gives its own name there.
    fn publish(&self, cluster: &Cluster, catalog: &Catalog, bundles: &[&Bundle]) -> String {
        catalog.push(&rehosted(catalog.build(bundles), &cluster.registry, &self.host));
        format!("{}/{}", self.host, catalog.path())
    }
}

pub fn write_pull_secret(namespace: &Namespace, name: &str, registry: &str, password: &str) {
    namespace.apply(json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name},
        "type": "kubernetes.io/dockerconfigjson",
        "stringData": {".dockerconfigjson": docker_config(registry, password)},
    }));
}

pub fn rehosted(mut files: Files, old: &str, new: &str) -> Files {
    for content in files.values_mut() {
        *content = String::from_utf8_lossy(content).replace(old, new).into();
    }
    files
}

#[test]
#[ignore = "needs a cluster"]
fn a_private_catalog_outlasts_a_change_of_password_and_tells_it_to_nobody() {
    let (t, passwords) = (Test::new(), ["first-sesame", "second-sesame"]);
    let (olm, gate) = (t.cluster.namespace("olm"), Gate::before(&t.cluster.registry, passwords[0]));
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    let (catalog, secret) = (olm.catalog(&t.unique("private")), t.unique("login"));
    let image = gate.publish(&t.cluster, &catalog, &[&v1]);
    let states = [olm.record(CATALOG_SOURCE), t.record(SUBSCRIPTION)];
    catalog.create(json!({"image": image, "secrets": [secret]}));
    olm.wait(CATALOG_SOURCE, &catalog.name, |it| it.says(&["401", &secret, "does not exist"]));
    gate.write_secret(&olm, &secret, passwords[0]);
    let pull_secrets = json!([{"name": "own"}]);
    t.subscribe(&v1, catalog.source(json!({"config": {"imagePullSecrets": pull_secrets}})));
    t.installed(&v1);

    gate.change_password(passwords[1]);
    gate.publish(&t.cluster, &catalog, &[&v1, &v2]);
    olm.wait(CATALOG_SOURCE, &catalog.name, |it| it.is("Stale") && it.says(&["401"]));
    gate.write_secret(&olm, &secret, passwords[1]);
    let last = [catalog.served(), t.installed(&v2)];

    let pod = &t.get(DEPLOYMENT, &v2.package)["spec"]["template"]["spec"];
    assert_eq!(pod["imagePullSecrets"], pull_secrets);
    assert_eq!(t.list(SECRET), [] as [Value; 0]);
    let states = states.iter().zip(&last).flat_map(|(states, last)| states.through(last));
    let objects = states.chain([olm.list(EVENT), t.list(EVENT), t.list(PLAN)].concat());
    let told = Value::from_iter(objects).to_string() + &t.cluster.controller_log();
    for password in passwords {
        assert!(!told.contains(password) && !told.contains(&basic(password)), "{password}");
    }
    olm.delete(CATALOG_SOURCE, &catalog.name);
    olm.delete(SECRET, &secret);
}

#[test]
#[ignore = "needs a cluster"]
fn an_unchanged_tag_costs_only_digest_checks() {
    let t = Test::new();
    let proxy = Proxy::start(&t.cluster);
    let catalog = t.main_catalog().via(&proxy);
    let app = t.bundle("app", "1.0.0");
    catalog.publish(&[&app]);
    // The shortest interval is a second, so ten sources share the hundred polls.
    let image = format!("{}/{}", proxy.address, catalog.path());
    for number in 0..10 {
        let name = format!("poller-{number}");
        t.catalog(&name).create(json!({"image": image}));
        t.wait(CATALOG_SOURCE, &name, |it| it.is("Ready"));
    }
    until("each source to be listed", || t.list(PACKAGE_MANIFEST).len() == 10);
    let polls = |count| {
        let before = proxy.requests().len();
        until("more polls", || proxy.requests().len() >= before + count);
        proxy.requests().split_off(before)
    };
    polls(20);
    let writes = t.writes();

    let requests = polls(100);

    let check = format!("HEAD /v2/{}", catalog.path().replace(':', "/manifests/"));
    assert!(requests.iter().all(|it| *it == check), "{requests:?}");
    assert_eq!(t.writes(), writes);
}

#[test]
#[ignore = "needs a cluster"]
fn a_registry_that_asks_for_a_pause_is_not_polled_meanwhile() {
    let (t, runtime) = (Test::new(), tokio::runtime::Runtime::new().unwrap());
    let proxy = runtime.block_on(registry_support::Proxy::to(&t.cluster.registry));
    proxy.tamper(|exchange| {
        let refusal = http::Response::builder().status(429).header("retry-after", "3600");
        refusal.body("".into()).ok().filter(|_| exchange.uri.path().contains("/limited/"))
    });
    for (name, answer) in [("limited", "429"), ("absent", "404")] {
        t.catalog(name).create(json!({"image": format!("{}/{name}/catalog:1", proxy.host)}));
        t.wait(CATALOG_SOURCE, name, |it| it.says(&[answer]));
    }
    proxy.take();

    let mut asked = Vec::new();
    until("the other catalog to be tried again and again", || {
        asked.extend(proxy.take().iter().map(|exchange| exchange.uri.path().to_owned()));
        asked.len() >= 6
    });

    assert!(asked.iter().all(|path| path.contains("/absent/")), "{asked:?}");
}

/// A cosign key pair.
pub struct Signer(TempDir);

impl Signer {
    pub fn new() -> Self {
        let signer = Self(tempfile::tempdir().expect("a temporary folder can be made"));
        signer.cosign(&["generate-key-pair"]);
        signer
    }

    fn cosign(&self, arguments: &[&str]) {
        let mut cosign = std::process::Command::new("cosign");
        cosign.current_dir(self.0.path()).env("HOME", self.0.path());
        cosign.env("COSIGN_PASSWORD", "").args(arguments).run();
    }

    pub fn sign(&self, image: &str, as_referrer: bool) {
        let offline = ["--use-signing-config=false", "--tlog-upload=false"];
        let format = format!("--new-bundle-format={as_referrer}");
        self.cosign(
            &[&["sign", "--yes", "--key=cosign.key", &format, image], &offline[..]].concat(),
        );
    }

    pub fn public_key(&self) -> String {
        std::fs::read_to_string(self.0.path().join("cosign.pub")).expect("cosign wrote it")
    }
}

#[test]
#[ignore = "needs a cluster and cosign"]
fn only_what_is_signed_or_pinned_by_a_signed_catalog_is_used() {
    let (t, ours, stranger) = (Test::new(), Signer::new(), Signer::new());
    let v1 = t.bundle("app", "1.0.0");
    let v2 = v1.next("1.1.0");
    let catalog = t.main_catalog();
    let image = t.cluster.reference(&catalog.path());
    catalog.publish(&[&v1]);
    catalog.create(json!({"verify": {"publicKeys": [ours.public_key()]}}));
    t.subscribe(&v1, json!({}));
    let refused = t.wait(CATALOG_SOURCE, &catalog.name, |it| it.says(&["is not signed"]));
    assert_eq!(refused["status"]["reason"], "SignatureInvalid");

    ours.sign(&image, false);
    let verified = catalog.served();
    t.reports(&v1, &[&catalog.bundle_path(&v1), "is not signed"]);
    assert_eq!(t.installing_writes(), []);
    ours.sign(&t.cluster.reference(&catalog.bundle_path(&v1)), true);
    t.installed(&v1);

    let folder = tempfile::tempdir().unwrap();
    let mut publish = t.cluster.keelson();
    publish.args(["publish", "--catalog", &image, "--to", &t.cluster.reference(&t.name)]);
    publish.arg(v2.write(folder.path())).run();
    stranger.sign(&image, true);
    let stale = t.wait(CATALOG_SOURCE, &catalog.name, |it| it.says(&["no signature by any"]));
    assert!(stale.is("Stale") && stale.is("Ready"));
    assert_eq!(stale["status"]["digest"], verified["status"]["digest"]);
    assert!(!t.get(CSV, &v2.name).exists());

    ours.sign(&image, true);
    t.installed(&v2);
}

#[test]
#[ignore = "needs a cluster"]
fn what_was_read_before_there_were_keys_is_not_trusted_after() {
    let (t, ours) = (Test::new(), Signer::new());
    let (app, catalog) = (t.bundle("app", "1.0.0"), t.main_catalog());
    catalog.offer(&[&app]);
    ours.sign(&t.cluster.reference(&catalog.path()), false);
    t.subscribe(&app, json!({"installPlanApproval": "Manual"}));
    t.plan(&app, "RequiresApproval");

    catalog.create(json!({"verify": {"publicKeys": [ours.public_key()]}}));
    t.reports(&app, &[&catalog.bundle_path(&app), "is not signed"]);

    catalog.create(json!({"verify": {"publicKeys": ["mistyped"]}}));
    let source = t.wait(CATALOG_SOURCE, &catalog.name, |it| it.says(&["spec.verify.publicKeys"]));
    assert!(!source.is("Ready"));
}

/// Names its images in every place that operators do. `tagged` has `digest`.
fn naming_images(bundle: &Bundle, host: &str, digest: &str) -> Bundle {
    let (tagged, pinned) = (format!("{host}/operator:1"), format!("{host}/operator@{digest}"));
    let env = json!([{"name": "IMAGES", "value": format!("1.0={tagged}\n2.0={pinned}\n")}]);
    let init = json!({"initContainers": [{"name": "prepare", "image": pinned}]});
    bundle
        .container(
            json!({"image": tagged, "args": [format!("--solver-image={pinned}")], "env": env}),
        )
        .deployment(json!({"template": {"spec": init}}))
}

#[test]
#[ignore = "needs a cluster"]
fn behind_an_air_gap_only_the_mirror_and_listed_registries_are_asked() {
    let cluster = Cluster::private(&[]);
    let (origin, unlisted) = (Proxy::start(&cluster), Proxy::start(&cluster));
    let (gate, prefix) = (Gate::before(&cluster.registry, "sesame"), cluster.reference("mirror"));
    let copy = format!("{prefix}/{}", origin.address.replace(':', "_"));
    cluster.start_controller(&[
        &format!("--mirror={}={copy}", origin.address),
        &format!("--allow-registry={}", cluster.registry),
        &format!("--allow-registry={}", gate.host),
        "--pull-secret=login",
    ]);
    let t = Test::on(cluster.clone());
    let plain = t.bundle("app", "1.0.0");
    cluster.push_bundle(&plain, "operator:1");
    let digest = cluster.crane("digest").arg(cluster.reference("operator:1")).run();
    let app = naming_images(&plain, &origin.address, digest.trim());
    let catalog = t.main_catalog().via(&origin);
    catalog.publish(&[&app]);
    let source = format!("--catalog={}/{}", origin.address, catalog.path());
    cluster.keelson().args(["mirror", &source, "--to", &prefix, &app.package]).run();
    origin.fail("", Fault::Disconnect);
    let asked = origin.requests();

    catalog.create(json!({}));
    t.subscribe(&app, json!({}));
    t.installed(&app);

    let pod = t.get(DEPLOYMENT, &app.package)["spec"]["template"]["spec"].to_string();
    assert_eq!((pod.matches(&copy).count(), pod.matches(&origin.address).count()), (5, 0), "{pod}");
    assert_eq!(origin.requests(), asked);
    cluster.crane("manifest").arg(format!("{copy}/operator@{}", digest.trim())).run();

    let (image, address) = (format!("{}/catalog:1", unlisted.address), &unlisted.address);
    for (name, spec) in
        [("image", json!({"image": image})), ("server", json!({"image": null, "address": address}))]
    {
        t.catalog(name).create(spec);
        t.wait(CATALOG_SOURCE, name, |it| it.says(&["--allow-registry"]));
    }
    assert_eq!(unlisted.requests(), [""; 0]);

    the_controllers_login_serves_only_global_catalogs(&t, &gate);
}

fn the_controllers_login_serves_only_global_catalogs(t: &Test, gate: &Gate) {
    let olm = t.cluster.namespace("olm");
    gate.write_secret(&olm, "login", "sesame");
    let global = olm.catalog("private");
    let image = gate.publish(&t.cluster, &global, &[&t.bundle("other", "1.0.0")]);
    global.create(json!({"image": image}));
    let served = global.served();

    let pinned = format!("{image}@{}", served["status"]["digest"].text());
    t.catalog("borrowed").create(json!({"image": pinned, "secrets": ["login"]}));
    assert!(!t.wait(CATALOG_SOURCE, "borrowed", |it| it.says(&["401"])).is("Ready"));
}
