//! Writes rendered objects as one CSV's, with the marks that say so.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::api::{Csv, Error, ObjectId, Parsed, Reference, kind, labels};
use crate::digest;
use crate::json::Json;
use crate::lifecycle::fields::{Predecessor, installed_part};
use crate::lifecycle::guard::{self, Author, Veto};
use crate::lifecycle::{
    Draft, Flow, Install, Marked, Marks, Operation, Topic, Transition, apply, claims, edits,
    gather, owner_reference,
};
use crate::render::{Object, Part, Scope, names};

const TEMPLATE: &str = "/spec/template";

pub struct Writer<'a> {
    pub draft: &'a Draft<'a>,
    pub author: Author<'a>,
    pub scope: &'a Scope,
    pub csv: &'a Parsed<Csv>,
    /// A CSV that is being replaced and may come back, so that it co-owns what both have.
    pub outgoing: Option<&'a Parsed<Csv>>,
    /// Whom Events are for.
    pub audience: Reference,
    pub tally: Tally,
}

/// What came of the writes so far.
#[derive(Clone, Default)]
pub struct Tally {
    pub wanted: BTreeSet<ObjectId>,
    pub changed_a_deployment: bool,
    /// An object that another operator or tool holds, and that was left alone.
    pub taken: Option<ObjectId>,
    /// Objects whose repair has to wait.
    pub contested: Vec<ObjectId>,
    pub warnings: Vec<String>,
}

impl<'a> Writer<'a> {
    pub fn new(
        draft: &'a Draft<'a>,
        scope: &'a Scope,
        csv: &'a Parsed<Csv>,
        install: Option<&'a Install>,
    ) -> Self {
        let author = Author {
            replaces: csv.spec.replaces.as_deref(),
            account: scope.service_account.as_deref(),
            install,
            ..Author::of_csv(&scope.namespace, csv.name())
        };
        let audience = Reference::to(&csv.object);
        Self { draft, author, scope, csv, outgoing: None, audience, tally: Tally::default() }
    }

