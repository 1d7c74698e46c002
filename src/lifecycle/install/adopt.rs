//! Takes over a CSV that Keelson has no record of: OLM's, or one applied by hand. What is in the
//! cluster becomes the first revision just as it is, so nothing restarts and nothing is gained.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::ResourceExt;
use serde_json::{Value, json};

use super::subject::Subject;
use super::{configure, content};
use crate::api::{Config, Csv, Error, ObjectId, Parsed, kind, labels, optional};
use crate::content::bundle::{Bundle, kinds};
use crate::json::Json;
use crate::lifecycle::csv::requirements;
use crate::lifecycle::fields::installed_part;
use crate::lifecycle::{
    Catch, Flow, Key, Live, Packed, Policy, Topic, Transition, Write, gather, interests, outline,
    scope, unadopted,
};
use crate::render::rbac::{Grant, role_in};
use crate::render::{self, Content, Object, Owner, Part, Scope, Site, names};

pub fn run(subject: &Subject, policy: &Policy) -> Flow<()> {
    if waited_under_olm(subject) {
        subject.transit(Transition::InheritWait(policy.spec.is_manual()))?;
    }
    let key = subject.key;
    let (Some(csv), Ok(scope)) =
        (unadopted::candidate(subject, key), scope::of(subject, &key.namespace))
    else {
        return Ok(());
    };
    // One that lacks its CRDs or permissions is installed from the catalog instead, through a plan.
    if csv.fault.is_some() || requirements::check(subject, csv, &scope, &[])?.is_err() {
        return Ok(());
    }
    let Ok(configuration) = configure::wanted(subject, &subject.record, policy).or_wait()? else {
        return Ok(());
    };
    let packed =
        subject.conclude(&csv.metadata.uid, || match csv.spec.install.strategy == "helm" {
            true => stored_chart(subject, csv),
            false => Ok(Some(Packed::of(&collect(subject, csv, &scope)?))),
        })?;
    let Some(packed) = packed else { return Ok(()) };
    let Ok(rendering) = content::render(subject, &packed, &scope, configuration.effective())?
    else {
        return Ok(());
    };
    let mut revision = rendering.revision(&packed, subject.now());
    // No plan has cleared what a tenant's CSV asks for, so it claims only what it has been given.
    let owner = Owner::new(kind::CSV, &key.namespace, csv.name());
    let has = |id: &ObjectId| {
        subject.live(id).is_some_and(|it| owner.owns(&it.labels) || !id.is(kind::API_SERVICE))
    };
    revision.claims.retain(|claim| {
        scope.service_account.is_none()
            || claim.object.namespace == key.namespace
            || has(&claim.object)
    });
    subject.transit(Transition::lapse(&policy.upgrade.accept_hazards, revision.version()))?;
    subject.write([Write::store(&packed, false)])?;
    let content = Topic::revision(Packed::key(&packed.digest));
    subject.locked(interests::of_revision(&revision).into_iter().chain([content]), || {
        content::restore(subject, &packed)?;
        subject.transit(Transition::Adopt(Box::new(revision), configuration))
    })
}

/// A chart's CSV only describes it, so only the revision that it names can be adopted.
fn stored_chart(subject: &Subject, csv: &Parsed<Csv>) -> Flow<Option<Packed>> {
    let Some(digest) = csv.annotation(labels::REVISION) else { return Ok(None) };
    let Some(packed) = optional(subject.stored(digest).or_fail()?)? else { return Ok(None) };
    let Content { bundle, chart, .. } = subject.unpack(packed)?;
    let is_its = bundle.name == csv.name() && chart.is_some_and(|it| it.namespace == csv.home());
    Ok(is_its.then(|| packed.clone()))
}

/// Whether the Subscription points to a plan of OLM's that nobody has approved.
fn waited_under_olm(subject: &Subject) -> bool {
    let name = subject.subscription.and_then(|subscription| subscription.latest_plan());
    name.and_then(|name| subject.plans.get(&subject.key.namespace, name)).is_some_and(|plan| {
        let is_over = plan.status.as_ref().is_some_and(|status| status.phase.is_over());
        !plan.spec.approved && !is_over && !plan.labels().contains_key(labels::PACKAGE)
    })
}

