//! The flags that send events to a URL.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use reqwest::Url;

use crate::cli::output::wrong_usage;
use crate::cli::values;
use crate::content::document::make_utf8;
use crate::events::{Chat, Form, Sink, Webhook};
use crate::sources::registry::is_loopback;

/// No flag takes the key or a chat's URL itself, since every user of a machine can read a command line.
const KEY_VARIABLE: &str = "KEELSON_HMAC_KEY";
const URL_VARIABLE: &str = "KEELSON_POST_URL";
const MAX_LINE_BYTES: usize = 4096;

// A doc comment here would become the help's text.
#[derive(clap::Args)]
#[command(next_help_heading = "Delivery options")]
pub struct Destination {
    /// Post each event until it is accepted: signed to a URL, or as a message to `slack` or `teams`
    /// [default: print it]
    #[arg(long, value_name = "URL|slack|teams", value_parser = receiver)]
    post: Option<Receiver>,

    /// A file with the webhook's URL, for slack or teams [default: the variable KEELSON_POST_URL]
    #[arg(long, value_name = "FILE", requires = "post", conflicts_with = "hmac_key_file")]
    url_file: Option<PathBuf>,

    /// A file with the text that signs the events [default: the variable KEELSON_HMAC_KEY]
    #[arg(long, value_name = "FILE", requires = "post")]
    hmac_key_file: Option<PathBuf>,

    /// PEM certificates to trust for the URL, beside the system's
    #[arg(long, value_name = "FILE", requires = "post")]
    post_ca: Option<PathBuf>,
}

#[derive(Clone)]
enum Receiver {
    Url(Url),
    Chat(Chat),
}

fn receiver(text: &str) -> Result<Receiver, &'static str> {
    match text.to_lowercase().as_str() {
        "slack" => Ok(Receiver::Chat(Chat::Slack)),
        "teams" => Ok(Receiver::Chat(Chat::Teams)),
        _ => values::url(text)
            .map(Receiver::Url)
            .or(Err("give slack, teams, or a URL that starts with https:// or http://")),
    }
}

impl Destination {
    pub fn open(self, shows_secrets: bool) -> Result<Sink> {
        let is_exposed = |url: &Url| url.scheme() == "http" && !is_loopback(url);
        let (url, form) = match self.post {
            None => return Ok(Sink::lines()),
            Some(Receiver::Url(url)) if shows_secrets && is_exposed(&url) => wrong_usage(
                "--show-secrets would send Secrets unencrypted; give --post an https:// URL",
            ),
            Some(Receiver::Url(url)) => {
                let key = secret("the HMAC key", self.hmac_key_file.as_deref(), KEY_VARIABLE)?;
                (url, Form::Signed(key.unwrap_or_else(|| wrong_usage(&format!(
                    "--post needs a key to sign with: give --hmac-key-file, or set {KEY_VARIABLE}. \
                     For a chat, use --post slack or --post teams"
                )))))
            }
            Some(Receiver::Chat(chat)) => {
                let text = secret("the URL", self.url_file.as_deref(), URL_VARIABLE)?
                    .unwrap_or_else(|| {
                        wrong_usage(&format!(
                            "{chat} needs its webhook's URL: give --url-file, or set {URL_VARIABLE}"
                        ))
                    });
                let url = values::url(&text).ok().filter(|url| !is_exposed(url));
                (url.context("the webhook's URL must start with https://")?, Form::Chat(chat))
            }
        };
        Ok(Sink::Webhook(Box::new(Webhook::new(url, form, self.post_ca.as_slice())?)))
    }
}

/// One line of text, from `file` or else from `variable`.
fn secret(what: &str, file: Option<&Path>, variable: &str) -> Result<Option<String>> {
    match file {
        Some(path) => read_line(path)
            .map(Some)
            .with_context(|| format!("cannot use {what} in {}", path.display())),
        None => {
            let line = std::env::var_os(variable).map(|value| as_line(value.into_encoded_bytes()));
            line.transpose().with_context(|| format!("cannot use {what} in {variable}"))
        }
    }
}

fn read_line(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_LINE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    as_line(bytes)
}

/// The text without what an editor or `echo` puts around it.
fn as_line(mut bytes: Vec<u8>) -> Result<String> {
    ensure!(bytes.len() <= MAX_LINE_BYTES, "it is longer than the limit of {MAX_LINE_BYTES} bytes");
    make_utf8(&mut bytes);
    let text = String::from_utf8(bytes).unwrap_or_default();
    let is_line = !text.trim().is_empty() && !text.trim().contains(char::is_control);
    ensure!(is_line, "it must be one line of text");
    Ok(text.trim().into())
}
