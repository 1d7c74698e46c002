//! Keeps a CatalogSource's image in step with the cluster's version of Kubernetes.

use serde_json::json;

use crate::api::{CatalogSource, Condition, Parsed, Reason, labels};
use crate::lifecycle::{Draft, Flow, Topic, Write};

/// Gives OLM's conditions for the template, if there is one.
pub fn follow(draft: &Draft, source: &Parsed<CatalogSource>) -> Flow<Vec<Condition>> {
    let template = source.annotation(labels::IMAGE_TEMPLATE).map(str::trim);
    let Some(mut image) = template.filter(|it| !it.is_empty()).map(String::from) else {
        return Ok(Vec::new());
    };
    draft.until([Topic::KUBE_VERSION]);
    let parts = draft
        .kube_version()
        .map(|it| [("major", it.major), ("minor", it.minor), ("patch", it.patch)]);
    for (part, number) in parts.into_iter().flatten() {
        image = image.replace(&format!("{{kube_{part}_version}}"), &number.to_string());
    }
    let is_resolved = !image.contains(['{', '}']);
    if is_resolved && source.spec.image.as_ref() != Some(&image) {
        draft.write([Write::patch_as_seen(source, json!({"spec": {"image": image}}))])?;
    }
    let (reason, message) = match is_resolved {
        true => (Reason::AllTemplatesResolved, "spec.image follows the template."),
        false => (
            Reason::UnableToResolve,
            "spec.image stays as it is. A template can have {kube_major_version}, \
             {kube_minor_version} and {kube_patch_version}.",
        ),
    };
    Ok(vec![
        Condition::new("TemplatesHaveResolved", is_resolved, reason, message),
        Condition::new("ResolvedImage", is_resolved, reason, &image),
    ])
}
