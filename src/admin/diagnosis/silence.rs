//! Whether the controller has stopped reporting. At rest it writes nothing, so age tells nothing.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::admin::Installed;
use crate::api::{HOME_NAMESPACE, Health, kind, labels};
use crate::cluster::Api;
use crate::json::Json;

/// A controller that runs reports far sooner.
const LAG: SignedDuration = SignedDuration::from_secs(15);

/// A warning if the controller has no pod, or has missed that one of `operators` has none.
/// What the caller may not read is taken to be in order.
pub async fn silence(api: &Api, scope: Option<&str>, operators: &[Installed]) -> Option<String> {
    let own = api.get(&kind::DEPLOYMENT.id(HOME_NAMESPACE, "keelson")).await.ok().flatten();
    let mut is_silent = own.is_some_and(|it| it["status"]["availableReplicas"].is_null());
    let mut compare = |deployment: Value| {
        let owner = deployment.at("/metadata/labels")[labels::OWNER].as_str();
        let is_its = |it: &&Installed| {
            it.namespace == deployment.text("/metadata/namespace") && it.csv.as_deref() == owner
        };
        is_silent |= is_down(&deployment)
            && operators.iter().filter(is_its).any(|it| it.health == Health::Healthy);
    };
    if !operators.is_empty() {
        drop(
            api.each(
                &kind::DEPLOYMENT.id(scope.unwrap_or_default(), ""),
                labels::OWNER,
                &mut compare,
            )
            .await,
        );
    }
    is_silent.then(|| format!(
        "The controller is not reporting, so what is shown may be out of date. See: kubectl -n {HOME_NAMESPACE} get pods"
    ))
}

fn is_down(deployment: &Value) -> bool {
    let mut conditions = deployment.items("/status/conditions").iter();
    let fault = conditions.find(|it| it["type"] == "Available" && it["status"] == "False");
    let since = fault.and_then(|it| it.text("/lastTransitionTime").parse().ok());
    deployment["status"]["availableReplicas"].is_null()
        && since.is_some_and(|since| Timestamp::now().duration_since(since) > LAG)
}
