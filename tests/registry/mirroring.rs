//! `keelson mirror`, checked with crane, oras and cosign.

use std::time::Instant;

use axum::body::Body;
use http::{Response, StatusCode};
use serde_json::json;
use tokio::process::Command;

use crate::releasing::named;
use crate::support::{Auth, Proxy, Server, succeed};
use crate::{User, fail};

const SIGN: &str =
    "cosign sign --yes --key=cosign.key --use-signing-config=false --tlog-upload=false";

/// Three versions of `lamp`, which needs `bulb`, and `wick`, which nothing needs.
struct World {
    user: User,
    origin: Server,
    mirror: Server,
}

impl World {
    async fn new() -> Self {
        let (origin, mirror) = (Server::plain(Auth::Open).await, Server::plain(Auth::Open).await);
        let user = User::of(&origin).await;
        let world = Self { user, origin, mirror };
        world.push_operator_image().await;
        let needs =
            "dependencies: [{type: olm.package, value: {packageName: bulb, version: '>=1.0.0'}}]";
        for name in ["lamp-1.0.0", "lamp-1.1.0", "lamp-1.2.0", "bulb-1.0.0", "wick-1.0.0"] {
            let (user, (package, version)) = (&world.user, name.split_once('-').unwrap());
            user.bundle(package, version, "stable", "");
            let path = format!("{name}/manifests/csv.yaml");
            let csv = std::fs::read_to_string(user.path(&path)).unwrap();
            let image = format!("registry.example/{package}:{version}");
            user.write(&path, &csv.replace(&image, &world.expand("ORIGIN/operator:1")));
            if package == "lamp" {
                user.write(&format!("{name}/metadata/dependencies.yaml"), needs);
            }
        }
        let all = "lamp-1.0.0 lamp-1.1.0 lamp-1.2.0 bulb-1.0.0 wick-1.0.0";
        world.run(&format!("keelson publish {all} --mode semver --to ORIGIN/ops")).await;
        world
    }

    /// For two platforms, one with a layer that is too large to be held in memory.
    async fn push_operator_image(&self) {
        for (platform, size) in [("amd64", 5 << 20), ("arm64", 100)] {
            let mut noise = vec![0; size];
            fastrand::fill(&mut noise);
            std::fs::write(self.user.path("program"), noise).unwrap();
            let image = format!("ORIGIN/operator:{platform}");
            self.run("tar -cf layer.tar program").await;
            self.run(&format!("crane append --new_layer layer.tar --new_tag {image}")).await;
            self.run(&format!("crane mutate --set-platform linux/{platform} {image}")).await;
        }
        self.run("crane index append -m ORIGIN/operator:amd64 -m ORIGIN/operator:arm64 -t ORIGIN/operator:1").await;
    }

    /// `COPY` is where the mirror keeps what is at `ORIGIN`.
    fn expand(&self, text: &str) -> String {
        let copy = format!("MIRROR/olm/{}", self.origin.host.replace(':', "_"));
        let text = text.replace("COPY", &copy).replace("MIRROR", &self.mirror.host);
        text.replace("ORIGIN", &self.origin.host)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = match self.expand(line).split_once(' ').unwrap() {
            ("keelson", rest) => self.user.keelson(&format!("{rest} --plain-http 127.0.0.1")),
            (program, rest) => self.user.run(program, rest),
        };
        command.env("COSIGN_PASSWORD", "");
        command
    }

    async fn run(&self, line: &str) -> String {
        succeed(&mut self.command(line)).await
    }

    /// The operator's image in cosign's older format, and the catalog as a referrer.
    async fn sign(&self) {
        self.run("cosign generate-key-pair").await;
        self.run(&format!("{SIGN} --new-bundle-format=false ORIGIN/operator:1")).await;
        self.run(&format!("{SIGN} --new-bundle-format=true ORIGIN/ops/catalog")).await;
    }

    async fn assert_whole(&self, path: &str) {
        let digest = self.run(&format!("crane digest ORIGIN/{path}")).await;
        assert_eq!(self.run(&format!("crane digest COPY/{path}")).await, digest);
        self.run(&format!("crane pull --format oci COPY/{path} pulled")).await;
    }
}

