//! What a plan would show for the upgrade from one bundle to another, with no cluster.
//!
//! A cluster checks its stored objects against a new schema. Here sample objects stand in for them,
//! and a schema that could harm some other object is a hazard of its own.

use std::collections::BTreeSet;

use semver::Version;
use serde::Serialize;
use serde_json::Value;

use crate::api::{
    Config, Csv, Hazard, HazardId, HazardKind, ObjectId, PermissionChanges, PermissionDetail,
};
use crate::compare::changes;
use crate::compare::crd::Risk;
use crate::content::bundle::Bundle;
use crate::content::reference::Mirrors;
use crate::json::Json;
use crate::lifecycle::hazards::{Harms, Hazards};
use crate::lifecycle::needs;
use crate::render::{self, Content, Object, Part, Rendered, Scope, Site, Targets, crd};

const NAMESPACE: &str = "operators";

/// The fields are named as in an InstallPlan's status.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    pub changes: Vec<String>,
    pub permission_changes: PermissionChanges,
    pub hazards: Vec<Hazard>,
    pub warnings: Vec<String>,
    pub diff: String,
}

/// `samples` are checked besides the examples of the old CSV.
pub fn upgrade(old: &Bundle, new: &Bundle, samples: &[Value]) -> Result<Preview, String> {
    if old.package != new.package {
        let (old, new) = (&old.package, &new.package);
        return Err(format!("{old} and {new} are different packages"));
    }
    let (old, new) = (Side::of(old)?, Side::of(new)?);
    let scope = scope(old.supports("AllNamespaces") && new.supports("AllNamespaces"));
    render::webhook::check(&new.csv.spec)?;
    let (before, after) = (old.render(&scope)?.objects, new.render(&scope)?);
    let (from, to) = (&old.content.bundle, &new.content.bundle);

    let is_known = |sample: &&Value| before.iter().any(|it| defines(&it.body, sample));
    let strays = samples.iter().filter(|it| !is_known(it)).map(|sample| {
        let id = ObjectId::of(sample);
        format!("{id} ({}) is not checked: the old bundle has no CRD for it.", id.api_version)
    });
    let strays: Vec<_> = strays.collect();
    let examples = from.csv.text("/metadata/annotations/alm-examples");
    let examples: Vec<Value> = serde_json::from_str(examples).unwrap_or_default();
    let samples: Vec<&Value> = samples.iter().chain(&examples).collect();
    let mut hazards = missing_config(&before, &after.objects, &to.version);
    for definition in after.objects.iter().filter(|it| it.part == Part::Crd) {
        if let Some(live) = before.iter().find(|it| it.id == definition.id) {
            hazards.extend(of_crd(&live.body, &definition.body, &samples, &to.version));
        }
    }
    hazards.sort_by(|a, b| a.id.cmp(&b.id));
    hazards.dedup_by(|a, b| a.id == b.id);

    let modes = old.csv.spec.install_modes.iter();
    let dropped = modes.filter(|mode| mode.supported && !new.supports(&mode.kind));
    let dropped = dropped.map(|mode| {
        format!("Install mode {} is dropped, so whoever uses it cannot upgrade.", mode.kind)
    });
    let mut lines = vec![changes::headline(&to.package, Some(&from.version), &to.version)];
    lines.extend(changes::objects(&before, &after.objects));
    let mut diff = String::new();
    changes::write_whole_diff(&mut diff, &before, &after.objects);
    Ok(Preview {
        changes: lines,
        permission_changes: changes::permissions(&before, &after.objects),
        hazards,
        warnings: dropped.chain(after.warnings).chain(strays).collect(),
        diff,
    })
}

/// What an install of `bundle` would allow, in the widest install mode that it supports.
pub fn permissions(bundle: &Bundle) -> Result<Vec<PermissionDetail>, String> {
    let side = Side::of(bundle)?;
    let rendered = side.render(&scope(side.supports("AllNamespaces")))?;
    Ok(changes::permission_details(&[], &rendered.objects).gained)
}

