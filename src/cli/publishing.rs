//! What the bundle and catalog commands share.

use std::num::NonZero;
use std::sync::mpsc;
use std::thread;

use anyhow::Result;
use serde_json::Value;

use super::output;
use crate::bundle::{Files, Report};
use crate::document::{self, Fault, Severity};
use crate::fetch::Source;
use crate::registry::{self, Credentials, Registry};

const MAX_THREADS: usize = 8;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// One object a line
    #[default]
    Json,
    Yaml,
}

impl Format {
    /// `object` as one document of a stream, without a line break at the end.
    pub fn write(self, object: &Value) -> Result<String> {
        Ok(match self {
            Self::Json => object.to_string(),
            Self::Yaml => {
                let yaml = document::to_yaml(object)?;
                format!("---\n{}", yaml.strip_suffix('\n').unwrap_or(&yaml))
            }
        })
    }
}

/// Shows `faults` and returns how many are errors: those of severity `bar` or worse.
pub fn report<'a>(faults: impl IntoIterator<Item = &'a Fault>, bar: Severity) -> usize {
    let show = |fault: &Fault| {
        let is_error = fault.severity >= bar;
        output::note(format_args!(
            "{}: {fault}",
            if is_error { "error" } else { "warning" }
        ));
        usize::from(is_error)
    };
    faults.into_iter().map(show).sum()
}

/// The bundles that `arguments` stand for, and how many arguments were reported as unreadable.
pub async fn find_bundles(
    arguments: &[String],
    options: &registry::Options,
) -> (Vec<Source>, usize) {
    let (mut sources, mut failures) = (Vec::new(), 0);
    for argument in arguments {
        match Source::find(argument, options).await {
            Ok(found) => sources.extend(found),
            Err(error) => {
                output::note(format_args!("error: {error}"));
                failures += 1;
            }
        }
    }
    (sources, failures)
}

/// Reads `sources` on several threads, and hands their reports to `take` in order.
pub fn inspect_all<'a>(
    sources: &'a [Source],
    mut take: impl FnMut(&'a Source, Report) -> Result<()>,
) -> Result<()> {
    let threads = thread::available_parallelism()
        .map_or(1, NonZero::get)
        .min(MAX_THREADS);
    thread::scope(|scope| {
        let start = |first: usize| {
            let (sender, receiver) = mpsc::sync_channel(4);
            let mut share = sources.iter().skip(first).step_by(threads);
            scope.spawn(move || share.all(|source| sender.send(source.inspect()).is_ok()));
            receiver
        };
        let receivers: Vec<_> = (0..threads).map(start).collect();
        let mut turns = sources.iter().zip(receivers.iter().cycle());
        turns.try_for_each(|(source, receiver)| take(source, receiver.recv()?))
    })
}

/// Pushes `files` as an image and prints its reference by digest.
pub async fn push(
    reference: &str,
    mut files: Files,
    labels: &std::collections::BTreeMap<String, String>,
    options: &registry::Options,
) -> Result<()> {
    // Other readers of these images know only plain UTF-8.
    for bytes in files.values_mut() {
        document::make_utf8(bytes);
    }
    let registry = Registry::new(options, None)?;
    let digest = registry
        .push(reference, &files, labels, &Credentials::of_user())
        .await?;
    Ok(output::result(registry::pin(reference, &digest))?)
}
