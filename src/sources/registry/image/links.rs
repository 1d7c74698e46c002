//! Visits the files that are reached through links, at the cost of two more passes: one to learn
//! the whole tree, and one over the layers that hold the targets.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};

use super::layer::{Budget, FileType, Layer, Visit, offer};
use super::tree::{Node, Tree};
use crate::sources::registry::error::Fault;
use crate::sources::registry::limits;

/// The paths to visit, by the position of their content in a layer.
type Wanted<'a> = HashMap<usize, Vec<&'a str>>;

pub fn visit(layers: &[Layer], root: &str, visit: &mut Visit<'_>) -> Result<(), Fault> {
    let tree = whole_tree(layers)?;
    let real_root = tree.resolve(root).ok_or_else(|| {
        Fault::invalid(format!("/{root} is a link that loops or leads out of the image"))
    })?;
    limits::LINKS.check(tree.below(&real_root).filter(|(_, node)| node.kind.is_link()).count())?;
    let mut wanted: BTreeMap<usize, Wanted<'_>> = BTreeMap::new();
    for (path, node) in tree.below(&real_root) {
        let target = match node.kind {
            // Unless the root is a link, the first pass has visited these.
            FileType::File if real_root != root => Some(node),
            FileType::Symlink(_) | FileType::Hardlink(_) => {
                tree.resolve(&format!("{real_root}/{path}")).and_then(|target| tree.get(&target))
            }
            _ => continue,
        };
        match target {
            Some(Node { layer, content: Some(position), .. }) => {
                wanted.entry(*layer).or_default().entry(*position).or_default().push(path);
            }
            _ => offer(visit, path, &mut NoTarget)?,
        }
    }
    let budget = Budget::default();
    for (index, layer) in layers.iter().enumerate() {
        if let Some(wanted) = wanted.get(&index) {
            layer.scan(&budget, &mut |entry, content| match wanted.get(&entry.position) {
                Some(paths) => offer_as_each(paths, content, &budget, visit),
                None => Ok(()),
            })?;
        }
    }
    Ok(())
}

/// The merged tree, in which a hard link has the position of its content. That is in the link's
/// own layer, and stays the same if a higher layer replaces the target.
fn whole_tree(layers: &[Layer]) -> Result<Tree, Fault> {
    let mut tree = Tree::default();
    let budget = Budget::default();
    for (index, layer) in layers.iter().enumerate().rev() {
        let mut files = HashMap::new();
        layer.scan(&budget, &mut |entry, _| {
            let content = match &entry.kind {
                FileType::File => Some(entry.position),
                FileType::Hardlink(target) => files.get(target).copied(),
                _ => None,
            };
            files.extend(content.map(|position| (entry.path.clone(), position)));
            tree.add(index, &entry, content).map(drop)
        })?;
    }
    Ok(tree)
}

fn offer_as_each(
    paths: &[&str],
    content: &mut dyn Read,
    budget: &Budget,
    visit: &mut Visit<'_>,
) -> Result<(), Fault> {
    if let [path] = paths {
        return offer(visit, path, content);
    }
    let mut copy = Vec::new();
    let read = content.take(limits::SHARED_FILE.max + 1).read_to_end(&mut copy);
    limits::SHARED_FILE.check(read.map_err(Fault::invalid)?)?;
    budget.spend_bytes((copy.len() as u64).saturating_mul(paths.len() as u64))?;
    paths.iter().try_for_each(|path| offer(visit, path, &mut copy.as_slice()))
}

/// Fails only when read, so a stray link among files that nobody wants does no harm.
struct NoTarget;

impl Read for NoTarget {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other("it is a link that leads to no file in the image"))
    }
}
