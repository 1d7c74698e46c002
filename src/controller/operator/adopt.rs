//! Takes over a CSV that Keelson has no record of: OLM's, or one applied by hand. What is in the
//! cluster becomes the first revision just as it is, so nothing restarts and nothing is gained.

use std::sync::Arc;

use kube::ResourceExt;
use serde_json::{Value, json};

use super::Pass;
use crate::api::{
    Config, Csv, Error, ObjectId, Outcome, Parsed, Result, Subscription, kind, labels,
};
use crate::cluster::{Live, Packed, installed_part};
use crate::content::bundle::{Bundle, kinds};
use crate::controller::{Context, catalog, csv, group, now};
use crate::json::Json;
use crate::lifecycle::{Policy, Revision, claims, outline};
use crate::render::rbac::Grant;
use crate::render::{self, Content, Object, Owner, Part, Scope, Site, names};

fn belongs_to(context: &Context, csv: &Parsed<Csv>, subscription: &Subscription) -> bool {
    let (spec, name) = (&subscription.spec, csv.name_any());
    if let Some(package) = outline::package_of(csv) {
        return package == spec.package;
    }
    let listed = || {
        context.tasks.listen(catalog::topic(&spec.source_namespace));
        let snapshot = context.catalogs.peek(&spec.source_namespace, &spec.source)?.snapshot?;
        Some(snapshot.entry(&spec.package, &name).is_some())
    };
    csv.labels().contains_key(&names::operator_label(&spec.package, &csv.id().namespace))
        || subscription
            .status
            .as_ref()
            .is_some_and(|status| status.installed_csv.as_ref() == Some(&name))
        || listed() == Some(true)
}

pub fn is_awaiting_adoption(context: &Context, csv: &Parsed<Csv>) -> bool {
    let subscriptions = context.watched.subscriptions.list(&csv.id().namespace);
    let unrecorded = |subscription: &Subscription| {
        let key = crate::lifecycle::Key::new(&csv.id().namespace, &subscription.spec.package);
        let is_free = context
            .ledger
            .get(&key)
            .ok()
            .flatten()
            .is_none_or(|install| install.active().is_none());
        is_free.then(|| context.tasks.wake(crate::cluster::Task::Operator(key))).is_some()
    };
    subscriptions
        .iter()
        .any(|subscription| belongs_to(context, csv, subscription) && unrecorded(subscription))
}

/// The newest CSV of the Subscription's package that no record accounts for.
pub fn candidate(pass: &Pass) -> Option<Arc<Parsed<Csv>>> {
    let (context, subscription) = (pass.context, pass.subscription.as_ref()?);
    let installs = context.ledger.peek_all();
    let recorded = |csv: &Csv| {
        installs.iter().any(|install| install.accounts_for(&pass.key.namespace, &csv.name_any()))
    };
    let mut csvs = context.watched.csvs.peek_list(&pass.key.namespace);
    csvs.retain(|csv| {
        !csv.is_deleting() && !recorded(csv) && belongs_to(context, csv, subscription)
    });
    let newest = csvs.into_iter().max_by_key(|csv| outline::of_csv(csv, "").version)?;
    context.watched.csvs.get(&pass.key.namespace, &newest.name_any())
}

pub async fn run(pass: &Pass<'_>, policy: &Policy) -> Result<()> {
    let (context, record) = (pass.context, pass.record()?);
    if record.active().is_some() {
        return Ok(());
    }
    if waited_under_olm(pass) {
        pass.edit(|record| record.waited_under_olm = Some(policy.spec.is_manual())).await?;
    }
    let (Some(csv), Ok(scope)) = (candidate(pass), group::scope(context, &pass.key.namespace))
    else {
        return Ok(());
    };
    // One that lacks its CRDs or permissions is installed from the catalog instead, through a plan.
    if csv.fault.is_some() || csv::check_requirements(context, &csv, &scope, &[]).await?.is_err() {
        return Ok(());
    }
    let Ok(configured) = super::configure::applied(context, record, policy).await? else {
        return Ok(());
    };
    let content = gather(pass, &csv, &scope).await?;
    let config = configured.effective_config();
    let Ok(rendered) = super::propose::render_all(context, &content, &scope, &config) else {
        return Ok(());
    };
    let packed = Packed::of(&content);
    let revision = Revision {
        outline: outline::of_bundle(&content.bundle, &csv),
        content: packed.digest.clone(),
        origin: None,
        claims: claims::of(&csv, &rendered.objects),
        since: now(),
        crds_left: Vec::new(),
    };
    let _claiming = context.operators.claiming.lock().await;
    context.revisions.put(&packed).await?;
    let edit = |record: &mut crate::lifecycle::Record| {
        if record.active().is_none() {
            record.note(&now(), Outcome::Adopted, &revision, None);
            record.current = Some(revision.clone());
            (record.config, record.preset) = (configured.config.clone(), configured.preset.clone());
        }
    };
    context.ledger.update(pass.key, edit).await
}

