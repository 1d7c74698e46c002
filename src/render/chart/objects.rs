//! The objects of a chart's revision. They are Helm's, but for the config and the mirrors.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Source, hooks};
use crate::api::{ObjectId, kind};
use crate::content::bundle::Bundle;
use crate::json::Json;
use crate::render::{Object, Part, Rendered, Site, config, deployment, shipped};

/// CRDs come first, and the rest in Helm's order.
pub fn objects(bundle: &Bundle, source: &Source, site: Site) -> Rendered {
    let (mut seen, mut warnings) = (BTreeSet::new(), source.warnings.clone());
    // Of two manifests for one object the later wins, as it would with kubectl.
    let mut all =
        Vec::from_iter(bundle.objects.iter().rev().filter(|it| hooks::is_used(it)).map(object));
    all.retain(|object| seen.insert((object.id.clone(), object.part)));
    all.reverse();

    let is_service = |it: &&mut Object| it.part == Part::Deployment && it.id.is_service_workload();
    let mut workloads = Vec::from_iter(all.iter_mut().filter(is_service).map(|it| it.clone()));
    workloads.iter_mut().for_each(|workload| config::apply(site.config, &mut workload.body));
    warnings.extend(config::patch(&site.config.patches, &mut workloads));
    warnings.extend(config::unused_data(site.config, &workloads));
    let maps = config::config_maps(site, &mut workloads);
    all.iter_mut().filter(is_service).zip(workloads).for_each(|(old, new)| *old = new);
    shipped::give_way(&mut all, &maps);
    let added = Vec::from_iter(maps.into_iter().filter(|map| all.iter().all(|it| it.id != map.id)));
    let first_workload = all.iter().position(|it| it.part == Part::Deployment).unwrap_or(0);
    all.splice(first_workload..first_workload, added);

    config::annotate_accounts(site.config, &mut all);
    warnings.extend(config::unknown_accounts(site.config, &all));
    for object in &mut all {
        deployment::finish(object, site);
        object.concealed = source.concealed.clone();
        object.is_of_chart = true;
    }
    all.sort_by_key(|object| object.part != Part::Crd);
    let found = source.looked_up.iter().filter(|(_, is_found)| **is_found);
    let found = found.map(|(name, _)| kind::SECRET.id(&source.namespace, name));
    Rendered {
        objects: all,
        skipped: Vec::new(),
        warnings,
        made_up: source.made_up.clone(),
        found_secrets: found.collect(),
    }
}

/// The hooks that `helm test` would run.
pub fn tests(bundle: &Bundle, source: &Source, site: Site) -> Vec<Object> {
    let tests =
        bundle.objects.iter().filter(|it| hooks::events(it).any(|it| it == hooks::Event::Test));
    let mut tests = Vec::from_iter(tests.map(object).filter(|it| it.part == Part::Hook));
    for test in &mut tests {
        deployment::finish(test, site);
        test.concealed = source.concealed.clone();
    }
    tests
}

fn object(manifest: &Value) -> Object {
    let (id, mut body) = (ObjectId::of(manifest), manifest.clone());
    // A schema or a custom resource may give null a meaning.
    drop_nulls(if id.is_custom() || id.is(kind::CRD) { &mut body["metadata"] } else { &mut body });
    for webhook in body.items_mut("/webhooks").iter_mut().filter(|_| id.is_webhook()) {
        // A placeholder, which would be put back over the real one.
        if webhook.text("/clientConfig/caBundle").len() < 16 {
            webhook.unset("/clientConfig/caBundle");
        }
    }
    let finalizers = body.unset("/metadata/finalizers");
    let mut object = shipped::appliable(id, body);
    finalizers.into_iter().for_each(|it| object.body.set("/metadata/finalizers", it));
    object.part = match &object.id {
        id if id.is(kind::CRD) => Part::Crd,
        _ if hooks::is_hook(manifest) => Part::Hook,
        id if id.is_service_workload() || id.is(kind::JOB) => Part::Deployment,
        _ => object.part,
    };
    object
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
