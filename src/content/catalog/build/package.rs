//! One package's catalog objects, and the adding of bundles to them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::channel::{self, Ranked, Skipping};
use super::{ChannelEntry, Member, Mode, Rank};
use crate::content::bundle::legacy::PackageFile;
use crate::content::catalog::{BUNDLE, CHANNEL, Loader, PACKAGE, channel_object};
use crate::content::document::{Document, Fault, Location, Shape};
use crate::content::property::{self, Meaning, Property};

type Fields = Map<String, Value>;

/// A package that is being built. Fields and schemas that are not known here are kept.
#[derive(Default)]
pub struct Draft {
    name: String,
    pub(super) header: Fields,
    pub(super) channels: BTreeMap<String, (Fields, Vec<ChannelEntry>)>,
    pub(super) bundles: BTreeMap<String, (Rank, Value)>,
    pub(super) others: Vec<Value>,
    faults: Vec<Fault>,
}

/// The fields of catalog objects that building reads.
pub fn shape() -> Shape {
    let entry =
        Shape::texts(&["name", "replaces", "skipRange"]).with([("skips", Shape::Text.list())]);
    let property = Shape::object([("type", Shape::Text), ("value", Shape::Any)]);
    Shape::texts(&["schema", "name", "package", "image", "defaultChannel"])
        .with([("entries", entry.list()), ("properties", property.list())])
}

impl Draft {
    pub fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    /// Takes in an object of a catalog or a template.
    pub fn keep(&mut self, document: Document, place: &Location) {
        let schema = document.field("schema").and_then(Value::as_str).unwrap_or_default();
        if ![PACKAGE, CHANNEL, BUNDLE].contains(&schema) {
            return self.others.push(document.value);
        }
        let value = document.mend(&shape(), place, &mut self.faults);
        let name = value["name"].as_str().unwrap_or_default().to_owned();
        let fields = || value.as_object().cloned().unwrap_or_default();
        // What is doubled or unreadable goes with the others, where the final check finds it.
        match (value["schema"].as_str(), rank(&value)) {
            (Some(PACKAGE), _) if self.header.is_empty() => self.header = fields(),
            (Some(CHANNEL), _) if !self.channels.contains_key(&name) => {
                let entries = serde_json::from_value(value["entries"].clone()).unwrap_or_default();
                self.channels.insert(name, (fields(), entries));
            }
            (Some(BUNDLE), Some(rank)) if !self.bundles.contains_key(&name) => {
                self.bundles.insert(name, (rank, value));
            }
            _ => self.others.push(value),
        }
    }

    /// Adds bundles, or replaces those of the same name. A `package_file` names the heads.
    pub fn add(
        &mut self,
        mut members: Vec<Member>,
        mode: Mode,
        package_file: Option<&PackageFile>,
    ) {
        members.sort_by(|a, b| (&a.rank, &a.entry.name).cmp(&(&b.rank, &b.entry.name)));
        self.admit(&members);
        let channels: BTreeSet<_> = members.iter().flat_map(|member| &member.channels).collect();
        let all = self.entries().chain(members.iter().map(|member| &member.entry));
        let known: BTreeMap<_, _> = all.map(|entry| (entry.name.clone(), entry.clone())).collect();
        for name in channels {
            let joining: Vec<_> = members.iter().filter(|m| m.channels.contains(name)).collect();
            let head = package_file.and_then(|file| file.heads.get(name));
            let entries = match mode {
                Mode::Replaces => {
                    let mut known = known.clone();
                    for csv in self.passed_over(name, &members) {
                        known.remove(csv);
                    }
                    self.draw_by_csvs(name, &joining, head, known)
                }
                Mode::Semver => self.draw_by_version(name, &joining, Skipping::Nothing),
                Mode::SemverSkippatch => self.draw_by_version(name, &joining, Skipping::OwnSeries),
            };
            self.channels.entry(name.clone()).or_default().1 = entries;
        }
        let listed: BTreeSet<_> = self.entries().map(|entry| entry.name.clone()).collect();
        for member in members.iter().filter(|member| !listed.contains(&member.entry.name)) {
            self.bundles.remove(&member.entry.name);
        }
        self.describe(&members);
    }

