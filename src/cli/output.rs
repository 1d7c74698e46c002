//! Writes results to standard output and notes to standard error.
//!
//! A reader that stops early, as `head` does, is no failure: the rest is dropped, and the exit
//! code still tells how the command went.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

/// Writes one line of the result.
pub fn result(line: impl Display) -> io::Result<()> {
    match writeln!(io::stdout().lock(), "{line}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome,
    }
}

/// Writes one line of progress or advice.
pub fn note(line: impl Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// `number` with `noun`, in the plural unless it is one.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Ends the process as clap does, for wrong usage that only a look at the arguments' files shows.
pub fn wrong_usage(message: &str) -> ! {
    let kind = clap::error::ErrorKind::MissingRequiredArgument;
    clap::Error::raw(kind, format!("{message}\n")).exit()
}
