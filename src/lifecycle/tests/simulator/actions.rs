//! What admins, tenants and publishers do, and what goes wrong. An action that does not apply just
//! now does nothing, so that any part of a trace is a trace too.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use serde::Serialize;
use serde_json::{Value, json};

use super::node::Node;
use super::rules::{KIT, Referee, TIMEOUT, operator_of, subscriptions};
use super::script::{
    Bundle, Crd, Mishap, Object, POLL, USER, World, crd, merged, object, site, subscription,
};
use super::server::{Etcd, crd_of};
use super::tenants::Attack;
use crate::api::{ObjectId, kind, labels};
use crate::lifecycle::{Key, record_id};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Site {
    Ops,
    /// A tenant's, with an account that has rights only there.
    Team,
}

/// `App` depends on `Lib`. Each owns a CRD; `App` and `Tool` also ship the CRD `Helper`, which in
/// `Tool` has a field more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Package {
    Lib,
    App,
    Tool,
}

/// How a new version differs from the one before.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Novelty {
    Nothing,
    Crashes,
    /// Its CRD loses the field `old`, or has it again.
    TogglesField,
    /// Its CRD stores another version, and drops the one before last.
    StoresNewVersion,
    TogglesConfigMap,
    /// Likewise for `status.id`.
    TogglesStatus,
    /// Its Secret has another default.
    ChangesPassword,
    /// Its old pod goes before the new one starts, or no longer does.
    TogglesRecreate,
    TogglesWebhook,
    /// For `App`.
    NeedsNewestLib,
    /// `Lib` and `App` each get a version, and the CRD `Token` passes from one to the other.
    HandsOver,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    Manual,
    Automatic,
    /// To the minor version, or to any.
    Version(Option<u8>),
    Variable(u8),
    /// `config.configMaps` names the ConfigMap `settings`, or no longer does.
    ConfigMaps(bool),
    Suspend(bool),
    Retry(u8),
    OnFailure(&'static str),
    DeletionPolicy(&'static str),
    /// One field gets a value that is not valid, or loses it.
    Mistype(bool),
    /// For `Tool`, whose bundles are also the package `kit`: the Subscription names the other.
    Rename,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Subscribes, or else edits the Subscription.
    Subscribe(Site, Package, Edit),
    Unsubscribe(Site, Package),
    Approve(Site, Package),
    Reject(Site, Package),
    LiftRejection(Site, Package),
    AcceptHazards(Site, Package),
    ConfirmPurge(Site, Package),
    /// To the newest kept version, as `keelson rollback` does, or releases that.
    RollBack(Site, Package, bool),
    Publish(Package, Novelty),
    /// The catalog serves its previous image for one poll.
    CatalogSlipsBack,
    /// Writes the object of this kind with a value at this JSON pointer.
    WriteResource(Site, &'static str, &'static str),
    DeleteResource(Site, &'static str),
    /// An admin adds the field `custom` to the CRD of this kind.
    WidenCrd(&'static str),
    /// Deletes the package's object of this kind.
    Delete(Site, Package, &'static str),
    EditDeployment(Site, Package),
    Scale(Site, Package, u8),
    /// Sets this key in the shipped Secret.
    EditSecret(Site, Package, &'static str),
    /// To another name and namespace, labels and all.
    CopySecret(Site, Package),
    /// The ConfigMap `settings`.
    MakeConfigMap(Site),
    DamageRecord(Site, Package),
    Attack(Attack),
    Kill,
    /// Kills the controller so many times, with half the timeout in between.
    CrashLoop(u8),
    After(u8, Mishap),
    /// The watch at this position delivers nothing for so many seconds.
    Lag(u8, u8),
    /// For so many seconds.
    StopApiServer(u8),
    StopImageRegistry(u8),
    BackUp,
    /// etcd goes back to the backup, and the controller keeps running.
    Restore,
}

/// A deed of a user's in a form that a real cluster takes too.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    Apply(Value),
    Patch(ObjectId, Value),
    Delete(ObjectId),
    /// Plans are named after digests, which differ from registry to registry.
    PatchPlan {
        namespace: String,
        csv: String,
        patch: Value,
    },
    ConfirmPurge(ObjectId),
    /// Adds a bundle with these files to the catalog.
    Publish {
        package: String,
        version: String,
        files: BTreeMap<String, String>,
        crashes: bool,
    },
}

const KINDS: [&str; 4] = ["Book", "Widget", "Gadget", "Helper"];
const FIELDS: [&str; 5] = ["/spec/size", "/spec/old", "/spec/extra", "/spec/custom", "/status/id"];
const DELETABLE: [kind::Kind; 5] =
    [kind::DEPLOYMENT, kind::SERVICE_ACCOUNT, kind::SECRET, kind::CSV, kind::INSTALL_PLAN];

impl Site {
    pub fn name(self) -> &'static str {
        ["ops", "team"][self as usize]
    }
}

fn tenant(key: &Key) -> Option<&str> {
    Some(&*key.namespace).filter(|it| *it == Site::Team.name())
}

impl Package {
    pub const ALL: [Self; 3] = [Self::Lib, Self::App, Self::Tool];

    pub fn name(self) -> &'static str {
        ["lib", "app", "tool"][self as usize]
    }
}

impl Action {
    /// The variant's name.
    pub fn name(&self) -> String {
        format!("{self:?}").split('(').next().unwrap_or_default().into()
    }

    pub fn random(random: &mut Rng) -> Self {
        fn pick<T: Copy>(random: &mut Rng, options: &[T]) -> T {
            options[random.usize(..options.len())]
        }
        let (site, package) =
            (pick(random, &[Site::Ops, Site::Ops, Site::Team]), pick(random, &Package::ALL));
        let (kind, yes, small) = (pick(random, &KINDS), random.bool(), random.u8(..4));
        let edits = [
            Edit::Manual,
            Edit::Manual,
            Edit::Automatic,
            Edit::Automatic,
            Edit::Version(yes.then_some(small)),
            Edit::Variable(small),
            Edit::ConfigMaps(yes),
            Edit::Suspend(small == 0),
            Edit::Retry(small),
            Edit::OnFailure(pick(random, &["Rollback", "Stay"])),
            Edit::DeletionPolicy(pick(random, &["Orphan", "Uninstall", "Purge", "Purge"])),
            Edit::Mistype(yes),
            Edit::Rename,
        ];
        let novelties = [
            Novelty::Nothing,
            Novelty::Crashes,
            Novelty::TogglesField,
            Novelty::StoresNewVersion,
            Novelty::TogglesConfigMap,
            Novelty::TogglesStatus,
            Novelty::ChangesPassword,
            Novelty::TogglesRecreate,
            Novelty::TogglesWebhook,
            Novelty::NeedsNewestLib,
            Novelty::HandsOver,
        ];
        match random.u8(..68) {
            0..=15 => Self::Subscribe(site, package, pick(random, &edits)),
            16..=18 => Self::Unsubscribe(site, package),
            19..=22 => Self::Approve(site, package),
            23..=24 => Self::Reject(site, package),
            25 => Self::LiftRejection(site, package),
            26 => Self::AcceptHazards(site, package),
            27..=28 => Self::ConfirmPurge(site, package),
            29..=30 => Self::RollBack(site, package, yes),
            31..=38 => Self::Publish(package, pick(random, &novelties)),
            39 => Self::CatalogSlipsBack,
            40..=44 => Self::WriteResource(site, kind, pick(random, &FIELDS)),
            45 => Self::DeleteResource(site, kind),
            46 => Self::WidenCrd(kind),
            47..=48 => Self::Delete(site, package, pick(random, &DELETABLE).1),
            49 => Self::EditDeployment(site, package),
            50 => Self::EditSecret(site, package, pick(random, &["password", "token"])),
            51 => Self::CopySecret(site, package),
            52 => Self::MakeConfigMap(site),
            53 => Self::DamageRecord(site, package),
            54 => Self::Kill,
            55 => Self::CrashLoop(random.u8(2..12)),
            56..=58 => Self::After(
                random.u8(..24),
                pick(random, &[Mishap::Kill, Mishap::FailWrite, Mishap::LoseAnswer]),
            ),
            59 => Self::Lag(random.u8(..25), random.u8(1..40)),
            60 => Self::StopApiServer(random.u8(1..120)),
            61 => Self::StopImageRegistry(random.u8(1..120)),
            62 => Self::BackUp,
            63 => Self::Scale(site, package, small),
            64..=66 => Self::Attack(pick(random, &Attack::ALL)),
            _ => Self::Restore,
        }
    }
}

/// A world, and what its publishers and admins have in their drawers.
pub struct Stage {
    pub world: World,
    /// All that has been asked of the cluster.
    pub requests: Vec<Request>,
    published: Vec<Bundle>,
    latest: BTreeMap<Package, Line>,
    backup: Option<(Etcd, Node, Referee)>,
    damaged: BTreeMap<ObjectId, Value>,
}

/// What a package's newest version is like.
#[derive(Clone, Default)]
struct Line {
    minor: u8,
    lacks_field: bool,
    storage: u8,
    has_config_map: bool,
    lacks_status: bool,
    password: u8,
    recreates: bool,
    has_webhook: bool,
    lib: u8,
    owns_token: bool,
}

impl Line {
    fn bundle(&self, package: Package) -> Bundle {
        let (name, helper) = (package.name(), crd("Helper"));
        let own = crd(KINDS[package as usize]);
        let own: Crd = if self.lacks_field { own } else { own.field("old", "integer") };
        let own = if self.lacks_status { own.status(&[]) } else { own.status(&["id"]) };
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

impl Stage {
    pub fn new(seed: u64) -> Self {
        let (requests, published, latest, damaged) = Default::default();
        let mut stage = Self {
            world: World::with_catalog(seed),
            requests,
            published,
            latest,
            backup: None,
            damaged,
        };
        let objects = [site(Site::Ops.name(), None), site(Site::Team.name(), Some("installer"))];
        objects.concat().into_iter().for_each(|object| stage.request(Request::Apply(object)));
        Package::ALL.into_iter().for_each(|package| {
            let line = Line { owns_token: package == Package::Lib, ..Line::default() };
            stage.release(package, line, false)
        });
        stage
    }

    fn release(&mut self, package: Package, line: Line, crashes: bool) {
        let bundle = line.bundle(package);
        self.latest.insert(package, line);
        if package == Package::Tool {
            self.publish(bundle.in_package(KIT), crashes);
        }
        self.publish(bundle, crashes);
    }

    fn publish(&mut self, bundle: Bundle, crashes: bool) {
        let files = bundle
            .files
            .iter()
            .map(|(path, it)| (path.clone(), String::from_utf8_lossy(it).into()));
        let (name, version) = (bundle.package.clone(), bundle.version.clone());
        self.requests.push(Request::Publish {
            package: name,
            version,
            files: files.collect(),
            crashes,
        });
        self.world.node.crashing.extend(bundle.images().into_iter().filter(|_| crashes));
        self.published.push(bundle);
        self.world.publish(&self.published);
    }

    /// The new version of `crashing` crashes, if it gets one.
    fn hand_over(&mut self, crashing: Package) {
        for package in [Package::Lib, Package::App] {
            let old = self.latest[&package].clone();
            let line = Line { minor: old.minor + 1, owns_token: !old.owns_token, ..old };
            self.release(package, line, package == crashing);
        }
        self.world.end_step();
    }

    fn waiting_plans(&self, key: &Key) -> Vec<std::sync::Arc<Value>> {
        let mut plans = self.world.server.list(&kind::INSTALL_PLAN.id(&key.namespace, ""));
        plans.retain(|it| {
            it["metadata"]["labels"][labels::PACKAGE] == key.package
                && ["RequiresApproval", "Planning"].contains(&it.phase())
        });
        plans
    }

    fn patch_plans(&mut self, key: &Key, patch: Value, note: impl Fn(&mut Referee, &Value)) {
        for plan in self.waiting_plans(key) {
            note(&mut self.world.referee, &plan);
            let (namespace, csv) = (
                key.namespace.clone(),
                plan["spec"]["clusterServiceVersionNames"][0].text().into(),
            );
            self.requests.push(Request::PatchPlan { namespace, csv, patch: patch.clone() });
            drop(self.world.server.patch(&ObjectId::of(&plan), &patch, USER));
        }
    }

    pub fn request(&mut self, request: Request) {
        let (server, referee) = (&mut self.world.server, &mut self.world.referee);
        let is_made = match &request {
            Request::Apply(object) => self.world.put(object).is_ok(),
            Request::Patch(id, patch) => server.patch(id, patch, USER).is_ok(),
            Request::Delete(id) => {
                let exists = server.has(id);
                referee.release(|object, _| *object == super::server::key(id));
                server.delete(id, None);
                exists
            }
            _ => unreachable!("these are made where they are found"),
        };
        self.requests.extend(is_made.then_some(request));
    }

    pub fn edit(&mut self, key: &Key, patch: Value) {
        self.world.referee.note_edit(key);
        for found in subscriptions(&self.world.server, key).iter().take(1) {
            self.request(Request::Patch(ObjectId::of(found), patch.clone()));
        }
    }

    pub fn take(&mut self, action: Action) {
        let renamed = [Site::Ops, Site::Team]
            .map(|site| !subscriptions(&self.world.server, &Key::new(site.name(), KIT)).is_empty());
        let key = |site: Site, package: Package| {
            let is_kit = package == Package::Tool && renamed[site as usize];
            Key::new(site.name(), if is_kit { KIT } else { package.name() })
        };
        let resource = |site: Site, kind: &str| ObjectId {
            api_version: super::server::GROUP.into(),
            kind: kind.into(),
            namespace: site.name().into(),
            name: "sample".into(),
        };
        let seconds = |count: u8| Duration::from_secs(count.into());
        let world = &mut self.world;
        match action {
            Action::Subscribe(site, package, edit) => self.subscribe(&key(site, package), edit),
            Action::Unsubscribe(site, package) => {
                let found = subscriptions(&world.server, &key(site, package));
                found.iter().for_each(|it| self.request(Request::Delete(ObjectId::of(it))));
            }
            Action::Approve(site, package) => {
                self.patch_plans(
                    &key(site, package),
                    json!({"spec": {"approved": true}}),
                    Referee::note_approval,
                );
            }
            Action::Reject(site, package) | Action::LiftRejection(site, package) => {
                let why = matches!(action, Action::Reject(..)).then_some("not now");
                let patch = json!({"metadata": {"annotations": {labels::REJECTED: why}}});
                self.patch_plans(&key(site, package), patch, |referee, plan| {
                    referee.note_rejection(plan, why.is_some())
                });
            }
            Action::AcceptHazards(site, package) => self.accept_hazards(&key(site, package)),
            Action::ConfirmPurge(site, package) => self.confirm_purge(&key(site, package)),
            Action::RollBack(site, package, is_pinned) => {
                let found = subscriptions(&world.server, &key(site, package));
                let kept = found.first().and_then(|it| it["status"]["keptVersions"][0].as_str());
                if let Some(pin) = if is_pinned { kept } else { Some(labels::RELEASED) } {
                    self.edit(
                        &key(site, package),
                        json!({"metadata": {"annotations": {labels::PIN: pin}}}),
                    );
                }
            }
            Action::Publish(package, novelty) => {
                let mut line = self.latest[&package].clone();
                line.minor += 1;
                match novelty {
                    Novelty::Nothing | Novelty::Crashes => {}
                    Novelty::TogglesField => line.lacks_field ^= true,
                    Novelty::StoresNewVersion => line.storage += 1,
                    Novelty::TogglesConfigMap => line.has_config_map ^= true,
                    Novelty::TogglesStatus => line.lacks_status ^= true,
                    Novelty::ChangesPassword => line.password += 1,
                    Novelty::TogglesRecreate => line.recreates ^= true,
                    Novelty::TogglesWebhook => line.has_webhook ^= true,
                    Novelty::NeedsNewestLib => line.lib = self.latest[&Package::Lib].minor,
                    Novelty::HandsOver => return self.hand_over(package),
                }
                self.release(package, line, novelty == Novelty::Crashes);
            }
            Action::CatalogSlipsBack => {
                world.publish(
                    &self.published[..(self.published.len() - 1).max(Package::ALL.len() + 1)],
                );
                world.run(POLL + seconds(1), u64::MAX);
                world.publish(&self.published);
            }
            Action::WriteResource(site, kind, field) => {
                let id = resource(site, kind);
                let Some(definition) = world.server.get(&crd_of(&id)) else { return };
                // Server-side apply refuses a field that the schema lacks.
                if !super::server::has_field(&definition, field) {
                    return;
                }
                let old = world.server.get(&id).unwrap_or_default();
                let mut written = Crd(Value::clone(&definition)).object(&id.name, json!({}));
                written = merged(
                    written,
                    json!({"spec": old["spec"], "status": old["status"], "metadata": {"namespace": id.namespace}}),
                );
                crate::json::Json::set(&mut written, field, 7);
                self.request(Request::Apply(written));
                if !self.world.is_between_check_and_write(&crd_of(&id)) {
                    self.world.referee.promise(&self.world.server, &id, field.into());
                }
            }
            Action::DeleteResource(site, kind) => {
                let (id, Some(definition)) =
                    (resource(site, kind), world.server.get(&crd_of(&resource(site, kind))))
                else {
                    return;
                };
                let api_version = crate::lifecycle::stored_objects::served(&definition)
                    .expect("it is served")
                    .api_version;
                self.request(Request::Delete(ObjectId { api_version, ..id }));
            }

            Action::WidenCrd(kind) => {
                let id = crd_of(&resource(Site::Ops, kind));
                let Some(definition) = world.server.get(&id) else { return };
                let wider = Crd(Value::clone(&definition)).field("custom", "integer").0;
                self.request(Request::Patch(
                    id,
                    json!({"spec": {"versions": wider["spec"]["versions"]}}),
                ));
            }
            Action::Delete(site, package, kind) => {
                let kind = DELETABLE.into_iter().find(|it| it.1 == kind).expect("it is listed");
                let label = crate::render::names::operator_label(package.name(), site.name());
                let all = world.server.list(&kind.id(site.name(), ""));
                let Some(own) =
                    all.iter().rfind(|it| it["metadata"]["labels"].get(&label).is_some())
                else {
                    return;
                };
                self.request(Request::Delete(ObjectId::of(own)));
            }
            Action::EditDeployment(site, package) => {
                let edit =
                    json!({"spec": {"template": {"spec": {"serviceAccountName": "default"}}}});
                self.request(Request::Patch(
                    kind::DEPLOYMENT.id(site.name(), package.name()),
                    edit,
                ));
            }
            Action::Scale(site, package, replicas) => {
                drop(
                    world.server.scale(&kind::DEPLOYMENT.id(site.name(), package.name()), replicas),
                );
            }
            Action::EditSecret(site, package, field) => {
                let id = kind::SECRET.id(site.name(), package.name());
                self.request(Request::Patch(id.clone(), json!({"data": {field: "bWluZQ=="}})));
                self.world.referee.promise(&self.world.server, &id, format!("/data/{field}"));
            }
            Action::CopySecret(site, package) => {
                let Some(secret) = world.server.get(&kind::SECRET.id(site.name(), package.name()))
                else {
                    return;
                };
                let rest = json!({"data": secret["data"], "metadata": {"labels": secret["metadata"]["labels"]}});
                let elsewhere = if site == Site::Ops { Site::Team } else { Site::Ops };
                self.request(Request::Apply(object(kind::SECRET, elsewhere.name(), "copy", rest)));
            }
            Action::MakeConfigMap(site) => {
                let id = kind::CONFIG_MAP.id(site.name(), "settings");
                if !world.server.has(&id) {
                    self.request(Request::Apply(object(
                        kind::CONFIG_MAP,
                        site.name(),
                        &id.name,
                        json!({"data": {"mode": "mine"}}),
                    )));
                    self.world.referee.promise(&self.world.server, &id, "/data/mode".into());
                }
            }
            Action::DamageRecord(site, package) => {
                let id = record_id(&key(site, package));
                let Some(secret) = world.server.get(&id) else { return };
                self.damaged.entry(id.clone()).or_insert(secret["data"].clone());
                self.request(Request::Patch(id, json!({"data": {"record": "AAAA"}})));
            }
            Action::Attack(attack) => world.attack(attack),
            Action::Kill => world.restart(),
            Action::CrashLoop(times) => (0..times).for_each(|_| {
                world.restart();
                world.run(TIMEOUT / 2, u64::MAX);
            }),
            Action::After(writes, mishap) => world.mishap = Some((writes, mishap)),
            Action::Lag(position, time) => {
                let watches = &mut world.process.watches;
                let position = usize::from(position) % watches.len();
                watches[position].lags_until = world.now + seconds(time);
            }
            Action::StopApiServer(time) => {
                world.is_away = true;
                world.run(seconds(time), u64::MAX);
                world.is_away = false;
                world.process.list_again(&world.server);
            }
            Action::StopImageRegistry(time) => {
                world.node.is_offline = true;
                world.run(seconds(time), u64::MAX);
                world.node.is_offline = false;
                world.node.look_again(&world.server, world.now);
            }
            Action::BackUp => {
                self.backup =
                    Some((world.server.etcd.clone(), world.node.clone(), world.referee.clone()))
            }
            Action::Restore => {
                let Some((etcd, mut node, referee)) = self.backup.clone() else { return };
                node.crashing = std::mem::take(&mut world.node.crashing);
                (world.server.etcd, world.node, world.referee) = (etcd, node, referee);
                world.process.list_again(&world.server);
            }
        }
        self.world.end_step();
    }

    fn subscribe(&mut self, key: &Key, edit: Edit) {
        let patch = match edit {
            Edit::Manual => json!({"installPlanApproval": "Manual"}),
            Edit::Automatic => json!({"installPlanApproval": "Automatic"}),
            Edit::Version(minor) => json!({"version": minor.map(|minor| format!("1.{minor}.0"))}),
            Edit::Variable(value) => {
                json!({"config": {"env": [{"name": "N", "value": value.to_string()}]}})
            }
            Edit::ConfigMaps(is_set) => {
                json!({"config": {"configMaps": is_set.then(|| json!([{"name": "settings", "data": {"mode": "given"}}]))}})
            }
            Edit::Suspend(is_set) => json!({"suspend": is_set}),
            Edit::Retry(token) => json!({"upgrade": {"retry": token.to_string()}}),
            Edit::OnFailure(what) => json!({"upgrade": {"onFailure": what}}),
            Edit::DeletionPolicy(what) => json!({"deletionPolicy": what}),
            Edit::Mistype(is_set) => json!({"upgrade": {"soak": is_set.then_some("a while")}}),
            Edit::Rename if operator_of(&key.package) != "tool" => json!({}),
            Edit::Rename => json!({"name": if key.package == KIT { "tool" } else { KIT }}),
        };
        if !subscriptions(&self.world.server, key).is_empty() {
            return self.edit(key, json!({"spec": patch}));
        }
        let usual = json!({"deletionPolicy": "Uninstall", "upgrade": {"timeout": format!("{}s", TIMEOUT.as_secs())}});
        self.request(Request::Apply(subscription(
            &key.namespace,
            &key.package,
            merged(usual, patch),
        )));
    }

    fn accept_hazards(&mut self, key: &Key) {
        let plans = self.waiting_plans(key);
        let ids = Vec::from_iter(
            plans.iter().flat_map(|it| it["status"]["hazards"].items()).map(|it| it["id"].text()),
        );
        if !ids.is_empty() {
            let losses = ids.iter().filter_map(|id| {
                id.strip_prefix("data-loss:")
                    .or(id.strip_prefix("foreign-object:"))?
                    .split('@')
                    .next()
            });
            losses.for_each(|crd| self.world.referee.accept_loss(crd, tenant(key)));
            self.edit(key, json!({"spec": {"upgrade": {"acceptHazards": ids}}}));
        }
    }

    fn confirm_purge(&mut self, key: &Key) {
        let server = &self.world.server;
        let Some(found) =
            subscriptions(server, key).into_iter().find(|it| it["status"]["purge"].exists())
        else {
            return;
        };
        let shippers = |name: &str| match name.split('.').next() {
            Some("helpers") => vec!["app", "tool"],
            plural => Vec::from_iter(
                ["books", "widgets", "gadgets"]
                    .iter()
                    .position(|it| Some(*it) == plural)
                    .map(|it| Package::ALL[it].name()),
            ),
        };
        let csvs = server.list(&kind::CSV.id("", ""));
        let is_anothers = |crd: &ObjectId| {
            let mut others = csvs.iter().map(|csv| {
                Key::new(csv["metadata"]["namespace"].text(), csv["spec"]["displayName"].text())
            });
            let packages = shippers(&crd.name);
            let own = Key::new(&key.namespace, operator_of(&key.package));
            !packages.contains(&&*own.package)
                || others.any(|other| other != own && packages.contains(&&*other.package))
        };
        self.world.referee.note_purge(tenant(key), is_anothers);
        let patch = json!({"metadata": {"annotations": {labels::CONFIRM_PURGE: found["status"]["purge"]["token"]}}});
        drop(self.world.server.patch(&ObjectId::of(&found), &patch, USER));
        self.requests.push(Request::ConfirmPurge(ObjectId::of(&found)));
    }

    /// Ends all faults, and follows the remedy for a damaged record.
    pub fn calm_down(&mut self) {
        self.world.mishap = None;
        for (id, data) in std::mem::take(&mut self.damaged) {
            if self.world.server.get(&id).is_some_and(|it| it["data"]["record"] == "AAAA") {
                self.request(Request::Patch(id, json!({"data": data})));
            }
        }
        self.world.end_step();
    }
}
