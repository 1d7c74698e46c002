//! What a custom resource says of its own health, by the conventions that operators follow.

use serde_json::Value;

use crate::json::Json;

/// The conditions that are true of a healthy object, and those that are true of a failing one.
const GOOD: &[&str] = &[
    "Ready",
    "Available",
    "Synced",
    "Healthy",
    "Reconciled",
    "ReconcileSuccess",
    "AllReplicasReady",
    "ACK.ResourceSynced",
];
const BAD: &[&str] = &[
    "ACK.Terminal",
    "ACK.Recoverable",
    "Degraded",
    "Stalled",
    "Failed",
    "Failure",
    "Error",
    "HasErrors",
    "NotReady",
    "Unhealthy",
];
/// Those that say that the operator is at work on the object.
const BUSY: &[&str] = &["Reconciling", "Progressing"];

/// Where an object with none of those conditions has its health in a word, and the good words.
const SUMMARIES: &[&str] =
    &["/health/status", "/health", "/phase", "/state", "/updateStatus", "/status", "/ready"];
const WELL: &[&str] =
    &["active", "available", "green", "healthy", "ok", "operational", "ready", "running", "true"];
const ILL: &[&str] = &["degraded", "error", "failed", "failure", "false", "red", "unhealthy"];

#[derive(Debug, PartialEq)]
pub enum Health {
    Healthy,
    /// All that it says is good, but is about an earlier spec.
    Neglected(String),
    /// With its own words.
    Failing(String),
    /// Not healthy, in words that need not mean a fault, such as `Completed`.
    Other(String),
    Silent,
}

pub fn of(object: &Value) -> Health {
    let status = &object["status"];
    let among = |kinds: &'static [&str]| {
        let all = status.items("/conditions").iter();
        kinds.iter().flat_map(move |kind| all.clone().filter(move |it| it["type"] == *kind))
    };
    let is_true = |condition: &&Value| word(&condition["status"]).as_deref() == Some("true");
    // A condition that names a fault has the better message.
    let faults = among(BAD).filter(is_true).chain(among(GOOD).filter(|it| !is_true(it)));
    if let Some(fault) = faults.into_iter().next() {
        let said =
            ["/message", "/reason"].map(|it| fault.text(it)).into_iter().find(|it| !it.is_empty());
        let said = said.map(|text| format!(": {text}")).unwrap_or_default();
        let state = fault["status"].as_str().map_or(fault["status"].to_string(), Into::into);
        return Health::Failing(format!("{}={state}{said}", fault.text("/type")));
    }
    if among(GOOD).next().is_none() {
        match SUMMARIES.iter().find_map(|path| Some((path, word(status.at(path))?))) {
            Some((_, word)) if WELL.contains(&word.as_str()) => {}
            Some((path, word)) => {
                let said = format!("status{} is {}", path.replace('/', "."), status.at(path));
                let is_ill = ILL.contains(&word.as_str());
                return if is_ill { Health::Failing(said) } else { Health::Other(said) };
            }
            None if among(BAD).next().is_none() => return Health::Silent,
            None => {}
        }
    }
    let observed = among(GOOD).chain([status]).filter_map(|it| it["observedGeneration"].as_i64());
    match observed.max().zip(object["metadata"]["generation"].as_i64()) {
        Some((observed, generation)) if 0 < observed && observed < generation => {
            let lag = format!("observedGeneration is {observed}, and its generation {generation}");
            match among(BUSY).any(|it| is_true(&it)) {
                true => Health::Other(lag),
                false => Health::Neglected(lag),
            }
        }
        _ => Health::Healthy,
    }
}

fn word(value: &Value) -> Option<String> {
    let text = value.as_str().filter(|text| !text.is_empty()).map(str::to_lowercase);
    text.or(value.as_bool().map(|flag| flag.to_string()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn with(conditions: &str) -> Value {
        let pairs = conditions.split(' ').filter_map(|it| it.split_once('='));
        json!({"conditions": Vec::from_iter(pairs.map(|(kind, is)| json!({"type": kind, "status": is})))})
    }

    fn judged(status: Value) -> Health {
        of(&json!({"metadata": {"generation": 3}, "status": status}))
    }

    #[test]
    fn the_conventions_of_well_known_operators_are_read() {
        let cases = [
            (with("ACK.ResourceSynced=True"), with("ACK.ResourceSynced=True ACK.Terminal=True")),
            (with("Ready=True"), with("ACK.Recoverable=True ACK.ResourceSynced=Unknown")),
            (with("Synced=True Ready=True"), with("Synced=False Ready=True")),
            (with("Available=True Reconciled=True"), with("Available=Degraded Reconciled=True")),
            (with("Ready=True Warning=True"), with("NotReady=True")),
            (with("Ready=True Stalled=False"), with("Ready=True Stalled=True")),
            (with("Degraded=False"), with("Degraded=True")),
            (with("ReconcileSuccess=True NoWarnings=False"), with("AllReplicasReady=False")),
            (
                json!({"health": "green", "phase": "Ready"}),
                json!({"health": "red", "phase": "Ready"}),
            ),
            (json!({"health": {"status": "Healthy"}}), json!({"health": {"status": "Degraded"}})),
            (json!({"state": "ready"}), json!({"state": "error"})),
            (json!({"ready": true}), json!({"ready": false})),
        ];
        for (good, bad) in cases {
            assert_eq!(judged(good.clone()), Health::Healthy, "{good}");
            assert!(matches!(judged(bad.clone()), Health::Failing(_)), "{bad}");
        }
        assert!(matches!(judged(json!({"phase": "Completed"})), Health::Other(_)));
        for silent in [Value::Null, with("Issuing=True"), json!({"conditions": 3, "phase": 1})] {
            assert_eq!(judged(silent), Health::Silent);
        }
    }

    #[test]
    fn a_status_about_an_earlier_spec_is_neglected_unless_the_operator_is_at_work() {
        let behind = |conditions: &str, observed: i64| {
            let mut status = with(conditions);
            status["observedGeneration"] = observed.into();
            judged(status)
        };
        assert_eq!(behind("Ready=True", 3), Health::Healthy);
        assert!(matches!(behind("Ready=True", 2), Health::Neglected(_)));
        assert!(matches!(behind("Ready=True Reconciling=True", 2), Health::Other(_)));
    }
}
