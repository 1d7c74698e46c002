//! The objects that install one bundle.

use serde_json::{Value, json};

use crate::bundle::Bundle;
use crate::json::{Json, compact};
use crate::render::kind;

pub struct Trial {
    pub bundle: Bundle,
    /// By digest.
    pub image: String,
    pub digest: String,
    pub namespace: String,
    pub secrets: Vec<String>,
}

impl Trial {
    pub fn catalog_name(&self) -> String {
        format!("{}-bundle", self.bundle.package)
    }

    fn object(&self, kind: kind::Kind, name: &str, spec: Value) -> Value {
        let metadata = json!({"name": name, "namespace": self.namespace});
        compact(json!({"apiVersion": kind.0, "kind": kind.1, "metadata": metadata, "spec": spec}))
    }

    pub fn namespace(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}})
    }

    pub fn operator_group(&self) -> Result<Value, String> {
        let modes = self.bundle.csv.items("/spec/installModes");
        let supports = |mode| modes.iter().any(|it| it["type"] == mode && it["supported"] == true);
        let spec = if supports("AllNamespaces") {
            json!({})
        } else if supports("OwnNamespace") {
            json!({"targetNamespaces": [self.namespace]})
        } else {
            return Err(format!(
                "the operator watches neither all namespaces nor its own; first create an \
                 OperatorGroup in {} that names its targets",
                self.namespace
            ));
        };
        Ok(self.object(kind::OPERATOR_GROUP, &self.namespace, spec))
    }

    pub fn catalog_source(&self) -> Value {
        let spec = json!({"sourceType": "bundle", "image": self.image, "secrets": self.secrets});
        self.object(kind::CATALOG_SOURCE, &self.catalog_name(), spec)
    }

    /// With the version named, it is ready only once that very version runs.
    pub fn subscription(&self) -> Value {
        let secrets: Vec<_> = self.secrets.iter().map(|it| json!({"name": it})).collect();
        let spec = json!({
            "name": self.bundle.package,
            "source": self.catalog_name(),
            "sourceNamespace": self.namespace,
            "version": self.bundle.version,
            "deletionPolicy": "Uninstall",
            "config": (!secrets.is_empty()).then(|| json!({"imagePullSecrets": secrets})),
        });
        self.object(kind::SUBSCRIPTION, &self.bundle.package, spec)
    }
}
