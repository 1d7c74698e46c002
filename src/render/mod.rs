//! Turns a bundle, an OperatorGroup and a config into Kubernetes objects.
//!
//! There are two sources. The stored [`Content`] gives CRDs, permissions and shipped objects
//! ([`granted`]). The live CSV gives Deployments, webhooks and their plumbing ([`workloads`]), so
//! an edit to a CSV holds but gains no permission. A [`chart`] has all its objects in its content.

pub mod aggregated;
pub mod chart;
mod closed_fields;
pub mod config;
pub mod crd;
mod deployment;
mod env;
mod leniency;
pub mod names;
mod object;
pub mod package_manifest;
pub mod pod;
pub mod rbac;
mod scope;
pub mod serving;
mod shipped;
mod site;
#[cfg(test)]
mod tests;
pub mod webhook;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::object::{Object, Owner, Part};
pub use self::pod::{CONDITION_VARIABLE, containers};
pub use self::scope::{Scope, Targets};
use self::site::namespace_of;
pub use self::site::{Rendered, Site};
use crate::api::{Csv, ObjectId, kind, labels};
use crate::content::bundle::Bundle;
use crate::content::property::Gvk;
use crate::json::{Json, typed};

/// Everything that one revision installs. Kept in the cluster, so its JSON is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Content {
    pub bundle: Bundle,
    /// For an adopted install, the permissions that were found, in place of those the CSV asks for.
    pub adopted_grants: Option<Vec<rbac::Grant>>,
    /// Set if the bundle's objects are what Helm has made of a chart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart: Option<chart::Source>,
}

impl Content {
    pub fn of(bundle: Bundle) -> Self {
        Self { bundle, adopted_grants: None, chart: None }
    }

    /// The CSV as it would be read back from the cluster.
    pub fn csv(&self, namespace: &str) -> Result<Csv, String> {
        let mut csv = Csv::new(&self.bundle.name, typed("spec", self.bundle.csv.at("/spec"))?);
        csv.metadata.namespace = Some(namespace.into());
        csv.metadata.annotations = typed("metadata", self.bundle.csv.at("/metadata/annotations"))?;
        Ok(csv)
    }

    /// The CSV to create. `digest` is this content's address in the store.
    pub fn csv_object(&self, scope: &Scope, digest: &str, replaces: Option<&str>) -> Object {
        let bundle = &self.bundle;
        let id = kind::CSV.id(&scope.namespace, &bundle.name);
        let source =
            json!({"metadata": bundle.csv.at("/metadata"), "spec": bundle.csv.at("/spec")});
        let mut csv = Object::new(id, Part::Shipped, source);
        if let Some(installed) = replaces {
            csv.body.set("/spec/replaces", installed);
        }
        csv.body.set("/metadata/finalizers", json!([labels::CSV_FINALIZER]));
        csv.label(labels::MANAGED, "true");
        csv.label(&names::operator_label(&bundle.package, &scope.namespace), "");
        for (key, value) in scope.annotations() {
            csv.annotate(key, &value);
        }
        csv.annotate(labels::PROPERTIES, &json!({"properties": bundle.properties}).to_string());
        csv.annotate(labels::REVISION, digest);
        csv
    }

    pub fn grants(&self, csv: &Csv) -> Vec<rbac::Grant> {
        self.adopted_grants.clone().unwrap_or_else(|| rbac::Grant::requested_by(csv))
    }
}

/// Every object of `content`, with placeholders for certificates.
pub fn whole(
    content: &Content,
    site: Site,
    serves: &dyn Fn(&Gvk) -> bool,
) -> Result<Rendered, String> {
    let (csv, certs) = (content.csv(&site.scope.namespace)?, Default::default());
    let mut all = granted(content, site, serves)?;
    if content.chart.is_some() {
        return Ok(all);
    }
    for definition in all.objects.iter_mut().filter(|object| object.part == Part::Crd) {
        crd::add_conversion(definition, &csv, &certs);
    }
    let running = workloads(&csv, site, &certs)?;
    all.objects.extend(running.objects);
    all.warnings.extend(running.warnings);
    Ok(all)
}

/// What only an approved plan may bring. `serves` tells whether the cluster has an add-on kind.
pub fn granted(
    content: &Content,
    site: Site,
    serves: &dyn Fn(&Gvk) -> bool,
) -> Result<Rendered, String> {
    if let Some(source) = &content.chart {
        return Ok(chart::objects(&content.bundle, source, site));
    }
    let csv = content.csv(&site.scope.namespace)?;
    crd::check_owned_apis(&csv.spec)?;
    let mut rendered = shipped::objects(&content.bundle, &csv, serves)?;
    let generated = workloads(&csv, site, &Default::default()).unwrap_or_default();
    shipped::give_way(&mut rendered.objects, &generated.objects);
    let grants = content.grants(&csv);
    rbac::add_accounts(&mut rendered.objects, &grants, site);
    config::annotate_accounts(site.config, &mut rendered.objects);
    rendered.warnings.extend(config::unknown_accounts(site.config, &rendered.objects));
    rendered.objects.extend(grants.iter().flat_map(|grant| grant.objects(site.scope)));
    rendered.objects.extend(aggregated::for_apis(&csv));
    rendered.objects.sort_by_key(|object| object.part);
    Ok(rendered)
}

/// What follows from a CSV alone. Deployments come last.
pub fn workloads(csv: &Csv, site: Site, certs: &serving::Certificates) -> Result<Rendered, String> {
    let mut rendered = Rendered::default();
    let mut deployments = deployment::all(csv, site, certs, &mut rendered.warnings);
    rendered.warnings.extend(config::idle_parts(site.config, &deployments));
    rendered.objects.extend(config::config_maps(site, &mut deployments));
    rendered.objects.extend(rbac::for_condition(csv));
    rendered.objects.extend(serving::objects(csv, site, certs)?);
    rendered.objects.extend(webhook::configurations(csv, site.scope, certs));
    rendered.objects.extend(deployments);
    rendered.objects.sort_by_key(|object| object.part);
    Ok(rendered)
}

/// A copy of `source` that tells users of `namespace` which operator watches it.
pub fn copied_csv(source: &Value, namespace: &str) -> Object {
    let id = kind::CSV.id(namespace, source.text("/metadata/name"));
    let body = json!({"metadata": source.at("/metadata"), "spec": source.at("/spec")});
    let mut copy = Object::new(id, Part::Copy, body);
    let labels = copy.body.map_mut("/metadata/labels");
    labels.retain(|key, _| !key.starts_with(labels::OPERATOR_PREFIX));
    copy.body.map_mut("/metadata/annotations").remove(labels::TARGET_NAMESPACES);
    copy.label(labels::COPIED_FROM, source.text("/metadata/namespace"));
    copy
}
