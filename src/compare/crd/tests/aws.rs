//! Every upgrade of the AWS controllers whose whole history is in the test data.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use semver::Version;

use super::*;
use crate::content::document;

/// Each upgrade, by its target, that a stored object could hold. In all of them a field of `spec`
/// is dropped, retyped or newly required.
const RISKY: [(&str, &str); 7] = [
    ("acmpca", "0.0.5 0.0.8 0.0.10 0.0.20"),
    ("dynamodb", ""),
    ("ec2", "0.0.16 0.0.19 1.4.0"),
    ("iam", ""),
    ("s3", ""),
    ("sns", "0.0.5"),
    ("sqs", ""),
];

fn history(service: &str) -> PathBuf {
    let data = std::env::var("KEELSON_TEST_DATA").unwrap();
    format!("{data}/bundles/ack-{service}-controller").into()
}

/// A bundle's CRDs as text, by plural name. Few change in a release, and only those are parsed.
fn crds(service: &str, version: &str) -> HashMap<String, String> {
    let files = fs::read_dir(history(service).join(version).join("manifests")).unwrap();
    let texts = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    let crds = texts.filter(|text| text.contains("\nkind: CustomResourceDefinition"));
    let plural = |text: &str| Some(text.split_once("\n    plural: ")?.1.lines().next()?.to_owned());
    crds.map(|text| (plural(&text).unwrap(), text)).collect()
}

fn parse(text: &str) -> Value {
    document::parse(text.as_bytes()).unwrap().remove(0)
}

fn harms(service: &str, plural: &str, versions: [&str; 2], spec: Value) -> Vec<String> {
    let [old, new] = versions.map(|version| parse(&crds(service, version)[plural]));
    let risk = Risk::between(&old, &new).unwrap();
    assert_eq!(risk.versions(), ["v1alpha1"]);
    let found = risk.check("v1alpha1", &json!({"metadata": {"name": "a"}, "spec": spec}));
    found.iter().map(ToString::to_string).collect()
}

#[test]
#[ignore = "needs KEELSON_TEST_DATA"]
fn only_upgrades_that_break_a_spec_are_a_risk() {
    for (service, expected) in RISKY {
        let folders = fs::read_dir(history(service)).unwrap();
        let names = folders.map(|folder| folder.unwrap().file_name());
        let mut versions: Vec<Version> =
            names.filter_map(|name| name.to_str()?.parse().ok()).collect();
        versions.sort();
        assert!(versions.len() > 30, "{service}");
        let mut latest: HashMap<String, (String, Value)> = HashMap::new();
        let mut risky = Vec::new();
        for version in versions.iter().map(Version::to_string) {
            let mut crds = crds(service, &version);
            assert!(!crds.is_empty(), "{service} {version}");
            crds.retain(|name, text| latest.get(name).is_none_or(|(old, _)| old != text));
            for (name, text) in crds {
                let new = parse(&text);
                let risk = latest.get(&name).and_then(|(_, old)| Risk::between(old, &new));
                if risk.is_some_and(|risk| !risk.only_drops_status()) {
                    risky.push(version.clone());
                }
                latest.insert(name, (text, new));
            }
        }
        risky.dedup();
        assert_eq!(risky.join(" "), expected, "{service}");
    }
}

#[test]
#[ignore = "needs KEELSON_TEST_DATA"]
fn a_vpc_lacks_the_field_that_replaces_its_own() {
    assert_eq!(
        harms("ec2", "vpcs", ["0.0.18", "0.0.19"], json!({"cidrBlock": "10.0.0.0/16"})),
        [
            "spec.cidrBlock is removed, and its value would be lost",
            "spec.cidrBlocks is now required"
        ]
    );
}

#[test]
#[ignore = "needs KEELSON_TEST_DATA"]
fn a_certificate_chain_is_lost_only_where_one_is_stored() {
    let check = |spec| harms("acmpca", "certificateauthorityactivations", ["0.0.5", "0.0.8"], spec);
    assert_eq!(
        check(json!({"certificate": {"key": "crt"}, "certificateChain": "chain"})),
        ["spec.certificateChain is retyped to object, and its value would be lost"]
    );
    assert_eq!(check(json!({"certificate": {"key": "crt"}})), NOTHING);
}
