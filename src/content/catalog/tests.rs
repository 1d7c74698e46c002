use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::*;
use crate::content::bundle::tests::real_data;
use crate::content::document::Fault;
use crate::content::property::Property;
use crate::sources::fetch::{self, Origin};

fn bundle(package: &str, version: &str) -> Value {
    json!({
        "schema": BUNDLE,
        "package": package,
        "name": format!("v{version}"),
        "image": format!("registry.example/{package}:{version}"),
        "properties": [Property::package(package, version, "")],
    })
}

/// A header, a channel and three bundles.
fn package(name: &str) -> Vec<Value> {
    let entries = json!([
        {"name": "v1.0.0", "replaces": "v0.9.0"},
        {"name": "v3.0.0", "replaces": "v2.0.0", "skipRange": "<3.0.0"},
        {"name": "v2.0.0", "replaces": "v1.0.0"},
    ]);
    let header = json!({"schema": PACKAGE, "name": name, "defaultChannel": "stable"});
    let channel = json!({"schema": CHANNEL, "package": name, "name": "stable", "entries": entries});
    [header, channel]
        .into_iter()
        .chain(["1.0.0", "2.0.0", "3.0.0"].map(|v| bundle(name, v)))
        .collect()
}

fn lines(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("{object}\n")).collect()
}

fn load(files: &[(&str, &str)]) -> (Catalog, Vec<String>) {
    let mut loader = Loader::thorough();
    for (path, text) in files {
        loader.read(path, &mut text.as_bytes()).unwrap();
    }
    let (catalog, faults) = loader.finish();
    (catalog, faults.iter().map(Fault::to_string).collect())
}

fn names(catalog: &Catalog) -> Vec<&str> {
    catalog.packages.keys().map(String::as_str).collect()
}

fn deprecations(schema: &str, name: &str, message: &str) -> Value {
    let entry = json!({"reference": {"schema": schema, "name": name}, "message": message});
    json!({"schema": DEPRECATIONS, "package": "a", "entries": [entry]})
}

#[test]
fn a_package_may_be_spread_over_files_of_either_format_in_any_letter_case() {
    let objects = package("a");
    let rest = "
Schema: olm.package
NAME: a
defaultchannel: stable
---
schema: something.else
---
schema: olm.deprecations
package: a
entries:
  - {reference: {schema: olm.package}, message: all}
  - {reference: {schema: olm.channel, name: stable}, message: channel}
  - {reference: {schema: olm.bundle, name: v1.0.0}, message: bundle}
";
    let (catalog, faults) = load(&[("z/objects", &lines(&objects[1..])), ("a.yaml", rest)]);
    assert_eq!(faults, [""; 0]);
    let package = &catalog.packages["a"];
    assert_eq!(package.head_names().collect::<Vec<_>>(), [("stable", "v3.0.0")]);
    assert_eq!(package.deprecation.as_deref(), Some("all"));
    assert_eq!(package.channels["stable"].deprecation.as_deref(), Some("channel"));
    assert_eq!(package.bundles[0].deprecation.as_deref(), Some("bundle"));
}

type Damage = fn(&mut Vec<Value>);

/// Checks that `damage` gives just one fault, and returns the catalog with a second package.
fn damaged(damage: Damage, expected: &str) -> Catalog {
    let mut objects = package("a");
    damage(&mut objects);
    let (catalog, faults) = load(&[("all.json", &(lines(&objects) + &lines(&package("b"))))]);
    assert!(matches!(&faults[..], [only] if only.contains(expected)), "{expected}: {faults:#?}");
    catalog
}

