//! Reads a catalog from a server of OLM's gRPC interface, as `spec.address` names one.

mod convert;
mod messages;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use http::Uri;
use http::uri::{Authority, PathAndQuery};
use hyper_util::rt::TokioIo;
use prost::Message;
use tokio::net::TcpStream;
use tonic::client::Grpc;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status, Streaming};
use tonic_prost::ProstCodec;

use self::convert::Outline;
use self::messages::{Bounded, Bundle, GetBundleRequest, GetPackageRequest, Package};
use crate::content::catalog::{Catalog, Listing, Loader};
use crate::content::document::{self, Location, printable};
use crate::sources::registry::Options;

const LIST_BUNDLES: &str = "/api.Registry/ListBundles";
const GET_PACKAGE: &str = "/api.Registry/GetPackage";
const GET_BUNDLE: &str = "/api.Registry/GetBundle";
const CHECK_HEALTH: &str = "/grpc.health.v1.Health/Check";

/// The longest silence of a server, while it is read and afterwards.
const PATIENCE: Duration = Duration::from_secs(30);
const BRIEF_PATIENCE: Duration = Duration::from_secs(5);
/// The longest that reading one catalog may take.
const DEADLINE: Duration = Duration::from_secs(300);
const MAX_MESSAGE_BYTES: usize = 32 << 20;
const MAX_HEADER_BYTES: u32 = 64 << 10;
/// How many bytes the server may send ahead.
const WINDOW: u32 = 1 << 20;

#[derive(Debug, thiserror::Error)]
#[error("cannot read the catalog at {}: {}", printable(address), printable(cause))]
pub struct Error {
    address: String,
    cause: String,
}

/// The catalog that the server at `HOST:PORT` serves, and the connection that it came over. A bad
/// package is skipped.
pub async fn catalog(address: &str, options: &Options) -> Result<(Catalog, Client), Error> {
    let work = async {
        let mut client = Client::connect(address, options).await?;
        Ok((client.catalog().await?, client))
    };
    session(address, work).await
}

/// Hands over the listing of each package of `catalog`, which came from the same server.
pub async fn listings(
    address: &str,
    options: &Options,
    catalog: &Catalog,
    take: &mut (dyn FnMut(&str, Listing) + Send),
) -> Result<(), Error> {
    let work = async {
        let mut client = Client::connect(address, options).await?;
        for (name, package) in &catalog.packages {
            let mut listing = Listing::default();
            for (channel, head) in package.head_names().collect::<Vec<_>>() {
                let json = client.bundle(name, channel, head).await?.csv_json;
                if let Some(csv) = document::parse(json.as_bytes()).unwrap_or_default().first() {
                    listing.add_csv(head, csv);
                }
            }
            take(name, listing);
        }
        Ok(())
    };
    session(address, work).await
}

