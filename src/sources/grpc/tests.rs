use std::future::{Ready, ready};

use futures::FutureExt;
use futures::stream::{self, BoxStream, StreamExt};
use http_body_util::{BodyExt, StreamBody};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tonic::Response;
use tonic::body::Body;
use tonic::server::{ServerStreamingService, UnaryService};

use super::messages::{Api, Channel, Deprecation, Typed};
use super::*;
use crate::content::catalog::Requirement;

/// What a test's server holds. With `fails`, its list breaks off after the last bundle.
#[derive(Clone, Default)]
struct Served {
    bundles: Vec<Bundle>,
    fails: bool,
}

impl ServerStreamingService<()> for Served {
    type Response = Bundle;
    type ResponseStream = BoxStream<'static, Result<Bundle, Status>>;
    type Future = Ready<Result<Response<Self::ResponseStream>, Status>>;

    fn call(&mut self, _: Request<()>) -> Self::Future {
        let brief = |bundle| Ok(Bundle { csv_json: String::new(), objects: Vec::new(), ..bundle });
        let end = self.fails.then(|| Err(Status::internal("the database is gone")));
        let list = self.bundles.clone().into_iter().map(brief).chain(end);
        ready(Ok(Response::new(stream::iter(list).boxed())))
    }
}

impl UnaryService<GetBundleRequest> for Served {
    type Response = Bundle;
    type Future = Ready<Result<Response<Bundle>, Status>>;

    fn call(&mut self, request: Request<GetBundleRequest>) -> Self::Future {
        let found =
            self.bundles.iter().find(|bundle| bundle.csv_name == request.get_ref().csv_name);
        ready(found.cloned().map(Response::new).ok_or(Status::not_found("no such bundle")))
    }
}

impl UnaryService<GetPackageRequest> for Served {
    type Response = Package;
    type Future = Ready<Result<Response<Package>, Status>>;

    fn call(&mut self, _: Request<GetPackageRequest>) -> Self::Future {
        let old = Channel { name: "old".into(), deprecation: deprecated("use stable") };
        let default_channel = "stable".into();
        ready(Ok(Response::new(Package {
            channels: vec![old],
            default_channel,
            deprecation: None,
        })))
    }
}

impl Served {
    async fn start(self) -> String {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(self.clone().serve(socket));
            }
        });
        address
    }

    async fn serve(self, socket: TcpStream) {
        socket.set_nodelay(true).unwrap();
        let mut connection = h2::server::handshake(socket).await.unwrap();
        while let Some(Ok((request, mut reply))) = connection.accept().await {
            let answer = self.clone().answer(request.map(body_of));
            tokio::spawn(async move {
                let (head, mut body) = answer.await.into_parts();
                let mut out = reply.send_response(http::Response::from_parts(head, ()), false)?;
                while let Some(frame) = body.frame().await {
                    match frame.unwrap().into_data() {
                        Ok(data) => out.send_data(data, false)?,
                        Err(frame) => out.send_trailers(frame.into_trailers().unwrap())?,
                    }
                }
                Ok::<_, h2::Error>(())
            });
        }
    }

    async fn answer(self, request: http::Request<Body>) -> http::Response<Body> {
        use tonic::server::Grpc;
        match request.uri().path() {
            LIST_BUNDLES => {
                Grpc::new(ProstCodec::<_, ()>::default()).server_streaming(self, request).await
            }
            GET_BUNDLE => {
                Grpc::new(ProstCodec::<_, GetBundleRequest>::default()).unary(self, request).await
            }
            _ => {
                Grpc::new(ProstCodec::<_, GetPackageRequest>::default()).unary(self, request).await
            }
        }
    }
}

fn body_of(mut incoming: h2::RecvStream) -> Body {
    let data = stream::poll_fn(move |context| incoming.poll_data(context));
    Body::new(StreamBody::new(data.map(|data| data.map(http_body::Frame::data))))
}

async fn catalog(address: &str) -> Result<Catalog, Error> {
    super::catalog(address, &Options::default()).await.map(|(catalog, _)| catalog)
}

#[tokio::test]
async fn a_server_that_restarts_is_not_taken_for_the_one_that_was_read() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let served = Served { bundles: vec![entry("app", "1.0.0", "stable", "")], fails: false };
    let options = Options::default();
    let accepted = listener.accept().map(|it| tokio::spawn(served.clone().serve(it.unwrap().0)));
    let (read, first) = tokio::join!(super::catalog(&address, &options), accepted);
    let (_, mut client) = read.unwrap();
    assert!(client.is_unbroken().await);

    tokio::spawn(async move { served.serve(listener.accept().await.unwrap().0).await });
    first.abort();
    first.await.unwrap_err();

    assert!(!client.is_unbroken().await && !client.is_unbroken().await);
}

fn deprecated(message: &str) -> Option<Deprecation> {
    Some(Deprecation { message: message.into() })
}

fn entry(package: &str, version: &str, channel: &str, replaces: &str) -> Bundle {
    let csv_name = format!("{package}.v{version}");
    let csv = json!({
        "kind": "ClusterServiceVersion",
        "metadata": {"name": csv_name},
        "spec": {"version": version, "displayName": "Shown", "minKubeVersion": "1.30.0"},
    });
    Bundle {
        csv_name,
        csv_json: csv.to_string(),
        package: package.into(),
        channel: channel.into(),
        version: version.into(),
        replaces: replaces.into(),
        image: format!("registry.example/{package}:{version}"),
        ..Bundle::default()
    }
}

