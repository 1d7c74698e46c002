//! Writes rendered objects as one CSV's: marks them, settles who writes a shared one, and picks the
//! identity to write as.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::future::join_all;
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Context;
use crate::api::{Csv, Error, ObjectId, Parsed, Reference, Result, Severity, kind, labels};
use crate::cluster::{Api, Install, Live, Written, installed_part};
use crate::digest;
use crate::json::Json;
use crate::lifecycle::claims::{self, Holder};
use crate::render::{Object, Owner, Part, Scope, names};

/// How many writes of one install are under way at once.
const BATCH: usize = 8;
const TEMPLATE: &str = "/spec/template";

pub struct Writer<'a> {
    pub context: &'a Context,
    pub scope: &'a Scope,
    pub csv: Arc<Parsed<Csv>>,
    /// The record that the CSV belongs to. One that was applied by hand has none.
    pub install: Option<Arc<Install>>,
    /// A CSV that is being replaced and may come back, so that it co-owns what both have.
    pub outgoing: Option<Arc<Parsed<Csv>>>,
    /// Whom Events about repairs are for.
    pub audience: Reference,
    installs: Vec<Arc<Install>>,
    tally: Mutex<Tally>,
}

/// What came of the writes so far.
#[derive(Clone, Default)]
pub struct Tally {
    pub wanted: BTreeSet<ObjectId>,
    pub changed_a_deployment: bool,
    /// Objects that another operator or tool holds, and that were left alone.
    pub taken: Vec<ObjectId>,
    pub warnings: Vec<String>,
}

/// The identity that writes `part`. A tenant's account cannot be given the right to write some
/// CRDs and not others, so Keelson does that for it, but only for content that admins provide.
pub fn actor(context: &Context, scope: &Scope, part: Part, global: bool) -> Api {
    match &scope.service_account {
        Some(account) if !is_written_by_keelson(part, global) => {
            context.api.as_account(&scope.namespace, account)
        }
        _ => context.api.clone(),
    }
}

pub fn is_written_by_keelson(part: Part, global: bool) -> bool {
    match part {
        Part::Crd | Part::Aggregated => global,
        Part::Condition | Part::Copy => true,
        _ => false,
    }
}

impl<'a> Writer<'a> {
    pub fn new(
        context: &'a Context,
        scope: &'a Scope,
        csv: Arc<Parsed<Csv>>,
        install: Option<Arc<Install>>,
    ) -> Self {
        let audience = Reference::to(&csv.object);
        let installs = super::operator::living_installs(context);
        Self {
            context,
            scope,
            csv,
            install,
            outgoing: None,
            audience,
            installs,
            tally: Mutex::default(),
        }
    }

    pub fn tally(&self) -> Tally {
        self.tally.lock().clone()
    }

    pub fn warn(&self, warnings: impl IntoIterator<Item = String>) {
        let mut tally = self.tally.lock();
        for warning in warnings {
            if !tally.warnings.contains(&warning) {
                tally.warnings.push(warning);
            }
        }
    }

    /// Keeps `id` from being pruned without writing it.
    pub fn keep(&self, id: ObjectId) {
        self.tally.lock().wanted.insert(id);
    }

    fn owner(&self) -> Owner {
        Owner::new(kind::CSV, &self.scope.namespace, &self.csv.name_any())
    }

    /// Whether `live` is this CSV's, or that of one which it takes over from.
    fn is_ours(&self, live: &Live) -> bool {
        let recorded = self
            .install
            .iter()
            .flat_map(|install| install.present())
            .map(|revision| revision.csv());
        let name = self.csv.name_any();
        let mut family = recorded.chain([name.as_str()]).chain(self.csv.spec.replaces.as_deref());
        family.any(|csv| Owner::new(kind::CSV, &self.scope.namespace, csv).owns(&live.labels))
    }

    /// Whether `live` belongs to some other CSV that still exists.
    fn is_anothers(&self, live: &Live) -> bool {
        !self.is_ours(live) && super::csv::owner_of(self.context, live).is_some()
    }

    /// Writes in order of dependence, and what does not depend on each other at once.
    pub async fn write(&self, mut objects: Vec<Object>) -> Result<()> {
        let stage = |object: &Object| match object.part {
            Part::Certificate | Part::Deployment | Part::Copy => object.part,
            // The API server checks a tenant's binding against its role.
            _ if object.body.get("roleRef").is_some() => Part::Endpoint,
            Part::Endpoint => Part::Endpoint,
            _ => Part::Crd,
        };
        objects.sort_by_key(stage);
        let mut objects = objects.into_iter().peekable();
        while let Some(current) = objects.peek().map(stage) {
            let batch = std::iter::from_fn(|| objects.next_if(|next| stage(next) == current));
            let writes = Vec::from_iter(batch.take(BATCH).map(|object| self.write_one(object)));
            join_all(writes).await.into_iter().collect::<Result<()>>()?;
        }
        Ok(())
    }

