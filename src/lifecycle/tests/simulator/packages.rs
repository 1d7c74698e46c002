//! The bundles that random traces publish.

use serde_json::json;

use super::actions::{KINDS, Package};
use super::script::{Bundle, Crd, crd, object};
use crate::api::kind;

/// What a package's newest version is like.
#[derive(Clone, Default)]
pub struct Line {
    pub minor: u8,
    pub lacks_field: bool,
    pub storage: u8,
    pub has_config_map: bool,
    pub lacks_status: bool,
    pub password: u8,
    pub recreates: bool,
    pub has_webhook: bool,
    pub lib: u8,
    pub owns_token: bool,
}

impl Line {
    pub fn bundle(&self, package: Package) -> Bundle {
        let (name, helper) = (package.name(), crd("Helper"));
        let own = crd(KINDS[package as usize]);
        let own: Crd = if self.lacks_field { own } else { own.field("old", "integer") };
        let own = if self.lacks_status { own.status(&[]) } else { own.status(&["id"]) };
        let own = own.reporting();
        let (password, strategy) =
            (format!("cGFzcw{}A", self.password % 10), self.recreates.then_some("Recreate"));
        let versions =
            Vec::from_iter((self.storage.max(1)..=self.storage + 1).map(|it| format!("v{it}")));
        let mut bundle = Bundle::new(name, &format!("1.{}.0", self.minor))
            .spec(json!({"replaces": self.minor.checked_sub(1).map(|it| format!("{name}.v1.{it}.0"))}))
            .owns(own.versions(&Vec::from_iter(versions.iter().map(String::as_str))))
            .ships(object(kind::SECRET, "", name, json!({"data": {"password": password}})))
            .deployment(json!({"strategy": {"type": strategy}}));
        bundle = match package {
            Package::Lib => bundle,
            Package::App => bundle
                .ships(helper.0)
                .depends_on(&Bundle::new("lib", "1.0.0"), &format!(">=1.{}.0", self.lib)),
            Package::Tool => bundle.ships(helper.field("extra", "integer").0),
        };
        bundle = match (self.owns_token, package) {
            (true, _) => bundle.owns(crd("Token")),
            (false, Package::App) => bundle.requires(&crd("Token")),
            (false, _) => bundle,
        };
        if self.has_config_map {
            bundle = bundle.ships(object(
                kind::CONFIG_MAP,
                "",
                name,
                json!({"data": {"mode": "usual"}}),
            ));
        }
        bundle.spec(json!({"webhookdefinitions": self.has_webhook.then(|| json!([{
            "type": "ValidatingAdmissionWebhook",
            "generateName": format!("{name}.example.com"),
            "deploymentName": name,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "failurePolicy": "Ignore",
            "rules": [{"apiGroups": ["example.org"], "apiVersions": ["*"], "operations": ["CREATE"], "resources": ["things"]}],
        }]))}))
    }
}