#[test]
fn a_bad_package_is_skipped_with_its_fault_and_the_rest_serves() {
    let cases: [(Damage, &str); 19] = [
        (|o| drop(o.remove(0)), "all.json:1: package a: it has no olm.package object"),
        (|o| o.push(o[0].clone()), "all.json:6: package a: it is also defined at all.json:1"),
        (|o| o[0]["defaultChannel"] = json!("beta"), "beta does not exist; choose from stable"),
        (|o| o[0]["defaultChannel"] = json!(4.1), "must be a string in quotes, but is 4.1"),
        (|o| o[0]["Name"] = json!("a"), "the keys Name and name differ only in letter case"),
        (|o| o.push(o[1].clone()), "channel stable: it is defined twice"),
        (
            |o| o[1]["entries"] = json!("x"),
            "all.json:2: package a: channel stable: entries must be a list",
        ),
        (|o| o[1]["entries"][1]["replaces"] = json!(null), "it has 2 heads (v3.0.0, v2.0.0)"),
        (|o| o[1]["entries"][0]["replaces"] = json!("v3.0.0"), "it has no head"),
        (|o| o[1]["entries"][0]["replaces"] = json!("v2.0.0"), "a cycle through v2.0.0"),
        (|o| o[1]["entries"][1]["skips"] = json!(["v2.0.0"]), "no upgrade leads from v1.0.0"),
        (|o| drop(o.remove(2)), "entry v1.0.0 has no olm.bundle"),
        (|o| o.push(bundle("a", "4.0.0")), "bundle v4.0.0 is in no channel"),
        (|o| o.push(o[2].clone()), "bundle v1.0.0 is also defined at all.json:3"),
        (|o| o[2]["properties"] = o[3]["properties"].clone(), "both have version 2.0.0"),
        (|o| o[2]["properties"] = json!([]), "it has 0 olm.package properties"),
        (|o| o[2]["properties"][0]["value"]["version"] = json!("1.0"), "version \"1.0\" is not"),
        (|o| o[2]["image"] = json!(""), "it has no image and no olm.bundle.object"),
        (|o| o[2]["image"] = json!("https://a/b"), "image \"https://a/b\" is not of the form"),
    ];
    for (damage, expected) in cases {
        let catalog = damaged(damage, expected);
        assert_eq!(names(&catalog), ["b"], "{expected}");
        assert!(catalog.skipped["a"].starts_with("all.json:"));
    }
}

#[test]
fn what_an_older_opm_serves_is_served_and_cannot_be_published() {
    let cases: [Damage; 7] = [
        |o| o[1]["entries"][1]["skips"] = json!(["v2.0.0"]),
        |o| o[2]["properties"] = o[3]["properties"].clone(),
        |o| o[0]["Name"] = json!("a"),
        |o| o[2]["image"] = json!("https://a/b"),
        |o| o[2]["properties"][0]["value"]["release"] = json!("not a release"),
        |o| o.push(json!({"schema": DEPRECATIONS, "package": "a", "entries": 1})),
        |o| {
            *o = package("A_a")
                .iter()
                .map(|it| it.to_string().replace("/A_a", "/a").parse().unwrap())
                .collect()
        },
    ];
    for damage in cases {
        let (mut objects, mut loader) = (package("a"), Loader::default());
        damage(&mut objects);
        loader.read("a.json", &mut lines(&objects).as_bytes()).unwrap();
        let (served, faults) = loader.finish();
        assert_eq!((served.packages.len(), served.flawed.len()), (1, 1), "{faults:?}");
        assert_eq!(load(&[("a.json", &lines(&objects))]).0.skipped.len(), 1, "{faults:?}");
    }
}

#[test]
fn a_fault_that_cannot_change_an_install_leaves_the_package_serving() {
    let cases: [(Damage, &str); 6] = [
        (|o| o[1]["entries"][1]["skipRange"] = json!("<v3"), "skipRange of v3.0.0"),
        (|o| o[1]["entries"][1]["skips"] = json!([""]), "an empty name in skips"),
        (|o| o[2]["relatedImages"] = json!([{"image": "oci://x"}]), "related image \"oci://x\""),
        (|o| o[2]["properties"][0]["value"]["release"] = json!("1"), "must be a-v1.0.0-1"),
        (|o| o.push(deprecations(BUNDLE, "v9", "gone")), "olm.bundle v9 does not exist"),
        (|o| o.push(deprecations(PACKAGE, "", " ")), "olm.package has no message"),
    ];
    for (damage, expected) in cases {
        assert_eq!(names(&damaged(damage, expected)), ["a", "b"], "{expected}");
    }
}

#[test]
fn objects_of_other_schemas_and_long_lists_of_properties_are_read() {
    let mut objects = package("a");
    let labels = (0..1500).map(|n| json!(Property::new("olm.label", json!({"label": n}))));
    objects[2]["properties"].as_array_mut().unwrap().extend(labels);
    objects.push(json!({"schema": "other", "properties": {"not": "a list"}}));
    let (catalog, faults) = load(&[("a.json", &lines(&objects).replace('\n', ""))]);
    assert_eq!(faults, [""; 0]);
    assert_eq!(catalog.packages["a"].bundles[0].properties.len(), 1500);
}

