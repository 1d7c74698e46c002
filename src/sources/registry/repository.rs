//! One repository of one registry, reached with the logins that apply to it.

use std::sync::atomic::{AtomicUsize, Ordering};

use http::header::AUTHORIZATION;
use http::{Method, StatusCode};
use reqwest::Url;

use super::auth::{Access, Applicant, Challenge};
use super::credentials::{Credentials, Login};
use super::error::Fault;
use super::transport::{Request, Response};
use super::{Registry, ecr};
use crate::content::reference::Reference;

pub struct Repository<'a> {
    pub client: &'a Registry,
    /// After mirrors.
    pub reference: Reference,
    base: Url,
    access: Access,
    logins: Vec<Login>,
    /// The first of `logins` that has not been refused.
    current_login: AtomicUsize,
    /// The region, where the pod's AWS identity takes the place of logins.
    ecr_region: Option<String>,
}

impl<'a> Repository<'a> {
    /// Applies the mirrors and the allow-list. Sends nothing.
    pub async fn open(
        client: &'a Registry,
        reference: &str,
        access: Access,
        credentials: &Credentials,
    ) -> Result<Self, Fault> {
        let options = &client.options;
        let reference = match access {
            Access::Pull => Reference::parse(&options.mirrors().rewrite_image(reference)),
            Access::Push => Reference::parse(reference),
        };
        let reference = reference.map_err(Fault::invalid)?;
        let registry = &reference.registry;
        if !options.allows(registry) {
            let why = format!("{registry} is not among the registries that --allow-registry names");
            return Err(Fault::invalid(why));
        }
        let endpoint = reference.endpoint();
        let scheme = if options.is_plain_http(endpoint) { "http" } else { "https" };
        let base = format!("{scheme}://{endpoint}/v2/{}/", reference.repository);
        let logins = credentials.logins_for(&reference).await?;
        let is_lent = credentials.uses_aws_identity && logins.is_empty();
        Ok(Self {
            client,
            base: Url::parse(&base)
                .map_err(|error| Fault::invalid(format!("{registry}: {error}")))?,
            access,
            logins,
            ecr_region: is_lent.then(|| ecr::region_of(registry)).flatten().map(str::to_owned),
            current_login: AtomicUsize::new(0),
            reference,
        })
    }

    /// A request for `path` below the repository, which must be made of checked names.
    pub fn request(&self, method: Method, path: &str) -> Request {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path()));
        Request::new(method, url)
    }

    /// Covers the repository and the logins, so that knowing a digest opens nobody else's blob.
    pub fn cache_key(&self, digest: &str) -> String {
        let key = serde_json::json!([self.base.as_str(), self.logins, self.ecr_region, digest]);
        crate::digest::sha256(key.to_string()).replace(':', "-")
    }

    /// Sends `request` with each login in turn, as the kubelet does, until one is let in.
    /// Any answer but a success is an error.
    pub async fn send(&self, request: &Request) -> Result<Response, Fault> {
        if let Some(region) = &self.ecr_region {
            return self.send_as_pod(region, request).await;
        }
        let mut index = self.current_login.load(Ordering::Relaxed);
        loop {
            match self.send_as(self.logins.get(index), request).await {
                Err(fault) if fault.is_denial() && index + 1 < self.logins.len() => {
                    index += 1;
                    self.current_login.fetch_max(index, Ordering::Relaxed);
                }
                Err(fault) if fault.is_denial() => return Err(self.explain_denial(fault)),
                outcome => return outcome,
            }
        }
    }

    async fn send_as_pod(&self, region: &str, request: &Request) -> Result<Response, Fault> {
        let login = self.client.ecr.login(&self.client.transport, region).await?;
        match self.send_as(Some(&login), request).await {
            Err(fault) if fault.is_denial() => {
                self.client.ecr.forget(region, &login).await;
                Err(self.explain_denial(fault))
            }
            outcome => outcome,
        }
    }

    async fn send_as(&self, login: Option<&Login>, request: &Request) -> Result<Response, Fault> {
        let Registry { transport, tokens, .. } = self.client;
        let applicant = Applicant {
            registry: &self.reference.registry,
            repository: &self.reference.repository,
            access: self.access,
            login,
        };
        // A registry may hand out upload addresses on another host.
        let mut header = None;
        if self.is_own(&request.url)
            && let Some(known) = tokens.challenge(applicant.registry)
        {
            header = tokens.authorization(transport, &applicant, known, None).await?;
        }
        let mut response = self.send_with(header.as_deref(), request).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && self.is_own(&request.url)
            && self.is_own(response.url())
            && let Some(challenge) = Challenge::of(&response)
        {
            tokens.learn(applicant.registry, challenge.clone());
            let refused = header.as_deref();
            let renewed = tokens.authorization(transport, &applicant, challenge, refused).await?;
            if renewed != header {
                header = renewed;
                // Reading the refusal to its end frees the connection for the second try.
                response.bytes(super::limits::TOKEN).await.ok();
                response = self.send_with(header.as_deref(), request).await?;
            }
        }
        if response.status() == StatusCode::UNAUTHORIZED
            && request.method.is_safe()
            && !self.is_own(response.url())
            && let Some(challenge @ Challenge::Bearer { .. }) = Challenge::of(&response)
        {
            response = self.follow_as_stranger(response.url(), challenge, request).await?;
        }
        if response.status().is_success() {
            return Ok(response);
        }
        let mut secrets = login.map(Login::secrets).unwrap_or_default();
        secrets.extend(header.and_then(|header| Some(header.split_once(' ')?.1.to_owned())));
        let role =
            if self.is_own(response.url()) { "the registry" } else { "the registry's storage" };
        Err(response.into_fault(role, &secrets).await)
    }

    /// Answers the challenge of a host that the registry redirected to. No login is meant for it.
    async fn follow_as_stranger(
        &self,
        url: &Url,
        challenge: Challenge,
        request: &Request,
    ) -> Result<Response, Fault> {
        let Registry { transport, tokens, .. } = self.client;
        // As in /v2/REPOSITORY/blobs/DIGEST.
        let there = url.path().strip_prefix("/v2/").and_then(|path| path.rsplitn(3, '/').nth(2));
        let stranger = Applicant {
            registry: &url.origin().ascii_serialization(),
            repository: there.unwrap_or(&self.reference.repository),
            access: Access::Pull,
            login: None,
        };
        let header = tokens.authorization(transport, &stranger, challenge, None).await?;
        self.send_with(header.as_deref(), &Request { url: url.clone(), ..request.clone() }).await
    }

    async fn send_with(&self, header: Option<&str>, request: &Request) -> Result<Response, Fault> {
        let request = match header {
            Some(header) => request.clone().header(AUTHORIZATION, header)?,
            None => request.clone(),
        };
        self.client.transport.send(request).await
    }

    fn is_own(&self, url: &Url) -> bool {
        url.origin() == self.base.origin()
    }

    fn explain_denial(&self, mut fault: Fault) -> Fault {
        if let Fault::Answered { detail, .. } = &mut fault {
            let registry = &self.reference.registry;
            detail.push_str(&if self.ecr_region.is_some() {
                "; check the name, and that the pod's IAM role may pull it".to_owned()
            } else if self.logins.is_empty() {
                format!("; check the name, or provide a login for {registry}")
            } else {
                format!("; check the name, and the login for {registry}")
            });
        }
        fault
    }
}
