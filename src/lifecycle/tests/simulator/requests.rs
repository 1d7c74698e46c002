//! What the controller's queries and writes come to in the model.

use std::time::Duration;

use futures::FutureExt;
use serde_json::{Value, json};

use super::process::{as_named, sight};
use super::server::{Shared, is_custom};
use super::tenants;
use super::world::World;
use crate::api::{Error, ErrorKind, ObjectId, Reason, Result, kind};
use crate::compare::crd::{Risk, RoundTrip};
use crate::json::Json;
use crate::lifecycle::fields::{self, FIELD_MANAGER};
use crate::lifecycle::guard::{Manner, Permit, Precondition};
use crate::lifecycle::hazards::Harms;
use crate::lifecycle::stored_objects::{self, Census};
use crate::lifecycle::survey::Surveyor;
use crate::lifecycle::{
    Account, Answer, Attempt, Feed, Issued, Listing, Location, Operation, Packed, Page, Query,
    Receipt, View, record_secret, resolve,
};
use crate::render::crd;
use crate::render::serving::Certificate;

const RETRY: Option<Duration> = Some(Duration::from_secs(5));
const PAGE_SIZE: usize = 200;

impl World {
    fn reach_server(&self) -> Result<()> {
        if self.is_away { Err(Error::other("the cluster cannot be reached")) } else { Ok(()) }
    }

