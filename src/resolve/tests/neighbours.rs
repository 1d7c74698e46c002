//! How other installed operators bear on a request, here and in other namespaces.

use super::*;

fn elsewhere<'a>(catalog: &'a Catalog, bundle: &str) -> Installed<'a> {
    Installed { namespace: "other", ..subscribed(catalog, bundle) }
}

#[test]
fn others_move_only_if_the_request_cannot_move_without_them() {
    let catalog = catalog(&[
        "app 1.0.0; needs db",
        "app 1.1.0; needs db",
        "app 2.0.0; needs db 2.x; skipRange <2.0.0",
        "db 1.0.0",
        "db 2.0.0",
        "unrelated 1.0.0",
        "unrelated 2.0.0",
    ]);
    let from = |app| given(&catalog, &[app, "db 1.0.0", "unrelated 1.0.0"], "app");
    assert_eq!(steps(&from("app 1.0.0")), ["app 1.1.0"]);
    assert!(resolve(&from("app 1.0.0")).unwrap().outlooks[0].held.is_none());
    assert_eq!(steps(&from("app 1.1.0")), ["db 2.0.0", "app 2.0.0"]);
    assert_eq!(resolve(&from("app 1.1.0")).unwrap().steps[0].replaces, Some("db.v1.0.0"));

    for subscription in [None, Some(request("db@1.x"))] {
        let mut fixed = from("app 1.1.0");
        fixed.installed[1].subscription = subscription;
        assert_eq!(steps(&fixed), NOTHING);
        assert!(held(&fixed).1.contains("but db 1.0.0 is installed"));
    }
}

#[test]
fn an_upgrade_that_would_break_a_dependant_is_held() {
    let catalog = catalog(&["app 1.0.0; uses Db", "db 1.0.0; owns Db", "db 2.0.0; owns Db/v2"]);
    let problem = given(&catalog, &["app 1.0.0", "db 1.0.0"], "db");
    assert_eq!(steps(&problem), NOTHING);
    let message = "db 2.0.0 cannot be installed: app 1.0.0 (installed) requires API \
                   Db.v1.example.com. Upgrade or uninstall app first.";
    assert_eq!(held(&problem), (HeldReason::Conflict, message.to_owned()));
}

#[test]
fn a_provider_and_its_dependant_move_in_lockstep() {
    let catalog =
        catalog(&["app 1.0.0; needs db 1.x", "app 2.0.0; needs db 2.x", "db 1.0.0", "db 2.0.0"]);
    for asked in ["app", "db"] {
        let problem = given(&catalog, &["app 1.0.0", "db 1.0.0"], asked);
        assert_eq!(steps(&problem), ["db 2.0.0", "app 2.0.0"]);
    }
}

#[test]
fn what_is_broken_already_blocks_nobody_else() {
    let catalog = catalog(&[
        "app 1.0.0; needs db",
        "app 2.0.0; needs db; needs twin-a",
        "db 1.0.0; needs absent",
        "needy 1.0.0; needs app; needs absent",
        "picky 1.0.0; needs app 9.x",
        "twin-a 1.0.0; owns Twin",
        "twin-b 1.0.0; owns Twin",
    ]);
    let mut unreadable = installed(&catalog, "picky 1.0.0").entry.clone();
    unreadable.package = "unreadable".into();
    unreadable.requires = vec![crate::content::catalog::Requirement::Package {
        name: "app".to_owned(),
        range: "<v1".to_owned(),
    }];
    let running =
        ["app 1.0.0", "db 1.0.0", "needy 1.0.0", "picky 1.0.0", "twin-a 1.0.0", "twin-b 1.0.0"];
    let mut problem = given(&catalog, &running, "app");
    problem.installed[1].subscription.as_mut().unwrap().source = 7;
    problem.installed[2].subscription = Some(request("needy/gone"));
    problem.installed.push(Installed { entry: &unreadable, ..installed(&catalog, "picky 1.0.0") });
    assert_eq!(steps(&problem), ["app 2.0.0"]);
}

#[test]
fn a_provider_in_another_namespace_serves_if_its_group_covers_ours() {
    let catalog = catalog(&[
        "app 1.0.0; needs certs",
        "certs 1.0.0; owns Issuer",
        "certs 2.0.0; owns Issuer",
    ]);
    let mut problem = problem(&catalog, &["app"]);
    problem.installed.push(elsewhere(&catalog, "certs 1.0.0"));
    assert_eq!(steps(&problem), ["app 1.0.0"]);
    assert!(
        resolve(&problem).unwrap().notes[0].ends_with("met by certs 1.0.0 in namespace other.")
    );

    problem.installed[0].serves = false;
    assert_eq!(
        refusal(&problem)[2],
        "- certs 2.0.0 and certs 1.0.0 (installed in other) both own CRD issuers.example.com"
    );
    problem.installed[0].overlaps = false;
    assert_eq!(steps(&problem), ["certs 2.0.0", "app 1.0.0"]);
}

#[test]
fn a_dependant_in_another_namespace_holds_its_provider_back() {
    let catalog =
        catalog(&["app 1.0.0; needs certs 1.x", "app 2.0.0", "certs 1.0.0", "certs 2.0.0"]);
    let mut problem = given(&catalog, &["certs 1.0.0"], "certs");
    problem.installed.push(elsewhere(&catalog, "app 1.0.0"));
    assert_eq!(steps(&problem), NOTHING);
    assert!(held(&problem).1.contains("app 1.0.0 (installed in other) requires package certs 1.x"));

    problem.installed[1].relies = false;
    assert_eq!(steps(&problem), ["certs 2.0.0"]);
    problem.installed[1].relies = true;
    problem.installed.push(elsewhere(&catalog, "certs 1.0.0"));
    assert_eq!(steps(&problem), ["certs 2.0.0"], "it has a provider of its own");
}
