//! Finding a package, and running the command that its page shows.

use super::*;

/// Opens the package's page from the hub, as the reader would.
fn open(browser: &Browser, root: &str, package: &str, card: usize) {
    browser.open(&format!("{root}hub?q={package}"));
    let address = browser.each(".packages a", "href")[card].text().to_owned();
    browser.open(&address);
}

fn entered(ui: &Ui) -> (Browser, String) {
    let browser = Browser::start();
    browser.open(&ui.link());
    browser.shows("h1", &["Installed operators"]);
    let root = browser.evaluate("location.href").text().to_owned();
    (browser, root)
}

/// Runs the very command on the page, with `more` after it.
fn run(t: &Test, browser: &Browser, more: &str) -> Result<String, String> {
    let command = browser.each("#install code", "textContent")[0].text().to_owned();
    let line =
        format!("keelson() {{ \"$KEELSON\" --plain-http 127.0.0.1 \"$@\"; }}; {command} {more}");
    t.cluster.command("bash").env("KEELSON", env!("CARGO_BIN_EXE_keelson")).attempt_with(&line)
}

#[test]
#[ignore = "needs a cluster"]
fn the_command_on_a_page_names_what_is_needed_and_fits_the_reader() {
    let t = Test::bare(Cluster::shared());
    let settings = json!({"envFrom": [{"configMapRef": {"name": "settings"}}]});
    let app = t.bundle("app", "1.0.0").container(settings).install_modes(&["SingleNamespace"]);
    t.offer(&[&app]);
    t.wait(PACKAGE_MANIFEST, &app.package, Value::exists);
    let context = t.cluster.command("kubectl").args(["config", "current-context"]).run();
    let ui = Ui::of(t.cluster.keelson().args(["ui", "-n", &t.name, "--context", context.trim()]));
    let (browser, root) = entered(&ui);

    open(&browser, &root, &app.package, 0);
    browser
        .shows("#install", &["ConfigMap settings", "--preset", "--context", "--target-namespace"]);
    let refusal = run(&t, &browser, "--timeout 1h").unwrap_err();
    assert_mentions(&refusal, &["which it does not bring", "waits for you"]);
    t.config_map("shared", json!({"config": "configMaps: [{data: {A: b}}]"}));
    run(&t, &browser, "--preset shared").unwrap();

    t.installed(&app);
    open(&browser, &root, &app.package, 0);
    browser.shows("#install", &["Installed", "keelson status"]);
    run(&t, &browser, "").unwrap();

    t.amend(&app, json!({"installPlanApproval": "Manual"}));
    let next = app.next("1.1.0");
    t.offer(&[&app, &next]);
    t.plan(&next, "RequiresApproval");
    browser.open(&format!("{root}operator?namespace={}&name={}", t.name, app.package));
    browser.shows(".chain .command", &["keelson approve", "--context"]);
}

#[test]
#[ignore = "needs a cluster"]
fn the_command_on_a_page_needs_no_more_than_a_tenants_rights() {
    let t = Test::new();
    let app = t.bundle("app", "1.0.0");
    t.offer(&[&app]);
    t.wait(PACKAGE_MANIFEST, &app.package, Value::exists);
    let groups = ["operators.coreos.com", "packages.operators.coreos.com"];
    let tenant = t.user(
        "tenant",
        json!([
            {"apiGroups": groups, "resources": ["subscriptions"], "verbs": ["create", "patch"]},
            {"apiGroups": groups, "resources": ["*"], "verbs": ["get", "list", "watch"]},
        ]),
    );
    let ui = Ui::of(t.cluster.keelson().arg("ui").arg("--kubeconfig").arg(tenant.kubeconfig()));
    let (browser, root) = entered(&ui);

    open(&browser, &root, &app.package, 0);
    browser.shows("#install", &[&format!("-n {}", t.name), "--kubeconfig"]);
    run(&t, &browser, "").unwrap();

    assert_eq!(t.installed(&app)["metadata"]["annotations"]["keelson.dev/changed-by"], tenant.name);
}

#[test]
#[ignore = "needs a cluster"]
fn packages_of_one_name_are_told_apart_even_in_catalogs_of_one_name() {
    let t = Test::new();
    let (home, name) = (t.cluster.namespace("olm"), t.unique("twin"));
    let (global, own) = (t.bundle("app", "1.0.0"), t.bundle("app", "2.0.0"));
    home.catalog(&name).offer(&[&global]);
    t.catalog(&name).offer(&[&own]);
    [&home, &t].iter().for_each(|it| drop(it.wait(PACKAGE_MANIFEST, &own.package, Value::exists)));
    let ui = Ui::start(&t);
    let (browser, root) = entered(&ui);

    open(&browser, &root, &own.package, 1);
    browser.shows("main", &["Version2.0.0", "Also offered by", "Preferred"]);
    run(&t, &browser, "").unwrap();

    t.installed(&own);
    browser.open(&format!("{root}hub?q={}", own.package));
    assert_eq!(browser.each(".packages .badge", "textContent"), json!(["Preferred", "Installed"]));
    open(&browser, &root, &own.package, 0);
    browser.shows("#install", &["not from this catalog"]);
    home.delete(CATALOG_SOURCE, &name);
}

