//! The flags that send events to a URL.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use reqwest::Url;

use crate::cli::output::wrong_usage;
use crate::cli::values;
use crate::content::document::make_utf8;
use crate::events::{Sink, Webhook};
use crate::sources::registry::is_loopback;

/// No flag takes the key itself, since every user of a machine can read a command line.
const KEY_VARIABLE: &str = "KEELSON_HMAC_KEY";
const MAX_KEY_BYTES: usize = 4096;

// A doc comment here would become the help's text.
#[derive(clap::Args)]
#[command(next_help_heading = "Delivery options")]
pub struct Destination {
    /// Post each event to this URL, signed, until it is accepted [default: print it]
    #[arg(long, value_name = "URL", value_parser = values::url)]
    post: Option<Url>,

    /// A file with the text that signs the events [default: the variable KEELSON_HMAC_KEY]
    #[arg(long, value_name = "FILE", requires = "post")]
    hmac_key_file: Option<PathBuf>,

    /// PEM certificates to trust for the URL, beside the system's
    #[arg(long, value_name = "FILE", requires = "post")]
    post_ca: Option<PathBuf>,
}

impl Destination {
    pub fn open(self, shows_secrets: bool) -> Result<Sink> {
        let Some(url) = self.post else {
            return Ok(Sink::lines());
        };
        if shows_secrets && url.scheme() == "http" && !is_loopback(&url) {
            wrong_usage(
                "--show-secrets would send Secrets unencrypted; give --post an https:// URL",
            );
        }
        let key = match (&self.hmac_key_file, std::env::var_os(KEY_VARIABLE)) {
            (Some(path), _) => read_key(path)
                .with_context(|| format!("cannot use the HMAC key in {}", path.display()))?,
            (None, Some(value)) => as_key(value.into_encoded_bytes())
                .with_context(|| format!("cannot use the HMAC key in {KEY_VARIABLE}"))?,
            (None, None) => wrong_usage(&format!(
                "--post needs a key to sign with: give --hmac-key-file, or set {KEY_VARIABLE}"
            )),
        };
        Ok(Sink::Webhook(Box::new(Webhook::new(url, key.as_bytes(), self.post_ca.as_slice())?)))
    }
}

fn read_key(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_KEY_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    as_key(bytes)
}

/// The text without what an editor or `echo` puts around it.
fn as_key(mut bytes: Vec<u8>) -> Result<String> {
    ensure!(bytes.len() <= MAX_KEY_BYTES, "it is longer than the limit of {MAX_KEY_BYTES} bytes");
    make_utf8(&mut bytes);
    let text = String::from_utf8(bytes).unwrap_or_default();
    let is_line = !text.trim().is_empty() && !text.trim().contains(char::is_control);
    ensure!(is_line, "it must be one line of text, such as `openssl rand -hex 32` prints");
    Ok(text.trim().into())
}