    fn entries(&self) -> impl Iterator<Item = &ChannelEntry> {
        self.channels.values().flat_map(|(_, entries)| entries)
    }

    fn held_by(&self, channel: &str) -> impl Iterator<Item = &ChannelEntry> + use<'_> {
        self.channels.get(channel).into_iter().flat_map(|(_, entries)| entries)
    }

    /// What `channel` skips without holding it, as after a promotion. It stays out, unless it is
    /// among `members` or one of them replaces it.
    fn passed_over(&self, channel: &str, members: &[Member]) -> BTreeSet<&String> {
        let mut skipped: BTreeSet<_> =
            self.held_by(channel).flat_map(|entry| &entry.skips).collect();
        let joining = members.iter().filter(|it| it.channels.iter().any(|name| name == channel));
        let wanted: BTreeSet<_> = (members.iter().map(|member| &member.entry.name))
            .chain(joining.map(|member| &member.entry.replaces))
            .chain(self.held_by(channel).map(|entry| &entry.name))
            .collect();
        skipped.retain(|csv| !wanted.contains(csv));
        skipped
    }

    fn admit(&mut self, members: &[Member]) {
        let mut seen: BTreeMap<&str, &Member> = BTreeMap::new();
        for member in members {
            let name = member.entry.name.as_str();
            if let Some(twin) = seen.insert(name, member).filter(|it| it.object != member.object) {
                let message = format!("{} has a CSV named {name} too; rename one", twin.place);
                self.faults.push(member.place.fatal(message));
            }
            if member.channels.is_empty() {
                let message = "it names no channel; set bundle.channels.v1 in its annotations";
                self.faults.push(member.place.fatal(message));
            }
            self.bundles.insert(name.to_owned(), (member.rank.clone(), member.object.clone()));
        }
    }

    /// What `channel` holds now, with `joining` added.
    fn joined(&self, channel: &str, joining: &[&Member]) -> Ranked {
        let entries = self.held_by(channel).chain(joining.iter().map(|member| &member.entry));
        let by_name: BTreeMap<_, _> = entries.map(|entry| (&entry.name, entry.clone())).collect();
        self.ranked(by_name.into_values())
    }

    /// An entry without a bundle ranks lowest, and is left for the final check to report.
    fn ranked(&self, entries: impl IntoIterator<Item = ChannelEntry>) -> Ranked {
        let rank = |entry: &ChannelEntry| match self.bundles.get(&entry.name) {
            Some((rank, _)) => rank.clone(),
            None => Rank::new(&semver::Version::new(0, 0, 0), ""),
        };
        let mut ranked: Ranked = entries.into_iter().map(|entry| (rank(&entry), entry)).collect();
        ranked.sort_by(|(a, _), (b, _)| a.cmp(b));
        ranked
    }

    fn draw_by_version(
        &mut self,
        channel: &str,
        joining: &[&Member],
        skipping: Skipping,
    ) -> Vec<ChannelEntry> {
        let mut entries = self.joined(channel, joining);
        if let Err(cause) = channel::link_by_version(&mut entries, skipping) {
            self.faults.push(Location::default().fatal(format!("channel {channel}: {cause}")));
        }
        entries.into_iter().map(|(_, entry)| entry).collect()
    }

    /// As with `opm`, what the head's edges lead to joins the channel, whichever one it names.
    fn draw_by_csvs(
        &mut self,
        channel: &str,
        joining: &[&Member],
        head: Option<&String>,
        mut known: BTreeMap<String, ChannelEntry>,
    ) -> Vec<ChannelEntry> {
        let wanted = self.joined(channel, joining);
        known.extend(wanted.iter().map(|(_, entry)| (entry.name.clone(), entry.clone())));
        let highest = wanted.last().map(|(_, entry)| &entry.name);
        let head = head.or(highest).cloned().unwrap_or_default();
        let entries = channel::leading_to(&head, &known);
        let reached: BTreeSet<_> = entries.iter().map(|entry| &entry.name).collect();
        let advice = "set spec.replaces or spec.skips in a newer CSV, or use semver mode";

        let lost = self.held_by(channel).filter(|entry| !reached.contains(&entry.name));
        let lost = crate::wording::some_of(lost.map(|entry| &entry.name), 4);
        if !lost.is_empty() {
            self.faults.push(Location::default().fatal(format!(
                "channel {channel} would lose {lost}, as no upgrade leads from there to {head}; \
                 {advice}, or drop them with `catalog build --replace`"
            )));
        }
        for member in joining.iter().filter(|m| lost.is_empty() && !reached.contains(&m.entry.name))
        {
            self.faults.push(member.place.warning(format!(
                "{} is left out of channel {channel}, as no upgrade leads from it to {head}; {advice}",
                member.entry.name
            )));
        }
        self.ranked(entries).into_iter().map(|(_, entry)| entry).collect()
    }

    /// The newest bundle decides the default channel and the icon, unless a newer one already has.
    fn describe(&mut self, members: &[Member]) {
        let newest = self.bundles.values().map(|(rank, _)| rank).max();
        let has_newest = members.last().map(|member| &member.rank) >= newest;
        let declared = members.iter().rev().filter_map(|m| Some((m, m.default_channel.as_ref()?)));
        let mut declared = declared.peekable();
        if let Some((member, name)) =
            declared.peek().filter(|(_, c)| !self.channels.contains_key(*c))
        {
            let message = format!("its default channel {name} has no bundle, so another is chosen");
            self.faults.push(member.place.warning(message));
        }
        let declared =
            declared.map(|(_, name)| name).find(|name| self.channels.contains_key(*name));
        let first = members.first().and_then(|member| member.channels.iter().min());
        let icon = members.iter().rev().find_map(|member| member.icon.clone());
        for (key, value) in [("defaultChannel", declared.map(|name| json!(name))), ("icon", icon)] {
            if let Some(value) = value.filter(|_| has_newest || !self.header.contains_key(key)) {
                self.header.insert(key.to_owned(), value);
            }
        }
        self.header.entry("defaultChannel").or_insert(json!(first));
    }

    /// The package's objects in a fixed order, and the faults that it would have in a catalog.
    pub fn finish(self) -> (Vec<Value>, Vec<Fault>) {
        let Self { name, mut header, channels, bundles, others, mut faults } = self;
        header.extend([("schema".into(), json!(PACKAGE)), ("name".into(), json!(name))]);
        let channels = channels.into_iter().map(|(channel, (mut fields, entries))| {
            let own = channel_object(&name, &channel, entries);
            fields.extend(own.as_object().cloned().unwrap_or_default());
            Value::Object(fields)
        });
        let mut bundles: Vec<_> = bundles.into_values().collect();
        bundles.sort_by(|(a, _), (b, _)| a.cmp(b));
        let mut objects = vec![Value::Object(header)];
        objects.extend(channels.chain(bundles.into_iter().map(|(_, object)| object)).chain(others));

        if !faults.iter().any(Fault::is_fatal) {
            let mut loader = Loader::thorough();
            objects.iter().for_each(|object| loader.add_value(object, Location::default()));
            faults.extend(loader.finish().1);
        }
        (objects, faults.into_iter().map(|fault| fault.of_package(name.as_str())).collect())
    }
}

fn rank(bundle: &Value) -> Option<Rank> {
    let properties = bundle["properties"].as_array()?;
    let package = properties.iter().find(|property| property["type"] == property::PACKAGE)?;
    match Property::new(property::PACKAGE, package["value"].clone()).meaning() {
        Ok(Meaning::Package { version, release, .. }) => Some(Rank::new(&version, &release)),
        _ => None,
    }
}