#[test]
#[ignore = "needs a cluster"]
fn a_page_says_what_would_be_installed_and_names_what_it_leaves_out() {
    let t = Test::new();
    let broken = json!([{"mediatype": "image/png", "base64data": "AAAA"}]);
    let about = json!({"description": "Long. ".repeat(4000), "icon": broken});
    let first = t.bundle("app", "1.0.0").spec(about).owns(t.crd("Lamp"));
    let first =
        first.edit(|csv| csv["metadata"]["annotations"]["description"] = "A **bold** one".into());
    let mut all = vec![first.channels(&["stable", "a", "b", "c"])];
    for minor in 1..=52 {
        let next = all[minor - 1].next(&format!("1.{minor}.0")).channels(&["stable"]);
        all.push(if minor == 2 {
            next.depends_on(&t.bundle("absent", "1.0.0"), ">=1.0.0")
        } else {
            next
        });
    }
    let (catalog, app) = (t.main_catalog(), &first.package);
    let mut files = catalog.build(&Vec::from_iter(&all));
    let entry = json!({"reference": {"schema": "olm.bundle", "name": all[52].name}, "message": "It flickers."});
    let deprecations = json!({"schema": "olm.deprecations", "package": app, "entries": [entry]});
    files.insert(format!("{app}/deprecations.json"), deprecations.to_string().into());
    let ui = Ui::start(&t);
    let (browser, root) = entered(&ui);
    browser.open(&format!("{root}hub"));
    catalog.push(&files);
    catalog.create(json!({}));
    t.wait(PACKAGE_MANIFEST, app, Value::exists);

    let qualified = t.crd("Lamp").name().replace("lamps", "Lamp");
    eventually("the new package to be found", || {
        browser.open(&format!("{root}hub?q={qualified}"));
        let found = browser.each(".packages p", "textContent");
        (found == json!(["A bold one"])).then_some(()).ok_or(found.to_string())
    });
    open(&browser, &root, app, 0);
    browser.shows("#install", &["This installs 1.1.0", &t.unique("absent")]);
    browser.shows("main", &["It flickers.", "newest 50 of 53", "too long to be listed"]);
    until("initials", || browser.each("img.icon", "naturalWidth")[0] != 0);
    browser.open(browser.each(".chips a", "href")[0].text());
    browser.shows("main", &["The APIs of this channel are not listed"]);
    let shown = t.cluster.keelson().args(["show", app, "-n", &t.name]).run();
    assert_mentions(&shown, &["Obsolete, shown with --full: a, b"]);

    t.patch(
        CATALOG_SOURCE,
        "main",
        json!({"spec": {"image": format!("{}/no/such:image", t.cluster.registry)}}),
    );
    t.wait(CATALOG_SOURCE, "main", |it| it.is("Stale"));
    browser.open(&format!("{root}hub"));
    browser.shows("main", &["Packages may be missing or old", &format!("{}/main", t.name)]);
}

#[test]
#[ignore = "needs a cluster"]
fn every_kind_can_be_found_and_a_requirement_that_is_met_is_no_warning() {
    let t = Test::new();
    let kinds = ["Alpha", "Beta", "Gamma", "Monitor"];
    let app = kinds.iter().fold(t.bundle("app", "1.0.0"), |app, kind| app.owns(t.crd(kind)));
    let unowned = t.crd("Socket");
    t.apply(unowned.0.clone());
    t.wait(CRD, unowned.name(), |it| it.is("Established"));
    t.install(&app.requires(&unowned));
    let ui = Ui::start(&t);
    let (browser, root) = entered(&ui);

    browser.open(&format!("{root}dependencies"));

    browser.shows("#owners tbody tr", &[&app.package, "Alpha, Beta, Gamma, Monitor"]);
    assert_eq!(browser.each(".unmet, .attention", "localName"), json!([]));
    super::upgrading::assert_fits_a_phone(&browser);
    browser.open(&format!("{root}package?namespace=olm&name=no-such"));
    browser.activate("Back to Hub");
    browser.shows("h1", &["Hub"]);
}
