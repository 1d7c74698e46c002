//! The permissions that two revisions hand out, compared.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde_json::Value;

use super::{pods, webhooks};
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
        for role in aggregated_to(object) {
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
            let is_hook =
                |it: &Object| it.part == Part::Hook && (it.id == object.id || it.id == role);
            if objects.iter().any(is_hook) {
                subject += " (from a hook)";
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

/// Roles that the package leaves for admins to bind, which they may have done if `other` has them too.
fn unbound<'a>(
    objects: &'a [Object],
    other: &'a [Object],
) -> impl Iterator<Item = permissions::Grant> + 'a {
    let is_role = |it: &&Object| {
        it.part == Part::Shipped && (it.id.is(kind::ROLE) || it.id.is(kind::CLUSTER_ROLE))
    };
    let bound = BTreeSet::from_iter(objects.iter().filter_map(role_of));
    let roles = objects.iter().filter(is_role).filter(move |role| {
        aggregated_to(role).next().is_none()
            && !bound.contains(&role.id)
            && !objects.iter().any(|it| gathers(it, role))
            && other.iter().any(|it| it.id == role.id)
    });
    roles.map(|role| permissions::Grant {
        subject: format!("holders of {} {}", role.id.kind, role.id.name),
        cluster_wide: role.id.namespace.is_empty(),
        rules: rules_of(role, objects),
    })
}

/// The built-in roles that take up the rules of `role`.
fn aggregated_to(role: &Object) -> impl Iterator<Item = &str> {
    let labels = role.body.at("/metadata/labels").as_object().into_iter().flatten();
    let can_aggregate = role.part == Part::Shipped && role.id.is(kind::CLUSTER_ROLE);
    labels.filter_map(move |(label, _)| {
        Some(label.split_once("aggregate-to-").filter(|_| can_aggregate)?.1)
    })
}

/// What one revision may do.
struct Side {
    grants: Vec<permissions::Grant>,
    outside: BTreeSet<String>,
    on_host: BTreeSet<String>,
    intercepted: BTreeSet<String>,
}

pub fn permission_details(old: &[Object], new: &[Object]) -> PermissionDetails {
    let home = old.iter().chain(new).find(|it| it.part == Part::Deployment);
    let home = home.map(|workload| workload.id.namespace.as_str());
    let side = |own: &[Object], other: &[Object]| {
        let (mut grants, mut outside) = grants(own, home);
        grants.extend(unbound(own, other));
        outside.extend(pods::accounts(own, old.is_empty()));
        // A first install lists each of its webhooks as a change.
        let intercepted = if old.is_empty() { BTreeSet::new() } else { webhooks::reach(own) };
        Side { grants, outside, on_host: pods::host_access(own), intercepted }
    };
    let (old, new) = (side(old, new), side(new, old));
    let list = |changes: Vec<permissions::Change>, own: &Side, other: &Side| {
        let flagged = |flag: &'static str| {
            move |rule: &String| PermissionDetail { rule: rule.clone(), flags: vec![flag.into()] }
        };
        let unknown =
            own.outside.difference(&other.outside).map(flagged(PermissionDetail::EXISTING_ROLE));
        let on_host = own.on_host.difference(&other.on_host).map(flagged(PermissionDetail::HOST));
        let known = |change: permissions::Change| PermissionDetail {
            rule: change.to_string(),
            flags: change.flags.into_iter().map(Into::into).collect(),
        };
        let intercepted = own.intercepted.difference(&other.intercepted);
        let intercepted =
            intercepted.map(|rule| PermissionDetail { rule: rule.clone(), flags: Vec::new() });
        on_host.chain(unknown).chain(intercepted).chain(changes.into_iter().map(known)).collect()
    };
    PermissionDetails {
        gained: list(permissions::gained(&old.grants, &new.grants), &new, &old),
        lost: list(permissions::lost(&old.grants, &new.grants), &old, &new),
    }
}

pub fn permissions(old: &[Object], new: &[Object]) -> PermissionChanges {
    let PermissionDetails { gained, lost } = permission_details(old, new);
    let [gained, lost] =
        [gained, lost].map(|it| it.iter().map(PermissionDetail::to_string).collect());
    PermissionChanges { gained, lost }
}
