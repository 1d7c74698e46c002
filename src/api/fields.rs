//! Types of fields that several kinds have.

use std::borrow::Cow;
use std::time::Duration;

pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

/// The schema of a Kubernetes type inside one of ours. Left open, it keeps the CRDs small and
/// prunes no field of a newer Kubernetes.
pub(super) struct Embedded;

impl JsonSchema for Embedded {
    fn schema_name() -> Cow<'static, str> {
        "Embedded".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

/// As [`parse_duration`], for what zero turns off.
pub fn parse_period(text: &str) -> Result<Duration, String> {
    let signed = text.trim().parse::<jiff::SignedDuration>();
    match text.trim() == "0" || signed.is_ok_and(|it| it.is_zero()) {
        true => Ok(Duration::ZERO),
        false => parse_duration(text),
    }
}

/// Reads a positive duration as Go writes it, such as `90s` or `1h30m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let signed = text.trim().parse::<jiff::SignedDuration>().ok();
    signed
        .and_then(|signed| Duration::try_from(signed).ok())
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| format!("{text:?} is not a duration such as 90s, 10m or 1h30m"))
}
