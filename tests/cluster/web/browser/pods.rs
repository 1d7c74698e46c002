//! The page and `keelson logs`, with an operator that really runs.

use super::*;

#[test]
#[ignore = "needs real pods"]
fn an_approval_is_followed_to_a_pod_that_fails_and_to_its_log() {
    let t = Test::with_pods();
    let sample = Bundle::sample("phrasebook", "1.0.0").csv();
    let sample = sample["spec"]["install"]["spec"]["deployments"][0].container();
    let app = t.bundle("app", "1.0.0").container(json!({
        "image": sample["image"],
        "args": ["no-such-role"],
        "readinessProbe": sample["readinessProbe"],
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }));
    waiting_install(&t, &app);
    t.wait(SUBSCRIPTION, &app.package, |it| it.is("InstallPlanPending"));
    let (ui, browser) = (Ui::start(&t), Browser::start());
    browser.open(&ui.link());
    browser.activate("Review");

    browser.shows("#state", &["Needs approval"]);
    browser.activate("Approve");
    browser.shows("#state", &["Installing"]);
    browser.activate("See the operator");

    browser.shows(".chain", &["Broken", "exits with code 2"]);
    let logs = |words: &[&str]| t.cluster.keelson().arg("logs").args(words).attempt();
    let said = eventually("its log", || logs(&[&app.package, "-n", &t.name, "--follow"]));
    assert_mentions(&said, &["no-such-role"]);
    assert_eq!(logs(&["--controller", "--tail", "1"]).expect("it runs").lines().count(), 1);
    let folder = tempfile::tempdir().expect("there is room");
    t.cluster.keelson().args(["support", "-n", &t.name]).current_dir(&folder).run();
    let names = std::process::Command::new("sh").current_dir(&folder).run_with("tar -tzf *.tar.gz");
    assert_mentions(&names, &[".log", "status.json", "global-catalogsources.json"]);
}
