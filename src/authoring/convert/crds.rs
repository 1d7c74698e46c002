//! Tells the CRDs that an operator owns from those that it only shares. Two bundles that own one CRD
//! cannot be installed together.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::pool::Pool;
use crate::api::kind;
use crate::json::Json;

/// Their descriptions for the CSV, one for each served version.
pub fn owned(pool: &mut Pool, package: &str) -> Vec<Value> {
    let crds = || pool.items.iter().filter(|item| item.is(kind::CRD));
    let groups = BTreeSet::from_iter(crds().map(|crd| crd.value.text("/spec/group")));
    let (mut owned, mut faults) = (Vec::new(), Vec::new());
    for crd in crds() {
        if is_shared(crd.value.text("/spec/group"), &groups, package) {
            let why = "other operators share its group. If not, add it to the CSV's owned CRDs";
            faults.push(crd.place.warning(format!("{crd} is shipped and not owned, as {why}")));
            continue;
        }
        let versions = crd.value.items("/spec/versions").iter();
        owned.extend(versions.filter(|it| it["served"] == true).map(|version| {
            let kind = crd.value.at("/spec/names/kind");
            let description = version.at("/schema/openAPIV3Schema/description");
            json!({"name": crd.name(), "version": version["name"], "kind": kind, "description": description})
        }));
    }
    pool.faults.extend(faults);
    owned
}

/// The group of a family of operators is, as `services.k8s.aws` is for the one with
/// `s3.services.k8s.aws`. So are those of the Kubernetes project, for an operator with one of its own.
fn is_shared(group: &str, groups: &BTreeSet<&str>, package: &str) -> bool {
    let mut members =
        groups.iter().filter_map(|other| other.strip_suffix(group)?.strip_suffix('.'));
    let is_kubernetes = |group: &str| group.ends_with(".k8s.io");
    members.any(|member| package.split(['-', '.']).any(|word| word == member))
        || (is_kubernetes(group) && !groups.iter().all(|other| is_kubernetes(other)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_familys_groups_and_those_of_kubernetes_count_as_shared() {
        for (package, groups, is_first_shared) in [
            ("s3-chart", ["services.k8s.aws", "s3.services.k8s.aws"], true),
            ("s3-chart", ["s3.services.k8s.aws", "services.k8s.aws"], false),
            ("keda", ["keda.sh", "eventing.keda.sh"], false),
            ("proxy", ["gateway.networking.k8s.io", "proxy.example.com"], true),
            ("snapshots", ["snapshot.storage.k8s.io", "groupsnapshot.storage.k8s.io"], false),
        ] {
            assert_eq!(
                is_shared(groups[0], &groups.into(), package),
                is_first_shared,
                "{groups:?}"
            );
        }
    }
}
