//! Requests to the API server, for objects of any kind, as Keelson or as a tenant's account.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, GetParams, ListParams, Patch, PatchParams,
    PostParams, Preconditions,
};
use kube::core::Request;
use kube::{Client, Resource};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::fence::Fence;
use crate::api::{Error, ErrorKind, ObjectId, Result, optional};
use crate::json::{Json, escaping};
use crate::lifecycle::Account;
use crate::lifecycle::fields::{FIELD_MANAGER, drop_unknown};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const PAGE_SIZE: u32 = 200;

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

#[derive(Clone)]
pub struct Api {
    client: Client,
    impersonated: Option<String>,
    fence: Option<Fence>,
    dry_run: bool,
    yields: bool,
    /// What discovery said, by `apiVersion`. Groups are asked for one by one, so an aggregated API
    /// that is down harms nothing else.
    resources: Arc<Mutex<HashMap<String, Vec<APIResource>>>>,
}

impl Api {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            impersonated: None,
            fence: None,
            dry_run: false,
            yields: false,
            resources: Arc::default(),
        }
    }

    /// The same client, but one that writes only while this process leads.
    pub fn fenced(self, fence: Fence) -> Self {
        Self { fence: Some(fence), ..self }
    }

    /// The same client. If `dry_run`, the server checks its writes and keeps none, for good.
    pub fn rehearsing(&self, dry_run: bool) -> Self {
        Self { dry_run: dry_run || self.dry_run, ..self.clone() }
    }

    /// The same client. If `yields`, an apply fails as a conflict where it would take another's field.
    pub fn yielding(&self, yields: bool) -> Self {
        Self { yields, ..self.clone() }
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn acting_as(&self, account: Option<&Account>) -> Self {
        let user = account.map(|it| format!("system:serviceaccount:{}:{}", it.namespace, it.name));
        Self { impersonated: user, ..self.clone() }
    }

    pub fn is_impersonating(&self) -> bool {
        self.impersonated.is_some()
    }

    pub async fn server_version(&self) -> Result<String> {
        let info =
            within_time("read the server's version", self.client.apiserver_version()).await?;
        Ok(info.git_version)
    }

    /// Asks the server now which kinds `api_version` has.
    pub async fn discover(&self, api_version: &str) -> Result<Vec<APIResource>> {
        let what = format!("discover {api_version}");
        let listed = if api_version.contains('/') {
            within_time(&what, self.client.list_api_group_resources(api_version)).await
        } else {
            within_time(&what, self.client.list_core_api_resources(api_version)).await
        };
        let mut resources = optional(listed)?.map(|list| list.resources).unwrap_or_default();
        resources.retain(|resource| !resource.name.contains('/'));
        self.resources.lock().insert(api_version.into(), resources.clone());
        Ok(resources)
    }

    /// Fails as "not found" if the server does not serve `id`'s kind.
    pub async fn resource(&self, id: &ObjectId) -> Result<ApiResource> {
        let (group, version) = id.group_and_version();
        Ok(ApiResource {
            group: group.into(),
            version: version.into(),
            api_version: id.api_version.clone(),
            kind: id.kind.clone(),
            plural: self.discovered(id, |found| found.name.clone()).await?,
        })
    }

    /// Fails likewise.
    pub async fn is_namespaced(&self, id: &ObjectId) -> Result<bool> {
        self.discovered(id, |found| found.namespaced).await
    }

    /// The status and the body that a GET of `path` gets, as far as `limit` bytes.
    pub async fn relay(
        &self,
        path: &str,
        accept: &str,
        limit: usize,
    ) -> Result<(StatusCode, Bytes)> {
        let what = format!("read {path}");
        let mut request = http::Request::get(path).header(http::header::ACCEPT, accept);
        if let Some(user) = &self.impersonated {
            request = request.header("Impersonate-User", user);
        }
        let invalid = |error: &dyn std::fmt::Display| {
            ErrorKind::Invalid.because(format!("cannot {what}: {error}"))
        };
        let request = request.body(kube::client::Body::empty()).map_err(|error| invalid(&error))?;
        let response = within_time(&what, self.client.send(request)).await?;
        let (status, body) = (response.status(), axum::body::Body::new(response.into_body()));
        Ok((status, axum::body::to_bytes(body, limit).await.map_err(|error| invalid(&error))?))
    }

    async fn discovered<T>(&self, id: &ObjectId, part: fn(&APIResource) -> T) -> Result<T> {
        let find = |resources: &[APIResource]| {
            resources.iter().find(|resource| resource.kind == id.kind).map(part)
        };
        // It becomes part of a path.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "./-".contains(c);
        if !id.api_version.chars().all(is_plain) || id.api_version.matches('/').count() > 1 {
            return Err(
                ErrorKind::NotFound.because(format!("{:?} is no apiVersion", id.api_version))
            );
        }
        let known = self.resources.lock().get(&id.api_version).and_then(|known| find(known));
        match known {
            Some(resource) => Ok(resource),
            None => find(&self.discover(&id.api_version).await?).ok_or_else(|| {
                ErrorKind::NotFound.because(format!(
                    "the cluster does not serve {} in {}",
                    id.kind, id.api_version
                ))
            }),
        }
    }

    async fn send<T: DeserializeOwned>(
        &self,
        verb: &str,
        id: &ObjectId,
        build: impl FnOnce(Request) -> Built,
    ) -> Result<T> {
        let what = format!("{verb} {}", id.to_string().trim_end_matches([' ', '/']));
        let invalid = |why: String| ErrorKind::Invalid.because(format!("cannot {what}: {why}"));
        let is_path =
            |name: &str| name.contains(['/', '%', '?', '#']) || [".", ".."].contains(&name);
        if is_path(&id.name) || is_path(&id.namespace) {
            return Err(invalid("that is not a valid name".into()));
        }
        let namespace = Some(id.namespace.as_str()).filter(|name| !name.is_empty());
        let path = DynamicObject::url_path(&self.resource(id).await?, namespace);
        let mut request = build(Request::new(path)).map_err(|error| invalid(error.to_string()))?;
        if let Some(user) = &self.impersonated {
            let user = user.parse().map_err(|_| invalid(format!("{user:?} is no account")))?;
            request.headers_mut().insert("Impersonate-User", user);
        }
        let fence = self.fence.as_ref().filter(|_| request.method() != http::Method::GET);
        // As text, so that the client's machinery is compiled once and not for each `T`.
        let sending = within_time(&what, self.client.request_text(request));
        let text = match fence {
            None => sending.await?,
            Some(fence) => (fence.guard(sending).await)
                .ok_or_else(|| Error::other(format!("cannot {what}: no longer the leader")))??,
        };
        serde_json::from_str(&text).map_err(|error| Error::other(format!("cannot {what}: {error}")))
    }

    pub async fn get(&self, id: &ObjectId) -> Result<Option<Value>> {
        optional(self.send("read", id, |r| r.get(&id.name, &GetParams::default())).await)
    }

    pub async fn get_metadata(&self, id: &ObjectId) -> Result<Option<Value>> {
        optional(self.send("read", id, |r| r.get_metadata(&id.name, &GetParams::default())).await)
    }

    /// One page as the server gives it, but with each item's `apiVersion` and `kind`. The selectors
    /// are of labels and of fields.
    pub async fn list(
        &self,
        collection: &ObjectId,
        selectors: [&str; 2],
        limit: u32,
        token: Option<String>,
    ) -> Result<Value> {
        let [label_selector, field_selector] =
            selectors.map(|it| (!it.is_empty()).then(|| it.into()));
        let params = ListParams {
            label_selector,
            field_selector,
            continue_token: token,
            ..ListParams::default().limit(limit)
        };
        let mut list: Value =
            self.send("list", collection, |request| request.list(&params)).await?;
        for item in list.items_mut("/items") {
            item.set("/apiVersion", collection.api_version.as_str());
            item.set("/kind", collection.kind.as_str());
        }
        Ok(list)
    }

    /// One page of a collection, and the token for the next if there is one.
    pub async fn page(
        &self,
        collection: &ObjectId,
        label_selector: &str,
        token: Option<String>,
    ) -> Result<(Vec<Value>, Option<String>)> {
        let mut list = self.list(collection, [label_selector, ""], PAGE_SIZE, token).await?;
        let next = Some(list.text("/metadata/continue").to_owned()).filter(|t| !t.is_empty());
        Ok((std::mem::take(list.list_mut("/items")), next))
    }

    /// Visits a collection of any size in bounded memory.
    pub async fn each(
        &self,
        collection: &ObjectId,
        label_selector: &str,
        visit: &mut (dyn FnMut(Value) + Send),
    ) -> Result<()> {
        let mut token = None;
        loop {
            let (items, next) = self.page(collection, label_selector, token).await?;
            items.into_iter().for_each(&mut *visit);
            token = next;
            if token.is_none() {
                return Ok(());
            }
        }
    }

    pub async fn list_metadata(
        &self,
        collection: &ObjectId,
        label_selector: &str,
    ) -> Result<Vec<Value>> {
        let params = ListParams::default().labels(label_selector);
        let mut list: Value = self.send("list", collection, |r| r.list_metadata(&params)).await?;
        Ok(std::mem::take(list.list_mut("/items")))
    }

    /// Counts a collection's objects by namespace, from pages of metadata.
    pub async fn count(&self, collection: &ObjectId) -> Result<BTreeMap<String, u64>> {
        let (mut counts, mut params) = (BTreeMap::new(), ListParams::default().limit(PAGE_SIZE));
        loop {
            let list: Value = self.send("list", collection, |r| r.list_metadata(&params)).await?;
            for item in list.items("/items") {
                *counts.entry(item.text("/metadata/namespace").to_owned()).or_default() += 1;
            }
            match list.text("/metadata/continue") {
                "" => return Ok(counts),
                token => params.continue_token = Some(token.into()),
            }
        }
    }

    pub async fn create(&self, object: &Value) -> Result<Value> {
        let body = object.to_string().into_bytes();
        self.send("create", &ObjectId::of(object), |r| r.create(&self.post_params(), body)).await
    }

    /// Fails as a conflict unless `object` has the current resource version.
    pub async fn replace(&self, object: &Value) -> Result<Value> {
        let (id, body) = (ObjectId::of(object), object.to_string().into_bytes());
        self.send("update", &id, |r| r.replace(&id.name, &self.post_params(), body)).await
    }

    /// Server-side apply. Keelson wins a field that another manager has set otherwise.
    pub async fn apply<T: DeserializeOwned>(&self, object: &Value) -> Result<T> {
        let (id, dry_run) = (ObjectId::of(object), self.dry_run);
        let params =
            PatchParams { dry_run, force: !self.yields, ..PatchParams::apply(FIELD_MANAGER) };
        let build =
            |r: Request| Ok(r.patch(&id.name, &params, &Patch::Apply(object))?.map(as_yaml));
        self.send("apply", &id, build).await
    }

    /// Likewise, but fields that the cluster does not know are left out, and their paths returned.
    pub async fn apply_known<T: DeserializeOwned>(
        &self,
        object: &Value,
    ) -> Result<(T, Vec<String>)> {
        let (mut object, mut dropped) = (Cow::Borrowed(object), Vec::new());
        loop {
            match self.apply(&object).await {
                Ok(answer) => return Ok((answer, dropped)),
                Err(error) => match drop_unknown(object.to_mut(), &error.message) {
                    unknown if unknown.is_empty() => {
                        return Err(self.explain(error, &object).await);
                    }
                    unknown => dropped.extend(unknown),
                },
            }
        }
    }

    /// Tells a bad object from a bad change. A creation is validated before its name is found taken.
    async fn explain(&self, error: Error, object: &Value) -> Error {
        let mut fresh = object.clone();
        fresh.unset("/metadata/resourceVersion");
        let is_valid = error.blames_a_field()
            && self.rehearsing(true).create(&fresh).await.is_err_and(|error| error.is_conflict());
        Error { kind: if is_valid { ErrorKind::Unchangeable } else { error.kind }, ..error }
    }

    pub async fn merge(&self, id: &ObjectId, patch: &Value) -> Result<Value> {
        self.send("patch", id, |r| r.patch(&id.name, &self.patch_params(), &Patch::Merge(patch)))
            .await
    }

    /// Applies a few fields under a field manager of their own, which the rest then does not share.
    pub async fn apply_as(&self, manager: &str, fields: &Value) -> Result<Value> {
        let (id, field_manager) = (ObjectId::of(fields), Some(manager.into()));
        let params = PatchParams { field_manager, force: true, ..self.patch_params() };
        self.send("patch", &id, |r| r.patch(&id.name, &params, &Patch::Apply(fields))).await
    }

    /// Replaces the whole status, unless the object is no longer the one with `uid`. Given a
    /// resource version, it fails as a conflict if the object has another.
    pub async fn set_status(
        &self,
        id: &ObjectId,
        uid: &str,
        version: Option<&str>,
        status: Value,
    ) -> Result<Value> {
        let mut operations = json!([
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "add", "path": "/status", "value": status},
        ]);
        let pin = |it| json!({"op": "add", "path": "/metadata/resourceVersion", "value": it});
        operations.list_mut("").extend(version.map(pin));
        let operations =
            serde_json::from_value(operations).map_err(|e| Error::other(e.to_string()))?;
        let patch = Patch::<()>::Json(operations);
        let build =
            |r: Request| r.patch_subresource("status", &id.name, &self.patch_params(), &patch);
        self.send("report on", id, build).await
    }

    /// Succeeds too if the object is gone already or, given `uid`, is another by now.
    pub async fn delete(&self, id: &ObjectId, uid: Option<&str>) -> Result<()> {
        self.delete_unchanged(id, uid, None).await
    }

    /// Likewise, but given a resource version it fails as a conflict if the object has another.
    pub async fn delete_unchanged(
        &self,
        id: &ObjectId,
        uid: Option<&str>,
        version: Option<&str>,
    ) -> Result<()> {
        let same =
            Preconditions { uid: uid.map(Into::into), resource_version: version.map(Into::into) };
        let params = DeleteParams {
            dry_run: self.dry_run,
            ..DeleteParams::background().preconditions(same)
        };
        match self
            .send::<serde::de::IgnoredAny>("delete", id, |r| r.delete(&id.name, &params))
            .await
        {
            Err(error) if !error.is_not_found() && (!error.is_conflict() || version.is_some()) => {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    fn post_params(&self) -> PostParams {
        PostParams { dry_run: self.dry_run, field_manager: Some(FIELD_MANAGER.into()) }
    }

    fn patch_params(&self) -> PatchParams {
        let field_manager = Some(FIELD_MANAGER.into());
        PatchParams { dry_run: self.dry_run, field_manager, ..PatchParams::default() }
    }
}

/// The server reads an apply as YAML, which refuses or folds some characters that JSON allows.
fn as_yaml(json: Vec<u8>) -> Vec<u8> {
    let is_special = |c| {
        matches!(
            c,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    escaping(&String::from_utf8_lossy(&json), is_special).into_bytes()
}

pub(super) async fn within_time<T>(
    what: &str,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T> {
    match tokio::time::timeout(REQUEST_TIMEOUT, request).await {
        Ok(answer) => answer.map_err(|error| failed(what, error)),
        Err(_) => {
            Err(Error::other(format!("cannot {what}: the API server did not answer in time")))
        }
    }
}

pub(super) fn failed(what: &str, error: kube::Error) -> Error {
    let cause = match error {
        kube::Error::Api(status) => return Error::of_status(what, *status),
        error @ kube::Error::Service(_) => {
            format!("the cluster cannot be reached: {}", anyhow::Error::from(error).root_cause())
        }
        error => format!("{:#}", anyhow::Error::from(error).root_cause()),
    };
    Error::other(format!("cannot {what}: {cause}"))
}
