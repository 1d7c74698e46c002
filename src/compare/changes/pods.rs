//! What pods can do besides what their package's roles allow.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::api::kind;
use crate::json::Json;
use crate::render::{Object, pod};

fn specs(objects: &[Object]) -> impl Iterator<Item = (&Object, &Value)> {
    objects.iter().filter_map(|it| Some((it, it.body.at(pod::path_in(&it.id)?))))
}

/// The accounts that pods run as. Others may have given rights to any, but for a first install it is
/// news only if the package does not ship the account.
pub fn accounts(objects: &[Object], is_first: bool) -> BTreeSet<String> {
    let accounts = specs(objects).map(|(workload, spec)| {
        let name = ["/serviceAccountName", "/serviceAccount"].map(|it| spec.text(it));
        let name = name.into_iter().find(|it| !it.is_empty()).unwrap_or("default");
        kind::SERVICE_ACCOUNT.id(&workload.id.namespace, name)
    });
    let news = accounts
        .filter(|id| !is_first || (id.name != "default" && objects.iter().all(|it| it.id != *id)));
    news.map(|id| format!("pods: whatever ServiceAccount {} is allowed", id.name)).collect()
}

/// The ways in which pods reach into their node.
pub fn host_access(objects: &[Object]) -> BTreeSet<String> {
    let mut ways = Vec::new();
    for (_, spec) in specs(objects) {
        let shared =
            ["hostIPC", "hostNetwork", "hostPID"].into_iter().filter(|it| spec[it] == true);
        ways.extend(shared.map(String::from));
        let paths = spec.items("/volumes").iter().filter_map(|it| it["hostPath"]["path"].as_str());
        ways.extend(paths.map(|path| format!("hostPath {path}")));
        for container in spec.items("/initContainers").iter().chain(spec.items("/containers")) {
            let context = &container["securityContext"];
            ways.extend((context["privileged"] == true).then(|| "privileged".into()));
            let added = context.items("/capabilities/add").iter();
            ways.extend(added.map(|it| format!("capability {}", it.text(""))));
        }
    }
    ways.into_iter().map(|way| format!("pods: {way}")).collect()
}
