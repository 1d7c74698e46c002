//! Writes a PackageManifest for each package of a namespace's catalogs, and only when it changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering;

use futures::future::OptionFuture;
use serde_json::json;
use tokio::sync::mpsc;

use super::catalogs::{Catalogs, Logins};
use super::reader::Reader;
use crate::api::{CatalogSource, Error, HOME_NAMESPACE, Parsed, Result, kind, labels};
use crate::cluster::{self, Api};
use crate::content::catalog::{self, Listing};
use crate::digest;
use crate::interrupt::Interrupt;
use crate::json::Json;
use crate::lifecycle::{
    Location, Operation, Served, Task, Write, fingerprint, guard, owner_reference,
};
use crate::render::{Object, Part, names, package_manifest};
use crate::sources::{charts, fetch, grpc, registry};

const SMALL_INDEX_BYTES: usize = 1 << 20;

/// The catalog and the digest of each PackageManifest.
type Existing = BTreeMap<String, (String, String)>;

pub async fn publish(api: &Api, reader: &Reader, namespace: &str) -> Result<()> {
    let (view, collection) = (reader.picture.view(), kind::PACKAGE_MANIFEST.id(namespace, ""));
    if !view.is_open(namespace) {
        return Ok(());
    }
    let existing = listed(api, namespace).await?;
    let mut sources = Vec::from_iter(view.sources.within(namespace));
    sources.sort_by_key(|source| std::cmp::Reverse(source.spec.priority.unwrap_or_default()));
    let (mut named, mut outcome) = (BTreeSet::new(), Ok(()));
    for source in sources {
        let Some(served) = view.catalog(&source.id()).and_then(|state| state.served.as_ref())
        else {
            // Its packages stay as they are until it can be read.
            let label = names::label_value(source.name());
            named.extend(
                existing.iter().filter(|(_, it)| it.0 == label).map(|(name, _)| name.clone()),
            );
            continue;
        };
        let names = BTreeMap::from_iter(served.index.catalog.packages.keys().map(|package| {
            (package.clone(), free_name(&mut named, &names::of_object(package), source.name()))
        }));
        // What is listed already is not read again for a change to another catalog.
        let edition = fingerprint((
            &source.metadata.uid,
            source.metadata.generation,
            &served.index.digest,
            &names,
        ));
        let is_complete = names.values().all(|name| existing.contains_key(name));
        if is_complete && served.index.listed_as.load(Ordering::Relaxed) == edition {
            continue;
        }
        let (sender, receiver) = mpsc::channel(4);
        let list = async { list(&reader.catalogs, served, sender).await.map_err(Error::other) };
        let apply = apply(api, (source, served), receiver, &names, &existing);
        let done = tokio::try_join!(list, apply);
        outcome =
            outcome.and(done.map(|_| served.index.listed_as.store(edition, Ordering::Relaxed)));
    }
    if view.namespaces.get("", namespace).is_some_and(|it| it.lists_global_packages()) {
        copy_global(api, namespace, &existing, &mut named).await?;
    }
    for name in Vec::from_iter(existing.keys().filter(|name| !named.contains(*name))) {
        write(api, Operation::Delete { uid: None }.on(collection.sibling(namespace, name))).await?;
    }
    if namespace == HOME_NAMESPACE {
        let copiers = view.namespaces.all().filter(|it| it.lists_global_packages());
        let tasks = Vec::from_iter(copiers.map(|it| Task::Packages(it.name.clone())));
        reader.picture.change(|_, changes| changes.tasks = tasks);
    }
    outcome
}

async fn listed(api: &Api, namespace: &str) -> Result<Existing> {
    let collection = kind::PACKAGE_MANIFEST.id(namespace, "");
    // Listed and not watched: there are hundreds, and nothing depends on them.
    let listed = api.list_metadata(&collection, &format!("{}=true", labels::MANAGED)).await?;
    Ok(Existing::from_iter(listed.into_iter().map(|manifest| {
        let label = |key: &str| manifest.at("/metadata/labels")[key].text("").to_owned();
        (manifest.text("/metadata/name").to_owned(), (label("catalog"), label(labels::APPLIED)))
    })))
}

fn free_name(named: &mut BTreeSet<String>, package: &str, catalog: &str) -> String {
    let name =
        if named.contains(package) { format!("{package}.{catalog}") } else { package.into() };
    named.insert(name.clone());
    name
}

