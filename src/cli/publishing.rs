//! What the bundle and catalog commands share.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::output;
use crate::authoring::fitness;
use crate::content::bundle::{Bundle, Files, Report};
use crate::content::document::{self, Fault, Location, Severity, printable};
use crate::sources::fetch::Source;
use crate::sources::registry::{self, Built, Credentials, Registry};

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
        output::note(format_args!("{}: {fault}", if is_error { "error" } else { "warning" }));
        usize::from(is_error)
    };
    faults.into_iter().map(show).sum()
}

/// Adds to `found` what only the controller's own checks show.
pub fn with_fitness(source: &Source, mut found: Report) -> Report {
    let is_valid = found.faults.iter().all(|fault| fault.severity == Severity::Warning);
    let refusal =
        found.bundle.as_ref().filter(|_| is_valid).and_then(|it| fitness::check(it).err());
    let place = Location::file(&source.name);
    found
        .faults
        .extend(refusal.map(|why| place.invalid(format!("a cluster would refuse it. {why}"))));
    found
}

/// Fails if there are `errors`, saying that nothing was `done`.
pub fn stop_on(errors: usize, done: &str) -> Result<()> {
    anyhow::ensure!(errors == 0, "found {}; nothing was {done}", output::count(errors, "error"));
    Ok(())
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
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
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

/// The bundle in a folder or an image that must hold just one.
pub async fn one_bundle(dir_or_ref: &str, options: &registry::Options) -> Result<Bundle> {
    let sources = Source::find(dir_or_ref, options).await?;
    let found = only(&sources, dir_or_ref)?.inspect();
    let errors = report(found.faults.iter().filter(|it| it.is_fatal()), Severity::Fatal);
    found.bundle.with_context(|| format!("found {}", output::count(errors, "error")))
}

pub fn only<'a>(sources: &'a [Source], name: &str) -> Result<&'a Source> {
    match sources {
        [source] => Ok(source),
        _ => bail!("{} holds {} bundles; name the folder of one", printable(name), sources.len()),
    }
}

pub fn image(mut files: Files, labels: &BTreeMap<String, String>) -> Result<Built> {
    // Other readers of these images know only plain UTF-8.
    for bytes in files.values_mut() {
        document::make_utf8(bytes);
    }
    Ok(Built::new(&files, labels)?)
}

/// Pushes `image` and prints its reference by digest.
pub async fn push(reference: &str, image: &Built, options: &registry::Options) -> Result<()> {
    let registry = Registry::new(options, None)?;
    registry.push_built(reference, image, &Credentials::of_user()).await?;
    output::result(registry::pin(reference, &image.digest))
}
