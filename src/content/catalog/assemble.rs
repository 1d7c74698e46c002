//! Joins the records of one package and checks that they fit together.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use semver::Version;

use super::graph::{self, Node};
use super::record::{Deprecation, Record};
use super::{BUNDLE, CHANNEL, Channel, Edge, Entry, PACKAGE, Package};
use crate::content::document::{Fault, Location, Severity};
use crate::wording::some_of;

type Entries = Vec<(Arc<str>, Edge)>;

/// The package, which is sound only if no fault is fatal, and all of its faults.
pub fn package(records: Vec<(Location, Record)>, outdated: Severity) -> (Package, Vec<Fault>) {
    let first_place = records.first().map(|(place, _)| place.clone()).unwrap_or_default();
    let mut assembly = Assembly { outdated, ..Assembly::default() };
    let (mut headers, mut channels, mut deprecations) = (Vec::new(), Vec::new(), Vec::new());
    for (place, record) in records {
        match record {
            Record::Package { default_channel } => headers.push((place, default_channel)),
            Record::Channel { name, entries } => channels.push((place, name, entries)),
            Record::Bundle { entry, release } => assembly.add_bundle(place, *entry, release),
            Record::Deprecations(list) => deprecations.push((place, list)),
            Record::Broken { schema, name } => {
                assembly.broken.entry(schema).or_default().insert(name);
            }
        }
    }
    for (place, name, entries) in channels {
        assembly.add_channel(&place, name, entries);
    }
    assembly.set_header(headers, &first_place);
    assembly.check_membership();
    for (position, (place, list)) in deprecations.into_iter().enumerate() {
        if position > 0 {
            let message = "a second olm.deprecations object; merge the two";
            assembly.faults.push(place.invalid(message));
        }
        list.into_iter().for_each(|deprecation| assembly.deprecate(&place, deprecation));
    }
    assembly.package.bundles.shrink_to_fit();
    (assembly.package, assembly.faults)
}

#[derive(Default)]
struct Assembly {
    /// For the faults that an older opm lets pass.
    outdated: Severity,
    package: Package,
    /// Each bundle's position in the package, and where it is defined.
    positions: HashMap<Arc<str>, (usize, Location)>,
    versions: HashMap<(Version, Box<str>), Arc<str>>,
    in_a_channel: HashSet<Arc<str>>,
    /// The names of the objects that could not be read, by schema.
    broken: HashMap<String, HashSet<Arc<str>>>,
    faults: Vec<Fault>,
}

impl Assembly {
    fn is_broken(&self, schema: &str, name: &str) -> bool {
        self.broken.get(schema).is_some_and(|names| names.contains(name))
    }

    fn add_bundle(&mut self, place: Location, entry: Entry, release: Box<str>) {
        let name = Arc::clone(&entry.name);
        if let Some((_, first)) = self.positions.get(&name) {
            let message = format!("bundle {name} is also defined at {first}; keep one");
            return self.faults.push(place.fatal(message));
        }
        if let Some(twin) = self.versions.insert((entry.version.clone(), release), name.clone()) {
            self.faults.push(place.fault(
                self.outdated,
                format!(
                    "bundles {twin} and {name} both have version {}; give each its own",
                    entry.version
                ),
            ));
        }
        self.positions.insert(name, (self.package.bundles.len(), place));
        self.package.bundles.push(entry);
    }

    fn add_channel(&mut self, place: &Location, name: String, entries: Entries) {
        let mut problems = Vec::new();
        let mut seen = HashSet::new();
        for (entry, _) in &entries {
            if !seen.insert(entry) {
                problems.push(format!("{entry} is listed twice; keep one entry"));
            } else if !self.positions.contains_key(entry) && !self.is_broken(BUNDLE, entry) {
                problems
                    .push(format!("entry {entry} has no olm.bundle; add it or remove the entry"));
            }
            self.in_a_channel.insert(Arc::clone(entry));
        }
        let head = if seen.len() == entries.len() { head(&entries) } else { Ok((0, None)) };
        let (head, stranded) = head.map_err(|problem| problems.push(problem)).unwrap_or_default();
        let stranded = stranded.map(|problem| format!("channel {name}: {problem}"));
        self.faults.extend(stranded.map(|message| place.fault(self.outdated, message)));
        if self.package.channels.contains_key(&name) {
            problems.push("it is defined twice; merge the two".to_owned());
        }
        let faults =
            problems.iter().map(|problem| place.fatal(format!("channel {name}: {problem}")));
        self.faults.extend(faults);

        let edges = entries.into_iter().filter_map(|(entry, edge)| {
            self.positions.get(&entry).map(|(bundle, _)| Edge { bundle: *bundle, ..edge })
        });
        let mut edges: Vec<_> = edges.collect();
        edges.shrink_to_fit();
        self.package.channels.insert(name, Channel { edges, head, ..Channel::default() });
    }

