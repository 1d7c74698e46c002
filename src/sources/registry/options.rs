//! The flags that say how registries are reached, and which.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use crate::content::bundle::names::split_port;
use crate::content::reference::{Mirror, Mirrors};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

// Shared by the controller and every command. A doc comment here would become the help's text.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Registry options")]
pub struct Options {
    /// Reach this registry over plain HTTP (repeatable)
    #[arg(long, value_name = "HOST[:PORT]", global = true)]
    plain_http: Vec<HostPattern>,

    /// Trust the certificate authorities in this PEM file, besides the system's (repeatable)
    #[arg(long, value_name = "FILE", global = true)]
    pub(super) registry_ca: Vec<PathBuf>,

    /// Refuse all registries and catalog addresses but these; *.DOMAIN works too (repeatable)
    #[arg(long, value_name = "HOST[:PORT]", global = true)]
    allow_registry: Vec<HostPattern>,

    /// Take images below ORIGIN from MIRROR, as in quay.io=registry.example/quay (repeatable)
    #[arg(long, value_name = "ORIGIN=MIRROR", global = true)]
    mirror: Vec<Mirror>,

    /// Give up on a registry that is silent for this long [default: 30]
    #[arg(long, value_name = "SECONDS", global = true)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    registry_timeout: Option<u64>,

    #[arg(skip)]
    pub(super) is_patient: bool,
}

impl Options {
    /// For a command, which nobody runs again by itself: it slows down when a registry asks.
    pub fn patient(self) -> Self {
        Self { is_patient: true, ..self }
    }

    /// Whether the allow-list, if there is one, has this `HOST[:PORT]`.
    pub fn allows(&self, host_port: &str) -> bool {
        self.allow_registry.is_empty() || any_matches(&self.allow_registry, host_port, 443)
    }

    pub fn mirrors(&self) -> Mirrors {
        self.mirror.iter().cloned().collect()
    }

    /// The certificates of `--registry-ca` as PEM, without whatever else their files hold.
    pub fn authorities(&self) -> Result<String, super::Error> {
        super::tls::certificates_as_pem(&self.registry_ca)
    }

    /// The flags that give these options on another machine: all but those that name a file.
    pub fn as_flags(&self) -> Vec<String> {
        fn each(flag: &str, values: impl IntoIterator<Item: fmt::Display>) -> Vec<String> {
            values.into_iter().map(|value| format!("--{flag}={value}")).collect()
        }
        [
            each("plain-http", &self.plain_http),
            each("allow-registry", &self.allow_registry),
            each("mirror", &self.mirror),
            each("registry-timeout", self.registry_timeout),
        ]
        .concat()
    }

    pub(super) fn is_plain_http(&self, host_port: &str) -> bool {
        any_matches(&self.plain_http, host_port, 80)
    }

    pub(super) fn timeout(&self) -> Duration {
        self.registry_timeout.map_or(DEFAULT_TIMEOUT, Duration::from_secs)
    }
}

fn any_matches(patterns: &[HostPattern], host_port: &str, default_port: u16) -> bool {
    split_port(host_port).is_some_and(|(host, port)| {
        let (host, port) = (host.to_ascii_lowercase(), port.unwrap_or(default_port));
        patterns.iter().any(|pattern| pattern.matches(&host, port))
    })
}

/// A host, or with `*.` all hosts below a domain; on one port, or on any.
#[derive(Clone, Debug)]
struct HostPattern {
    host: String,
    below: bool,
    port: Option<u16>,
}

impl HostPattern {
    fn matches(&self, host: &str, port: u16) -> bool {
        let host_matches = match host.strip_suffix(&self.host) {
            Some(rest) if self.below => rest.ends_with('.'),
            rest => rest == Some(""),
        };
        host_matches && self.port.is_none_or(|wanted| wanted == port)
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.below { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl FromStr for HostPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let domain = text.strip_prefix("*.");
        let (host, port) = split_port(domain.unwrap_or(text))
            .ok_or("expected a host and an optional port, with no scheme or path")?;
        Ok(Self { host: host.to_ascii_lowercase(), below: domain.is_some(), port })
    }
}