    pub fn answer(&mut self, query: &Query, view: &View) -> Result<Answer> {
        let is_local = match query {
            Query::Watch(id) => self.process.named.contains_key(id),
            Query::Stored(digest) => self.process.revisions.contains_key(Packed::key(digest)),
            Query::Load(_) | Query::Pull(..) | Query::Resolve(_) => true,
            Query::Established(_) | Query::Reserve(..) | Query::Lock(_) => true,
            _ => false,
        };
        self.reach_server().or_else(|error| is_local.then_some(()).ok_or(error))?;
        match query {
            Query::Render(order) => return Ok(Answer::Rendered(self.render(order))),
            Query::Load(load) if matches!(load.location, Location::Charts(_)) => {
                let index = self.chart_index(&load.location);
                let is_new = load.known.iter().all(|known| known.digest != index.digest);
                let outcome = Ok(is_new.then_some(index));
                return Ok(Answer::Loaded(Attempt { outcome, again_in: load.interval }));
            }
            Query::Pull(catalog, package, csv)
                if let Some(entry) = catalog.entry(package, csv).filter(|it| it.is_chart()) =>
            {
                let gone = Reason::BundleUnpackFailed.because("It is gone.");
                let outcome = self.pull_chart(&entry.image).ok_or(gone);
                return Ok(Answer::Pulled(Attempt { outcome, again_in: None }));
            }
            _ => {}
        }
        let (server, process) = (&self.server, &mut self.process);
        let registry = match query {
            Query::Load(load) if load.location.to_string() == tenants::IMAGE => {
                &self.tenants_registry
            }
            _ => &self.registry,
        };
        let listed = |id: &ObjectId| server.check_served(id).map(|()| server.list(id));
        Ok(match query {
            Query::Object(id, _) | Query::Metadata(id) => Answer::Object(server.get(id)),
            Query::Watch(id) => {
                let read = || server.get(id).as_ref().map(as_named);
                Answer::Object(process.named.entry(id.clone()).or_insert_with(read).clone())
            }
            Query::WatchKind(id) => {
                process.follow(Feed::Managed(id.clone()), server, self.now);
                Answer::Done
            }
            Query::Plural(id) => server
                .check_served(id)
                .map(|()| Answer::Text(format!("{}s", id.kind.to_lowercase())))?,
            Query::List(Listing::Pods { namespace, .. }) => {
                Answer::Objects(self.node.pods(server, namespace))
            }
            Query::List(listing) => {
                let (collection, selector) = listing.source();
                let terms = selector.split(',').filter_map(|term| term.split_once('='));
                let unwanted = selector.strip_prefix('!');
                let mut objects = server.list(&collection);
                objects.retain(|it| {
                    terms.clone().all(|(key, value)| it["metadata"]["labels"][key] == value)
                        && unwanted.is_none_or(|key| it["metadata"]["labels"][key].is_null())
                });
                Answer::Objects(
                    objects.iter().filter_map(|it| listing.keep(Value::clone(it))).collect(),
                )
            }
            Query::AnyObject(id) => Answer::Flag(!listed(id)?.is_empty()),
            Query::Census(id, reach) => {
                let mut census = Census::default();
                listed(id)?.iter().for_each(|object| census.add(object, reach));
                Answer::Census(census)
            }
            Query::Scan(live, new, rewrites, reach) => {
                let new = &new.value();
                let (mut harms, risk) = (Harms::naming(reach), Risk::of(live, new, *rewrites));
                for (risk, version) in risk
                    .iter()
                    .flat_map(|risk| risk.versions().into_iter().map(move |it| (risk, it)))
                {
                    let is_converted =
                        crd::converts_by_webhook(live) && crd::stores_other_than(live, version);
                    if is_converted && let outcome @ Err(_) = (self.conversion)(&mut json!({})) {
                        harms.note_listing(risk, version, outcome)?;
                        continue;
                    }
                    for object in listed(&stored_objects::at_version(live, version))? {
                        let mut object = Value::clone(&object);
                        object["metadata"] = json!({"name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"]});
                        harms.add(&object, &risk.check(version, &object));
                    }
                }
                for trip in RoundTrip::all(live, new, *rewrites) {
                    for object in listed(&stored_objects::at_version(live, &trip.from))? {
                        let mut back = Value::clone(&object);
                        match (self.conversion)(&mut back) {
                            Err(error) if error.kind == ErrorKind::Forbidden => {
                                harms.unchecked_webhook = Some(error.message);
                            }
                            Err(error) => harms.unconverted = Some(error.message),
                            Ok(()) => {}
                        }
                        harms.add(&object, &trip.check(&object, &back));
                    }
                }
                Answer::Harms(harms.into())
            }
            Query::Survey(survey) => {
                let mut surveyor = Surveyor::new(survey);
                for collection in &survey.collections {
                    let objects = self.authorise(collection, survey.account.as_ref());
                    let objects = objects.and_then(|()| self.server.check_served(collection));
                    let outcome = objects.map(|()| {
                        self.server.list(collection).iter().for_each(|it| surveyor.add(it))
                    });
                    surveyor.note_listing(collection, outcome)?;
                }
                Answer::Sightings(surveyor.sightings.into())
            }
            Query::DryRun(id, body, account) => {
                self.authorise(id, account.as_ref())?;
                self.refused
                    .get(&id.kind)
                    .filter(|in_dry_runs| **in_dry_runs)
                    .map_or(Ok(()), |_| Err(refusal(id)))?;
                let mut body = body.value();
                Answer::DryRun((body.at("/spec/template").clone(), drop_unknown(&mut body)))
            }
            Query::Stored(digest) => {
                let read = |id| std::future::ready(Ok(server.get(&id).map(|it| Value::clone(&it))));
                let known = process.revisions.get(Packed::key(digest)).cloned().map(Ok);
                let packed = known
                    .or_else(|| Packed::assemble(digest, read).now_or_never())
                    .expect("it is at hand")?;
                process.revisions.insert(Packed::key(digest).into(), packed.clone());
                Answer::Packed(packed)
            }
            Query::Load(load) => Answer::Loaded(match &registry.catalog_fault {
                Some(fault) => Attempt { outcome: Err(fault.clone()), again_in: RETRY },
                None => {
                    let is_known = load.known.iter().any(|known| known.digest == registry.digest());
                    Attempt {
                        outcome: Ok((!is_known).then(|| registry.index(&load.location))),
                        again_in: load.interval,
                    }
                }
            }),
            Query::Pull(catalog, package, csv) => Answer::Pulled(match &registry.bundle_fault {
                Some(fault) => Attempt { outcome: Err(fault.clone()), again_in: RETRY },
                None => {
                    let image = &catalog.entry(package, csv).expect("it is listed").image;
                    let release = self.pushed.get(&**image).expect("it was pushed");
                    Attempt { outcome: Ok(release.fetched.clone()), again_in: None }
                }
            }),
            Query::Resolve(question) => {
                Answer::Choice(resolve(view, question, &Default::default()))
            }
            Query::Certificate { secret, .. } => {
                let pem = format!("the certificate of {secret}");
                let certificate =
                    Certificate { certificate: pem.clone(), key: pem.clone(), authorities: pem };
                let at = World::EPOCH;
                Answer::Certificate(Issued {
                    certificate,
                    at,
                    due: at + Duration::from_secs(1 << 26),
                })
            }
            Query::Established(_) | Query::Reserve(..) | Query::Lock(_) => Answer::Done,
            Query::Render(_) => unreachable!("it is answered above"),
        })
    }

    /// An account may do anything in its own namespace, and nothing elsewhere.
    fn authorise(&self, id: &ObjectId, account: Option<&Account>) -> Result<()> {
        match account.filter(|account| account.namespace != id.namespace) {
            Some(Account { name, .. }) => {
                Err(ErrorKind::Forbidden.because(format!("{name} may not write {id}")))
            }
            None => Ok(()),
        }
    }

    pub fn carry_out(&mut self, permit: &Permit) -> Result<Receipt> {
        let (write, mut receipt) = (permit.write(), Receipt::default());
        let id = &write.id;
        if matches!(write.operation, Operation::Serve(_)) {
            return Ok(receipt);
        }
        self.reach_server()?;
        if !matches!(write.operation, Operation::Purge { .. }) {
            self.authorise(id, permit.account())?;
        }
        if let Some(object) = self.before_next_crd.take_if(|_| id.is(kind::CRD)) {
            self.put(&object)?;
        }
        let server = &mut self.server;
        let version = server.get(id).map(|it| it.text("/metadata/resourceVersion").to_owned());
        let is_overtaken = match (permit.precondition(), &write.operation) {
            (_, Operation::Delete { .. }) if version.is_none() => false,
            (Precondition::Version(known), _)
            | (_, Operation::Status { version: Some(known), .. }) => {
                version.as_ref() != Some(known)
            }
            (precondition, _) => *precondition == Precondition::Absent && version.is_some(),
        };
        if is_overtaken {
            return Err(ErrorKind::Conflict.because(format!("{id} has been modified")));
        }
        let answers: Vec<Shared> = match &write.operation {
            Operation::Apply { .. } if self.refused.contains_key(&id.kind) => {
                return Err(refusal(id));
            }
            Operation::Apply { marked, anew, .. } => {
                anew.then(|| server.delete(id, None));
                let mut body = marked.body();
                receipt.unknown_fields = drop_unknown(&mut body);
                vec![server.apply(&body, FIELD_MANAGER)?]
            }
            Operation::Create(object) => {
                (*permit.manner() == Manner::Replacing).then(|| server.delete(id, None));
                vec![server.create(object, FIELD_MANAGER)?]
            }
            Operation::Patch(patch) => vec![server.patch(id, patch, FIELD_MANAGER)?],
            Operation::Status { uid, status, .. } => {
                vec![server.set_status(id, Some(uid), status.clone())?]
            }
            Operation::Delete { .. } if id.is(kind::POD) => {
                self.node.delete_pod(&id.name, &server.now);
                Vec::new()
            }
            Operation::Delete { uid } if *permit.manner() == Manner::HandingBack => {
                let metadata = json!({"namespace": id.namespace, "name": id.name, "uid": uid});
                drop(server.apply(
                    &json!({"apiVersion": id.api_version, "kind": id.kind, "metadata": metadata}),
                    FIELD_MANAGER,
                ));
                Vec::new()
            }
            Operation::Delete { .. } if let Manner::LettingGo(patch) = permit.manner() => {
                drop(server.patch(id, patch, FIELD_MANAGER));
                Vec::new()
            }
            Operation::Delete { uid } => {
                server.delete(id, uid.as_deref());
                Packed::key_in(id).map(|key| self.process.revisions.remove(key));
                Vec::new()
            }
            Operation::TakeOver(from) => {
                let entries =
                    server.get(id).and_then(|it| fields::taken_over(&it, &id.api_version, *from));
                let patch = entries.map(|entries| json!({"metadata": {"managedFields": entries}}));
                Vec::from_iter(
                    patch.map(|patch| server.patch(id, &patch, FIELD_MANAGER)).transpose()?,
                )
            }
            Operation::Save { record, replacing } => {
                let secret = record_secret(record, replacing.as_deref());
                let outcome = match replacing {
                    Some(_) => server.patch(id, &secret, FIELD_MANAGER),
                    None => server.create(&secret, FIELD_MANAGER),
                };
                receipt.is_overtaken = outcome.as_ref().is_err_and(Error::is_conflict);
                if receipt.is_overtaken { Vec::from_iter(server.get(id)) } else { vec![outcome?] }
            }
            Operation::Store { packed, .. } => {
                self.process.revisions.insert(Packed::key(&packed.digest).into(), packed.clone());
                packed
                    .secrets()
                    .map(|secret| server.apply(&secret, FIELD_MANAGER))
                    .collect::<Result<_>>()?
            }
            Operation::Migrate { .. } if self.refused.contains_key("Migration") => {
                return Err(refusal(id));
            }
            Operation::Migrate { crd: definition, page, .. } => {
                let all = server.list(&stored_objects::at_version(definition, ""));
                let start = page.as_ref().map_or(0, |it| it.parse().expect("it is a position"));
                let (start, end) = (all.len().min(start), all.len().min(start + PAGE_SIZE));
                for object in &all[start..end] {
                    server.patch(&ObjectId::of(object), &json!({}), FIELD_MANAGER)?;
                }
                let (objects, remaining) = ((end - start) as u64, Some((all.len() - end) as u64));
                receipt.page =
                    Page { objects, remaining, next: (end < all.len()).then(|| end.to_string()) };
                if receipt.page.next.is_some() {
                    return Ok(receipt);
                }
                if server.get(id).is_none_or(|it| it["spec"] != definition["spec"]) {
                    return Err(ErrorKind::Conflict.because(format!("{id} has been modified")));
                }
                let mut status = server.get(id).unwrap_or_default()["status"].clone();
                status["storedVersions"] = json!([crd::storage_version(definition)]);
                vec![server.set_status(id, definition["metadata"]["uid"].as_str(), status)?]
            }
            Operation::Purge { created_until } => {
                let mut due = server.list(id);
                due.retain(|it| {
                    stored_objects::deletable_since(it).is_some_and(|it| it <= *created_until)
                });
                let due = due.iter().map(|object| ObjectId::of(object)).filter(is_custom);
                let (allowed, refused): (Vec<_>, Vec<_>) =
                    due.partition(|id| self.authorise(id, permit.account()).is_ok());
                allowed.iter().for_each(|id| self.server.delete(id, None));
                if let Some(account) = permit.account().filter(|_| !refused.is_empty()) {
                    return Err(account.may_not_delete(refused.len(), id));
                }
                Vec::new()
            }
            Operation::Serve(_) | Operation::ClaimDefaults => Vec::new(),
        };
        let is_whole = Feed::of(id).any(|feed| feed.reads_whole());
        receipt.objects.extend(answers.iter().map(|it| (ObjectId::of(it), sight(it, is_whole))));
        Ok(receipt)
    }
}

fn refusal(id: &ObjectId) -> Error {
    ErrorKind::Invalid.because(format!("a policy refuses {id}"))
}

/// The one field that the model's server does not know.
fn drop_unknown(body: &mut Value) -> Vec<String> {
    Vec::from_iter(body.unset("/spec/typo").map(|_| "spec.typo".into()))
}
