//! Compares two `apiextensions.k8s.io/v1` definitions of one custom resource.
//!
//! The schemas alone say whether any object could be harmed. Only then are the stored objects
//! worth listing, and each is put through what the API server would do: prune, default, validate.

mod diff;
mod finding;
mod prune;
mod round_trip;
mod schema;
#[cfg(test)]
mod tests;
mod validate;

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::items;
use crate::content::document::printable;
pub use finding::{Finding, Harm};
pub use round_trip::RoundTrip;
use schema::Schema;

const MAX_CHANGES: usize = 40;
const MAX_FINDINGS: usize = 20;

struct ApiVersion<'v> {
    name: &'v str,
    served: bool,
    storage: bool,
    definition: &'v Value,
    /// `spec.preserveUnknownFields`, which CRDs made through `v1beta1` may still have.
    never_pruned: bool,
}

impl ApiVersion<'_> {
    fn schema(&self) -> Schema {
        Schema::root(&self.definition["schema"]["openAPIV3Schema"], self.never_pruned)
    }
}

fn versions(crd: &Value) -> BTreeMap<&str, ApiVersion<'_>> {
    let spec = &crd["spec"];
    let versions = items(&spec["versions"]).iter().filter_map(|definition| {
        Some(ApiVersion {
            name: definition["name"].as_str()?,
            served: definition["served"] == true,
            storage: definition["storage"] == true,
            definition,
            never_pruned: spec["preserveUnknownFields"] == true,
        })
    });
    versions.map(|version| (version.name, version)).collect()
}

/// Short lines on what differs, the ones that could do harm before mere additions.
pub fn changes(old: &Value, new: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    if let (Some(from), Some(to)) = (old["spec"]["scope"].as_str(), new["spec"]["scope"].as_str())
        && from != to
    {
        lines.push(format!("scope changed from {from} to {to}"));
    }
    let (old, new) = (versions(old), versions(new));
    let removed = old.keys().filter(|name| !new.contains_key(*name));
    lines.extend(removed.map(|name| format!("version {name} removed")));
    let mut differences = Vec::new();
    for (name, after) in &new {
        let before = old.get(name);
        match before {
            None => lines.push(format!("version {name} added")),
            Some(before) if before.served != after.served => {
                let now = if after.served { "now" } else { "no longer" };
                lines.push(format!("version {name} {now} served"));
            }
            Some(_) => {}
        }
        if after.storage && !before.is_some_and(|before| before.storage) {
            lines.push(format!("version {name} becomes the storage version"));
        }
        if let Some(before) = before {
            let found = diff::between(&before.schema(), &after.schema());
            differences.extend(found.into_iter().map(|difference| (name, difference)));
        }
    }
    differences.sort_by_key(|(_, difference)| !difference.is_risky);
    lines.extend((differences.iter()).map(|(name, difference)| format!("{name}: {difference}")));
    if lines.len() > MAX_CHANGES {
        let more = lines.split_off(MAX_CHANGES - 1).len();
        lines.push(format!("and {more} more changes"));
    }
    lines.iter().map(|line| printable(line)).collect()
}

/// The fields whose new type cannot hold their old values, such as `v1: spec.size`.
pub fn retyped(old: &Value, new: &Value) -> Vec<String> {
    let (new, mut fields) = (versions(new), Vec::new());
    for (name, before) in versions(old) {
        if let Some(after) = new.get(name).filter(|after| after.definition != before.definition) {
            let found = diff::between(&before.schema(), &after.schema()).into_iter();
            let found = found.filter(|it| it.is_lossy && !it.is_removal);
            fields.extend(found.map(|it| printable(&format!("{name}: {}", it.path))));
        }
    }
    fields
}

/// Whether `new` would change what is read from an object that has never stored some field. Status
/// is the operator's own report.
pub fn changes_a_default(old: &Value, new: &Value) -> bool {
    let new = versions(new);
    versions(old).values().any(|before| {
        let after = new.get(before.name).filter(|after| after.definition != before.definition);
        after.is_some_and(|after| {
            let mut old = before.schema();
            old.properties.remove("status");
            diff::changes_a_default(&old, &after.schema())
        })
    })
}

/// A change of schema that could reject a stored object or lose data from one.
pub struct Risk(Vec<Passage>);

/// The objects that are read at `version` under one schema, and will come under another.
struct Passage {
    version: String,
    old: Schema,
    new: Schema,
    /// The version that `old` is of, if that is not served and so cannot be read.
    hidden: Option<String>,
    /// They come under `new` only when a client writes in this version, which is newly served. That
    /// a write is refused there harms nobody.
    written_as: Option<String>,
}

impl Risk {
    /// Of writing `new` over `old`. None if no stored object could be harmed, whatever it holds.
    pub fn between(old: &Value, new: &Value) -> Option<Self> {
        Self::of(old, new, false)
    }

