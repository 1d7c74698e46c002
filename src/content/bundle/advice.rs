//! Finds what leaves a bundle readable but will disappoint whoever installs it.

use std::collections::HashSet;

use super::csv::DEPLOYMENTS;
use super::manifests::{Manifest, Manifests, Part, is_crd};
use super::{items, kinds, names, slips, text};
use crate::content::document::{Fault, Location};
use crate::content::version::{self, Range};

pub fn give(manifests: &Manifests, faults: &mut Vec<Fault>) {
    faults.extend(manifests.objects.iter().filter_map(on_object));
    faults.extend(manifests.objects.iter().filter(|it| is_crd(&it.value)).filter_map(on_crd));
    faults.extend(manifests.objects.iter().chain(&manifests.csv).flat_map(slips::in_object));
    // Mending has left out the fields that it refused, so they would seem to be missing too.
    let is_whole =
        |csv: &&Manifest| !faults.iter().any(|f| f.is_fatal() && csv.place.holds(&f.place));
    if let Some(csv) = manifests.csv.as_ref().filter(is_whole) {
        faults.extend(broken_rules(csv));
        faults.extend(doubts(csv));
        faults.extend(slips::versions_for_names(csv));
        faults.extend(slips::unlisted_images(csv));
        if !manifests.is_partial {
            faults.extend(slips::unknown_accounts(csv, &manifests.objects));
        }
    }
}

fn on_object(Manifest { value, place }: &Manifest) -> Option<Fault> {
    let (api_version, kind) = (text(&value["apiVersion"]), text(&value["kind"]));
    let name = text(&value["metadata"]["name"]);
    if kinds::lookup(kinds::group_of(api_version), kind).is_none() {
        return Some(place.at(".kind").warning(format!(
            "{kind} {name} ({api_version}) is not a kind that a bundle may ship, and is never applied"
        )));
    }
    (kind == "PriorityClass" && value["globalDefault"] == true).then(|| {
        place.at(".globalDefault").invalid(format!(
            "PriorityClass {name} would become the default of every pod in the cluster; remove \
             globalDefault"
        ))
    })
}

/// What the API server would refuse.
fn on_crd(crd: &Manifest) -> Option<Fault> {
    let (name, api_version) = (crd.get("metadata.name"), crd.get("apiVersion"));
    let (versions, scope) = (crd.get("spec.versions"), crd.get("spec.scope"));
    let full_name =
        format!("{}.{}", crd.get("spec.names.plural").text(), crd.get("spec.group").text());
    let (mut seen, each) = (HashSet::new(), || crd.get("spec.versions").items());
    // Catalogs still list such bundles, for the sake of their upgrade paths.
    if api_version.text() != "apiextensions.k8s.io/v1" {
        return Some(api_version.place.warning(format!(
            "CRD {} is {}, which Kubernetes 1.22 removed, so this bundle cannot be installed; \
             convert it to apiextensions.k8s.io/v1",
            name.text(),
            api_version.text()
        )));
    }
    let (place, problem) = if let Some(twin) = each().find(|it| !seen.insert(it.get("name").text()))
    {
        (twin.place.clone(), format!("lists version {} twice; keep one", twin.get("name").text()))
    } else if each().filter(|it| it.value["storage"] == true).count() != 1 {
        (versions.place, "must have exactly one version with storage: true".into())
    } else if let Some(bare) = each().find(|it| !it.get("schema.openAPIV3Schema").value.is_object())
    {
        (bare.place.clone(), format!("has no schema for version {}", bare.get("name").text()))
    } else if !["Namespaced", "Cluster"].contains(&scope.text()) {
        (scope.place, "must have the scope Namespaced or Cluster".into())
    } else if name.text() != full_name {
        (name.place.clone(), "must be named after its spec.names.plural and spec.group".into())
    } else {
        return None;
    };
    Some(place.invalid(format!("CRD {} {problem}", name.text())))
}

