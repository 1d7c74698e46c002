//! Makes the content of a revision from what Helm has rendered.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Manifests, Order, Refusal, Rendition, Source, Vocabulary, hooks};
use crate::api::{ObjectId, kind};
use crate::content::bundle::{Bundle, crd_apis};
use crate::content::chart::{self, repository};
use crate::content::property::{self, Gvk, Property, Requirement};
use crate::json::Json;
use crate::render::crd;

/// What the cluster says of a kind that it serves.
#[derive(Clone, Copy)]
pub struct Served {
    pub is_namespaced: bool,
    pub has_crd: bool,
}

/// `served` takes a collection.
pub fn content(
    order: &Order,
    manifests: Manifests,
    served: &dyn Fn(&ObjectId) -> Option<Served>,
) -> Result<(Bundle, Source), Refusal> {
    let mut concealed =
        order.concealed.and_secrets(manifests.all().filter(|it| it["kind"] == "Secret"));
    if order.has_secrets() || !concealed.is_empty() {
        concealed = Vocabulary::of(order, &concealed).and_derived(&manifests);
    }
    let fault = |why: String| Refusal::Fault(concealed.hide_in(&why));
    manifests.crds().try_for_each(crd::check).map_err(fault)?;
    let own = Vec::from_iter(manifests.crds().flat_map(|crd| {
        let is_namespaced = crd.text("/spec/scope") == "Namespaced";
        crd_apis(crd).map(move |api| (api, is_namespaced))
    }));
    let has_templated_crds = manifests.templated.iter().any(|it| it["kind"] == kind::CRD.1);
    let (mut lacking, mut required) = (BTreeSet::new(), BTreeSet::new());
    let mut objects = manifests.fixed;
    objects.extend(manifests.templated);
    for object in &mut objects {
        let (id, is_used) = (ObjectId::of(object), hooks::is_used(object));
        let (group, version) = id.group_and_version();
        let api = Gvk { group: group.into(), version: version.into(), kind: id.kind.clone() };
        let is_namespaced = match own.iter().find(|it| it.0 == api) {
            Some((_, is_namespaced)) => *is_namespaced,
            None => {
                let served = served(&id.sibling("", ""));
                required.extend(served.filter(|it| it.has_crd && is_used).map(|_| api.clone()));
                lacking.extend((served.is_none() && is_used).then_some(api));
                served.is_none_or(|served| served.is_namespaced)
            }
        };
        if !is_namespaced {
            object.unset("/metadata/namespace");
        } else if id.namespace.is_empty() {
            object.set("/metadata/namespace", order.namespace.as_str());
        }
    }
    if !lacking.is_empty() {
        return Err(Refusal::Lacks(lacking.into_iter().collect()));
    }

    let Order { package, version, chart, .. } = order;
    let mut properties = vec![
        Property::package(package, &version.to_string(), ""),
        Property::new(chart::PROPERTY, json!({"release": order.rendition.release})),
    ];
    properties.extend(own.iter().map(|(api, _)| Property::new(property::GVK, json!(api))));
    properties.extend(required.into_iter().map(|api| Requirement::Api(api).to_property()));
    property::dedup(&mut properties);
    let bundle = Bundle {
        package: package.clone(),
        name: repository::csv_name(package, version),
        version: version.clone(),
        channels: Vec::new(),
        default_channel: None,
        csv: repository::describing_csv(package, version, &chart.metadata),
        objects,
        properties,
    };
    let source = Source {
        rendition: Rendition { has_templated_crds, ..order.rendition.clone() },
        namespace: order.namespace.clone(),
        archive: BASE64_STANDARD.encode(&chart.archive),
        concealed,
        warnings: warnings(order),
        made_up: manifests.made_up,
        looked_up: manifests.looked_up,
    };
    Ok((bundle, source))
}

fn warnings(Order { chart, values, open_values, .. }: &Order) -> Vec<String> {
    let keys = values.as_object().into_iter().flat_map(|values| values.keys());
    let unknown = keys
        .filter(|key| !chart.knows(key) && values[key] != Value::Null)
        .map(|key| if open_values.get(key).is_some() { key } else { "of a key in a Secret" })
        .map(|key| format!("The value {key:.100} may fill nothing: the chart does not name it."));
    let unchecked =
        "The chart's schema refers to other files, so the values are not checked against it.";
    unknown.take(10).chain(chart.has_open_schema.then(|| unchecked.into())).collect()
}