#[tokio::test]
async fn a_served_catalog_becomes_an_index_without_its_bad_package() {
    let needs_db = json!({"packageName": "db", "version": ">=1.0.0"}).to_string();
    let newest = Bundle {
        provided_apis: vec![Api {
            group: "a.example".into(),
            version: "v1".into(),
            kind: "App".into(),
        }],
        dependencies: vec![Typed { kind: "olm.package".into(), json: needs_db }],
        skip_range: "<2.0.0".into(),
        ..entry("app", "2.0.0", "stable", "app.v1.0.0")
    };
    let bundles = vec![
        Bundle { deprecation: deprecated("too old"), ..entry("app", "1.0.0", "stable", "") },
        entry("app", "1.0.0", "old", ""),
        newest,
        entry("broken", "one", "stable", ""),
    ];
    let address = Served { bundles, fails: false }.start().await;
    let catalog = catalog(&address).await.unwrap();

    let app = &catalog.packages["app"];
    assert_eq!(
        app.head_names().collect::<Vec<_>>(),
        [("stable", "app.v2.0.0"), ("old", "app.v1.0.0")]
    );
    assert_eq!(app.channels["old"].deprecation.as_deref(), Some("use stable"));
    assert_eq!(app.channels["stable"].edges[1].skip_range.as_deref(), Some("<2.0.0"));
    assert_eq!(app.bundles[0].deprecation.as_deref(), Some("too old"));
    assert_eq!(app.bundles[1].owns[0].to_string(), "App.v1.a.example");
    let need = Requirement::Package { name: "db".into(), range: ">=1.0.0".into() };
    assert_eq!(app.bundles[1].requires, [need]);
    assert!(catalog.skipped["broken"].contains("version \"one\""), "{:?}", catalog.skipped);

    let mut shown = Vec::new();
    listings(&address, &Options::default(), &catalog, &mut |name, listing| {
        shown.push((name.to_owned(), listing))
    })
    .await
    .unwrap();
    assert_eq!(shown.len(), 1);
    assert_eq!(shown[0].1.heads["app.v2.0.0"]["displayName"], "Shown");
}

#[tokio::test]
async fn a_bundle_without_an_image_brings_its_manifests_however_large() {
    let note = "x".repeat(5 << 20);
    let config = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"a": note}});
    let bundle = Bundle {
        image: String::new(),
        objects: vec![config.to_string()],
        ..entry("app", "1.0.0", "stable", "")
    };
    let address = Served { bundles: vec![bundle], fails: false }.start().await;

    let catalog = tokio::spawn(async move { catalog(&address).await }).await.unwrap().unwrap();
    let entry = &catalog.packages["app"].bundles[0];
    assert_eq!(entry.min_kube_version, Some(semver::Version::new(1, 30, 0)));
    let bundle = crate::sources::fetch::inline_bundle(entry).unwrap();
    assert_eq!(bundle.name, "app.v1.0.0");
    assert!(bundle.objects == [config]);
}

#[tokio::test]
async fn a_list_that_breaks_off_is_an_error_and_not_a_smaller_catalog() {
    let served = Served { bundles: vec![entry("app", "1.0.0", "stable", "")], fails: true };
    let error = catalog(&served.start().await).await.unwrap_err().to_string();
    assert!(error.contains("the database is gone"), "{error}");
}

#[tokio::test]
async fn a_server_that_is_not_grpc_or_says_nothing_is_an_error() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let mut client = Client::connect(&address, &Options::default()).await.unwrap();
    let silence = within(Duration::from_millis(20), client.list_bundles()).await;
    assert!(silence.unwrap_err().contains("did not answer"));

    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    let error = catalog(&address).await.unwrap_err().to_string();
    assert!(error.starts_with(&format!("cannot read the catalog at {address}: ")), "{error}");
}

#[tokio::test]
async fn a_refused_connection_is_named_as_such() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let error = catalog(&socket.local_addr().unwrap().to_string()).await.unwrap_err().to_string();
    assert!(error.contains("Connection refused"), "{error}");
}

#[tokio::test]
async fn an_address_must_be_a_host_and_a_port() {
    for address in ["", "catalog", "http://catalog:50051", "user@catalog:50051"] {
        let error = catalog(address).await.unwrap_err().to_string();
        assert!(error.ends_with("the address must be HOST:PORT"), "{error}");
    }
}

#[tokio::test]
async fn an_address_must_be_on_the_allow_list_if_there_is_one() {
    #[derive(clap::Parser)]
    struct Flags {
        #[command(flatten)]
        options: Options,
    }
    let Flags { options } =
        clap::Parser::parse_from(["keelson", "--allow-registry", "registry.example"]);
    let error = super::catalog(&Served::default().start().await, &options).await.err().unwrap();
    assert!(error.to_string().ends_with("--allow-registry"), "{error}");
}

#[tokio::test]
async fn an_answer_with_countless_fields_is_refused() {
    let provided_apis = vec![Api::default(); messages::MAX_FIELDS];
    let bundles = vec![Bundle { provided_apis, ..entry("app", "1.0.0", "stable", "") }];
    let error = catalog(&Served { bundles, fails: false }.start().await).await.unwrap_err();
    assert!(error.to_string().ends_with("limit of 100000 fields"), "{error}");
}
