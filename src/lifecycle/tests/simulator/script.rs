//! What users do to the model, for tests that tell a story. Each deed is followed by a rest.

use std::time::Duration;

use serde_json::{Value, json};

use super::registry::Release;
use super::server::GROUP;
pub use super::support::{Bundle, Crd, Object, assert_mentions, merged};
pub use super::tenants::{Attack, ROGUE};
pub use super::world::{Mishap, Seen, World};
use crate::api::kind::Kind;
use crate::api::{HOME_NAMESPACE, ObjectId, Reason, Result, kind};
use crate::compare::kubernetes::Leap;
use crate::lifecycle::preview::forecast::Outlook;
use crate::lifecycle::preview::{self, Review};
use crate::lifecycle::{Answer, Clock, Options, Query, View};

/// Where stories take place.
pub const HERE: &str = "ops";
pub const USER: &str = "kubectl";
pub const POLL: Duration = Duration::from_secs(20);

pub fn object(kind: Kind, namespace: &str, name: &str, rest: Value) -> Value {
    let metadata = json!({"name": name, "namespace": Some(namespace).filter(|it| !it.is_empty())});
    merged(rest, json!({"apiVersion": kind.0, "kind": kind.1, "metadata": metadata}))
}

pub fn crd(kind: &str) -> Crd {
    Crd::new(GROUP, kind)
}

pub fn subscription(namespace: &str, package: &str, spec: Value) -> Value {
    let usual = json!({"name": package, "source": "main", "sourceNamespace": HOME_NAMESPACE});
    object(kind::SUBSCRIPTION, namespace, package, json!({"spec": merged(usual, spec)}))
}

/// A namespace whose operators watch only itself. With an `account`, it is a tenant's.
pub fn site(namespace: &str, account: Option<&str>) -> Vec<Value> {
    let spec =
        merged(json!({"targetNamespaces": [namespace]}), json!({"serviceAccountName": account}));
    let mut objects = vec![
        object(kind::NAMESPACE, "", namespace, json!({})),
        object(kind::OPERATOR_GROUP, namespace, "group", json!({"spec": spec})),
    ];
    objects.extend(account.into_iter().flat_map(|name| {
        let binding = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": name}],
        });
        let rules = json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]});
        [(kind::SERVICE_ACCOUNT, json!({})), (kind::ROLE, rules), (kind::ROLE_BINDING, binding)]
            .map(|(kind, rest)| object(kind, namespace, name, rest))
    }));
    objects
}

impl World {
    /// A cluster with the global catalog `main`, still empty.
    pub fn with_catalog(seed: u64) -> Self {
        let mut world = Self::new(seed);
        let strategy = json!({"registryPoll": {"interval": format!("{}s", POLL.as_secs())}});
        let spec =
            json!({"spec": {"sourceType": "grpc", "image": "catalog", "updateStrategy": strategy}});
        world.put(&object(kind::NAMESPACE, "", HOME_NAMESPACE, json!({}))).expect("it is valid");
        world
            .put(&object(kind::CATALOG_SOURCE, HOME_NAMESPACE, "main", spec))
            .expect("it is valid");
        world
    }

    /// Applies a user's object, and does not wait.
    pub fn put(&mut self, object: &Value) -> Result<()> {
        let (id, is_new) = (ObjectId::of(object), !self.server.has(&ObjectId::of(object)));
        self.server.apply(object, USER)?;
        is_new.then(|| self.referee.note_users_object(&id));
        self.end_step();
        Ok(())
    }

    /// Makes the catalog hold exactly these bundles, and does not wait.
    pub fn publish<'a>(&mut self, bundles: impl IntoIterator<Item = &'a Bundle>) {
        self.registry.offered = bundles.into_iter().map(Release::of).collect();
        let images =
            self.registry.offered.iter().map(|it| (it.entry.image.to_string(), it.clone()));
        self.pushed.extend(images);
    }
}

pub struct Story {
    pub world: World,
}

impl Story {
    pub fn new() -> Self {
        let mut story = Self { world: World::with_catalog(0) };
        site(HERE, None).into_iter().for_each(|object| story.apply(object));
        story
    }

    /// Lets so many seconds pass.
    #[track_caller]
    pub fn wait(&mut self, seconds: u64) {
        self.world.end_step();
        self.world.run(Duration::from_secs(seconds), u64::MAX);
        assert_eq!(self.world.referee.violation, None);
    }

