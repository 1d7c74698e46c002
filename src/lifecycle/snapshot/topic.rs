//! What a task can wait for. The view files objects under the same topics.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use crate::api::ObjectId;
use crate::api::kind::Kind;
use crate::lifecycle::Key;

/// Only a hash is kept, as each install has dozens. A collision costs one needless pass, and
/// whoever looks objects up by topic checks each one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Topic(u64);

pub fn fingerprint(parts: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(parts)
}

impl Topic {
    /// The revisions in force, the failures or the rejections of any install.
    pub const INSTALLS: Self = Self(0);
    /// The OperatorGroups whose APIs are fixed.
    pub const STATIC_GROUPS: Self = Self(1);
    /// The CRDs of kinds that a bundle may ship if the cluster has them.
    pub const ADD_ONS: Self = Self(2);
    pub const KUBE_VERSION: Self = Self(3);
    /// The Secrets of all stored revisions.
    pub const REVISIONS: Self = Self(4);
    /// Which records cannot be read.
    pub const UNREADABLE: Self = Self(5);
    pub const ERA: Self = Self(6);
    /// The installs that require a label or a constraint, which any other may meet.
    pub const CONSTRAINED: Self = Self(7);
    /// The installs whose plan has yet to be handed out.
    pub const PROMISES: Self = Self(8);
    /// The OperatorGroups that name no targets, and of those the ones with a selector.
    pub const WIDE_GROUPS: Self = Self(9);
    pub const SELECTING_GROUPS: Self = Self(10);
    /// The CSVs that Keelson has not made.
    pub const FOREIGN_CSVS: Self = Self(11);

    fn of(what: &str, parts: [&str; 3]) -> Self {
        Self(fingerprint((what, parts)))
    }

    pub fn object(id: &ObjectId) -> Self {
        Self::of("object", [&id.kind, &id.namespace, &id.name])
    }

    pub fn named(kind: Kind, namespace: &str, name: &str) -> Self {
        Self::of("object", [kind.1, namespace, name])
    }

    /// Any object of Keelson's own kinds in `namespace`, or anywhere if that is empty. Also any CRD,
    /// and any Namespace that comes or goes.
    pub fn any(kind: Kind, namespace: &str) -> Self {
        Self::named(kind, namespace, "")
    }

    /// A CSV's coming and going, but no other change to it.
    pub fn presence(namespace: &str, csv: &str) -> Self {
        Self::of("presence", [namespace, csv, ""])
    }

    /// The objects whose owner labels give `owner`, and the copies of a CSV of that name.
    pub fn owned_by(namespace: &str, owner: &str) -> Self {
        Self::of("owner", [namespace, owner, ""])
    }

    /// The roles that were made for the OperatorGroups of `namespace`.
    pub fn group_roles(namespace: &str) -> Self {
        Self::of("group", [namespace, "", ""])
    }

    /// The objects that have an operator's `label`.
    pub fn labelled(label: &str) -> Self {
        Self::of("label", [label, "", ""])
    }

    /// The CSVs that own a resource, given by plural and group.
    pub fn api_owners((plural, group): (&str, &str)) -> Self {
        Self::of("api", [plural, group, ""])
    }

    /// The CSVs that say they replace `csv`.
    pub fn successors(namespace: &str, csv: &str) -> Self {
        Self::of("successor", [namespace, csv, ""])
    }

    pub fn install(key: &Key) -> Self {
        Self::of("install", [&key.namespace, &key.package, ""])
    }

    /// The installs that claim an object.
    pub fn claim(id: &ObjectId) -> Self {
        Self::of("claim", [&id.kind, &id.namespace, &id.name])
    }

    /// The Secrets of one stored revision.
    pub fn revision(key: &str) -> Self {
        Self::of("revision", [key, "", ""])
    }

    /// The installs that provide or need an API or, with no group, a package.
    pub fn interest(group: &str, name: &str) -> Self {
        Self::of("interest", [group, name, ""])
    }

    /// The install that accounts for a CSV.
    pub fn accounting_for(namespace: &str, csv: &str) -> Self {
        Self::of("recorded", [namespace, csv, ""])
    }

    pub fn subscriptions_to(namespace: &str, package: &str) -> Self {
        Self::of("subscription", [namespace, package, ""])
    }

    pub fn plans_of(namespace: &str, package: &str) -> Self {
        Self::of("plan", [namespace, package, ""])
    }

    /// The installs of `namespace` that have rejections on record.
    pub fn rejections(namespace: &str) -> Self {
        Self::of("rejection", [namespace, "", ""])
    }

    /// With no package, the CSVs that do not name theirs.
    pub fn csvs_of(namespace: &str, package: &str) -> Self {
        Self::of("csv", [namespace, package, ""])
    }

    /// The OperatorGroups that name `namespace` as a target.
    pub fn targeting(namespace: &str) -> Self {
        Self::of("target", [namespace, "", ""])
    }

    /// Which namespaces the selector of the group in `namespace` matches.
    pub fn selection(namespace: &str) -> Self {
        Self::of("selection", [namespace, "", ""])
    }

    /// The namespaces that have a group's `marker` as a label, and that group.
    pub fn marker(marker: &str) -> Self {
        Self::of("marker", [marker, "", ""])
    }

    /// The turns that operators take with a changed preset.
    pub fn presets(namespace: &str) -> Self {
        Self::of("preset", [namespace, "", ""])
    }

    /// Which catalogs of `namespace` serve, and whether they fail.
    pub fn catalogs(namespace: &str) -> Self {
        Self::of("catalog", [namespace, "", ""])
    }

    /// Any new reading of one of those.
    pub fn catalog_contents(namespace: &str) -> Self {
        Self::of("contents", [namespace, "", ""])
    }

    /// What they offer of one package.
    pub fn package(namespace: &str, package: &str) -> Self {
        Self::of("package", [namespace, package, ""])
    }

    /// The end of a pull.
    pub fn bundle(catalog_digest: &str, csv: &str) -> Self {
        Self::of("bundle", [catalog_digest, csv, ""])
    }
}
