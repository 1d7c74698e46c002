use std::collections::BTreeMap;

use serde_json::json;

use super::*;
use crate::content::bundle::tests::real_data;

fn member(package: &str, name: &str, version: &str, image: &str) -> (String, Member) {
    let csv = json!({"kind": "ClusterServiceVersion", "metadata": {"name": name}, "spec": {"version": version}});
    let bundle = Bundle::from_objects(package, vec![csv]).unwrap();
    (image.to_owned(), Member::new(&bundle, image, Location::default()))
}

fn objects(template: &Template, members: &BTreeMap<String, Member>) -> Result<Vec<Value>, Fault> {
    let (objects, faults) = template.expand(members)?.pop_first().unwrap().1.finish();
    faults.into_iter().next().map_or(Ok(objects), Err)
}

/// Expands a template whose images are `PACKAGE:VERSION`, and whose CSVs are named by version.
fn expand(text: &str) -> Result<Vec<Value>, Fault> {
    let template = Template::read("t.yaml", text.as_bytes())?;
    let members = template.images().into_iter().map(|image| {
        let (package, tag) = image.split_once(':').unwrap();
        member(package, tag, &tag.replace('_', "+"), image)
    });
    objects(&template, &members.collect())
}

fn channels(objects: &[Value]) -> Value {
    let channels = objects.iter().filter(|object| object["schema"] == "olm.channel");
    channels
        .map(|channel| (channel["name"].as_str().unwrap(), channel["entries"].clone()))
        .collect()
}

fn tier(versions: &str) -> Value {
    let bundles = versions.split(' ').map(|version| json!({"Image": format!("a:{version}")}));
    json!({"Bundles": bundles.collect::<Value>()})
}

#[test]
fn a_semver_template_links_the_top_of_each_minor_within_a_major() {
    let tier = tier("2.0.0 1.2.0 1.0.0 1.0.1 1.1.0 1.1.1");
    let objects = expand(&format!("Schema: olm.semver\nFast: {tier}")).unwrap();
    let expected = json!({
        "fast-v1.0": [{"name": "1.0.0"}, {"name": "1.0.1", "skips": ["1.0.0"]}],
        "fast-v1.1": [{"name": "1.1.0"}, {"name": "1.1.1", "replaces": "1.0.1", "skips": ["1.0.0", "1.1.0"]}],
        "fast-v1.2": [{"name": "1.2.0", "replaces": "1.1.1", "skips": ["1.0.0", "1.0.1", "1.1.0"]}],
        "fast-v2.0": [{"name": "2.0.0"}],
    });
    assert_eq!(channels(&objects), expected);
    assert_eq!(objects[0]["defaultChannel"], "fast-v2.0");
}

#[test]
fn the_default_channel_is_the_newest_of_the_most_stable_tier() {
    let both = "generateMajorChannels: true\ngenerateMinorChannels: true";
    let major = format!("{both}\ndefaultChannelTypePreference: major");
    let cases = [
        ("generateMajorChannels: true", "1.0.0 1.1.0", "stable-v1"),
        (both, "1.0.0", "stable-v1.0"),
        (&major, "1.0.0", "stable-v1"),
        (&major, "1.0.0 1.1.0", "stable-v1.1"),
    ];
    for (options, stable, expected) in cases {
        let (candidate, stable) = (tier("1.0.0 3.0.0"), tier(stable));
        let text =
            format!("schema: olm.semver\n{options}\ncandidate: {candidate}\nstable: {stable}");
        assert_eq!(expand(&text).unwrap()[0]["defaultChannel"], expected, "{text}");
    }
}

#[test]
fn a_faulty_template_is_refused_with_the_reason() {
    let cases = [
        ("schema: other", "this is no template"),
        ("schema: olm.semver", "lists no bundle"),
        ("schema: olm.semver\nstabel: {}", "unknown field `stabel`"),
        ("schema: olm.semver\nfast: {bundles: [a:1.0.0]}", "fast.bundles[0] must be a map"),
        (
            "schema: olm.semver\ndefaultChannelTypePreference: major",
            "generate channels of that type",
        ),
        (
            "schema: olm.semver\nfast: {bundles: [{image: a:1.0.0}, {image: b:2.0.0}]}",
            "is of package b",
        ),
        (
            "schema: olm.semver\nfast: {bundles: [{image: a:1.0.0}, {image: a:1.0.0_1}]}",
            "both version 1.0.0",
        ),
        ("schema: olm.template.basic", "the template is empty"),
        ("schema: olm.template.basic\nentries: [{schema: olm.channel}]", "has no package"),
    ];
    for (text, expected) in cases {
        let error = expand(text).unwrap_err().to_string();
        assert!(error.starts_with("t.yaml") && error.contains(expected), "{error}");
    }
}

#[test]
fn a_basic_template_is_the_same_with_or_without_its_wrapper() {
    let entries = [
        "{schema: olm.package, name: a, defaultChannel: 4.10}",
        "{schema: olm.channel, package: a, name: 4.10, entries: [{name: 1.0.0}]}",
        "{schema: olm.bundle, image: a:1.0.0}",
        "{schema: olm.deprecations, package: a, entries: [{reference: {schema: olm.package}, message: Old}]}",
    ];
    let objects =
        expand(&format!("schema: olm.template.basic\nentries: [{}]", entries.join(","))).unwrap();
    assert_eq!(objects, expand(&entries.join("\n---\n")).unwrap());
    assert_eq!(channels(&objects), json!({"4.10": [{"name": "1.0.0"}]}));
    assert_eq!(objects[2]["properties"][0]["value"]["version"], "1.0.0");
    assert_eq!(objects[3]["entries"][0]["message"], "Old");
}

#[test]
#[ignore = "needs KEELSON_TEST_DATA"]
fn real_templates_give_the_channels_that_their_authors_published() {
    let read = |path: String| std::fs::read(real_data("published").join(path)).unwrap();
    for name in ["kairos-operator.semver.yaml", "kube-green.basic-template.yaml"] {
        let package = name.split('.').next().unwrap();
        let published = document::parse(&read(format!("catalog/{package}/catalog.yaml"))).unwrap();
        let members = published.iter().filter_map(|object| {
            let properties = object["properties"].as_array()?;
            let own = properties.iter().find(|property| property["type"] == "olm.package")?;
            let version = own["value"]["version"].as_str()?;
            Some(member(package, object["name"].as_str()?, version, object["image"].as_str()?))
        });
        let template = Template::read(name, &read(format!("templates/{name}"))).unwrap();
        let ours = objects(&template, &members.collect()).unwrap();
        assert_eq!(channels(&ours), channels(&published), "{name}");
        assert_eq!(ours[0]["defaultChannel"], published[0]["defaultChannel"], "{name}");
    }
}
