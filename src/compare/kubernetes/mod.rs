//! What an operator's own content says about running it on another version of Kubernetes.

mod removed;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use semver::Version;
use serde::Serialize;
use serde_json::Value;

pub use self::removed::KNOWN_THROUGH;
use self::removed::Removal;
use super::strings;
use crate::api::ObjectId;
use crate::content::property::Property;
use crate::content::version::{parse_kubernetes, parse_tolerant};
use crate::json::Json;
use crate::wording::some_of;

/// OperatorHub.io's, as a CSV has no field for it.
const MAXIMUM: &str = "operatorhub.io/ui-metadata-max-k8s-version";
const OPENSHIFT_MAXIMUM: &str = "olm.maxOpenShiftVersion";
/// OpenShift 4.N has Kubernetes 1.N+13.
const OPENSHIFT_LAG: u64 = 13;

/// The minor versions that a cluster has now, and is to have.
#[derive(Clone, Copy, Debug)]
pub struct Leap {
    pub from: u64,
    pub to: u64,
    /// Of the later one, which only charts are told.
    pub patch: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Evidence {
    pub source: Source,
    pub weight: Weight,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Source {
    MinimumVersion,
    MaximumVersion,
    ChartRendering,
    Object,
    Webhook,
    Permission,
}

/// The heaviest comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Weight {
    /// It is worth knowing, and decides nothing.
    Remark,
    /// Its authors name a range with an upper end, and the version is within that.
    Declared,
    Blocks,
}

impl Source {
    pub fn says(self, weight: Weight, message: String) -> Evidence {
        Evidence { source: self, weight, message }
    }
}

/// The versions that a bundle names.
pub fn declared(
    csv: &Value,
    properties: &[Property],
    Leap { from, to, .. }: Leap,
) -> Vec<Evidence> {
    let minor = |text: &str| parse_kubernetes(text).filter(|it| it.major == 1).map(|it| it.minor);
    let scalar = |value: &Value| value.as_str().map_or(value.to_string(), Into::into);
    let mut all = Vec::new();
    all.extend(minor(csv.text("/spec/minKubeVersion")).map(|least| {
        let weight = if least > to { Weight::Blocks } else { Weight::Remark };
        Source::MinimumVersion.says(weight, format!("It needs Kubernetes 1.{least} or later."))
    }));
    all.extend(minor(&scalar(&csv["metadata"]["annotations"][MAXIMUM])).map(|most| {
        let weight = if most < to { Weight::Blocks } else { Weight::Declared };
        Source::MaximumVersion.says(weight, format!("It declares Kubernetes up to 1.{most}."))
    }));
    let for_openshift = properties.iter().filter(|property| property.kind == OPENSHIFT_MAXIMUM);
    let for_openshift =
        for_openshift.filter_map(|property| parse_tolerant(&scalar(&property.value)));
    all.extend(for_openshift.filter(|it| it.major == 4).map(|Version { minor, .. }| {
        let most = minor.saturating_add(OPENSHIFT_LAG);
        let (weight, aside) = match most {
            // Tools have set many of these for authors who never looked at them again.
            _ if most < from => (Weight::Remark, " This cluster is past that already."),
            _ if most < to => (Weight::Blocks, ""),
            _ => (Weight::Declared, ""),
        };
        let message =
            format!("It declares OpenShift up to 4.{minor}, which has Kubernetes 1.{most}.{aside}");
        Source::MaximumVersion.says(weight, message)
    }));
    all
}

/// The removed APIs that a CSV and the objects beside it are made of, intercept, or ask rights for.
pub fn removed_apis(csv: &Value, objects: &[Value], leap: Leap) -> Vec<Evidence> {
    let gone = Vec::from_iter(removed::all().filter(|removal| removal.release <= leap.to));
    let hooks = objects.iter().filter(|it| it.text("/kind").ends_with("WebhookConfiguration"));
    let hooks =
        hooks.flat_map(|it| it.items("/webhooks")).chain(csv.items("/spec/webhookdefinitions"));
    let grants =
        ["/permissions", "/clusterPermissions"].map(|it| csv.at("/spec/install/spec").items(it));
    let roles = objects.iter().filter(|it| ["Role", "ClusterRole"].contains(&it.text("/kind")));
    let rights =
        Vec::from_iter(roles.chain(grants.into_iter().flatten()).flat_map(|it| it.items("/rules")));

    let mut found = BTreeMap::<_, Vec<String>>::new();
    let mut note = |source, removal: &Removal, what: String| {
        let all = found.entry((source, removal.release)).or_default();
        all.extend((!all.contains(&what)).then_some(what));
    };
    for removal in &gone {
        let (api_version, kind) = (removal.api_version, removal.kind);
        let ((group, version), resource) = (removal.group_and_version(), removal.resource());
        let ids = objects
            .iter()
            .map(ObjectId::of)
            .filter(|id| id.api_version == api_version && id.kind == kind);
        ids.for_each(|id| note(Source::Object, removal, format!("{id} in {api_version}")));
        let is_native =
            |it: &Value| it["group"] == group && it["version"] == version && it["kind"] == kind;
        if csv.items("/spec/nativeAPIs").iter().any(is_native) {
            note(Source::Object, removal, format!("{kind} in {api_version}"));
        }
        let names = |rule: &Value, group: &str| {
            strings(&rule["apiGroups"]).any(|it| it == group)
                && strings(&rule["resources"]).any(|it| it.split('/').next() == Some(&resource))
        };
        // Another rule, version or group may stand in for it.
        let is_gone = |group: &str, version: &str| {
            gone.iter().any(|it| it.kind == kind && it.group_and_version() == (group, version))
        };
        for rules in hooks.clone().map(|hook| hook.items("/rules")) {
            let intercepts = |rule: &Value| {
                names(rule, group) && strings(&rule["apiVersions"]).any(|it| it == version)
            };
            let outlasts = |rule: &Value| {
                let mut groups = strings(&rule["apiGroups"]).filter(|it| names(rule, it));
                groups.any(|group| strings(&rule["apiVersions"]).any(|it| !is_gone(group, it)))
            };
            if rules.iter().any(intercepts) && !rules.iter().any(outlasts) {
                note(Source::Webhook, removal, format!("{resource} in {api_version}"));
            }
        }
        let has_successor = |rule: &&Value| {
            strings(&rule["apiGroups"]).any(|other| {
                names(rule, other)
                    && !gone.iter().any(|it| {
                        it.is_last && it.kind == kind && it.group_and_version().0 == other
                    })
            })
        };
        if removal.is_last
            && rights.iter().any(|it| names(it, group))
            && !rights.iter().any(has_successor)
        {
            note(Source::Permission, removal, format!("{resource}.{group}"));
        }
    }
    let evidence = found.into_iter().map(|((source, release), all)| {
        let verb = match source {
            Source::Webhook => "Its webhooks intercept",
            Source::Permission => "It asks for rights on",
            _ => "It uses",
        };
        let (weight, when) = match release > leap.from {
            true => (Weight::Blocks, format!("which Kubernetes 1.{release} no longer serves")),
            false => (Weight::Remark, format!("which has been gone since 1.{release}")),
        };
        source.says(weight, format!("{verb} {}, {when}.", some_of(all, 5)))
    });
    evidence.collect()
}
