//! Lists and pulls the charts of a repository, which is a registry or has an `index.yaml`.

use std::collections::BTreeMap;

use futures::StreamExt;
use reqwest::Url;
use serde_json::json;

use crate::api::ChartRepository;
use crate::content::catalog::{Catalog, Listing};
use crate::content::chart::repository::{self, OCI, Offer, Offers};
use crate::digest::sha256;
use crate::sources::fetch::Error;
use crate::sources::registry::{self, Credentials, PublicKeys, Registry};

const CONCURRENT_CHARTS: usize = 8;

/// The error says why there are none.
type Tags = Result<Vec<String>, String>;

/// What a repository has, fetched and not yet read.
pub struct Listed {
    pub digest: String,
    source: ChartRepository,
    /// Its `index.yaml`, or else each chart's tags.
    content: Result<Vec<u8>, BTreeMap<String, Tags>>,
}

pub async fn list(
    registry: &Registry,
    source: &ChartRepository,
    credentials: &Credentials,
) -> Result<Listed, registry::Error> {
    let (ChartRepository { repository, charts }, source) = (source, source.clone());
    let Some(place) = repository.strip_prefix(OCI) else {
        let index = registry.chart_index(&format!("{repository}/index.yaml"), credentials).await?;
        let digest = sha256(json!([sha256(&index), charts]).to_string());
        return Ok(Listed { digest, source, content: Ok(index) });
    };
    let list = |chart: String| async move {
        registry.tags(&format!("{place}/{chart}"), credentials).await
    };
    let lists = futures::stream::iter(charts.clone()).map(list).buffered(CONCURRENT_CHARTS);
    let mut lists: Vec<_> = lists.collect().await;
    // One mistyped name must not take the other charts away, and an outage none at all.
    let has_any = lists.iter().any(Result::is_ok);
    let is_fatal = |list: &Result<_, registry::Error>| {
        list.as_ref().is_err_and(|it| !has_any || it.is_transient())
    };
    if let Some(position) = lists.iter().position(is_fatal) {
        lists.swap_remove(position)?;
    }
    let lists = lists.into_iter().map(|list| list.map_err(|error| error.to_string()));
    let tags = BTreeMap::from_iter(charts.iter().cloned().zip(lists));
    Ok(Listed { digest: sha256(json!(tags).to_string()), source, content: Err(tags) })
}

impl Listed {
    /// Blocks.
    pub fn catalog(&self) -> Result<Catalog, String> {
        let mut catalog = repository::catalog(&self.offers()?);
        for name in self.source.charts.iter().filter(|it| !catalog.packages.contains_key(*it)) {
            let refusal =
                self.content.as_ref().err().and_then(|tags| tags.get(name)?.clone().err());
            let why = refusal.unwrap_or("the repository has no version of it".into());
            catalog.skipped.insert(name.clone(), why);
        }
        catalog.serving().map_err(|fault| fault.to_string())
    }

    fn offers(&self) -> Result<Offers, String> {
        let ChartRepository { repository, charts } = &self.source;
        let mut offers = match &self.content {
            Ok(index) => repository::parse_index(index)?,
            Err(tags) => {
                let offer = |name: &str, tag: &String| Offer {
                    version: tag.clone(),
                    urls: vec![format!("{repository}/{name}:{tag}")],
                    ..Offer::default()
                };
                let of = |name, tags: &Result<Vec<_>, _>| {
                    tags.iter().flatten().map(|it| offer(name, it)).collect()
                };
                return Ok(tags
                    .iter()
                    .map(|(name, tags)| (name.clone(), of(name, tags)))
                    .collect());
            }
        };
        offers.retain(|name, _| charts.is_empty() || charts.contains(name));
        let base = Url::parse(&format!("{repository}/")).map_err(|error| error.to_string())?;
        for offer in offers.values_mut().flatten() {
            let url = offer.urls.first().and_then(|url| base.join(url).ok());
            let url = url.filter(|url| ["oci", "https", "http"].contains(&url.scheme()));
            offer.urls = Vec::from_iter(url.map(String::from));
        }
        Ok(offers)
    }

    /// What to show of each package of `catalog`, which was made from this.
    pub async fn listings(
        &self,
        registry: &Registry,
        catalog: &Catalog,
        credentials: &Credentials,
    ) -> Result<Vec<(String, Listing)>, String> {
        let (offers, mut listings) = (self.offers()?, Vec::new());
        for (name, package) in &catalog.packages {
            let mut listing = Listing::default();
            for head in package.channels.values().filter_map(|channel| package.head_of(channel)) {
                let is_it = |it: &&Offer| {
                    repository::parse_version(&it.version).as_ref() == Some(&head.version)
                };
                let metadata = match head.image.strip_prefix(OCI) {
                    Some(reference) => {
                        registry.chart_metadata(reference, credentials).await.unwrap_or_default()
                    }
                    None => json!(offers.get(name).and_then(|all| all.iter().find(is_it))),
                };
                listing.add_csv(
                    &head.name,
                    &repository::describing_csv(name, &head.version, &metadata),
                );
            }
            listings.push((name.clone(), listing));
        }
        Ok(listings)
    }
}

/// The digest that names the chart at `address`, and its archive. With `keys`, one must have signed it.
pub async fn pull(
    registry: &Registry,
    address: &str,
    credentials: &Credentials,
    keys: Option<&PublicKeys>,
) -> Result<(String, Vec<u8>), Error> {
    if let Some(reference) = address.strip_prefix(OCI) {
        let (digest, archive) = registry.chart(reference, credentials).await?;
        if let Some(keys) = keys {
            registry.verify(reference, &digest, keys, credentials).await?;
        }
        return Ok((digest, archive.into()));
    }
    if keys.is_some() {
        return Err(Error::Content("only what is in a registry can be signed".into()));
    }
    let (url, listed) = address.rsplit_once("@sha256:").unzip();
    let archive = registry.chart_file(url.unwrap_or(address), credentials).await?;
    match sha256(&archive) {
        digest if listed.is_none_or(|listed| digest.ends_with(listed)) => Ok((digest, archive)),
        digest => Err(Error::Content(format!("it has the digest {digest}, and not the index's"))),
    }
}
