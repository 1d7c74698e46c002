//! The facts that no watch supplies. A decision asks for one, and finds it in its next snapshot.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::account::Account;
use crate::api::kind::Kind;
use crate::api::{HOME_NAMESPACE, ObjectId, Problem, kind, labels};
use crate::content::chart::{Chart, release};
use crate::json::{Compact, Json};
use crate::lifecycle::access::binds;
use crate::lifecycle::hazards::Harms;
use crate::lifecycle::stored_objects::{Census, Reach};
use crate::lifecycle::survey::{Sightings, Survey};
use crate::lifecycle::{
    Access, Choice, Index, Location, Packed, Question, Same, Served, Topic, fingerprint,
};
use crate::render::chart::{Order, Refusal};
use crate::render::serving::Certificate;

#[derive(Clone, PartialEq)]
pub enum Query {
    /// With a fingerprint of what the watches know of it, so that a change makes another query.
    Object(ObjectId, u64),
    Metadata(ObjectId),
    /// A user's object, with only `uid` of its metadata. It is watched from now on.
    Watch(ObjectId),
    /// Brings a collection into the view.
    WatchKind(ObjectId),
    /// The resource of a collection.
    Plural(ObjectId),
    List(Listing),
    /// Whether a collection has any object.
    AnyObject(ObjectId),
    Census(ObjectId, Reach),
    /// What the second CRD would do to the objects of the first and, if true, their rewriting.
    Scan(Arc<Value>, Compact, bool, Reach),
    Survey(Box<Survey>),
    DryRun(ObjectId, Compact, Option<Account>),
    /// Waits a few seconds for these CRDs to be served.
    Established(Vec<ObjectId>),
    /// The revision with this digest.
    Stored(String),
    Load(Box<Load>),
    /// A package's CSV. The answer may be that it is not there yet.
    Pull(Arc<Served>, String, String),
    Resolve(Box<Question>),
    Render(Box<Order>),
    /// For this Secret and Service. It is renewed when due, and when the Secret has been deleted.
    Certificate {
        secret: ObjectId,
        service: String,
        exists: bool,
    },
    /// Waits until there is memory to unpack the revision with this digest and weight.
    Reserve(String, usize),
    /// See [`Draft::locked`](crate::lifecycle::Draft::locked).
    Lock(Vec<Topic>),
}

pub enum Answer {
    Done,
    Object(Option<Arc<Value>>),
    Text(String),
    Objects(Vec<Value>),
    Flag(bool),
    Census(Census),
    Harms(Box<Harms>),
    Sightings(Box<Sightings>),
    /// The pod template that would be stored, and the unknown fields that would be left out.
    DryRun((Value, Vec<String>)),
    Packed(Packed),
    /// With no index if the known one is still right.
    Loaded(Attempt<Option<Arc<Index>>>),
    Pulled(Attempt<Fetched>),
    Choice(Result<Arc<Choice>, String>),
    Rendered(Result<Packed, Refusal>),
    Certificate(Issued),
}

/// Reads a catalog.
#[derive(Clone, PartialEq)]
pub struct Load {
    pub namespace: String,
    pub location: Location,
    pub access: Access,
    pub known: Option<Same<Index>>,
    /// Attempts that have failed in a row, and whether the last did.
    pub failures: u32,
    pub has_fault: bool,
    /// Nothing has changed in the cluster since the last.
    pub is_routine: bool,
    pub interval: Option<Duration>,
}

#[derive(Clone)]
pub struct Attempt<T> {
    pub outcome: Result<T, Problem>,
    /// When another is due.
    pub again_in: Option<Duration>,
}

/// A bundle or a chart as it was pulled.
#[derive(Clone)]
pub struct Fetched {
    pub payload: Payload,
    /// Of the image, or of the content where there is none.
    pub digest: String,
}

#[derive(Clone)]
pub enum Payload {
    Bundle(Packed),
    Chart(Arc<Chart>),
}

impl Fetched {
    pub fn packed(&self) -> Option<&Packed> {
        match &self.payload {
            Payload::Bundle(packed) => Some(packed),
            Payload::Chart(_) => None,
        }
    }
}

#[derive(Clone)]
pub struct Issued {
    pub certificate: Certificate,
    pub at: Timestamp,
    /// When it is to be renewed.
    pub due: Timestamp,
}

