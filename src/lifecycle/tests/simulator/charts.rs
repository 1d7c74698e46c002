//! Charts in the model. A chart lists its objects in `Chart.yaml`, and in place of Helm each
//! `{{NAME}}` in them is replaced by that value, or by something random. A Secret with
//! `ifFound` looks itself up, or the one that its `from` names. If that exists, `copy` takes its
//! values, and `skip` leaves the Secret out.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::script::{Bundle, object};
use super::world::World;
use crate::api::{HOME_NAMESPACE, ObjectId, kind};
use crate::content::chart::Chart;
use crate::content::chart::repository::{self, Offer, Offers};
use crate::content::chart::tests::archive;
use crate::json::Json;
use crate::lifecycle::{Fetched, Index, Location, Packed, Payload, fingerprint};
use crate::render::Content;
use crate::render::chart::{self, MadeUp, Manifests, Order, Refusal, Served};

pub fn chart(name: &str, version: &str, objects: &[Value]) -> Arc<Chart> {
    let metadata = json!({"name": name, "version": version, "objects": objects}).to_string();
    let files = [("Chart.yaml", metadata.as_bytes()), ("values.yaml", b"image:\npassword:\n")];
    Arc::new(Chart::read(&archive(&files)).expect("it is valid"))
}

/// The global CatalogSource `charts`.
pub fn source() -> Value {
    let spec = json!({"spec": {
        "sourceType": "helm",
        "helm": {"repository": "https://charts.example"},
        "updateStrategy": {"registryPoll": {"interval": "20s"}},
    }});
    object(kind::CATALOG_SOURCE, HOME_NAMESPACE, "charts", spec)
}

/// A chart with the CRDs, shipped objects and pods of `bundle`, a random key, and a hook.
pub fn like(bundle: &Bundle) -> Arc<Chart> {
    let (name, mut objects) = (&bundle.package, bundle.manifests());
    objects.retain(|it| it["kind"] != kind::CSV.1);
    let mut pods = bundle.csv().at("/spec/install/spec/deployments/0/spec").clone();
    pods.set("/template/metadata/annotations/value", "{{image}}");
    let events = json!({"helm.sh/hook": "pre-upgrade,post-install,pre-delete", "helm.sh/hook-delete-policy": "hook-succeeded"});
    let job = json!({"metadata": {"annotations": events}, "spec": {"template": {"spec": {"containers": [{"name": "hook", "image": "hook"}]}}}});
    objects.extend([
        object(kind::SERVICE_ACCOUNT, "", name, json!({})),
        object(
            kind::SECRET,
            "",
            &format!("{name}-key"),
            json!({"stringData": {"key": "{{random}}"}}),
        ),
        object(kind::DEPLOYMENT, "", name, json!({"spec": pods})),
        object(kind::JOB, "", name, job),
    ]);
    chart(name, &bundle.version, &objects)
}

fn address(chart: &Chart) -> String {
    format!("oci://charts@{}", chart.digest)
}

impl World {
    pub fn chart_index(&self, location: &Location) -> Arc<Index> {
        let mut offers = Offers::new();
        for chart in &self.charts {
            let (version, urls) = (chart.metadata.text("/version").into(), vec![address(chart)]);
            let offer = Offer { version, urls, ..Offer::default() };
            offers.entry(chart.metadata.text("/name").into()).or_default().push(offer);
        }
        let digest = fingerprint(Vec::from_iter(self.charts.iter().map(|chart| &chart.digest)));
        Index::new(repository::catalog(&offers).into(), format!("sha256:{digest:x}"), location)
    }

    pub fn pull_chart(&self, at: &str) -> Option<Fetched> {
        let chart = self.charts.iter().find(|chart| address(chart) == at)?;
        Some(Fetched { digest: chart.digest.clone(), payload: Payload::Chart(chart.clone()) })
    }

    /// Returns whether `secret` is to be rendered.
    fn look_up(
        &self,
        namespace: &str,
        secret: &mut Value,
        seen: &mut BTreeMap<String, bool>,
    ) -> bool {
        let Some(if_found) = secret.map_mut("").remove("ifFound") else { return true };
        let from = secret.map_mut("").remove("from").unwrap_or(secret["metadata"]["name"].clone());
        let id = kind::SECRET.id(namespace, from.text(""));
        let live = self.server.get(&id);
        seen.insert(id.name, live.is_some());
        let Some(live) = live else { return true };
        secret.unset("/stringData");
        secret.set("/data", live["data"].clone());
        if_found == "copy"
    }

    pub fn render(&mut self, order: &Order) -> Result<Packed, Refusal> {
        let mut text = order.chart.metadata["objects"].to_string();
        text = text.replace("{{version}}", &order.version.to_string());
        for (name, value) in order.values.as_object().into_iter().flatten() {
            let as_number = format!("\"{{{{{name}}}}}\"");
            if name == "replicas" && value.is_number() {
                text = text.replace(&as_number, &value.to_string());
                continue;
            }
            let refusal =
                || Refusal::Fault(order.concealed.hide_in(&format!("{value} is no string")));
            text = text.replace(&format!("{{{{{name}}}}}"), value.as_str().ok_or_else(refusal)?);
        }
        let random = self.random.u64(..);
        let mut looked_up = BTreeMap::new();
        let [objects, again] = [random, !random].map(|random| {
            let text = text.replace("{{random}}", &format!("random-{random}"));
            let mut all: Vec<Value> = serde_json::from_str(&text).expect("the values are plain");
            all.retain_mut(|object| self.look_up(&order.namespace, object, &mut looked_up));
            all
        });
        let made_up = MadeUp::between([&objects, &again]);
        let (fixed, mut templated) =
            objects.into_iter().partition(|it| it["kind"] == "CustomResourceDefinition");
        if let Some(adopted) = &order.adopted {
            templated = Manifests::objects(adopted.as_bytes()).map_err(Refusal::Fault)?;
        }
        let served = |id: &ObjectId| {
            let is_namespaced =
                !id.kind.starts_with("Cluster") && id.kind != "CustomResourceDefinition";
            self.server
                .check_served(id)
                .ok()
                .map(|()| Served { is_namespaced, has_crd: id.is_custom() })
        };
        let (bundle, source) =
            chart::content(order, Manifests { fixed, templated, made_up, looked_up }, &served)?;
        Ok(self
            .renderings
            .push_mut(Packed::of(&Content { chart: Some(source), ..Content::of(bundle) }))
            .clone())
    }
}
