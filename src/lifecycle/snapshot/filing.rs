//! Whose business each kind of object is, and the topics that it is filed under.

use kube::ResourceExt;

use crate::api::kind::Kind;
use crate::api::{
    CatalogSource, Csv, InstallPlan, OlmConfig, OperatorCondition, OperatorGroup, OwnResource,
    Subscription, kind, labels,
};
use crate::content::bundle::kinds;
use crate::lifecycle::{Install, Key, Live, Packed, Task, Topic, interests, outline};
use crate::render::{Scope, names};

pub trait OwnKind: OwnResource {
    const KIND: Kind;

    fn task(&self, namespace: String) -> Task;

    /// Whether a change is of interest to other tasks than its own.
    fn concerns_others(&self, _before: &Self) -> bool {
        true
    }

    fn filed_under(&self) -> Vec<Topic> {
        Vec::new()
    }

    /// Whether it may keep its install's claims from counting.
    fn is_dormant(&self) -> bool {
        false
    }
}

fn has_new_spec<K: OwnResource>(after: &K, before: &K) -> bool {
    let (after, before) = (after.meta(), before.meta());
    after.generation != before.generation || after.uid != before.uid
}

impl OwnKind for Subscription {
    const KIND: Kind = kind::SUBSCRIPTION;

    fn task(&self, namespace: String) -> Task {
        Task::Operator(Key { namespace, package: self.spec.package.clone() })
    }

    fn filed_under(&self) -> Vec<Topic> {
        let namespace = self.metadata.namespace.as_deref().unwrap_or_default();
        vec![Topic::subscriptions_to(namespace, &self.spec.package)]
    }

    fn concerns_others(&self, before: &Self) -> bool {
        has_new_spec(self, before)
    }
}

impl OwnKind for InstallPlan {
    const KIND: Kind = kind::INSTALL_PLAN;

    fn task(&self, namespace: String) -> Task {
        match self.labels().get(labels::PACKAGE) {
            Some(package) => Task::Operator(Key { namespace, package: package.clone() }),
            None => Task::Plan(namespace, self.name_any()),
        }
    }

    fn filed_under(&self) -> Vec<Topic> {
        let namespace = self.metadata.namespace.as_deref().unwrap_or_default();
        Vec::from_iter(self.labels().get(labels::PACKAGE).map(|it| Topic::plans_of(namespace, it)))
    }
}

impl OwnKind for Csv {
    const KIND: Kind = kind::CSV;

    fn task(&self, namespace: String) -> Task {
        Task::Csv(namespace, self.name_any())
    }

    fn is_dormant(&self) -> bool {
        self.is_unfit()
    }

    fn filed_under(&self) -> Vec<Topic> {
        let namespace = self.metadata.namespace.as_deref().unwrap_or_default();
        let replaced = self.spec.replaces.iter().map(|name| Topic::successors(namespace, name));
        self.spec
            .owned_apis()
            .map(|api| Topic::api_owners(api.resource()))
            .chain(replaced)
            .chain(
                (!self.annotations().contains_key(labels::REVISION)).then_some(Topic::FOREIGN_CSVS),
            )
            .chain([Topic::csvs_of(namespace, &outline::package_of(self).unwrap_or_default())])
            .collect()
    }
}

impl OwnKind for CatalogSource {
    const KIND: Kind = kind::CATALOG_SOURCE;

    fn task(&self, namespace: String) -> Task {
        Task::Catalog(namespace, self.name_any())
    }

    /// They hear of a new spec through what is then served.
    fn concerns_others(&self, before: &Self) -> bool {
        self.metadata.uid != before.metadata.uid
    }
}

impl OwnKind for OperatorGroup {
    const KIND: Kind = kind::OPERATOR_GROUP;

    fn task(&self, namespace: String) -> Task {
        Task::Groups(namespace)
    }

    fn concerns_others(&self, before: &Self) -> bool {
        let differs = |key: &str| before.annotations().get(key) != self.annotations().get(key);
        has_new_spec(self, before)
            || differs(labels::EXCLUDE_GLOBAL)
            || (self.spec.static_provided_apis && differs(labels::PROVIDED_APIS))
    }

    fn filed_under(&self) -> Vec<Topic> {
        let (spec, mut topics) = (&self.spec, vec![Topic::marker(&Scope::marker(self))]);
        let is_wide = spec.target_namespaces.iter().all(String::is_empty);
        topics.extend(spec.target_namespaces.iter().map(|name| Topic::targeting(name)));
        topics.extend(spec.static_provided_apis.then_some(Topic::STATIC_GROUPS));
        topics.extend(is_wide.then_some(Topic::WIDE_GROUPS));
        topics.extend((is_wide && spec.selector.is_some()).then_some(Topic::SELECTING_GROUPS));
        topics
    }
}

impl OwnKind for OperatorCondition {
    const KIND: Kind = kind::OPERATOR_CONDITION;

    fn task(&self, namespace: String) -> Task {
        Task::Condition(namespace, self.name_any())
    }
}

impl OwnKind for OlmConfig {
    const KIND: Kind = kind::OLM_CONFIG;

    fn task(&self, _: String) -> Task {
        Task::Settings
    }

    fn concerns_others(&self, before: &Self) -> bool {
        has_new_spec(self, before)
    }
}

pub fn topics_of_live(live: &Live) -> Vec<Topic> {
    let operators = live.labels.keys().filter(|key| key.starts_with(labels::OPERATOR_PREFIX));
    let mut topics = Vec::from_iter(operators.map(Topic::labelled));
    let original = live.label(labels::COPIED_FROM);
    let owner = original.or(live.label(labels::OWNER_NAMESPACE)).zip(live.label(labels::OWNER));
    topics.extend(owner.map(|(namespace, name)| Topic::owned_by(namespace, name)));
    topics.extend(original.map(|from| Topic::owned_by(from, &names::label_value(&live.id.name))));
    topics.extend(live.group_namespace().map(Topic::group_roles));
    if let Some(key) = Packed::key_in(&live.id) {
        topics.extend([Topic::REVISIONS, Topic::revision(key)]);
    }
    let known = live.as_crd().and_then(|crd| kinds::lookup(&crd.group, &crd.kind));
    topics.extend(known.filter(|known| known.add_on).map(|_| Topic::ADD_ONS));
    topics
}

pub fn topics_of_install(install: &Install) -> Vec<Topic> {
    let csvs = install.present().map(|it| Topic::accounting_for(&install.key.namespace, it.csv()));
    let promises = install.plan.iter().filter(|plan| !plan.to_hand_out.is_empty());
    let topics = install.in_force().flat_map(interests::of_revision).chain(csvs);
    let rejections = install.rejections.first().map(|_| Topic::rejections(&install.key.namespace));
    topics.chain(promises.map(|_| Topic::PROMISES)).chain(rejections).collect()
}
