//! Catalog templates, which name bundles by their images alone.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::channel::{self, Ranked, Skipping};
use super::{ChannelEntry, Draft, Member, package};
use crate::content::catalog::{BUNDLE, CHANNEL, PACKAGE, channel_object, package_object};
use crate::content::document::{self, Document, Fault, Location, Shape};

const BASIC: &str = "olm.template.basic";
const SEMVER: &str = "olm.semver";

pub struct Template {
    place: Location,
    form: Form,
}

enum Form {
    /// Catalog objects, of which bundles may give only an image.
    Basic(Vec<Value>),
    Semver(Semver),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Semver {
    #[serde(rename = "schema")]
    _schema: String,
    generate_major_channels: bool,
    generate_minor_channels: bool,
    default_channel_type_preference: String,
    candidate: Tier,
    fast: Tier,
    stable: Tier,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Tier {
    bundles: Vec<Reference>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reference {
    image: String,
}

impl Template {
    pub fn read(path: &str, bytes: &[u8]) -> Result<Self, Fault> {
        let place = Location::file(path);
        let documents = document::documents(bytes).map_err(|error| error.in_file(path))?;
        let schema = documents.first().and_then(|first| first.field("schema")?.as_str());
        let mut faults = Vec::new();
        let mut mend = |shape: Shape| {
            let mend = |document: &Document| document.clone().mend(&shape, &place, &mut faults);
            documents.iter().map(mend).collect::<Vec<_>>()
        };
        let form = match schema {
            Some(SEMVER) if documents.len() == 1 => {
                let semver = serde_path_to_error::deserialize(mend(Semver::shape()).remove(0));
                Form::Semver(semver.map_err(|error| place.fatal(error.to_string()))?)
            }
            Some(BASIC) => {
                let wrappers = mend(Shape::object([("entries", package::shape().list())]));
                let entries = wrappers.iter().filter_map(|wrapper| wrapper["entries"].as_array());
                Form::Basic(entries.flatten().cloned().collect())
            }
            // Basic templates had no wrapper at first.
            Some(PACKAGE | CHANNEL | BUNDLE) => Form::Basic(mend(package::shape())),
            _ => {
                let message = format!(
                    "this is no template: it needs one object with schema {BASIC} or {SEMVER}"
                );
                return Err(place.fatal(message));
            }
        };
        faults.into_iter().next().map_or(Ok(Self { place, form }), Err)
    }

    /// The images whose bundles [`Self::expand`] needs.
    pub fn images(&self) -> Vec<&str> {
        match &self.form {
            Form::Basic(objects) => objects.iter().filter_map(bare_image).collect(),
            Form::Semver(semver) => {
                semver.tiers().into_iter().flat_map(|(_, tier)| tier.images()).collect()
            }
        }
    }

    /// The packages that the template describes, by name.
    pub fn expand(
        &self,
        members: &BTreeMap<String, Member>,
    ) -> Result<BTreeMap<String, Draft>, Fault> {
        let member =
            |image: &str| members.get(image).ok_or_else(|| format!("{image} was not read"));
        let objects = match &self.form {
            Form::Semver(semver) => semver.objects(&member),
            Form::Basic(objects) => (objects.iter())
                .map(|object| match bare_image(object) {
                    Some(image) => member(image).map(|member| member.object.clone()),
                    None => Ok(object.clone()),
                })
                .collect(),
        };
        let mut drafts = BTreeMap::new();
        for object in objects.map_err(|cause| self.place.fatal(cause))? {
            let key = if object["schema"] == PACKAGE { "name" } else { "package" };
            let Some(package) = object[key].as_str() else {
                let message = format!("an entry with schema {} has no {key}", object["schema"]);
                return Err(self.place.fatal(message));
            };
            let draft = drafts.entry(package.to_owned()).or_insert_with(|| Draft::new(package));
            draft.keep(object.into(), &self.place);
        }
        match drafts.is_empty() {
            true => Err(self.place.fatal("the template is empty; list its entries")),
            false => Ok(drafts),
        }
    }
}

fn bare_image(object: &Value) -> Option<&str> {
    let is_bare = object["schema"] == BUNDLE && object.get("properties").is_none();
    object["image"].as_str().filter(|_| is_bare)
}

impl Tier {
    fn images(&self) -> impl Iterator<Item = &str> {
        self.bundles.iter().map(|bundle| bundle.image.as_str())
    }
}

impl Semver {
    fn shape() -> Shape {
        let tier = Shape::object([("bundles", Shape::texts(&["image"]).list())]);
        Shape::texts(&["schema", "defaultChannelTypePreference"]).with([
            ("generateMajorChannels", Shape::Boolean),
            ("generateMinorChannels", Shape::Boolean),
            ("candidate", tier.clone()),
            ("fast", tier.clone()),
            ("stable", tier),
        ])
    }

    /// The least stable first.
    fn tiers(&self) -> [(&str, &Tier); 3] {
        [("candidate", &self.candidate), ("fast", &self.fast), ("stable", &self.stable)]
    }

    fn has_minor_channels(&self) -> bool {
        self.generate_minor_channels || !self.generate_major_channels
    }

    fn prefers_minor(&self) -> Result<bool, String> {
        match self.default_channel_type_preference.as_str() {
            "" => Ok(self.has_minor_channels()),
            "minor" if self.has_minor_channels() => Ok(true),
            "major" if self.generate_major_channels => Ok(false),
            other => Err(format!(
                "defaultChannelTypePreference is {other:?}; use major or minor, and generate \
                 channels of that type"
            )),
        }
    }

    fn objects<'a>(
        &self,
        member: &dyn Fn(&str) -> Result<&'a Member, String>,
    ) -> Result<Vec<Value>, String> {
        let prefers_minor = self.prefers_minor()?;
        let (mut bundles, mut channels) = (BTreeMap::new(), Vec::new());
        for (stability, (tier_name, tier)) in self.tiers().into_iter().enumerate() {
            let members = tier.images().map(|image| Ok((image, member(image)?)));
            let members = members.collect::<Result<BTreeMap<_, _>, String>>()?;
            for (name, is_minor, entries) in self.channels(tier_name, members.values().copied())? {
                let lowest = entries.first().map(|(rank, _)| rank.clone());
                channels.push(((stability, lowest, is_minor == prefers_minor), name, entries));
            }
            bundles.extend(members);
        }
        let package = &bundles.values().next().ok_or("the template lists no bundle")?.package;
        if let Some((image, other)) = bundles.iter().find(|(_, other)| other.package != *package) {
            return Err(format!(
                "{image} is of package {}, not {package}; use a template for each",
                other.package
            ));
        }
        let default = channels.iter().max_by_key(|(merit, ..)| merit).map(|(_, name, _)| name);
        let mut objects = vec![package_object(package, default)];
        objects.extend(channels.iter().map(|(_, name, entries)| {
            channel_object(package, name, Vec::from_iter(entries.iter().map(|(_, entry)| entry)))
        }));
        objects.extend(bundles.values().map(|member| member.object.clone()));
        Ok(objects)
    }

    /// One tier's channels: each with its name, whether it is a minor one, and its entries.
    fn channels<'a>(
        &self,
        tier: &str,
        members: impl Iterator<Item = &'a Member>,
    ) -> Result<Vec<(String, bool, Ranked)>, String> {
        let mut majors: BTreeMap<u64, Ranked> = BTreeMap::new();
        for Member { rank, entry, .. } in members {
            let entry = ChannelEntry { name: entry.name.clone(), ..ChannelEntry::default() };
            majors.entry(rank.version.major).or_default().push((rank.clone(), entry));
        }
        let mut channels = Vec::new();
        for (major, mut entries) in majors {
            entries.sort_by(|(a, _), (b, _)| a.cmp(b));
            channel::link_by_version(&mut entries, Skipping::AllLower)?;
            let minors = entries.chunk_by(|(a, _), (b, _)| a.series() == b.series());
            for series in minors.filter(|_| self.has_minor_channels()) {
                let minor = series.first().map_or(0, |(rank, _)| rank.version.minor);
                channels.push((format!("{tier}-v{major}.{minor}"), true, series.to_vec()));
            }
            if self.generate_major_channels {
                channels.push((format!("{tier}-v{major}"), false, entries));
            }
        }
        Ok(channels)
    }
}
