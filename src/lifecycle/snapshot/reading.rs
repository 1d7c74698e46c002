//! The snapshot: all that a decision can read. Where it lacks a fact, reading stops to ask for it.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use serde_json::Value;

use crate::api::{Error, ObjectId, Parsed, Problem, Subscription, Time, kind, labels};
use crate::compare::crd::{Risk, RoundTrip};
use crate::compare::kubernetes::Leap;
use crate::content::reference::Mirrors;
use crate::json::{Compact, Json};
use crate::lifecycle::hazards::Harms;
use crate::lifecycle::stored_objects::{self, Census, Reach};
use crate::lifecycle::survey::{Sightings, Survey};
use crate::lifecycle::{
    Account, Answer, Attempt, Catch, Choice, Facts, Fetched, Flow, Index, Issued, Listing, Load,
    Memo, Packed, Policy, Query, Question, Same, Served, Stop, View, fingerprint,
};
use crate::render::chart::{Order, Refusal};
use crate::render::{Content, Object, names};

/// Revisions below this weight never wait for memory.
const LIGHT_REVISION_BYTES: usize = 256 * 1024;

/// What the controller's flags say.
#[derive(Default)]
pub struct Options {
    pub require_service_account: bool,
    pub trusted_namespaces: Vec<String>,
    pub pull_secrets: Vec<String>,
    pub mirrors: Mirrors,
    /// Set in a preview: the users' objects that are taken to exist.
    pub supposed: Option<Vec<Object>>,
    /// Set in a preview that asks about another version of Kubernetes.
    pub forecast: Option<Forecast>,
}

#[derive(Clone, Copy)]
pub struct Forecast {
    pub leap: Leap,
    /// Whether an operator that blocks it is upgraded, as if that were approved.
    pub upgrades: bool,
}

#[derive(Clone, Copy)]
pub struct Clock {
    pub now: Timestamp,
    /// Since the process started. It never goes back.
    pub elapsed: Duration,
}

#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub view: &'a View,
    pub facts: &'a Facts,
    pub options: &'a Options,
    pub clock: Clock,
    pub memo: &'a Memo,
}

impl std::ops::Deref for Snapshot<'_> {
    type Target = View;

    fn deref(&self) -> &View {
        self.view
    }
}

macro_rules! answer {
    ($snapshot:ident, $query:expr, $variant:ident) => {
        match $snapshot.ask($query)? {
            Answer::$variant(answer) => answer,
            _ => return Err(Error::other("a query got the answer to another").into()),
        }
    };
}

impl<'a> Snapshot<'a> {
    /// In whole seconds, as the API server keeps it, so that a status compares equal once read back.
    pub fn now(&self) -> Time {
        Time(Timestamp::from_second(self.clock.now.as_second()).unwrap_or(self.clock.now))
    }

    pub fn age(&self, since: &Time) -> Duration {
        Duration::try_from(self.clock.now.duration_since(since.0)).unwrap_or_default()
    }

    pub fn is_younger(&self, object: &ObjectMeta, limit: Duration) -> bool {
        object.creation_timestamp.as_ref().is_some_and(|created| self.age(created) < limit)
    }

    pub fn is_preview(&self) -> bool {
        self.options.supposed.is_some()
    }

