//! All that Keelson keeps in a cluster for a namespace's operators, in a form that can be compared.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

const INSTALLED_KINDS: [Kind; 10] = [
    DEPLOYMENT,
    SERVICE_ACCOUNT,
    ROLE,
    ROLE_BINDING,
    CLUSTER_ROLE,
    CLUSTER_ROLE_BINDING,
    CONFIG_MAP,
    SECRET,
    SERVICE,
    Kind::global("operators.coreos.com/v1", "operators"),
];
const OPERATOR_CONDITION: Kind = Kind::namespaced("operators.coreos.com/v2", "operatorconditions");

/// Objects by `PLURAL/NAME`.
pub type Objects = BTreeMap<String, Value>;

fn keyed(kind: Kind, objects: Vec<Value>) -> impl Iterator<Item = (String, Value)> {
    objects.into_iter().map(move |it| (format!("{}/{}", kind.plural, it.name()), it))
}

/// What is installed for operators, but for their CRDs.
pub fn installed(place: &Namespace) -> Objects {
    let labels = "olm.managed=true,olm.owner.kind!=OperatorGroup";
    let labelled = INSTALLED_KINDS.map(|kind| keyed(kind, place.select(kind, labels)));
    let whole = [CSV, OPERATOR_CONDITION].map(|kind| keyed(kind, place.list(kind)));
    labelled.into_iter().chain(whole).flatten().collect()
}

/// Keelson's Secrets that hold a `record` or a `revision`.
pub fn stored(place: &Namespace, what: &str) -> Vec<Value> {
    place.cluster.namespace("olm").select(SECRET, &format!("keelson.dev/store={what}"))
}

pub fn record_in(secret: &Value) -> Value {
    let packed = BASE64_STANDARD.decode(secret["data"]["record"].text()).expect("it is base64");
    serde_json::from_reader(flate2::read::GzDecoder::new(&packed[..])).expect("it is gzipped JSON")
}

/// The name of the first Secret of a record's revision.
pub fn secret_of(revision: &Value) -> String {
    format!("keelson-revision-{:.40}-0", revision["content"].text().trim_start_matches("sha256:"))
}

/// `value` without what differs between two runs of the same steps.
pub fn lasting(value: Value) -> Value {
    // The label is a digest that covers the owner's UID.
    let passing = ["uid", "uuid", "resourceVersion", "managedFields", "keelson.dev/applied"];
    match value {
        Value::Object(fields) => {
            let kept = fields.into_iter().filter(|(key, _)| !passing.contains(&key.as_str()));
            kept.map(|(key, field)| (key, lasting(field))).collect()
        }
        // A JSON patch tests for the UID, and may name the resource version.
        Value::Array(items) => {
            let is_condition =
                |it: &Value| it["op"] == "test" || it["path"] == "/metadata/resourceVersion";
            items.into_iter().filter(|it| !is_condition(it)).map(lasting).collect()
        }
        Value::String(text) if text.parse::<jiff::Timestamp>().is_ok() => "a time".into(),
        // What follows is whatever its pods were doing at that moment.
        Value::String(text) => text.split("was not healthy within").next().into(),
        other => other,
    }
}

/// Each value of each object, plan, record and revision, by its path.
pub fn take(place: &Namespace) -> BTreeMap<String, Value> {
    let mut objects = installed(place);
    objects.extend([SUBSCRIPTION, PLAN].into_iter().flat_map(|kind| keyed(kind, place.list(kind))));
    objects.extend(keyed(CONFIG_MAP, place.select(CONFIG_MAP, "keelson.dev/package")));
    objects.extend(keyed(CRD, place.select(CRD, "olm.managed=true")));
    objects.extend(keyed(SECRET, stored(place, "revision")));
    objects.extend(stored(place, "record").iter().map(|it| (it.name().into(), record_in(it))));
    let mut values = BTreeMap::new();
    for (name, mut object) in objects {
        if name.starts_with("deployments/") {
            object["status"].take();
        }
        // These are the phases that it has passed through.
        if name.starts_with("clusterserviceversions/") {
            object["status"]["conditions"].take();
        }
        flatten(name, lasting(object), &mut values);
    }
    values
}

fn flatten(path: String, value: Value, into: &mut BTreeMap<String, Value>) {
    match value {
        Value::Object(fields) => {
            fields.into_iter().for_each(|(key, it)| flatten(format!("{path}.{key}"), it, into));
        }
        Value::Array(items) => (items.into_iter().enumerate())
            .for_each(|(index, it)| flatten(format!("{path}[{index}]"), it, into)),
        leaf => drop(into.insert(path, leaf)),
    }
}