    fn set_header(&mut self, headers: Vec<(Location, String)>, first_place: &Location) {
        let mut headers = headers.into_iter();
        let Some((place, default)) = headers.next() else {
            if !self.broken.contains_key(PACKAGE) {
                let message = "it has no olm.package object; add one with name and defaultChannel";
                self.faults.push(first_place.fatal(message));
            }
            return;
        };
        for (second, _) in headers {
            self.faults.push(second.fatal(format!("it is also defined at {place}; keep one")));
        }
        if !self.package.channels.contains_key(&default) && !self.is_broken(CHANNEL, &default) {
            let advice = match some_of(self.package.channels.keys(), 4) {
                names if names.is_empty() => "add an olm.channel of that name".to_owned(),
                names => format!("choose from {names}"),
            };
            self.faults
                .push(place.fatal(format!("defaultChannel {default} does not exist; {advice}")));
        }
        self.package.default_channel = default;
    }

    fn check_membership(&mut self) {
        if self.broken.contains_key(CHANNEL) {
            return;
        }
        for Entry { name, .. } in &self.package.bundles {
            if let (false, Some((_, place))) =
                (self.in_a_channel.contains(name), self.positions.get(name))
            {
                let message = format!("bundle {name} is in no channel; add it to one or remove it");
                self.faults.push(place.fault(self.outdated, message));
            }
        }
    }

    /// A faulty deprecation is left out: it only informs, so its package may still serve.
    fn deprecate(&mut self, place: &Location, Deprecation { schema, name, message }: Deprecation) {
        let is_empty = message.trim().is_empty();
        let message = Some(message).filter(|_| !is_empty);
        let package = &mut self.package;
        let was_set = match schema.as_str() {
            PACKAGE if name.is_empty() => Ok(set(&mut package.deprecation, message)),
            PACKAGE => Err("must have no name"),
            CHANNEL => (package.channels.get_mut(&name))
                .map(|channel| set(&mut channel.deprecation, message))
                .ok_or("does not exist; name a channel of this package"),
            BUNDLE => (self.positions.get(name.as_str()))
                .and_then(|(position, _)| package.bundles.get_mut(*position))
                .map(|entry| set(&mut entry.deprecation, message.map(Into::into)))
                .ok_or("does not exist; name a bundle of this package"),
            _ => Err("must have the schema olm.package, olm.channel or olm.bundle"),
        };
        let problem = match was_set {
            Err(_) if self.is_broken(&schema, &name) => return,
            Err(problem) => problem,
            Ok(true) => "is deprecated twice; keep one entry",
            Ok(false) if is_empty => "has no message; tell users what to do instead",
            Ok(false) => return,
        };
        let subject = format!("{schema} {name}");
        self.faults.push(place.invalid(format!("deprecations: {} {problem}", subject.trim())));
    }
}

/// Fills `slot` if it is empty, and tells whether it was full.
fn set<T>(slot: &mut Option<T>, value: Option<T>) -> bool {
    let was_full = slot.is_some();
    *slot = slot.take().or(value);
    was_full
}

/// The position of the channel's head, and a complaint if some entries lie off the way there.
fn head(entries: &Entries) -> Result<(usize, Option<String>), String> {
    let nodes = entries.iter().map(|(name, edge)| Node {
        name,
        replaces: edge.replaces.as_deref(),
        skips: edge.skips.iter().map(|skip| &**skip).collect(),
    });
    let nodes: Vec<_> = nodes.collect();
    let name = |position: &usize| nodes.get(*position).map_or("", |node| node.name);
    let head = match graph::heads(&nodes).as_slice() {
        [head] => *head,
        [] if nodes.is_empty() => return Err("it has no entries; add one or remove it".into()),
        [] => return Err("it has no head, as replaces and skips form a cycle; break it".into()),
        heads => {
            // The usual cause is a chain that breaks off at a misspelt or missing bundle.
            let replaced = nodes.iter().filter_map(|node| Some((node.name, node.replaces?)));
            let mut broken =
                replaced.filter(|(_, older)| !entries.iter().any(|(name, _)| **name == **older));
            let hint = broken.next_back().map(|(newer, older)| {
                format!("; {newer} replaces {older}, which is not in the channel, so add that bundle or mend the name")
            });
            let hint = hint.unwrap_or_default();
            return Err(format!(
                "it has {} heads ({}); let the newest replace or skip the others{hint}",
                heads.len(),
                some_of(heads.iter().map(name), 4)
            ));
        }
    };
    match graph::stranded(&nodes, name(&head)) {
        Ok(stranded) if stranded.is_empty() => Ok((head, None)),
        Ok(stranded) => Ok((
            head,
            Some(format!(
                "no upgrade leads from {} to the head {}; name each in the replaces or skips of an \
             entry that is not skipped",
                some_of(stranded, 4),
                name(&head)
            )),
        )),
        Err(name) => Err(format!("replaces runs in a cycle through {name}; break it")),
    }
}