#[test]
fn a_package_with_an_unreadable_object_does_not_serve_in_part() {
    let text = lines(&package("a")) + "{\"schema\": \"olm.chan\n" + &lines(&package("b"));
    let (catalog, faults) = load(&[("all.json", &text), ("README.md", "Our catalog.")]);
    assert_eq!(names(&catalog), ["b"]);
    assert_eq!(catalog.skipped.keys().collect::<Vec<_>>(), ["README.md", "a"]);
    assert!(faults[0].contains(".indexignore"), "{faults:?}");
    assert!(faults[1].contains("package a: not valid JSON"), "{faults:?}");
}

#[test]
fn indexignore_counts_whether_it_comes_first_or_last() {
    let (a, b) = (lines(&package("a")), lines(&package("b")));
    let mut files = vec![
        ("a/catalog.json", a.as_str()),
        ("a/old/catalog.json", &a),
        ("a/notes.md", "["),
        ("b/kept.md", &b),
        ("b/._catalog.json", "\0\0"),
        (".git/config", "["),
        (".indexignore", "\u{feff}*.md\r\n"),
        ("a/.indexignore", "# history\r/old/\r"),
        ("b/.indexignore", "!kept.md"),
    ];
    for _ in 0..2 {
        let (catalog, faults) = load(&files);
        assert_eq!((names(&catalog), faults), (vec!["a", "b"], vec![]));
        files.reverse();
    }
}

fn csv(name: &str, version: &str, replaces: &str) -> Value {
    let owned = json!([{"name": "lamps.example.com", "version": "v1", "kind": "Lamp"}]);
    let spec = json!({
        "version": version, "replaces": replaces, "displayName": name, "minKubeVersion": "1.30.0",
        "icon": [{"base64data": "AAAA", "mediatype": "image/png"}],
        "customresourcedefinitions": {"owned": owned},
    });
    json!({"kind": "ClusterServiceVersion", "metadata": {"name": name}, "spec": spec})
}

#[test]
fn what_the_csv_owns_comes_from_its_metadata_or_from_itself() {
    let api = |kind| {
        Property::new("olm.gvk", json!({"group": "example.com", "kind": kind, "version": "v2"}))
    };
    let csv = csv("v1.0.0", "1.0.0", "");
    let metadata = Property::new("olm.csv.metadata", render::csv_metadata(&csv));
    let inline = Property::bundle_object(&crate::content::document::to_yaml(&csv).unwrap());
    let mut objects = package("a");
    for (object, more) in objects[2..].iter_mut().zip([Some(inline), Some(metadata), None]) {
        let more =
            [api("Lamp"), api("Helper")].into_iter().chain(more).map(|property| json!(property));
        object["properties"].as_array_mut().unwrap().extend(more);
    }
    objects[2]["image"] = json!("");
    let (catalog, _) = load(&[("a.json", &lines(&objects))]);
    let bundles = &catalog.packages["a"].bundles;
    let facts =
        |entry: &Entry| (entry.owns.len(), entry.ships.len(), entry.min_kube_version.is_some());
    assert_eq!(
        bundles.iter().map(facts).collect::<Vec<_>>(),
        [(1, 1, true), (1, 1, true), (2, 0, false)]
    );
    assert_eq!(fetch::inline_bundle(&bundles[0]).unwrap().name, "v1.0.0");
    assert!(fetch::inline_bundle(&bundles[1]).is_err());
}

