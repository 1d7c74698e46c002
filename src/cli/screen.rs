//! Text for people: tables, sections and colour. Nothing that passes through here can steer a
//! terminal.

use std::io::{self, Write};
use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};
use anyhow::{Result, anyhow};
use tabwriter::TabWriter;

use super::output::{self, harmless};
use crate::api::Time;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const WARN: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// On a terminal only, unless NO_COLOR or CLICOLOR_FORCE says otherwise.
static HAS_COLOUR: LazyLock<bool> =
    LazyLock::new(|| anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never);

/// Untrusted text, and how to show it.
#[derive(Clone)]
pub struct Span(pub Style, pub String);

impl<T: Into<String>> From<T> for Span {
    fn from(text: T) -> Self {
        Self(PLAIN, text.into())
    }
}

/// A row of cells, each from a [`Span`] or from text.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($crate::cli::screen::Span::from($cell)),*] };
}
pub(super) use row;

pub fn text(field: &Option<String>) -> Span {
    field.as_deref().unwrap_or_default().into()
}

fn paint(style: Style, line: &str) -> String {
    match *HAS_COLOUR {
        true => format!("{style}{}{style:#}", harmless(line)),
        false => harmless(line),
    }
}

pub fn title(text: &str) -> Result<()> {
    output::result(paint(STRONG, text))
}

/// A heading and its indented items, or nothing if there are none.
pub fn section(heading: &str, items: impl IntoIterator<Item: Into<Span>>) -> Result<()> {
    let mut text = String::new();
    for Span(style, item) in items.into_iter().map(Into::into) {
        for line in item.trim_end().lines() {
            text.push_str(format!("\n  {}", paint(style, line)).trim_end_matches(' '));
        }
    }
    match text.is_empty() {
        true => Ok(()),
        false => output::result(format_args!("\n{}{text}", paint(STRONG, heading))),
    }
}

/// Labelled values, of which empty ones are left out.
pub fn fields(fields: impl IntoIterator<Item = (&'static str, Span)>) -> Result<()> {
    let given = fields.into_iter().filter(|(_, value)| !value.1.is_empty());
    columns(given.map(|(label, value)| row![format!("{label}:"), value]))
}

/// Aligns rows, each on one line.
pub fn columns(rows: impl IntoIterator<Item = Vec<Span>>) -> Result<()> {
    let mut aligned = TabWriter::new(Vec::new()).padding(3).ansi(true);
    for row in rows {
        let cell = |Span(style, text): &Span| match Vec::from_iter(text.split_whitespace()) {
            words if words.is_empty() => "-".into(),
            words => paint(*style, &words.join(" ")),
        };
        writeln!(aligned, "{}", Vec::from_iter(row.iter().map(cell)).join("\t"))?;
    }
    let aligned = aligned.into_inner().map_err(|error| anyhow!("{error}"))?;
    String::from_utf8_lossy(&aligned).lines().try_for_each(output::result)
}

/// How long ago, as kubectl rounds it.
pub fn age(since: Option<&Time>) -> String {
    let Some(since) = since else { return String::new() };
    match jiff::Timestamp::now().duration_since(since.0).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn shortened(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", text[..end].trim_end()),
        None => text.into(),
    }
}
