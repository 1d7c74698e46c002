//! The watches that fill a [`View`](super::view::View).

use std::borrow::Cow;

use kube::api::ObjectMeta;
use kube::core::{Expression, Selector};
use serde::Deserialize;
use serde_json::Value;

use crate::api::kind::Kind;
use crate::api::{HOME_NAMESPACE, ObjectId, kind, labels};
use crate::lifecycle::{Summary, ownership};

/// Watched from the start, so that what an operator leaves behind is found by its labels. Other
/// kinds are watched once a bundle ships one.
const USUAL_KINDS: [Kind; 15] = [
    kind::API_SERVICE,
    kind::CLUSTER_ROLE,
    kind::CLUSTER_ROLE_BINDING,
    kind::CONFIG_MAP,
    kind::CRD,
    kind::CSV,
    kind::DEPLOYMENT,
    kind::MUTATING_WEBHOOK,
    kind::OPERATOR_CONDITION,
    kind::ROLE,
    kind::ROLE_BINDING,
    kind::SECRET,
    kind::SERVICE,
    kind::SERVICE_ACCOUNT,
    kind::VALIDATING_WEBHOOK,
];

pub const OWN_KINDS: [Kind; 7] = [
    kind::CATALOG_SOURCE,
    kind::CSV,
    kind::INSTALL_PLAN,
    kind::OLM_CONFIG,
    kind::OPERATOR_CONDITION,
    kind::OPERATOR_GROUP,
    kind::SUBSCRIPTION,
];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Feed {
    /// One of [`OWN_KINDS`].
    Own(Kind),
    Namespaces,
    Records,
    /// What Keelson applies in this collection.
    Managed(ObjectId),
}

impl Feed {
    pub fn initial() -> impl Iterator<Item = Self> {
        let managed = USUAL_KINDS.map(|kind| Self::Managed(kind.id("", "")));
        [Self::Namespaces, Self::Records].into_iter().chain(OWN_KINDS.map(Self::Own)).chain(managed)
    }

    pub fn collection(&self) -> ObjectId {
        match self {
            Self::Own(kind) => kind.id("", ""),
            Self::Namespaces => kind::NAMESPACE.id("", ""),
            Self::Records => kind::SECRET.id(HOME_NAMESPACE, ""),
            Self::Managed(collection) => collection.clone(),
        }
    }

    pub fn selector(&self) -> Selector {
        let equal = |key: &str, value: &str| Some(Expression::Equal(key.into(), value.into()));
        Selector::from_iter(match self {
            Self::Own(kind::CSV) => Some(Expression::DoesNotExist(labels::COPIED_FROM.into())),
            Self::Own(_) | Self::Namespaces => None,
            Self::Records => equal(labels::STORE, "record"),
            // Requirements are also met by APIs that others installed.
            Self::Managed(id) if id.is(kind::CRD) || id.is(kind::API_SERVICE) => None,
            Self::Managed(_) => equal(labels::MANAGED, "true"),
        })
    }

    /// Whether more of each object is read than a [`Summary`].
    pub fn reads_whole(&self) -> bool {
        matches!(self, Self::Own(_) | Self::Records)
    }

    pub fn reads_only_metadata(&self) -> bool {
        !self.reads_whole() && !Summary::has_detail(&self.collection())
    }

    /// Those that may deliver `id`, if its labels are right.
    pub fn of(id: &ObjectId) -> impl Iterator<Item = Self> + use<> {
        let own = OWN_KINDS.into_iter().find(|kind| id.is(*kind)).map(Self::Own);
        let records =
            (id.is(kind::SECRET) && id.namespace == HOME_NAMESPACE).then_some(Self::Records);
        let namespaces = id.is(kind::NAMESPACE).then_some(Self::Namespaces);
        own.or(records).or(namespaces).into_iter().chain([Self::Managed(id.sibling("", ""))])
    }
}

/// An object as a watch or the answer to a write shows it.
#[derive(Clone)]
pub enum Sight {
    Whole(Value),
    Summary(Box<Summary>),
}

impl Sight {
    pub(super) fn whole(self) -> Value {
        match self {
            Self::Whole(object) => object,
            Self::Summary(summary) => serde_json::json!({"metadata": summary.metadata}),
        }
    }

    pub(super) fn summary(self) -> Summary {
        match self {
            Self::Whole(ref object) => Summary::deserialize(object)
                .unwrap_or_else(|_| Summary::of(self.metadata().into_owned())),
            Self::Summary(summary) => *summary,
        }
    }

    pub(super) fn metadata(&self) -> Cow<'_, ObjectMeta> {
        match self {
            Self::Whole(it) => {
                Cow::Owned(ObjectMeta::deserialize(&it["metadata"]).unwrap_or_default())
            }
            Self::Summary(summary) => Cow::Borrowed(&summary.metadata),
        }
    }

    /// As in [`Live::fields_fingerprint`].
    pub fn owned_fields(&self) -> u64 {
        ownership(&self.metadata())
    }
}
