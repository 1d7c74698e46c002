//! What an OperatorGroup means for the operators in its namespace.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::core::Selector;
use serde_json::{Value, json};

use crate::api::{Csv, CsvSpec, OperatorGroup, Problem, Reason, labels};
use crate::json::typed;

#[derive(Clone, Debug, PartialEq)]
pub enum Targets {
    All,
    Only(BTreeSet<String>),
}

impl Targets {
    /// What an operator in `namespace` must support to watch these.
    pub fn install_modes(&self, namespace: &str) -> &'static [&'static str] {
        match self {
            Self::All => &["AllNamespaces"],
            Self::Only(names) => match (names.len(), names.contains(namespace)) {
                (1, true) => &["OwnNamespace"],
                (1, false) => &["SingleNamespace"],
                (_, true) => &["MultiNamespace", "OwnNamespace"],
                (_, false) => &["MultiNamespace"],
            },
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    pub namespace: String,
    /// The OperatorGroup's name.
    pub group: String,
    pub targets: Targets,
    /// Targets that do not exist or are being deleted, so that nothing can be written there.
    pub absent: BTreeSet<String>,
    /// Which namespaces' objects the operators' admission webhooks see.
    pub webhook_selector: Option<Value>,
    pub service_account: Option<String>,
}

impl Scope {
    /// For rendering with no cluster.
    pub fn supposed(namespace: &str, targets: Targets) -> Self {
        let (namespace, group) = (namespace.into(), namespace.into());
        Self {
            namespace,
            group,
            targets,
            absent: BTreeSet::new(),
            webhook_selector: None,
            service_account: None,
        }
    }

    /// `select` gives the existing namespaces that match a selector, and `exists` tests for one.
    pub fn of(
        group: &OperatorGroup,
        select: &dyn Fn(&Selector) -> BTreeSet<String>,
        exists: &dyn Fn(&str) -> bool,
    ) -> Result<Self, String> {
        let spec = &group.spec;
        let (targets, webhook_selector) = if !spec.target_namespaces.is_empty() {
            let named: BTreeSet<_> = spec.target_namespaces.iter().cloned().collect();
            let marked = json!({"matchLabels": {Self::marker(group): ""}});
            match (named.contains(""), named.len()) {
                (true, 1) => (Targets::All, None),
                (true, _) => return Err("spec.targetNamespaces: a name is empty".into()),
                (false, _) => (Targets::Only(named), Some(marked)),
            }
        } else if let Some(selector) = Self::selector(group)? {
            if selector.selects_all() {
                (Targets::All, None)
            } else {
                (Targets::Only(select(&selector)), spec.selector.clone())
            }
        } else {
            (Targets::All, None)
        };
        let absent = match &targets {
            Targets::All => BTreeSet::new(),
            Targets::Only(names) => names.iter().filter(|name| !exists(name)).cloned().collect(),
        };
        Ok(Self {
            namespace: group.namespace().unwrap_or_default(),
            group: group.name_any(),
            targets,
            absent,
            webhook_selector,
            service_account: group.account().map(Into::into),
        })
    }

    pub fn selector(group: &OperatorGroup) -> Result<Option<Selector>, String> {
        let Some(written) = &group.spec.selector else { return Ok(None) };
        let selector = Selector::try_from(typed::<LabelSelector>("spec.selector", written)?);
        selector.map(Some).map_err(|error| format!("spec.selector: {error}"))
    }

    /// The targets that `csv` was last given, for when its group is not at hand.
    pub fn last_of(csv: &Csv) -> Self {
        let targets = csv.annotations().get(labels::TARGET_NAMESPACES).filter(|it| !it.is_empty());
        let targets = targets.map(|names| names.split(',').map(Into::into).collect());
        Self {
            namespace: csv.namespace().unwrap_or_default(),
            group: String::new(),
            targets: targets.map_or(Targets::All, Targets::Only),
            absent: BTreeSet::new(),
            webhook_selector: None,
            service_account: None,
        }
    }

    /// The label that a group's named targets carry.
    pub fn marker(group: &OperatorGroup) -> String {
        format!("{}{}", labels::GROUP_UID_PREFIX, group.uid().unwrap_or_default())
    }

    /// The targets as OLM lists them: one empty name stands for all.
    pub fn target_names(&self) -> Vec<String> {
        match &self.targets {
            Targets::All => vec![String::new()],
            Targets::Only(names) => names.iter().cloned().collect(),
        }
    }

    /// The existing targets besides the operators' own namespace.
    pub fn other_targets(&self) -> impl Iterator<Item = &String> {
        let named = match &self.targets {
            Targets::All => None,
            Targets::Only(names) => Some(names),
        };
        let usable = |name: &&String| **name != self.namespace && !self.absent.contains(*name);
        named.into_iter().flatten().filter(usable)
    }

    /// How a CSV, and through it the operator, learns of its group.
    pub fn annotations(&self) -> [(&'static str, String); 3] {
        [
            (labels::OPERATOR_GROUP, self.group.clone()),
            (labels::OPERATOR_NAMESPACE, self.namespace.clone()),
            (labels::TARGET_NAMESPACES, self.target_names().join(",")),
        ]
    }

    /// Whether an API may not have an owner in both. A group's own namespace counts as a target.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (&self.targets, &other.targets) {
            (Targets::Only(ours), Targets::Only(theirs)) => {
                let mut ours = ours.iter().chain([&self.namespace]);
                ours.any(|name| theirs.contains(name) || *name == other.namespace)
            }
            _ => true,
        }
    }

    /// Whether this group's operators watch every namespace that `other`'s do.
    pub fn covers(&self, other: &Self) -> bool {
        match (&self.targets, &other.targets) {
            (Targets::All, _) => true,
            (Targets::Only(_), Targets::All) => false,
            (Targets::Only(ours), Targets::Only(theirs)) => theirs.is_subset(ours),
        }
    }

    /// Why `csv` cannot work under this group, if it cannot.
    pub fn admits(&self, csv: &CsvSpec) -> Result<(), Problem> {
        let group = format!("OperatorGroup {}/{}", self.namespace, self.group);
        let mut modes = BTreeSet::new();
        if let Some(mode) = csv.install_modes.iter().find(|mode| !modes.insert(&mode.kind)) {
            let message = format!("spec.installModes lists {} twice.", mode.kind);
            return Err(Reason::InvalidInstallModes.because(message));
        }
        if matches!(&self.targets, Targets::Only(names) if names.is_empty()) {
            let message = format!("The selector of {group} matches no namespace.");
            return Err(Reason::NoTargetNamespaces.because(message));
        }
        let needed = self.targets.install_modes(&self.namespace);
        let Some(lacking) = needed.iter().find(|mode| !csv.supports(mode)) else {
            return Ok(());
        };
        let supported = csv.install_modes.iter().filter(|mode| mode.supported);
        let supported: Vec<_> = supported.map(|mode| mode.kind.as_str()).collect();
        let supported = if supported.is_empty() { "none".into() } else { supported.join(", ") };
        let message = format!(
            "{group} calls for install mode {lacking}, and the operator supports {supported}. \
             Change the group's targets, or install in another namespace."
        );
        Err(Reason::UnsupportedOperatorGroup.because(message))
    }
}
