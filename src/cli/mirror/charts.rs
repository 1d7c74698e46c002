//! What a mirror of charts is made of: the charts, and the images that Helm renders into them.

use anyhow::{Context, Result, anyhow};
use serde_json::Value;

use super::image_set::Images;
use super::run::{Finale, Work};
use crate::api::kind;
use crate::cli::output;
use crate::content::bundle::mentions;
use crate::content::catalog::Entry;
use crate::content::chart::Chart;
use crate::content::chart::repository::OCI;
use crate::content::document::printable;
use crate::render::chart::{Manifests, hooks};
use crate::sources::charts;
use crate::sources::helm::{self, Failure, Rendering};
use crate::sources::registry::{Built, Credentials, PublicKeys, Registry};

pub struct Charts<'a> {
    pub repository: &'a str,
    pub client: (&'a Registry, &'a Credentials),
    pub keys: Option<PublicKeys>,
    pub values: Value,
}

impl Charts<'_> {
    pub async fn work(&self, entries: Vec<&Entry>) -> Result<Work> {
        output::note(format_args!("rendering {}", output::count(entries.len(), "chart")));
        let (mut found, mut catalogs) = (Vec::new(), Vec::new());
        for entry in entries {
            let (finale, manifests) =
                self.read(entry).await.with_context(|| printable(&entry.name))?;
            let used = manifests
                .templated
                .iter()
                .filter(|it| it["kind"] != kind::CRD.1 && hooks::is_used(it));
            used.for_each(|manifest| find_images(manifest, &mut found));
            catalogs.push(finale);
        }
        let mut images = Images::default();
        images.add_found(&found);
        Ok(Work { images: images.into_work(), catalogs })
    }

    async fn read(&self, entry: &Entry) -> Result<(Finale, Manifests)> {
        let (registry, credentials) = self.client;
        let (digest, archive) =
            charts::pull(registry, &entry.image, credentials, self.keys.as_ref()).await?;
        let chart = Chart::read(&archive).map_err(|why| anyhow!(why))?;
        let rendering = Rendering {
            chart: &chart,
            release: "mirror",
            namespace: "default",
            values: &self.values,
            is_upgrade: false,
            kube_version: None,
            server: None,
        };
        let output =
            helm::template(&std::env::temp_dir(), &rendering).await.map_err(|it| match it {
                Failure::Refused(why) => {
                    anyhow!("{}. Give it values with --values", printable(&why))
                }
                Failure::Unavailable(why) => anyhow!(why),
            })?;
        let finale = match entry.image.strip_prefix(OCI) {
            Some(reference) => Finale::Copy(reference.into(), digest),
            None => {
                let place = self.repository.split_once("://").map_or("", |it| it.1).to_lowercase();
                let tag = entry.version.to_string().replace('+', "_");
                Finale::Write(format!("{place}/{}:{tag}", entry.package), Built::of_chart(&chart))
            }
        };
        Ok((finale, Manifests::parse(&output).map_err(|why| anyhow!(printable(&why)))?))
    }
}

/// Each with whether it is clearly an image. Custom resources name them as containers do.
fn find_images(value: &Value, found: &mut Vec<(String, bool)>) {
    if let Some(image) = value["image"].as_str() {
        found.push((image.into(), true));
        found.extend(mentions(value).into_iter().map(|it| (it.image.into(), it.is_clear)));
    }
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    fields.chain(value.as_array().into_iter().flatten()).for_each(|it| find_images(it, found));
}