fn broken_rules(csv: &Manifest) -> Vec<Fault> {
    let (strategy, mut rules) = (csv.get("spec.install.strategy"), Vec::new());
    if strategy.text() != "deployment" {
        rules.push(strategy.place.invalid("spec.install.strategy must be \"deployment\""));
    }
    for (position, deployment) in csv.get(DEPLOYMENTS).items().enumerate() {
        let missing = |path| {
            let message = format!("{DEPLOYMENTS}[{position}].{path} is missing");
            deployment.get(path).place.invalid(message)
        };
        if deployment.get("name").text().is_empty() {
            rules.push(missing("name"));
        }
        if deployment.get("spec.template.spec.containers").items().next().is_none() {
            rules.push(missing("spec.template.spec.containers"));
        }
    }
    let required = csv.get("spec.customresourcedefinitions.required").items();
    for name in required.map(|crd| crd.get("name")).filter(|name| !name.text().contains('.')) {
        let message = format!("the required CRD {:?} must be named PLURAL.GROUP", name.text());
        rules.push(name.place.invalid(message));
    }
    let annotations = csv.get("metadata.annotations");
    for key in annotations.value.as_object().into_iter().flat_map(|all| all.keys()) {
        if key != "olm.skipRange" && key.eq_ignore_ascii_case("olm.skipRange") {
            let message = format!("the annotation {key} means nothing; write olm.skipRange");
            rules.push(annotations.key(key).place.invalid(message));
        }
    }
    let replaces = csv.get("spec.replaces");
    if replaces.value == csv.get("metadata.name").value {
        let message = "spec.replaces names this CSV itself; name the version before it";
        rules.push(replaces.place.invalid(message));
    }
    rules
}

fn refused_by_kubernetes(deployment: Part<'_>) -> Vec<Fault> {
    let name = deployment.get("name").text();
    let labels = deployment.get("spec.template.metadata.labels").value;
    let selector = deployment.get("spec.selector.matchLabels");
    let selected = selector.value.as_object().into_iter().flatten();
    let unmatched = selected.filter(|(key, value)| labels[key] != **value).map(|(key, _)| {
        selector.key(key).place.invalid(format!(
            "Deployment {name} selects the label {key} with a value that its pod template lacks"
        ))
    });
    let containers = deployment.get("spec.template.spec.containers").items();
    let blank = containers.filter(|container| container.get("image").text().is_empty());
    let blank = blank.map(|container| {
        let own = container.get("name").text();
        let message = format!("container {own} of Deployment {name} has no image");
        container.get("image").place.invalid(message)
    });
    unmatched.chain(blank).collect()
}

/// Files that count only inside `metadata/`, and are easily left beside it.
pub const MISPLACED: [&str; 2] = ["dependencies.yaml", "properties.yaml"];

pub fn on_misplaced(files: &super::Files) -> impl Iterator<Item = Fault> {
    let found = MISPLACED.into_iter().filter(|name| files.contains_key(*name));
    let message = "this file is not read here; move it into metadata/";
    found.map(move |name| Location::file(name).warning(message))
}

fn doubts(csv: &Manifest) -> Vec<Fault> {
    let (modes, mut doubts) = (csv.get("spec.installModes"), Vec::new());
    if !items(modes.value).any(|mode| mode["supported"] == true) {
        let message = "spec.installModes supports no mode, so no OperatorGroup fits";
        doubts.push(modes.place.invalid(message));
    }
    let known = ["OwnNamespace", "SingleNamespace", "MultiNamespace", "AllNamespaces"];
    let named = modes.items().map(|mode| mode.get("type"));
    for mode in named.filter(|mode| !known.contains(&mode.text())) {
        let message =
            format!("spec.installModes: {:?} is none of {}", mode.text(), known.join(", "));
        doubts.push(mode.place.warning(message));
    }
    doubts.extend(csv.get(DEPLOYMENTS).items().flat_map(refused_by_kubernetes));
    let range = csv.get("metadata.annotations").key("olm.skipRange");
    if let (false, Err(error)) = (range.text().is_empty(), Range::parse_olm(range.text())) {
        doubts.push(range.place.warning(format!("annotation olm.skipRange is ignored: {error}")));
    }
    let minimum = csv.get("spec.minKubeVersion");
    if !minimum.text().is_empty() && version::parse_kubernetes(minimum.text()).is_none() {
        let message =
            format!("spec.minKubeVersion {} is ignored; write it as 1.30.0", minimum.value);
        doubts.push(minimum.place.warning(message));
    }
    let pods = csv.get(DEPLOYMENTS).items().map(|deployment| deployment.get("spec.template.spec"));
    let lists = pods.flat_map(|pod| [pod.get("containers"), pod.get("initContainers")]);
    let holders = lists.chain([csv.get("spec.relatedImages")]).flat_map(Part::items);
    for image in holders.map(|holder| holder.get("image")) {
        if !image.text().is_empty() && !names::is_image(image.text()) {
            let message =
                format!("{:?} is not an image reference, so catalogs do not list it", image.text());
            doubts.push(image.place.warning(message));
        }
    }
    doubts
}
