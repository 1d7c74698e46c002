//! A change makes only the installs run that it concerns.

use super::*;

stories! {
    a_label_on_a_namespace_wakes_only_those_whose_targets_it_changes,
    a_publication_wakes_only_the_subscribers_of_its_package,
    an_install_wakes_no_plan_that_waits_for_approval,
}

/// Installs several operators, and gives their bundles.
fn crowd(t: &mut Story, spec: &Value) -> Vec<Bundle> {
    let bundles = Vec::from_iter((0..4).map(|index| Bundle::new(&format!("app{index}"), "1.0.0")));
    t.offer(&Vec::from_iter(&bundles));
    bundles.iter().for_each(|bundle| t.subscribe(bundle, spec.clone()));
    bundles
}

fn passes(t: &mut Story, deed: impl FnOnce(&mut Story)) -> usize {
    let before = t.world.passes;
    deed(t);
    t.world.passes - before
}

fn a_label_on_a_namespace_wakes_only_those_whose_targets_it_changes(t: &mut Story) {
    let label = |namespace: &'static str, key: &'static str| {
        move |t: &mut Story| {
            t.patch(NAMESPACE, namespace, json!({"metadata": {"labels": {key: "a"}}}))
        }
    };
    label(HERE, "team")(t);
    let selector = json!({"targetNamespaces": null, "selector": {"matchLabels": {"team": "a"}}});
    t.patch(OPERATOR_GROUP, "group", json!({"spec": selector}));
    let bundles = crowd(t, &json!({}));

    assert_eq!(passes(t, label(HERE, "colour")), 0);
    assert_eq!(passes(t, |t| t.apply(object(NAMESPACE, "", "other", json!({})))), 0);
    assert!(passes(t, label("other", "team")) >= bundles.len());
    assert!(t.get(CSV, &format!("other/{}", bundles[0].name)).exists());
}

fn a_publication_wakes_only_the_subscribers_of_its_package(t: &mut Story) {
    let mut bundles = crowd(t, &json!({}));
    bundles.push(Bundle::new("unrelated", "1.0.0"));

    assert_eq!(passes(t, |t| t.offer(&Vec::from_iter(&bundles))), 0);

    bundles.push(bundles[0].next("1.1.0"));
    t.offer(&Vec::from_iter(&bundles));
    t.installed(&bundles[5]);
}

fn an_install_wakes_no_plan_that_waits_for_approval(t: &mut Story) {
    let install = |t: &mut Story, package: &str| {
        t.offer(&[&Bundle::new(package, "1.0.0")]);
        passes(t, |t| t.subscribe(&Bundle::new(package, "1.0.0"), json!({})))
    };
    let alone = install(t, "first");
    let mut bundles = crowd(t, &manual());
    bundles.push(Bundle::new("second", "1.0.0"));
    t.offer(&Vec::from_iter(&bundles));

    let in_a_crowd = passes(t, |t| t.subscribe(&bundles[4], json!({})));

    assert!(in_a_crowd < alone + 4, "{in_a_crowd} passes against {alone}");
}
