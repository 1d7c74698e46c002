//! The CustomResourceDefinitions, generated from the types and finished by hand where a derive
//! cannot say what is meant.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::*;
use crate::json::{Json, compact};

const SCHEMA: &str = "/schema/openAPIV3Schema";
const READY: &str = r#".status.conditions[?(@.type=="Ready")]"#;
const AGE: (&str, &str) = ("Age", ".metadata.creationTimestamp");

/// Fields of a CSV that are only for people, and that the controller therefore never loads.
const CSV_DISPLAY_FIELDS: &[(&str, &str, &str)] = &[
    ("description", "string", "What the operator does, in Markdown."),
    ("release", "string", "Tells apart several builds of one version."),
    ("maturity", "string", "How settled the operator is, such as alpha or stable."),
    ("skips", "array", "CSVs that an upgrade to this one may pass over."),
    ("keywords", "array", "Words to find the operator by."),
    ("maintainers", "array", "Whom to contact: name and email."),
    ("links", "array", "Where to read more: name and url."),
    ("icon", "array", "Pictures for consoles: base64data and mediatype."),
    ("relatedImages", "array", "Every image that the operator may run: name and image."),
    ("provider", "object", "Who makes the operator: name and url."),
    ("labels", "object", "Labels for consoles to group operators by."),
    ("annotations", "object", "Free-form notes for tools."),
    ("selector", "object", "A label selector for the objects that belong to the operator."),
    ("cleanup", "object", "Has no effect."),
];

pub fn all() -> Vec<Value> {
    vec![
        catalog_source(),
        subscription(),
        install_plan(),
        csv(),
        operator_group(),
        Definition::of::<OperatorCondition>().also_served_as("v1"),
        Definition::of::<Operator>().finish(),
        Definition::of::<OlmConfig>().finish(),
        package_manifest(),
    ]
}

fn catalog_source() -> Value {
    Definition::of::<CatalogSource>()
        .require(&["sourceType"])
        .columns(&[
            ("Display", ".spec.displayName"),
            ("Type", ".spec.sourceType"),
            ("Publisher", ".spec.publisher"),
            ("State", ".status.connectionState.lastObservedState"),
            ("Packages", ".status.packages"),
            AGE,
        ])
        .finish()
}

fn subscription() -> Value {
    let mut definition = Definition::of::<Subscription>()
        .require(&["name", "source", "sourceNamespace"])
        .columns(&[
            ("Package", ".spec.name"),
            ("Source", ".spec.source"),
            ("Channel", ".spec.channel"),
            ("Installed", ".status.installedVersion"),
            ("Available", ".status.availableVersion"),
            ("Ready", &format!("{READY}.status")),
            ("Reason", &format!("{READY}.reason")),
            ("Verified", r#".status.conditions[?(@.type=="Verified")].status"#),
        ]);
    // Health checks take an object without a status for healthy.
    let unseen = json!({"observedGeneration": -1});
    definition.version.set(&format!("{SCHEMA}/properties/status/default"), unseen);
    definition.finish()
}

fn install_plan() -> Value {
    Definition::of::<InstallPlan>()
        .require(&["approval", "approved", "clusterServiceVersionNames"])
        .columns(&[
            ("CSV", ".spec.clusterServiceVersionNames[0]"),
            ("Approval", ".spec.approval"),
            ("Approved", ".spec.approved"),
            ("Phase", ".status.phase"),
            ("Held", r#".status.conditions[?(@.type=="Held")].reason"#),
        ])
        .finish()
}

fn csv() -> Value {
    let mut definition = Definition::of::<Csv>().require(&["install"]).columns(&[
        ("Display", ".spec.displayName"),
        ("Version", ".spec.version"),
        ("Release", ".spec.release"),
        ("Replaces", ".spec.replaces"),
        ("Phase", ".status.phase"),
    ]);
    let mut spec = definition.version.at(&format!("{SCHEMA}/properties/spec")).clone();
    for (name, kind, description) in CSV_DISPLAY_FIELDS {
        let mut field = json!({"type": kind, "description": description});
        if *kind == "array" {
            field.set("/items/x-kubernetes-preserve-unknown-fields", true);
        }
        spec.set(&format!("/properties/{name}"), field);
    }
    each_schema(&mut spec, &keep_unknown_fields);
    definition.version.set(&format!("{SCHEMA}/properties/spec"), spec);
    definition.finish()
}

fn operator_group() -> Value {
    let mut definition = Definition::of::<OperatorGroup>();
    // As in OLM. Without them, a server-side apply that empties the spec would leave it null.
    let (version, spec) = (&mut definition.version, format!("{SCHEMA}/properties/spec"));
    version.set(&format!("{spec}/default"), json!({"upgradeStrategy": "Default"}));
    version.set(&format!("{spec}/properties/upgradeStrategy/default"), "Default");
    definition.also_served_as("v1alpha2")
}

fn package_manifest() -> Value {
    let mut definition = Definition::of::<PackageManifest>()
        .columns(&[("Catalog", ".status.catalogSourceDisplayName"), AGE]);
    // The status is all there is, so one write should do.
    definition.version.unset("/subresources");
    definition.finish()
}

/// A CRD with its one version set apart for editing.
struct Definition {
    crd: Value,
    version: Value,
}

impl Definition {
    fn of<K: CustomResourceExt>() -> Self {
        let mut crd = compact(json!(K::crd()));
        let mut version = crd.list_mut("/spec/versions").pop().unwrap_or_default();
        let mut schema = version.at(SCHEMA).clone();
        schema.unset("/required");
        // A default would be written into users' specs, where GitOps tools see it as drift.
        each_schema(&mut schema, &|node| drop(node.unset("/default")));
        if let Some(status) = schema.pointer_mut("/properties/status") {
            // OLM's statuses have fields that Keelson does not set but must not prune.
            each_schema(status, &keep_unknown_fields);
        }
        version.set(SCHEMA, schema);
        Self { crd, version }
    }

    fn require(mut self, fields: &[&str]) -> Self {
        self.version.set(&format!("{SCHEMA}/required"), json!(["spec"]));
        self.version.set(&format!("{SCHEMA}/properties/spec/required"), json!(fields));
        self
    }

    fn columns(mut self, columns: &[(&str, &str)]) -> Self {
        for (name, path) in columns {
            let kind = match *name {
                "Age" => "date",
                "Approved" => "boolean",
                "Packages" => "integer",
                _ => "string",
            };
            let column = json!({"name": name, "type": kind, "jsonPath": path});
            self.version.list_mut("/additionalPrinterColumns").push(column);
        }
        self
    }

    fn also_served_as(self, name: &str) -> Value {
        let mut older = self.version.clone();
        older.set("/name", name);
        older.set("/storage", false);
        let mut crd = self.finish();
        crd.list_mut("/spec/versions").push(older);
        crd
    }

    fn finish(mut self) -> Value {
        self.crd.set("/spec/versions", json!([self.version]));
        self.crd
    }
}

fn keep_unknown_fields(schema: &mut Value) {
    if schema.text("/type") == "object" && schema.get("additionalProperties").is_none() {
        schema.set("/x-kubernetes-preserve-unknown-fields", true);
    }
}

fn each_schema(schema: &mut Value, edit: &dyn Fn(&mut Value)) {
    edit(schema);
    if let Some(items) = schema.get_mut("items") {
        each_schema(items, edit);
    }
    if let Some(Value::Object(properties)) = schema.get_mut("properties") {
        properties.values_mut().for_each(|property| each_schema(property, edit));
    }
}
