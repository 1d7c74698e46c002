//! The Operator object, which lists an install's parts. It is written once they have settled.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;

use super::subject::{Readiness, Subject};
use crate::api::{
    Component, Components, Condition, ObjectId, OperatorStatus, Reason, kind, labels,
};
use crate::json::compact;
use crate::lifecycle::{Flow, Key, Marks, Operation, Write, apply, fingerprint};
use crate::render::{Object, Part, names};

const MAX_COMPONENTS: usize = 2000;

pub fn id(key: &Key) -> ObjectId {
    kind::OPERATOR.id("", &names::of_object(&names::operator(&key.package, &key.namespace)))
}

pub fn report(subject: &Subject, readiness: Option<&Readiness>) -> Flow<()> {
    let (key, record, id) = (subject.key, &subject.record, id(subject.key));
    let (Some(readiness), Some(current), None) = (readiness, &record.current, &record.target)
    else {
        return Ok(());
    };
    subject.watch_kind(&id)?;
    let mut object = Object::new(id.clone(), Part::Config, json!({"spec": {}}));
    object.label(labels::MANAGED, "true");
    apply::ensure(
        subject,
        None,
        vec![apply::marked(subject, object.into(), Marks::default())],
        None,
    )?;
    let Some(live) = subject.live(&id) else { return Ok(()) };

    let label = names::operator_label(&key.package, &key.namespace);
    let plan = record.plan.iter().map(|plan| kind::INSTALL_PLAN.id(&key.namespace, &plan.name));
    let csv = kind::CSV.id(&key.namespace, current.csv());
    let own = Vec::from_iter(plan.chain([csv]).chain(subject.subscription.map(|it| it.id())));
    let is_its =
        |id: &&ObjectId| id.is(kind::CRD) || record.made.as_ref().is_none_or(|it| it.contains(id));
    let ids = BTreeSet::from_iter(
        subject.labelled(&label).map(|live| &*live.id).filter(is_its).chain(&own),
    );
    let reason = readiness.problem.as_ref().map_or(Reason::InstallSucceeded, |it| it.reason);
    let edition = Some(fingerprint((&live.uid, &ids, reason.name())));
    let known = subject.memory().components;
    if known == edition {
        return Ok(());
    }
    let health = Condition {
        message: None,
        ..Condition::new("Succeeded", readiness.problem.is_none(), reason, "")
    };
    let refs = ids.into_iter().take(MAX_COMPONENTS).cloned().map(|id| Component {
        conditions: Vec::from_iter(id.is(kind::CSV).then(|| health.clone())),
        api_version: id.api_version,
        kind: id.kind,
        namespace: Some(id.namespace).filter(|namespace| !namespace.is_empty()),
        name: id.name,
    });
    let label_selector = json!({"matchExpressions": [{"key": label, "operator": "Exists"}]});
    let components = Components { label_selector, refs: refs.collect() };
    let status = compact(json!(OperatorStatus { components }));
    let may_be_current = known.is_none() && !subject.facts.has_written(&id);
    if !may_be_current || subject.object(&id)?.is_none_or(|found| found["status"] != status) {
        let write = Operation::Status { uid: live.uid.clone(), status, version: None }.on(id);
        // The next round may find the health as it was before.
        subject.memory().components = None;
        // A pass makes no write twice, so going back to an earlier status takes another.
        if subject.facts.is_superseded(&write) {
            subject.wake_in(Duration::ZERO);
            return Ok(());
        }
        subject.write([write])?;
    }
    subject.memory().components = edition;
    Ok(())
}

pub fn removal(subject: &Subject) -> Flow<Vec<Write>> {
    let id = id(subject.key);
    subject.watch_kind(&id)?;
    apply::release(subject, &id);
    let uid = subject.live(&id).map(|live| live.uid.clone());
    Ok(Vec::from_iter(uid.map(|uid| Operation::Delete { uid: Some(uid) }.on(id))))
}
