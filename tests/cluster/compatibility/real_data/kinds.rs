//! Keelson's CRDs, set against OLM's.

use super::olm_state;
use crate::support::*;

/// Adds the path of each field that `theirs` keeps and `ours` prunes or takes for another type.
fn compare(path: &str, theirs: &Value, ours: &Value, faults: &mut Vec<String>) {
    let is_open = |schema: &Value| schema["x-kubernetes-preserve-unknown-fields"] == true;
    if ours["type"].exists() && ours["type"] != theirs["type"] {
        return faults.push(format!("{path} has another type"));
    }
    if is_open(theirs) && !is_open(ours) {
        faults.push(format!("{path} is not open"));
    }
    for field in ours["required"].items() {
        if !theirs["required"].items().contains(field) {
            faults.push(format!("{path} requires {field}"));
        }
    }
    let fields = theirs["properties"].as_object().into_iter().flatten();
    let fields = fields.map(|(name, field)| (name.as_str(), field, &ours["properties"][name]));
    let members = ["items", "additionalProperties"].map(|it| (it, &theirs[it], &ours[it]));
    for (name, theirs, own) in fields.chain(members) {
        let path = format!("{path}.{name}");
        let is_built_in =
            ["apiVersion", "kind", "metadata"].contains(&name) && path.matches('.').count() == 1;
        if own.exists() && theirs.exists() {
            compare(&path, theirs, own, faults);
        } else if theirs.exists() && !is_open(ours) && !is_built_in {
            faults.push(format!("{path} is pruned"));
        }
    }
}

#[test]
#[ignore = "needs a cluster and KEELSON_TEST_DATA"]
fn no_version_name_column_or_field_of_olm_is_lost() {
    let cluster = Cluster::shared().namespace("olm");
    let definitions = olm_state("olm-crds");
    assert_eq!(definitions.len(), 8);
    let mut faults = Vec::new();
    for definition in &definitions {
        let (theirs, ours) = (&definition["spec"], &cluster.get(CRD, definition.name())["spec"]);
        let kind = theirs["names"]["kind"].text();
        assert_eq!((&ours["scope"], &ours["names"]), (&theirs["scope"], &theirs["names"]));
        for version in theirs["versions"].items() {
            let own = ours["versions"].items().iter().find(|it| it["name"] == version["name"]);
            let (own, label) = (own.expect(kind), format!("{kind}/{}", version["name"].text()));
            for field in ["served", "storage", "subresources"] {
                assert_eq!(own[field], version[field], "{label} {field}");
            }
            for column in version["additionalPrinterColumns"].items() {
                let same =
                    |it: &Value| ["name", "jsonPath"].iter().all(|key| it[key] == column[key]);
                let kept = own["additionalPrinterColumns"].items().iter().any(same);
                assert!(kept, "{label} lacks {column}");
            }
            let [theirs, ours] = [version, own].map(|it| &it["schema"]["openAPIV3Schema"]);
            compare(&label, theirs, ours, &mut faults);
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}
