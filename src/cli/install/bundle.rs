//! Installs one bundle's image, through a CatalogSource of its own.

use anyhow::{Context, Result, ensure};
use semver::Version;
use serde_json::{Value, json};

use super::site::{Site, create, progress};
use crate::api::{ObjectId, kind};
use crate::cli::waiting::{Progress, condition};
use crate::cli::{advice, output};
use crate::cluster::Api;
use crate::content::bundle::Bundle;
use crate::json::Json;
use crate::sources::fetch;
use crate::sources::registry::{self, Credentials, Registry};

pub async fn install(site: &Site<'_>, reference: &str, options: &registry::Options) -> Result<()> {
    let Site { api, namespace, flags, .. } = *site;
    let image = Registry::new(options, None)?.pull(reference, &Credentials::of_user()).await?;
    let bundle = fetch::bundle(&image).with_context(|| reference.to_owned())?;
    let (digest, catalog) = (&image.digest, format!("{}-bundle", bundle.package));
    check_subscriptions(site, &bundle, digest, &catalog)?;
    let modes = bundle.csv.items("/spec/installModes").iter().filter(|it| it["supported"] == true);
    let modes = modes.map(|mode| mode.text("/type").to_owned()).collect();
    let groundwork = site.groundwork(&[(&bundle.package, modes)]).await?;
    let pinned = registry::pin(reference, digest);
    let spec = json!({"sourceType": "bundle", "image": pinned, "secrets": flags.pull_secret});
    let source = site.object(kind::CATALOG_SOURCE, &catalog, spec);
    // With the version named, it is ready only once that very version runs.
    let spec = json!({
        "name": bundle.package,
        "source": catalog,
        "sourceNamespace": namespace,
        "version": bundle.version,
        "deletionPolicy": "Uninstall",
    });
    let subscription = site.subscription(&bundle.package, spec);
    if flags.dry_run {
        return flags.print(&[groundwork, vec![source, subscription]].concat());
    }
    for object in &groundwork {
        create(api, object).await?;
    }
    let waiter = flags.patience.start(api);
    waiter.follow(&apply(api, &source).await?, &|source| reading(source, digest)).await?;
    let judge = |subscription: &Value| {
        let mut history = subscription.items("/status/history").iter().rev();
        let attempt = history.find(|it| it["digest"] == *digest);
        progress(subscription, attempt.is_some_and(|it| it["event"] == "Failed"))
    };
    let outcome = waiter.follow(&apply(api, &subscription).await?, &judge).await;
    outcome.map_err(|error| advice::with_flags(error, advice::OF_INSTALL))?;
    output::done(format_args!("{} runs in {namespace}", bundle.name), false)
}

async fn apply(api: &Api, object: &Value) -> Result<ObjectId> {
    api.apply::<serde::de::IgnoredAny>(object).await?;
    let id = ObjectId::of(object);
    output::note(format_args!("applied {id}"));
    Ok(id)
}

fn reading(source: &Value, digest: &str) -> Progress {
    let generation = condition(source, "Ready").at("/observedGeneration");
    match source.text("/status/message") {
        _ if source["status"]["digest"] == digest => Progress::Done,
        _ if generation != source.at("/metadata/generation") => Progress::Unanswered,
        fault => Progress::Waiting(fault.into()),
    }
}

/// Refuses to touch an install that follows a real catalog, and a move that is no upgrade.
fn check_subscriptions(site: &Site, bundle: &Bundle, digest: &str, catalog: &str) -> Result<()> {
    let (package, version) = (&bundle.package, &bundle.version);
    let is_rival =
        |it: &&Value| it["spec"]["name"] == *package || it["metadata"]["name"] == *package;
    for subscription in site.subscriptions.iter().filter(is_rival) {
        let (name, source) =
            (subscription.text("/metadata/name"), subscription.text("/spec/source"));
        ensure!(
            name == package && source == catalog,
            "Subscription {name} in {} follows the catalog {source}; delete it, or use another namespace",
            site.namespace,
        );
        let Ok(installed) = subscription.text("/status/installedVersion").parse::<Version>() else {
            continue;
        };
        let mut history = subscription.items("/status/history").iter().rev();
        let brought = history.find(|it| it["version"] == installed.to_string());
        let known = brought.and_then(|it| it["digest"].as_str());
        let is_same = installed == *version && known.is_none_or(|it| it == digest);
        ensure!(
            is_same || installed.cmp_precedence(version).is_lt(),
            "{name} {installed} is installed, and this is another bundle with no higher version; \
             raise its version, or delete Subscription {name} first"
        );
    }
    Ok(())
}
