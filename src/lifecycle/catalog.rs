//! The task of a CatalogSource: when to read it, and what to serve.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::api::{CatalogSource, HOME_NAMESPACE, Parsed, Problem, Reason, kind, parse_duration};
use crate::content::chart::repository::OCI;
use crate::json::{Json, typed};
use crate::lifecycle::{
    Access, CatalogState, Catch, Draft, Flow, Load, Location, Operation, Poll, Same, Served,
    Snapshot, fingerprint, gather, image_template, owner_reference, status,
};

const FALLBACK_INTERVAL: Duration = Duration::from_secs(15 * 60);
/// A server has no digest to ask for, and nothing tells when it changes.
const SERVER_INTERVAL: Duration = Duration::from_secs(5 * 60);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

pub fn decide(draft: &Draft, namespace: &str, name: &str) -> Flow<()> {
    let id = kind::CATALOG_SOURCE.id(namespace, name);
    let Some(source) = draft.sources.get(namespace, name) else {
        return draft.write(draft.catalog(&id).map(|_| Operation::Serve(None).on(id.clone())));
    };
    let template = image_template::follow(draft, source)?;
    let (interval, interval_fault) = interval(source);
    let located = locate(draft, source).or_wait()?;
    let content = located.as_ref().map(|(at, access)| (at.fingerprint(), &access.pull_secrets));
    let content = content.map_err(|problem| &problem.message);
    let inputs = fingerprint((&source.metadata.uid, source.metadata.generation, content));
    let before = draft.catalog(&id).filter(|state| state.uid == source.uid());
    let poll = draft.memory().poll;
    // Once in a pass, however long that takes.
    let now = draft.conclude("start", || Ok(draft.clock.elapsed))?;
    if inputs != poll.inputs || poll.due.is_some_and(|due| due <= now) {
        let mut state = CatalogState { uid: source.uid(), ..before.cloned().unwrap_or_default() };
        let again_in =
            refresh(draft, source, &mut state, located, (interval, inputs == poll.inputs))?;
        let due = again_in.and_then(|pause| draft.clock.elapsed.checked_add(pause));
        let failures = if state.fault.is_some() { poll.failures + 1 } else { 0 };
        draft.memory().poll = Poll { inputs, due, failures };
        if inputs != poll.inputs || before != Some(&state) {
            return draft.write([Operation::Serve(Some(state)).on(id)]);
        }
    }
    let due = draft.memory().poll.due;
    due.inspect(|due| draft.wake_in(due.saturating_sub(draft.clock.elapsed)));
    let Some(state) = before else { return Ok(()) };
    let config_map = own_config_map(draft, source, state)?;
    draft.write(status::of_catalog(draft, source, (state, config_map), interval_fault, template))
}

/// The metadata of the ConfigMap whose content is being served. As under OLM it goes with its
/// CatalogSource, but only once it has proved to be a catalog.
fn own_config_map<'a>(
    draft: &Draft<'a>,
    source: &Parsed<CatalogSource>,
    state: &CatalogState,
) -> Flow<Option<&'a Value>> {
    let served = state.served.as_ref().filter(|_| state.fault.is_none());
    let Some(Location::ConfigMap(id, _)) = served.map(|it| &it.index.location) else {
        return Ok(None);
    };
    let Some(found) = Some(draft.metadata(id)?).filter(|it| !it.is_null()) else { return Ok(None) };
    let (mut owners, own) = (found.items("/ownerReferences").to_vec(), owner_reference(source));
    if owners.iter().all(|owner| owner["uid"] != own["uid"]) {
        owners.push(own);
        let metadata =
            json!({"ownerReferences": owners, "resourceVersion": found["resourceVersion"]});
        match draft
            .write([Operation::Patch(json!({"metadata": metadata})).on(id.clone())])
            .or_fail()?
        {
            // A policy may forbid this, which does the catalog no harm.
            Err(error) if error.is_refusal() => {}
            outcome => outcome?,
        }
    }
    Ok(Some(found))
}

/// Returns when to look again. Where the spec is at fault, each thing that could mend it is watched.
fn refresh(
    draft: &Draft,
    source: &Parsed<CatalogSource>,
    state: &mut CatalogState,
    located: Result<(Location, Access), Problem>,
    (interval, is_routine): (Option<Duration>, bool),
) -> Flow<Option<Duration>> {
    let verify = &source.spec.verify;
    // What was read under other keys has not been verified by these, nor have its bundles.
    state.served.take_if(|served| verify.is_some() && *verify != served.access.signers);
    let (location, access) = match located {
        Ok(located) => located,
        Err(problem) => {
            state.fault = Some(problem);
            return Ok(None);
        }
    };
    let known = state.served.as_ref().map(|served| served.index.clone());
    let (failures, has_fault) = (draft.memory().poll.failures, state.fault.is_some());
    let load = Load {
        namespace: source.home().into(),
        location,
        access: access.clone(),
        known: known.clone(),
        failures,
        has_fault,
        is_routine,
        interval,
    };
    let attempt = draft.load(load)?;
    let fresh = attempt.outcome.clone().ok().flatten();
    state.fault = attempt.outcome.clone().err();
    state.loads += u64::from(fresh.is_some());
    let (id, priority) = (source.id(), source.spec.priority.unwrap_or_default());
    let index = fresh.map(Same).or(known);
    state.served =
        index.map(|index| Arc::new(Served { source: id, priority, index, access, interval }));
    Ok(attempt.again_in)
}

