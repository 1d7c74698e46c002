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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_fields_that_a_message_names_get_their_flags() {
        let error =
            anyhow!("fill it from spec.preset, or check spec.sourceNamespace").context("s3");
        let told = with_flags(error, OF_INSTALL).to_string();
        assert_eq!(Vec::from_iter(told.lines().skip(1)), ["Here, --preset sets spec.preset."]);
    }
}
