//! The example rulebook, in the real `ansible-rulebook`.

use super::*;

#[test]
#[ignore = "needs a cluster and ansible-rulebook"]
fn the_rulebook_acts_once_on_each_signed_event_and_on_no_other() {
    let (t, folder) = (Test::new(), Folder::new());
    let reserved = Port::reserve();
    let port = reserved.number;
    let variables = json!({"listen_host": "127.0.0.1", "listen_port": port});
    let mut command = Command::new("ansible-rulebook");
    command.arg("--rulebook").arg(project("examples/events/rulebook.yaml"));
    command.arg("--vars").arg(folder.write("variables.yaml", variables.to_string()));
    command.args(["--env-vars", "KEELSON_HMAC_KEY"]).env("KEELSON_HMAC_KEY", KEY);
    let rulebook =
        Running::start(command.env("PYTHONUNBUFFERED", "1").env("TMPDIR", folder.path("")));
    let post = |key: &str, flags: &str| {
        let mut command = events(&t, &format!("--post http://127.0.0.1:{port}/ {flags}"));
        command.env("KEELSON_HMAC_KEY", key);
        command
    };
    let (app, unknown) = (t.bundle("app", "1.0.0"), t.bundle("unknown", "1.0.0"));
    t.offer(&[&app]);
    t.subscribe(&app, json!({"installPlanApproval": "Manual"}));
    let plan = t.plan(&app, "RequiresApproval");
    let review = format!("Review {}: keelson diff -n {} {}", app.package, t.name, plan.name());
    until("the rulebook to listen", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());

    Running::start(&mut post("another key", "--source forged")).says("401 Unauthorized");
    post(KEY, "--once").run();
    let _stream = Running::watching(&mut post(KEY, ""));
    t.approve(&app);
    t.subscribe(&unknown, json!({}));

    rulebook.says(&format!("Look at {}: ConstraintsNotSatisfiable", unknown.package));
    let said = rulebook.says(&format!("Now running {} 1.0.0", app.package));
    assert_eq!(said.matches(&review).count(), 1, "{said}");
}