    pub fn supposed(&self) -> &'a [Object] {
        self.options.supposed.as_deref().unwrap_or_default()
    }

    pub fn policy(&self, of: &Arc<Parsed<Subscription>>) -> Result<Arc<Policy>, Problem> {
        self.memo.get(&of.metadata.uid, Same::of(of), |of| Policy::read(of).map(Arc::new))
    }

    fn ask(&self, query: Query) -> Flow<&'a Answer> {
        match self.facts.answer_to(&query) {
            Some(answer) => Ok(answer.as_ref().map_err(Error::clone)?),
            None => Err(Stop::Ask(vec![query])),
        }
    }

    /// The whole of an object.
    pub fn object(&self, id: &ObjectId) -> Flow<Option<&'a Arc<Value>>> {
        let live = self.live(id);
        let live = live.map(|it| {
            let edits = (it.label(labels::APPLIED), it.fields_fingerprint);
            (
                &it.uid,
                it.generation,
                it.as_crd().map(|crd| &crd.stored),
                (id.holds_values() || id.is_custom()).then_some(edits),
            )
        });
        let csv = self.csvs.get(&id.namespace, &id.name).filter(|_| id.is(kind::CSV));
        let edition = fingerprint((live, csv.map(|csv| csv.metadata.generation)));
        Ok(answer!(self, Query::Object(id.clone(), edition), Object).as_ref())
    }

    /// Of an object as the API server has it now. Null if there is none.
    pub fn metadata(&self, id: &ObjectId) -> Flow<&'a Value> {
        let found = answer!(self, Query::Metadata(id.clone()), Object);
        Ok(found.as_ref().map_or(&Value::Null, |object| &object["metadata"]))
    }

    /// A user's object in the cluster. The task runs again when it changes.
    pub fn watch_live(&self, id: &ObjectId) -> Flow<Option<&'a Value>> {
        Ok(answer!(self, Query::Watch(id.clone()), Object).as_deref())
    }

    /// Likewise, unless a preview supposes another in its place.
    pub fn watch(&self, id: &ObjectId) -> Flow<Option<&'a Value>> {
        match self.supposed().iter().find(|object| object.id == *id) {
            Some(object) => Ok(Some(&object.body)),
            None => self.watch_live(id),
        }
    }

    /// Makes sure that the view has the objects of `id`'s kind.
    pub fn watch_kind(&self, id: &ObjectId) -> Flow<()> {
        match self.watches_kind_of(id) {
            true => Ok(()),
            false => self.ask(Query::WatchKind(id.sibling("", ""))).map(drop),
        }
    }

    /// Likewise, but a kind that the cluster no longer serves has no objects.
    pub fn watch_kind_if_served(&self, id: &ObjectId) -> Flow<()> {
        Ok(crate::api::optional(self.watch_kind(id).or_fail()?).map(drop)?)
    }

    /// Fails as "not found" if the cluster does not serve `id`'s kind.
    pub fn plural(&self, id: &ObjectId) -> Flow<&'a str> {
        Ok(answer!(self, Query::Plural(id.sibling("", "")), Text))
    }

    pub fn list(&self, listing: Listing) -> Flow<&'a [Value]> {
        Ok(answer!(self, Query::List(listing), Objects))
    }

    pub fn has_objects(&self, crd: &Value) -> Flow<bool> {
        match stored_objects::served(crd) {
            Some(collection) => self.has_objects_in(&collection),
            // Nobody can tell, so nothing may rest on its being empty.
            None => Ok(true),
        }
    }

    pub fn has_objects_in(&self, collection: &ObjectId) -> Flow<bool> {
        Ok(*answer!(self, Query::AnyObject(collection.clone()), Flag))
    }

    /// Whether the namespace of `id` has a PersistentVolumeClaim, whoever has made it.
    pub fn has_volume_beside(&self, id: &ObjectId) -> Flow<bool> {
        self.has_objects_in(&kind::VOLUME_CLAIM.id(&id.namespace, ""))
    }

    pub fn census(&self, collection: &ObjectId, reach: Reach) -> Flow<&'a Census> {
        Ok(answer!(self, Query::Census(collection.clone(), reach), Census))
    }

    /// Checks every stored object of the CRD `live` against `new` and, if they are to be rewritten,
    /// against its storage version. Nothing is read if the schemas rule out any harm.
    pub fn scan(
        &self,
        live: &Arc<Value>,
        new: &Value,
        rewrites: bool,
        reach: Reach,
    ) -> Flow<&'a Harms> {
        static NONE: LazyLock<Harms> = LazyLock::new(Harms::default);
        // Not `live` itself, or the memo would keep each form that a large CRD has been through.
        let inputs = (fingerprint(live), fingerprint(new), rewrites);
        let is_risky = |_: &_| {
            Risk::of(live, new, rewrites).is_some()
                || !RoundTrip::all(live, new, rewrites).is_empty()
        };
        if !self.memo.get(live.text("/metadata/name"), inputs, is_risky) {
            return Ok(&NONE);
        }
        Ok(answer!(self, Query::Scan(live.clone(), Compact::of(new), rewrites, reach), Harms))
    }

    pub fn survey(&self, survey: Survey) -> Flow<&'a Sightings> {
        Ok(answer!(self, Query::Survey(Box::new(survey)), Sightings))
    }

    /// The pod template that the server would store, and the unknown fields that it would refuse.
    pub fn dry_run(&self, of: Object, account: Option<Account>) -> Flow<&'a (Value, Vec<String>)> {
        let query = Query::DryRun(of.id, Compact::of(&of.body), account);
        let ask = || Ok(answer!(self, query, DryRun));
        Ok(ask().or_fail()?.map_err(|error| error.concealing(&of.concealed))?)
    }

    pub fn await_established(&self, crds: Vec<ObjectId>) -> Flow<()> {
        self.ask(Query::Established(crds)).map(drop)
    }

    /// Fails as "not found" if the revision is missing or damaged.
    pub fn stored(&self, digest: &str) -> Flow<&'a Packed> {
        Ok(answer!(self, Query::Stored(digest.into()), Packed))
    }

    pub fn unpack(&self, packed: &Packed) -> Flow<Content> {
        self.reserve(packed)?;
        Ok(packed.unpack()?)
    }

    /// Comes before a revision is unpacked.
    pub fn reserve(&self, packed: &Packed) -> Flow<()> {
        match packed.weight {
            ..LIGHT_REVISION_BYTES => Ok(()),
            weight => self.ask(Query::Reserve(packed.digest.clone(), weight)).map(drop),
        }
    }

    pub fn load(&self, load: Load) -> Flow<&'a Attempt<Option<Arc<Index>>>> {
        Ok(answer!(self, Query::Load(Box::new(load)), Loaded))
    }

    /// Waits if the bundle is not there yet.
    pub fn pull(&self, catalog: &Arc<Served>, package: &str, csv: &str) -> Flow<&'a Fetched> {
        let attempt =
            answer!(self, Query::Pull(catalog.clone(), package.into(), csv.into()), Pulled);
        Ok(attempt.outcome.as_ref().map_err(Problem::clone)?)
    }

    pub fn resolve(&self, question: Question) -> Flow<&'a Result<Arc<Choice>, String>> {
        Ok(answer!(self, Query::Resolve(Box::new(question)), Choice))
    }

    pub fn render(&self, order: Order) -> Flow<&'a Result<Packed, Refusal>> {
        Ok(answer!(self, Query::Render(Box::new(order)), Rendered))
    }

    /// The certificate that `deployment` should serve. Writing its Secret is up to the caller.
    pub fn certificate(&self, namespace: &str, deployment: &str) -> Flow<&'a Issued> {
        let secret = kind::SECRET.id(namespace, &names::certificate(deployment));
        let (exists, service) = (self.live(&secret).is_some(), names::service(deployment));
        Ok(answer!(self, Query::Certificate { secret, service, exists }, Certificate))
    }
}
