//! Package files, which named a package's channels before bundles did.
//!
//! They are found in packagemanifest folders and in ConfigMap catalogs.

use std::collections::{BTreeMap, BTreeSet};

use super::{Bundle, Files, items, metadata, text};
use crate::content::document::{Document, Fault, Location, Shape};

pub struct PackageFile {
    pub place: Location,
    pub name: String,
    /// The name of each channel's newest CSV.
    pub heads: BTreeMap<String, String>,
    pub default_channel: String,
}

impl PackageFile {
    pub fn is(document: &Document) -> bool {
        document.field("packageName").is_some()
    }

    pub fn read(document: Document, file: &Location) -> Result<Self, Fault> {
        let (place, mut faults) = (file.line(document.line), Vec::new());
        let shape = Shape::texts(&["packageName", "defaultChannel"])
            .with([("channels", Shape::texts(&["name", "currentCSV"]).list())]);
        let value = document.mend(&shape, file, &mut faults);
        let name = text(&value["packageName"]).to_owned();
        if name.is_empty() {
            return Err(place.fatal("packageName is missing"));
        }
        let heads: BTreeMap<_, _> = items(&value["channels"])
            .map(|channel| [&channel["name"], &channel["currentCSV"]].map(text).map(str::to_owned))
            .map(|[name, head]| (name, head))
            .collect();
        let default_channel = match (text(&value["defaultChannel"]), heads.keys().next()) {
            ("", Some(only)) if heads.len() == 1 => only.clone(),
            (named, _) => named.to_owned(),
        };
        if heads.is_empty() || heads.iter().any(|(name, head)| name.is_empty() || head.is_empty()) {
            faults.push(place.fatal("channels must list each channel's name and currentCSV"));
        } else if !heads.contains_key(&default_channel) {
            faults.push(place.fatal("defaultChannel must name one of the channels"));
        }
        match faults.into_iter().next() {
            Some(fault) => Err(fault.of_package(name)),
            None => Ok(Self { place, name, heads, default_channel }),
        }
    }

    /// Turns the version folders, each with its files under `manifests/`, into bundles' files.
    ///
    /// A folder that cannot be read is put in the default channel, so that reading it again
    /// reports its own faults and no others.
    pub fn convert(&self, folders: Vec<Files>) -> Result<Vec<Files>, Fault> {
        let annotate = |files, channels: &[&str]| {
            let annotations =
                metadata::annotations_for(&self.name, channels, &self.default_channel);
            metadata::with_annotations(files, &annotations)
        };
        let default = [self.default_channel.as_str()];
        let folders: Vec<_> = folders.into_iter().map(|files| annotate(files, &default)).collect();
        let bundles: Vec<_> = folders.iter().map(|files| Bundle::read(files).ok()).collect();
        let edges = bundles.iter().flatten().map(|bundle| {
            (bundle.name.as_str(), bundle.skips().chain([bundle.replaces()]).collect())
        });
        let edges = edges.collect();
        if bundles.iter().all(Option::is_some) {
            self.check_heads(&edges)?;
        }
        let members =
            self.heads.iter().map(|(channel, head)| (channel.as_str(), reach(head, &edges)));
        let members: Vec<_> = members.collect();
        let converted = folders.into_iter().zip(&bundles).map(|(files, bundle)| {
            let name = bundle.as_ref().map_or("", |bundle| bundle.name.as_str());
            let channels = members.iter().filter(|(_, names)| names.contains(name));
            let channels: Vec<_> = channels.map(|(channel, _)| *channel).collect();
            if channels.is_empty() { files } else { annotate(files, &channels) }
        });
        Ok(converted.collect())
    }

    /// `edges` has what each known CSV replaces or skips.
    pub fn check_heads(&self, edges: &BTreeMap<&str, Vec<&str>>) -> Result<(), Fault> {
        match self.heads.iter().find(|(_, head)| !edges.contains_key(head.as_str())) {
            None => Ok(()),
            Some((channel, head)) => {
                let message =
                    format!("channel {channel}: there is no CSV named {head}; mend currentCSV");
                Err(self.place.fatal(message).of_package(self.name.as_str()))
            }
        }
    }
}

/// The CSVs that `head` leads to, itself included. `edges` has what each replaces or skips.
pub fn reach<'a>(head: &str, edges: &BTreeMap<&'a str, Vec<&'a str>>) -> BTreeSet<&'a str> {
    let (mut reached, mut open) = (BTreeSet::new(), vec![head]);
    while let Some(name) = open.pop() {
        if let Some((name, older)) = edges.get_key_value(name)
            && reached.insert(*name)
        {
            open.extend(older);
        }
    }
    reached
}
