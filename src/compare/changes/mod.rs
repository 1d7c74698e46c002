//! What differs between the objects of two revisions, for the admin who has to approve it.

mod diff;
mod fields;
mod grants;
mod pods;
mod status;
#[cfg(test)]
mod tests;
mod webhooks;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use semver::Version;
use serde_json::Value;

pub use self::diff::{CUT_OFF, field_diff, write_diff, write_whole_diff};
pub use self::fields::differing_fields;
pub use self::grants::{permission_details, permissions};
pub use self::status::{cap, describe};
use crate::api::{Change, ObjectId, PackageMove, Verb, kind, labels};
use crate::compare;
use crate::concealed::Concealed;
use crate::json::Json;
use crate::render::chart::data;
use crate::render::chart::hooks::{self, Event};
use crate::render::pod::POD;
use crate::render::{CONDITION_VARIABLE, Object, Part, containers};
use crate::wording::some_of;

const MAX_LINES: usize = 100;
const MAX_LINE_CHARS: usize = 300;

/// Fields that the API server lets nobody change.
const IMMUTABLE: [(kind::Kind, &str); 4] = [
    (kind::DEPLOYMENT, "/spec/selector"),
    (kind::SERVICE, "/spec/clusterIP"),
    (kind::ROLE_BINDING, "/roleRef"),
    (kind::CLUSTER_ROLE_BINDING, "/roleRef"),
];

fn lines(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

/// Bounds a list for a status.
pub fn capped(mut lines: Vec<String>) -> Vec<String> {
    if let Some(more) = lines.len().checked_sub(MAX_LINES).filter(|more| *more > 0) {
        lines.truncate(MAX_LINES);
        lines.push(format!("… and {more} more"));
    }
    lines.iter().map(|line| shorten(line)).collect()
}

fn shorten(line: &str) -> String {
    let plain = line.replace(char::is_control, " ");
    match plain.char_indices().nth(MAX_LINE_CHARS) {
        Some((end, _)) => format!("{}…", &plain[..end]),
        None => plain,
    }
}

/// One package's move, in a phrase.
pub fn headline(package: &str, from: Option<&Version>, to: &Version) -> String {
    PackageMove::new(package, from, to).change().to_string()
}

/// An object whose fate depends on what the cluster has, not only on the two revisions.
#[derive(Clone)]
pub struct Existing {
    pub id: ObjectId,
    /// If not, it is written over.
    pub stays: bool,
    pub detail: String,
}

impl Existing {
    pub fn dropped(id: &ObjectId, why_it_stays: &str) -> Self {
        let detail = format!("no longer shipped, and stays as {why_it_stays}");
        Self { id: id.clone(), stays: true, detail }
    }

    pub fn line(&self) -> String {
        self.change().to_string()
    }

    fn change(&self) -> Change {
        let verb = if self.stays { Verb::Keep } else { Verb::Change };
        change(verb, &self.id, Some(self.detail.clone()))
    }
}

fn change(verb: Verb, id: &ObjectId, detail: Option<String>) -> Change {
    Change { verb, kind: Some(id.kind.clone()), name: id.name.clone(), detail }
}

/// `objects` without those that are `existing`, which have lines of their own.
pub fn without<'a>(objects: &'a [Object], existing: &[Existing]) -> Cow<'a, [Object]> {
    if existing.is_empty() {
        return objects.into();
    }
    let moves = |object: &&Object| existing.iter().all(|it| it.id != object.id);
    objects.iter().filter(moves).cloned().collect()
}

/// An object before and after.
struct Pair<'a> {
    id: &'a ObjectId,
    part: Part,
    old: Option<&'a Value>,
    new: Option<&'a Value>,
    concealed: Vec<&'a Concealed>,
    is_of_chart: bool,
}

