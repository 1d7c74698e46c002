//! Streams the top-level objects of a JSON or YAML text.

use std::io::{self, Read};
use std::marker::PhantomData;
use std::ops::ControlFlow;

use super::object::Planned;
use super::stream::first;
use super::{Document, Error, Object, Plan, Sink};

/// Hands each object to `visit` with its line. The plan `P` only decides how fast that is.
pub fn objects<P: Plan>(
    reader: &mut dyn Read,
    visit: impl FnMut(Result<(&Object<'_>, usize), Error>) -> ControlFlow<()>,
) -> io::Result<()> {
    objects_named::<P>(reader, &|_| true, visit)
}

/// Like [`objects`], but free to pass over those whose `name` is not wanted.
pub fn objects_named<P: Plan>(
    reader: &mut dyn Read,
    is_wanted: &dyn Fn(&str) -> bool,
    visit: impl FnMut(Result<(&Object<'_>, usize), Error>) -> ControlFlow<()>,
) -> io::Result<()> {
    let (buffer, plan) = (Vec::new(), PhantomData::<P>);
    super::stream(reader, &mut Objects { is_wanted, visit, is_done: false, buffer, plan })
}

/// The top-level `name`, if it is written so plainly that no parser is needed.
fn plain_name(yaml: &[u8]) -> Option<&str> {
    const KEY: &[u8] = b"\nname: ";
    let rest = yaml.get(memchr::memmem::find(yaml, KEY)? + KEY.len()..)?;
    let name = str::from_utf8(rest.get(..memchr::memchr(b'\n', rest)?)?).ok()?.trim();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.+".contains(c);
    Some(name).filter(|name| !name.is_empty() && name.chars().all(is_plain))
}

struct Objects<'a, F, P> {
    is_wanted: &'a dyn Fn(&str) -> bool,
    visit: F,
    is_done: bool,
    /// For each YAML document in turn, as JSON.
    buffer: Vec<u8>,
    plan: PhantomData<P>,
}

impl<F, P: Plan> Sink for Objects<'_, F, P>
where
    F: FnMut(Result<(&Object<'_>, usize), Error>) -> ControlFlow<()>,
{
    fn json(&mut self, text: &[u8], line: usize) -> serde_json::Result<usize> {
        let (object, length) = match first::<Planned<P>>(text) {
            Ok((planned, length)) => (planned.0, length),
            Err(error) if error.is_data() => first(text)?,
            Err(error) => return Err(error),
        };
        self.is_done |= (self.visit)(Ok((&object, line))).is_break();
        Ok(length)
    }

    fn wants(&self, yaml: &[u8]) -> bool {
        plain_name(yaml).is_none_or(self.is_wanted)
    }

    fn yaml(&mut self, Document { value, line, .. }: Document) {
        self.buffer.clear();
        let mut json = std::mem::take(&mut self.buffer);
        let outcome =
            serde_json::to_writer(&mut json, &value).and_then(|()| self.json(&json, line));
        self.buffer = json;
        if outcome.is_err() {
            let message = if value.is_array() {
                "this is a list; write its objects one after another, in YAML with --- between"
            } else {
                "this is not a catalog object; list files that are not part of the catalog in .indexignore"
            };
            self.error(Error::at(line, message));
        }
    }

    fn error(&mut self, error: Error) {
        self.is_done |= (self.visit)(Err(error)).is_break();
    }

    fn is_done(&self) -> bool {
        self.is_done
    }
}
