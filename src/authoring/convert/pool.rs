//! The objects that are yet to be placed in the bundle, and what there is to say about them.

use std::fmt;
use std::sync::LazyLock;

use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::Value;

use crate::api::{ObjectId, kind};
use crate::content::bundle::{self, kinds, shapes};
use crate::content::document::{self, Document, Fault, Location, MAX_VALUES, Severity, Shape};
use crate::json::Json;

static DEPLOYMENT: LazyLock<Shape> = LazyLock::new(Shape::of::<Deployment>);
/// A validating one has no field that this lacks.
static WEBHOOKS: LazyLock<Shape> = LazyLock::new(Shape::of::<MutatingWebhookConfiguration>);

/// The marks of the tools that wrote, applied or injected into an object.
const FOREIGN_KEYS: [&str; 6] = [
    "helm.sh/",
    "meta.helm.sh/",
    "app.kubernetes.io/managed-by",
    "cert-manager.io/inject-",
    "deployment.kubernetes.io/revision",
    "kubectl.kubernetes.io/last-applied-configuration",
];

pub struct Item {
    pub value: Value,
    pub place: Location,
}

impl Item {
    pub fn name(&self) -> &str {
        self.value.text("/metadata/name")
    }

    pub fn namespace(&self) -> &str {
        self.value.text("/metadata/namespace")
    }

    pub fn kind(&self) -> &str {
        self.value.text("/kind")
    }

    pub fn group(&self) -> &str {
        kinds::group_of(self.value.text("/apiVersion"))
    }

    pub fn is(&self, kind: kind::Kind) -> bool {
        ObjectId::of(&self.value).is(kind)
    }

    /// Whether this is a Service that leads to the pods of `deployment`.
    pub fn selects(&self, deployment: &Self) -> bool {
        let labels = deployment.value.at("/spec/template/metadata/labels");
        let mut selector = entries(self.value.at("/spec/selector")).peekable();
        self.is(kind::SERVICE)
            && selector.peek().is_some()
            && selector.all(|(key, value)| labels[key] == *value)
    }

    pub fn is_at(&self, home: &str) -> bool {
        is_home(self.namespace(), home)
    }
}

/// Manifests that name no namespace go to one that is given when they are applied. Roles and
/// bindings meant for the system's are the exception that is known to occur.
pub fn is_home(namespace: &str, home: &str) -> bool {
    match (namespace, home) {
        ("", _) => true,
        (_, "") => !namespace.starts_with("kube-"),
        _ => namespace == home,
    }
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind(), self.name())
    }
}

#[derive(Default)]
pub struct Pool {
    pub(super) items: Vec<Item>,
    /// [`Severity::Invalid`] marks what the bundle lacks of the manifests.
    pub faults: Vec<Fault>,
    values: usize,
}

impl Pool {
    pub fn read(&mut self, file: &str, bytes: &[u8]) -> Result<(), Fault> {
        let documents = document::documents(bytes).map_err(|error| error.in_file(file))?;
        let known = self.faults.len();
        self.add_all(documents, &Location::file(file))?;
        document::pinpoint(self.faults.get_mut(known..).unwrap_or_default(), |_| Some(bytes));
        Ok(())
    }

    /// For text that `template` gave, whose lines are not the template's.
    pub fn read_generated(&mut self, template: &str, bytes: &[u8]) -> Result<(), Fault> {
        let place = Location::file(template);
        let documents = document::documents(bytes);
        let mut documents =
            documents.map_err(|error| place.fatal(format!("its output, {error}")))?;
        documents.iter_mut().for_each(|document| document.line = 0);
        self.add_all(documents, &place)
    }

    fn add_all(&mut self, documents: Vec<Document>, place: &Location) -> Result<(), Fault> {
        for document in documents {
            self.values += document.size;
            self.add(document, place);
            if self.values > MAX_VALUES || self.items.len() >= bundle::MAX_FILES {
                return Err(place.fatal(format!(
                    "the manifests pass the limit of {} objects or {MAX_VALUES} values",
                    bundle::MAX_FILES
                )));
            }
        }
        Ok(())
    }

    fn add(&mut self, document: Document, file: &Location) {
        let place = file.line(document.line);
        let field = |key| document.field(key).and_then(Value::as_str).unwrap_or_default();
        let (kind, api_version) = (field("kind").to_owned(), field("apiVersion").to_owned());
        if document.value.is_array()
            || (kind.ends_with("List") && document.value["items"].is_array())
        {
            let key = if document.value.is_array() { "" } else { "items" };
            let items = document.into_items(key).into_iter();
            return items.for_each(|item| self.add(item, file));
        }
        if kind.is_empty() || api_version.is_empty() {
            let message = "this lacks a kind or an apiVersion, so it is no Kubernetes object";
            return self.faults.push(place.fatal(message));
        }
        let shape = match (kinds::group_of(&api_version), kind.as_str()) {
            ("apps", "Deployment") => &DEPLOYMENT,
            ("admissionregistration.k8s.io", kind) if kind.ends_with("Configuration") => &WEBHOOKS,
            (group, kind) => shapes::of(kinds::lookup(group, kind).map(|_| kind)),
        };
        let value = document.mend(shape, file, &mut self.faults);
        let mut item = Item { value, place };
        let hook = item.value.at("/metadata/annotations")["helm.sh/hook"].text("");
        // Charts use hooks to get CRDs in first, which a bundle does anyway.
        if !hook.is_empty() && !item.is(kind::CRD) {
            return self.leave_out(&item, &format!("it is a Helm hook ({hook})"));
        }
        if item.name().is_empty() {
            let message = format!("this {kind} has no metadata.name");
            return self.faults.push(item.place.fatal(message));
        }
        tidy(&mut item.value);
        self.keep(item);
    }

    /// Of two manifests for one object the later wins, as it would with kubectl.
    fn keep(&mut self, item: Item) {
        let id = ObjectId::of(&item.value);
        let mut all = self.items.iter_mut();
        match all.find(|it| it.name() == id.name && ObjectId::of(&it.value) == id) {
            None => self.items.push(item),
            Some(first) if first.value == item.value => {}
            Some(first) => {
                let message = format!("{item} overrides the one at {}", first.place);
                self.faults.push(item.place.warning(message));
                *first = item;
            }
        }
    }

    pub(super) fn take(&mut self, wanted: impl Fn(&Item) -> bool) -> Vec<Item> {
        self.items.extract_if(.., |item| wanted(item)).collect()
    }

    pub(super) fn leave_out(&mut self, item: &Item, why: &str) {
        self.say(item, Severity::Invalid, &format!("is left out: {why}"));
    }

    /// `what` is the rest of a sentence about `item`.
    pub(super) fn warn(&mut self, item: &Item, what: &str) {
        self.say(item, Severity::Warning, what);
    }

    pub(super) fn say(&mut self, item: &Item, severity: Severity, what: &str) {
        let fault = item.place.fault(severity, format!("{item} {what}"));
        self.faults.push(fault);
    }
}

/// Removes what a cluster or another tool has added.
fn tidy(object: &mut Value) {
    object.unset("/status");
    let metadata = object.map_mut("/metadata");
    metadata
        .retain(|key, _| ["name", "namespace", "labels", "annotations"].contains(&key.as_str()));
    for map in metadata.values_mut().filter_map(Value::as_object_mut) {
        map.retain(|key, _| !FOREIGN_KEYS.iter().any(|start| key.starts_with(start)));
    }
    metadata.retain(|_, value| value.as_object().is_none_or(|map| !map.is_empty()));
}

pub fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flat_map(serde_json::Map::iter)
}