/// Templates often leave an empty string where nothing is meant.
fn given(field: &Option<String>) -> Option<String> {
    field.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
}

fn locate(snapshot: &Snapshot, source: &Parsed<CatalogSource>) -> Flow<(Location, Access)> {
    let (spec, namespace) = (&source.spec, source.home());
    let invalid = |message: &str| Err(Reason::SpecInvalidError.because(message).into());
    if let Some(fault) = &source.fault {
        return invalid(fault);
    }
    let fields = (given(&spec.image), given(&spec.address), given(&spec.config_map));
    let location = match (spec.source_type.as_str(), fields) {
        ("grpc", (Some(image), ..)) => Location::Image(image),
        ("grpc", (_, Some(address), _)) => Location::Server(address),
        ("grpc", _) => return invalid("spec.image: sourceType grpc needs an image or an address"),
        ("bundle", (Some(image), ..)) => Location::Bundle(image),
        ("bundle", _) => return invalid("spec.image: sourceType bundle needs a bundle's image"),
        ("helm", _) => match spec.helm.clone().unwrap_or_default().tidied() {
            Ok(charts) => Location::Charts(charts),
            Err(fault) => return invalid(&format!("spec.helm.{fault}")),
        },
        ("configmap" | "internal", (.., Some(name))) => {
            let id = kind::CONFIG_MAP.id(namespace, &name);
            let missing = || Reason::ConfigMapError.because(format!("{id} does not exist"));
            let data = typed("", snapshot.watch(&id)?.ok_or_else(missing)?.at("/data"));
            Location::ConfigMap(id, Arc::new(data.unwrap_or_default()))
        }
        ("configmap" | "internal", _) => {
            return invalid("spec.configMap: this sourceType needs the name of a ConfigMap");
        }
        (other, _) => {
            let message =
                format!("spec.sourceType: {other:?} is none of grpc, configmap, bundle and helm");
            return invalid(&message);
        }
    };
    let is_in_a_registry = match &location {
        Location::Charts(charts) => charts.repository.starts_with(OCI),
        other => matches!(other, Location::Image(_) | Location::Bundle(_)),
    };
    if spec.verify.is_some() && !is_in_a_registry {
        return invalid("spec.verify: only what is in a registry can be signed");
    }
    // Secrets are read only from the catalog's own namespace, so the controller's serve no tenant.
    // Nor does its AWS identity.
    let is_global = namespace == HOME_NAMESPACE;
    let names =
        spec.secrets.iter().chain(snapshot.options.pull_secrets.iter().filter(|_| is_global));
    let pull_secrets = gather(names.map(|name| {
        let id = kind::SECRET.id(namespace, name);
        let config = snapshot.watch(&id)?.map(|secret| docker_config(secret, &location));
        Ok((id, config))
    }))?;
    Ok((
        location,
        Access { pull_secrets, uses_aws_identity: is_global, signers: spec.verify.clone() },
    ))
}

/// For a repository of charts, a Secret may also have just a username and a password.
fn docker_config(secret: &Value, location: &Location) -> Vec<u8> {
    let field = |key: &str| BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok();
    let text =
        |key| Some(String::from_utf8(field(key)?).ok()?.trim_end_matches(['\r', '\n']).to_owned());
    let plain = || {
        let Location::Charts(charts) = location else { return None };
        let login = json!({"username": text("username")?, "password": text("password")?});
        Some(json!({"auths": {charts.repository.split('/').nth(2)?: login}}).to_string().into())
    };
    field(".dockerconfigjson").or_else(|| field(".dockercfg")).or_else(plain).unwrap_or_default()
}

fn interval(CatalogSource { spec, .. }: &CatalogSource) -> (Option<Duration>, Option<Problem>) {
    let poll = spec.update_strategy.as_ref().and_then(|strategy| strategy.registry_poll.as_ref());
    let is_server = given(&spec.image).is_none() && spec.address.is_some();
    match poll.and_then(|poll| poll.interval.as_deref()).map(parse_duration) {
        Some(Ok(interval)) => (Some(interval.max(SHORTEST_INTERVAL)), None),
        Some(Err(fault)) => {
            let message = format!("spec.updateStrategy.registryPoll.interval: {fault}; using 15m");
            (Some(FALLBACK_INTERVAL), Some(Reason::InvalidIntervalError.because(message)))
        }
        None if poll.is_some() || spec.source_type == "helm" => (Some(FALLBACK_INTERVAL), None),
        None => (is_server.then_some(SERVER_INTERVAL), None),
    }
}
