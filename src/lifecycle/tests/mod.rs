//! Tests of the decisions, a module for each.

mod needs;
mod policy;
mod record;
mod simulator;
mod stored_formats;
mod stories;

use semver::Version;
use serde_json::{Value, json};

use super::*;
use crate::api::{Subscription, Time};
use crate::content::bundle::Bundle;
use crate::json::Json;

fn version(text: &str) -> Version {
    text.parse().unwrap()
}

fn now() -> Time {
    Time(jiff::Timestamp::UNIX_EPOCH)
}

fn try_policy(mut spec: Value) -> Result<Policy, String> {
    for (field, value) in [("/name", "app"), ("/source", "main"), ("/sourceNamespace", "olm")] {
        spec.set(field, value);
    }
    Policy::of(&Subscription::new("app", serde_json::from_value(spec).unwrap()))
}

fn policy(spec: Value) -> Policy {
    try_policy(spec).unwrap()
}

/// The target of a plan for this version.
fn target(text: &str) -> Target {
    let outline = Bundle {
        package: "app".into(),
        name: format!("app.v{text}"),
        version: version(text),
        channels: Vec::new(),
        default_channel: None,
        csv: json!({}),
        objects: Vec::new(),
        properties: Vec::new(),
    };
    let revision = json!({"outline": outline, "content": text, "claims": [], "since": now()});
    let plan = format!("install-{text}");
    let target = json!({"revision": revision, "plan": plan, "rollback": false, "after": [], "stalled": false});
    serde_json::from_value(target).unwrap()
}

impl Record {
    fn go(&mut self, transition: Transition) {
        *self = self.after(transition, &now());
    }
}

/// A record in which these versions have been healthy, one after another.
fn after(versions: &[&str]) -> Record {
    let mut record = Record::default();
    for text in versions {
        record.go(Transition::Join(target(text).into()));
        record.go(Transition::Arrive(Default::default()));
    }
    record
}
