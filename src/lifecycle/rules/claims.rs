//! Which objects a revision claims, and which of several holders writes a shared one.

use kube::ResourceExt;

use crate::api::{Csv, ObjectId, kind};
use crate::digest;
use crate::json::Json;
use crate::lifecycle::{Claim, Key, Record, Revision};
use crate::render::{Object, Part, crd};
use crate::resolve::ownership;

/// The claims of a CSV and of the objects that come with it.
///
/// A chart shares its CRDs, and as under Helm nothing else.
pub fn of(csv: &Csv, objects: &[Object], is_chart: bool) -> Vec<Claim> {
    let claim = |object: ObjectId, content: String, exclusive| Claim {
        object,
        content,
        exclusive,
        yields: false,
    };
    let id = kind::CSV.id(&csv.namespace().unwrap_or_default(), &csv.name_any());
    let mut claims = vec![claim(id.clone(), String::new(), Some(id.to_string()))];
    for object in objects {
        let id = &object.id;
        let (content, exclusive) = match object.part {
            Part::Crd => {
                let owned = csv.spec.crds.owned.iter().any(|api| api.name == id.name);
                (crd::substance(&object.body).to_string(), owned.then(|| id.to_string()))
            }
            Part::Shipped if is_chart => (String::new(), Some(id.to_string())),
            Part::Shipped | Part::Aggregated => {
                let mut body = object.body.clone();
                body.unset("/metadata");
                (body.to_string(), None)
            }
            Part::Account | Part::Hook => (String::new(), None),
            Part::Endpoint if id.is_webhook() => {
                (String::new(), Some(format!("webhook {}", object.body.text("/webhooks/0/name"))))
            }
            // An APIService can point to one Service only, whatever the groups.
            Part::Endpoint => (object.body.at("/spec/service").to_string(), Some(id.to_string())),
            Part::Deployment => (String::new(), Some(id.to_string())),
            // These are named after the CSV or a Deployment, or come from the config.
            Part::Grant
            | Part::Config
            | Part::Condition
            | Part::Serving
            | Part::Certificate
            | Part::Copy => continue,
        };
        claims.push(claim(id.clone(), digest::short(content), exclusive));
    }
    claims
}

/// The claims of `revision` as edges of the ownership graph.
pub fn edges<'a>(
    holder: &'a Key,
    revision: &'a Revision,
    overlaps: bool,
    candidate: bool,
) -> impl Iterator<Item = ownership::Claim> {
    revision.claims.iter().map(move |claim| ownership::Claim {
        holder: holder.to_string(),
        package: holder.package.clone(),
        object: claim.exclusive.clone().unwrap_or_else(|| claim.object.to_string()),
        content: claim.content.clone(),
        owned: claim.exclusive.is_some(),
        // Only a CRD or a bundle's webhook can serve some namespaces and not others.
        overlaps: overlaps
            || (!claim.object.is(kind::CRD) && (revision.is_chart() || !claim.object.is_webhook())),
        is_charts: revision.is_chart(),
        candidate,
    })
}

pub struct Holder<'a> {
    pub key: &'a Key,
    pub revision: &'a Revision,
    yields: bool,
}

/// The installs that claim `object`. The first is the one that writes it: of the package that came
/// last and does not yield, the newest version.
pub fn holders<'a>(
    object: &ObjectId,
    records: impl IntoIterator<Item = &'a Record>,
) -> Vec<Holder<'a>> {
    let holder = |record: &'a Record| {
        record.in_force().find_map(|revision| {
            let claim = revision.claims.iter().find(|claim| claim.object == *object)?;
            Some(Holder { key: &record.key, revision, yields: claim.yields })
        })
    };
    let mut holders: Vec<Holder> = records.into_iter().filter_map(holder).collect();
    let leading =
        holders.iter().max_by_key(|holder| (!holder.yields, &holder.revision.since, holder.key));
    // A version from before a rename is still of the package that it came from.
    let package = leading.map(|holder| &holder.revision.outline.package);
    holders.sort_by_key(|holder| {
        (
            Some(&holder.revision.outline.package) != package,
            std::cmp::Reverse(holder.revision.version()),
            holder.key,
        )
    });
    holders
}

/// Whether a CRD whose source annotation is `source` comes from a newer version of the same package.
pub fn is_newer(source: Option<&str>, revision: &Revision) -> bool {
    source.and_then(|source| source.split_once('@')).is_some_and(|(package, version)| {
        package == revision.outline.package
            && semver::Version::parse(version).is_ok_and(|version| version > *revision.version())
    })
}

/// The source annotation for a CRD of `revision`.
pub fn source(revision: &Revision) -> String {
    format!("{}@{}", revision.outline.package, revision.version())
}
