//! The manifests that refer to an image, such as its signatures.

use http::Method;
use http::header::ACCEPT;
use oci_client::manifest::OCI_IMAGE_INDEX_MEDIA_TYPE;

use super::error::Fault;
use super::limits;
use super::pull::Manifest;
use super::repository::Repository;
use super::retry::retrying;
use super::transport::{Request, Response};

/// Where a registry without the referrers API keeps the same list. cosign's own tags start so too.
pub fn tag(digest: &str) -> String {
    digest.replace(':', "-")
}

/// The answers of the referrers API.
pub struct Pages<'a> {
    repository: &'a Repository<'a>,
    request: Option<Request>,
}

impl<'a> Pages<'a> {
    /// `digest` is a checked one.
    pub fn of(repository: &'a Repository<'a>, digest: &str) -> Self {
        let request = Some(repository.request(Method::GET, &format!("referrers/{digest}")));
        Self { repository, request }
    }

    pub fn are_done(&self) -> bool {
        self.request.is_none()
    }

    /// Nothing after the last page, or if the registry lacks the API.
    pub async fn next(&mut self) -> Result<Option<Manifest>, Fault> {
        let Some(request) = self.request.take() else { return Ok(None) };
        let request = request.header(ACCEPT, OCI_IMAGE_INDEX_MEDIA_TYPE)?;
        let page = retrying(|| async {
            let response = self.repository.send(&request).await?;
            let next = next_page(&response);
            Ok((next, response.bytes(limits::MANIFEST).await?))
        });
        let (next, json) = match page.await {
            // Registries refuse a path that they do not know in many ways.
            Err(fault) if fault.status().is_some() && !fault.is_transient() => return Ok(None),
            page => page?,
        };
        let index = Manifest::parse(&json).ok();
        let next = next.filter(|_| index.is_some());
        self.request = next.map(|url| Request::new(Method::GET, url));
        Ok(index)
    }
}

fn next_page(response: &Response) -> Option<reqwest::Url> {
    let link = response.headers("link").find(|link| link.contains("next"))?;
    let (target, _) = link.trim_start().strip_prefix('<')?.split_once('>')?;
    response.url().join(target).ok().filter(|next| next.origin() == response.url().origin())
}