/// Pairs the objects that are worth a line. Generated roles show as permissions instead.
fn pairs<'a>(old: &'a [Object], new: &'a [Object]) -> Vec<Pair<'a>> {
    let listed = |objects: &'a [Object]| -> BTreeMap<_, _> {
        let derived = [Part::Grant, Part::Aggregated, Part::Condition, Part::Certificate];
        let shown = objects.iter().filter(|object| !derived.contains(&object.part));
        // An object is the same through another version of its API.
        let key = |id: &'a ObjectId| (id.group_and_version().0, &id.kind, &id.namespace, &id.name);
        shown.map(|object| ((key(&object.id), object.part == Part::Hook), object)).collect()
    };
    let (old, new) = (listed(old), listed(new));
    let keys = BTreeSet::from_iter(old.keys().chain(new.keys()));
    let mut pairs = Vec::from_iter(keys.into_iter().filter_map(|key| {
        let (old, new) = (old.get(key).copied(), new.get(key).copied());
        let Object { id, part, is_of_chart, .. } = new.or(old)?;
        let concealed = Vec::from_iter(old.iter().chain(&new).map(|object| &object.concealed));
        let [old, new] = [old, new].map(|object| Some(&object?.body));
        (old != new).then_some(Pair {
            id,
            part: *part,
            old,
            new,
            concealed,
            is_of_chart: *is_of_chart,
        })
    }));
    pairs.sort_by_key(|pair| pair.id);
    pairs
}

/// A line for each hook that runs at `events`, and for each new or changed one that runs at an uninstall.
pub fn hooks(old: &[Object], new: &[Object], events: &[Event]) -> Vec<Change> {
    let mut changes = Vec::new();
    for event in events.iter().chain(&[Event::PreDelete, Event::PostDelete]) {
        let is_news = |hook: &&Object| events.contains(event) || !old.contains(hook);
        for hook in hooks::of(new, *event).into_iter().filter(is_news) {
            let images = containers(&hook.body).map(|it| format!(", image {}", it.text("/image")));
            let later = if events.contains(event) { "" } else { ", only at an uninstall" };
            let images = hook.concealed.hide_in(&String::from_iter(images));
            let detail = format!("{event} hook of weight {}{later}{images}", hooks::weight(hook));
            changes.push(change(Verb::Run, &hook.id, Some(detail)));
        }
    }
    changes
}

pub fn objects(old: &[Object], new: &[Object]) -> Vec<String> {
    lines(&object_changes(old, new))
}

fn object_changes(old: &[Object], new: &[Object]) -> Vec<Change> {
    let mut changes = Vec::new();
    let has_data = old.iter().chain(new).any(|it| it.is_of_chart && data::may_be_locked(&it.id));
    let pairs = pairs(old, new).into_iter().filter(|pair| pair.part != Part::Hook);
    for Pair { id, old, new, concealed, is_of_chart, .. } in pairs {
        let (verb, details) = match (old, new) {
            (None, Some(new)) => (
                Verb::Add,
                containers(new).map(|c| format!("image {}", c.text("/image"))).collect(),
            ),
            (Some(_), None) if id.is(kind::CRD) => {
                (Verb::Keep, vec!["no longer shipped; its objects stay".into()])
            }
            (Some(old), None) if id.is_storage() || (is_of_chart && is_kept(old)) => {
                (Verb::Keep, vec!["no longer shipped, and never deleted".into()])
            }
            (Some(_), None) if has_data && is_of_chart && id.is(kind::SECRET) => {
                (Verb::Keep, vec!["no longer shipped, and may unlock data".into()])
            }
            (Some(old), Some(new)) if id.is(kind::CRD) => {
                (Verb::Change, compare::crd::changes(old, new))
            }
            (Some(old), Some(new)) if id.is(kind::SERVICE_ACCOUNT) => {
                (Verb::Change, annotation_changes(old, new))
            }
            (Some(old), Some(new)) => {
                let frozen = IMMUTABLE
                    .iter()
                    .find(|(kind, path)| id.is(*kind) && old.at(path) != new.at(path));
                let mut details = container_changes(old, new);
                details.extend(other_pod_changes(old, new).filter(|_| !details.is_empty()));
                let field = frozen.map(|(_, path)| path.trim_start_matches('/').replace('/', "."));
                details.splice(..0, field.map(|field| format!("{field} cannot change in place")));
                (if frozen.is_some() { Verb::Replace } else { Verb::Change }, details)
            }
            _ => (Verb::Remove, Vec::new()),
        };
        let fields = old.zip(new).filter(|_| details.is_empty() && !id.is(kind::CRD));
        let fields = fields.map(|(old, new)| some_of(fields_of_note(old, new), 5));
        let details = Vec::from_iter(details.into_iter().chain(fields));
        if details.is_empty() {
            changes.push(change(verb, id, None));
        }
        let shown = |detail| concealed.iter().fold(detail, |text: String, it| it.hide_in(&text));
        changes.extend(details.into_iter().map(|detail| change(verb, id, Some(shown(detail)))));
    }
    changes
}

