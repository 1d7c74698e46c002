//! A chart's hooks: objects that are made before or after a move, as their annotations say.

use std::borrow::Borrow;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::api::labels;
use crate::json::Json;
use crate::render::{Object, Part};

const WEIGHT: &str = "helm.sh/hook-weight";
const DELETE_POLICY: &str = "helm.sh/hook-delete-policy";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    PreDelete,
    PostDelete,
    #[serde(alias = "test-success")]
    Test,
}

impl Event {
    /// Those before and after a move.
    pub fn around(has_start: bool, is_rollback: bool) -> [Self; 2] {
        match (has_start, is_rollback) {
            (_, true) => [Self::PreRollback, Self::PostRollback],
            (true, _) => [Self::PreUpgrade, Self::PostUpgrade],
            (false, _) => [Self::PreInstall, Self::PostInstall],
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

fn words(manifest: &Value, annotation: &str) -> impl Iterator<Item = String> {
    let list = manifest["metadata"]["annotations"][annotation].text("");
    list.split(',').map(|word| word.trim().to_lowercase())
}

pub fn is_hook(manifest: &Value) -> bool {
    manifest["metadata"]["annotations"].get(labels::HELM_HOOK).is_some()
}

pub fn events(manifest: &Value) -> impl Iterator<Item = Event> {
    words(manifest, labels::HELM_HOOK).filter_map(|word| serde_json::from_value(word.into()).ok())
}

/// False for a chart's tests, and for hooks that Helm no longer knows.
pub fn is_used(manifest: &Value) -> bool {
    !is_hook(manifest) || events(manifest).any(|event| event != Event::Test)
}

pub fn weight(hook: &Object) -> i64 {
    hook.body["metadata"]["annotations"][WEIGHT].text("").parse().unwrap_or(0)
}

/// The hooks for `event` among `objects`, in the order in which they run.
pub fn of<T: Borrow<Object>>(objects: &[T], event: Event) -> Vec<&T> {
    let is_due = |it: &Object| it.part == Part::Hook && events(&it.body).any(|its| its == event);
    let mut hooks = Vec::from_iter(objects.iter().filter(|it| is_due((*it).borrow())));
    hooks.sort_by_key(|it| (weight((*it).borrow()), &(*it).borrow().id.name));
    hooks
}

/// Whether `hook` is to be deleted once it has ended so.
pub fn is_deleted_after(hook: &Value, has_failed: bool) -> bool {
    let policy = if has_failed { "hook-failed" } else { "hook-succeeded" };
    words(hook, DELETE_POLICY).any(|word| word == policy)
}
