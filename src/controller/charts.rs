//! Renders charts for the decisions that order it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use tokio::task::block_in_place;

use super::shares::Processors;
use crate::api::{Error, ObjectId, Result, optional};
use crate::cluster::{Api, Lookups};
use crate::content::chart::Chart;
use crate::content::document::printable;
use crate::content::property::Gvk;
use crate::lifecycle::{Account, Packed, View};
use crate::render::Content;
use crate::render::chart::{self, MadeUp, Manifests, Order, Refusal, Served, Vocabulary};
use crate::sources::helm::{self, Failure, Rendering};

const MAX_COMPLAINT_CHARS: usize = 2000;
const MAX_KINDS: usize = 200;

/// Helm has no other way to say it.
static UNSERVED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"no matches for kind "(\w+)" in version "(?:([\w.-]+)/)?(\w+)""#)
        .expect("it is valid")
});

pub struct Charts {
    scratch: PathBuf,
    /// Each turn is a process with its own limit on memory.
    rendering: Processors,
}

/// Why a rendering stops: the first is worth another try.
type Outcome<T> = Result<Result<T, Refusal>>;

impl Charts {
    pub fn new(cache: Option<PathBuf>) -> Self {
        Self { scratch: cache.unwrap_or_else(std::env::temp_dir), rendering: Processors::new(2) }
    }

    pub async fn render(&self, api: &Api, view: &View, order: &Order) -> Outcome<Packed> {
        let (_turn, mut order) = (self.rendering.turn(&order.namespace).await, order.clone());
        let manifests = match self.manifests(api, &mut order).await? {
            Ok(manifests) => manifests,
            Err(complaint) => return Ok(Err(refusal(&order, &complaint))),
        };
        let (kinds, mut served) = (manifests.kinds(), BTreeMap::new());
        if kinds.len() > MAX_KINDS {
            return Ok(Err(Refusal::Fault(format!("it passes the limit of {MAX_KINDS} kinds"))));
        }
        for kind in kinds {
            let (group, version) = kind.group_and_version();
            let is_it =
                |api: Gvk| (&*api.group, &*api.version, &api.kind) == (group, version, &kind.kind);
            let has_crd = kind.is_custom() && view.custom_apis().any(is_it);
            let found = optional(api.is_namespaced(&kind).await)?;
            served.insert(kind, found.map(|is_namespaced| Served { is_namespaced, has_crd }));
        }
        Ok(block_in_place(|| {
            let (bundle, source) =
                chart::content(&order, manifests, &|it: &ObjectId| *served.get(it)?)?;
            Ok(Packed::of(&Content { chart: Some(source), ..Content::of(bundle) }))
        }))
    }

    /// The error is a complaint about the chart. What templates look up is added to what `order` conceals.
    async fn manifests(&self, api: &Api, order: &mut Order) -> Result<Result<Manifests, String>> {
        let chart = &*order.chart;
        let kube_version = match order.kubernetes {
            Some([minor, patch]) => format!("v1.{minor}.{patch}"),
            None => api.server_version().await?,
        };
        let offline = Rendering {
            chart,
            release: &order.rendition.release,
            namespace: &order.namespace,
            values: &order.values,
            is_upgrade: order.is_upgrade,
            kube_version: Some(&kube_version),
            server: None,
        };
        let asks =
            chart.asks_cluster || Chart::may_ask_cluster(order.values.to_string().as_bytes());
        if !asks && order.adopted.is_none() {
            return self.twice(&offline).await;
        }
        // Which subcharts' CRDs count depends on the values.
        let crds = match chart.has_crds {
            true => self.template(&offline, Manifests::parse_fixed).await?,
            false => Ok(Manifests::default()),
        };
        if let Some(text) = &order.adopted {
            let templated = block_in_place(|| Manifests::objects(text.as_bytes()));
            return Ok(crds.and_then(|crds| Ok(Manifests { templated: templated?, ..crds })));
        }
        let account =
            order.account.clone().map(|name| Account { namespace: order.namespace.clone(), name });
        let crds = crds.unwrap_or_default().fixed;
        let lookups =
            Lookups::start(api, &order.namespace, account.as_ref(), crds, order.kubernetes).await?;
        let online = Rendering { server: Some(&lookups.address), ..offline };
        let manifests = self.twice(&online).await?;
        let manifests = manifests.map_err(|complaint| complaint.replace(&lookups.address, ""));
        let secrets = lookups.finish()?;
        order.concealed = order.concealed.and_those_of(&secrets.values);
        Ok(manifests.map(|it| Manifests { looked_up: secrets.names, ..it }))
    }

    /// A second rendering shows which of its passwords the first has made up.
    async fn twice(&self, rendering: &Rendering<'_>) -> Result<Result<Manifests, String>> {
        let is_random = rendering.chart.is_random
            || Chart::may_be_random(rendering.values.to_string().as_bytes());
        let first = match self.template(rendering, Manifests::parse).await? {
            Ok(first) if is_random && first.templated.iter().any(MadeUp::may_concern) => first,
            other => return Ok(other),
        };
        Ok(self.template(rendering, Manifests::parse_passwords).await?.map(|second| Manifests {
            made_up: MadeUp::between([&first.templated, &second.templated]),
            ..first
        }))
    }

    async fn template(
        &self,
        rendering: &Rendering<'_>,
        read: fn(&[u8]) -> Result<Manifests, String>,
    ) -> Result<Result<Manifests, String>> {
        match helm::template(&self.scratch, rendering).await {
            Ok(output) => Ok(block_in_place(|| read(&output))),
            Err(Failure::Refused(complaint)) => Ok(Err(complaint)),
            Err(Failure::Unavailable(why)) => Err(Error::other(why)),
        }
    }
}

fn refusal(order: &Order, complaint: &str) -> Refusal {
    let unserved = BTreeSet::from_iter(UNSERVED.captures_iter(complaint).map(|found| {
        let [kind, group, version] =
            [1, 2, 3].map(|it| found.get(it).map_or("", |it| it.as_str()).into());
        Gvk { group, version, kind }
    }));
    if !unserved.is_empty() {
        return Refusal::Lacks(unserved.into_iter().collect());
    }
    let complaint = match order.has_secrets() {
        true => Vocabulary::of(order, &order.concealed).hide_in_complaint(complaint),
        false => complaint.into(),
    };
    let words = Vec::from_iter(complaint.split_whitespace());
    Refusal::Fault(printable(&format!("{:.MAX_COMPLAINT_CHARS$}", words.join(" "))))
}
