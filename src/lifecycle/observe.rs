//! What each task subscribes to, whatever it has decided. A decision adds only what ends its waits.
//!
//! A task also runs when its own object changes; see [`View::take_in`].

use crate::api::{Csv, HOME_NAMESPACE, OlmConfig, kind};
use crate::lifecycle::install::components;
use crate::lifecycle::{Key, Packed, Task, Topic, View, interests, record_id, unadopted};
use crate::render::{Scope, names};

/// Nothing if what the task looks after is gone.
pub fn topics(view: &View, task: &Task) -> Option<Vec<Topic>> {
    let mut topics = Subscriptions { view, topics: Vec::new() };
    match task {
        Task::Operator(key) => topics.operator(key)?,
        Task::Csv(namespace, name) => {
            let csv =
                view.csvs.get(namespace, name).filter(|_| !view.is_recorded(namespace, name))?;
            topics.scope(namespace);
            topics.csv(namespace, name);
            topics.requirements(csv);
            topics.add([Topic::any(kind::SUBSCRIPTION, namespace)]);
            topics.add([namespace, HOME_NAMESPACE].map(Topic::catalog_contents));
        }
        Task::Groups(namespace) => {
            topics.add([Topic::group_roles(namespace)]);
            view.groups.within(namespace).next()?;
            topics.scope(namespace);
            topics.add([Topic::any(kind::CSV, namespace)]);
            topics.add(view.groups.within(namespace).map(|it| Topic::marker(&Scope::marker(it))));
        }
        Task::Catalog(namespace, name) => {
            view.sources.get(namespace, name)?;
            topics.add([Topic::named(kind::NAMESPACE, "", namespace)]);
        }
        Task::Packages(namespace) => {
            view.sources.within(namespace).next()?;
            topics.add([Topic::named(kind::NAMESPACE, "", namespace)]);
        }
        Task::Sweep => topics.add([Topic::REVISIONS, Topic::INSTALLS]),
        Task::Plan(..) | Task::Condition(..) | Task::Settings | Task::Markers | Task::Pulse => {}
    }
    topics.add((!topics.topics.is_empty()).then_some(Topic::ERA));
    Some(topics.topics)
}

struct Subscriptions<'a> {
    view: &'a View,
    topics: Vec<Topic>,
}

impl Subscriptions<'_> {
    fn add(&mut self, topics: impl IntoIterator<Item = Topic>) {
        self.topics.extend(topics);
    }

    fn scope(&mut self, namespace: &str) {
        let own = Topic::named(kind::NAMESPACE, "", namespace);
        self.add([own, Topic::any(kind::OPERATOR_GROUP, namespace)]);
        for group in self.view.groups.within(namespace) {
            let targets = group.spec.target_namespaces.iter();
            self.add(targets.map(|name| Topic::named(kind::NAMESPACE, "", name)));
            self.add(group.spec.selector.iter().map(|_| Topic::selection(namespace)));
        }
    }

    /// A CSV and what is made for it.
    fn csv(&mut self, namespace: &str, name: &str) {
        self.add([
            Topic::named(kind::CSV, namespace, name),
            Topic::named(kind::OPERATOR_CONDITION, namespace, name),
            Topic::named(kind::OLM_CONFIG, "", OlmConfig::NAME),
            Topic::owned_by(namespace, &names::label_value(name)),
            Topic::successors(namespace, name),
            Topic::STATIC_GROUPS,
        ]);
        if self.view.settings.get("", OlmConfig::NAME).is_some_and(|it| it.copies_everywhere()) {
            self.add([Topic::any(kind::NAMESPACE, "")]);
        }
    }

    /// What a CSV needs of the cluster, and the groups that may come to contest its APIs.
    fn requirements(&mut self, csv: &Csv) {
        let (view, spec) = (self.view, &csv.spec);
        let crds = spec.crds.owned.iter().chain(&spec.crds.required);
        self.add(crds.map(|api| Topic::named(kind::CRD, "", &api.name)));
        let services = spec.api_services.required.iter().chain(&spec.native_apis);
        self.add(services.map(|api| Topic::named(kind::API_SERVICE, "", &api.api_service())));
        self.add([Topic::KUBE_VERSION]);
        let owners = spec.owned_apis().map(|api| Topic::api_owners(api.resource()));
        let rivals = owners.flat_map(|topic| view.csvs_under(topic)).map(|it| &it.metadata);
        let rivals = rivals.chain(view.static_groups().map(|group| &group.metadata));
        let elsewhere = rivals.filter(|rival| rival.namespace != csv.metadata.namespace);
        elsewhere.filter_map(|rival| rival.namespace.as_deref()).for_each(|it| self.scope(it));
    }

    fn operator(&mut self, key: &Key) -> Option<()> {
        let (view, namespace) = (self.view, key.namespace.as_str());
        let (subscription, install) = (view.subscription(key), view.install(key).ok().flatten());
        subscription.map(drop).or(install.map(drop))?;
        self.scope(namespace);
        self.add([
            Topic::object(&record_id(key)),
            Topic::ADD_ONS,
            Topic::KUBE_VERSION,
            Topic::UNREADABLE,
        ]);
        let plan = |name: &str| Topic::named(kind::INSTALL_PLAN, namespace, name);
        if let Some(subscription) = subscription {
            for home in [namespace, HOME_NAMESPACE] {
                self.add([Topic::catalogs(home), Topic::any(kind::CATALOG_SOURCE, home)]);
                self.add([Topic::package(home, &key.package)]);
            }
            self.add(subscription.latest_plan().map(plan));
        }
        if install.is_none_or(|install| install.active().is_none())
            && let Some(csv) = unadopted::candidate(view, key)
        {
            self.add([Topic::object(&csv.id())]);
            self.requirements(csv);
        }
        let Some(install) = install else { return Some(()) };
        let label = names::operator_label(&key.package, namespace);
        self.add([Topic::object(&components::id(key)), Topic::labelled(&label)]);
        // What it requires may go, or move out of the range.
        let needs = install.entry.iter().flat_map(|entry| interests::of_requirements(entry));
        self.add(needs.map(|it| if it == Topic::CONSTRAINED { Topic::INSTALLS } else { it }));
        for revision in install.present() {
            self.csv(namespace, revision.csv());
            view.csvs.get(namespace, revision.csv()).inspect(|csv| self.requirements(csv));
            for id in revision.claims.iter().map(|claim| &claim.object) {
                self.add([Topic::object(id), Topic::claim(id)]);
                let others = view.ever_claimants(Topic::claim(id)).filter(|it| it.key != *key);
                for other in others {
                    let csvs = other.in_force().map(|revision| revision.csv());
                    self.add(csvs.map(|csv| Topic::presence(&other.key.namespace, csv)));
                }
            }
        }
        self.add(install.contents().map(|digest| Topic::revision(Packed::key(digest))));
        let moves = install.plan.iter().flat_map(|plan| &plan.moves);
        let awaited = moves.chain(install.target.iter().flat_map(|target| &target.after));
        self.add(awaited.map(|other| Topic::install(&Key::new(namespace, &other.package))));
        let moving = install.target.iter().filter_map(|target| target.plan.as_deref());
        self.add(moving.chain(install.plan.iter().map(|it| it.name.as_str())).map(plan));
        Some(())
    }
}
