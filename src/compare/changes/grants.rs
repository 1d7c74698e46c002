//! The permissions that two revisions hand out, compared.

use std::collections::btree_set::{BTreeSet, Difference};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde_json::Value;

use crate::api::{PermissionChanges, PermissionDetail, PermissionDetails, kind};
use crate::compare::permissions;
use crate::json::{Json, typed};
use crate::render::rbac::role_of;
use crate::render::{Object, Part};

const SELECTORS: &str = "/aggregationRule/clusterRoleSelectors";

/// The rules of `role`, and of the ClusterRoles among `objects` that it gathers, however indirectly.
fn rules_of(role: &Object, objects: &[Object]) -> Vec<Value> {
    let mut gathered = vec![role];
    let mut next = 0;
    while let Some(&gatherer) = gathered.get(next) {
        next += 1;
        for member in objects.iter().filter(|other| gathers(gatherer, other)) {
            if gathered.iter().all(|known| known.id != member.id) {
                gathered.push(member);
            }
        }
    }
    gathered.iter().flat_map(|role| role.body.items("/rules")).cloned().collect()
}

fn gathers(role: &Object, member: &Object) -> bool {
    let matches = |selector: &Value| {
        let labels = typed("", member.body.at("/metadata/labels")).unwrap_or_default();
        let selector = typed::<LabelSelector>("", selector).ok().map(Selector::try_from);
        selector.is_some_and(|selector| selector.is_ok_and(|selector| selector.matches(&labels)))
    };
    member.id.is(kind::CLUSTER_ROLE) && role.body.items(SELECTORS).iter().any(matches)
}

/// What the bindings among `objects` allow, and a line for each that refers to a role outside them.
fn grants(objects: &[Object], home: Option<&str>) -> (Vec<permissions::Grant>, BTreeSet<String>) {
    let (mut grants, mut outside) = (Vec::new(), BTreeSet::new());
    let is_away = |namespace: &str| !namespace.is_empty() && home.is_some_and(|it| it != namespace);
    for object in objects.iter().filter(|object| object.part != Part::Condition) {
        let cluster_wide = object.id.namespace.is_empty();
        let mut grant = |subject: String, role: &Object| {
            let rules = rules_of(role, objects);
            grants.push(permissions::Grant { subject, cluster_wide, rules });
        };
        let labels = object.body.at("/metadata/labels").as_object().into_iter().flatten();
        let can_aggregate = object.part == Part::Shipped && object.id.is(kind::CLUSTER_ROLE);
        let roles = labels.filter_map(|(label, _)| label.split_once("aggregate-to-"));
        for (_, role) in roles.filter(|_| can_aggregate) {
            grant(format!("holders of role {role}"), object);
        }
        let Some(role) = role_of(object) else { continue };
        for subject in object.body.items("/subjects") {
            let [kind, namespace, name] =
                ["/kind", "/namespace", "/name"].map(|it| subject.text(it));
            let mut subject = match is_away(namespace) {
                true => format!("{kind} {namespace}/{name}"),
                false => format!("{kind} {name}"),
            };
            // A CSV's own grants are repeated in each target namespace.
            if object.part == Part::Shipped && is_away(&object.id.namespace) {
                subject = format!("{subject} (in {})", object.id.namespace);
            }
            let scope = if cluster_wide { " (cluster-wide)" } else { "" };
            let mut unknown = |roles: String| {
                outside.insert(format!("{subject}{scope}: whatever {roles} allows"))
            };
            match objects.iter().find(|other| other.id == role) {
                Some(role) => {
                    for selector in role.body.items(SELECTORS) {
                        unknown(format!("any ClusterRole that matches {selector}"));
                    }
                    grant(subject, role);
                }
                None => drop(unknown(role.to_string())),
            }
        }
    }
    (grants, outside)
}

pub fn permission_details(old: &[Object], new: &[Object]) -> PermissionDetails {
    let home = old.iter().chain(new).find(|it| it.part == Part::Deployment);
    let home = home.map(|workload| workload.id.namespace.as_str());
    let ((old, old_outside), (new, new_outside)) = (grants(old, home), grants(new, home));
    let list = |changes: Vec<permissions::Change>, outside: Difference<String>| {
        let flags = vec![PermissionDetail::EXISTING_ROLE.into()];
        let unknown = |rule: &String| PermissionDetail { rule: rule.clone(), flags: flags.clone() };
        let known = |change: permissions::Change| PermissionDetail {
            rule: change.to_string(),
            flags: change.flags.into_iter().map(Into::into).collect(),
        };
        outside.map(unknown).chain(changes.into_iter().map(known)).collect()
    };
    PermissionDetails {
        gained: list(permissions::gained(&old, &new), new_outside.difference(&old_outside)),
        lost: list(permissions::lost(&old, &new), old_outside.difference(&new_outside)),
    }
}

pub fn permissions(old: &[Object], new: &[Object]) -> PermissionChanges {
    let PermissionDetails { gained, lost } = permission_details(old, new);
    let [gained, lost] =
        [gained, lost].map(|it| it.iter().map(PermissionDetail::to_string).collect());
    PermissionChanges { gained, lost }
}
