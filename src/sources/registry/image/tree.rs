//! The file tree that layers add up to, built from the top layer down.

use std::collections::{BTreeMap, HashMap};

use super::layer::{Entry, FileType};
use crate::sources::registry::error::Fault;

/// As many links as Linux follows for one path.
const MAX_LINKS: usize = 40;

pub struct Node {
    pub layer: usize,
    /// The position in the layer of the entry that holds its bytes.
    pub content: Option<usize>,
    pub kind: FileType,
}

#[derive(Default)]
pub struct Tree {
    nodes: BTreeMap<String, Node>,
    /// The highest layer that deletes each path.
    deleted: HashMap<String, usize>,
    /// The highest layer that empties each folder, deletes it or puts a file in its place.
    emptied: HashMap<String, usize>,
}

impl Tree {
    /// Takes an entry of `layer`, after all higher layers, and says whether it is visible.
    pub fn add(
        &mut self,
        layer: usize,
        entry: &Entry,
        content: Option<usize>,
    ) -> Result<bool, Fault> {
        let path = &entry.path;
        let is_folder = matches!(entry.kind, FileType::Folder);
        if !is_folder {
            self.emptied.entry(path.clone()).or_insert(layer);
        }
        if matches!(entry.kind, FileType::Whiteout) {
            self.deleted.entry(path.clone()).or_insert(layer);
        }
        if matches!(entry.kind, FileType::Whiteout | FileType::Opaque) {
            return Ok(false);
        }
        let parent = path.rsplit_once('/').map_or("", |(parent, _)| parent);
        // A higher layer may fill a folder without listing it, which replaces a file here.
        let hidden = self.deleted.get(path).is_some_and(|by| *by > layer)
            || self.hides_contents(parent, layer)
            || (!is_folder && self.below(path).next().is_some());
        let is_twin = |node: &Node| {
            node.layer == layer && !(is_folder && matches!(node.kind, FileType::Folder))
        };
        match self.nodes.get(path) {
            _ if hidden => Ok(false),
            // The later entry would win, but the earlier one has been streamed.
            Some(node) if is_twin(node) => Err(Fault::invalid(format!(
                "a layer holds {path} twice, which the image format forbids"
            ))),
            Some(_) => Ok(false),
            None => {
                let node = Node { layer, content, kind: entry.kind.clone() };
                self.nodes.insert(path.clone(), node);
                Ok(true)
            }
        }
    }

    /// Whether higher layers hide all that `layer` has in `folder`.
    pub fn hides_contents(&self, folder: &str, layer: usize) -> bool {
        let ancestors = folder.match_indices('/').filter_map(|(end, _)| folder.get(..end));
        let mut folders = ancestors.chain(["", folder]);
        folders.any(|folder| self.emptied.get(folder).is_some_and(|by| *by > layer))
    }

    pub fn has_links(&self) -> bool {
        self.nodes.values().any(|node| node.kind.is_link())
    }

    pub fn get(&self, path: &str) -> Option<&Node> {
        self.nodes.get(path)
    }

    /// Everything in `folder`, at any depth, by relative path.
    pub fn below<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = (&'a str, &'a Node)> {
        // The least path that can lie in the folder.
        let start = if folder.is_empty() { "\0".to_owned() } else { format!("{folder}/") };
        let nodes = self.nodes.range(start..);
        nodes.map_while(move |(path, node)| Some((below(path, folder)?, node)))
    }

    /// Where `path` leads once symbolic links are followed; nowhere if they loop or leave the image.
    pub fn resolve(&self, path: &str) -> Option<String> {
        let mut pending: Vec<&str> = path.rsplit('/').collect();
        let mut resolved = String::new();
        let mut followed = 0;
        while let Some(part) = pending.pop() {
            let parent_length = resolved.len();
            match part {
                "" | "." => continue,
                ".." if resolved.is_empty() => return None,
                ".." => {
                    resolved.truncate(resolved.rfind('/').unwrap_or(0));
                    continue;
                }
                _ if resolved.is_empty() => resolved.push_str(part),
                _ => resolved.extend(["/", part]),
            }
            if let Some(FileType::Symlink(target)) = self.get(&resolved).map(|node| &node.kind) {
                followed += 1;
                if followed > MAX_LINKS {
                    return None;
                }
                resolved.truncate(if target.starts_with('/') { 0 } else { parent_length });
                pending.extend(target.rsplit('/'));
            }
        }
        Some(resolved)
    }
}

/// `path` relative to `folder`, if it lies inside.
pub fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    match folder {
        "" => Some(path).filter(|path| !path.is_empty()),
        _ => path.strip_prefix(folder)?.strip_prefix('/'),
    }
}
