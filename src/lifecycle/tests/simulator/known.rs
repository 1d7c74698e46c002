use super::actions::Action;
use super::rules::Rule;

pub struct Known {
    pub name: &'static str,
    pub explains: fn(&Rule, &[Action]) -> bool,
}

fn has(actions: &[Action], name: &str) -> bool {
    actions.iter().any(|action| action.name() == name)
}

pub const KNOWN: &[Known] = &[
    Known { name: "restore", explains: |_, a| has(a, "Restore") && has(a, "BackUp") },
    Known {
        name: "outage",
        explains: |r, a| matches!(r, Rule::GoodVersionFailed(_)) && has(a, "StopApiServer"),
    },
    Known {
        name: "image",
        explains: |r, a| matches!(r, Rule::GoodVersionFailed(_)) && has(a, "StopImageRegistry"),
    },
    Known {
        name: "restarts",
        explains: |r, a| matches!(r, Rule::BadVersionStays(_)) && has(a, "CrashLoop"),
    },
    Known {
        name: "copy",
        explains: |r, _| matches!(r, Rule::ForeignObjectDeleted(id) if id.name == "copy"),
    },
    Known {
        name: "settings",
        explains: |r, _| matches!(r, Rule::ValueLost{object, ..} if object.name == "settings"),
    },
    Known {
        name: "secret",
        explains: |r, _| matches!(r, Rule::ValueLost{object, ..} if object.kind == "Secret"),
    },
    Known {
        name: "custom",
        explains: |r, _| matches!(r, Rule::ValueLost{field, ..} if field == "/spec/custom"),
    },
    Known {
        name: "extra",
        explains: |r, _| matches!(r, Rule::ValueLost{field, ..} if field == "/spec/extra"),
    },
    Known {
        name: "fresh",
        explains: |r, _| matches!(r, Rule::ValueLost{field, was_fresh: true, ..} if field == "/spec/old"),
    },
    Known {
        name: "damaged",
        explains: |r, a| matches!(r, Rule::ValueLost { .. }) && has(a, "DamageRecord"),
    },
    Known {
        name: "withdrawn",
        explains: |r, _| {
            matches!(r, Rule::RejectedBundleRan { by_own_plan: true, was_withdrawn: true, .. })
        },
    },
    Known {
        name: "rejected other",
        explains: |r, _| matches!(r, Rule::RejectedBundleRan { by_own_plan: false, .. }),
    },
    Known {
        name: "unapproved other",
        explains: |r, _| matches!(r, Rule::UnapprovedBundleRan { by_own_plan: false, .. }),
    },
];
