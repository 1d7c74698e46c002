//! Finds the line of the field that a fault is about.
//!
//! The text is read again for this, so reading what has no fault costs nothing more.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use serde_saphyr::granit_parser::{Event, Options, Parser, StrInput};

use super::{Fault, MAX_DEPTH, make_utf8};

/// Moves each fault that names a field from the line of its document to the line of that field, or
/// of the nearest one above it that is there. `text_of` gives a file's content.
pub fn pinpoint<'a>(faults: &mut [Fault], text_of: impl Fn(&str) -> Option<&'a [u8]>) {
    let mut files = BTreeMap::<_, BTreeMap<usize, Vec<_>>>::new();
    for Fault { place, .. } in faults {
        if let (Some(line), Some(field)) = (&mut place.line, place.field.take()) {
            let documents = files.entry(&*place.file).or_default();
            documents.entry(*line).or_default().push((field.to_ascii_lowercase(), line));
        }
    }
    for (file, documents) in files {
        let mut bytes = text_of(file).unwrap_or_default().to_vec();
        make_utf8(&mut bytes);
        let text = String::from_utf8_lossy(&bytes);
        let (mut rest, mut line) = (&*text, 1);
        for (first_line, fields) in documents {
            while line < first_line {
                (rest, line) = (rest.split_once('\n').unwrap_or_default().1, line + 1);
            }
            let found = find(rest, fields.iter().flat_map(|(field, _)| lineage(field)));
            for (field, line) in fields {
                *line += lineage(&field).find_map(|path| *found.get(path)?).unwrap_or(0);
            }
        }
    }
}

/// `path`, and then the paths of all that holds it.
fn lineage(path: &str) -> impl Iterator<Item = &str> {
    let parents = path.rmatch_indices(['.', '[']).filter_map(|(end, _)| path.get(..end));
    [path].into_iter().chain(parents).filter(|path| !path.is_empty())
}

/// By path in lower case, how many lines below its document's first a field is.
type Found = HashMap<String, Option<usize>>;

/// Looks for `paths` in the document that `text` starts with. JSON is YAML too.
fn find<'a>(text: &str, paths: impl Iterator<Item = &'a str>) -> Found {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut search = Search {
        events: Parser::new_from_str_with_options(text, options),
        path: String::new(),
        found: paths.map(|path| (path.to_owned(), None)).collect(),
    };
    let root = std::iter::from_fn(|| search.next()).find(|(event, _)| event.is_node());
    if let Some((root, _)) = root {
        search.walk(&root, 0);
    }
    search.found
}

struct Search<'a> {
    events: Parser<'a, StrInput<'a>>,
    path: String,
    found: Found,
}

impl<'a> Search<'a> {
    fn next(&mut self) -> Option<(Event<'a>, usize)> {
        let (event, span) = self.events.next_event()?.ok()?;
        Some((event, span.start.line().saturating_sub(1)))
    }

    /// `None` where the text cannot be read any further.
    fn walk(&mut self, node: &Event<'a>, level: usize) -> Option<()> {
        let is_list = match node {
            Event::Scalar { .. } | Event::Alias { .. } => return Some(()),
            _ if level > MAX_DEPTH => return None,
            node => matches!(node, Event::SequenceStart { .. }),
        };
        let parent = self.path.len();
        for position in 0_usize.. {
            let (mut child, line) = self.next()?;
            if !child.is_node() {
                break;
            } else if is_list {
                let _ = write!(self.path, "[{position}]");
            } else {
                let key = child.scalar().map_or("", |(key, _)| key).to_ascii_lowercase();
                let _ = write!(self.path, ".{key}");
                child = self.next()?.0;
            }
            if let Some(wanted) = self.found.get_mut(&self.path) {
                *wanted = Some(line);
            }
            self.walk(&child, level + 1)?;
            self.path.truncate(parent);
        }
        Some(())
    }
}
