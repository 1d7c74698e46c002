//! What the controller's queries and writes come to in the model.

use std::time::Duration;

use futures::FutureExt;
use serde_json::{Value, json};

use super::process::{as_named, sight};
use super::server::{Shared, is_custom};
use super::world::World;
use crate::api::{Error, ErrorKind, ObjectId, Result, kind};
use crate::compare::crd::Risk;
use crate::json::Json;
use crate::lifecycle::fields::{self, FIELD_MANAGER};
use crate::lifecycle::guard::{Manner, Permit};
use crate::lifecycle::hazards::Harms;
use crate::lifecycle::stored_objects::{self, Census};
use crate::lifecycle::{
    Account, Answer, Attempt, Feed, Issued, Listing, Operation, Packed, Query, Receipt, View,
    record_secret, resolve,
};
use crate::render::crd;
use crate::render::serving::Certificate;

const RETRY: Option<Duration> = Some(Duration::from_secs(5));

impl World {
    fn reach_server(&self) -> Result<()> {
        if self.is_away { Err(Error::other("the cluster cannot be reached")) } else { Ok(()) }
    }

    pub fn answer(&mut self, query: &Query, view: &View) -> Result<Answer> {
        let is_local = match query {
            Query::Watch(id) => self.process.named.contains_key(id),
            Query::Stored(digest) => self.process.revisions.contains_key(Packed::key(digest)),
            Query::Load(_) | Query::Pull(..) | Query::Resolve(_) => true,
            Query::Established(_) | Query::Reserve(_) | Query::Lock => true,
            _ => false,
        };
        self.reach_server().or_else(|error| is_local.then_some(()).ok_or(error))?;
        let (server, process, registry) = (&self.server, &mut self.process, &self.registry);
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
                let label = selector.split_once('=');
                let mut objects = server.list(&collection);
                objects.retain(|it| {
                    label.is_none_or(|(key, value)| it["metadata"]["labels"][key] == value)
                });
                Answer::Objects(
                    objects.iter().filter_map(|it| listing.keep(Value::clone(it))).collect(),
                )
            }
            Query::AnyObject(id) => Answer::Flag(!listed(id)?.is_empty()),
            Query::Census(id) => {
                let mut census = Census::default();
                listed(id)?.iter().for_each(|object| census.add(object));
                Answer::Census(census)
            }
            Query::Scan(live, new) => {
                let (mut harms, risk) = (Harms::default(), Risk::between(live, new));
                for (risk, version) in risk
                    .iter()
                    .flat_map(|risk| risk.versions().into_iter().map(move |it| (risk, it)))
                {
                    for object in listed(&stored_objects::at_version(live, version))? {
                        let mut object = Value::clone(&object);
                        object["metadata"] = json!({"name": object["metadata"]["name"], "namespace": object["metadata"]["namespace"]});
                        harms.add(&object, &risk.check(version, &object));
                    }
                }
                Answer::Harms(harms)
            }
            Query::DryRun(object, account) => {
                self.authorise(&object.id, account.as_ref())?;
                self.refused
                    .get(&object.id.kind)
                    .filter(|in_dry_runs| **in_dry_runs)
                    .map_or(Ok(()), |_| Err(refusal(&object.id)))?;
                Answer::DryRun((
                    object.body.at("/spec/template").clone(),
                    drop_unknown(&mut object.body.clone()),
                ))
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
            Query::Resolve(question) => Answer::Choice(resolve(view, question)),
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
            Query::Established(_) | Query::Reserve(_) | Query::Lock => Answer::Done,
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
        let server = &mut self.server;
        let answers: Vec<Shared> = match &write.operation {
            Operation::Apply { .. } if self.refused.contains_key(&id.kind) => {
                return Err(refusal(id));
            }
            Operation::Apply { marked, .. } => {
                let mut body = marked.body();
                receipt.unknown_fields = drop_unknown(&mut body);
                vec![server.apply(&body, FIELD_MANAGER)?]
            }
            Operation::Create(object) => {
                (permit.manner() == Manner::Replacing).then(|| server.delete(id, None));
                vec![server.create(object, FIELD_MANAGER)?]
            }
            Operation::Patch(patch) => vec![server.patch(id, patch, FIELD_MANAGER)?],
            Operation::Status { uid, status } => {
                vec![server.set_status(id, Some(uid), status.clone())?]
            }
            Operation::Delete { .. } if id.is(kind::POD) => {
                self.node.delete_pod(&id.name, &server.now);
                Vec::new()
            }
            Operation::Delete { uid } if permit.manner() == Manner::HandingBack => {
                let metadata = json!({"namespace": id.namespace, "name": id.name, "uid": uid});
                drop(server.apply(
                    &json!({"apiVersion": id.api_version, "kind": id.kind, "metadata": metadata}),
                    FIELD_MANAGER,
                ));
                Vec::new()
            }
            Operation::Delete { uid } => {
                server.delete(id, uid.as_deref());
                Packed::key_in(id).map(|key| self.process.revisions.remove(key));
                Vec::new()
            }
            Operation::TakeOver => {
                let entries =
                    server.get(id).map(|object| fields::taken_over(&object, &id.api_version));
                vec![server.patch(
                    id,
                    &json!({"metadata": {"managedFields": entries}}),
                    FIELD_MANAGER,
                )?]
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
            Operation::Migrate(_) if self.refused.contains_key("Migration") => {
                return Err(refusal(id));
            }
            Operation::Migrate(definition) => {
                for object in server.list(&stored_objects::at_version(definition, "")) {
                    server.patch(&ObjectId::of(&object), &json!({}), FIELD_MANAGER)?;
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
                for id in due.iter().map(|object| ObjectId::of(object)).filter(is_custom) {
                    self.authorise(&id, permit.account())?;
                    self.server.delete(&id, None);
                }
                Vec::new()
            }
            Operation::Serve(_) => Vec::new(),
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
