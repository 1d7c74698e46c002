//! Finds the packages that a namespace can install.

use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::Value;

use super::package::Package;
use super::read;
use crate::api::{
    CatalogSource, ErrorKind, HOME_NAMESPACE, ObjectId, Result, Subscription, SubscriptionSpec,
    kind,
};
use crate::cluster::Api;
use crate::json::Json;
use crate::render::names;
use crate::resolve::nearest;

const POLL: Duration = Duration::from_millis(500);
const LONGEST_STANDSTILL: Duration = Duration::from_secs(30);

/// The namespaces whose catalogs serve `namespace`. The global one comes first, so that a tenant's
/// package never passes for the cluster's.
fn catalog_namespaces(namespace: &str) -> Vec<&str> {
    let mut namespaces = vec![HOME_NAMESPACE, namespace];
    namespaces.dedup();
    namespaces
}

/// Adds to a refusal in the global catalogs' namespace what lifts it.
fn with_remedy<T>(result: Result<T>, namespace: Option<&str>) -> Result<T> {
    result.map_err(|mut error| {
        if error.is_forbidden() && namespace == Some(HOME_NAMESPACE) {
            error.message.push_str(&format!(
                ". To see the global catalogs, ask an admin for: kubectl -n {HOME_NAMESPACE} \
                 create rolebinding NAME --clusterrole=keelson-view --user=USER"
            ));
        }
        error
    })
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Packages {
    pub items: Vec<Package>,
    pub gaps: Vec<String>,
}

/// The packages of the global catalogs and of those in `scope`.
pub async fn packages(api: &Api, scope: Option<&str>) -> Result<Packages> {
    let namespaces = match scope {
        Some(namespace) => catalog_namespaces(namespace).into_iter().map(Some).collect(),
        None => vec![None],
    };
    let Packages { mut items, mut gaps } = Packages::default();
    for namespace in &namespaces {
        let mut keep = |manifest: Value| {
            let package = Package::of(&manifest);
            // A copy counts only for those who may not read the original.
            let is_copy = package.catalog_namespace != manifest.text("/metadata/namespace");
            items.extend((!is_copy || !gaps.is_empty()).then_some(package));
        };
        let listed = read::each(api, kind::PACKAGE_MANIFEST, *namespace, "", &mut keep).await;
        read::permitted(with_remedy(listed, *namespace), &mut gaps)?;
    }
    if gaps.len() == namespaces.len() {
        return Err(ErrorKind::Forbidden.because(gaps.join("; ")));
    }
    Ok(Packages { items, gaps })
}

/// The package as `namespace` would get it: from `catalog`, or else the one of highest priority.
/// `catalog` is `NAME`, or `NAMESPACE/NAME` where a namespace's own has the name of a global one.
pub async fn package(
    api: &Api,
    namespace: &str,
    name: &str,
    catalog: Option<&str>,
) -> Result<Package> {
    let mut gaps = Vec::new();
    let bare = names::of_object(name);
    let (only, catalog) = match catalog.and_then(|it| it.split_once('/')) {
        Some((home, catalog)) => (Some(home), Some(catalog)),
        None => (None, catalog),
    };
    let qualified = catalog.map(|catalog| format!("{bare}.{catalog}"));
    for home in catalog_namespaces(namespace) {
        for object in std::iter::once(&*bare).chain(qualified.as_deref()) {
            let found = api.get(&kind::PACKAGE_MANIFEST.id(home, object)).await;
            let Some(found) = read::permitted(with_remedy(found, Some(home)), &mut gaps)? else {
                break;
            };
            let is_it = |it: &Package| {
                it.name == name
                    && catalog.is_none_or(|own| it.catalog == own)
                    && only.is_none_or(|own| it.catalog_namespace == own)
            };
            if let Some(package) = found.as_ref().map(Package::of).filter(is_it) {
                return Ok(package);
            }
        }
    }
    if !gaps.is_empty() {
        return Err(ErrorKind::Forbidden.because(gaps.join("; ")));
    }
    let offered = packages(api, Some(namespace)).await?.items;
    let others = offered.iter().map(|it| it.name.as_str()).filter(|other| *other != name);
    let hint = match nearest(name, others) {
        Some(near) => format!("did you mean {near}?"),
        None => "`keelson search` shows what there is".into(),
    };
    let catalog = catalog.map(|name| format!(" {name}")).unwrap_or_default();
    Err(read::missing(format!("no catalog{catalog} offers the package {name}; {hint}")))
}

/// The package of an installed operator, if it is listed and the caller may read it.
pub async fn package_of(api: &Api, subscription: &Subscription) -> Option<Package> {
    let SubscriptionSpec { package, source, source_namespace, .. } = &subscription.spec;
    let bare = names::of_object(package);
    for name in [bare.to_string(), format!("{bare}.{source}")] {
        let found = api.get(&kind::PACKAGE_MANIFEST.id(source_namespace, &name)).await.ok()?;
        if let Some(found) = found.as_ref().map(Package::of).filter(|it| it.catalog == *source) {
            return Some(found);
        }
    }
    None
}

/// Why a catalog that serves `scope` may lack packages or list old ones, for each that has a fault.
pub async fn catalog_faults(api: &Api, scope: Option<&str>) -> Vec<String> {
    let homes =
        scope.map_or(vec![None], |it| catalog_namespaces(it).into_iter().map(Some).collect());
    let mut faults = Vec::new();
    for home in homes {
        let mut note = |source: Value| {
            let mut conditions = source.items("/status/conditions").iter();
            let fault = conditions.find(|it| {
                matches!(
                    [it.text("/type"), it.text("/status")],
                    ["Ready", "False"] | ["Stale", "True"]
                )
            });
            faults.extend(
                fault.map(|it| format!("{}: {}", ObjectId::of(&source), it.text("/message"))),
            );
        };
        // Whoever may not read the catalogs still gets the packages.
        drop(read::each(api, kind::CATALOG_SOURCE, home, "", &mut note).await);
    }
    faults
}

/// As [`package`], but waits while a catalog is being read or its packages are being listed.
pub async fn package_once_listed(
    api: &Api,
    namespace: &str,
    name: &str,
    catalog: Option<&str>,
) -> Result<Package> {
    let (mut before, mut since) = (None, Instant::now());
    loop {
        let missing = match package(api, namespace, name, catalog).await {
            Err(error) if error.is_not_found() => error,
            outcome => return outcome,
        };
        let unlisted = unlisted(api, namespace).await.unwrap_or_default();
        if before != Some(unlisted) {
            // Also with none left, since the last may have come after the look above.
            (before, since) = (Some(unlisted), Instant::now());
        } else if unlisted == 0 || since.elapsed() > LONGEST_STANDSTILL {
            return Err(missing);
        }
        tokio::time::sleep(POLL * u32::from(unlisted > 0)).await;
    }
}

/// How many packages are served and not yet listed. A catalog that has yet to be read counts as one.
async fn unlisted(api: &Api, namespace: &str) -> Result<usize> {
    let mut count = 0;
    for home in catalog_namespaces(namespace) {
        let sources =
            read::list::<CatalogSource>(api, kind::CATALOG_SOURCE, Some(home), "").await?;
        let served = sources.iter().filter(|it| it.spec.source_type != "bundle").map(|source| {
            source
                .status
                .as_ref()
                .map_or(1, |it| it.packages.unwrap_or_default().unsigned_abs() as usize)
        });
        let (served, own) = (served.sum::<usize>(), format!("catalog-namespace={home}"));
        count += served.saturating_sub(
            api.list_metadata(&kind::PACKAGE_MANIFEST.id(home, ""), &own).await?.len(),
        );
    }
    Ok(count)
}
