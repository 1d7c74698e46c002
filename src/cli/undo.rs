//! `keelson rollback --config`: puts back the config from before its last change.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::screen::{self, BAD, GOOD, Span};
use super::waiting::is_answered;
use super::{output, prompt};
use crate::admin;
use crate::api::ObjectId;
use crate::cluster::Api;
use crate::compare::changes;
use crate::json::Json;

pub async fn config(api: &Api, subscription: &Value, asks: bool, dry_run: bool) -> Result<()> {
    let id = ObjectId::of(subscription);
    ensure!(
        is_answered(subscription),
        "the controller has not seen the latest change to {id}; try again"
    );
    let previous = subscription.pointer("/status/previousConfig");
    let previous = previous.with_context(|| format!("no earlier config of {id} is kept"))?;
    let present = subscription.at("/spec/config");
    let lines = changes::field_diff("config", present, previous);
    let lines = lines
        .lines()
        .filter(|line| !line.ends_with(" config: {}"))
        .map(|line| Span(if line.starts_with('+') { GOOD } else { BAD }, line.into()));
    screen::section("Going back would remove (-) and set (+)", lines)?;
    if asks {
        prompt::confirm("Put the earlier config back?")?;
    }
    admin::amend(
        &api.rehearsing(dry_run),
        subscription,
        json!({"config": replacing(present, previous)}),
    )
    .await?;
    output::result("")?;
    output::done(
        format_args!("{id} has its earlier config again. If Git holds it, change it there too."),
        dry_run,
    )
}

/// The merge patch that turns `old` into `new`.
fn replacing(old: &Value, new: &Value) -> Value {
    let (Some(before), Some(after)) = (old.as_object(), new.as_object()) else {
        return new.clone();
    };
    let names = before.keys().chain(after.keys()).filter(|name| old[name] != new[name]);
    names.map(|name| (name, replacing(&old[name], &new[name]))).collect()
}