#[tokio::test]
#[ignore = "needs a registry and crane"]
async fn a_range_is_mirrored_with_its_upgrades_and_dependencies_and_resumes() {
    let world = World::new().await;
    let proxy = Proxy::to(&world.mirror.host).await;
    let line =
        format!("keelson mirror --catalog ORIGIN/ops/catalog --to {}/olm lamp@>=1.1", proxy.host);
    let listed = world.run(&format!("{line} --dry-run")).await;
    assert_eq!((listed.lines().count(), proxy.take().len()), (4, 0), "{listed}");
    let targets = world.run(&format!("{line} --dry-run=targets")).await;
    proxy.tamper(|exchange| {
        let mut refusal = Response::new(Body::empty());
        *refusal.status_mut() = StatusCode::FORBIDDEN;
        exchange.uri.path().contains("/bulb/").then_some(refusal)
    });
    fail(&mut world.command(&line), "could not copy 1 image").await;
    fail(&mut world.command(&line), "[4/4] ").await;
    assert!(!world.run("crane catalog MIRROR").await.contains("catalog"));
    proxy.tamper(|_| None);
    proxy.take();

    let catalog = world.run(&line).await;

    for write in proxy.take().iter().filter(|it| it.method == "PUT") {
        let path = write.uri.path();
        assert!(path.contains("/bulb/") || path.contains("/catalog/"), "{path} was there");
    }
    let lamp = world.user.listed(&catalog, "lamp").await;
    let entries = json!([
        {"name": "lamp.v1.1.0", "replaces": "lamp.v1.0.0"},
        {"name": "lamp.v1.2.0", "replaces": "lamp.v1.1.0"},
    ]);
    assert_eq!(named(&lamp, "stable")["entries"], entries);
    let said = world.run("keelson catalog validate ORIGIN/ops/catalog --mirror ORIGIN=COPY").await;
    assert!(said.ends_with("2 packages, 3 bundles"), "{said}");
    let bundle = named(&lamp, "lamp.v1.2.0")["image"].as_str().unwrap();
    world.assert_whole(bundle.split_once('/').unwrap().1).await;
    world.assert_whole("operator:1").await;
    let filled = world.run("crane catalog MIRROR").await;
    assert!(!filled.contains("wick"));
    assert_eq!(targets.replace(&format!("{}/", proxy.host), ""), filled);
}

#[tokio::test]
#[ignore = "needs a registry and crane"]
async fn a_registry_that_takes_one_manifest_a_second_slows_a_run_and_does_not_end_it() {
    let world = World::new().await;
    let (proxy, mut last) = (Proxy::to(&world.origin.host).await, None::<Instant>);
    proxy.tamper(move |exchange| {
        exchange.uri.path().contains("/manifests/").then_some(())?;
        if last.is_none_or(|last| last.elapsed().as_secs() >= 1) {
            last = Some(Instant::now());
            return None;
        }
        Response::builder().status(429).body(Body::empty()).ok()
    });
    let line = "keelson mirror --catalog ORIGIN/ops/catalog --to MIRROR/olm wick";

    world.run(&format!("{line} --mirror ORIGIN={}", proxy.host)).await;

    assert!(proxy.take().len() > 5);
    world.assert_whole("operator:1").await;
}

#[tokio::test]
#[ignore = "needs a registry, crane and cosign"]
async fn a_catalog_is_signed_before_its_tag_moves() {
    let world = World::new().await;
    world.run("cosign generate-key-pair").await;
    world.user.bundle("wick", "1.1.0", "stable", "");
    let digest = || world.run("crane digest ORIGIN/ops/catalog");
    let publish = |signer: &str| {
        let mut command = world.command("keelson publish wick-1.1.0 --mode semver --to ORIGIN/ops");
        command.args(["--sign-with", &world.expand(signer)]);
        command
    };
    let before = digest().await;

    fail(&mut publish("false"), "--sign-with failed").await;
    assert_eq!(digest().await, before);
    let signer = format!("crane digest ORIGIN/ops/catalog >meanwhile && {SIGN}");
    let published = succeed(&mut publish(&signer)).await;

    assert_eq!(std::fs::read_to_string(world.user.path("meanwhile")).unwrap().trim(), before);
    assert_eq!(published, world.expand(&format!("ORIGIN/ops/catalog@{}", digest().await)));
    let verify = "--catalog ORIGIN/ops/catalog --verify cosign.pub --dry-run --to MIRROR/x";
    world.run(&format!("keelson mirror {verify} bulb")).await;
}