/// The ConfigMaps and Secrets without which the pods of `bundle` cannot start, and that it does not bring.
pub fn prerequisites(bundle: &Bundle) -> Result<Vec<ObjectId>, String> {
    let side = Side::of(bundle)?;
    let objects = side.render(&scope(side.supports("AllNamespaces")))?.objects;
    let deployments = objects.iter().filter(|it| it.part == Part::Deployment);
    let needed = BTreeSet::from_iter(deployments.flat_map(needs::required));
    Ok(needed.into_iter().filter(|id| objects.iter().all(|it| it.id != *id)).collect())
}

/// Why no cluster would install `bundle`, if that is so.
pub fn check(bundle: &Bundle) -> Result<(), String> {
    let side = Side::of(bundle)?;
    render::webhook::check(&side.csv.spec)?;
    side.render(&scope(true)).map(drop)
}

fn scope(everywhere: bool) -> Scope {
    let own = || Targets::Only([NAMESPACE.into()].into());
    Scope::supposed(NAMESPACE, if everywhere { Targets::All } else { own() })
}

struct Side {
    content: Content,
    csv: Csv,
}

impl Side {
    fn of(bundle: &Bundle) -> Result<Self, String> {
        let content = Content::of(bundle.clone());
        let csv = content.csv(NAMESPACE).map_err(|why| format!("{}: {why}", bundle.name))?;
        Ok(Self { content, csv })
    }

    fn supports(&self, mode: &str) -> bool {
        self.csv.spec.supports(mode)
    }

    /// For a cluster that serves every kind, and a Subscription with no config.
    fn render(&self, scope: &Scope) -> Result<Rendered, String> {
        let site = Site { scope, config: &Config::default(), mirrors: &Mirrors::default() };
        let rendered = render::whole(&self.content, site, &|_| true);
        rendered.map_err(|why| format!("{}: {why}", self.content.bundle.name))
    }
}

fn defines(definition: &Value, object: &Value) -> bool {
    let id = ObjectId::of(object);
    let (group, version) = id.group_and_version();
    group == definition.text("/spec/group")
        && id.kind == definition.text("/spec/names/kind")
        && crd::has_version(definition, version)
}

fn of_crd(old: &Value, new: &Value, samples: &[&Value], version: &Version) -> Vec<Hazard> {
    let (of_version, name) = (Hazards { version }, old.text("/metadata/name"));
    let mut hazards = Vec::new();
    if let Some(risk) = Risk::between(old, new).filter(|risk| !risk.only_drops_status()) {
        let mut harms = Harms::default();
        for sample in samples.iter().filter(|sample| defines(old, sample)) {
            let id = ObjectId::of(sample);
            harms.add(sample, &risk.check(id.group_and_version().1, sample));
        }
        hazards = of_version.stored_objects(name, &harms);
        let (object, version) = (name.into(), version.clone());
        let id = HazardId { kind: HazardKind::RiskySchema, object, version };
        let message = format!(
            "The new schema of {name} can reject stored objects or lose data from them. A cluster \
             that has such an object holds the upgrade."
        );
        hazards.push(Hazard::new(id, &message));
    }
    hazards.extend(of_version.changed_scope(name, old, new));
    hazards.extend(of_version.dropped_version(name, old, new));
    hazards
}

/// What the old version needed too is taken to be there.
fn missing_config(before: &[Object], after: &[Object], version: &Version) -> Vec<Hazard> {
    let unmet = |objects: &[Object]| -> Vec<needs::Unmet> {
        let keys = |object: &Object| (object.id.clone(), needs::keys_of(&object.body));
        let available = objects.iter().map(keys).collect();
        let deployments = objects.iter().filter(|it| it.part == Part::Deployment);
        deployments.flat_map(|it| needs::unmet(it, &available)).collect()
    };
    let (known, mut new) = (unmet(before), unmet(after));
    new.retain(|unmet| known.iter().all(|old| old.what != unmet.what));
    let hazard = |unmet| Hazards { version }.missing_config(unmet);
    new.into_iter().map(hazard).collect()
}
