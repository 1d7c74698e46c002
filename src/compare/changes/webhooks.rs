//! What admission webhooks let an operator do besides what its roles allow.

use std::collections::BTreeSet;

use crate::api::kind;
use crate::json::Json;
use crate::render::Object;

/// The resources that its webhooks are sent, other than those of its own API groups.
pub fn reach(objects: &[Object]) -> BTreeSet<String> {
    let definitions = objects.iter().filter(|it| it.id.is(kind::CRD));
    let own = BTreeSet::from_iter(definitions.map(|it| it.body.text("/spec/group")));
    let mut lines = BTreeSet::new();
    for configuration in objects.iter().filter(|it| it.id.is_webhook()) {
        let verb = if configuration.id.is(kind::MUTATING_WEBHOOK) { "change" } else { "check" };
        for rule in configuration.body.items("/webhooks").iter().flat_map(|it| it.items("/rules")) {
            let groups = rule.items("/apiGroups").iter().map(|it| it.text(""));
            for group in groups.filter(|group| !own.contains(group)) {
                let dot = if group.is_empty() { "" } else { "." };
                let resources = rule.items("/resources").iter().map(|it| it.text(""));
                lines.extend(resources.map(|it| format!("webhooks: {verb} {it}{dot}{group}")));
            }
        }
    }
    lines
}
