//! Stands in for the API server while Helm renders a chart, which so needs no credentials. It passes on
//! discovery, and reads of the install's own namespace as its account. Nothing else seems to exist.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use http::{StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::AbortHandle;

use super::Api;
use crate::api::{Error, Result};
use crate::concealed::Concealed;
use crate::json::Json;
use crate::lifecycle::Account;

const JSON: &str = "application/json";
const DISCOVERY: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const MAX_ANSWER_BYTES: usize = 16 << 20;

/// It ends when it is dropped.
pub struct Lookups {
    /// Its path is a secret, as other programs on the machine can reach the port.
    pub address: String,
    site: Arc<Site>,
    server: AbortHandle,
}

struct Site {
    keelson: Api,
    account: Api,
    namespace: String,
    /// The chart's own, which Helm would have installed before it renders.
    crds: Vec<Value>,
    /// The version of Kubernetes to give, in place of the cluster's.
    kubernetes: Option<[u64; 2]>,
    seen: Mutex<(SeenSecrets, Option<Error>)>,
}

#[derive(Default)]
pub struct SeenSecrets {
    /// Each with whether it was found.
    pub names: BTreeMap<String, bool>,
    pub values: Concealed,
}

impl Drop for Lookups {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl Lookups {
    pub async fn start(
        api: &Api,
        namespace: &str,
        account: Option<&Account>,
        crds: Vec<Value>,
        kubernetes: Option<[u64; 2]>,
    ) -> Result<Self> {
        let failed =
            |error: &dyn std::fmt::Display| Error::other(format!("cannot serve lookups: {error}"));
        let listener =
            tokio::net::TcpListener::bind(("localhost", 0)).await.map_err(|it| failed(&it))?;
        let mut secret = [0; 16];
        aws_lc_rs::rand::fill(&mut secret).map_err(|error| failed(&error))?;
        let root = format!("/{}", hex::encode(secret));
        let address = format!("http://{}{root}", listener.local_addr().map_err(|it| failed(&it))?);
        let (keelson, account) = (api.clone(), api.acting_as(account));
        let site = Arc::new(Site {
            keelson,
            account,
            namespace: namespace.into(),
            crds,
            kubernetes,
            seen: Mutex::default(),
        });
        let routes = Router::new().nest(&root, Router::new().fallback(axum::routing::get(answer)));
        let serve = axum::serve(listener, routes.with_state(site.clone()));
        Ok(Self { address, site, server: tokio::spawn(serve.into_future()).abort_handle() })
    }

