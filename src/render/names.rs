//! Derived names. They depend on nothing but their inputs, so they survive restarts.

use crate::api::labels;
use crate::digest;

const LABEL_LIMIT: usize = 63;

fn cut(text: &str, limit: usize) -> &str {
    let end = text.floor_char_boundary(limit);
    text[..end].trim_end_matches(|c: char| !c.is_ascii_alphanumeric())
}

/// `prefix`, shortened as needed, and a hash of `identity`, in at most 63 characters.
pub fn hashed(prefix: &str, identity: &str) -> String {
    let hash = digest::short(identity);
    format!("{}-{hash}", cut(prefix, LABEL_LIMIT - hash.len() - 1))
}

/// `name` if it can be a label's value, else a stand-in that no other name has.
pub fn label_value(name: &str) -> String {
    let legal = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if name.len() <= LABEL_LIMIT && name.chars().all(legal) {
        return name.into();
    }
    hashed(&name.replace(|c| !legal(c), "-"), name)
}

/// `name` as an object can have it. Older catalogs have packages with capitals and underscores.
pub fn of_object(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-")
}

/// The Service in front of a Deployment's webhooks and APIs.
pub fn service(deployment: &str) -> String {
    label_value(&format!("{}-service", deployment.replace('.', "-")))
}

pub fn certificate(deployment: &str) -> String {
    format!("{}-cert", service(deployment))
}

/// The name of an install's Operator object. It is cut as OLM cuts it, unless a name that is padded or
/// has a dot in it would then pass for that of another package or namespace.
pub fn operator(package: &str, namespace: &str) -> String {
    let whole = format!("{package}.{namespace}");
    match cut(&whole, LABEL_LIMIT) {
        short if whole.len() <= LABEL_LIMIT => short.into(),
        short if short.len() >= LABEL_LIMIT - 1 && !package.contains('.') => short.into(),
        _ => hashed(&whole.replace('.', "-"), &whole),
    }
}

pub fn operator_label(package: &str, namespace: &str) -> String {
    format!("{}{}", labels::OPERATOR_PREFIX, operator(package, namespace))
}

/// The hash that OLM uses in label and annotation keys: FNV-1a in 64 bits.
pub fn fnv(text: &str) -> String {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    format!("{:x}", text.bytes().fold(0xcbf2_9ce4_8422_2325, step))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_padded_name_does_not_pass_for_another_installs() {
        let (padding, long) = ("-".repeat(60), "a".repeat(59));
        assert_ne!(operator(&format!("app.ops{padding}x"), "team"), operator("app", "ops"));
        assert_ne!(operator("app", &format!("ops{padding}x")), operator("app", "ops"));
        assert_ne!(operator(&format!("{long}.ops"), "team"), operator(&long, "ops"));
        assert_eq!(operator(&long, "operators"), format!("{long}.ope"));
    }
}