async fn session<T>(
    address: &str,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T, Error> {
    let outcome = within(DEADLINE, work).await.and_then(|outcome| outcome);
    outcome.map_err(|cause| Error { address: address.to_owned(), cause })
}

async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, String> {
    let outcome = tokio::time::timeout(limit, work).await;
    outcome.map_err(|_| format!("it did not answer within {} seconds", limit.as_secs()))
}

/// One connection. It is not made anew if it breaks, since the server may then have other content.
#[derive(Clone)]
pub struct Client(Grpc<Channel>);

impl Client {
    /// Whether the same server still answers, with whatever status.
    pub async fn is_unbroken(&mut self) -> bool {
        let path = PathAndQuery::from_static(CHECK_HEALTH);
        let check = async {
            self.0.ready().await.ok()?;
            Some(self.0.unary::<_, (), _>(Request::new(()), path, ProstCodec::default()).await)
        };
        let is_answer = |status: Status| std::error::Error::source(&status).is_none();
        let outcome = within(BRIEF_PATIENCE, check).await.ok().flatten();
        outcome.is_some_and(|it| it.err().is_none_or(is_answer))
    }

    async fn connect(address: &str, options: &Options) -> Result<Self, String> {
        // Go's client, which OLM uses, also takes the address as a URL for its DNS resolver.
        let address = address.trim().trim_start_matches("dns:///");
        let authority = address.parse::<Authority>().ok();
        let authority =
            authority.filter(|parsed| parsed.port().is_some() && !address.contains('@'));
        let origin = authority.and_then(|authority| {
            Uri::builder().scheme("http").authority(authority).path_and_query("/").build().ok()
        });
        let origin = origin.ok_or("the address must be HOST:PORT")?;
        if !options.allows(address) {
            return Err("its host is not among those of --allow-registry".to_owned());
        }
        let endpoint = Endpoint::from(origin)
            .initial_stream_window_size(WINDOW)
            .initial_connection_window_size(WINDOW)
            .http2_max_header_list_size(MAX_HEADER_BYTES);
        let socket = within(PATIENCE, TcpStream::connect(address)).await?.map_err(root_cause)?;
        socket.set_nodelay(true).map_err(root_cause)?;
        let mut socket = Some(TokioIo::new(socket));
        let once = tower::service_fn(move |_| {
            std::future::ready(socket.take().ok_or(std::io::Error::other("the connection broke")))
        });
        let channel =
            within(PATIENCE, endpoint.connect_with_connector(once)).await?.map_err(root_cause)?;
        Ok(Self(Grpc::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES)))
    }

    async fn catalog(&mut self) -> Result<Catalog, String> {
        let (mut loader, mut outlines) = (Loader::default(), BTreeMap::<_, Outline>::new());
        let mut incomplete = Vec::new();
        let mut entries = self.list_bundles().await?;
        while let Some(bundle) = within(PATIENCE, entries.message()).await?.map_err(failure)? {
            let bundle = bundle.whole()?;
            loader.reserve(convert::outline_size(&bundle)).map_err(|error| error.to_string())?;
            if !outlines.entry(bundle.package.clone()).or_default().add(&bundle) {
                continue;
            }
            if bundle.image.is_empty() && bundle.objects.is_empty() {
                incomplete.push((bundle.package, bundle.channel, bundle.csv_name));
            } else {
                loader.add_value(&convert::bundle_object(&bundle), Location::default());
            }
        }
        // Not sooner: while the list is unread, it fills the connection's window.
        for (package, channel, name) in incomplete {
            let bundle = self.bundle(&package, &channel, &name).await?;
            loader.add_value(&convert::bundle_object(&bundle), Location::default());
            loader.reserve(0).map_err(|error| error.to_string())?;
        }
        for (name, outline) in outlines {
            let package: Package =
                self.call(GET_PACKAGE, GetPackageRequest { name: name.clone() }).await?;
            for object in outline.objects(&name, &package) {
                loader.add_value(&object, Location::default());
            }
            loader.reserve(0).map_err(|error| error.to_string())?;
        }
        loader.finish().0.serving().map_err(|fault| fault.to_string())
    }

    async fn list_bundles(&mut self) -> Result<Streaming<Bounded<Bundle>>, String> {
        let path = PathAndQuery::from_static(LIST_BUNDLES);
        within(PATIENCE, self.0.ready()).await?.map_err(root_cause)?;
        let call = self.0.server_streaming(Request::new(()), path, ProstCodec::default());
        Ok(within(PATIENCE, call).await?.map_err(failure)?.into_inner())
    }

    async fn bundle(&mut self, package: &str, channel: &str, name: &str) -> Result<Bundle, String> {
        let [package, channel, csv_name] = [package, channel, name].map(str::to_owned);
        self.call(GET_BUNDLE, GetBundleRequest { package, channel, csv_name }).await
    }

    /// What the server does not have comes back empty, and so fails its own package only.
    async fn call<A: Message + Default + 'static>(
        &mut self,
        path: &'static str,
        request: impl Message + 'static,
    ) -> Result<A, String> {
        let path = PathAndQuery::from_static(path);
        within(PATIENCE, self.0.ready()).await?.map_err(root_cause)?;
        let call = self.0.unary(Request::new(request), path, ProstCodec::default());
        match within(PATIENCE, call).await? {
            Ok(answer) => Bounded::whole(answer.into_inner()),
            Err(status) if status.code() == Code::NotFound => Ok(A::default()),
            Err(status) => Err(failure(status)),
        }
    }
}

fn failure(status: Status) -> String {
    match status.code() {
        Code::Unimplemented => "the server does not offer the service api.Registry".to_owned(),
        _ if std::error::Error::source(&status).is_some() => root_cause(status),
        code => format!("{} ({code:?})", status.message()),
    }
}

/// tonic's own message is only "transport error".
fn root_cause(error: impl Into<anyhow::Error>) -> String {
    error.into().root_cause().to_string()
}
