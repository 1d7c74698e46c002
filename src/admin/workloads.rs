//! Which pods are whose. A bundle's name their CSV. A chart's have no mark, and are known by the
//! selectors of its workloads.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde_json::Value;

use crate::api::{Csv, ObjectId, Parsed, Result, kind, labels};
use crate::cluster::Api;
use crate::json::{Json, typed};
use crate::lifecycle::pods;
use crate::render::Owner;

pub struct Workloads {
    pub csv: ObjectId,
    /// Those of a chart, in its own namespace.
    pub of_chart: Vec<(ObjectId, Selector)>,
}

impl Workloads {
    pub async fn of(api: &Api, csv: &Parsed<Csv>) -> Result<Self> {
        let (owner, mut of_chart) = (Owner::new(kind::CSV, csv.home(), csv.name()), Vec::new());
        let kinds = [kind::DEPLOYMENT, kind::STATEFUL_SET, kind::DAEMON_SET];
        // A chart's CSV only describes it.
        for kind in kinds.into_iter().filter(|_| csv.spec.install.spec.deployments.is_empty()) {
            let mut keep = |workload: Value| {
                let selector = typed::<LabelSelector>("", workload.at("/spec/selector")).ok();
                let selector = selector.and_then(|it| Selector::try_from(it).ok());
                let id = kind.id(csv.home(), workload.text("/metadata/name"));
                let marks = typed::<BTreeMap<String, String>>("", workload.at("/metadata/labels"));
                let is_its = marks.is_ok_and(|marks| owner.owns(&marks));
                of_chart.extend(selector.filter(|_| is_its).map(|selector| (id, selector)));
            };
            api.each(&kind.id(csv.home(), ""), labels::OWNER, &mut keep).await?;
        }
        Ok(Self { csv: csv.id(), of_chart })
    }

    pub fn has(&self, pod: &Value) -> bool {
        let is_selected = |(_, selector): &(ObjectId, Selector)| {
            selector.matches(&typed("", pod.at("/metadata/labels")).unwrap_or_default())
        };
        pod.text("/metadata/namespace") == self.csv.namespace
            && (pods::csv_of(pod) == Some(&self.csv.name) || self.of_chart.iter().any(is_selected))
    }
}
