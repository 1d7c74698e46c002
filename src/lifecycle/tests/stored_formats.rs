//! Tests that the samples in `tests/stored` are read with nothing lost.

use serde_json::{Value, json};

use crate::digest;
use crate::json::Json;
use crate::lifecycle::record::encoding::{decompress, secret_field};
use crate::lifecycle::{StoredRecord, record_id};
use crate::render::Content;

const SAMPLES: [&str; 10] = [
    include_str!("../../../tests/stored/format-1/at-rest.json"),
    include_str!("../../../tests/stored/format-1/in-motion.json"),
    include_str!("../../../tests/stored/format-2/records.json"),
    include_str!("../../../tests/stored/format-2/rare.json"),
    include_str!("../../../tests/stored/format-2/charts.json"),
    include_str!("../../../tests/stored/format-2/verdicts.json"),
    include_str!("../../../tests/stored/format-2/waiver.json"),
    include_str!("../../../tests/stored/format-2/config.json"),
    include_str!("../../../tests/stored/format-2/passwords.json"),
    include_str!("../../../tests/stored/format-2/deleted-secrets.json"),
];

/// The Secrets that have `key`, each with the JSON in it.
fn secrets_with(key: &str) -> Vec<(Value, Vec<u8>)> {
    let parse = |text| serde_json::from_str::<Vec<Value>>(text).expect("it is a list");
    let secrets = SAMPLES.into_iter().flat_map(parse).filter(|it| it["data"].get(key).is_some());
    let unpack = |secret: &Value| decompress(&secret_field(secret, key)).expect("it is gzipped");
    secrets.map(|secret| (secret.clone(), unpack(&secret))).collect()
}

/// `read` may have more, since fields are added with defaults.
fn assert_nothing_lost(path: &str, stored: &Value, read: &Value) {
    match stored {
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, it)| assert_nothing_lost(&format!("{path}.{key}"), it, &read[key])),
        Value::Array(items) => (items.iter().enumerate())
            .for_each(|(at, it)| assert_nothing_lost(&format!("{path}[{at}]"), it, &read[at])),
        leaf => assert_eq!(read, leaf, "{path}"),
    }
}

#[test]
fn every_record_is_read_whole_and_looked_for_under_its_name() {
    let records = secrets_with("record");
    assert_eq!(records.len(), 35);
    for (secret, stored) in records {
        let install = StoredRecord::read(&secret).install.expect("it can be read");
        let (name, stored) = (secret.text("/metadata/name"), serde_json::from_slice(&stored));
        assert_nothing_lost(name, &stored.expect("it is JSON"), &json!(install.record));
        assert_eq!(record_id(&install.key).name, name);
    }
}

#[test]
fn every_revision_is_read_whole_and_keeps_its_digest() {
    let revisions = secrets_with("content");
    assert_eq!(revisions.len(), 8);
    for (_, stored) in revisions {
        let content: Content = serde_json::from_slice(&stored).expect("it can be read");
        // Another digest would make a new plan of the same bundle.
        assert_eq!(super::Packed::of(&content).digest, digest::sha256(&stored));
    }
}
