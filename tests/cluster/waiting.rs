//! A Subscription says what it lacks, and goes on unaided once that is there.

use crate::support::*;

#[test]
#[ignore = "needs a cluster"]
fn a_missing_config_map_is_named_with_the_variables_that_are_wanted() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0").container(json!({
        "args": ["--region", "$(REGION)", "--log-level=$(LOG_LEVEL)"],
        "envFrom": [{"configMapRef": {"name": "user-config", "optional": false}}],
    }));
    t.offer(&[&app]);

    t.subscribe(&app, json!({}));
    assert!(!t.reports(&app, &["user-config", "REGION", "LOG_LEVEL"]).is("Ready"));

    t.config_map("user-config", json!({"REGION": "north", "LOG_LEVEL": "info"}));
    t.installed(&app);
}

#[test]
#[ignore = "needs a cluster"]
fn a_missing_optional_config_map_or_secret_blocks_nothing() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0").container(json!({"envFrom": [
        {"configMapRef": {"name": "user-config", "optional": true}},
        {"secretRef": {"name": "user-secrets", "optional": true}},
    ]}));

    assert!(t.install(&app).ready());
}
