//! Every reason that Keelson gives in a status or an Event, and what each means for its readers.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What has to happen for a reason to pass.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum WaitsFor {
    /// It reports no trouble.
    Nothing,
    /// Work that is under way.
    Work,
    /// A missing object, which the same `kubectl apply` may still bring.
    Object,
    /// A person's choice, the operator's consent, or the time of day.
    Decision,
    /// It is a fault, and someone has to mend it.
    Remedy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub enum Health {
    Healthy,
    Progressing,
    /// For a person: an approval, a confirmation, a missing object, or the end of a hold.
    Waiting,
    Failing,
    /// The controller has not reported on the present spec.
    #[default]
    Unknown,
}

impl Health {
    /// Of an operator that is not ready. A reason that is not known here is a fault.
    pub fn of_unready(reason: &str) -> Self {
        let health = Reason::parse(reason).map(Reason::health);
        health.filter(|health| *health != Self::Healthy).unwrap_or(Self::Failing)
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The type of a Kubernetes Event.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Severity {
    Normal,
    Warning,
}

/// The way from a catalog to a running pod.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Stage {
    /// What the Subscription itself asks for. A diagnosis shows it as part of `Resolution`.
    Spec,
    Catalog,
    Resolution,
    OperatorGroup,
    Plan,
    #[serde(rename = "CSV")]
    Csv,
    Deployment,
    Pod,
    Verification,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

macro_rules! reasons {
    ($($stage:ident { $($reason:ident: $waits_for:ident, $severity:ident;)* })*) => {
        /// The cause of a state in one word. Programs depend on these names.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Reason { $($($reason,)*)* }

        impl Reason {
            pub const ALL: &[Self] = &[$($(Self::$reason,)*)*];

            fn traits(self) -> (&'static str, WaitsFor, Severity, Stage) {
                match self {$($(
                    Self::$reason => (
                        stringify!($reason), WaitsFor::$waits_for, Severity::$severity, Stage::$stage
                    ),
                )*)*}
            }
        }
    };
}

reasons! {
    Spec {
        ConfigHeld: Decision, Warning;
        DuplicateSubscription: Remedy, Warning;
        InvalidSpec: Remedy, Warning;
        PresetInvalid: Remedy, Warning;
        PresetNotFound: Remedy, Warning;
        PresetRollingOut: Work, Warning;
        PurgeNeedsConfirmation: Decision, Warning;
        Purging: Decision, Warning;
        StillRequired: Decision, Warning;
        ValuesInvalid: Remedy, Warning;
        ValuesNotFound: Object, Warning;
    }
    Catalog {
        AllCatalogSourcesHealthy: Nothing, Normal;
        AllTemplatesResolved: Nothing, Normal;
        CatalogLoading: Work, Normal;
        CatalogNotFound: Object, Warning;
        CatalogRead: Nothing, Normal;
        CatalogUnavailable: Remedy, Warning;
        ConfigMapError: Remedy, Warning;
        Deprecated: Remedy, Warning;
        InvalidIntervalError: Remedy, Warning;
        InvalidPackages: Remedy, Warning;
        NoCatalogSourcesFound: Remedy, Warning;
        RegistryServerError: Remedy, Warning;
        Serving: Nothing, Normal;
        SignatureInvalid: Remedy, Warning;
        SpecInvalidError: Remedy, Warning;
        UnableToResolve: Remedy, Warning;
        UnhealthyCatalogSourceFound: Remedy, Warning;
    }
    Resolution {
        BundleInvalid: Remedy, Warning;
        BundleUnpackFailed: Remedy, Warning;
        CannotAdopt: Remedy, Warning;
        Conflict: Remedy, Warning;
        ConstraintsNotSatisfiable: Remedy, Warning;
        ErrorPreventedResolution: Remedy, Warning;
        FailedBefore: Remedy, Warning;
        KubernetesVersion: Remedy, Warning;
        NoUpgradePath: Remedy, Warning;
        OperatorOrphaned: Remedy, Warning;
        RenderFailed: Remedy, Warning;
        Suspended: Decision, Warning;
        UnpackingInProgress: Work, Normal;
        VersionNotReached: Remedy, Warning;
        VersionRange: Remedy, Normal;
        WaitingForRestore: Work, Warning;
    }
    OperatorGroup {
        CopiedCSVsDisabled: Nothing, Normal;
        CopiedCSVsEnabled: Nothing, Normal;
        Forbidden: Remedy, Warning;
        MultipleOperatorGroupsFound: Remedy, Warning;
        NoOperatorGroup: Object, Warning;
        NoTargetNamespaces: Remedy, Warning;
        ServiceAccountNotFound: Object, Warning;
        ServiceAccountRequired: Remedy, Warning;
        TooManyOperatorGroups: Remedy, Warning;
        UnsupportedOperatorGroup: Remedy, Warning;
    }
    Plan {
        Adopted: Nothing, Normal;
        Complete: Nothing, Normal;
        DryRunFailed: Remedy, Warning;
        Failed: Remedy, Warning;
        Hazard: Decision, Warning;
        Installed: Nothing, Normal;
        Installing: Work, Normal;
        NewerCrd: Remedy, Warning;
        NoPods: Decision, Warning;
        ObjectsInTheWay: Decision, Warning;
        OperatorConditionNotUpgradeable: Decision, Warning;
        OutsideWindow: Decision, Normal;
        Reconfigured: Nothing, Normal;
        Rejected: Decision, Normal;
        RequiresApproval: Decision, Normal;
        RolledBack: Nothing, Normal;
        Soaking: Decision, Normal;
        Superseded: Nothing, Normal;
        Untried: Decision, Warning;
        Upgraded: Nothing, Normal;
        WaitingForDependency: Work, Normal;
    }
    Csv {
        BeingReplaced: Work, Normal;
        CannotModifyStaticOperatorGroupProvidedAPIs: Remedy, Warning;
        Copied: Nothing, Normal;
        DriftRepaired: Nothing, Normal;
        ForeignWebhook: Remedy, Warning;
        HookFailed: Remedy, Warning;
        InstallComponentFailed: Remedy, Warning;
        InstallSucceeded: Nothing, Normal;
        InterOperatorGroupOwnerConflict: Remedy, Warning;
        InvalidInstallModes: Remedy, Warning;
        InvalidInstallStrategy: Remedy, Warning;
        InvalidWebhookDescription: Remedy, Warning;
        LetGo: Nothing, Warning;
        Migrating: Work, Normal;
        MigrationDeferred: Remedy, Warning;
        NeedsAttention: Remedy, Warning;
        OwnerConflict: Remedy, Warning;
        PasswordKept: Nothing, Warning;
        RecordUnreadable: Remedy, Warning;
        RequirementsNotMet: Work, Normal;
        Retrying: Work, Warning;
        UnknownField: Remedy, Warning;
    }
    Deployment {
        ComponentUnhealthy: Remedy, Warning;
        ConfigMissing: Object, Warning;
        InstallCheckFailed: Remedy, Warning;
        InstallWaiting: Work, Normal;
    }
    Pod {
        PodRecreated: Remedy, Warning;
    }
    Verification {
        NothingToWatch: Nothing, Normal;
        Regressed: Remedy, Warning;
        Verified: Nothing, Normal;
        Verifying: Work, Normal;
        Waived: Nothing, Normal;
    }
}

impl Reason {
    /// None for a reason of OLM's or of a later Keelson.
    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|reason| reason.name() == name)
    }

    pub fn name(self) -> &'static str {
        self.traits().0
    }

    pub fn waits_for(self) -> WaitsFor {
        self.traits().1
    }

    pub fn severity(self) -> Severity {
        self.traits().2
    }

    pub fn stage(self) -> Stage {
        self.traits().3
    }

    pub fn health(self) -> Health {
        match self.waits_for() {
            WaitsFor::Nothing => Health::Healthy,
            WaitsFor::Work => Health::Progressing,
            WaitsFor::Object | WaitsFor::Decision => Health::Waiting,
            WaitsFor::Remedy => Health::Failing,
        }
    }

    pub fn because(self, message: impl Into<String>) -> Problem {
        Problem { reason: self, message: message.into() }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Why something is not as wanted: one word for programs, and the cause and remedy for people.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}
