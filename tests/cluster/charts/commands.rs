//! The admin's commands, for charts.

use super::*;

#[test]
#[ignore = "needs a cluster"]
fn a_chart_is_found_shown_planned_and_installed_with_values() {
    let t = Test::new();
    let app = chart(&t, "1.0.0", &[]);
    t.offer_charts(&[&app]);
    t.wait(PACKAGE_MANIFEST, &app.name, Object::exists);
    let file = tempfile::NamedTempFile::new().expect("a temporary file can be made");
    std::fs::write(&file, "greeting: ahoy\nreplicas: 3\n").expect("it is writable");

    assert_mentions(&admin(&t, &format!("search {}", app.name)).run(), &[&app.name, "1.0.0"]);
    assert_eq!(admin(&t, &format!("show {} --values", app.name)).run(), VALUES);
    admin(&t, &format!("install {} --set replicas=2", app.name))
        .arg("--values")
        .arg(file.path())
        .run();

    assert_eq!(t.get(DEPLOYMENT, &app.name)["spec"]["replicas"], 2);
    assert_eq!(arguments(&t, &app)[0], "ahoy");
    let data = |verb: &str| -> Value {
        let text = admin(&t, &format!("{verb} -o json")).run();
        serde_json::from_str(&text).expect("it is JSON")
    };
    let links = data(&format!("status {}", app.name))["links"].take();
    let is_pod = |link: &&Value| link["stage"] == "Pod" && link["state"] == "Ok";
    assert_eq!(links.items().iter().filter(is_pod).count(), 2, "{links}");
    assert_eq!(data("usage")["items"][0]["pods"], 2);
    let edited = t.chart_subscription(&app, values(json!({"greeting": "howdy", "replicas": 2})));
    let plan = admin(&t, "plan -f -").run_with(&edited.to_string());
    assert_mentions(&plan, &["with other values", "howdy"]);
    assert_eq!(arguments(&t, &app)[0], "ahoy");
}

#[test]
#[ignore = "needs a cluster"]
fn a_preset_gives_values_and_one_that_fills_nothing_is_reported() {
    let t = Test::new();
    let app = chart(&t, "1.0.0", &[]);
    t.config_map(
        "shared",
        json!({"config": "values: {greeting: '${package}'}\nconfigMaps: [{data: {A: b}}]"}),
    );

    install(&t, &app, json!({"preset": "shared"}));

    assert_eq!(arguments(&t, &app)[0], app.name);
    t.wait(SUBSCRIPTION, &app.name, |it| it.is("Warning") && it.says(&["configMaps"]));
}
