//! Every upgrade of the AWS controllers whose whole history is in the test data.

use std::path::PathBuf;

use semver::Version;

use super::*;
use crate::bundle::Bundle;
use crate::fetch::folder;

const SERVICES: [&str; 7] = ["acmpca", "dynamodb", "ec2", "iam", "s3", "sns", "sqs"];

fn history(service: &str) -> PathBuf {
    let data = std::env::var("KEELSON_TEST_DATA").unwrap();
    format!("{data}/bundles/ack-{service}-controller").into()
}

/// By plural name.
fn crds(service: &str, version: &str) -> BTreeMap<String, Value> {
    let files = folder::bundle_files(&history(service).join(version)).unwrap();
    let objects = Bundle::read(&files).unwrap().objects.into_iter();
    let crds = objects.filter(|object| object["kind"] == "CustomResourceDefinition");
    crds.map(|crd| (crd["spec"]["names"]["plural"].as_str().unwrap().to_owned(), crd)).collect()
}

#[test]
#[ignore = "needs KEELSON_TEST_DATA"]
fn dump() {
    let mut n = 0;
    for service in SERVICES {
        let folders = std::fs::read_dir(history(service)).unwrap();
        let mut versions: Vec<Version> = folders.filter_map(|f| f.unwrap().file_name().to_str()?.parse().ok()).collect();
        versions.sort();
        let mut old = BTreeMap::new();
        for version in versions {
            let new = crds(service, &version.to_string());
            n += 1;
            for (name, after) in &new {
                if let Some(risk) = old.get(name).and_then(|before| Risk::between(before, after)) {
                    let d = diff::between(&risk.0[0].old, &risk.0[0].new);
                    println!("{service} {version} {name}: {:?}", d.iter().filter(|d| d.is_risky).map(|d| d.to_string()).collect::<Vec<_>>());
                }
            }
            old = new;
        }
    }
    panic!("{n}");
}
