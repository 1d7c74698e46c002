//! Subscribes to packages of the cluster's catalogs.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use futures::future::join_all;
use serde_json::{Value, json};

use super::site::{Site, create, progress};
use crate::admin::{self, Channel};
use crate::api::{ObjectId, Reason, kind, labels};
use crate::cli::waiting::{Progress, condition, is_answered, reason};
use crate::cli::{advice, output};
use crate::json::Json;
use crate::render::names;
use crate::resolve::Request;
use crate::sources::registry;
use crate::wording::some_of;

/// Nothing is written until every package has been found, and found to fit.
pub async fn install(site: &Site<'_>, options: &registry::Options) -> Result<()> {
    let Site { api, namespace, flags, .. } = *site;
    let (mut subscriptions, mut modes, mut named) = (Vec::new(), Vec::new(), BTreeSet::new());
    let (values, mut unconfigured) = (flags.chart_values()?, Vec::new());
    for request in &flags.packages {
        let name = request.package.as_str();
        if !named.insert(name) {
            output::wrong_usage(&format!("{} is named twice", output::harmless(name)));
        }
        let package =
            admin::package_once_listed(api, namespace, name, flags.catalog.as_deref()).await?;
        let channel = package.channel_or_error(request.channel.as_deref())?;
        // What is installed may have left the catalog since.
        let is_new = site.subscriptions.iter().all(|it| it.text("/spec/name") != name);
        if let Some(range) = request.range.as_ref().filter(|range| is_new && channel.lacks(range)) {
            let versions = some_of(channel.entries.iter().map(|entry| &entry.version), 10);
            bail!("no version of {name}/{} fits {range}; it has {versions}", channel.name);
        }
        for why in package.deprecation.iter().chain(&channel.deprecation) {
            output::warn(format_args!("{name} is deprecated: {why}"));
        }
        let spec = json!({
            "name": name,
            "source": package.catalog,
            "sourceNamespace": package.catalog_namespace,
            "channel": channel.name,
            "version": request.range.as_ref().map(ToString::to_string),
            "installPlanApproval": flags.manual.then_some("Manual"),
        });
        let mut subscription = site.subscription(&names::of_object(name), spec);
        if let Some(values) = &values {
            ensure!(channel.chart().is_some(), "{name} is a bundle, and only a chart takes values");
            subscription.set("/spec/config/values", values.clone());
        }
        subscriptions.push(unless_present(site, request, subscription)?);
        modes.push((name, channel.install_modes.clone()));
        if is_new && flags.preset.is_none() {
            let chosen = request.range.as_ref().map_or(Ok(channel.clone()), |it| channel.up_to(it));
            unconfigured.extend(chosen.map(|channel| (name, channel)));
        }
    }
    let lacks = unconfigured.iter().map(|(name, channel)| lack(site, name, channel, options));
    join_all(lacks).await.into_iter().flatten().for_each(output::warn);
    let groundwork = site.groundwork(&modes).await?;
    if flags.dry_run {
        return flags.print(&[groundwork, subscriptions].concat());
    }
    let user = admin::whoami(api).await?;
    for object in &groundwork {
        create(api, object).await?;
    }
    for subscription in &mut subscriptions {
        subscription.set("/metadata/annotations", json!({labels::CHANGED_BY: user}));
        match site.subscriptions.iter().find(|it| ObjectId::of(it) == ObjectId::of(subscription)) {
            Some(present) if present["spec"] != subscription["spec"] => {
                admin::amend(api, present, subscription["spec"].clone()).await?;
                output::note(format_args!("added the preset to {}", ObjectId::of(present)));
            }
            _ => create(api, subscription).await?,
        }
    }
    wait_for_all(site, &subscriptions).await
}

/// What the package needs and the namespace lacks. If that cannot be known from here, the wait tells.
async fn lack(
    site: &Site<'_>,
    package: &str,
    channel: &Channel,
    options: &registry::Options,
) -> Option<String> {
    let mut lacking = Vec::new();
    for need in admin::prerequisites(channel, options).await.ok()? {
        let id = need.sibling(site.namespace, &need.name);
        lacking.extend(site.is_missing(&id).await.ok()?.then_some(id));
    }
    (!lacking.is_empty()).then(|| admin::advice_on(package, &lacking))
}

/// `wanted`, or in its place the Subscription that is there and says the same. The only change that
/// it makes is to give a preset to one that has none, and has never been healthy.
fn unless_present(site: &Site, request: &Request, mut wanted: Value) -> Result<Value> {
    let package = request.package.as_str();
    let present = |path| site.subscriptions.iter().find(|it| it.text(path) == package);
    let Some(present) = present("/spec/name").or_else(|| present("/metadata/name")) else {
        return Ok(wanted);
    };
    let id = ObjectId::of(present);
    ensure!(present.at("/metadata/deletionTimestamp").is_null(), "{id} is being deleted");
    let edit = format!("kubectl -n {} edit subscription {}", id.namespace, id.name);
    let mut spec = present["spec"].clone();
    let is_open = spec["preset"].is_null() && present["status"]["installedVersion"].is_null();
    if is_open && !wanted["spec"]["preset"].is_null() {
        spec["preset"] = wanted["spec"]["preset"].clone();
    }
    for (field, value) in wanted.map_mut("/spec").iter() {
        let is_default = field == "channel" && request.channel.is_none();
        let is_same = is_default || spec[field] == *value;
        ensure!(is_same, "{id} exists with another spec.{field}; to change it: {edit}");
    }
    Ok(site.object(kind::SUBSCRIPTION, &id.name, spec))
}

async fn wait_for_all(site: &Site<'_>, subscriptions: &[Value]) -> Result<()> {
    let (waiter, namespace) = (site.flags.patience.start(site.api), site.namespace);
    let is_ready = |it: &Value| condition(it, "Ready")["status"] == "True";
    let needs_approval = |it: &Value| {
        is_answered(it)
            && reason(condition(it, "InstallPlanPending")) == Some(Reason::RequiresApproval)
    };
    let judge = |it: &Value| if needs_approval(it) { Progress::Done } else { progress(it, true) };
    let mut failed = Vec::new();
    for id in subscriptions.iter().map(ObjectId::of) {
        let outcome = match waiter.follow(&id, &judge).await {
            Ok(last) if is_ready(&last) => {
                format!("{} runs in {namespace}", last.text("/status/installedCSV"))
            }
            Ok(_) => format!("{0} waits for: keelson approve -n {namespace} {0}", id.name),
            Err(error) => {
                output::note(advice::with_flags(error, advice::OF_INSTALL));
                failed.push(id.name);
                continue;
            }
        };
        output::done(outcome, false)?;
    }
    let names = failed.join(", ");
    ensure!(
        failed.is_empty(),
        "not ready: {names}; `keelson status -n {namespace} NAME` says more"
    );
    Ok(())
}