#[derive(Clone, PartialEq)]
pub enum Listing {
    Pods {
        namespace: String,
        selector: String,
    },
    /// The bindings of an account in a namespace, or across the cluster if that is empty.
    Bindings(String, Account),
    AllBindings(String),
    HelmDeployments,
    /// The Secrets of Helm's release of this name.
    HelmRelease {
        namespace: String,
        name: String,
    },
    /// The webhook configurations of one kind that neither Keelson nor OLM has made.
    ForeignWebhooks(Kind),
    /// The EndpointSlices of a Service.
    Endpoints(ObjectId),
    Records,
}

impl Listing {
    /// The collection and its label selector.
    pub fn source(&self) -> (ObjectId, String) {
        match self {
            Self::Pods { namespace, selector } => (kind::POD.id(namespace, ""), selector.clone()),
            Self::Bindings(namespace, _) if namespace.is_empty() => {
                (kind::CLUSTER_ROLE_BINDING.id("", ""), String::new())
            }
            Self::Bindings(namespace, _) | Self::AllBindings(namespace) => {
                (kind::ROLE_BINDING.id(namespace, ""), String::new())
            }
            Self::HelmDeployments => {
                (kind::DEPLOYMENT.id("", ""), "app.kubernetes.io/managed-by=Helm".into())
            }
            Self::HelmRelease { namespace, name } => {
                (kind::SECRET.id(namespace, ""), release::selector(name))
            }
            Self::ForeignWebhooks(kind) => (kind.id("", ""), format!("!{}", labels::MANAGED)),
            Self::Endpoints(ObjectId { namespace, name, .. }) => (
                kind::ENDPOINT_SLICE.id(namespace, ""),
                format!("kubernetes.io/service-name={name}"),
            ),
            Self::Records => {
                (kind::SECRET.id(HOME_NAMESPACE, ""), format!("{}=record", labels::STORE))
            }
        }
    }

    /// As much of a listed object as is read, so that a long list takes little memory.
    pub fn keep(&self, mut object: Value) -> Option<Value> {
        object.unset("/metadata/managedFields");
        match self {
            Self::Bindings(_, Account { namespace, name }) => {
                binds(&object, namespace, name).then_some(object)
            }
            Self::HelmDeployments => {
                let containers = object.items("/spec/template/spec/containers").iter();
                let settings = |it: &Value| {
                    Value::from_iter(
                        ["image", "args", "env", "envFrom"].map(|key| (key, it[key].clone())),
                    )
                };
                let pod = json!({"containers": Vec::from_iter(containers.map(settings))});
                object["spec"] =
                    json!({"replicas": object["spec"]["replicas"], "template": {"spec": pod}});
                object.unset("/status");
                Some(object)
            }
            Self::HelmRelease { .. } if object["metadata"]["labels"]["status"] != "deployed" => {
                Some(json!({"metadata": object["metadata"]}))
            }
            _ => Some(object),
        }
    }
}

impl Query {
    /// Where to file the answer.
    pub(super) fn subject(&self) -> u64 {
        match self {
            Self::Object(id, _) | Self::Metadata(id) | Self::Watch(id) | Self::DryRun(id, ..) => {
                fingerprint(id)
            }
            _ => fingerprint(std::mem::discriminant(self)),
        }
    }

    /// What announces that the answer has changed, for the few queries where anything does.
    pub fn subscribes_to(&self) -> Vec<Topic> {
        match self {
            Self::Watch(id) | Self::Certificate { secret: id, .. } => vec![Topic::object(id)],
            Self::Pull(catalog, package, csv) => {
                // A tag is looked up anew for each reading of its catalog.
                let by_tag = catalog.entry(package, csv).filter(|entry| entry.is_named_by_tag());
                let reading = by_tag.map(|_| Topic::catalog_contents(&catalog.source.namespace));
                reading.into_iter().chain([Topic::bundle(&catalog.index.digest, csv)]).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Whether the time that it takes is work for the API server.
    pub fn is_costly(&self) -> bool {
        matches!(
            self,
            Self::List(_) | Self::Census(..) | Self::Scan(..) | Self::Survey(_) | Self::DryRun(..)
        )
    }
}
