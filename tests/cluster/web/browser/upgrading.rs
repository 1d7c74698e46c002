//! An admin's way through the page, with the keyboard alone.

use super::*;

#[test]
#[ignore = "needs a cluster"]
fn an_admin_finds_a_package_reads_its_plan_approves_it_and_sees_the_upgrade_finish() {
    let t = Test::new();
    let widget = t.crd("Widget").field("colour", "string");
    let base = t.bundle("base", "2.0.0").owns(t.crd("Socket"));
    let v1 = t.bundle("lamp", "1.0.0").owns(widget.clone()).requires(&t.crd("Socket"));
    let v1 = v1.spec(json!({"displayName": "Lamp", "keywords": ["lighting"]}));
    let secrets = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]});
    let v2 = v1.next("1.1.0").owns(t.crd("Widget")).permits_everywhere(secrets);
    t.offer(&[&base, &v1]);
    t.subscribe(&v1, json!({}));
    t.installed(&v1);
    t.apply(widget.object("a", json!({"colour": "red"})));
    t.amend(&v1, json!({"installPlanApproval": "Manual"}));
    t.offer(&[&base, &v1, &v2]);
    let plan = t.plan(&v2, "RequiresApproval");
    t.wait(PACKAGE_MANIFEST, &v2.package, |it| it.to_string().contains(&v2.name));
    let (ui, browser) = (Ui::start(&t), Browser::start());
    browser.open(&ui.link());
    browser.shows("#operators", &["Lamp", "1.1.0 available", "Review"]);

    browser.activate("Hub");
    browser.shows("h1", &["Hub"]);
    browser.press(&format!("/lighting {}", t.id));
    until("one result", || browser.each(".packages a", "textContent") == json!(["Lamp"]));
    browser.activate("Lamp");
    let command = format!("keelson status {} -n {}", v1.package, t.name);
    browser.shows("main", &[&command, "Widget", "Socket"]);
    let versions = json!(["1.1.0, head", "1.0.0, installed, upgrades to 1.1.0"]);
    assert_eq!(browser.each("#upgrades title", "textContent"), versions);
    assert_eq!(browser.each("#upgrades .arrow", "localName"), json!(["path"]));
    assert_fits_a_phone(&browser);

    browser.activate("Plans");
    browser.shows("#plans", &["Needs approval", "Hazards: 1"]);
    browser.activate(&format!("Upgrade {} 1.0.0 → 1.1.0", v1.package));
    let hazard = format!("data-loss:{}@1.1.0", widget.name());
    browser.shows("#hazards", &["Holds the plan", &hazard]);
    browser.shows("#permissions", &["gains", "list on secrets"]);
    browser.shows("#crds", &[widget.name(), "colour"]);
    browser.shows("#diff", &[&v1.images()[0], &v2.images()[0]]);
    let order = ["Hazards", "Permissions", "CRD changes", "Object changes", "Object diff"];
    assert_eq!(browser.each(".columns > div h2", "textContent"), json!(order));
    assert_fits_a_phone(&browser);

    t.hold_pods(&[&v2]);
    browser.activate("Approve");
    browser.shows("#state", &["Held", "Approved by"]);
    assert_eq!(t.get(PLAN, plan.name())["spec"]["approved"], true);
    browser.tab_to("See the operator");
    t.amend(&v2, json!({"upgrade": {"acceptHazards": [hazard]}}));
    browser.shows("#state", &["Installing"]);
    t.hold_pods(&[]);
    browser.shows("#state", &["Complete"]);
    t.installed(&v2);

    // The focus has outlasted the updates.
    browser.press(ENTER);
    browser.shows("#state", &["From catalog to pod", "Upgraded to 1.1.0"]);
    browser.activate("Dependencies");
    browser.shows("tbody", &[&format!("{} 1.1.0", v2.package), "API Socket", &base.package]);
    assert_eq!(
        browser.each("svg .api text:not(.remark)", "textContent"),
        json!(["Socket", "Widget"])
    );
    assert_eq!(browser.each("svg .requires", "localName"), json!(["path"]));
    assert_fits_a_phone(&browser);

    browser.activate("Installed");
    browser.shows(".totals", &["Healthy2", "Failing0"]);
    t.crash_pods(&[&v2]);
    browser.shows("tbody tr", &["Lamp", "Failing"]);
    assert_fits_a_phone(&browser);
    assert_ne!(background(&browser, "light"), background(&browser, "dark"));
    assert_eq!(browser.complaints(), json!([]));

    drop(ui);
    browser.shows("#stale", &["out of date", "does not answer"]);
}

#[track_caller]
pub fn assert_fits_a_phone(browser: &Browser) {
    let phone = json!({"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false});
    browser.emulate("setDeviceMetricsOverride", phone);
    assert_eq!(browser.each("html", "scrollWidth"), browser.each("html", "clientWidth"));
    browser.emulate("clearDeviceMetricsOverride", json!({}));
}

fn background(browser: &Browser, theme: &str) -> Value {
    let wish = json!({"name": "prefers-color-scheme", "value": theme});
    browser.emulate("setEmulatedMedia", json!({"features": [wish]}));
    browser.evaluate("getComputedStyle(document.body).backgroundColor")
}
