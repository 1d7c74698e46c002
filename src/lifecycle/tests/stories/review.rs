//! `keelson plan`, which takes the controller's own decisions and writes nothing.

use super::*;

stories! {
    a_review_foretells_the_path_that_the_controller_then_takes,
    a_review_lists_a_hazard_and_goes_on_past_it,
    a_version_that_an_earlier_hop_migrates_from_is_dropped_with_no_hazard,
}

fn path(t: &mut Story, manifest: &Value) -> Vec<String> {
    let writes = t.world.writes.len();
    let reviews = t.review(vec![manifest.clone()]);
    t.rest();
    assert_eq!((reviews.len(), &reviews[0].problem, t.world.writes.len()), (1, &None, writes));
    reviews[0].path.iter().map(|step| step.csv.clone()).collect()
}

fn a_review_foretells_the_path_that_the_controller_then_takes(t: &mut Story) {
    let (lib, (v1, v2)) = (Bundle::new("lib", "1.0.0"), two_versions());
    let v2 = v2.depends_on(&lib, ">=1.0.0");
    let v3 = v2.next("1.2.0");
    let manifest = subscription(HERE, "app", json!({"startingCSV": v1.name}));
    t.offer(&[&lib, &v1, &v2, &v3]);

    assert_eq!(path(t, &manifest), ["app.v1.0.0", "lib.v1.0.0", "app.v1.1.0", "app.v1.2.0"]);

    t.apply(manifest.clone());
    assert_eq!(t.history(&v1), ["Installed 1.0.0", "Upgraded 1.1.0", "Upgraded 1.2.0"]);
    assert_eq!(path(t, &manifest), [""; 0]);
}

fn a_review_lists_a_hazard_and_goes_on_past_it(t: &mut Story) {
    let v1 = app().owns(crd("Widget").field("colour", "string"));
    let v2 = v1.next("1.1.0").owns(crd("Widget"));
    behind(t, &[&v1, &v2, &v2.next("1.2.0")]);
    t.apply(crd("Widget").object("a", json!({"colour": "red"})));

    let review = t.review(vec![subscription(HERE, "app", json!({}))]).remove(0);

    let hazards = Vec::from_iter(review.hazards.iter().map(|hazard| hazard.id.to_string()));
    assert_eq!(hazards, ["data-loss:widgets.example.com@1.1.0"]);
    assert_eq!(review.path.len(), 2);
    assert_eq!(review.changes[0], "upgrade app 1.0.0 → 1.2.0");
}

fn a_version_that_an_earlier_hop_migrates_from_is_dropped_with_no_hazard(t: &mut Story) {
    let widgets = |versions| crd("Widget").versions(versions);
    let v1 = app().owns(widgets(&["v1"]));
    let v2 = v1.next("1.1.0").owns(widgets(&["v1", "v2"]));
    let v3 = v2.next("1.2.0").owns(widgets(&["v2"]));
    behind(t, &[&v1, &v2, &v3]);
    t.apply(widgets(&["v1"]).object("a", json!({})));

    let review = t.review(vec![subscription(HERE, "app", json!({}))]).remove(0);

    assert_eq!((review.hazards, review.path.len()), (Vec::new(), 2));
    t.amend(&v1, json!({"version": null, "installPlanApproval": null}));
    t.wait(300);
    t.installed(&v3);
}
