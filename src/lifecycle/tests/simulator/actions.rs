//! What admins, tenants and publishers do, and what goes wrong. An action that does not apply just
//! now does nothing, so that any part of a trace is a trace too.

use fastrand::Rng;

use super::tenants::Attack;
use super::world::Mishap;
use crate::api::kind;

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
    /// From now on, `Tool` is subscribed to as a chart.
    UseChart,
    /// From now on, operators report on their objects. Every other version that has nothing else new
    /// fails them all, and `OnFailure` also says what follows a regression.
    Reconcile,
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

pub const KINDS: [&str; 4] = ["Book", "Widget", "Gadget", "Helper"];
const FIELDS: [&str; 5] = ["/spec/size", "/spec/old", "/spec/extra", "/spec/custom", "/status/id"];
pub const DELETABLE: [kind::Kind; 5] =
    [kind::DEPLOYMENT, kind::SERVICE_ACCOUNT, kind::SECRET, kind::CSV, kind::INSTALL_PLAN];

impl Site {
    pub fn name(self) -> &'static str {
        ["ops", "team"][self as usize]
    }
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