    /// Like [`Draft::conclude`], for a step that adds to the tally.
    pub fn conclude<T: Clone + Send + 'static>(
        &mut self,
        step: &str,
        decide: impl FnOnce(&mut Self) -> Flow<T>,
    ) -> Flow<T> {
        let (draft, subject) = (self.draft, (step, self.csv.metadata.uid.clone()));
        let (outcome, tally) =
            draft.conclude(subject, || Ok((decide(self)?, self.tally.clone())))?;
        self.tally = tally;
        Ok(outcome)
    }

    pub fn warn(&mut self, warnings: impl IntoIterator<Item = String>) {
        for warning in warnings {
            if !self.tally.warnings.contains(&warning) {
                self.tally.warnings.push(warning);
            }
        }
    }

    pub fn write(&mut self, objects: &[Arc<Object>]) -> Flow<()> {
        self.try_write(objects).map(drop)
    }

    /// For a form that lasts only a moment, and so is not worth its room in the memo.
    pub fn write_passing(&self, object: Object) -> Flow<()> {
        let marks = self.marks(&object)?;
        let marked =
            Marked { digest: Some(marks.digest_with(&object)), marks, object: object.into() };
        apply::ensure(self.draft, Some(&self.author), vec![marked], None).map(drop)
    }

    /// Whether repairs of `object` have slowed down, and the next has yet to wait.
    pub fn is_slowed(&self, object: &Object) -> Flow<bool> {
        let digest = self.marks(object)?.digest_with(object);
        let upkeep = apply::upkeep(self.draft, &object.id, Some(&digest));
        Ok(upkeep.is_some_and(|it| !it.delay(self.draft.clock.elapsed).is_zero()))
    }

    /// Returns a veto that only came with the write itself, such as after a scan.
    pub fn try_write(&mut self, objects: &[Arc<Object>]) -> Flow<Option<Veto>> {
        let draft = self.draft;
        gather(objects.iter().map(|object| draft.watch_kind(&object.id)))?;
        let objects = Vec::from_iter(objects.iter().map(|object| self.named(object)));
        let vetoes = gather(objects.iter().map(|it| guard::veto(draft, &self.author, it)))?;
        let (mut due, mut made) = (Vec::new(), Vec::new());
        for (object, veto) in objects.into_iter().zip(vetoes) {
            let id = &object.id;
            // A binding to another's role has to go, if there is one.
            if (veto, object.part) != (Some(Veto::Foreign), Part::Condition) {
                self.tally.wanted.insert(id.clone());
            }
            made.extend(
                (veto != Some(Veto::Foreign) && object.part != Part::Copy).then(|| id.clone()),
            );
            match (veto, object.part) {
                // The bundle ships it, and so it has been written with the config in it.
                (None, Part::Config) if self.author.claims(id) => {}
                (None, _) => due.push(object),
                (Some(veto), part) => {
                    apply::release(draft, id);
                    draft.until([Topic::object(id)]);
                    // These may well be shared, through a preset or a CRD.
                    if veto == Veto::Foreign && !matches!(part, Part::Config | Part::Aggregated) {
                        self.tally.taken.get_or_insert_with(|| id.clone());
                    }
                }
            }
        }
        self.enter(made, false)?;
        let marks = gather(due.iter().map(|object| self.marks(object)))?;
        let mut marked = Vec::new();
        for (object, marks) in due.iter().zip(marks) {
            marked.push(apply::marked(draft, self.spare_adopted_pods(object, &marks)?, marks));
        }
        let apply::Unwritten { contested, veto } =
            apply::ensure(draft, Some(&self.author), marked, Some(&self.audience))?;
        self.tally.changed_a_deployment |= due.iter().any(|object| {
            let is_contested = contested.iter().any(|(id, _)| *id == object.id);
            object.part == Part::Deployment && (is_contested || draft.facts.has_written(&object.id))
        });
        self.tally.contested.extend(contested.iter().map(|(id, _)| id.clone()));
        self.warn(contested.iter().map(|(id, how)| {
            format!(
                "{id} keeps being {how}, so repairs have slowed down. Stop that, or make the \
                 change in spec.config."
            )
        }));
        Ok(veto)
    }

    /// Lists `ids` in the record, which has to come before they are made. If `is_all`, then what
    /// else it lists and is gone is dropped.
    pub fn enter(&self, ids: Vec<ObjectId>, is_all: bool) -> Flow<()> {
        let (draft, Some(install)) = (self.draft, self.author.install) else { return Ok(()) };
        let mut made = match &install.made {
            Some(made) if ids.iter().all(|id| made.contains(id)) => return Ok(()),
            Some(made) => made.clone(),
            // What OLM or an earlier Keelson has made for it.
            None => {
                let label = names::operator_label(&install.key.package, &install.key.namespace);
                let owned = install
                    .present()
                    .flat_map(|it| draft.owned_by(self.author.namespace, it.csv()));
                let found = owned.chain(draft.labelled(&label).filter(|it| it.id.is(kind::CRD)));
                let found =
                    found.filter(|it| it.is_written_by_an_installer() && !it.id.is(kind::CSV));
                found.map(|live| ObjectId::clone(&live.id)).collect()
            }
        };
        made.retain(|id| !is_all || !draft.watches_kind_of(id) || draft.live(id).is_some());
        made.extend(ids);
        draft.transit(&install.key, Transition::Inventory(made))
    }

    /// Whether `object` is this CSV's to write, and not as the cluster has it.
    pub fn is_due(&self, object: &Arc<Object>) -> Flow<bool> {
        if guard::veto(self.draft, &self.author, object)?.is_some() {
            return Ok(false);
        }
        let marked = apply::marked(self.draft, object.clone(), self.marks(object)?);
        Ok(!apply::is_in_order(self.draft, &marked))
    }

    /// Changes with all that goes into writing `object`.
    pub fn edition(&self, object: &Arc<Object>) -> Flow<Option<String>> {
        Ok(apply::marked(self.draft, object.clone(), self.marks(object)?).digest)
    }

    /// Two kinds of object are not always where the renderer would put them.
    fn named(&self, object: &Arc<Object>) -> Arc<Object> {
        let (view, id) = (self.draft.view, &object.id);
        let name = if id.is_webhook() && object.part == Part::Endpoint {
            // OLM named them at random.
            let name = object.body.at("/metadata/labels")[labels::WEBHOOK_NAME].as_str();
            let mut all = view.all_live_like(id);
            let found =
                all.find(|it| it.label(labels::WEBHOOK_NAME) == name && self.author.owns(it));
            found.map(|live| live.id.name.clone())
        } else if object.part == Part::Serving && id.namespace != self.scope.namespace {
            // OLM's names for these are the same for like-named Deployments in all namespaces.
            let unique = format!("{}-{}", id.name, digest::short(&self.scope.namespace));
            let exists = view.live(&id.sibling(&id.namespace, &unique)).is_some();
            let is_taken = view.live(id).is_some_and(|it| self.author.is_stranger_to(view, it));
            (exists || is_taken).then_some(unique)
        } else {
            None
        };
        let Some(name) = name.filter(|name| *name != id.name) else { return object.clone() };
        let mut renamed = Object::clone(object);
        renamed.rename(&name);
        Arc::new(renamed)
    }

    fn marks(&self, object @ Object { id, part, .. }: &Object) -> Flow<Marks> {
        let mut marks = Marks { owner: Some(self.author.owner()), ..Marks::default() };
        let mut owners = Vec::from_iter(self.outgoing.into_iter().chain([self.csv]));
        if let Some(install) = self.author.install {
            let holders = if install.claims(id) { self.draft.holders(id) } else { Vec::new() };
            let keys = holders.iter().map(|holder| holder.key);
            let labelled = keys
                .clone()
                .chain(self.draft.unreadable_holders(id))
                .chain(Some(&install.key).filter(|_| *part != Part::Copy));
            marks
                .labels
                .extend(labelled.map(|it| names::operator_label(&it.package, &it.namespace)));
            if *part == Part::Crd {
                let source = install.active().map(claims::source);
                marks.annotations.extend(source.map(|source| (labels::SOURCE.into(), source)));
                let bundles = holders.iter().filter(|holder| !holder.revision.is_chart());
                marks.annotations.extend(bundles.map(|holder| {
                    let csv = format!("{}/{}", holder.key.namespace, holder.revision.csv());
                    (format!("{}{}", labels::INSTALLED_ALONGSIDE_PREFIX, names::fnv(&csv)), csv)
                }));
            }
            if holders.len() > 1 {
                let keys = Vec::from_iter(BTreeSet::from_iter(keys.map(ToString::to_string)));
                marks.annotations.push((labels::HOLDERS.into(), keys.join(",")));
            }
            let sharing = holders.iter().filter(|holder| *holder.key != install.key);
            let csvs =
                sharing.filter_map(|it| self.draft.csvs.get(&it.key.namespace, it.revision.csv()));
            owners.extend(csvs.map(|csv| &**csv));
        }
        let may_be_borrowed =
            *part == Part::Account || (edits::has_defaults(object) && *part != Part::Hook);
        if may_be_borrowed && self.is_borrowed(id)? {
            marks.annotations.push((labels::SOURCE.into(), labels::BORROWED.into()));
        } else if !edits::has_defaults(object) && !self.author.is_chart() {
            // With an owner, a ConfigMap, Secret or volume would be collected with whatever it holds.
            owners.retain(|owner| owner.home() == id.namespace);
            marks.references.extend(owners.into_iter().map(owner_reference));
        }
        Ok(marks)
    }

    /// Admins make an operator's account beforehand to give it a cloud role, and a ConfigMap or Secret
    /// to give it settings. Those stay theirs.
    fn is_borrowed(&self, id: &ObjectId) -> Flow<bool> {
        if let Some(live) = self.draft.live(id) {
            return Ok(live.is_borrowed());
        }
        let found = match id.holds_values() {
            // The guard reads it whole in any case.
            true => self.draft.object(id)?.map_or(&Value::Null, |it| it.at("/metadata")),
            false => self.draft.metadata(id)?,
        };
        let is_adopted = self.author.install.is_some_and(|install| install.is_adopting());
        Ok(!found.is_null() && !labels::mark_an_install(&found["labels"]) && !is_adopted)
    }

    /// Keeps the pod template that OLM wrote, if applying the rendered one would restart the pods,
    /// for as long as neither of the two changes.
    fn spare_adopted_pods(&self, object: &Arc<Object>, marks: &Marks) -> Flow<Arc<Object>> {
        let (draft, id) = (self.draft, &object.id);
        let Some(live) = draft.live(id).filter(|_| object.part == Part::Deployment) else {
            return Ok(object.clone());
        };
        let is_olms =
            live.label(labels::APPLIED).is_none() && self.author.owner().owns(&live.labels);
        if !is_olms && live.source.is_none() {
            return Ok(object.clone());
        }
        let gone = || Error::other(format!("{id} has just been deleted"));
        let running = draft.object(id)?.ok_or_else(gone)?;
        let both = json!([object.body.at(TEMPLATE), running.at(TEMPLATE)]);
        let source = format!("adopted:{}", digest::short(both.to_string()));
        let is_spared = if is_olms {
            draft.write_for(
                Some(&self.author),
                [Operation::TakeOver(Predecessor::Olm).on(id.clone())],
            )?;
            draft.dry_run(marks.put_on(object), None)?.0 != *running.at(TEMPLATE)
        } else {
            live.source.as_ref() == Some(&source)
        };
        let mut object = Object::clone(object);
        if is_spared {
            object.body.set(TEMPLATE, installed_part(running).at(TEMPLATE).clone());
            object.annotate(labels::SOURCE, &source);
        }
        Ok(Arc::new(object))
    }
}
