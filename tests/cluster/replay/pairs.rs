//! The upgrades to replay.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::support::*;

const AWS: [&str; 7] = ["acmpca", "dynamodb", "ec2", "iam", "s3", "sns", "sqs"];

#[derive(Clone, Deserialize)]
pub struct Pair {
    pub package: String,
    pub from: String,
    pub to: String,
}

impl std::fmt::Display for Pair {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}@{}", self.package, self.to)
    }
}

/// Those that the data lists.
pub fn listed() -> Vec<Pair> {
    let text = std::fs::read_to_string(data("upgrades/pairs.jsonl")).expect("the data lists pairs");
    text.lines().map(|line| serde_json::from_str(line).expect("it is a pair")).collect()
}

/// The consecutive versions of AWS controllers between which a CRD changes in more than its prose.
pub fn of_aws(is_wanted: impl Fn(&str) -> bool) -> Vec<Pair> {
    let mut pairs = Vec::new();
    for package in
        AWS.map(|service| format!("ack-{service}-controller")).iter().filter(|it| is_wanted(it))
    {
        let folders =
            std::fs::read_dir(data("bundles").join(package)).into_iter().flatten().flatten();
        let versions =
            folders.filter_map(|it| it.file_name().to_str()?.parse::<semver::Version>().ok());
        let mut before = None::<(String, Vec<Value>)>;
        for version in BTreeSet::from_iter(versions).iter().map(ToString::to_string) {
            let crds = Bundle::real(package, &version).manifests().into_iter();
            let crds = crds.filter(|it| it["kind"] == "CustomResourceDefinition");
            let crds = Vec::from_iter(crds.map(|it| without_prose(&it["spec"])));
            if let Some((from, _)) =
                before.replace((version.clone(), crds.clone())).filter(|it| it.1 != crds)
            {
                pairs.push(Pair { package: package.clone(), from, to: version });
            }
        }
    }
    pairs
}

pub fn without_prose(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let fields =
                fields.iter().filter(|(name, it)| *name != "description" || !it.is_string());
            fields.map(|(name, field)| (name, without_prose(field))).collect()
        }
        Value::Array(items) => items.iter().map(without_prose).collect(),
        other => other.clone(),
    }
}

impl Pair {
    /// Neither needs anything of the cluster or of other packages, which has no bearing on its data.
    pub fn bundles(&self) -> [Bundle; 2] {
        let [old, new] = [&self.from, &self.to].map(|version| {
            let mut bundle = Bundle::of_upgrade(&self.package, version).spec(json!({
                "customresourcedefinitions": {"required": null},
                "apiservicedefinitions": {"required": null},
                "nativeAPIs": null,
                "minKubeVersion": null,
            }));
            bundle.files.retain(|path, _| {
                path.starts_with("manifests/") || path == "metadata/annotations.yaml"
            });
            bundle.edit(|csv| csv["metadata"]["annotations"]["olm.properties"] = json!("[]"))
        });
        let new = new.spec(json!({"replaces": old.name}));
        [old, new]
    }
}
