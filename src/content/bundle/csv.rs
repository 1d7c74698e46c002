//! Finds things in a CSV, which may be of any shape.

use serde_json::Value;

/// Charts are rendered for this namespace, so that each use of it can be found.
pub const NAMESPACE_PLACEHOLDER: &str = "release-namespace-placeholder";
pub const DEPLOYMENTS: &str = "spec.install.spec.deployments";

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

/// The images in a container's `RELATED_IMAGE_` variables, each with the rest of that name.
pub fn operands(container: &Value) -> impl Iterator<Item = (&str, &str)> {
    items(&container["env"]).filter_map(|variable| {
        let name = text(&variable["name"]).strip_prefix("RELATED_IMAGE_")?;
        Some((variable["value"].as_str()?, name))
    })
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
