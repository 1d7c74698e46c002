//! Taking an operator over from its Helm chart: what the chart ran it with, and what it leaves behind.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::foreign::Foreign;
use super::proposal::Move;
use crate::api::{Hazard, ObjectId, kind};
use crate::concealed::{HIDDEN, SECRET_NAME};
use crate::json::Json;
use crate::lifecycle::csv::leftovers;
use crate::lifecycle::hazards::Hazards;
use crate::lifecycle::{Flow, Listing, Snapshot};
use crate::render::{Object, Part, Scope};

/// A word, a region, or a count with its unit.
static PLAIN_VALUE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^([a-z]{1,12}(-[a-z]{1,12}){0,2}(-\d)?|\d{1,3}[a-z]{0,2})$").expect("it is valid")
});

/// Returns hazards and warnings, and adds to `foreign` a chart's Deployment that still runs.
pub fn check(
    snapshot: &Snapshot,
    moving: &Move,
    scope: &Scope,
    foreign: &mut [Foreign],
) -> Flow<(Vec<Hazard>, Vec<String>)> {
    // A tenant cannot take a CRD over, and must not learn another's settings.
    if scope.service_account.is_some()
        || moving.revision.is_chart()
        || foreign.iter().all(|(id, _)| !id.is(kind::CRD))
    {
        return Ok(Default::default());
    }
    let warnings = leftovers::webhooks(snapshot, &moving.csv)?.into_iter().map(|it| {
        format!("{} is another tool's, and refuses writes to the operator's objects once its own pods stop. Delete it then; until that, the operator is not ready.", it.id)
    });
    let Some(twin) = twin(snapshot, moving)? else { return Ok((Vec::new(), warnings.collect())) };
    let id = ObjectId::of(twin);
    for (_, manager) in
        foreign.iter_mut().filter(|(id, _)| id.is(kind::CRD) && twin["spec"]["replicas"] != 0)
    {
        manager.push_str(&format!(", and Helm's {id} still runs this operator"));
    }
    let mut differences = Vec::new();
    for theirs in containers(twin) {
        let mut ours = moving.objects_of(Part::Deployment).flat_map(|it| containers(&it.body));
        let Some(ours) = ours.find(|ours| program(ours) == program(theirs)) else { continue };
        let old = variables(snapshot, theirs, &id.namespace, &[])?;
        let new = variables(snapshot, ours, &scope.namespace, &moving.rendered.objects)?;
        let kept = flags(ours, &new);
        differences
            .extend(flags(theirs, &old).iter().filter(|it| !kept.contains(it)).map(|it| shown(it)));
        let is_flag = |name: &str| theirs["args"].to_string().contains(&format!("$({name})"));
        let lost = old.iter().filter(|(name, value)| {
            !is_flag(name) && !value.is_empty() && new.get(*name) != Some(value)
        });
        differences.extend(lost.map(|(name, _)| format!("variable {name}")));
    }
    let hazard = Hazards { version: moving.revision.version() }.changed_settings(&id, &differences);
    Ok((Vec::from_iter(Some(hazard).filter(|_| !differences.is_empty())), warnings.collect()))
}

/// A Deployment from a Helm chart that has the same program. Helm does not mark the CRDs in a
/// chart's `crds/` folder, so only the image leads from them to their release.
fn twin<'a>(snapshot: &Snapshot<'a>, moving: &Move) -> Flow<Option<&'a Value>> {
    let ours = moving.objects_of(Part::Deployment).flat_map(|it| containers(&it.body));
    let ours = BTreeSet::from_iter(ours.map(program));
    let twins = snapshot.list(Listing::HelmDeployments)?.iter().filter(|deployment| {
        let theirs = BTreeSet::from_iter(containers(deployment).iter().map(program));
        // One shared image may be no more than a common sidecar.
        !theirs.is_empty() && (theirs.is_subset(&ours) || ours.is_subset(&theirs))
    });
    Ok(twins.min_by_key(|twin| twin["spec"]["replicas"] == 0))
}

fn containers(deployment: &Value) -> &[Value] {
    deployment.items("/spec/template/spec/containers")
}

/// The name of its image, without registry, path, tag or digest.
fn program(container: &Value) -> Option<&str> {
    container.text("/image").rsplit('/').next()?.split([':', '@']).next()
}

/// Its variables once `written` is. A value that comes from elsewhere stands as its reference.
fn variables(
    snapshot: &Snapshot,
    container: &Value,
    namespace: &str,
    written: &[Object],
) -> Flow<BTreeMap<String, String>> {
    let mut maps = Vec::<&Value>::new();
    for name in
        container.items("/envFrom").iter().filter_map(|it| it["configMapRef"]["name"].as_str())
    {
        let id = kind::CONFIG_MAP.id(namespace, name);
        maps.extend(snapshot.watch(&id)?);
        maps.extend(written.iter().filter(|it| it.id == id).map(|it| &it.body));
    }
    let given = maps.into_iter().flat_map(|map| map["data"].as_object().into_iter().flatten());
    let given = given.map(|(name, value)| (name.clone(), value.text("").to_owned()));
    let own = container.items("/env").iter().map(|variable| {
        let mut source = variable["valueFrom"].clone();
        source.unset("/fieldRef/apiVersion");
        let value =
            if source.is_null() { variable.text("/value").into() } else { source.to_string() };
        (variable.text("/name").to_owned(), value)
    });
    Ok(given.chain(own).collect())
}

/// More people read a plan than the other release's Deployment, whose flags may have a password.
fn shown(flag: &str) -> String {
    match flag.split_once('=').filter(|_| flag.starts_with('-')) {
        Some((name, value)) if SECRET_NAME.is_match(name) || !PLAIN_VALUE.is_match(value) => {
            format!("{name}={HIDDEN}")
        }
        None if !flag.starts_with('-') && !PLAIN_VALUE.is_match(flag) => HIDDEN.into(),
        _ => flag.into(),
    }
}

/// Each flag with its value, as `--name=value`. One with an empty value sets nothing.
fn flags(container: &Value, variables: &BTreeMap<String, String>) -> Vec<String> {
    let mut flags = Vec::<String>::new();
    for word in container.items("/args").iter().map(|word| word.text("")) {
        let expand = |text: String, (name, value): (&String, &String)| {
            text.replace(&format!("$({name})"), value)
        };
        let expanded = variables.iter().fold(word.to_owned(), expand);
        match flags
            .last_mut()
            .filter(|flag| flag.starts_with('-') && !flag.contains('=') && !word.starts_with('-'))
        {
            Some(flag) => flag.push_str(&format!("={expanded}")),
            None => flags.push(expanded),
        }
    }
    flags.retain(|flag| !flag.ends_with('='));
    flags.into_iter().map(|flag| flag.strip_suffix("=true").unwrap_or(&flag).into()).collect()
}
