//! The community catalog, against what OLM's own resolver answers for it.

use std::path::Path;
use std::sync::LazyLock;

use serde::Deserialize;

use super::*;

#[derive(Deserialize)]
struct Answer {
    subscriptions: Vec<Subscription>,
    install: Option<Vec<String>>,
}

#[derive(Debug, Deserialize)]
struct Subscription {
    package: String,
    channel: String,
    installed: Option<String>,
}

/// The packages of each query that is answered differently on purpose, and why.
const DIFFERENCES: [(&[&str], &str); 2] = [
    (&["customized-user-remediation"], REPLACES_ITSELF),
    (&["fence-agents-remediation"], REPLACES_ITSELF),
];
const REPLACES_ITSELF: &str = "The head's skipRange covers its own version, so OLM installs it \
                               again. Keelson adds nothing where nothing is newer.";

static DATA: LazyLock<String> = LazyLock::new(|| std::env::var("KEELSON_TEST_DATA").unwrap());

static COMMUNITY: LazyLock<Catalog> = LazyLock::new(|| {
    let (mut loader, folder) = (Loader::default(), Path::new(&*DATA).join("catalog"));
    crate::sources::fetch::folder::walk_catalog(&folder, &mut |path, file| loader.read(path, file))
        .unwrap();
    loader.finish().0
});

fn problem_of(answer: &Answer) -> Problem<'static> {
    let mut problem = problem(&COMMUNITY, &[]);
    for Subscription { package, channel, installed } in &answer.subscriptions {
        problem.requests.push(request(&format!("{package}/{channel}")));
        problem.installed.extend(installed.iter().map(|csv| {
            let mut bundles = COMMUNITY.packages[package].bundles.iter();
            Installed {
                entry: bundles.find(|entry| *entry.name == **csv).unwrap(),
                namespace: HERE,
                subscription: None,
                serves: true,
                overlaps: true,
                relies: true,
            }
        }));
    }
    problem
}

#[test]
#[ignore = "needs KEELSON_TEST_DATA"]
fn every_query_gives_the_answer_of_olm() {
    let answers = std::fs::read_to_string(format!("{}/answers/resolutions.jsonl", *DATA)).unwrap();
    assert!(!answers.is_empty());
    let (mut differing, mut report) = (Vec::new(), String::new());
    for line in answers.lines() {
        let answer: Answer = serde_json::from_str(line).unwrap();
        let outcome = resolve(&problem_of(&answer)).map(|resolution| {
            let names = resolution.steps.iter().map(|step| step.entry.name.to_string());
            Vec::from_iter(std::collections::BTreeSet::from_iter(names))
        });
        if let Err(refusal) = &outcome {
            assert_eq!(refusal.kind, RefusalKind::Clash, "{refusal}");
            assert!(refusal.to_string().lines().count() <= 5, "{refusal}");
        }
        if outcome.as_ref().ok() != answer.install.as_ref() {
            report.push_str(&format!("{line}\n  gave {outcome:?}\n"));
            differing.push(Vec::from_iter(
                answer.subscriptions.into_iter().map(|subscription| subscription.package),
            ));
        }
    }
    assert_eq!(differing, DIFFERENCES.map(|(packages, _)| packages), "{report}");
}

#[test]
#[ignore = "needs KEELSON_TEST_DATA"]
fn a_second_owner_is_refused_with_both_packages_and_the_crd() {
    let fact = refusal(&problem(&COMMUNITY, &["sn-operator", "zookeeper-operator"])).remove(1);
    for name in
        ["sn-operator", "zookeeper-operator", "CRD zookeeperclusters.zookeeper.streamnative.io"]
    {
        assert!(fact.contains(name), "{fact}");
    }
}
