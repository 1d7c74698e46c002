//! The differences between two schemas, and which of them could harm an object.

use std::collections::HashSet;
use std::fmt;

use serde_json::Value;

use super::finding::Path;
use super::schema::{Bound, Schema};

pub struct Difference {
    pub path: String,
    what: String,
    pub is_risky: bool,
    pub is_removal: bool,
    /// A value could be lost, and not merely refused.
    pub is_lossy: bool,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.path, self.what)
    }
}

/// Whether a field that both have loses its default, or gets another.
pub fn changes_a_default(old: &Schema, new: &Schema) -> bool {
    let fields = old.properties.iter().filter_map(|(name, old)| Some((old, new.field(name)?)));
    let items = old.items.as_deref().zip(new.items.as_deref());
    let others = old.additional.as_deref().zip(new.additional.as_deref());
    (old.default.is_some() && old.default != new.default)
        || fields.chain(items).chain(others).any(|(old, new)| changes_a_default(old, new))
}

pub fn between(old: &Schema, new: &Schema) -> Vec<Difference> {
    let mut found = Differences(Vec::new());
    found.compare(Path::Root, old, new);
    found.0
}

struct Differences(Vec<Difference>);

impl Differences {
    fn add(&mut self, path: Path, what: impl Into<String>, is_risky: bool) {
        let (path, what) = (path.to_string(), what.into());
        self.0.push(Difference { path, what, is_risky, is_removal: false, is_lossy: false });
    }

    fn add_removal(&mut self, path: Path, what: &str) {
        let (path, what) = (path.to_string(), what.into());
        self.0.push(Difference { path, what, is_risky: true, is_removal: true, is_lossy: true });
    }

    fn compare(&mut self, path: Path, old: &Schema, new: &Schema) {
        if std::ptr::eq(old, new) {
            return;
        }
        if old.kind != new.kind {
            let (from, to) = (old.kind.as_deref(), new.kind.as_deref());
            let is_wider = matches!(
                (from, to),
                (_, None)
                    | (Some("integer"), Some("number"))
                    | (Some("integer" | "string"), Some("int-or-string"))
            );
            let (from, to) = (from.unwrap_or("any"), to.unwrap_or("any"));
            let (path, what) = (path.to_string(), format!("retyped from {from} to {to}"));
            let (is_risky, is_lossy) = (!is_wider, !is_wider);
            self.0.push(Difference { path, what, is_risky, is_removal: false, is_lossy });
            if !is_wider {
                return;
            }
        }
        let stricter = stricter(old, new);
        if !stricter.is_empty() {
            self.add(path, format!("has stricter validation ({})", stricter.join(", ")), true);
        }
        if old.default != new.default {
            let shown = |default: &Value| format!("{:.40}", default.to_string());
            let what = match (&old.default, &new.default) {
                (Some(old), Some(new)) => {
                    format!("has another default: {} in place of {}", shown(new), shown(old))
                }
                (None, _) => "now has a default".into(),
                (_, None) => "no longer has a default".into(),
            };
            self.add(path, what, false);
        }
        // Where neither says anything of items, they differ only as the fields do.
        let has_items = old.items.is_some() || new.items.is_some();
        if old.kind.as_deref().map_or(has_items, |kind| kind == "array") {
            self.compare(Path::AnyItem(&path), old.item(), new.item());
        }
        if matches!(old.kind.as_deref(), None | Some("object")) {
            self.compare_fields(path, old, new);
        }
    }

    fn compare_fields(&mut self, path: Path, old: &Schema, new: &Schema) {
        for (name, before) in &old.properties {
            let path = Path::Field(&path, name);
            match new.field(name) {
                Some(after) => self.compare(path, before, after),
                None => self.add_removal(path, "removed"),
            }
        }
        for (name, after) in &new.properties {
            if !old.properties.contains_key(name) && !new.required.contains(name) {
                // Where unknown fields were kept, an object may have this one already.
                let held = old.other_fields().map(|before| between(before, after));
                let any = |is: fn(&Difference) -> bool| held.iter().flatten().any(is);
                self.0.push(Difference {
                    path: Path::Field(&path, name).to_string(),
                    what: "added".into(),
                    is_risky: any(|found| found.is_risky),
                    is_removal: false,
                    is_lossy: any(|found| found.is_lossy),
                });
            }
        }
        for name in &new.required {
            let is_added = !old.properties.contains_key(name) && new.properties.contains_key(name);
            let has_default = new.field(name).is_some_and(|field| field.default.is_some());
            let path = Path::Field(&path, name);
            if is_added {
                let is_risky = !has_default || old.other_fields().is_some();
                self.add(path, "added and required", is_risky);
            } else if !old.required.contains(name) {
                self.add(path, "now required", !has_default);
            }
        }
        match (old.other_fields(), new.other_fields()) {
            (Some(before), Some(after)) => self.compare(Path::Field(&path, "*"), before, after),
            (Some(_), None) => self.add_removal(path, "no longer keeps unknown fields"),
            (None, _) => {}
        }
    }
}

/// The keywords by which `new` rejects some value that `old` accepts.
fn stricter(old: &Schema, new: &Schema) -> Vec<&'static str> {
    let pattern = |schema: &Schema| Some(schema.pattern.as_ref()?.source.clone());
    let known_rules: HashSet<&str> = old.rules.iter().map(|rule| &*rule.source).collect();
    let is_unique_already = |keys| {
        old.unique_by.as_ref().is_some_and(|known| {
            // Items that differ in some keys differ in more of them, and as a whole.
            known == keys || (!known.is_empty() && (known.is_subset(keys) || keys.is_empty()))
        })
    };
    let allows_all_known = !old.allowed.is_empty() && old.allowed.is_subset(&new.allowed);
    let minds_null = old.kind.is_some() || new.default.is_some();
    let checks = [
        ("nullable", old.nullable && !new.nullable && minds_null),
        ("enum", !new.allowed.is_empty() && !allows_all_known),
        ("pattern", new.pattern.is_some() && pattern(old) != pattern(new)),
        ("format", new.format.is_some() && old.format != new.format),
        ("multipleOf", new.multiple_of.is_some() && old.multiple_of != new.multiple_of),
        ("unique items", new.unique_by.as_ref().is_some_and(|keys| !is_unique_already(keys))),
        ("rules", new.rules.iter().any(|rule| !known_rules.contains(&*rule.source))),
    ];
    let bounds = new.bounds.iter();
    let bounds = bounds.filter(|bound| !old.bounds.iter().any(|known| implies(known, bound)));
    let junctions = new.junctions.iter().filter(|junction| {
        let mut known = old.junctions.iter();
        !known.any(|known| known.keyword == junction.keyword && known.source == junction.source)
    });
    (checks.into_iter().filter_map(|(keyword, is_stricter)| is_stricter.then_some(keyword)))
        .chain(bounds.map(|bound| bound.keyword))
        .chain(junctions.map(|junction| junction.keyword))
        .collect()
}

fn implies(known: &Bound, bound: &Bound) -> bool {
    let is_same = known.limit == bound.limit && known.is_exclusive == bound.is_exclusive;
    known.keyword == bound.keyword && (is_same || bound.admits(known.limit))
}