    async fn write_one(&self, mut object: Object) -> Result<()> {
        self.context.managed.store(&object.id).await?;
        self.choose_name(&mut object);
        self.keep(object.id.clone());
        let Some(mut object) = self.dress(object) else {
            return Ok(());
        };
        let is_claimed = self.is_claimed(&object.id);
        if is_claimed && object.part == Part::Config {
            // The bundle ships it, and so it has been written with the config in it.
            return Ok(());
        }
        if !is_claimed && self.is_taken(&object).await? {
            // These may well be shared, through a preset or a CRD.
            if !matches!(object.part, Part::Config | Part::Aggregated) {
                self.tally.lock().taken.push(object.id);
            }
            return Ok(());
        }
        let global =
            self.install.as_ref().and_then(|install| install.active()).is_some_and(|revision| {
                // Adoption keeps up what an admin or OLM has put there, and adds nothing to it.
                revision.is_global()
                    || (revision.origin.is_none() && self.context.managed.get(&object.id).is_some())
            });
        let actor = actor(self.context, self.scope, object.part, global);
        match object.part {
            Part::Deployment => self.spare_adopted_pods(&mut object).await?,
            Part::Account if self.is_borrowed(&object.id).await? => {
                object.annotate(labels::SOURCE, labels::BORROWED);
                object.body.unset("/metadata/ownerReferences");
            }
            _ => {}
        }
        let (id, part, events) = (object.id.clone(), object.part, &self.context.events);
        let written = self.context.managed.ensure(&actor, object).await?;
        self.tally.lock().changed_a_deployment |=
            part == Part::Deployment && written != Written::Unchanged;
        match written {
            Written::Unchanged => {}
            Written::Applied(unknown) => unknown.iter().for_each(|path| {
                let message = format!("{id} has the unknown field {path}, which was left out.");
                events.publish(self.audience.clone(), Severity::Warning, "UnknownField", &message);
            }),
            Written::Repaired(how) => {
                let message = format!("Restored {id}, which had been {how}.");
                events.publish(self.audience.clone(), Severity::Normal, "DriftRepaired", &message);
            }
            Written::Contested(how) => self.warn([format!(
                "{id} keeps being {how}, so repairs have slowed down. Stop that, or make the change in spec.config."
            )]),
        }
        Ok(())
    }

    /// Two kinds of object are not always where the renderer would put them.
    fn choose_name(&self, object: &mut Object) {
        let managed = &self.context.managed;
        if object.id.is_webhook() {
            // OLM named them at random.
            let name = object.body.at("/metadata/labels")[labels::WEBHOOK_NAME].as_str();
            let found =
                managed.find(|live| live.label(labels::WEBHOOK_NAME) == name && self.is_ours(live));
            if let Some((id, _)) = found.iter().find(|(id, _)| id.kind == object.id.kind) {
                object.rename(&id.name);
            }
        } else if object.part == Part::Serving && object.id.namespace != self.scope.namespace {
            // OLM's names for these are the same for like-named Deployments in all namespaces.
            let unique = format!("{}-{}", object.id.name, digest::short(&self.scope.namespace));
            let exists = managed.get(&object.id.sibling(&object.id.namespace, &unique)).is_some();
            if exists || managed.get(&object.id).is_some_and(|live| self.is_anothers(&live)) {
                object.rename(&unique);
            }
        }
    }

    fn is_claimed(&self, id: &ObjectId) -> bool {
        let revisions = self.install.iter().flat_map(|install| install.in_force());
        revisions.flat_map(|revision| &revision.claims).any(|claim| claim.object == *id)
    }

    /// No plan has checked an object that comes from a CSV edit or from the config.
    async fn is_taken(&self, object: &Object) -> Result<bool> {
        Ok(match self.context.managed.get(&object.id) {
            Some(live) => {
                !live.is_managed() || (object.part != Part::Copy && self.is_anothers(&live))
            }
            None if self.scope.service_account.is_some()
                && is_written_by_keelson(object.part, false) =>
            {
                let found = self.context.api.get_metadata(&object.id).await?;
                found.is_some_and(|found| found.at("/metadata/labels")[labels::MANAGED] != "true")
            }
            None => false,
        })
    }