/// OLM's clients look for a package in the namespace that they install in.
async fn copy_global(
    api: &Api,
    namespace: &str,
    existing: &Existing,
    named: &mut BTreeSet<String>,
) -> Result<()> {
    for (original, marks) in listed(api, HOME_NAMESPACE).await? {
        let name = free_name(named, &original, &marks.0);
        if existing.get(&name) != Some(&marks)
            && let Some(mut found) =
                api.get(&kind::PACKAGE_MANIFEST.id(HOME_NAMESPACE, &original)).await?
        {
            let body = json!({"metadata": {"labels": found.unset("/metadata/labels")}, "spec": {}});
            let mut copy =
                Object::new(kind::PACKAGE_MANIFEST.id(namespace, &name), Part::Copy, body);
            copy.body.set("/status", found.unset("/status"));
            copy.label(labels::APPLIED, &marks.1);
            write(api, Write::apply(copy)).await?;
        }
    }
    Ok(())
}

async fn write(api: &Api, write: Write) -> Result<()> {
    let permit = guard::permit_listing(write).ok_or(Error::other("that is no PackageManifest"))?;
    cluster::carry_out(api, &permit).await.map(drop)
}

async fn apply(
    api: &Api,
    (source, served): (&Parsed<CatalogSource>, &Served),
    mut listings: mpsc::Receiver<(String, Listing)>,
    names: &BTreeMap<String, String>,
    existing: &Existing,
) -> Result<()> {
    while let Some((package, listing)) = listings.recv().await {
        let found = names.get(&package).zip(served.index.catalog.packages.get(&package));
        let Some((name, indexed)) = found else { continue };
        let mut manifest = package_manifest::render(
            source,
            name,
            (&package, indexed),
            &served.index.catalog,
            &listing,
        );
        manifest.body.list_mut("/metadata/ownerReferences").push(owner_reference(source));
        let digest = digest::short(manifest.body.to_string());
        if existing.get(name).is_none_or(|(_, applied)| *applied != digest) {
            manifest.label(labels::APPLIED, &digest);
            match write(api, Write::apply(manifest)).await {
                Err(error) if error.is_refusal() => {
                    tracing::warn!(%error, "a package is not listed")
                }
                other => other?,
            }
        }
    }
    Ok(())
}

/// Reads the catalog a second time, for what the index leaves out.
async fn list(
    catalogs: &Catalogs,
    served: &Served,
    sender: mpsc::Sender<(String, Listing)>,
) -> Result<(), String> {
    let (index, mut gathered) = (served.index.clone(), Vec::new());
    let home = &served.source.namespace;
    // A small catalog takes no memory to speak of, and a global one waits for no tenant.
    let takes_turns = home != HOME_NAMESPACE && index.catalog.weight > SMALL_INDEX_BYTES;
    let _place = OptionFuture::from(takes_turns.then(|| catalogs.listing.enter(1))).await;
    match index.location.clone() {
        Location::Image(reference) => {
            let logins = Logins::of(&served.access).map_err(|problem| problem.message)?;
            let pinned = registry::pin(&reference, &index.digest);
            let image = catalogs.registry.pull(&pinned, &logins.credentials).await;
            let image = image.map_err(|error| error.to_string())?;
            let interrupt = Interrupt::default();
            let (_waiter, image) = (interrupt.waiter(), image.until(&interrupt));
            let read = tokio::task::spawn_blocking(move || {
                let mut send =
                    |package: &str, listing| drop(sender.blocking_send((package.into(), listing)));
                fetch::listings(&image, &index.catalog, &mut send)
                    .map_err(|error| error.to_string())
            });
            return read.await.map_err(|error| error.to_string())?;
        }
        // A bundle on trial is not on offer.
        Location::Bundle(_) => {}
        Location::Server(address) => {
            let mut gather = |package: &str, listing| gathered.push((package.to_owned(), listing));
            let listed =
                grpc::listings(&address, &catalogs.options, &index.catalog, &mut gather).await;
            listed.map_err(|error| error.to_string())?;
        }
        Location::Charts(source) => {
            let (registry, logins) =
                (&catalogs.registry, Logins::of(&served.access).map_err(|it| it.message)?);
            let listed = charts::list(registry, &source, &logins.credentials).await;
            let listed = listed.map_err(|error| error.to_string())?;
            gathered = listed.listings(registry, &index.catalog, &logins.credentials).await?;
        }
        Location::ConfigMap(_, data) => {
            let read = move |_: &_| catalog::from_config_map(&data).map_err(|it| it.to_string());
            gathered.extend(catalogs.indexing.run(home, read).await.map_err(|it| it.message)??.1);
        }
    }
    for listing in gathered {
        drop(sender.send(listing).await);
    }
    Ok(())
}