/// Whether the Subscription points to a plan of OLM's that nobody has approved.
fn waited_under_olm(pass: &Pass) -> bool {
    let name = pass.subscription.as_ref().and_then(|subscription| subscription.latest_plan());
    let plan = name.and_then(|name| pass.context.watched.plans.peek(&pass.key.namespace, name));
    plan.is_some_and(|plan| {
        let ended = plan.status.as_ref().is_some_and(|status| status.phase.is_over());
        !plan.spec.approved && !ended && !plan.labels().contains_key(labels::PACKAGE)
    })
}

async fn gather(pass: &Pass<'_>, csv: &Parsed<Csv>, scope: &Scope) -> Result<Content> {
    let (context, key) = (pass.context, pass.key);
    let whole = context
        .api
        .get(&csv.id())
        .await?
        .ok_or_else(|| Error::other(format!("{} has just been deleted", csv.id())))?;
    let whole = Object::new(
        csv.id(),
        Part::Shipped,
        json!({"metadata": whole["metadata"], "spec": whole["spec"]}),
    )
    .body;
    let site = Site { scope, config: &Config::default(), mirrors: &context.mirrors };
    let derived = render::workloads(csv, site, &Default::default()).unwrap_or_default().objects;
    let (owner, label) = (
        Owner::new(kind::CSV, &key.namespace, &csv.name_any()),
        names::operator_label(&key.package, &key.namespace),
    );
    // A label that was cut short may be another install's, which a tenant must not get hold of.
    let is_certain = scope.service_account.is_none()
        || label.ends_with(&format!("{}.{}", key.package, key.namespace));
    let is_its = |live: &Live| {
        let is_near = live.namespace == key.namespace || (live.namespace.is_empty() && is_certain);
        let is_unowned =
            live.label(labels::OWNER_KIND).is_none() && live.labels.contains_key(&label);
        is_near && live.is_managed() && (owner.owns(&live.labels) || is_unowned)
    };
    let mut objects = Vec::new();
    for (id, _) in context.managed.find(is_its) {
        let shippable =
            kinds::lookup(id.group_and_version().0, &id.kind).is_some() && !id.is(kind::CSV);
        if shippable
            && !derived.iter().any(|object| {
                object.id == id
                    || id.name.starts_with(&format!("{}-", object.id.name))
                        && object.id.namespace.is_empty()
            })
        {
            let Some(live) = context.api.get(&id).await? else {
                continue;
            };
            objects.push(Object::new(id, Part::Shipped, installed_part(&live)).body);
        }
    }
    let grants = take_grants(&mut objects, csv);
    Ok(Content {
        bundle: Bundle { csv: whole, objects, ..outline::of_csv(csv, &key.package) },
        adopted_grants: Some(grants),
    })
}

/// Takes out of `objects` the roles and bindings that were made from the CSV's permissions. As
/// grants they follow the group's targets, and they keep the names that they have.
fn take_grants(objects: &mut Vec<Value>, csv: &Parsed<Csv>) -> Vec<Grant> {
    let prefix: String = csv.name_any().chars().take(20).collect();
    let grant = |binding: &Value| {
        let (id, role) = (ObjectId::of(binding), crate::render::rbac::role_in(binding)?);
        let [subject] = binding.items("/subjects") else {
            return None;
        };
        let rules =
            objects.iter().find(|object| ObjectId::of(object) == role)?.items("/rules").to_vec();
        let is_generated = id.name.starts_with(&prefix)
            && role.name == id.name
            && subject["kind"] == "ServiceAccount";
        is_generated.then(|| Grant {
            name: id.name,
            account: subject.text("/name").into(),
            rules,
            cluster_wide: id.namespace.is_empty(),
        })
    };
    let mut grants: Vec<Grant> = objects.iter().filter_map(grant).collect();
    objects.retain(|object| {
        !object.text("/apiVersion").starts_with("rbac.")
            || grants.iter().all(|grant| grant.name != object.text("/metadata/name"))
    });
    // Under a group for all namespaces each Role has a cluster-wide twin, which is rendered from it.
    let local: Vec<String> =
        grants.iter().filter(|grant| !grant.cluster_wide).map(|grant| grant.name.clone()).collect();
    grants.retain(|grant| !grant.cluster_wide || !local.contains(&grant.name));
    grants
}