    /// Admins make an operator's account beforehand to give it a cloud role, and it stays theirs.
    async fn is_borrowed(&self, account: &ObjectId) -> Result<bool> {
        Ok(match self.context.managed.get(account) {
            Some(live) => live.is_borrowed(),
            None => {
                let found = self.context.api.get_metadata(account).await?;
                found.is_some_and(|found| !labels::mark_an_install(found.at("/metadata/labels")))
            }
        })
    }

    /// `object` as it is to be written, or nothing if it is another holder's to write.
    pub fn dress(&self, mut object: Object) -> Option<Object> {
        self.owner().mark(&mut object);
        let mut owners: Vec<_> = self.outgoing.iter().chain([&self.csv]).cloned().collect();
        if let Some(install) = &self.install {
            let mut holders = Vec::new();
            if self.is_claimed(&object.id) {
                self.context.ledger.listen_to_claim(&object.id);
                holders =
                    claims::holders(&object.id, self.installs.iter().map(|other| &other.record));
            }
            let leads = holders.first().is_none_or(|first| *first.key == install.key);
            let live = self.context.managed.get(&object.id);
            if !leads && live.is_some() {
                return None;
            }
            if let Some(revision) = install.active().filter(|_| object.part == Part::Crd) {
                let superseded =
                    live.is_some_and(|live| claims::is_newer(live.source.as_deref(), revision));
                let going_back = install.target.as_ref().is_some_and(|target| target.rollback);
                if superseded && !going_back {
                    return None;
                }
                object.annotate(labels::SOURCE, &claims::source(revision));
            }
            if object.part != Part::Copy {
                object.label(
                    &names::operator_label(&install.key.package, &install.key.namespace),
                    "",
                );
            }
            list_holders(&mut object, &holders);
            let sharing = holders.iter().filter(|holder| *holder.key != install.key);
            owners.extend(sharing.filter_map(|holder| {
                self.context.watched.csvs.get(&holder.key.namespace, holder.revision.csv())
            }));
        }
        owners.retain(|owner| owner.id().namespace == object.id.namespace);
        if !owners.is_empty() {
            object.body.set(
                "/metadata/ownerReferences",
                Value::from_iter(owners.iter().map(|owner| owner_reference(owner))),
            );
        }
        Some(object)
    }

    /// Keeps the pod template that OLM wrote, if applying the rendered one would restart the pods,
    /// for as long as neither of the two changes.
    async fn spare_adopted_pods(&self, deployment: &mut Object) -> Result<()> {
        let (api, managed) = (&self.context.api, &self.context.managed);
        let Some(live) = managed.get(&deployment.id) else {
            return Ok(());
        };
        let is_olms = live.label(labels::APPLIED).is_none() && self.owner().owns(&live.labels);
        if !is_olms && live.source.is_none() {
            return Ok(());
        }
        let gone = || Error::other(format!("{} has just been deleted", deployment.id));
        let running = api.get(&deployment.id).await?.ok_or_else(gone)?;
        let both = json!([deployment.body.at(TEMPLATE), running.at(TEMPLATE)]);
        let source = format!("adopted:{}", digest::short(both.to_string()));
        let is_spared = if is_olms {
            managed.take_over_from_olm(&deployment.id).await?;
            let (result, _): (Value, _) = managed.try_out(api, deployment).await?;
            result.at(TEMPLATE) != running.at(TEMPLATE)
        } else {
            live.source.as_ref() == Some(&source)
        };
        if is_spared {
            let template = installed_part(&running).at(TEMPLATE).clone();
            deployment.body.set(TEMPLATE, template);
            deployment.annotate(labels::SOURCE, &source);
        }
        Ok(())
    }
}

fn list_holders(object: &mut Object, holders: &[Holder]) {
    for Holder { key, revision, .. } in holders {
        object.label(&names::operator_label(&key.package, &key.namespace), "");
        if object.part == Part::Crd {
            let csv = format!("{}/{}", key.namespace, revision.csv());
            object.annotate(
                &format!("{}{}", labels::INSTALLED_ALONGSIDE_PREFIX, names::fnv(&csv)),
                &csv,
            );
        }
    }
    if holders.len() > 1 {
        let keys: BTreeSet<String> = holders.iter().map(|holder| holder.key.to_string()).collect();
        object.annotate(labels::HOLDERS, &Vec::from_iter(keys).join(","));
    }
}

/// Neither controlling nor blocking, as OLM's are.
pub fn owner_reference<K: crate::api::OwnResource>(owner: &Parsed<K>) -> Value {
    let id = owner.id();
    json!({
        "apiVersion": id.api_version,
        "kind": id.kind,
        "name": id.name,
        "uid": owner.uid(),
        "controller": false,
        "blockOwnerDeletion": false,
    })
}
