//! Finds the images that a container is told of in its command, arguments and variables.

use serde_json::Value;

use super::names::{self, ImageName};
use super::{items, text};

/// Text of the form `HOST/PATH` with a tag or a digest.
pub struct Mention<'a> {
    pub image: &'a str,
    /// Whether more than its form speaks for an image. A taint or a label can have that form too.
    pub is_clear: bool,
}

pub fn mentions(container: &Value) -> Vec<Mention<'_>> {
    let own = names::split_registry(text(&container["image"])).map(|(host, _)| host);
    let mut labelled = Vec::new();
    let mut flag = "";
    for word in items(&container["command"]).chain(items(&container["args"])).map(text) {
        labelled.push((flag, word));
        flag = if word.starts_with('-') && !word.contains('=') { word } else { "" };
    }
    labelled.extend(items(&container["env"]).map(|it| (text(&it["name"]), text(&it["value"]))));

    let mut found = Vec::new();
    for (label, value) in labelled {
        let says_image = [label, value].iter().any(|it| it.to_lowercase().contains("image"));
        for image in words(value) {
            if let Ok(ImageName { registry: Some(host), tag, digest, .. }) = ImageName::parse(image)
                && tag.or(digest).is_some()
            {
                let is_clear = says_image || digest.is_some() || own == Some(host);
                found.push(Mention { image, is_clear });
            }
        }
    }
    found
}

/// `$`, `%` and `{` do not end a word, so that a name which is filled in later is no image.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "=,;\"'[]}".contains(c));
    let words = words.flat_map(|word| word.split("\\n")).flat_map(|word| word.split(":-"));
    words.map(|word| word.trim_start_matches("docker://").trim_start_matches("oci://"))
}