fn collect(subject: &Subject, csv: &Parsed<Csv>, scope: &Scope) -> Flow<Content> {
    let (id, Key { namespace, package }) = (csv.id(), subject.key);
    let whole = subject.object(&id)?.ok_or(Error::other(format!("{id} has just been deleted")))?;
    let whole = json!({"metadata": whole["metadata"], "spec": whole["spec"]});
    let site = Site { scope, config: &Config::default(), mirrors: &subject.options.mirrors };
    let derived = render::workloads(csv, site, &Default::default()).unwrap_or_default().objects;
    let is_derived = |id: &ObjectId| {
        let mut ids = derived.iter().map(|object| &object.id);
        ids.any(|it| {
            it == id || (id.name.starts_with(&format!("{}-", it.name)) && it.namespace.is_empty())
        })
    };
    let owner = Owner::new(kind::CSV, namespace, csv.name());
    let label = names::operator_label(package, namespace);
    // A label that was cut short may be another install's, which a tenant must not get hold of.
    let is_certain =
        scope.service_account.is_none() || label.ends_with(&format!("{package}.{namespace}"));
    let is_shipped = |live: &&Arc<Live>| {
        let id = &live.id;
        let is_near = id.namespace == *namespace || (id.namespace.is_empty() && is_certain);
        let is_its = owner.owns(&live.labels) || live.label(labels::OWNER_KIND).is_none();
        let is_shippable =
            kinds::lookup(id.group_and_version().0, &id.kind).is_some() && !id.is(kind::CSV);
        is_near && live.is_managed() && is_its && is_shippable && !is_derived(id)
    };
    let marked =
        subject.owned_by(namespace, csv.name()).into_iter().chain(subject.labelled(&label));
    let ids = BTreeSet::from_iter(marked.filter(is_shipped).map(|live| &*live.id));
    let found = gather(ids.into_iter().map(|id| {
        let shipped =
            |live: &Arc<Value>| Object::new(id.clone(), Part::Shipped, installed_part(live));
        Ok(subject.object(id)?.map(shipped))
    }))?;
    let mut objects = Vec::from_iter(found.into_iter().flatten().map(|object| object.body));
    let adopted_grants = Some(take_grants(&mut objects, csv));
    let whole = Object::new(id, Part::Shipped, whole).body;
    let bundle = Bundle { csv: whole, objects, ..outline::of_csv(csv, package) };
    Ok(Content { adopted_grants, ..Content::of(bundle) })
}

/// Takes out of `objects` the roles and bindings that were made from the CSV's permissions. As
/// grants they follow the group's targets, and they keep the names that they have.
fn take_grants(objects: &mut Vec<Value>, csv: &Parsed<Csv>) -> Vec<Grant> {
    let prefix: String = csv.name().chars().take(20).collect();
    let grant = |binding: &Value| {
        let (id, role) = (ObjectId::of(binding), role_in(binding)?);
        let [subject] = binding.items("/subjects") else { return None };
        let rules = objects.iter().find(|it| ObjectId::of(it) == role)?.items("/rules").to_vec();
        let is_generated = id.name.starts_with(&prefix)
            && role.name == id.name
            && subject["kind"] == "ServiceAccount";
        let (account, cluster_wide) = (subject.text("/name").into(), id.namespace.is_empty());
        is_generated.then_some(Grant { name: id.name, account, rules, cluster_wide })
    };
    let mut grants: Vec<Grant> = objects.iter().filter_map(grant).collect();
    objects.retain(|object| {
        !object.text("/apiVersion").starts_with("rbac.")
            || grants.iter().all(|grant| grant.name != object.text("/metadata/name"))
    });
    // Under a group for all namespaces each Role has a cluster-wide twin, which is rendered from it.
    let local =
        Vec::from_iter(grants.iter().filter(|it| !it.cluster_wide).map(|it| it.name.clone()));
    grants.retain(|grant| !grant.cluster_wide || !local.contains(&grant.name));
    grants
}
