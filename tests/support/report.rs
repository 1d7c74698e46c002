//! What a failed test prints. Nothing here may panic, since the test already has.

use serde_json::{Value, json};

use super::{CATALOG_SOURCE, CSV, DEPLOYMENT, EVENT, OPERATOR_GROUP, PLAN, POD, SUBSCRIPTION};
use super::{Cluster, Namespace, Object, merged};

const LOG_LINES: usize = 40;
const LINE_CHARS: usize = 1500;

pub fn objects(namespace: &Namespace) {
    eprintln!("--- namespace {}", namespace.name);
    let list = |kind: super::Kind| {
        let path = kind.path(&namespace.name);
        let list = namespace.cluster.api.send("GET", &path, &Value::Null);
        list.unwrap_or_default()["items"].items().to_vec()
    };
    for kind in [OPERATOR_GROUP, CATALOG_SOURCE, SUBSCRIPTION, PLAN, CSV, DEPLOYMENT] {
        for object in list(kind) {
            let bulky = json!({"plan": null, "bundleLookups": null, "catalogHealth": null, "conditions": null});
            let status = merged(object["status"].clone(), bulky);
            line(&format!("{}/{}: {status}", kind.plural, object.name()));
            for condition in object["status"]["conditions"].items() {
                let parts = ["type", "phase", "status", "reason", "message"];
                let parts: Vec<_> = parts.iter().filter_map(|it| condition[it].as_str()).collect();
                line(&format!("    {}", parts.join(" ")));
            }
        }
    }
    for pod in list(POD) {
        let state = &pod["status"]["containerStatuses"][0]["state"];
        line(&format!("pods/{}: {} {state}", pod.name(), pod.phase()));
    }
    for event in list(EVENT) {
        let (object, reason) = (&event["involvedObject"]["name"], &event["reason"]);
        line(&format!("event {} {}: {}", object.text(), reason.text(), event["message"].text()));
    }
}

pub fn log(cluster: &Cluster, id: &str) {
    eprintln!("--- the controller's log, where it names {id} or an error");
    let log = cluster.controller_log();
    let relevant = |line: &&str| [id, "ERROR", "panicked"].iter().any(|it| line.contains(it));
    let lines: Vec<_> = log.lines().filter(relevant).collect();
    let skipped = lines.len().saturating_sub(LOG_LINES);
    lines.into_iter().skip(skipped).for_each(line);
}

fn line(text: &str) {
    eprintln!("{}", text.chars().take(LINE_CHARS).collect::<String>());
}

/// An object without its bookkeeping, cut to a readable length.
pub fn brief(object: &Value) -> String {
    if !object.exists() {
        return "it does not exist".into();
    }
    let rest = merged(object.clone(), json!({"metadata": {"managedFields": null}, "status": null}));
    let text = format!("status: {}\n{rest}", object["status"]);
    text.chars().take(3 * LINE_CHARS).collect()
}
