//! Streams a catalog's files into the index.
//!
//! Files come in any order, so each is boiled down to records as it passes. Only at the end, when
//! every `.indexignore` is known, are the records sorted into packages.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::sync::Arc;

use serde_json::Value;

use super::entry::Store;
use super::record::{Properties, Reader, Record, package_of};
use super::{Catalog, Ignores, assemble};
use crate::content::document::{self, Fault, Location, Object, Severity};

/// The most memory that one catalog's index may take, by estimate, in bytes.
const MAX_INDEX_BYTES: usize = 128 << 20;
const RECORD_COST: usize = 400;
/// A file with this many unreadable documents is not a catalog file.
const MAX_SYNTAX_ERRORS: usize = 10;

#[derive(Default)]
pub struct Loader {
    is_thorough: bool,
    store: Store,
    ignores: Ignores,
    records: BTreeMap<Arc<str>, Vec<(Location, Record)>>,
    faults: Vec<Fault>,
}

impl Loader {
    /// A loader for publishers. It also finds the faults that do not keep a package from serving,
    /// and refuses what only older releases of opm take.
    pub fn thorough() -> Self {
        Self { is_thorough: true, ..Self::default() }
    }

    /// How grave a fault is that an older opm lets pass.
    fn outdated(&self) -> Severity {
        if self.is_thorough { Severity::Fatal } else { Severity::Invalid }
    }

    /// Reads the file at `path` below the catalog's root. Faults in its text are not an `Err`.
    pub fn read(&mut self, path: &str, reader: &mut dyn Read) -> io::Result<()> {
        if Ignores::is_rule_file(path) {
            return self.ignores.add(path, reader);
        }
        if self.ignores.covers(path) {
            return Ok(());
        }
        let (file, first_fault) = (Location::file(path), self.faults.len());
        let (mut errors, mut latest) = (0, None);
        document::objects::<Properties>(reader, |object| {
            match object {
                Ok((object, line)) => {
                    let package = self.add(object, file.line(line));
                    // What comes before a file's first object is taken to be of the same package.
                    if let (None, Some(package)) = (&latest, &package) {
                        for fault in self.faults.iter_mut().skip(first_fault).take(errors) {
                            fault.package.get_or_insert_with(|| Arc::clone(package));
                        }
                    }
                    latest = package.or(latest.take());
                }
                // The lost object may be a channel or a deprecation, so its package must not serve.
                Err(error) => {
                    errors += 1;
                    self.report(Fault { package: latest.clone(), ..error.in_file(path) });
                }
            }
            match errors < MAX_SYNTAX_ERRORS && self.reserve(0).is_ok() {
                true => ControlFlow::Continue(()),
                false => ControlFlow::Break(()),
            }
        })?;
        self.reserve(0)
    }

    /// Takes in an object that comes from no file.
    pub fn add_value(&mut self, object: &Value, place: Location) {
        match serde_json::from_str(&object.to_string()) {
            Ok(object) => drop(self.add(&object, place)),
            Err(error) => self.report(place.fatal(error.to_string())),
        }
    }

    /// Takes in one object and returns its package, if it names one.
    fn add(&mut self, object: &Object<'_>, place: Location) -> Option<Arc<str>> {
        let package = package_of(object);
        let package = (!package.is_empty()).then(|| self.store.name(&package));
        let (is_thorough, outdated) = (self.is_thorough, self.outdated());
        let mut reader =
            Reader { store: &mut self.store, is_thorough, outdated, findings: Vec::new() };
        let record = reader.read(object);
        for (severity, message) in reader.findings {
            self.report(Fault { package: package.clone(), ..place.fault(severity, message) });
        }
        if let (Some(package), Some(record)) = (&package, record) {
            self.store.bytes += RECORD_COST + place.file.len();
            self.records.entry(Arc::clone(package)).or_default().push((place, record));
        }
        package
    }

    pub(super) fn report(&mut self, fault: Fault) {
        self.store.bytes += RECORD_COST + fault.message.len() + fault.place.file.len();
        self.faults.push(fault);
    }

    /// Counts `bytes` that the caller holds against the limit of the index, and checks that limit.
    pub fn reserve(&mut self, bytes: usize) -> io::Result<()> {
        self.store.bytes += bytes;
        if self.store.bytes <= MAX_INDEX_BYTES {
            return Ok(());
        }
        let limit = MAX_INDEX_BYTES >> 20;
        let message = format!("the index would pass the limit of {limit} MiB; split the catalog");
        Err(io::Error::other(message))
    }

    /// The packages that can serve, and every fault in the order of files and lines.
    pub fn finish(self) -> (Catalog, Vec<Fault>) {
        let outdated = self.outdated();
        let Self { ignores, records, mut faults, store, .. } = self;
        faults.retain(|fault| !ignores.covers(&fault.place.file));
        let mut catalog = Catalog::default();
        catalog.weight = store.bytes;
        for (name, mut records) in records {
            let mut verdicts = BTreeMap::new();
            records.retain(|(Location { file, .. }, _)| {
                *verdicts.entry(Arc::clone(file)).or_insert_with(|| !ignores.covers(file))
            });
            // The result must not depend on the order in which the files came.
            records.sort_by(|(a, _), (b, _)| a.cmp(b));
            if !records.is_empty() {
                let (package, found) = assemble::package(records, outdated);
                faults.extend(found.into_iter().map(|fault| fault.of_package(Arc::clone(&name))));
                catalog.packages.insert(name.to_string(), package);
            }
        }
        // What was found while reading comes first here: it is the cause of what was found later.
        for fault in faults.iter().filter(|fault| fault.is_fatal()) {
            let name = fault.package.as_ref().unwrap_or(&fault.place.file);
            if fault.package.is_some() {
                catalog.packages.remove(&**name);
            }
            let reason = || Fault { package: None, ..fault.clone() }.to_string();
            catalog.skipped.entry(document::printable(name)).or_insert_with(reason);
        }
        faults.sort();
        for fault in faults.iter().filter(|fault| fault.severity == Severity::Invalid) {
            if let Some(name) =
                fault.package.as_deref().filter(|it| catalog.packages.contains_key(*it))
            {
                let reason = || Fault { package: None, ..fault.clone() }.to_string();
                catalog.flawed.entry(document::printable(name)).or_insert_with(reason);
            }
        }
        (catalog, faults)
    }
}

impl Catalog {
    /// A catalog of which all was skipped must not take the place of a good one.
    pub fn serving(self) -> Result<Self, Fault> {
        match self.skipped.first_key_value().filter(|_| self.packages.is_empty()) {
            None => Ok(self),
            Some((name, fault)) => {
                let message = format!(
                    "the catalog has no valid package; the first fault, of {name}: {fault}"
                );
                Err(Location::default().fatal(message))
            }
        }
    }
}
