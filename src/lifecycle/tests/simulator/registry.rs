//! A registry with one catalog. Its bundles go through the real reader.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use super::support;
use crate::api::Problem;
use crate::content::bundle::Bundle;
use crate::content::catalog::{Catalog, Edge, Entry};
use crate::json::Json;
use crate::lifecycle::{Fetched, Index, Location, Packed, Payload, fingerprint};
use crate::render::Content;

pub struct Release {
    pub bundle: Bundle,
    pub entry: Entry,
    pub fetched: Fetched,
}

#[derive(Clone, Default)]
pub struct Registry {
    pub offered: Vec<Arc<Release>>,
    /// What reading the catalog and pulling a bundle come to instead.
    pub catalog_fault: Option<Problem>,
    pub bundle_fault: Option<Problem>,
    /// Whether reading the catalog does not end.
    pub hangs: bool,
    /// Changes the catalog after it has been built.
    pub edit: Option<fn(&mut Catalog)>,
}

impl Release {
    pub fn of(built: &support::Bundle) -> Arc<Self> {
        thread_local!(static KNOWN: RefCell<HashMap<u64, Arc<Release>>> = RefCell::default());
        let read = || {
            let bundle = Bundle::read(&built.files).expect("the bundle is valid");
            let packed = Packed::of(&Content::of(bundle.clone()));
            let entry =
                Entry { image: format!("bundles@{}", packed.digest).into(), ..Entry::of(&bundle) };
            Arc::new(Self {
                bundle,
                entry,
                fetched: Fetched {
                    digest: packed.digest.clone(),
                    payload: Payload::Bundle(packed),
                },
            })
        };
        KNOWN.with_borrow_mut(|known| {
            known.entry(fingerprint(&built.files)).or_insert_with(read).clone()
        })
    }
}

impl Registry {
    pub fn digest(&self) -> String {
        let digests = Vec::from_iter(self.offered.iter().map(|release| &release.fetched.digest));
        format!("sha256:{:x}", fingerprint((digests, self.edit.is_some())))
    }

    /// In each channel, the bundle that was offered last is the head.
    pub fn index(&self, location: &Location) -> Arc<Index> {
        let mut catalog = Catalog::default();
        for Release { bundle, entry, .. } in self.offered.iter().map(|release| &**release) {
            let package = catalog.packages.entry(bundle.package.clone()).or_default();
            package.default_channel = bundle.default_channel.clone().unwrap_or_default();
            for name in &bundle.channels {
                let channel = package.channels.entry(name.clone()).or_default();
                channel.head = channel.edges.len();
                channel.edges.push(Edge {
                    bundle: package.bundles.len(),
                    replaces: bundle.csv["spec"]["replaces"].as_str().map(Into::into),
                    skips: bundle
                        .csv
                        .items("/spec/skips")
                        .iter()
                        .map(|it| it.text("").into())
                        .collect(),
                    skip_range: bundle.csv["metadata"]["annotations"]["olm.skipRange"]
                        .as_str()
                        .map(Into::into),
                });
            }
            package.bundles.push(entry.clone());
        }
        self.edit.inspect(|edit| edit(&mut catalog));
        Index::new(catalog.into(), self.digest(), location)
    }
}
