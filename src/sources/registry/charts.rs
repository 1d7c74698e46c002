//! The requests that Helm charts take: in a registry, and in a repository that is plain HTTP.

use bytes::Bytes;
use http::Method;
use http::header::{AUTHORIZATION, LINK};
use reqwest::Url;
use serde_json::Value;

use super::auth::Access;
use super::credentials::{Login, basic};
use super::error::Fault;
use super::limits::{self, Limit};
use super::pull::Manifest;
use super::repository::Repository;
use super::retry::retrying;
use super::transport::{Request, host_port};
use super::{Credentials, Error, Registry, download};
use crate::content::reference::Reference;
use crate::digest::sha256;
use crate::json::Json;

pub const CONFIG_TYPE: &str = "application/vnd.cncf.helm.config.v1+json";
/// The second is from before Helm 3.7.
pub const LAYER_TYPES: [&str; 2] =
    ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];

impl Registry {
    pub async fn tags(&self, name: &str, credentials: &Credentials) -> Result<Vec<String>, Error> {
        let work = async {
            let repository = Repository::open(self, name, Access::Pull, credentials).await?;
            let (mut request, mut tags) =
                (repository.request(Method::GET, "tags/list"), Vec::new());
            for _ in 0..limits::TAG_PAGES.max {
                let (next, page) = retrying(|| async {
                    let response = repository.send(&request).await?;
                    let link =
                        response.header(LINK.as_str()).and_then(|it| it.split(['<', '>']).nth(1));
                    let next = link.and_then(|link| response.url().join(link).ok());
                    Ok((next, response.bytes(limits::MANIFEST).await?))
                })
                .await?;
                let page: Value = serde_json::from_slice(&page).map_err(Fault::invalid)?;
                tags.extend(page.items("/tags").iter().map(|tag| tag.text("").to_owned()));
                limits::TAGS.check(tags.len())?;
                // Only the position is taken from it, so the next page is asked of the same place.
                let Some(next) = next else { return Ok(tags) };
                request.url.set_query(next.query());
            }
            Err(limits::TAG_PAGES.exceeded())
        };
        Box::pin(work).await.map_err(Error::during("list", name))
    }

    /// The digest of the chart's manifest, and its archive.
    pub async fn chart(
        &self,
        reference: &str,
        credentials: &Credentials,
    ) -> Result<(String, Bytes), Error> {
        let work = async {
            let repository = Repository::open(self, reference, Access::Pull, credentials).await?;
            let manifest = download::manifest(&repository, repository.reference.version()).await?;
            let mut layers = Manifest::parse(&manifest)?.layers.into_iter().flatten();
            let layer = layers.find(|layer| LAYER_TYPES.contains(&layer.media_type.as_str()));
            let layer = layer.ok_or_else(|| Fault::invalid("it is no Helm chart"))?;
            limits::CHART.check(download::size_of(&layer)?)?;
            Ok((sha256(&manifest), download::document(&repository, &layer).await?))
        };
        Box::pin(work).await.map_err(Error::during("pull", reference))
    }

    /// The chart's `Chart.yaml`, which a registry holds apart.
    pub async fn chart_metadata(
        &self,
        reference: &str,
        credentials: &Credentials,
    ) -> Result<Value, Error> {
        let work = async {
            let repository = Repository::open(self, reference, Access::Pull, credentials).await?;
            let manifest = download::manifest(&repository, repository.reference.version()).await?;
            let config =
                Manifest::parse(&manifest)?.config.ok_or(Fault::invalid("it is no Helm chart"))?;
            serde_json::from_slice(&download::document(&repository, &config).await?)
                .map_err(Fault::invalid)
        };
        Box::pin(work).await.map_err(Error::during("pull", reference))
    }

    pub async fn chart_index(
        &self,
        url: &str,
        credentials: &Credentials,
    ) -> Result<Vec<u8>, Error> {
        self.file(url, limits::CHART_INDEX, credentials).await
    }

    pub async fn chart_file(&self, url: &str, credentials: &Credentials) -> Result<Vec<u8>, Error> {
        self.file(url, limits::CHART, credentials).await
    }

    async fn file(
        &self,
        address: &str,
        limit: Limit,
        credentials: &Credentials,
    ) -> Result<Vec<u8>, Error> {
        let work = async {
            let url = Url::parse(address).map_err(Fault::invalid)?;
            let (registry, repository) =
                (host_port(&url), url.path().trim_start_matches('/').into());
            if !self.options.allows(&registry) {
                let why =
                    format!("{registry} is not among the registries that --allow-registry names");
                return Err(Fault::invalid(why));
            }
            if url.scheme() != "https" && !self.options.is_plain_http(&registry) {
                return Err(Fault::invalid(format!(
                    "it has no TLS; if that is meant, add --plain-http {registry}"
                )));
            }
            let place = Reference { registry, repository, tag: None, digest: None };
            let (mut request, mut secrets) = (Request::new(Method::GET, url), Vec::new());
            for login in credentials.logins_for(&place).await?.iter().take(1) {
                if let Login::Password { user, password } = login {
                    request = request
                        .header(AUTHORIZATION, &format!("Basic {}", basic(user, password)))?;
                    secrets = login.secrets();
                }
            }
            retrying(|| async {
                match self.transport.send(request.clone()).await? {
                    response if response.status().is_success() => response.bytes(limit).await,
                    response => Err(response.into_fault("the repository", &secrets).await),
                }
            })
            .await
        };
        // A query may hold a signature.
        Box::pin(work)
            .await
            .map_err(Error::during("get", address.split('?').next().unwrap_or(address)))
    }
}
