//! Faults that the search finds and that are not mended yet. Each is told by the rule that it breaks
//! and by what has happened before.

use super::actions::Action;
use super::rules::Rule;

pub struct Known {
    pub name: &'static str,
    pub explains: fn(&Rule, &[Action]) -> bool,
}

fn has(actions: &[Action], name: &str) -> bool {
    actions.iter().any(|action| action.name() == name)
}

fn loses(rule: &Rule, lost: &str) -> bool {
    matches!(rule, Rule::ValueLost { field, .. } if field == lost)
}

pub const KNOWN: &[Known] = &[
    Known {
        name: "the view does not go back with etcd",
        explains: |_, actions| {
            let backup = actions.iter().position(|action| *action == Action::BackUp);
            backup.is_some_and(|position| has(&actions[position..], "Restore"))
        },
    },
    Known {
        name: "the clock runs while the API server is away",
        explains: |rule, actions| {
            matches!(rule, Rule::GoodVersionFailed(_)) && has(actions, "StopApiServer")
        },
    },
    Known {
        name: "a version fails although its image could not be pulled",
        explains: |rule, actions| {
            matches!(rule, Rule::GoodVersionFailed(_)) && has(actions, "StopImageRegistry")
        },
    },
    Known {
        name: "a restart resets the clock",
        explains: |rule, actions| {
            matches!(rule, Rule::BadVersionStays(_)) && has(actions, "CrashLoop")
        },
    },
    Known {
        name: "a copy of a shipped Secret is deleted for its labels",
        explains: |rule, _| matches!(rule, Rule::ForeignObjectDeleted(id) if id.name == "copy"),
    },
    Known {
        name: "config overwrites a hand-made ConfigMap",
        explains: |rule, _| loses(rule, "/data/mode"),
    },
    Known {
        name: "an admin's value in a shipped Secret is reverted",
        explains: |rule, _| loses(rule, "/data/password") || loses(rule, "/data/token"),
    },
    Known {
        name: "repair narrows a CRD that an admin has widened",
        explains: |rule, _| loses(rule, "/spec/custom"),
    },
    Known {
        name: "a shared CRD loses a field that only one holder ships",
        explains: |rule, _| loses(rule, "/spec/extra"),
    },
    Known {
        name: "a CRD is narrowed after a scan that is out of date",
        explains: |rule, _| matches!(rule, Rule::ValueLost { field, was_fresh: true, .. } if field == "/spec/old"),
    },
    Known {
        name: "an unreadable record holds no claims",
        explains: |rule, actions| {
            matches!(rule, Rule::ValueLost { .. }) && has(actions, "DamageRecord")
        },
    },
    Known {
        name: "a rejection goes with its plan",
        explains: |rule, _| {
            matches!(rule, Rule::RejectedBundleRan { by_own_plan: true, was_withdrawn: true, .. })
        },
    },
    Known {
        name: "a dependant's plan installs what was rejected",
        explains: |rule, _| matches!(rule, Rule::RejectedBundleRan { by_own_plan: false, .. }),
    },
    Known {
        name: "a dependant's plan installs what needs approval",
        explains: |rule, _| matches!(rule, Rule::UnapprovedBundleRan { by_own_plan: false, .. }),
    },
    Known {
        name: "two installs that drop a shared object at once each leave it to the other",
        explains: |rule, actions| {
            let is_left =
                matches!(rule, Rule::Disorder(what) if what.contains("still has ClusterRole"));
            is_left && has(actions, "Publish")
        },
    },
    Known {
        name: "a waiting plan keeps an assessment that is out of date",
        explains: |rule, _| matches!(rule, Rule::WroteAtRest(id) if id.kind == "InstallPlan"),
    },
];
