//! A bundle's files, and reading them as documents.

use std::collections::BTreeMap;

use super::names;
use crate::content::document::{self, Document, Fault, Location, VALUE_BYTES};

/// A bundle's files by relative path, such as `manifests/etcd.clusterserviceversion.yaml`.
pub type Files = BTreeMap<String, Vec<u8>>;

/// Twice what the largest published bundles have.
const MAX_VALUES: usize = 700_000;

/// The files directly in `folder`, without those that editors and file managers leave behind.
pub fn files_in<'a>(
    files: &'a Files,
    folder: &'a str,
) -> impl Iterator<Item = (&'a str, &'a [u8])> {
    files.iter().filter_map(move |(path, bytes)| {
        let name = path.strip_prefix(folder)?.strip_prefix('/')?;
        (!name.contains('/') && !names::is_stray(name)).then_some((path.as_str(), bytes.as_slice()))
    })
}

/// Reads the files of one bundle, within its limit of values.
#[derive(Default)]
pub struct Reader {
    values: usize,
}

impl Reader {
    /// `None` if the file is needed and cannot be read. One that is not named as YAML or JSON may
    /// well be something else.
    pub fn documents(
        &mut self,
        path: &str,
        bytes: &[u8],
        faults: &mut Vec<Fault>,
    ) -> Option<Vec<Document>> {
        if self.values > MAX_VALUES {
            return None;
        }
        self.values += bytes.len() / VALUE_BYTES;
        let documents = match document::documents(bytes) {
            Ok(documents) => documents,
            Err(error) if names::is_yaml_or_json(path) => {
                faults.push(error.in_file(path));
                return None;
            }
            Err(_) => {
                let message = "this file is not YAML or JSON and is left out";
                faults.push(Location::file(path).warning(message));
                Vec::new()
            }
        };
        self.values += documents.iter().map(|document| document.size).sum::<usize>();
        if self.values > MAX_VALUES {
            let message = format!(
                "the bundle holds more than the limit of {MAX_VALUES} values, where a mapping counts as 8, and {VALUE_BYTES} bytes of text as one"
            );
            faults.push(Location::file(path).fatal(message));
            return None;
        }
        Some(documents)
    }
}
