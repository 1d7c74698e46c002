//! The rough moments of deciding on a plan.

use super::*;

#[test]
#[ignore = "needs a cluster"]
fn a_typed_reason_outlasts_a_refresh_and_a_second_click_finds_the_plan_approved() {
    let t = Test::new();
    let widget = t.crd("Widget").field("colour", "string");
    let arguments = |last: &str| {
        let same = (0..30).map(|number| format!("--setting-{number}=on"));
        json!({"args": Vec::from_iter(same.chain([last.into()]))})
    };
    let v1 = t.bundle("app", "1.0.0").owns(widget.clone()).container(arguments("--slow"));
    let v2 = v1.next("1.1.0").owns(t.crd("Widget")).container(arguments("--fast"));
    t.install(&v1);
    let names = ["first", "second", "third", "fourth", "fifth"];
    names.iter().for_each(|name| drop(t.apply(widget.object(name, json!({"colour": "red"})))));
    t.amend(&v1, json!({"installPlanApproval": "Manual"}));
    t.offer(&[&v1, &v2]);
    let plan = t.plan(&v2, "RequiresApproval");
    let (ui, browser) = (Ui::start(&t), Browser::start());
    browser.open(&ui.link());
    browser.activate("Review");

    browser.shows("#hazards", &names);
    browser.shows("#diff", &["--slow", "--fast"]);
    let phone = json!({"width": 390, "height": 700, "deviceScaleFactor": 1, "mobile": false});
    browser.emulate("setDeviceMetricsOverride", phone);
    assert!(browser.each("#approve", "getBoundingClientRect().bottom")[0].as_f64() < Some(700.0));

    browser.evaluate("document.getElementById('reason').focus()");
    browser.press("Not ye");
    let second_visitor = Ui::start(&t);
    let visitor = second_visitor.enter();
    for _ in 0..2 {
        visitor.post(&plan_page(&t, &plan), &approval(&plan)).is(303, &[]);
    }
    t.amend(&v1, json!({"suspend": true}));
    browser.shows("#state", &["Approved by", "Suspended"]);
    assert_eq!(browser.each("#approve", "id"), json!([]));
    assert_eq!(browser.each("#reason", "value"), json!(["Not ye"]));
}

#[test]
#[ignore = "needs a cluster"]
fn a_banner_says_when_the_controller_is_not_reporting() {
    let t = Test::private(&[]);
    let app = t.bundle("app", "1.0.0");
    t.install(&app);
    let (ui, browser) = (Ui::start(&t), Browser::start());
    browser.open(&ui.link());
    browser.shows("#operators", &["Healthy"]);
    assert_eq!(browser.each(".notice", "textContent"), json!([]));

    t.cluster.stop_controller("TERM");
    t.crash_pods(&[&app]);

    browser.shows("#operators .notice", &["not reporting"]);
}
