//! The client's behaviour. Tests that are not ignored need nothing but cargo.

mod authentication;
mod caching;
mod ecr;
mod faults;
mod formats;
mod layers;
mod names;
mod signatures;
#[path = "../../../../tests/registry/support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::path::Path;

use axum::body::Body;
use clap::Parser;
use http::Response;

use super::{Built, Credentials, Image, Options, Registry};
use support::{Auth, Exchange, Proxy, Server};

type Files = BTreeMap<String, Vec<u8>>;

fn try_options(flags: &[&str]) -> Result<Options, clap::Error> {
    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        options: Options,
    }
    Line::try_parse_from(["keelson"].iter().chain(flags)).map(|line| line.options)
}

fn options(flags: &[&str]) -> Options {
    try_options(flags).unwrap()
}

/// A client that reaches 127.0.0.1 over plain HTTP.
fn client(flags: &[&str], cache: Option<&Path>) -> Registry {
    let flags = [&["--plain-http", "127.0.0.1"], flags].concat();
    Registry::new(&options(&flags), cache.map(Path::to_owned)).unwrap()
}

fn anonymous() -> Credentials {
    Credentials::default()
}

fn credentials(configs: &[String]) -> Credentials {
    let mut credentials = anonymous();
    for config in configs {
        credentials.add_docker_config(config.as_bytes()).unwrap();
    }
    credentials
}

fn login(registry: &str) -> Credentials {
    credentials(&[support::docker_config(registry, support::PASSWORD)])
}

fn files(entries: &[(&str, &str)]) -> Files {
    let owned = entries.iter().map(|(path, text)| ((*path).to_owned(), text.as_bytes().to_vec()));
    owned.collect()
}

fn sample() -> Files {
    files(&[("manifests/a.yaml", "kind: A"), ("metadata/b.yaml", "b: 1")])
}

/// Content that does not compress, and makes a layer too large to be held in memory.
fn bulky() -> Files {
    let mut noise = vec![0; 5 << 20];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    Files::from([("noise".to_owned(), noise)])
}

fn try_read(image: &Image, root: &str) -> Result<Files, String> {
    let mut found = Files::new();
    let walked = image.walk(root, &mut |path, reader| {
        let mut content = Vec::new();
        reader.read_to_end(&mut content)?;
        assert!(found.insert(path.to_owned(), content).is_none(), "{path} came twice");
        Ok(())
    });
    walked.map(|()| found).map_err(|error| error.to_string())
}

async fn push(client: &Registry, reference: &str, files: &Files, login: &Credentials) -> String {
    let image = Built::new(files, &BTreeMap::new()).unwrap();
    client.push_built(reference, &image, login).await.unwrap();
    image.digest
}

async fn pull(client: &Registry, reference: &str, login: &Credentials) -> Files {
    try_read(&client.pull(reference, login).await.unwrap(), "/").unwrap()
}

async fn refusal(client: &Registry, reference: &str, login: &Credentials) -> super::Error {
    client.pull(reference, login).await.err().expect("the pull must fail")
}

#[track_caller]
fn assert_says(message: impl ToString, part: &str) {
    let message = message.to_string();
    assert!(message.contains(part), "{message:?} lacks {part:?}");
}

fn answer(status: u16, headers: &[(&str, &str)], body: impl Into<Body>) -> Response<Body> {
    let builder = Response::builder().status(status);
    let builder =
        headers.iter().fold(builder, |builder, (name, value)| builder.header(*name, *value));
    builder.body(body.into()).unwrap()
}

/// Whether a request asks for a blob that is gzipped, as only layers are.
fn is_layer(exchange: &Exchange) -> bool {
    exchange.answer.body().starts_with(&[0x1f, 0x8b])
}

/// One image in a registry, reached through a proxy.
struct Published {
    server: Server,
    proxy: Proxy,
    reference: String,
    digest: String,
    login: Credentials,
}

impl Published {
    async fn new(auth: Auth<'_>, files: &Files) -> Self {
        let server = Server::plain(auth).await;
        let proxy = Proxy::to(&server.host).await;
        let direct = format!("{}/team/image:1", server.host);
        let digest = push(&client(&[], None), &direct, files, &login(&server.host)).await;
        Self {
            reference: format!("{}/team/image:1", proxy.host),
            login: login(&proxy.host),
            server,
            proxy,
            digest,
        }
    }

    async fn pull(&self, client: &Registry) -> Files {
        pull(client, &self.reference, &self.login).await
    }

    async fn refusal(&self, client: &Registry) -> super::Error {
        refusal(client, &self.reference, &self.login).await
    }
}
