//! Which operators block the next Kubernetes, and which upgrades clear the way.

use super::*;
use crate::lifecycle::preview::forecast::{Outlook, Verdict};

stories! {
    the_nearest_upgrades_that_clear_the_way_come_with_dependencies_first,
    a_dependency_that_an_upgrade_makes_block_is_upgraded_further,
    an_operator_that_no_version_clears_says_so_and_brings_no_upgrade,
}

fn up_to(bundle: Bundle, most: &str) -> Bundle {
    bundle.edit(|csv| {
        csv["metadata"]["annotations"]["operatorhub.io/ui-metadata-max-k8s-version"] = json!(most)
    })
}

fn upgrades(outlook: &Outlook) -> Vec<String> {
    outlook.upgrades.iter().map(|it| format!("{} {}", it.package, it.to)).collect()
}

/// Installs the first of each line with Manual approval, and offers all.
fn install_behind(t: &mut Story, lines: &[&[Bundle]]) {
    t.offer(&Vec::from_iter(lines.iter().map(|line| &line[0])));
    for line in lines {
        t.subscribe(&line[0], json!({}));
        t.amend(&line[0], manual());
    }
    t.offer(&Vec::from_iter(lines.iter().copied().flatten()));
}

fn line(package: &str, most: &[&str]) -> Vec<Bundle> {
    let mut all = Vec::<Bundle>::new();
    for (minor, most) in most.iter().enumerate() {
        let next = all.last().map(|last| last.next(&format!("1.{minor}.0")));
        all.push(up_to(next.unwrap_or_else(|| Bundle::new(package, "1.0.0")), most));
    }
    all
}

fn the_nearest_upgrades_that_clear_the_way_come_with_dependencies_first(t: &mut Story) {
    let (lib, mut app) =
        (line("lib", &["", "", ""]), line("app", &["1.34", "1.35", "1.36", "1.37"]));
    app[2] = app[2].depends_on(&lib[0], ">=1.1.0");
    install_behind(t, &[&lib, &app, &line("tool", &["1.36"])]);
    t.amend(&app[0], json!({"version": "1.0.0"}));
    let writes = t.world.writes.len();

    let outlook = t.forecast(36);

    let verdicts = Vec::from_iter(outlook.operators.iter().map(|it| it.verdict));
    assert_eq!(verdicts, [Verdict::Blocks, Verdict::NoEvidence, Verdict::Declared]);
    assert_eq!(outlook.operators[0].cleared_by.as_deref(), Some("1.2.0"));
    assert!(outlook.operators[0].obstacle.is_some());
    assert_eq!(upgrades(&outlook), ["app 1.1.0", "lib 1.1.0", "app 1.2.0"]);
    assert_eq!(t.world.writes.len(), writes);
}

fn a_dependency_that_an_upgrade_makes_block_is_upgraded_further(t: &mut Story) {
    let (lib, mut app) = (line("lib", &["", "1.35", "1.36"]), line("app", &["1.34", "1.36"]));
    app[1] = app[1].depends_on(&lib[0], ">=1.1.0");
    install_behind(t, &[&lib, &app]);

    assert_eq!(upgrades(&t.forecast(36)), ["lib 1.1.0", "app 1.1.0", "lib 1.2.0"]);
}

fn an_operator_that_no_version_clears_says_so_and_brings_no_upgrade(t: &mut Story) {
    install_behind(t, &[&line("app", &["1.34", "1.35"])]);

    let Outlook { operators, upgrades } = t.forecast(36);

    assert!(operators[0].blocks && operators[0].obstacle.is_some());
    assert_eq!((&operators[0].cleared_by, upgrades.len()), (&None, 0));
}
