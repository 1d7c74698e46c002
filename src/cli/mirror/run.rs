//! Does the copying, and says how far it has come.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};

use crate::cli::output::{self, count};
use crate::content::document::printable;
use crate::content::reference::Reference;
use crate::sources::registry::{Built, Copier, Credentials, Destination, Layout, Registry, Role};

const CONCURRENT_IMAGES: usize = 4;
/// A blob of this size takes long enough to be worth a line.
const LARGE_BLOB: u64 = 32 << 20;
/// So many failures with no success between them are not about single images.
const MAX_FAILURES_IN_A_ROW: usize = 20;

#[derive(Default)]
pub struct Work {
    /// References, each with its digest if that is settled.
    pub images: Vec<(String, Option<String>)>,
    pub catalogs: Vec<Finale>,
}

/// A catalog or a chart, with the reference that it had.
pub enum Finale {
    Copy(String, String),
    Write(String, Built),
}

impl Work {
    /// The references of the images and the catalogs.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        let catalogs =
            self.catalogs.iter().map(|(Finale::Copy(name, _) | Finale::Write(name, _))| name);
        self.images.iter().map(|(image, _)| image).chain(catalogs)
    }

    pub async fn run(
        &self,
        (registry, credentials): (&Registry, &Credentials),
        from: Option<&Layout>,
        to: &Destination,
    ) -> Result<()> {
        let on_blob = &|image: &str, bytes| {
            if bytes >= LARGE_BLOB {
                let (image, size) = (printable(image), size(bytes));
                output::note(format_args!("{image}: copying a layer of {size}"));
            }
        };
        let copier = Copier { registry, credentials, from, to, on_blob };
        self.copy_images(&copier).await?;
        let mut written = Vec::new();
        for catalog in &self.catalogs {
            written.push(match catalog {
                Finale::Copy(name, digest) => {
                    copier.copy(name, Some(digest), Role::Catalog).await?;
                    (name.clone(), digest)
                }
                Finale::Write(name, it) => (copier.put_catalog(name, it).await?, &it.digest),
            });
        }
        match to {
            Destination::Layout(layout) => layout.save()?,
            Destination::Below(_) => self.advise(&written, to),
        }
        written.iter().map(|(name, digest)| to.pinned(name, digest)).try_for_each(output::result)
    }

    /// One image that fails does not stop the others, so that a run shows all that is wrong.
    async fn copy_images<'a>(&'a self, copier: &Copier<'_>) -> Result<()> {
        let copy = |(image, digest): &'a (String, Option<String>)| async move {
            let copied = copier.copy(image, digest.as_deref(), Role::Content).await;
            (printable(image), copied)
        };
        let queues = stream::iter(self.by_repository());
        let queues = queues.map(|images| Box::pin(stream::iter(images).then(copy)));
        let mut copies = queues.flatten_unordered(CONCURRENT_IMAGES).enumerate();
        let (total, mut failures, mut in_a_row) = (self.images.len(), 0, 0);
        while in_a_row < MAX_FAILURES_IN_A_ROW
            && let Some((done, (image, outcome))) = copies.next().await
        {
            in_a_row = if outcome.is_ok() { 0 } else { in_a_row + 1 };
            failures += usize::from(outcome.is_err());
            let line = match outcome {
                Ok(0) => format!("{image}: already there"),
                Ok(bytes) => format!("{image}: copied {}", size(bytes)),
                Err(error) => format!("error: {error}"),
            };
            output::note(format_args!("[{}/{total}] {line}", done + 1));
        }
        ensure!(
            failures == 0,
            "could not copy {}, so the catalog was not written; run this again to resume, with \
             --skip-image for any that is gone for good",
            count(failures, "image")
        );
        Ok(())
    }

    /// The images of one repository take turns. They often share blobs, and a registry that is
    /// storing one a second time may refuse a manifest that lists it.
    fn by_repository(&self) -> Vec<Vec<&(String, Option<String>)>> {
        let mut queues = BTreeMap::<_, Vec<_>>::new();
        for image in &self.images {
            let name = Reference::parse(&image.0).ok();
            queues.entry(name.map(|it| (it.registry, it.repository))).or_default().push(image);
        }
        queues.into_values().collect()
    }

    fn advise(&self, catalogs: &[(String, &String)], to: &Destination) {
        let rules: BTreeSet<_> = self.names().filter_map(|name| to.rule(name)).collect();
        output::note("Run the controller with:");
        for rule in rules {
            output::note(format_args!("  --mirror {rule}"));
        }
        for (name, _) in catalogs {
            let name = printable(name);
            output::note(format_args!("A CatalogSource then finds {name} there"));
        }
    }
}

fn size(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{} KiB", bytes.div_ceil(1 << 10)),
        _ => format!("{} MiB", bytes.div_ceil(1 << 20)),
    }
}
