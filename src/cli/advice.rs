//! The controller advises on a Subscription's fields. A command's user needs the flags that set them.

use anyhow::{Error, anyhow};

/// Each field with what sets it.
pub type Flags = [(&'static str, &'static str)];

pub const OF_INSTALL: &Flags = &[
    ("spec.preset", "--preset"),
    ("spec.source ", "--catalog"),
    ("spec.channel", "PACKAGE/CHANNEL"),
    ("spec.version", "PACKAGE@RANGE"),
    ("spec.config.values", "--values or --set"),
    ("imagePullSecrets", "--pull-secret"),
    ("targetNamespaces", "--target-namespace"),
];

pub const OF_RESOLVE: &Flags = &[("spec.provided", "--provided")];

pub fn with_flags(error: Error, flags: &Flags) -> Error {
    let message = format!("{error:#}");
    let named = flags.iter().filter(|(field, _)| message.contains(field));
    let hints = named.map(|(field, flag)| format!("\nHere, {flag} sets {}.", field.trim()));
    anyhow!("{message}{}", String::from_iter(hints))
}