    /// Fails if any answer may have been wrong.
    pub fn finish(self) -> Result<SeenSecrets> {
        let (secrets, error) = std::mem::take(&mut *self.site.seen.lock());
        error.map_or(Ok(secrets), Err)
    }
}

async fn answer(State(site): State<Arc<Site>>, uri: Uri) -> Response {
    let status = |code: StatusCode, reason: &str| {
        let body = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": reason, "code": code.as_u16()});
        (code, [(CONTENT_TYPE, JSON)], body.to_string()).into_response()
    };
    let format = if ["/api", "/apis"].contains(&uri.path()) { DISCOVERY } else { JSON };
    match site.read(uri.path(), format).await {
        Ok(Some(body)) => ([(CONTENT_TYPE, format)], body.to_string()).into_response(),
        Ok(None) => status(StatusCode::NOT_FOUND, "NotFound"),
        Err(error) => {
            site.seen.lock().1 = Some(error);
            status(StatusCode::BAD_GATEWAY, "InternalError")
        }
    }
}

impl Site {
    async fn read(&self, path: &str, format: &str) -> Result<Option<Value>> {
        let steps = Vec::from_iter(path.split('/').skip(1));
        if path.contains('%') || steps.iter().any(|step| ["", ".", ".."].contains(step)) {
            return Ok(None);
        }
        let get = async |api: &Api| match api.relay(path, format, MAX_ANSWER_BYTES).await? {
            (StatusCode::OK, body) => {
                serde_json::from_slice(&body).map_err(|it| Error::other(it.to_string()))
            }
            (StatusCode::NOT_FOUND | StatusCode::FORBIDDEN, _) => Ok(None),
            (status, _) => Err(Error::other(format!("cannot read {path} for a chart: {status}"))),
        };
        let below = match steps[..] {
            ["version"] if let Some([minor, patch]) = self.kubernetes => {
                let (minor, whole) = (minor.to_string(), format!("v1.{minor}.{patch}"));
                return Ok(Some(json!({"major": "1", "minor": minor, "gitVersion": whole})));
            }
            ["version" | "api"] | ["api", _] => return get(&self.keelson).await,
            ["apis"] => {
                return Ok(get(&self.keelson).await?.map(|groups| self.with_own_groups(groups)));
            }
            ["apis", group, version] => {
                return Ok(self.with_own_kinds(get(&self.keelson).await?, group, version));
            }
            ["api", _, ref below @ ..] | ["apis", _, _, ref below @ ..] => below,
            _ => return Ok(None),
        };
        // The namespace itself, a collection or an object, but no subresource.
        let ["namespaces", namespace, ref rest @ ..] = below[..] else { return Ok(None) };
        if namespace != self.namespace || rest.len() > 2 {
            return Ok(None);
        }
        let found: Option<Value> = get(&self.account).await?;
        if let (None, ["secrets", name]) = (&found, rest) {
            self.seen.lock().0.names.insert((*name).into(), false);
        }
        if let Some(found) = found.as_ref().filter(|_| rest.first() == Some(&"secrets")) {
            let SeenSecrets { names, values } = &mut self.seen.lock().0;
            let secrets = found.items("/items").iter().chain([found]);
            let secrets = secrets.filter(|it| it["type"] != "helm.sh/release.v1");
            let named = secrets.clone().filter_map(|it| it["metadata"]["name"].as_str());
            names.extend(named.map(|name| (name.into(), true)));
            *values = values.and_secrets(secrets);
        }
        Ok(found)
    }

    /// Each served version of the chart's CRDs, with the spec that it is in.
    fn own(&self) -> impl Iterator<Item = (&Value, &Value)> {
        self.crds.iter().flat_map(|crd| {
            let served = crd.items("/spec/versions").iter().filter(|it| it["served"] == true);
            served.map(|version| (&crd["spec"], &version["name"]))
        })
    }

    fn with_own_groups(&self, mut groups: Value) -> Value {
        for (spec, version) in self.own() {
            let name = &spec["group"];
            let group = entry(&mut groups, "/items", "/metadata/name", name);
            let versions = entry(group, "/versions", "/version", version);
            let resource = entry(versions, "/resources", "/resource", &spec["names"]["plural"]);
            resource["responseKind"] =
                json!({"group": name, "version": version, "kind": spec["names"]["kind"]});
            (resource["scope"], resource["verbs"]) =
                (spec["scope"].clone(), json!(["get", "list"]));
        }
        groups
    }

    fn with_own_kinds(
        &self,
        mut kinds: Option<Value>,
        group: &str,
        version: &str,
    ) -> Option<Value> {
        for (spec, _) in self.own().filter(|(spec, its)| spec["group"] == group && *its == version)
        {
            let blank =
                || json!({"kind": "APIResourceList", "groupVersion": format!("{group}/{version}")});
            let resource = entry(
                kinds.get_or_insert_with(blank),
                "/resources",
                "/name",
                &spec["names"]["plural"],
            );
            resource["namespaced"] = json!(spec["scope"] == "Namespaced");
            resource["kind"] = spec["names"]["kind"].clone();
        }
        kinds
    }
}

/// The item of a list that has this name at `key`. It is added if there is none.
fn entry<'a>(parent: &'a mut Value, list: &str, key: &str, name: &Value) -> &'a mut Value {
    let items = parent.list_mut(list);
    let position = items.iter().position(|item| item.at(key) == name).unwrap_or_else(|| {
        items.push_mut(json!({})).set(key, name.clone());
        items.len() - 1
    });
    &mut items[position]
}
