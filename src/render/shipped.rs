//! The objects that a bundle ships beside its CSV.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{Object, ObjectId, Part, Rendered, crd, kind, namespace_of};
use crate::api::Csv;
use crate::content::bundle::{Bundle, kinds};
use crate::content::property::Gvk;
use crate::json::Json;

pub fn objects(
    bundle: &Bundle,
    csv: &Csv,
    serves: &dyn Fn(&Gvk) -> bool,
) -> Result<Rendered, String> {
    let namespace = namespace_of(csv);
    let mut rendered = Rendered::default();
    // Of two manifests for one object the later wins, as it would with kubectl.
    let mut objects = BTreeMap::new();
    for manifest in &bundle.objects {
        let written = ObjectId::of(manifest);
        let (group, version) = written.group_and_version();
        let gvk = Gvk { group: group.into(), version: version.into(), kind: written.kind.clone() };
        let known = kinds::lookup(group, &written.kind);
        let skip = match &known {
            None => Some("a bundle may not ship this kind"),
            Some(known) if known.add_on && !serves(&gvk) => Some("the cluster does not serve it"),
            Some(_) => None,
        };
        if let Some(why) = skip {
            let (name, api) = (&written.name, &written.api_version);
            rendered.warnings.push(format!("{} {name} ({api}) is skipped: {why}.", written.kind));
            rendered.skipped.push(written);
            continue;
        }
        if written.kind == kind::CRD.1 {
            crd::check(manifest)?;
        }
        let namespaced = known.as_ref().is_some_and(|known| known.namespaced);
        let mut id = written.sibling(if namespaced { &namespace } else { "" }, &written.name);
        // The beta versions of these built-in kinds are gone, and had the same fields.
        if known.is_some_and(|known| !known.add_on) && !group.is_empty() {
            id.api_version = format!("{group}/v1");
        }
        objects.insert(id.clone(), prepare(id, manifest.clone(), &namespace));
    }
    rendered.objects = objects.into_values().collect();
    let strays = stray_subjects(&rendered.objects, csv, &namespace);
    rendered.warnings.extend(strays);
    Ok(rendered)
}

/// An object must have one source, or the two would overwrite each other without end. What is
/// generated takes the place of what is shipped, but the config only adds to a shipped ConfigMap.
pub fn give_way(shipped: &mut Vec<Object>, generated: &[Object]) {
    shipped.retain_mut(|object| match generated.iter().find(|other| other.id == object.id) {
        Some(config) if config.part == Part::Config => {
            let data = config.body["data"].as_object().cloned().unwrap_or_default();
            object.body.map_mut("/data").extend(data);
            true
        }
        other => other.is_none(),
    });
}

fn prepare(id: ObjectId, mut body: Value, namespace: &str) -> Object {
    for subject in body.items_mut("/subjects") {
        if subject.text("/kind") == "ServiceAccount" && subject.text("/namespace").is_empty() {
            subject.set("/namespace", namespace);
        }
    }
    appliable(id, body)
}

/// The manifest in a form that can be applied, and in which drift can be found.
pub fn appliable(id: ObjectId, mut body: Value) -> Object {
    let part = match &id {
        id if id.is(kind::CRD) => Part::Crd,
        id if id.is(kind::SERVICE_ACCOUNT) => Part::Account,
        _ => Part::Shipped,
    };
    if part == Part::Crd {
        crd::tidy(&mut body);
    }
    if id.is(kind::CLUSTER_ROLE) && body.get("aggregationRule").is_some() {
        // Kubernetes fills these in, and would be fought over them.
        body.unset("/rules");
    }
    if id.is(kind::SECRET)
        && let Some(Value::Object(plain)) = body.unset("/stringData")
    {
        // As `data`, a change by someone else can be seen.
        for (key, value) in plain {
            let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
            body.map_mut("/data").insert(key, BASE64_STANDARD.encode(text).into());
        }
    }
    Object::new(id, part, body)
}

/// Warnings for bindings that name one of the operator's accounts in the author's namespace.
fn stray_subjects(objects: &[Object], csv: &Csv, namespace: &str) -> Vec<String> {
    let install = &csv.spec.install.spec;
    let permitted = install.permissions.iter().chain(&install.cluster_permissions);
    let running = install.deployments.iter();
    let shipped = objects.iter().filter(|object| object.part == Part::Account);
    let accounts: Vec<&str> = (permitted.map(|p| p.service_account_name.as_str()))
        .chain(running.map(|d| d.spec.text("/template/spec/serviceAccountName")))
        .chain(shipped.map(|account| account.id.name.as_str()))
        .collect();
    let mut warnings = Vec::new();
    for binding in objects {
        for subject in binding.body.items("/subjects") {
            let (name, elsewhere) = (subject.text("/name"), subject.text("/namespace"));
            let is_account = subject.text("/kind") == "ServiceAccount";
            if is_account && elsewhere != namespace && accounts.contains(&name) {
                warnings.push(format!(
                    "{} names ServiceAccount {name} in namespace {elsewhere}, so the one in \
                     {namespace} does not get its permissions. Install in {elsewhere}, or add a \
                     binding of your own.",
                    binding.id
                ));
            }
        }
    }
    warnings
}
