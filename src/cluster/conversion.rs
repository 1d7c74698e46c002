//! Asks a CRD's conversion webhook what its objects would lose in another storage version.
//!
//! The API server converts only to and from the version that it stores, so the webhook is called as
//! it would call it, through its proxy for Services. Nothing is written.

use serde_json::{Value, json};

use super::Api;
use super::api::within_time;
use crate::api::{Error, Result};
use crate::compare::crd::RoundTrip;
use crate::json::Json;
use crate::lifecycle::hazards::Harms;
use crate::lifecycle::stored_objects::at_version;

pub async fn check(api: &Api, live: &Value, trip: &RoundTrip, harms: &mut Harms) -> Result<()> {
    let mut token = None;
    loop {
        let (objects, next) = api.page(&at_version(live, &trip.from), "", token.clone()).await?;
        let mut back = there_and_back(api, live, trip, &objects).await;
        if back.is_err() {
            // This fails too if the webhook is down.
            api.page(&at_version(live, &trip.to), "", token).await?;
            back = there_and_back(api, live, trip, &objects).await;
        }
        match back {
            Ok(back) => (objects.iter().zip(&back))
                .for_each(|(object, back)| harms.add(object, &trip.check(object, back))),
            Err(error) => {
                harms.unchecked_webhook = Some(error.to_string());
                return Ok(());
            }
        }
        token = next;
        if token.is_none() {
            return Ok(());
        }
    }
}

async fn there_and_back(
    api: &Api,
    live: &Value,
    trip: &RoundTrip,
    objects: &[Value],
) -> Result<Vec<Value>> {
    if objects.is_empty() {
        return Ok(Vec::new());
    }
    let mut stored = convert(api, live, objects, &trip.to).await?;
    stored.iter_mut().for_each(|object| trip.store(object));
    convert(api, live, &stored, &trip.from).await
}

async fn convert(api: &Api, live: &Value, objects: &[Value], version: &str) -> Result<Vec<Value>> {
    let webhook = live.at("/spec/conversion/webhook");
    let what = format!("convert the objects of {}", live.text("/metadata/name"));
    let failed = |why: &dyn std::fmt::Display| Error::other(format!("cannot {what}: {why}"));
    let mut known = webhook.items("/conversionReviewVersions").iter().map(|it| it.text(""));
    let review = known.find(|it| ["v1", "v1beta1"].contains(it)).unwrap_or("v1");
    let body = json!({
        "apiVersion": format!("apiextensions.k8s.io/{review}"),
        "kind": "ConversionReview",
        "request": {
            "uid": live.at("/metadata/uid"),
            "desiredAPIVersion": at_version(live, version).api_version,
            "objects": objects,
        },
    });
    let path = proxy_path(webhook.at("/clientConfig/service"));
    let request = http::Request::post(path.ok_or_else(|| failed(&"it has no plain Service"))?)
        .header(http::header::CONTENT_TYPE, "application/json")
        .body(body.to_string().into_bytes())
        .map_err(|error| failed(&error))?;
    let text = within_time(&what, api.client().request_text(request)).await?;
    let mut answer: Value = serde_json::from_str(&text).map_err(|error| failed(&error))?;
    let converted = std::mem::take(answer.list_mut("/response/convertedObjects"));
    match answer.text("/response/result/status") {
        "Success" if converted.len() == objects.len() => Ok(converted),
        _ => Err(failed(&answer.text("/response/result/message"))),
    }
}

/// Kubernetes does not check a Service's name here, and Keelson's request must not be led elsewhere.
fn proxy_path(service: &Value) -> Option<String> {
    let [namespace, name, path] = ["/namespace", "/name", "/path"].map(|it| service.text(it));
    let is_plain = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
    };
    let segments = path.split('/').filter(|segment| !segment.is_empty());
    let port = service["port"].as_u64().unwrap_or(443);
    ([namespace, name].into_iter().chain(segments).all(is_plain))
        .then(|| format!("/api/v1/namespaces/{namespace}/services/https:{name}:{port}/proxy{path}"))
}
