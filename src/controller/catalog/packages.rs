//! Writes a PackageManifest for each package of a namespace's catalogs, and only when it changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::ResourceExt;
use tokio::sync::mpsc;

use super::load::Place;
use super::{Snapshot, State};
use crate::api::{CatalogSource, Error, Parsed, Result, kind, labels};
use crate::content::catalog::{self, Listing};
use crate::controller::Context;
use crate::controller::writer::owner_reference;
use crate::digest;
use crate::json::Json;
use crate::render::package_manifest;
use crate::sources::{fetch, grpc, registry};

type Listings = mpsc::Sender<(String, Listing)>;

pub async fn publish(context: &Context, namespace: &str) -> Result<()> {
    let collection = kind::PACKAGE_MANIFEST.id(namespace, "");
    if !context.is_open(namespace) {
        return Ok(());
    }
    // Listed and not watched: there are hundreds, and nothing depends on them.
    let mut existing = BTreeMap::new();
    for manifest in
        context.api.list_metadata(&collection, &format!("{}=true", labels::MANAGED)).await?
    {
        let label = |key: &str| manifest.at("/metadata/labels")[key].text("").to_owned();
        existing.insert(
            manifest.text("/metadata/name").to_owned(),
            (label("catalog"), label(labels::APPLIED)),
        );
    }
    let mut sources = context.watched.catalogs.peek_list(namespace);
    sources.sort_by_key(|source| std::cmp::Reverse(source.spec.priority.unwrap_or_default()));
    let mut named = BTreeSet::new();
    let mut first_error = None;
    for source in &sources {
        let state = context.catalogs.peek(namespace, &source.name_any()).unwrap_or_default();
        let Some(snapshot) = state.snapshot.clone() else {
            // Its packages stay as they are until it can be read.
            let label = crate::render::names::label_value(&source.name_any());
            named.extend(
                existing
                    .iter()
                    .filter(|(_, (catalog, _))| *catalog == label)
                    .map(|(name, _)| name.clone()),
            );
            continue;
        };
        let name = |package: &String| {
            let name = if named.contains(package) {
                format!("{package}.{}", source.name_any())
            } else {
                package.clone()
            };
            named.insert(name.clone());
            (package.clone(), name)
        };
        let names: BTreeMap<_, _> = snapshot.catalog.packages.keys().map(name).collect();
        let outcome = write(context, source, (&state, snapshot), &names, &existing).await;
        first_error = first_error.or(outcome.err());
    }
    for name in existing.keys().filter(|name| !named.contains(*name)) {
        context.api.delete(&collection.sibling(namespace, name), None).await?;
    }
    first_error.map_or(Ok(()), Err)
}

async fn write(
    context: &Context,
    source: &Parsed<CatalogSource>,
    (state, snapshot): (&State, Arc<Snapshot>),
    names: &BTreeMap<String, String>,
    existing: &BTreeMap<String, (String, String)>,
) -> Result<()> {
    let (sender, mut receiver) = mpsc::channel::<(String, Listing)>(4);
    let apply = async {
        while let Some((package, listing)) = receiver.recv().await {
            let (Some(name), Some(indexed)) =
                (names.get(&package), snapshot.catalog.packages.get(&package))
            else {
                continue;
            };
            let mut manifest =
                package_manifest::render(source, name, (&package, indexed), &listing);
            manifest.body.list_mut("/metadata/ownerReferences").push(owner_reference(source));
            let digest = digest::short(manifest.body.to_string());
            if existing.get(name).is_none_or(|(_, applied)| *applied != digest) {
                manifest.label(labels::APPLIED, &digest);
                match context.api.apply::<serde::de::IgnoredAny>(&manifest.body, false).await {
                    Err(error) if error.is_refusal() => {
                        tracing::warn!(%error, "a package is not listed")
                    }
                    other => drop(other?),
                }
            }
        }
        Ok(())
    };
    let list = async { list(context, state, snapshot.clone(), sender).await.map_err(Error::other) };
    tokio::try_join!(list, apply).map(drop)
}

/// Reads the catalog a second time, for what the index leaves out.
async fn list(
    context: &Context,
    state: &State,
    snapshot: Arc<Snapshot>,
    sender: Listings,
) -> Result<(), String> {
    let mut gathered = Vec::new();
    match snapshot.place.clone() {
        Place::Image(reference) => {
            let pinned = registry::pin(&reference, &snapshot.digest);
            let image = context
                .registry
                .pull(&pinned, &state.access.credentials)
                .await
                .map_err(|e| e.to_string())?;
            let read = tokio::task::spawn_blocking(move || {
                let mut send =
                    |package: &str, listing| drop(sender.blocking_send((package.into(), listing)));
                fetch::listings(&image, &snapshot.catalog, &mut send)
                    .map_err(|error| error.to_string())
            });
            return read.await.map_err(|error| error.to_string())?;
        }
        // A bundle on trial is not on offer.
        Place::Bundle(_) => {}
        Place::Server(address) => {
            let mut gather = |package: &str, listing| gathered.push((package.to_owned(), listing));
            grpc::listings(&address, &context.registry_options, &snapshot.catalog, &mut gather)
                .await
                .map_err(|error| error.to_string())?;
        }
        Place::ConfigMap(_, data) => {
            gathered.extend(
                super::load::index(context, move || catalog::from_config_map(&data)).await?.1,
            );
        }
    }
    for listing in gathered {
        drop(sender.send(listing).await);
    }
    Ok(())
}
