//! Gets bundles and catalogs out of images and folders, for the stages that do no I/O.

mod error;
pub mod folder;
mod origin;
mod source;

pub use self::error::Error;
pub use self::origin::Origin;
use self::origin::{bundle_files, walk_catalog};
pub use self::source::Source;
use crate::content::bundle::Bundle;
use crate::content::catalog::{self, Catalog, Entry, Listing, Loader};
use crate::content::document::printable;
use crate::sources::registry::{self, Image};

/// The catalog in `image`. It is an error if it has packages and none of them can serve. Blocks.
pub fn catalog(image: &Image) -> Result<Catalog, Error> {
    let mut loader = Loader::default();
    walk_catalog(image, &mut |path, reader| loader.read(path, reader))?;
    Ok(loader.finish().0.serving()?)
}

/// Hands over the listing of each package of `catalog`, which was read from `image`. Blocks.
pub fn listings(
    image: &Image,
    catalog: &Catalog,
    take: &mut dyn FnMut(&str, Listing),
) -> Result<(), Error> {
    catalog.listings(|visit| walk_catalog(image, visit), take)
}

/// The bundle in `image`. Blocks.
pub fn bundle(image: &Image) -> Result<Bundle, Error> {
    Ok(Bundle::read(&bundle_files(image)?)?)
}

/// A catalog of just the bundle in `image`, which is found as `reference`. Blocks.
pub fn catalog_of_bundle(image: &Image, reference: &str) -> Result<Catalog, Error> {
    Ok(catalog::of_bundle(&bundle(image)?, reference)?)
}

/// The bundle of an entry that has no image.
pub fn inline_bundle(entry: &Entry) -> Result<Bundle, Error> {
    let manifests = entry.inline_manifests().map_err(|cause| {
        Error::Content(printable(&format!("bundle {} has no image, and {cause}", entry.name)))
    })?;
    let mut bundle = Bundle::from_objects(&entry.package, manifests)?;
    let required = entry.requires.iter().map(catalog::Requirement::to_property);
    bundle.declare(required.chain(entry.properties.iter().cloned()).collect());
    Ok(bundle)
}

/// The catalog in a folder, a file or an image.
pub async fn catalog_at(dir_or_ref: &str, options: &registry::Options) -> Result<Catalog, Error> {
    let origin = Origin::open(dir_or_ref, options).await?;
    let (catalog, _) = origin.load(Loader::default())?;
    match origin {
        Origin::Path(path) if catalog.packages.is_empty() && Source::below(&path).is_ok() => {
            Err(Error::Bundles)
        }
        _ => Ok(catalog.serving()?),
    }
}
