//! Reads the files of a pulled image without unpacking it.
//!
//! Layers are read from the top down, so the first entry met for a path is the one that counts
//! and can be streamed at once: one pass serves any image without links.

mod history;
mod layer;
mod links;
mod tree;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use oci_client::manifest::OciDescriptor;
use parking_lot::Mutex;
use serde_json::Value;

pub use layer::Layer;

use super::error::{Error, Fault};
use crate::interrupt::Interrupt;
use crate::quota::Share;
use layer::{Budget, FileType, Visit, offer};
use tree::{Tree, below};

const MAX_SURVEYED: usize = 4096;

/// The layers known to have no bearing on a folder, as a hash of both. A catalog's base layers
/// outlive many of its versions, and are decompressed for the first only.
#[derive(Default)]
pub struct Survey(Mutex<HashSet<String>>);

impl Survey {
    fn key(layer: &str, root: &str) -> String {
        crate::digest::sha256(format!("{layer} {root}"))
    }

    /// Those of `layers`, which are all of an image's, that may have files below `root`.
    pub fn bearing_on(
        &self,
        root: &str,
        layers: &[OciDescriptor],
        history: &[Value],
    ) -> Vec<OciDescriptor> {
        let Ok(root) = layer::clean(root) else { return layers.to_vec() };
        let told = Some(history::may_bear_on(history, &root)).filter(|it| it.len() == layers.len());
        let may_bear = told.into_iter().flatten().chain(std::iter::repeat(true));
        let is_cleared = |it: &OciDescriptor| self.0.lock().contains(&Self::key(&it.digest, &root));
        let bearing =
            layers.iter().zip(may_bear).filter(|(it, may_bear)| *may_bear && !is_cleared(it));
        bearing.map(|(layer, _)| layer.clone()).collect()
    }
}

/// A pulled image whose layers are verified and at hand.
pub struct Image {
    /// What [`Registry::digest`](super::Registry::digest) gives for the same reference.
    pub digest: String,
    pub labels: BTreeMap<String, String>,
    name: String,
    /// The lowest first.
    layers: Vec<Layer>,
    survey: Arc<Survey>,
    /// On disk.
    space: Option<Share>,
}

impl Image {
    pub(super) fn new(
        name: &str,
        digest: String,
        labels: BTreeMap<String, String>,
        layers: Vec<Layer>,
        survey: Arc<Survey>,
    ) -> Self {
        Self { digest, labels, name: name.to_owned(), layers, survey, space: None }
    }

    pub(super) fn taking(mut self, space: Share) -> Self {
        self.space = Some(space);
        self
    }

    /// The same image, whose reading fails once `interrupt` is raised.
    pub fn until(mut self, interrupt: &Interrupt) -> Self {
        self.layers.iter_mut().for_each(|layer| layer.interrupt = interrupt.clone());
        self
    }

    /// An image of these archives, the lowest first.
    #[cfg(feature = "internals")]
    pub fn of_layers(archives: impl Iterator<Item = Vec<u8>>) -> Self {
        let layer = |bytes: Vec<u8>| {
            Layer::new(crate::digest::sha256(&bytes), super::blob::Blob::Memory(bytes.into()))
        };
        Self::new("", String::new(), BTreeMap::new(), archives.map(layer).collect(), Arc::default())
    }

    /// Streams each file below `root` of the merged layers, once, by its path relative to `root`
    /// and in no set order. Blocks.
    ///
    /// A link gives the content of its target in the image. If it has none, reading it fails.
    pub fn walk(&self, root: &str, visit: &mut Visit<'_>) -> Result<(), Error> {
        let work = layer::clean(root).and_then(|root| {
            let tree = self.visit_files(&root, visit)?;
            if tree.has_links() {
                links::visit(&self.layers, &root, visit)?;
            }
            Ok(())
        });
        work.map_err(Error::during("read", &self.name))
    }

    /// Whether there are files below `root`, and no link that could lead to a layer which was left
    /// out. Blocks.
    pub(super) fn holds_all_of(&self, root: &str) -> Result<bool, Fault> {
        let root = layer::clean(root)?;
        let tree = self.visit_files(&root, &mut |_, _| Ok(()))?;
        Ok(!tree.has_links() && tree.below(&root).next().is_some())
    }

    /// Visits the regular files, and returns the part of the tree that is above or below `root`.
    fn visit_files(&self, root: &str, visit: &mut Visit<'_>) -> Result<Tree, Fault> {
        let mut tree = Tree::default();
        let budget = Budget::default();
        for (index, layer) in self.layers.iter().enumerate().rev() {
            if tree.hides_contents(root, index) {
                break;
            }
            let survey_key = Survey::key(&layer.digest, root);
            if self.survey.0.lock().contains(&survey_key) {
                continue;
            }
            let mut has_bearing = false;
            layer.scan(&budget, &mut |entry, content| {
                let relative = below(&entry.path, root);
                if relative.is_none() && entry.path != root && below(root, &entry.path).is_none() {
                    return Ok(());
                }
                // Most layers list the top folder, which can be nothing else.
                has_bearing |= !(entry.path.is_empty() && matches!(entry.kind, FileType::Folder));
                match (tree.add(index, &entry, None)?, &entry.kind, relative) {
                    (true, FileType::File, Some(path)) => offer(visit, path, content),
                    _ => Ok(()),
                }
            })?;
            if !has_bearing {
                let mut surveyed = self.survey.0.lock();
                if surveyed.len() >= MAX_SURVEYED {
                    surveyed.clear();
                }
                surveyed.insert(survey_key);
            }
        }
        Ok(tree)
    }
}
