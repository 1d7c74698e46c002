//! Finds the objects that only OLM itself needed.

use std::collections::BTreeSet;

use kube::ResourceExt;
use serde_json::Value;

use super::inventory::Inventory;
use crate::api::kind::{self, Kind};
use crate::api::{CatalogSource, ObjectId, Parsed, Result, labels, optional};
use crate::cli::output;
use crate::cluster::Api;
use crate::json::Json;

pub const PACKAGE_SERVER: &str = "packageserver";
const JOB: Kind = Kind("batch/v1", "Job");
const NETWORK_POLICY: Kind = Kind("networking.k8s.io/v1", "NetworkPolicy");

pub struct Leftover {
    pub id: ObjectId,
    pub uid: String,
    /// OLM's, which nothing may be there to remove.
    pub has_finalizer: bool,
    is_copy: bool,
}

impl Leftover {
    fn new(kind: Kind, object: &Value) -> Self {
        let metadata = object.at("/metadata");
        let finalizers = metadata.items("/finalizers");
        Self {
            id: kind.id(metadata.text("/namespace"), metadata.text("/name")),
            uid: metadata.text("/uid").into(),
            has_finalizer: finalizers.iter().any(|it| it == labels::CSV_FINALIZER),
            is_copy: metadata["labels"].get(labels::COPIED_FROM).is_some(),
        }
    }
}

/// A line for each, but one for all copies, of which there may be tens of thousands.
pub fn describe(leftovers: &[Leftover]) -> Vec<String> {
    let (copies, others): (Vec<_>, Vec<_>) = leftovers.iter().partition(|it| it.is_copy);
    let copies = (!copies.is_empty()).then(|| output::count(copies.len(), "copied CSV"));
    others.iter().map(|it| it.id.to_string()).chain(copies).collect()
}

/// In an order that leaves the rest to be found again if the clean-up is cut short.
pub async fn find(api: &Api, inventory: &Inventory) -> Result<Vec<Leftover>> {
    let mut all = package_server(api, inventory).await?;
    // It lets everyone with the stock edit role install operators.
    let edit = api.get_metadata(&kind::CLUSTER_ROLE.id("", "aggregate-olm-edit")).await?;
    all.extend(edit.map(|role| Leftover::new(kind::CLUSTER_ROLE, &role)));
    let catalogs = inventory.catalogs.iter();
    for namespace in BTreeSet::from_iter(catalogs.map(|catalog| catalog.id().namespace)) {
        all.extend(catalog_parts(api, inventory, &namespace).await?);
    }
    all.extend(copies(api, inventory).await?);
    Ok(all)
}

async fn select(
    api: &Api,
    (kind, namespace): (Kind, &str),
    selector: &str,
    wanted: impl Fn(&Value) -> bool,
) -> Result<Vec<Leftover>> {
    let listed = optional(api.list_metadata(&kind.id(namespace, ""), selector).await)?;
    let objects = listed.iter().flatten().filter(|object| wanted(&object["metadata"]));
    Ok(objects.map(|object| Leftover::new(kind, object)).collect())
}

/// Its APIService hides Keelson's PackageManifests. What is in its namespace goes with its CSV.
async fn package_server(api: &Api, inventory: &Inventory) -> Result<Vec<Leftover>> {
    let name = "v1.packages.operators.coreos.com";
    let service = api.get(&kind::API_SERVICE.id("", name)).await?;
    // One with no Service is how the API server lists Keelson's CRD.
    let service = service.filter(|service| !service.at("/spec/service").is_null());
    let mut found = Vec::from_iter(service.map(|it| Leftover::new(kind::API_SERVICE, &it)));
    for csv in inventory.csvs.iter().filter(|csv| {
        let mut apis = csv.spec.api_services.owned.iter();
        csv.name_any() == PACKAGE_SERVER && apis.any(|api| api.api_service() == name)
    }) {
        let id = csv.id();
        let owned =
            format!("{}={},{}={}", labels::OWNER, id.name, labels::OWNER_NAMESPACE, id.namespace);
        for kind in [kind::CLUSTER_ROLE_BINDING, kind::CLUSTER_ROLE] {
            found.extend(select(api, (kind, ""), &owned, |_| true).await?);
        }
        let reader = kind::ROLE_BINDING.id("kube-system", "packageserver-service-auth-reader");
        for (kind, id) in [(kind::ROLE_BINDING, reader), (kind::CSV, id)] {
            found.extend(api.get_metadata(&id).await?.map(|it| Leftover::new(kind, &it)));
        }
    }
    Ok(found)
}