#[test]
fn a_listing_is_handed_over_as_soon_as_it_is_whole() {
    let (mut a, mut b) = (package("a"), package("b"));
    b[0]["icon"] = json!({"base64data": "BBBB", "mediatype": "image/gif"});
    b[0]["description"] = json!("Bee");
    let metadata = Property::new("olm.csv.metadata", json!({"displayName": "B"}));
    b[4]["properties"].as_array_mut().unwrap().push(json!(metadata));
    let inline = Property::bundle_object(&csv("A", "3.0.0", "").to_string());
    a[4]["properties"].as_array_mut().unwrap().push(json!(inline));
    let as_yaml = |it| format!("---\n{}", crate::content::document::to_yaml(it).unwrap());
    let text = lines(&a[1..]) + &String::from_iter(b.iter().chain(&a[..1]).map(as_yaml));
    let stale = lines(&package("b"));
    let files = [("old.json", stale.as_str()), ("all.json", &text), (".indexignore", "old.*")];
    let (catalog, _) = load(&files);

    let mut seen = Vec::new();
    let mut take = |name: &str, listing: Listing| {
        let shown = listing.heads["v3.0.0"]["displayName"].to_string();
        seen.push(format!(
            "{name} {shown} {} {}",
            listing.icon.unwrap().base64data,
            listing.description
        ));
    };
    let walk = |visit: Visit<'_>| {
        files.iter().try_for_each(|(path, text)| visit(path, &mut text.as_bytes()))
    };
    catalog.listings(walk, &mut take).unwrap();
    assert_eq!(seen, ["b \"B\" BBBB Bee", "a \"A\" AAAA "]);
}

#[test]
fn a_config_map_is_a_catalog_of_inline_bundles() {
    let packages = "
- packageName: lamp
  channels: [{name: 1.10, currentCSV: lamp.v2}]
- packageName: ghost
  channels: [{name: stable, currentCSV: ghost.v1}]
";
    let spec = json!({"group": "example.com", "version": "v1", "names": {"kind": "Lamp"}});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1beta1", "metadata": {"name": "lamps.example.com"}, "spec": spec});
    let mut later = crd.clone();
    later["spec"]["version"] = json!("v2");
    let csvs = json!([
        csv("lamp.v1", "1.0.0", ""),
        csv("lamp.v2", "2.0.0", "lamp.v1"),
        csv("other", "1.0.0", "")
    ]);
    let mut data = BTreeMap::from([
        ("packages".to_owned(), packages.to_owned()),
        ("clusterServiceVersions".to_owned(), csvs.to_string()),
        ("customResourceDefinitions".to_owned(), json!([crd, later]).to_string()),
    ]);
    let (catalog, listings) = from_config_map(&data).unwrap();
    let lamp = &catalog.packages["lamp"];
    assert_eq!(lamp.head_names().collect::<Vec<_>>(), [("1.10", "lamp.v2")]);
    assert_eq!(lamp.bundles.len(), 2);
    assert_eq!(fetch::inline_bundle(&lamp.bundles[0]).unwrap().objects[0]["spec"], spec);
    assert_eq!(listings["lamp"].heads["lamp.v2"]["displayName"], "lamp.v2");
    assert!(catalog.skipped["ghost"].contains("there is no CSV named ghost.v1"));

    data.insert("clusterServiceVersions".into(), "\n- a: b: c".into());
    let error = from_config_map(&data).unwrap_err().to_string();
    assert!(error.starts_with("clusterServiceVersions:2: not valid YAML"), "{error}");
}

pub(crate) static COMMUNITY: LazyLock<Catalog> = LazyLock::new(|| real_catalog("catalog"));

fn real_catalog(path: &str) -> Catalog {
    let (catalog, faults) = Origin::Path(real_data(path)).load(Loader::thorough()).unwrap();
    assert_eq!(faults, []);
    catalog
}

#[test]
#[ignore = "needs KEELSON_TEST_DATA"]
fn published_catalogs_are_valid_and_every_head_is_described() {
    let catalog = real_catalog("published/catalog");
    let mut described = 0;
    let mut take = |name: &str, listing: Listing| {
        assert!(
            catalog.packages[name].head_names().all(|(_, head)| listing.heads.contains_key(head))
        );
        described += 1;
    };
    let walk =
        |visit: Visit<'_>| fetch::folder::walk_catalog(&real_data("published/catalog"), visit);
    catalog.listings(walk, &mut take).unwrap();
    assert_eq!(described, 11);
}

#[test]
#[ignore = "needs KEELSON_TEST_DATA"]
fn the_community_catalog_is_valid() {
    assert_eq!(COMMUNITY.packages.len(), 333);
    let bundles = COMMUNITY.packages.values().map(|package| package.bundles.len());
    assert_eq!(bundles.sum::<usize>(), 6467);
}
