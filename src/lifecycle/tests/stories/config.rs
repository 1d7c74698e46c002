//! A Subscription's config, and presets that many share.

use super::*;

stories! {
    a_preset_lies_beneath_the_subscriptions_own_config_and_its_faults_are_named,
    a_changed_preset_rolls_one_operator_at_a_time_and_stops_at_the_first_failure,
    a_first_install_waits_for_its_config_without_running_out_of_time,
    a_config_that_takes_away_what_the_pods_need_is_held,
}

fn preset(t: &mut Story, config: Value) {
    t.config_map("shared", json!({"config": config.to_string()}));
}

fn reading(name: &str) -> Value {
    json!({"envFrom": [{"configMapRef": {"name": name}}]})
}

fn a_preset_lies_beneath_the_subscriptions_own_config_and_its_faults_are_named(t: &mut Story) {
    let variable = |name: &str, value: &str| json!({"name": name, "value": value});
    t.offer(&[&app()]);

    t.subscribe(&app(), json!({"preset": "shared", "config": {"env": [variable("LEVEL", "own")]}}));
    t.shows(&app(), "Ready", Reason::PresetNotFound);
    preset(t, json!({"patches": [{"contaner": "operator"}]}));
    assert!(t.shows(&app(), "Ready", Reason::PresetInvalid).says(&["config.patches[0].contaner"]));
    preset(t, json!({"env": [variable("LEVEL", "shared"), variable("NAME", "${package}")]}));

    t.installed(&app());
    let env = &t.get(DEPLOYMENT, "app").container()["env"].clone();
    assert_eq!(env.items()[..2], [variable("LEVEL", "own"), variable("NAME", "app")]);
}

fn a_changed_preset_rolls_one_operator_at_a_time_and_stops_at_the_first_failure(t: &mut Story) {
    let apps = Vec::from_iter((0..5).map(|index| Bundle::new(&format!("app{index}"), "1.0.0")));
    let readers = |t: &Story, name: &str| {
        let all = t.list(DEPLOYMENT).into_iter();
        Vec::from_iter(
            all.filter(|it| it.container()["envFrom"][0]["configMapRef"]["name"] == name),
        )
    };
    preset(t, json!({}));
    t.offer(&Vec::from_iter(&apps));
    apps.iter().for_each(|app| t.subscribe(app, json!({"preset": "shared"})));

    let broken = ["misspelt", "still-misspelt"].map(|bad| {
        preset(t, reading(bad));
        let waiting = t.list(SUBSCRIPTION).into_iter();
        let waiting =
            waiting.filter(|it| it.condition("Ready")["reason"] == Reason::PresetRollingOut.name());
        assert_eq!((readers(t, bad).len(), waiting.count()), (1, 4));
        Bundle::new(readers(t, bad)[0].name(), "1.0.0")
    });
    assert_eq!(broken[0].package, broken[1].package);
    assert_eq!(
        t.history(&broken[0]),
        ["Installed 1.0.0", "Reconfigured 1.0.0", "Reconfigured 1.0.0"]
    );

    t.config_map("right", json!({}));
    let mended = object(
        CONFIG_MAP,
        HERE,
        "shared",
        json!({"data": {"config": reading("right").to_string()}}),
    );
    t.world.put(&mended).expect("it is valid");
    for _ in 0..20 {
        t.wait(1);
        assert!(readers(t, "right").iter().filter(|it| it["status"]["replicas"] != 1).count() <= 1);
    }
    assert_eq!(readers(t, "right").len(), 5);
    apps.iter().for_each(|app| drop(t.installed(app)));
}

fn a_first_install_waits_for_its_config_without_running_out_of_time(t: &mut Story) {
    let needy = app().container(reading("settings"));
    t.offer(&[&needy]);
    t.subscribe(&needy, json!({}));

    t.wait(1000);

    t.shows(&needy, "Ready", Reason::ConfigMissing);
    assert!(t.world.seen.edges.iter().all(|edge| edge[2] != "Stalled"));
    t.config_map("settings", json!({}));
    t.installed(&needy);
}

fn a_config_that_takes_away_what_the_pods_need_is_held(t: &mut Story) {
    let needy = app().container(reading("settings"));
    t.offer(&[&needy]);
    t.subscribe(&needy, json!({"config": {"configMaps": [{"data": {"REGION": "north"}}]}}));

    t.amend(&needy, json!({"config": null}));

    t.shows(&needy, "Ready", Reason::ConfigHeld);
    assert!(t.get(CONFIG_MAP, "settings").exists());
    t.amend(&needy, upgrade(json!({"acceptHazards": ["missing-config:configmap/settings@1.0.0"]})));
    assert!(!t.get(CONFIG_MAP, "settings").exists());
}
