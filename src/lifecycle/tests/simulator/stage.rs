//! Carries out [`Action`]s in a world, and tells the referee of them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::actions::{Action, DELETABLE, Edit, Novelty, Package, Site};
use super::charts;
use super::node::Node;
use super::packages::Line;
use super::rules::{KIT, Referee, TIMEOUT, operator_of, subscriptions};
use super::script::{Bundle, Crd, Object, POLL, USER, World, merged, object, site, subscription};
use super::server::{Etcd, crd_of};
use crate::api::{ObjectId, kind, labels};
use crate::lifecycle::{Key, record_id};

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

fn tenant(key: &Key) -> Option<&str> {
    Some(&*key.namespace).filter(|it| *it == Site::Team.name())
}

/// A world, and what its publishers and admins have in their drawers.
pub struct Stage {
    pub world: World,
    /// All that has been asked of the cluster.
    pub requests: Vec<Request>,
    published: Vec<Bundle>,
    latest: BTreeMap<Package, Line>,
    uses_chart: bool,
    backup: Option<(Etcd, Node, Referee)>,
    damaged: BTreeMap<ObjectId, Value>,
}

impl Stage {
    pub fn new(seed: u64) -> Self {
        let (requests, published, latest, damaged) = Default::default();
        let mut stage = Self {
            world: World::with_catalog(seed),
            requests,
            published,
            latest,
            uses_chart: false,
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
            self.world.charts.extend(self.uses_chart.then(|| charts::like(&bundle)));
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
            Action::UseChart => {
                self.uses_chart = true;
                world.charts.push(charts::like(&self.latest[&Package::Tool].bundle(Package::Tool)));
                self.request(Request::Apply(charts::source()));
            }
            Action::Reconcile => world.node.reconciles = true,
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
                let fails = novelty == Novelty::Nothing && line.minor % 2 == 1;
                world
                    .node
                    .failing
                    .extend(line.bundle(package).images().into_iter().filter(|_| fails));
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
                node.failing = std::mem::take(&mut world.node.failing);
                (world.server.etcd, world.node, world.referee) = (etcd, node, referee);
                world.referee.is_just_restored = true;
                world.process.list_again(&world.server);
            }
        }
        self.world.end_step();
    }

    fn subscribe(&mut self, key: &Key, edit: Edit) {
        let is_chart = self.uses_chart && key.package == Package::Tool.name();
        let patch = match edit {
            Edit::Variable(value) if is_chart && value % 2 == 1 => {
                json!({"config": {"values": {"image": value.to_string()}}})
            }
            Edit::Rename if is_chart => json!({}),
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
            Edit::OnFailure(what) if self.world.node.reconciles => {
                let verify = json!({"onRegression": what.replace("Stay", "Hold")});
                json!({"upgrade": {"onFailure": what, "verify": verify}})
            }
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
        let usual = if is_chart { merged(usual, json!({"source": "charts"})) } else { usual };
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
