//! Images as other tools write them, and what Keelson writes.

use serde_json::{Value, json};

use super::layers::{archive, gzip};
use super::*;
use crate::digest::sha256;

const OCI: &str = "application/vnd.oci.image.manifest.v1+json";
const OCI_INDEX: &str = "application/vnd.oci.image.index.v1+json";
const DOCKER: &str = "application/vnd.docker.distribution.manifest.v2+json";
const DOCKER_LIST: &str = "application/vnd.docker.distribution.manifest.list.v2+json";

/// Writes to a repository without the code under test. Each method returns a descriptor.
struct Author {
    http: reqwest::Client,
    base: reqwest::Url,
}

impl Author {
    fn new(server: &Server) -> Self {
        Self {
            http: reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap(),
            base: format!("http://{}/v2/other/", server.host).parse().unwrap(),
        }
    }

    async fn blob(&self, media_type: &str, content: Vec<u8>) -> Value {
        let started =
            self.http.post(self.base.join("blobs/uploads/").unwrap()).send().await.unwrap();
        let place = started.headers()["location"].to_str().unwrap();
        self.put(&format!("{place}&digest={}", sha256(&content)), media_type, content).await
    }

    async fn put(&self, path: &str, media_type: &str, content: Vec<u8>) -> Value {
        let descriptor =
            json!({ "mediaType": media_type, "digest": sha256(&content), "size": content.len() });
        let request =
            self.http.put(self.base.join(path).unwrap()).header("content-type", media_type);
        request.body(content).send().await.unwrap().error_for_status().unwrap();
        descriptor
    }

    async fn manifest(&self, tag: &str, media_type: &str, mut manifest: Value) -> Value {
        manifest["schemaVersion"] = 2.into();
        manifest["mediaType"] = media_type.into();
        self.put(&format!("manifests/{tag}"), media_type, manifest.to_string().into()).await
    }

    async fn image(&self, tag: &str, media_type: &str, layers: &[(&str, Vec<u8>)]) -> Value {
        let config = json!({ "config": { "Labels": { "tag": tag } } }).to_string();
        let config = self.blob("application/vnd.oci.image.config.v1+json", config.into()).await;
        let mut described = Vec::new();
        for (suffix, content) in layers {
            described.push(self.blob(&format!("application/vnd.{suffix}"), content.clone()).await);
        }
        self.manifest(tag, media_type, json!({ "config": config, "layers": described })).await
    }
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn oci_and_docker_images_with_mixed_layers_are_merged() {
    let server = Server::plain(Auth::Open).await;
    let zstd = zstd::encode_all(&archive(&["c=3", ".wh.a"])[..], 1).unwrap();
    let layers = [
        ("docker.image.rootfs.diff.tar.gzip", gzip(&archive(&["a=1", "b=1"]))),
        ("oci.image.layer.v1.tar", archive(&["b=2"])),
        ("oci.image.layer.v1.tar+zstd", zstd),
    ];
    for media_type in [OCI, DOCKER] {
        Author::new(&server).image("1", media_type, &layers).await;
        let found =
            pull(&client(&[], None), &format!("{}/other:1", server.host), &anonymous()).await;
        assert_eq!(found, files(&[("b", "2"), ("c", "3")]));
    }
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn an_index_gives_its_linux_image_under_its_own_digest() {
    let server = Server::plain(Auth::Open).await;
    let (author, client) = (Author::new(&server), client(&[], None));
    let mut entries = Vec::new();
    for (os, architecture) in
        [("unknown", "unknown"), ("windows", "amd64"), ("linux", "arm64"), ("linux", "amd64")]
    {
        let mut entry = author.image(&format!("{os}-{architecture}"), OCI, &[]).await;
        entry["platform"] = json!({ "os": os, "architecture": architecture });
        entries.push(entry);
    }
    let reference = format!("{}/other:all", server.host);
    for (media_type, count, chosen) in
        [(OCI_INDEX, 4, "linux-amd64"), (DOCKER_LIST, 3, "linux-arm64")]
    {
        let index =
            author.manifest("all", media_type, json!({ "manifests": entries[..count] })).await;
        let image = client.pull(&reference, &anonymous()).await.unwrap();
        assert_eq!(image.labels["tag"], chosen);
        assert_eq!(image.digest, index["digest"]);
        assert_eq!(client.digest(&reference, &anonymous()).await.unwrap(), image.digest);
    }
    author.manifest("all", OCI_INDEX, json!({ "manifests": entries[..1] })).await;
    assert_says(refusal(&client, &reference, &anonymous()).await, "its index lists no image");
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn a_push_is_reproducible_and_uploads_nothing_twice() {
    let mut content = sample();
    content.insert(format!("{}/é.yaml", "long".repeat(60)), Vec::new());
    let published = Published::new(Auth::Open, &content).await;
    let client = client(&[], None);
    assert_eq!(push(&client, &published.reference, &content, &anonymous()).await, published.digest);
    let methods: Vec<_> = published.proxy.take().into_iter().map(|seen| seen.method).collect();
    assert_eq!(methods, ["HEAD", "HEAD", "PUT"]);
    assert_eq!(published.pull(&client).await, content);
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn a_mirror_serves_tags_and_digests_and_the_origin_hears_nothing() {
    let published = Published::new(Auth::Basic, &sample()).await;
    let (origin, mirror) = (&published.proxy.host, &published.server.host);
    let client = client(
        &[&format!("--mirror={origin}/up={mirror}/team"), &format!("--allow-registry={mirror}")],
        None,
    );
    for version in [":1".to_owned(), format!("@{}", published.digest)] {
        let reference = format!("{origin}/up/image{version}");
        assert_eq!(pull(&client, &reference, &login(mirror)).await, sample());
    }
    assert_says(
        published.refusal(&client).await,
        "is not among the registries that --allow-registry names",
    );
    assert!(published.proxy.take().is_empty());
}

#[tokio::test]
#[ignore = "needs a registry"]
async fn a_catalogs_program_and_cache_are_fetched_only_if_a_link_may_lead_there() {
    let server = Server::plain(Auth::Open).await;
    let (author, proxy) = (Author::new(&server), Proxy::to(&server.host).await);
    for (entry, content, fetched) in
        [("configs/a=1", "1", 1), ("configs/a -> /bin/opm", "program", 3)]
    {
        let steps = [
            ("COPY opm /bin/opm # buildkit", "bin/opm=program"),
            ("ADD catalog /configs # buildkit", entry),
            (
                "RUN /bin/opm serve /configs --cache-dir=/tmp/cache --cache-only # buildkit",
                "tmp/cache/a=2",
            ),
        ];
        let mut layers = Vec::new();
        for (_, entry) in steps {
            layers.push(
                author
                    .blob("application/vnd.oci.image.layer.v1.tar+gzip", gzip(&archive(&[entry])))
                    .await,
            );
        }
        let labels = json!({crate::content::catalog::CONFIGS_LABEL: "/configs"});
        let config = json!({"config": {"Labels": labels}, "history": steps.map(|(it, _)| json!({"created_by": it}))});
        let config = author
            .blob("application/vnd.oci.image.config.v1+json", config.to_string().into())
            .await;
        author.manifest("1", OCI, json!({"config": config, "layers": layers})).await;

        let image =
            client(&[], None).pull(&format!("{}/other:1", proxy.host), &anonymous()).await.unwrap();

        assert_eq!(try_read(&image, "/configs"), Ok(files(&[("a", content)])));
        let asked = proxy.take().into_iter().filter(is_layer).map(|it| it.uri.to_string());
        assert_eq!(std::collections::BTreeSet::from_iter(asked).len(), fetched);
    }
}
