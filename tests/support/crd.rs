//! Small CRDs for test bundles.

use serde_json::{Value, json};

use super::object::append;
use super::{Kind, Object, merged};

#[derive(Clone)]
pub struct Crd(pub Value);

impl Crd {
    /// Holds the group, so that a test's CRDs can be deleted together.
    pub const LABEL: &str = "test.keelson.dev/group";

    /// Namespaced, with the one version `v1` and the one field `spec.size`.
    pub fn new(group: &str, kind: &str) -> Self {
        let plural = format!("{}s", kind.to_lowercase());
        let spec = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
        Self(json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}"), "labels": {Self::LABEL: group}},
            "spec": {
                "group": group,
                "names": {"kind": kind, "plural": plural},
                "scope": "Namespaced",
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        }))
    }

    pub fn name(&self) -> &str {
        self.0.name()
    }

    pub fn edit(&self, edit: impl FnOnce(&mut Value)) -> Self {
        let mut crd = self.clone();
        edit(&mut crd.0);
        crd
    }

    /// Merges `patch` into the schema of `spec`, in every version.
    pub fn schema(&self, patch: Value) -> Self {
        self.edit(|crd| {
            for version in crd["spec"]["versions"].as_array_mut().into_iter().flatten() {
                let spec = &mut version["schema"]["openAPIV3Schema"]["properties"]["spec"];
                *spec = merged(spec.take(), patch.clone());
            }
        })
    }

    /// Adds or retypes a field of `spec`.
    pub fn field(&self, name: &str, kind: &str) -> Self {
        self.schema(json!({"properties": {name: {"type": kind}}}))
    }

    /// Adds `status.ready` and `status.conditions`.
    pub fn reporting(&self) -> Self {
        let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        self.edit(|crd| {
            for version in crd["spec"]["versions"].as_array_mut().into_iter().flatten() {
                let status = &mut version["schema"]["openAPIV3Schema"]["properties"]["status"];
                status["type"] = json!("object");
                status["properties"]["ready"] = json!({"type": "boolean"});
                status["properties"]["conditions"] = json!({"type": "array", "items": open});
            }
        })
    }

    /// Gives `status` exactly these fields, which are integers.
    pub fn status(&self, fields: &[&str]) -> Self {
        let fields =
            Value::from_iter(fields.iter().map(|name| (*name, json!({"type": "integer"}))));
        self.edit(|crd| {
            for version in crd["spec"]["versions"].as_array_mut().into_iter().flatten() {
                // The API server drops an empty map.
                let status = match fields == json!({}) {
                    true => json!({"type": "object"}),
                    false => json!({"type": "object", "properties": fields}),
                };
                version["schema"]["openAPIV3Schema"]["properties"]["status"] = status;
            }
        })
    }

    /// Serves exactly these versions, all with the present schema, and stores the last.
    pub fn versions(&self, names: &[&str]) -> Self {
        self.edit(|crd| {
            let model = crd["spec"]["versions"].take()[0].take();
            for name in names {
                let own = json!({"name": name, "storage": names.last() == Some(name)});
                append(&mut crd["spec"]["versions"], merged(model.clone(), own));
            }
        })
    }

    fn stored_version(&self) -> &str {
        let mut versions = self.0["spec"]["versions"].items().iter();
        let stored = versions.find(|version| version["storage"] == true);
        stored.expect("one version is stored")["name"].text()
    }

    /// How a CSV lists it as owned or required.
    pub(super) fn description(&self) -> Value {
        let kind = &self.0["spec"]["names"]["kind"];
        json!({"name": self.name(), "version": self.stored_version(), "kind": kind})
    }

    /// Its custom resources, in the stored version.
    pub fn kind(&self) -> Kind {
        let spec = &self.0["spec"];
        Kind {
            api_version: format!("{}/{}", spec["group"].text(), self.stored_version()).leak(),
            plural: spec["names"]["plural"].text().to_owned().leak(),
            namespaced: spec["scope"] == "Namespaced",
        }
    }

    /// A custom resource in the stored version.
    pub fn object(&self, name: &str, spec: Value) -> Value {
        json!({
            "apiVersion": self.kind().api_version,
            "kind": self.0["spec"]["names"]["kind"],
            "metadata": {"name": name},
            "spec": spec,
        })
    }
}
