//! Cuts a stream of text into documents, so that no file is ever held whole.
//!
//! A document that starts with `{` is JSON and ends with its closing brace. Any other is YAML and
//! ends before the next `---` line. A broken document does not hide those that follow it.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;

use super::{Document, Error, MAX_BYTES, count_lines, yaml};

const READ_SIZE: usize = 512 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Takes the documents of a stream.
pub trait Sink {
    /// Takes the JSON value that `text` starts with, and returns its length. An error may only
    /// mean that `text` ends too soon, in which case the value is offered again.
    fn json(&mut self, text: &[u8], line: usize) -> serde_json::Result<usize>;
    /// Whether a YAML document is worth parsing.
    fn wants(&self, _yaml: &[u8]) -> bool {
        true
    }
    fn yaml(&mut self, document: Document);
    fn error(&mut self, error: Error);
    fn is_done(&self) -> bool;
}

/// `reader` without its byte order mark, and as UTF-8 if that mark was UTF-16's.
pub fn decoded(reader: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader)
}

/// Rewrites text as UTF-8 without a byte order mark. What is not text stays as it is.
pub fn make_utf8(bytes: &mut Vec<u8>) {
    if let Ok(text) = io::read_to_string(decoded(bytes.as_slice())) {
        *bytes = text.into();
    }
}

/// Hands each non-empty document of `reader` to `sink`. Only a failure to read is an `Err`.
pub fn stream(reader: &mut dyn Read, sink: &mut impl Sink) -> io::Result<()> {
    let reader = &mut decoded(reader);
    let mut window = Window { reader, buffer: Vec::new(), start: 0, line: 1, at_end: false };
    while !sink.is_done() {
        if window.next_document(sink) {
            continue;
        } else if window.at_end {
            break;
        } else if window.rest().len() > MAX_BYTES {
            let message = format!("a document is longer than the limit of {} MiB", MAX_BYTES >> 20);
            sink.error(Error::at(window.line, message));
            break;
        }
        window.read_more()?;
    }
    Ok(())
}

/// The part of the stream that is read and not yet used.
struct Window<'a> {
    reader: &'a mut dyn Read,
    buffer: Vec<u8>,
    start: usize,
    /// The line of the byte at `start`.
    line: usize,
    at_end: bool,
}

impl Window<'_> {
    fn rest(&self) -> &[u8] {
        self.buffer.get(self.start..).unwrap_or_default()
    }

    fn consume(&mut self, length: usize) {
        self.line += count_lines(self.rest().get(..length).unwrap_or_default());
        self.start += length;
    }

    /// At least doubles the window, so that a long document is not scanned over and over.
    fn read_more(&mut self) -> io::Result<()> {
        self.buffer.drain(..self.start);
        self.start = 0;
        let held = self.buffer.len();
        let wanted = held.max(READ_SIZE).min(MAX_BYTES + 1 - held);
        self.buffer.reserve_exact(wanted);
        self.at_end = self.reader.take(wanted as u64).read_to_end(&mut self.buffer)? < wanted;
        Ok(())
    }

    /// Hands over the next document, or returns false if the window holds no whole one.
    fn next_document(&mut self, sink: &mut impl Sink) -> bool {
        self.consume(filler(self.rest()));
        let length = match self.rest().trim_ascii_start().first() {
            None => None,
            Some(b'{') => self.json(sink),
            Some(_) => self.up_to(is_separator).map(|text| {
                match if sink.wants(text) { yaml::read(text, self.line) } else { Ok(Vec::new()) } {
                    Ok(documents) => documents.into_iter().for_each(|document| sink.yaml(document)),
                    Err(error) => sink.error(error),
                }
                text.len()
            }),
        };
        length.inspect(|length| self.consume(*length)).is_some()
    }

    fn json(&self, sink: &mut impl Sink) -> Option<usize> {
        let text = self.rest();
        let error = match sink.json(text, self.line) {
            Ok(length) => return Some(length),
            Err(error) => error,
        };
        // A number that is cut in two is a syntax error, not an early end.
        let cut = error.is_eof() || matches!(text.last(), Some(b'-' | b'+' | b'.' | b'e' | b'E'));
        if cut && !self.at_end {
            return None;
        }
        // YAML's flow style starts with a brace too.
        let text = self.up_to(|line| is_separator(line) || line.starts_with(b"{"))?;
        match yaml::read(text, self.line) {
            Ok(documents) => documents.into_iter().for_each(|document| sink.yaml(document)),
            Err(_) => sink.error(json_error(&error, self.line)),
        }
        Some(text.len())
    }

    /// The text before the next line that starts a document, or else all that is left.
    fn up_to(&self, starts_document: impl Fn(&[u8]) -> bool) -> Option<&[u8]> {
        let text = self.rest();
        memchr::memchr_iter(b'\n', text)
            .filter_map(|newline| text.split_at_checked(newline + 1))
            .find(|(_, after)| starts_document(after))
            .map(|(before, _)| before)
            .or(self.at_end.then_some(text))
    }
}

/// The JSON value that `text` starts with, and its length.
pub(super) fn first<'a, T: Deserialize<'a>>(text: &'a [u8]) -> serde_json::Result<(T, usize)> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter();
    let value = values.next().unwrap_or_else(|| Err(serde::de::Error::custom("no value")))?;
    Ok((value, values.byte_offset()))
}

fn is_separator(line: &[u8]) -> bool {
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
    matches!(line, [b'-', b'-', b'-', b' ' | b'\t' | b'\r' | b'\n', ..])
}

/// The length of the byte order marks, blank lines, comments and directives that `text` starts with.
fn filler(text: &[u8]) -> usize {
    let mut rest = text;
    loop {
        rest = rest.strip_prefix(BYTE_ORDER_MARK).unwrap_or(rest);
        let blank = rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        let skippable = matches!(rest.get(blank), Some(b'\n' | b'\r' | b'#'));
        let end = (skippable || rest.starts_with(b"%YAML"))
            .then(|| memchr::memchr2(b'\n', b'\r', rest))
            .flatten();
        match end.and_then(|end| rest.get(end + 1..)) {
            Some(after) => rest = after,
            None => return text.len() - rest.len(),
        }
    }
}

/// `error` of a document that starts on `line`, placed in the whole text.
pub(super) fn json_error(error: &serde_json::Error, line: usize) -> Error {
    let text = error.to_string();
    let cause = text.rsplit_once(" at line ").map_or(text.as_str(), |(cause, _)| cause);
    let message = match error.is_eof() {
        true => "the JSON ends in mid-object; the file may be cut short".to_owned(),
        false => format!("not valid JSON: {cause} (column {})", error.column()),
    };
    Error::at(line + error.line().saturating_sub(1), message)
}