#[tokio::test]
#[ignore = "needs a registry, crane, oras and cosign"]
async fn digests_and_signatures_survive_the_way_through_a_layout() {
    let world = World::new().await;
    world.sign().await;
    let out = "keelson mirror --catalog ORIGIN/ops/catalog --all --to-layout drive";
    world.run("cosign generate-key-pair --output-key-prefix=other").await;
    fail(&mut world.command(&format!("{out} --verify other.pub")), "no signature by any").await;
    world.run(&format!("{out} --verify cosign.pub")).await;
    let digest = world.run("crane digest ORIGIN/operator:1").await;
    let by_oras = format!("oras copy --from-oci-layout drive@{digest} --to-oci-layout other:1");
    world.run(&by_oras).await;

    let back = "keelson mirror --from-layout drive --to MIRROR/olm";
    let blob = format!("drive/blobs/{}", digest.replace(':', "/"));
    world.user.write(&blob, "damaged");
    fail(&mut world.command(back), "it is damaged").await;
    world.run(out).await;
    let catalog = world.run(back).await;

    assert!(catalog.starts_with(&world.expand("COPY/ops/catalog@")), "{catalog}");
    world.assert_whole("ops/catalog").await;
    world.assert_whole("operator:1").await;
    let check = "cosign verify --insecure-ignore-tlog --key";
    world.run(&format!("{check} cosign.pub --new-bundle-format=false COPY/operator:1")).await;
    world
        .run("keelson mirror --catalog COPY/ops/catalog --verify cosign.pub --dry-run --to MIRROR/x wick")
        .await;

    let own = SIGN.replace("cosign.key", "other.key");
    world.run(&format!("{own} --new-bundle-format=false COPY/operator:1")).await;
    world.run(back).await;
    world.run(&format!("{check} other.pub --new-bundle-format=false COPY/operator:1")).await;

    let foreign = "keelson mirror --from-layout drive --to-layout lamp";
    fail(&mut world.command(foreign), "neither empty nor an OCI layout").await;
}

#[tokio::test]
#[ignore = "needs a registry and crane"]
async fn images_in_arguments_arrive_whole_and_shared_blobs_are_sent_once() {
    let world = World::new().await;
    world.run("crane tag ORIGIN/operator:amd64 twin").await;
    let container = "ORIGIN/operator:1, args: ['--helper-image=ORIGIN/operator:amd64', \
                     'ORIGIN/operator:twin', '--taint=nodes.invalid/gpu:NoSchedule']";
    let csv = crate::CSV.replace("registry.example/lamp:1.0.0", &world.expand(container));
    world.user.write("lamp/manifests/csv.yaml", &csv);
    world.run("keelson publish lamp --to ORIGIN/own").await;
    let out = "keelson mirror --catalog ORIGIN/own/catalog --to-layout drive";
    fail(&mut world.command(&format!("{out} lampp")), "\nDid you mean lamp?").await;
    let ended = world.command(&format!("{out} lamp")).output().await.unwrap();
    let said = String::from_utf8_lossy(&ended.stderr);
    assert!(ended.status.success(), "{said}");
    assert!(said.contains("warning: nodes.invalid/gpu:NoSchedule"), "{said}");

    // Damage that leaves the size as it was.
    for blob in std::fs::read_dir(world.user.path("drive/blobs/sha256")).unwrap() {
        let blob = blob.unwrap();
        let size = blob.metadata().unwrap().len().try_into().unwrap();
        std::fs::write(blob.path(), vec![0; size]).unwrap();
    }
    world.run(&format!("{out} lamp")).await;
    let proxy = Proxy::to(&world.mirror.host).await;
    world.run(&format!("keelson mirror --from-layout drive --to {}/olm", proxy.host)).await;

    world.assert_whole("operator:amd64").await;
    world.assert_whole("operator:twin").await;
    let mut sent = std::collections::BTreeSet::new();
    for upload in proxy.take().iter().filter(|it| it.method == "PUT") {
        if let Some(digest) = upload.uri.query().and_then(|it| it.split("digest=").nth(1)) {
            let repository = upload.uri.path().split("/blobs/").next().unwrap();
            assert!(sent.insert(format!("{repository} {digest}")), "{digest} was sent twice");
        }
    }
    assert!(!sent.is_empty());
}
