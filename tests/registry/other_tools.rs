//! What Keelson pushes is read by crane and oras, and the reverse, over TLS and with a login.

use serde_json::Value;

use crate::support::{Auth, PASSWORD, Server, docker_config, succeed};
use crate::{CSV, User};

const CONFIGS_LABEL: &str = "operators.operatorframework.io.index.configs.v1";

struct Publisher {
    user: User,
    server: Server,
}

impl Publisher {
    async fn new() -> Self {
        let server = Server::tls(Auth::Basic).await;
        let user = User::of(&server).await;
        user.write(".docker/config.json", &docker_config(&server.host, PASSWORD));
        Self { user, server }
    }

    /// Runs a command line in which `@/` stands for the registry.
    async fn run(&self, line: &str) -> String {
        let line = line.replace("@/", &format!("{}/", self.server.host));
        let mut command = match line.split_once(' ').unwrap() {
            ("keelson", arguments) => self.user.keelson(arguments),
            (program, arguments) => self.user.run(program, arguments),
        };
        succeed(command.env("SSL_CERT_FILE", self.server.ca_file())).await
    }

    async fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(line).await).unwrap()
    }
}

#[tokio::test]
#[ignore = "needs a registry, crane and oras"]
async fn crane_and_oras_read_a_pushed_bundle() {
    let publisher = Publisher::new().await;
    let pinned = publisher.run("keelson bundle push lamp @/lamp:1").await;
    assert_eq!(publisher.run("crane digest --full-ref @/lamp:1").await, pinned);
    assert!(publisher.run("crane validate --remote @/lamp:1").await.starts_with("PASS"));
    let config = publisher.json("crane config @/lamp:1").await;
    assert_eq!(
        config["config"]["Labels"]["operators.operatorframework.io.bundle.package.v1"],
        "lamp"
    );
    publisher.run("crane export @/lamp:1 files.tar").await;
    assert_eq!(publisher.run("tar -xOf files.tar manifests/csv.yaml").await, CSV.trim());

    publisher.run("oras copy @/lamp:1 --to-oci-layout layout:1").await;
    let copied = publisher.run("oras resolve --oci-layout layout:1").await;
    assert!(pinned.ends_with(&format!("@{copied}")));
}

#[tokio::test]
#[ignore = "needs a registry, crane and oras"]
async fn bundles_from_crane_and_oras_render_like_our_own() {
    let publisher = Publisher::new().await;
    for line in [
        "keelson bundle push lamp @/lamp:own",
        "tar -C lamp -cf layer.tar .",
        "crane append --new_layer layer.tar --new_tag @/lamp:docker",
        "crane append --oci-empty-base --new_layer layer.tar --new_tag @/lamp:oci",
        "crane index append --manifest @/lamp:oci --tag @/lamp:index",
        "cp -r lamp/manifests lamp/metadata .",
        "oras push @/lamp:artifact manifests metadata",
    ] {
        publisher.run(line).await;
    }
    let own = publisher.json("keelson bundle render @/lamp:own").await;
    assert_eq!(own["name"], "lamp.v1.0.0");
    for tag in ["docker", "oci", "index", "artifact"] {
        let theirs = publisher.json(&format!("keelson bundle render @/lamp:{tag}")).await;
        assert_eq!(theirs["properties"], own["properties"], "{tag}");
    }
}

#[tokio::test]
#[ignore = "needs a registry and crane"]
async fn catalogs_pass_both_ways() {
    let publisher = Publisher::new().await;
    publisher.run("keelson catalog build lamp --image-prefix @/bundles --out configs").await;
    publisher.run("keelson catalog push configs @/catalog:own").await;
    let config = publisher.json("crane config @/catalog:own").await;
    assert_eq!(config["config"]["Labels"][CONFIGS_LABEL], "/configs");

    // As opm builds them: a base with a program, the catalog, and a cache above it.
    publisher.user.write("base/bin/opm", "program");
    publisher.user.write("base/configs/stale.json", "not a catalog");
    publisher.user.write("top/configs/.wh.stale.json", "");
    publisher.user.write("top/tmp/cache/digest", "0");
    for line in [
        "tar -C base -cf base.tar .",
        "crane export @/catalog:own configs.tar",
        "tar -C top -czf top.tgz .",
        "crane append --new_layer base.tar,configs.tar,top.tgz --new_tag @/catalog:theirs",
        &format!("crane mutate --label {CONFIGS_LABEL}=/configs @/catalog:theirs"),
    ] {
        publisher.run(line).await;
    }
    let verdict = publisher.run("keelson catalog validate @/catalog:theirs").await;
    assert!(verdict.ends_with("is valid: 1 package, 1 bundle"), "{verdict}");
}