/// The other catalog whose Service `catalog` has as its address, if it has.
pub fn addressed_catalog<'a>(
    catalog: &Parsed<CatalogSource>,
    inventory: &'a Inventory,
) -> Option<&'a Parsed<CatalogSource>> {
    let mut host = catalog.spec.address.as_deref()?.split(['.', ':']);
    let (name, namespace) = host.next().zip(host.next())?;
    let id = kind::CATALOG_SOURCE.id(namespace, name);
    let mut others = inventory.catalogs.iter();
    others.find(|other| other.id() == id && other.spec.address.is_none())
}

/// The pods that served catalogs and the Jobs that unpacked bundles, with all that they needed.
async fn catalog_parts(api: &Api, inventory: &Inventory, namespace: &str) -> Result<Vec<Leftover>> {
    let catalogs = inventory.catalogs.iter();
    let in_use = catalogs.filter_map(|catalog| addressed_catalog(catalog, inventory)?.uid());
    let in_use: Vec<String> = in_use.collect();
    let serves_catalog = |metadata: &Value| {
        // Other tools hang their own servers and ConfigMaps on a CatalogSource too.
        let marks = [labels::MANAGED, "olm.catalogSource", "olm.service-spec-hash"];
        let is_olms = marks.iter().any(|mark| metadata["labels"].get(mark).is_some());
        is_olms
            && metadata.items("/ownerReferences").iter().any(|owner| {
                owner["kind"] == kind::CATALOG_SOURCE.1
                    && !in_use.iter().any(|uid| owner["uid"] == *uid)
            })
    };
    // OLM also labels and owns the ConfigMap that an admin has written a catalog in.
    let is_unpacked = |metadata: &Value| metadata["annotations"].get("olm.sourceImage").is_some();
    let bundles = select(api, (kind::CONFIG_MAP, namespace), "", is_unpacked).await?;
    let is_part = |metadata: &Value| {
        let mut owners = metadata.items("/ownerReferences").iter();
        serves_catalog(metadata)
            || owners.any(|owner| bundles.iter().any(|bundle| owner["uid"] == bundle.uid))
    };
    let mut found = Vec::new();
    let running = [JOB, kind::POD, kind::SERVICE, NETWORK_POLICY];
    for kind in running.into_iter().chain([kind::ROLE_BINDING, kind::ROLE, kind::SERVICE_ACCOUNT]) {
        found.extend(select(api, (kind, namespace), "", is_part).await?);
    }
    found.extend(bundles);
    Ok(found)
}

/// Copies in a group's named targets stay, since the operator's Roles there would go with them.
async fn copies(api: &Api, inventory: &Inventory) -> Result<Vec<Leftover>> {
    let everywhere = inventory.settings.iter().any(|it| it.copies_everywhere());
    let is_unwanted = |copy: &Value| {
        let id = kind::CSV.id(copy["labels"][labels::COPIED_FROM].text(""), copy.text("/name"));
        let original = inventory.csvs.iter().find(|csv| csv.id() == id);
        original
            .is_none_or(|csv| !everywhere && csv.annotation(labels::TARGET_NAMESPACES) == Some(""))
    };
    select(api, (kind::CSV, ""), labels::COPIED_FROM, is_unwanted).await
}
