//! An admission webhook that is down, or never answers, for one namespace.

use std::net::TcpListener;

use serde_json::json;

use super::{Kind, Namespace, until};

const CONFIGURATION: Kind =
    Kind::global("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations");

/// Dropping it takes the webhook away.
pub struct Obstacle {
    place: Namespace,
    /// It takes connections, and reads nothing.
    _listener: Option<TcpListener>,
}

impl Namespace {
    /// From now on, making an object of `kind` here fails: at once or, if it `hangs`, after 30 seconds.
    pub fn obstruct(&self, kind: Kind, hangs: bool) -> Obstacle {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port is free");
        let address = listener.local_addr().expect("it is bound");
        let group = kind.api_version.rsplit_once('/').map_or("", |(group, _)| group);
        let webhook = |name: &str, group: &str, resource: &str, seconds: u8| {
            json!({
                "name": format!("{name}.example.com"),
                "clientConfig": {"url": format!("https://{address}")},
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": seconds,
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.name}},
                "rules": [{"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE"], "resources": [resource]}],
            })
        };
        let obstacle = Obstacle { place: self.clone(), _listener: hangs.then_some(listener) };
        self.apply(json!({
            "apiVersion": CONFIGURATION.api_version,
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": self.name},
            "webhooks": [webhook("obstacle", group, kind.plural, 30), webhook("probe", "", "limitranges", 1)],
        }));
        let path = format!("{}?dryRun=All", Kind::namespaced("v1", "limitranges").path(&self.name));
        let probe = json!({"metadata": {"name": "probe"}});
        until("the webhook to be in force", || {
            self.cluster.api.send("POST", &path, &probe).is_err()
        });
        obstacle
    }
}

impl Drop for Obstacle {
    fn drop(&mut self) {
        self.place.delete(CONFIGURATION, &self.place.name);
    }
}
