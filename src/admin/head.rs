//! What only the bundle at a channel's head can tell, which is pulled with the caller's own logins.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};

use super::Channel;
use crate::api::ObjectId;
use crate::authoring::preview;
use crate::content::bundle::Bundle;
use crate::sources::fetch;
use crate::sources::registry::{self, Credentials, Registry};

/// Advice must not hold up a command or a page for long.
const PATIENCE: Duration = Duration::from_secs(5);

pub async fn pull_head(channel: &Channel, options: &registry::Options) -> Result<Bundle> {
    let reference =
        channel.image.as_deref().context("the catalog names no image for its bundle")?;
    let pulled = Registry::new(options, None)?.pull(reference, &Credentials::of_user()).await;
    Ok(fetch::bundle(&pulled.context("its bundle cannot be pulled from here")?)?)
}

/// The ConfigMaps and Secrets that the admin has to bring. Those of a chart depend on its values.
pub async fn prerequisites(
    channel: &Channel,
    options: &registry::Options,
) -> Result<Vec<ObjectId>> {
    if channel.chart().is_some() {
        return Ok(Vec::new());
    }
    let bundle = tokio::time::timeout(PATIENCE, pull_head(channel, options)).await;
    let bundle = bundle.context("its registry is slow to answer")??;
    preview::prerequisites(&bundle).map_err(|why| anyhow!(why))
}

/// Tells what to do about `needs`, which are not empty.
pub fn advice_on(package: &str, needs: &[ObjectId]) -> String {
    let names = Vec::from_iter(needs.iter().map(|id| format!("{} {}", id.kind, id.name)));
    let is_aws = package.starts_with("ack-") && package.ends_with("-controller");
    let remedy = match is_aws {
        true => {
            "Apply Keelson's manifests/aws-preset.yaml in its namespace, with your region in it, and give --preset aws"
        }
        false => "Create that in its namespace, or give a --preset whose configMaps fill it",
    };
    format!("{package} needs {}, which it does not bring. {remedy}.", names.join(" and "))
}
