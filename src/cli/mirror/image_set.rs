//! What a mirror of a catalog is made of: the pruned catalog, and the images that it leads to.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use crate::cli::output::{self, count};
use crate::cli::publishing::report;
use crate::content::bundle::{Files, names};
use crate::content::catalog::build::Draft;
use crate::content::catalog::{self, Catalog, Entry};
use crate::content::document::{self, Place, Severity, printable};
use crate::content::reference::Reference;
use crate::json::Json;
use crate::resolve::selection::Selection;
use crate::sources::fetch::{self, Origin};
use crate::sources::registry::{Credentials, Registry};

const CONCURRENT_PULLS: usize = 8;

pub struct ImageSet {
    pub catalog: Files,
    pub images: Images,
}

#[derive(Default)]
pub struct Images(BTreeSet<String>);

impl ImageSet {
    /// With the images that the catalog itself names.
    pub fn of(origin: &Origin, selection: &Selection) -> Result<Self> {
        let mut set = Self { catalog: Files::new(), images: Images::default() };
        for (package, draft) in drafts(origin, selection)? {
            let (objects, faults) = draft.finish();
            let fatal = faults.iter().filter(|fault| fault.is_fatal());
            let (errors, name) = (report(fatal, Severity::Fatal), printable(&package));
            ensure!(errors == 0, "cannot prune package {name}; mirror all its versions");
            let bundles = objects.iter().filter(|it| it["schema"] == catalog::BUNDLE);
            let named = bundles.flat_map(|it| it.items("/relatedImages").iter().chain([it]));
            set.images.add(named.map(|holder| holder.text("/image")));
            let lines: String = objects.iter().map(|it| format!("{it}\n")).collect();
            set.catalog.insert(format!("{package}/catalog.json"), lines.into_bytes());
        }
        Ok(set)
    }

    /// Adds the images that the bundles name, which a catalog need not repeat.
    pub async fn add_operator_images(
        &mut self,
        catalog: &Catalog,
        selection: &Selection,
        (registry, credentials): (&Registry, &Credentials),
    ) -> Result<()> {
        let entries = selection.entries(catalog);
        let (bundles, packages) =
            (count(entries.len(), "bundle"), count(selection.packages.len(), "package"));
        output::note(format_args!("reading {bundles} of {packages}"));
        let read = async |(entry, _): (&Entry, &str)| {
            let bundle = match &*entry.image {
                "" => fetch::inline_bundle(entry),
                image => fetch::bundle(&registry.pull(image, credentials).await?),
            };
            let bundle = bundle.with_context(|| printable(&entry.name))?;
            let declared = bundle.images().chain(bundle.operand_images());
            let declared = declared.map(|(image, _)| (image.to_owned(), true));
            let mentioned = bundle.mentioned_images().map(|it| (it.image.to_owned(), it.is_clear));
            anyhow::Ok(Vec::from_iter(declared.chain(mentioned)))
        };
        let found = stream::iter(entries).map(read).buffered(CONCURRENT_PULLS);
        self.images.add_found(&found.try_concat().await?);
        Ok(())
    }
}

impl Images {
    pub fn into_work(self) -> Vec<(String, Option<String>)> {
        self.0.into_iter().map(|image| (image, None)).collect()
    }

    /// Each comes with whether it is clearly an image.
    pub fn add_found(&mut self, found: &[(String, bool)]) {
        self.add(found.iter().filter(|(_, is_clear)| *is_clear).map(|(image, _)| image.as_str()));
        self.add_doubtful(found.iter().map(|(image, _)| image.as_str()));
    }

    /// The controller will look in the mirror for whatever names a registry that is mirrored.
    fn add_doubtful<'a>(&mut self, images: impl Iterator<Item = &'a str>) {
        let host = |image: &str| Reference::parse(image).ok().map(|name| name.registry);
        let mirrored: BTreeSet<_> = self.0.iter().filter_map(|image| host(image)).collect();
        let open = images.filter(|image| names::is_image(image) && !self.0.contains(*image));
        let (wanted, others): (BTreeSet<_>, BTreeSet<_>) =
            open.partition(|image| host(image).is_some_and(|it| mirrored.contains(&it)));
        self.add(wanted.into_iter());
        for text in others {
            output::warn(format_args!(
                "{text} in a container's arguments or variables is not copied; if it is \
                 an image, a bundle should list it in spec.relatedImages"
            ));
        }
    }

    fn add<'a>(&mut self, images: impl Iterator<Item = &'a str>) {
        let valid = images.filter(|image| names::is_image(image));
        self.0.extend(valid.map(str::to_owned));
    }
}

/// Streams the catalog, and keeps only what is selected.
fn drafts(origin: &Origin, selection: &Selection) -> Result<BTreeMap<String, Draft>> {
    let mut drafts = BTreeMap::new();
    origin.walk(&mut |path, reader| {
        // What cannot be read belongs to a package that is invalid, and so not selected.
        document::objects::<document::Lazy>(reader, |found| {
            if let Ok((object, line)) = found
                && let package = catalog::package_of(object)
                && selection.packages.contains_key(&package)
                && let Ok(value) = serde_json::from_str::<Value>(&object.to_json())
            {
                let draft = drafts.entry(package).or_insert_with_key(|it| Draft::new(it));
                draft.keep(value.into(), &Place::file(path).line(line));
            }
            ControlFlow::Continue(())
        })
    })?;
    for (package, channels) in &selection.packages {
        if let Some(draft) = drafts.get_mut(package) {
            draft.retain(channels);
        }
    }
    Ok(drafts)
}
