//! Extends a hand-applied CSV's own Roles to the namespaces that it watches, as OLM does.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::verdict::Verdict;
use super::writer::Writer;
use crate::api::{CsvPhase, ObjectId, Reason, labels};
use crate::digest;
use crate::json::{Json, typed};
use crate::lifecycle::access::Held;
use crate::lifecycle::account::{self, RECHECK};
use crate::lifecycle::{Account, Flow, Listing, Snapshot, gather};
use crate::render::Object;
use crate::render::rbac::{Grant, role_in, rule};

type Labels = BTreeMap<String, String>;

/// Gives a verdict if the operator lacks rights that only an admin may give it.
pub fn write(writer: &mut Writer) -> Flow<Option<Verdict>> {
    let (draft, home) = (writer.draft, writer.author.namespace);
    let asked = Grant::requested_by(writer.csv).into_iter().filter(|it| !it.cluster_wide);
    let objects = gather(asked.map(|grant| extension(writer, grant)))?.concat();
    let Some(first) = objects.first() else { return Ok(None) };
    // Under a group with an account, the API server checks that account.
    if writer.author.account.is_none()
        && let Some(binding) = binding_of_csv_writers(draft, home)?
    {
        draft.wake_in(RECHECK * 6);
        let reach = match &*first.id.namespace {
            "" => "across the cluster",
            _ => "in the namespaces that it watches",
        };
        let message = format!(
            "The operator needs its permissions {reach}. Keelson does not extend its Roles, since \
             {binding} lets others than the cluster's admins write CSVs here. Bind those permissions yourself."
        );
        return Ok(Some(Verdict::new(
            CsvPhase::Pending,
            Reason::RequirementsNotMet.because(message),
        )));
    }
    writer.write(&Vec::from_iter(objects.into_iter().map(Arc::new))).map(|()| None)
}

/// What `grant` lacks outside its namespace, if the CSV owns a binding that gives it there.
fn extension(writer: &Writer, mut grant: Grant) -> Flow<Vec<Object>> {
    let (draft, home, owner) = (writer.draft, writer.author.namespace, writer.author.owner());
    let mut places =
        Vec::from_iter(grant.objects(writer.scope).into_iter().map(|it| it.id.namespace));
    places.retain(|place| place != home);
    places.dedup();
    if places.is_empty() {
        return Ok(Vec::new());
    }
    let account = Account { namespace: home.into(), name: grant.account.clone() };
    let marks = |it: &Value| typed::<Labels>("", it.at("/metadata/labels")).unwrap_or_default();
    let mut names = Vec::new();
    for binding in draft.list(Listing::Bindings(home.into(), account.clone()))? {
        let Some(role) = role_in(binding).filter(|_| owner.owns(&marks(binding))) else { continue };
        let held = Held(account::rules_of(draft, &role)?.to_vec());
        // The Role that lets it write its OperatorCondition gives none of it.
        if held.lacks(&grant.rules) != Held(Vec::new()).lacks(&grant.rules) {
            names.push(role.name);
        }
    }
    let Some(name) = names.into_iter().min() else { return Ok(Vec::new()) };
    let is_others = |it: &Labels| !it.contains_key(labels::EXTENDED);
    let held =
        gather(places.iter().map(|place| account::held(draft, &account, place, &is_others)))?;
    let lacking = places.iter().zip(held).filter(|(_, held)| !held.lacks(&grant.rules).is_empty());
    let lacking = Vec::from_iter(lacking.map(|(place, _)| place));
    // OLM's name, unless something else has it or the account has several grants.
    let unique = std::mem::replace(&mut grant.name, name);
    let named = |grant: &Grant| {
        let mut objects = grant.objects(writer.scope);
        objects.retain(|it| lacking.contains(&&it.id.namespace));
        objects.iter_mut().for_each(|it| it.label(labels::EXTENDED, &digest::short(&unique)));
        objects
    };
    let is_free = |object: &Object| {
        let mark = |labels: &Value| labels[labels::EXTENDED].clone();
        let found = draft.metadata(&object.id)?;
        Ok(found.is_null() || mark(&found["labels"]) == mark(object.body.at("/metadata/labels")))
    };
    let siblings = Grant::requested_by(writer.csv).into_iter();
    let is_only =
        siblings.filter(|it| !it.cluster_wide && it.account == grant.account).count() == 1;
    if !is_only || gather(named(&grant).iter().map(is_free))?.contains(&false) {
        grant.name.clone_from(&unique);
    }
    Ok(named(&grant))
}

/// Those who may write CSVs in every namespace count as admins.
fn binding_of_csv_writers(snapshot: &Snapshot, namespace: &str) -> Flow<Option<ObjectId>> {
    let bindings = snapshot.list(Listing::AllBindings(namespace.into()))?;
    let found = gather(bindings.iter().filter_map(|it| Some((it, role_in(it)?))).map(
        |(binding, role)| {
            let mut rules = account::rules_of(snapshot, &role)?.to_vec();
            rules.iter_mut().for_each(|rule| drop(rule.unset("/resourceNames")));
            let held = Held(rules);
            let may = |verb: &&str| {
                held.lacks(&[rule("operators.coreos.com", "clusterserviceversions", &[verb])])
                    .is_empty()
            };
            Ok(["create", "update", "patch"].iter().any(may).then(|| ObjectId::of(binding)))
        },
    ))?;
    Ok(found.into_iter().flatten().next())
}
