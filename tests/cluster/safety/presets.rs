//! A config that many Subscriptions share.

use super::*;

fn preset(t: &Test, config: Value) {
    t.config_map("shared", json!({"config": config.to_string()}));
}

#[test]
#[ignore = "needs a cluster"]
fn a_preset_lies_beneath_the_subscriptions_own_config_and_its_faults_are_named() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0");
    let variable = |name: &str, value: &str| json!({"name": name, "value": value});
    t.offer(&[&app]);

    t.subscribe(&app, json!({"preset": "shared", "config": {"env": [variable("LEVEL", "own")]}}));
    t.shows(&app, "Ready", "PresetNotFound");
    preset(&t, json!({"patches": [{"contaner": "operator"}]}));
    assert!(t.shows(&app, "Ready", "PresetInvalid").says(&["config.patches[0].contaner"]));
    preset(&t, json!({"env": [variable("LEVEL", "shared"), variable("NAME", "${package}")]}));

    t.installed(&app);
    let deployment = t.get(DEPLOYMENT, &app.package);
    assert_eq!(
        deployment.container()["env"].items()[..2],
        [variable("LEVEL", "own"), variable("NAME", &app.package)]
    );
}

#[test]
#[ignore = "needs a cluster"]
fn a_changed_preset_rolls_one_operator_at_a_time_and_stops_at_the_first_failure() {
    let t = Test::new();
    let apps = Vec::from_iter((0..20).map(|index| t.bundle(&format!("app{index}"), "1.0.0")));
    let reading = |name: &str| json!({"envFrom": [{"configMapRef": {"name": name}}]});
    let reads = |deployment: &Value, name: &str| {
        deployment.container()["envFrom"][0]["configMapRef"]["name"] == name
    };
    let all =
        |holds: &dyn Fn(&Value) -> bool| t.list(SUBSCRIPTION).iter().filter(|it| holds(it)).count();
    preset(&t, json!({}));
    t.offer(&Vec::from_iter(&apps));
    for app in &apps {
        t.subscribe(app, json!({"preset": "shared"}));
        t.installed(app);
    }
    let deployments = t.record(DEPLOYMENT);

    let mut broken = Vec::new();
    for bad in ["misspelt", "still-misspelt"] {
        preset(&t, reading(bad));
        broken.push(t.find(DEPLOYMENT, |it| reads(it, bad)).name().to_owned());
        until("the others to wait", || {
            all(&|it| it.condition("Ready")["reason"] == "PresetRollingOut") == 19
        });
        assert_eq!(
            t.list(DEPLOYMENT).iter().filter(|it| it.container()["envFrom"].exists()).count(),
            1
        );
    }
    assert_eq!(broken[0], broken[1]);
    let first = t.wait(SUBSCRIPTION, &broken[0], |it| it.says(&["still-misspelt"]));
    assert_eq!(history(&first), ["Installed 1.0.0", "Reconfigured 1.0.0", "Reconfigured 1.0.0"]);
    assert_mentions(first["status"]["history"][1]["message"].text(), &["Preset shared"]);

    t.config_map("right", json!({}));
    preset(&t, reading("right"));
    for done in 1..=20 {
        until("the next to take it up", || all(&|it| it.ready() && history(it).len() > 1) >= done);
    }
    let turn = |app: &Bundle| {
        let has_it = |it: &Value| it.name() == app.package && reads(it, "right");
        let healthy = deployments.first(|it| has_it(it) && it.runs(app));
        [deployments.first(has_it).revision(), healthy.revision()]
    };
    let mut turns = Vec::from_iter(apps.iter().map(turn));
    turns.sort();
    assert!(turns.concat().is_sorted(), "{turns:?}");
}
