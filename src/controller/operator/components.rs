//! The Operator object, which lists an install's parts. It is written once they have settled.

use serde_json::json;

use super::Pass;
use super::standing::Standing;
use crate::api::{Component, Components, Condition, ObjectId, OperatorStatus, Result, kind};
use crate::digest;
use crate::json::{Json, compact};
use crate::render::{Object, Part, names};

fn id(pass: &Pass) -> ObjectId {
    kind::OPERATOR.id("", &names::operator(&pass.key.package, &pass.key.namespace))
}

pub async fn report(pass: &Pass<'_>, standing: Option<&Standing>) -> Result<()> {
    let (context, key, record) = (pass.context, pass.key, pass.record()?);
    let (Some(standing), Some(current), None) = (standing, &record.current, &record.target) else {
        return Ok(());
    };
    let label = names::operator_label(&key.package, &key.namespace);
    let mut ids: Vec<ObjectId> = context
        .managed
        .find(|live| live.labels.contains_key(&label))
        .into_iter()
        .map(|(id, _)| id)
        .collect();
    ids.extend(pass.subscription.iter().map(|subscription| subscription.id()));
    ids.extend(record.plan.iter().map(|plan| kind::INSTALL_PLAN.id(&key.namespace, &plan.name)));
    ids.push(kind::CSV.id(&key.namespace, current.csv()));
    ids.sort();
    ids.dedup();
    let component = |id: ObjectId| {
        let health = match &standing.problem {
            None => Condition::new("Succeeded", true, "InstallSucceeded", ""),
            Some(problem) => Condition::new("Succeeded", false, problem.reason, ""),
        };
        Component {
            conditions: Vec::from_iter(
                id.is(kind::CSV).then_some(Condition { message: None, ..health }),
            ),
            api_version: id.api_version,
            kind: id.kind,
            namespace: Some(id.namespace).filter(|namespace| !namespace.is_empty()),
            name: id.name,
        }
    };
    let label_selector = json!({"matchExpressions": [{"key": label, "operator": "Exists"}]});
    let status = compact(json!(OperatorStatus {
        components: Components {
            label_selector,
            refs: ids.into_iter().take(2000).map(component).collect()
        }
    }));
    let (id, digest) = (id(pass), digest::short(status.to_string()));
    let mut object = Object::new(id.clone(), Part::Config, json!({"spec": {}}));
    object.label(crate::api::labels::MANAGED, "true");
    let is_new =
        context.managed.ensure(&context.api, object).await? != crate::cluster::Written::Unchanged;
    let known = pass.remember(|memory| memory.components.clone());
    if is_new || known.as_ref() != Some(&digest) {
        let is_current = !is_new
            && known.is_none()
            && *context.api.get(&id).await?.unwrap_or_default().at("/status") == status;
        if let Some(live) = context.managed.get(&id).filter(|_| !is_current) {
            context.api.set_status(&id, &live.uid, status).await?;
        }
        pass.remember(|memory| memory.components = Some(digest));
    }
    Ok(())
}

pub async fn remove(pass: &Pass<'_>) -> Result<()> {
    let id = id(pass);
    match pass.context.managed.store(&id).await?.peek("", &id.name) {
        Some(live) => pass.context.managed.delete(&id, &live).await,
        None => Ok(()),
    }
}