fn fields_of_note(old: &Value, new: &Value) -> Vec<String> {
    let mut fields = differing_fields("", old, new);
    fields.retain(|field| !field.ends_with(labels::DEPLOYMENT_HASH));
    if let [Some(from), Some(to)] = [old, new].map(|it| it["spec"]["replicas"].as_i64()) {
        let replicas = fields.iter_mut().filter(|field| *field == "spec.replicas");
        replicas.for_each(|field| *field += &format!(" {from} → {to}"));
    }
    fields
}

fn is_kept(manifest: &Value) -> bool {
    labels::is_keep_policy(
        manifest["metadata"]["annotations"][labels::HELM_RESOURCE_POLICY].text(""),
    )
}

/// On a ServiceAccount these decide which cloud role the operator gets.
fn annotation_changes(old: &Value, new: &Value) -> Vec<String> {
    let [old, new] = [old, new].map(|object| object.at("/metadata/annotations"));
    let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys());
    let line = |key: &String| match (old[key].as_str(), new[key].as_str()) {
        (None, Some(value)) => Some(format!("gains annotation {key}: {value}")),
        (Some(value), None) => Some(format!("loses annotation {key}: {value}")),
        (Some(from), Some(to)) if from != to => Some(format!("annotation {key}: {from} → {to}")),
        _ => None,
    };
    BTreeSet::from_iter(keys).into_iter().filter_map(line).collect()
}

/// Names the fields of a pod that differ, and that [`container_changes`] does not speak of.
fn other_pod_changes(old: &Value, new: &Value) -> Option<String> {
    let is_told = |path: &str| {
        let (list, rest) = path.split_once(']').unwrap_or_default();
        let field = rest.trim_start_matches('.').split(['.', '[']).next().unwrap_or_default();
        (list.starts_with("containers[") || list.starts_with("initContainers["))
            && ["", "image", "command", "args", "env"].contains(&field)
    };
    let mut fields = differing_fields("", old.at(POD), new.at(POD));
    fields.retain(|path| !is_told(path) && path != "initContainers");
    (!fields.is_empty()).then(|| format!("pod fields {}", some_of(fields, 5)))
}

fn container_changes(old: &Value, new: &Value) -> Vec<String> {
    fn named<'a>(mut items: impl Iterator<Item = &'a Value>, like: &Value) -> Option<&'a Value> {
        items.find(|item| item["name"] == like["name"])
    }
    let mut lines = Vec::new();
    for gone in containers(old).filter(|container| named(containers(new), container).is_none()) {
        lines.push(format!("container {} removed", gone.text("/name")));
    }
    for after in containers(new) {
        let name = after.text("/name");
        let Some(before) = named(containers(old), after) else {
            lines.push(format!("container {name} added, image {}", after.text("/image")));
            continue;
        };
        let mut say = |what: String| lines.push(format!("container {name} {what}"));
        if before["image"] != after["image"] {
            say(format!("image {} → {}", before.text("/image"), after.text("/image")));
        }
        for (verb, from, to) in [("gains", before, after), ("loses", after, before)] {
            for list in ["/command", "/args"] {
                let only = to.items(list).iter().filter(|word| !from.items(list).contains(word));
                let only: Vec<&str> = only.map(|word| word.text("")).collect();
                if !only.is_empty() {
                    say(format!("{verb} {} {}", list.trim_start_matches('/'), only.join(" ")));
                }
            }
            for variable in to.items("/env").iter().filter(|v| v["name"] != CONDITION_VARIABLE) {
                match named(from.items("/env").iter(), variable) {
                    None => say(format!("{verb} env {}", variable.text("/name"))),
                    Some(other) if other != variable && verb == "gains" => {
                        say(format!("changes env {}", variable.text("/name")))
                    }
                    Some(_) => {}
                }
            }
        }
    }
    lines
}
