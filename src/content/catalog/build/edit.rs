//! Changes which channels hold the bundles that a package already has.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{ChannelEntry, Draft, Member};
use crate::content::catalog::{BUNDLE, CHANNEL, DEPRECATIONS};
use crate::json::Json;

impl Draft {
    pub fn channel_names(&self) -> impl Iterator<Item = &str> {
        self.channels.keys().map(String::as_str)
    }

    pub fn default_channel(&self) -> Option<&str> {
        self.header.get("defaultChannel").and_then(Value::as_str)
    }

    pub fn set_default_channel(&mut self, name: &str) {
        self.header.insert("defaultChannel".into(), json!(name));
    }

    /// The `olm.bundle` that has the name or the very version of `member`.
    pub fn counterpart(&self, member: &Member) -> Option<&Value> {
        let version = |object: &Value| {
            let mut properties = object.items("/properties").iter();
            let identity = properties.find(|it| it["type"] == crate::content::property::PACKAGE);
            identity.map(|it| it["value"].clone())
        };
        let mut all = self.bundles.values();
        let by_name = self.bundles.get(&member.entry.name);
        let found = by_name.or_else(|| all.find(|(_, it)| version(it) == version(&member.object)));
        found.map(|(_, object)| object)
    }

    /// Makes a bundle the head of `channel`, and tells whether it is new there. The versions between
    /// it and the old head were not promoted, so it replaces that head directly.
    pub fn promote(&mut self, member: &Member, channel: &str) -> Result<bool, String> {
        let (name, own) = (&member.entry.name, &member.entry);
        let (_, entries) = self.channels.entry(channel.to_owned()).or_default();
        let is_here = |csv: &String| entries.iter().any(|entry| entry.name == *csv);
        if is_here(name) {
            return Ok(false);
        }
        let is_followed = |csv: &String| {
            let mut all = entries.iter();
            all.any(|entry| entry.replaces == *csv || entry.skips.contains(csv))
        };
        let head = entries.iter().map(|it| &it.name).find(|it| !is_followed(it));
        let head = head.cloned().unwrap_or_default();
        if (self.bundles.get(&head)).is_some_and(|(rank, _)| *rank >= member.rank) {
            return Err(format!(
                "cannot promote {name} to channel {channel}, whose head {head} is not older"
            ));
        }
        // Whoever runs one of these and changes to this channel finds the upgrade here too.
        let elsewhere = own.skips.iter().chain([&own.replaces]);
        let skips = elsewhere.filter(|csv| !csv.is_empty() && !is_here(csv));
        let entry = ChannelEntry { replaces: head, skips: skips.cloned().collect(), ..own.clone() };
        entries.push(entry);
        Ok(true)
    }

    /// Drops all but these CSVs of these channels, and the deprecations of what is dropped.
    pub fn retain(&mut self, kept: &BTreeMap<String, BTreeSet<String>>) {
        self.channels.retain(|name, (_, entries)| {
            entries.retain(|entry| kept.get(name).is_some_and(|it| it.contains(&entry.name)));
            !entries.is_empty()
        });
        let is_kept = |csv: &str| kept.values().any(|names| names.contains(csv));
        self.bundles.retain(|name, _| is_kept(name));
        if self.default_channel().is_none_or(|name| !kept.contains_key(name)) {
            let first = json!(kept.keys().next());
            self.header.insert("defaultChannel".into(), first);
        }
        self.others.retain_mut(|object| {
            if object["schema"] != DEPRECATIONS {
                return true;
            }
            let entries = object.list_mut("/entries");
            entries.retain(|entry| match entry.text("/reference/schema") {
                CHANNEL => kept.contains_key(entry.text("/reference/name")),
                BUNDLE => is_kept(entry.text("/reference/name")),
                _ => true,
            });
            !entries.is_empty()
        });
    }
}
