//! Decides which files of a catalog are read.

use std::collections::BTreeMap;
use std::io::{self, Read};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::Visit;
use crate::content::bundle::names;
use crate::content::document;

const FILE_NAME: &str = ".indexignore";
/// The most that a catalog's `.indexignore` files may hold together, in bytes.
const MAX_BYTES: usize = 64 << 10;

/// The rules of a catalog's `.indexignore` files, by the folder that each is in.
#[derive(Default)]
pub struct Ignores {
    rules: BTreeMap<String, Gitignore>,
    bytes: usize,
}

impl Ignores {
    pub fn is_rule_file(path: &str) -> bool {
        split(path).1 == FILE_NAME
    }

    /// The rules among the files that `walk` visits.
    pub fn gather<E>(walk: impl FnOnce(Visit<'_>) -> Result<(), E>) -> Result<Self, E> {
        let mut ignores = Self::default();
        walk(&mut |path, reader| match Self::is_rule_file(path) {
            true => ignores.add(path, reader),
            false => Ok(()),
        })?;
        Ok(ignores)
    }

    pub fn add(&mut self, path: &str, reader: &mut dyn Read) -> io::Result<()> {
        let mut text = Vec::new();
        document::decoded(reader).take(MAX_BYTES as u64 + 1).read_to_end(&mut text)?;
        self.bytes += path.len() + text.len();
        if self.bytes > MAX_BYTES {
            return Err(io::Error::other(format!(
                "the {FILE_NAME} files hold more than the limit of {} KiB",
                MAX_BYTES >> 10
            )));
        }
        let mut builder = GitignoreBuilder::new(".");
        for line in String::from_utf8_lossy(&text).split(['\r', '\n']) {
            // As in Git, a malformed pattern matches nothing.
            let _ = builder.add_line(None, line);
        }
        self.rules.insert(split(path).0.to_owned(), builder.build().map_err(io::Error::other)?);
        Ok(())
    }

    /// Whether the file at `path` is left out. The nearest folder with a rule for it decides.
    pub fn covers(&self, path: &str) -> bool {
        let is_litter = |name: &str| names::is_stray(name) && !is_hidden_document(name);
        if path.split('/').any(is_litter) {
            return true;
        }
        let below_each = path.rmatch_indices('/').filter_map(|(at, _)| path.split_at_checked(at));
        below_each
            .chain([("", path)])
            .filter_map(|(folder, rest)| {
                let rules = self.rules.get(folder)?;
                Some(rules.matched_path_or_any_parents(rest.trim_start_matches('/'), false))
            })
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }
}

/// OLM reads hidden files too. Those that macOS (`._`) and Emacs (`.#`) make are never documents.
fn is_hidden_document(name: &str) -> bool {
    names::is_yaml_or_json(name) && !name.starts_with("._") && !name.starts_with(".#")
}

fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
