//! Writes results to standard output and notes to standard error.
//!
//! A reader that stops early, as `head` does, is no failure: the rest is dropped, and the exit
//! code still tells how the command went.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::Result;

use crate::content::document::printable;
pub use crate::wording::count;

/// Writes one line of the result.
pub fn result(line: impl Display) -> Result<()> {
    match writeln!(io::stdout().lock(), "{line}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => Ok(outcome?),
    }
}

/// Writes what a command has done, or would have.
pub fn done(what: impl Display, dry_run: bool) -> Result<()> {
    let remark = if dry_run { " (dry run)" } else { "" };
    result(harmless(&what.to_string()) + remark)
}

/// Writes progress or advice, which may quote anything.
pub fn note(text: impl Display) {
    let lines = String::from_iter(text.to_string().split('\n').map(|line| harmless(line) + "\n"));
    let _ = io::stderr().write_all(lines.as_bytes());
}

pub fn progress(step: &str) {
    note(step);
}

pub fn warn(fault: impl Display) {
    note(format_args!("warning: {fault}"));
}

pub fn warn_of(faults: &[String]) {
    faults.iter().for_each(warn);
}

/// As [`printable`], but never cut short: the end of a message is its remedy.
pub fn harmless(line: &str) -> String {
    const PIECE: usize = 256;
    let characters = Vec::from_iter(line.chars());
    characters.chunks(PIECE).map(|piece| printable(&String::from_iter(piece))).collect()
}

/// Ends the process as clap does, for wrong usage that only a look at the arguments' files shows.
pub fn wrong_usage(message: &str) -> ! {
    let kind = clap::error::ErrorKind::MissingRequiredArgument;
    clap::Error::raw(kind, format!("{message}\n")).exit()
}
