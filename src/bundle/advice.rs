//! Finds what leaves a bundle readable but will disappoint whoever installs it.

use serde_json::Value;

use super::manifests::{Manifest, Manifests, is_crd};
use super::{items, kinds, names, text};
use crate::document::{Fault, Place};
use crate::version::{self, Range};

pub fn give(manifests: &Manifests, faults: &mut Vec<Fault>) {
    faults.extend(manifests.objects.iter().filter_map(on_object));
    // Mending has left out the fields that it refused, so they would seem to be missing too.
    let is_whole = |csv: &&Manifest| !faults.iter().any(|f| f.is_fatal() && f.place == csv.place);
    if let Some(csv) = manifests.csv.as_ref().filter(is_whole) {
        faults.extend(broken_rules(&csv.value).into_iter().map(|rule| csv.place.invalid(rule)));
        faults.extend(doubts(&csv.value).into_iter().map(|doubt| csv.place.warning(doubt)));
    }
}

fn on_object(Manifest { value, place }: &Manifest) -> Option<Fault> {
    let (api_version, kind) = (text(&value["apiVersion"]), text(&value["kind"]));
    let name = text(&value["metadata"]["name"]);
    if kinds::lookup(kinds::group_of(api_version), kind).is_none() {
        return Some(place.warning(format!(
            "{kind} {name} ({api_version}) is not a kind that a bundle may ship, and is never applied"
        )));
    }
    (is_crd(value) && api_version != "apiextensions.k8s.io/v1").then(|| {
        place.warning(format!(
            "CRD {name} is {api_version}, which Kubernetes 1.22 removed, so this bundle cannot be \
             installed; convert it to apiextensions.k8s.io/v1"
        ))
    })
}

fn broken_rules(csv: &Value) -> Vec<String> {
    let (spec, mut rules) = (&csv["spec"], Vec::new());
    if spec["install"]["strategy"] != "deployment" {
        rules.push("spec.install.strategy must be \"deployment\"".to_owned());
    }
    for (position, deployment) in items(&spec["install"]["spec"]["deployments"]).enumerate() {
        let path = format!("spec.install.spec.deployments[{position}]");
        if text(&deployment["name"]).is_empty() {
            rules.push(format!("{path}.name is missing"));
        }
        if items(&deployment["spec"]["template"]["spec"]["containers"]).next().is_none() {
            rules.push(format!("{path}.spec.template.spec.containers is missing"));
        }
    }
    for crd in items(&spec["customresourcedefinitions"]["required"]) {
        let name = text(&crd["name"]);
        if !name.contains('.') {
            rules.push(format!("the required CRD {name:?} must be named PLURAL.GROUP"));
        }
    }
    if spec["replaces"] == csv["metadata"]["name"] {
        rules.push("spec.replaces names this CSV itself; name the version before it".to_owned());
    }
    rules
}

fn refused_by_kubernetes(deployment: &Value) -> Vec<String> {
    let (name, spec) = (text(&deployment["name"]), &deployment["spec"]);
    let labels = &spec["template"]["metadata"]["labels"];
    let selected = spec["selector"]["matchLabels"].as_object().into_iter().flatten();
    let unmatched = selected.filter(|(key, value)| labels[key] != **value).map(|(key, _)| {
        format!(
            "Deployment {name} selects the label {key} with a value that its pod template lacks"
        )
    });
    let blank = items(&spec["template"]["spec"]["containers"])
        .filter(|container| text(&container["image"]).is_empty());
    let blank = blank.map(|container| {
        format!("container {} of Deployment {name} has no image", text(&container["name"]))
    });
    unmatched.chain(blank).collect()
}

/// Files that count only inside `metadata/`, and are easily left beside it.
pub const MISPLACED: [&str; 2] = ["dependencies.yaml", "properties.yaml"];

pub fn on_misplaced(files: &super::Files) -> impl Iterator<Item = Fault> {
    let found = MISPLACED.into_iter().filter(|name| files.contains_key(*name));
    found
        .map(|name| Place::file(name).warning("this file is not read here; move it into metadata/"))
}

fn doubts(csv: &Value) -> Vec<String> {
    let (spec, mut doubts) = (&csv["spec"], Vec::new());
    if !items(&spec["installModes"]).any(|mode| mode["supported"] == true) {
        doubts.push("spec.installModes supports no mode, so no OperatorGroup fits".to_owned());
    }
    let modes = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];
    let named = items(&spec["installModes"]).map(|mode| text(&mode["type"]));
    for mode in named.filter(|mode| !modes.contains(mode)) {
        doubts.push(format!("spec.installModes: {mode:?} is none of {}", modes.join(", ")));
    }
    doubts.extend(items(&spec["install"]["spec"]["deployments"]).flat_map(refused_by_kubernetes));
    let range = text(&csv["metadata"]["annotations"]["olm.skipRange"]);
    if let (false, Err(error)) = (range.is_empty(), Range::parse_olm(range)) {
        doubts.push(format!("annotation olm.skipRange is ignored: {error}"));
    }
    let minimum = text(&spec["minKubeVersion"]);
    if !minimum.is_empty() && version::parse_kubernetes(minimum).is_none() {
        doubts.push(format!("spec.minKubeVersion {minimum:?} is ignored; write it as 1.30.0"));
    }
    for (image, _) in images(csv).filter(|(image, _)| !image.is_empty() && !names::is_image(image))
    {
        doubts.push(format!("{image:?} is not an image reference, so catalogs do not list it"));
    }
    doubts
}

/// The related images with their names, then the images of the CSV's containers.
pub fn images(csv: &Value) -> impl Iterator<Item = (&str, &str)> {
    let related = items(&csv["spec"]["relatedImages"]);
    related
        .map(|related| (text(&related["image"]), text(&related["name"])))
        .chain(containers(csv).map(|container| (text(&container["image"]), "")))
}

pub fn containers(csv: &Value) -> impl Iterator<Item = &Value> {
    items(&csv["spec"]["install"]["spec"]["deployments"]).flat_map(|deployment| {
        let pod = &deployment["spec"]["template"]["spec"];
        items(&pod["containers"]).chain(items(&pod["initContainers"]))
    })
}
