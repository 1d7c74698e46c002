//! The catalog that packages are added to, in a folder or in memory, and in any layout.
//!
//! A package stays in the file that holds its `olm.package`. Files without the packages that are
//! built are never touched.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::cli::publishing::{Format, report};
use crate::content::bundle::Files;
use crate::content::catalog;
use crate::content::catalog::build::Draft;
use crate::content::document::{self, Fault, Place, Severity};
use crate::sources::fetch::Origin;

type Packages = BTreeSet<String>;

#[derive(Default)]
pub struct Target {
    root: PathBuf,
    format: Format,
    /// The files to rewrite, each with its objects and their packages.
    files: BTreeMap<String, Vec<(String, Value)>>,
    /// The names of a catalog that is in memory.
    names: BTreeSet<String>,
    /// What could not be read.
    faults: Vec<Fault>,
}

impl Target {
    pub fn open(root: &Path, packages: &BTreeSet<String>, format: Format) -> Result<Self> {
        ensure!(root.is_dir() || !root.exists(), "--out {root:?} is not a folder");
        let mut target = Self { root: root.to_owned(), format, ..Self::default() };
        if root.is_dir() {
            let origin = Origin::Path(root.to_owned());
            origin.walk(&mut |path, reader| target.read(path, reader, packages))?;
        }
        ensure!(
            report(&target.faults, Severity::Fatal) == 0,
            "cannot add to the catalog in {root:?}; mend these files, list them in .indexignore \
             or choose another --out"
        );
        Ok(target)
    }

    /// `name` is what messages call the catalog.
    pub fn of_files(name: &str, files: &Files, packages: &BTreeSet<String>) -> Result<Self> {
        let names = files.keys().cloned().collect();
        let mut target = Self { root: name.into(), names, ..Self::default() };
        for (path, content) in files {
            target.read(path, &mut content.as_slice(), packages)?;
        }
        ensure!(
            report(&target.faults, Severity::Fatal) == 0,
            "cannot add to {name}; mend it, and replace it with `keelson catalog push`"
        );
        Ok(target)
    }

    fn read(&mut self, path: &str, reader: &mut dyn Read, packages: &Packages) -> io::Result<()> {
        let mut objects = Vec::new();
        document::objects::<document::Lazy>(reader, |object| match object {
            Ok((object, _)) => {
                objects.push((catalog::package_of(object), object.to_json()));
                ControlFlow::Continue(())
            }
            Err(error) => {
                self.faults.push(error.in_file(path).below(&self.root.to_string_lossy()));
                ControlFlow::Break(())
            }
        })?;
        if objects.iter().any(|(package, _)| packages.contains(package)) {
            let parse = |(package, json): (_, String)| Ok((package, serde_json::from_str(&json)?));
            let objects: serde_json::Result<_> = objects.into_iter().map(parse).collect();
            self.files.insert(path.to_owned(), objects?);
        }
        Ok(())
    }

    /// What the catalog holds of `package`.
    pub fn draft(&self, package: &str) -> Draft {
        let mut draft = Draft::new(package);
        for (path, objects) in &self.files {
            let place = Place::file(&self.root.join(path).to_string_lossy());
            for (_, object) in objects.iter().filter(|(owner, _)| owner == package) {
                draft.keep(object.clone().into(), &place);
            }
        }
        draft
    }

    /// Puts `objects` in the place of all that the catalog holds of `package`.
    pub fn set(&mut self, package: &str, objects: Vec<Value>) {
        let is_own = |(owner, _): &(String, Value)| owner == package;
        let is_header =
            |object: &(String, Value)| is_own(object) && object.1.get("package").is_none();
        let home = self.files.iter().find_map(|(path, objects)| {
            let before = objects.iter().take(objects.iter().position(is_header)?);
            Some((path.clone(), before.filter(|object| !is_own(object)).count()))
        });
        let (path, position) = home.unwrap_or_else(|| (self.new_file(package), 0));
        self.files.values_mut().for_each(|objects| objects.retain(|object| !is_own(object)));
        let objects = objects.into_iter().map(|object| (package.to_owned(), object));
        self.files.entry(path).or_default().splice(position..position, objects);
    }

    /// A name that no file has, not even an ignored one.
    fn new_file(&self, package: &str) -> String {
        let extension = if self.format == Format::Json { "json" } else { "yaml" };
        let suffixes = [String::new()].into_iter().chain((2..100).map(|n| format!("-{n}")));
        let mut names = suffixes.map(|suffix| format!("{package}/catalog{suffix}.{extension}"));
        let is_free = |name: &String| !self.names.contains(name) && !self.root.join(name).exists();
        names.find(is_free).unwrap_or_default()
    }

    /// Changes the `files` that this was made [of](Self::of_files).
    pub fn write_to(self, files: &mut Files) -> Result<()> {
        for (name, objects) in self.files {
            match objects.is_empty() {
                true => files.remove(&name),
                false => files.insert(name.clone(), text_of(&name, &objects)?.into()),
            };
        }
        Ok(())
    }

    /// Returns the files written. None is replaced until all are on disk.
    pub fn write(self) -> Result<Vec<PathBuf>> {
        let (mut staged, mut emptied) = (Vec::new(), Vec::new());
        for (name, objects) in &self.files {
            let path = self.root.join(name);
            if objects.is_empty() {
                emptied.push(path);
                continue;
            }
            let text = text_of(name, objects)?;
            // A name that catalogs pass over, in case this run is cut short.
            let draft = self.root.join(format!("{name}~new~"));
            let folder = path.parent().unwrap_or(&self.root);
            let write = fs::create_dir_all(folder).and_then(|()| fs::write(&draft, text));
            write.with_context(|| format!("cannot write {path:?}"))?;
            staged.push((draft, path));
        }
        for (draft, path) in &staged {
            fs::rename(draft, path).with_context(|| format!("cannot write {path:?}"))?;
        }
        for path in emptied {
            fs::remove_file(&path).with_context(|| format!("cannot remove {path:?}"))?;
        }
        Ok(staged.into_iter().map(|(_, path)| path).collect())
    }
}

fn text_of(file: &str, objects: &[(String, Value)]) -> Result<String> {
    let is_json = file.to_lowercase().ends_with(".json");
    let format = if is_json { Format::Json } else { Format::Yaml };
    let documents = objects.iter().map(|(_, object)| Ok(format.write(object)? + "\n"));
    documents.collect()
}
