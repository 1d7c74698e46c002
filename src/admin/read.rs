//! Reading as a user, who may lack permissions, in a cluster that may lack Keelson.

use std::sync::Arc;

use serde_json::Value;

use crate::api::{Error, ErrorKind, OwnResource, Parsed, Result, kind};
use crate::cluster::Api;

pub type Shared<K> = Arc<Parsed<K>>;

/// Visits the objects of a kind that every cluster with Keelson serves.
pub async fn each(
    api: &Api,
    kind: kind::Kind,
    scope: Option<&str>,
    selector: &str,
    visit: &mut (dyn FnMut(Value) + Send),
) -> Result<()> {
    match api.each(&kind.id(scope.unwrap_or_default(), ""), selector, visit).await {
        Err(error) if error.is_not_found() => Err(missing(
            "Keelson is not in this cluster; `keelson manifests` prints what installs it".into(),
        )),
        outcome => outcome,
    }
}

pub async fn list<K: OwnResource>(
    api: &Api,
    kind: kind::Kind,
    scope: Option<&str>,
    selector: &str,
) -> Result<Vec<Shared<K>>> {
    let mut all = Vec::new();
    each(api, kind, scope, selector, &mut |found| all.push(Arc::new(Parsed::read(found)))).await?;
    Ok(all)
}

/// Turns a missing permission into `None`, and a line in `gaps` that names it.
pub fn permitted<T>(result: Result<T>, gaps: &mut Vec<String>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_forbidden() => {
            gaps.push(error.message);
            Ok(None)
        }
        other => other.map(Some),
    }
}

pub fn missing(message: String) -> Error {
    ErrorKind::NotFound.because(message)
}

pub fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}