    /// With `rewrites`, also of then rewriting each object in the new storage version.
    pub fn of(old: &Value, new: &Value, rewrites: bool) -> Option<Self> {
        let has_webhook = |crd: &Value| crd["spec"]["conversion"]["strategy"] == "Webhook";
        let (had_webhook, has_webhook) = (has_webhook(old), has_webhook(new));
        let stored = items(&old["status"]["storedVersions"]);
        let (old, new) = (versions(old), versions(new));
        let served = || old.values().filter(|version| version.served);
        let mut pairs: Vec<_> = served()
            .filter_map(|before| Some((before, new.get(before.name)?)))
            .filter(|(before, after)| after.served || after.storage || before.storage)
            .filter(|(before, after)| {
                before.definition != after.definition || before.never_pruned != after.never_pruned
            })
            .collect();
        let fullest = served().find(|version| version.storage).or(served().next());
        // Without a webhook, objects move to the storage version as they are. One that is going
        // converts them first.
        if let Some(after) = new.values().find(|version| version.storage)
            && !(has_webhook || (had_webhook && old.contains_key(after.name)))
        {
            let is_switch = !old.get(after.name).is_some_and(|same| same.storage);
            let moves = |before: &&ApiVersion| {
                (is_switch && fullest.is_some_and(|it| it.name == before.name))
                    || (rewrites && stored.iter().any(|it| it == before.name))
            };
            let others = old.values().filter(|before| before.name != after.name);
            pairs.extend(others.filter(moves).map(|before| (before, after)));
        }
        let passages = pairs.into_iter().filter_map(|(before, after)| {
            let (mut old, mut new) = (before.schema(), after.schema());
            // Status is the operator's own report, which the new version writes afresh, so it need
            // not be valid as it stands.
            if after.definition["subresources"]["status"].is_object() {
                new.properties.get_mut("status").into_iter().for_each(Schema::keep_only_types);
            }
            diff::between(&old, &new).iter().find(|found| found.is_risky)?;
            Schema::drop_common_rules(&mut old, &mut new);
            let version = if before.served { before } else { fullest? }.name.to_owned();
            let hidden = (!before.served).then(|| before.name.to_owned());
            Some(Passage { version, old, new, hidden, written_as: None })
        });
        // With no webhook, each write is pruned to fit the version that it is made in.
        let opened = new.values().filter(|after| {
            let was_served = old.get(after.name).is_some_and(|same| same.served);
            after.served && !(after.storage || was_served || had_webhook || has_webhook)
        });
        let openings = opened.filter_map(|after| {
            let (old, new) = (fullest?.schema(), after.schema());
            diff::between(&old, &new).iter().find(|found| found.is_lossy)?;
            let (version, written_as) = (fullest?.name.into(), Some(after.name.into()));
            Some(Passage { version, old, new, hidden: None, written_as })
        });
        let passages: Vec<Passage> = passages.chain(openings).collect();
        (!passages.is_empty()).then_some(Self(passages))
    }

    /// Whether the worst that it can come to is [`Harm::LostStatus`].
    pub fn only_drops_status(&self) -> bool {
        let mut all = self.0.iter().flat_map(|it| diff::between(&it.old, &it.new));
        all.all(|found| !found.is_risky || (found.is_removal && is_status(&found.path)))
    }

    /// Whether an object that is read at `version` could lose a value, and not merely be refused.
    pub fn could_lose(&self, version: &str) -> bool {
        let mut passages = self.0.iter().filter(|passage| passage.version == version);
        passages.any(|it| diff::between(&it.old, &it.new).iter().any(|found| found.is_lossy))
    }

    /// The API versions at which objects must be listed. The old CRD serves each of them.
    pub fn versions(&self) -> Vec<&str> {
        let mut versions: Vec<&str> = self.0.iter().map(|passage| &*passage.version).collect();
        versions.sort_unstable();
        versions.dedup();
        versions
    }

    /// The first few harms to an object that was read at `version`, losses first.
    pub fn check(&self, version: &str, object: &Value) -> Vec<Finding> {
        let passages = self.0.iter().filter(|passage| passage.version == version);
        let mut findings: Vec<Finding> =
            passages.flat_map(|passage| passage.check(object)).collect();
        findings.sort();
        findings.dedup_by(|a, b| a.harm == b.harm && a.path == b.path);
        let kinds = findings.chunk_by(|a, b| a.harm == b.harm);
        let mut findings =
            Vec::from_iter(kinds.flat_map(|it| it.iter().take(MAX_FINDINGS)).cloned());
        for finding in &mut findings {
            finding.path = printable(&finding.path);
            finding.detail = printable(&finding.detail);
        }
        findings
    }
}

fn is_status(path: &str) -> bool {
    path == "status" || path.starts_with("status.")
}

impl Passage {
    fn check(&self, object: &Value) -> Vec<Finding> {
        if let Some(version) = &self.hidden {
            let detail =
                format!("may be stored as {version}, which cannot be checked as it is not served");
            return vec![finding::Path::Root.finding(Harm::Lost, detail)];
        }
        let mut before = object.clone();
        prune::apply(&self.old, None, &mut before);
        let mut after = before.clone();
        let mut findings = prune::apply(&self.new, Some(&self.old), &mut after);
        let of_status = findings.iter_mut().filter(|finding| is_status(&finding.path));
        of_status.for_each(|finding| finding.harm = Harm::LostStatus);
        if let Some(version) = &self.written_as {
            let detail = format!("is removed by any write in version {version}");
            findings.iter_mut().for_each(|finding| finding.detail.clone_from(&detail));
            return findings;
        }
        let mut violations = validate::violations(&self.new, &after);
        if !violations.is_empty() {
            let known = validate::violations(&self.old, &before);
            let known: HashMap<&str, Harm> =
                known.iter().map(|old| (&*old.path, old.harm)).collect();
            // A value that was merely invalid could still be read, so a new type is news.
            violations.retain(|new| known.get(&*new.path).is_none_or(|old| new.harm < *old));
        }
        findings.append(&mut violations);
        findings
    }
}
