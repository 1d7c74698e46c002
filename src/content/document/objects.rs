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
    super::stream(reader, &mut Objects { visit, is_done: false, plan: PhantomData::<P> })
}

struct Objects<F, P> {
    visit: F,
    is_done: bool,
    plan: PhantomData<P>,
}

impl<F, P: Plan> Sink for Objects<F, P>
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

    fn yaml(&mut self, Document { value, line, .. }: Document) {
        if self.json(value.to_string().as_bytes(), line).is_err() {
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