    /// Waits until the controller has written nothing for a while.
    #[track_caller]
    pub fn rest(&mut self) {
        self.wait(0);
        let is_quiet =
            (0..100).any(|_| self.world.writes_within(Duration::from_secs(6)).is_empty());
        assert_eq!(self.world.referee.violation, None);
        assert!(is_quiet, "the writes do not end: {:?}", self.world.writes.last());
        self.wait(0);
    }

    /// Into [`HERE`], if it is a custom resource that names no namespace.
    #[track_caller]
    pub fn apply(&mut self, mut object: Value) {
        if object["apiVersion"].text().starts_with(GROUP) {
            object = merged(json!({"metadata": {"namespace": HERE}}), object);
        }
        self.world.put(&object).expect("the server takes it");
        self.rest();
    }

    fn id(kind: Kind, name: &str) -> ObjectId {
        let is_global = [
            kind::CRD,
            kind::NAMESPACE,
            kind::OLM_CONFIG,
            kind::OPERATOR,
            kind::CLUSTER_ROLE_BINDING,
        ]
        .contains(&kind);
        let (namespace, name) =
            name.split_once('/').unwrap_or((if is_global { "" } else { HERE }, name));
        kind.id(namespace, name)
    }

    /// `name` may be `NAMESPACE/NAME`. What is not there is null.
    pub fn get(&self, kind: Kind, name: &str) -> Value {
        self.world.server.get(&Self::id(kind, name)).map(|it| Value::clone(&it)).unwrap_or_default()
    }

    pub fn list(&self, kind: Kind) -> Vec<Value> {
        self.world.server.list(&Self::id(kind, "")).iter().map(|it| Value::clone(it)).collect()
    }

    #[track_caller]
    pub fn patch(&mut self, kind: Kind, name: &str, patch: Value) {
        self.world.server.patch(&Self::id(kind, name), &patch, USER).expect("it exists");
        self.rest();
    }

    #[track_caller]
    pub fn delete(&mut self, kind: Kind, name: &str) {
        self.delete_id(&Self::id(kind, name));
    }

    /// Deletes a custom resource in [`HERE`].
    #[track_caller]
    pub fn remove(&mut self, object: &Value) {
        self.delete_id(&ObjectId::of(object).sibling(HERE, object.name()));
    }

    #[track_caller]
    fn delete_id(&mut self, id: &ObjectId) {
        assert!(self.world.server.has(id), "{id} does not exist");
        self.world.server.delete(id, None);
        self.rest();
    }

    /// A custom resource in [`HERE`], as it can be read now.
    pub fn read(&self, object: &Value) -> Value {
        let found = self.world.server.get(&ObjectId::of(object).sibling(HERE, object.name()));
        found.map(|it| Value::clone(&it)).unwrap_or_default()
    }

    #[track_caller]
    pub fn scale(&mut self, bundle: &Bundle, replicas: u8) {
        self.world
            .server
            .scale(&Self::id(kind::DEPLOYMENT, &bundle.package), replicas)
            .expect("it exists");
        self.rest();
    }

    /// No image can be pulled, or each can again.
    #[track_caller]
    pub fn cut_off_images(&mut self, is_offline: bool) {
        self.world.node.is_offline = is_offline;
        self.world.node.look_again(&self.world.server, self.world.now);
        self.rest();
    }

    #[track_caller]
    pub fn config_map(&mut self, name: &str, data: Value) {
        self.apply(object(kind::CONFIG_MAP, HERE, name, json!({"data": data})));
    }

    #[track_caller]
    pub fn offer(&mut self, bundles: &[&Bundle]) {
        self.world.publish(bundles.iter().copied());
        self.await_poll();
    }

    #[track_caller]
    pub fn await_poll(&mut self) {
        self.wait(POLL.as_secs());
        self.rest();
    }

    #[track_caller]
    pub fn subscribe(&mut self, bundle: &Bundle, spec: Value) {
        self.apply(subscription(HERE, &bundle.package, spec));
    }

    /// Merges `spec` into the Subscription's.
    #[track_caller]
    pub fn amend(&mut self, bundle: &Bundle, spec: Value) {
        self.patch(kind::SUBSCRIPTION, &bundle.package, json!({"spec": spec}));
    }

    /// Offers this bundle alone, and subscribes.
    #[track_caller]
    pub fn install(&mut self, bundle: &Bundle) {
        self.offer(&[bundle]);
        self.subscribe(bundle, json!({}));
        self.installed(bundle);
    }

    /// The pods of exactly these bundles exit.
    #[track_caller]
    pub fn crash_pods(&mut self, bundles: &[&Bundle]) {
        self.world.node.crashing = bundles.iter().flat_map(|bundle| bundle.images()).collect();
        self.world.node.look_again(&self.world.server, self.world.now);
        self.rest();
    }

    /// The watches of `kind` deliver nothing for so many seconds.
    pub fn lag(&mut self, kind: Kind, seconds: u64) {
        let watches = self.world.process.watches.iter_mut().filter(|it| it.collection.is(kind));
        watches.for_each(|it| it.lags_until = self.world.now + Duration::from_secs(seconds));
    }

    pub fn subscription(&self, bundle: &Bundle) -> Value {
        self.get(kind::SUBSCRIPTION, &bundle.package)
    }

    /// Asserts that the Subscription is ready on this very bundle, and gives it.
    #[track_caller]
    pub fn installed(&self, bundle: &Bundle) -> Value {
        let subscription = self.shows(bundle, "Ready", Reason::InstallSucceeded);
        assert_eq!(subscription["status"]["installedCSV"], bundle.name);
        assert_eq!(
            self.get(kind::DEPLOYMENT, &bundle.package).container()["image"],
            bundle.images()[0]
        );
        subscription
    }

    /// Asserts the reason of one of the Subscription's conditions, and gives the Subscription.
    #[track_caller]
    pub fn shows(&self, bundle: &Bundle, condition: &str, reason: Reason) -> Value {
        let subscription = self.subscription(bundle);
        assert_eq!(
            subscription.condition(condition)["reason"],
            reason.name(),
            "{:#}",
            subscription["status"]
        );
        subscription
    }

    /// Asserts the reason that an object's status gives.
    #[track_caller]
    pub fn gives(&self, kind: Kind, name: &str, reason: Reason) {
        let status = &self.get(kind, name)["status"];
        let mut reasons =
            status["conditions"].items().iter().filter(|_| kind != kind::CSV).chain([status]);
        assert!(reasons.any(|it| it["reason"] == reason.name()), "no {reason} in {status:#}");
    }

    /// The latest InstallPlan that has this bundle, which must be in this phase.
    #[track_caller]
    pub fn plan(&self, bundle: &Bundle, phase: &str) -> Value {
        let has_it = |plan: &Value| {
            plan["spec"]["clusterServiceVersionNames"].items().contains(&json!(bundle.name))
        };
        let latest = self
            .list(kind::INSTALL_PLAN)
            .into_iter()
            .filter(has_it)
            .max_by_key(|it| it["spec"]["generation"].as_i64());
        let plan = latest.unwrap_or_default();
        assert_eq!(plan.phase(), phase, "{:#}", self.subscription(bundle)["status"]);
        plan
    }

    #[track_caller]
    pub fn approve(&mut self, bundle: &Bundle) {
        let plan = self.plan(bundle, "RequiresApproval");
        self.world.referee.note_approval(&plan);
        self.patch(kind::INSTALL_PLAN, plan.name(), json!({"spec": {"approved": true}}));
    }

    /// Each entry as `EVENT VERSION`.
    pub fn history(&self, bundle: &Bundle) -> Vec<String> {
        let line = |it: &Value| format!("{} {}", it["event"].text(), it["version"].text());
        self.subscription(bundle)["status"]["history"].items().iter().map(line).collect()
    }

    /// What `keelson plan` makes of these manifests.
    pub fn review(&mut self, manifests: Vec<Value>) -> Vec<Review> {
        use futures::FutureExt;
        let (view, reader) =
            (self.world.process.view.clone(), Reader(std::cell::RefCell::new(&mut self.world)));
        let reviews = preview::review(&reader, view, Options::default(), manifests).now_or_never();
        reviews.expect("the model answers at once").expect("nothing fails")
    }

    /// What `keelson check` says of the step from Kubernetes 1.34 to 1.`to`.
    pub fn forecast(&mut self, to: u64) -> Outlook {
        use futures::FutureExt;
        let (view, reader) =
            (self.world.process.view.clone(), Reader(std::cell::RefCell::new(&mut self.world)));
        let outlook = preview::forecast::of(
            &reader,
            view,
            Options::default(),
            None,
            Leap { from: 34, to, patch: 0 },
        );
        outlook.now_or_never().expect("the model answers at once").expect("nothing fails")
    }
}

struct Reader<'a>(std::cell::RefCell<&'a mut World>);

impl preview::Reader for Reader<'_> {
    fn clock(&self) -> Clock {
        self.0.borrow().clock()
    }

    async fn answer(&self, queries: &[Query], view: &mut View) -> Vec<Result<Answer>> {
        let mut world = self.0.borrow_mut();
        let answers = queries.iter().map(|query| world.answer(query, view)).collect();
        view.watch_like(&world.process.view);
        answers
    }
}
