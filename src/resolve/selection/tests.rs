//! Selections from small catalogs, and from every package of a real one.

use serde_json::{Value, json};

use super::*;
use crate::content::catalog::Loader;
use crate::content::catalog::build::Draft;
use crate::content::document::Location;
use crate::content::version::Range;

/// One channel. An entry is a version, what it replaces, what it skips and what it requires.
fn package(name: &str, entries: &[(&str, &str, &[&str], &str)]) -> Vec<Value> {
    let csv = |version: &str| format!("{name}.v{version}");
    let listed = entries.iter().map(|(version, replaces, skips, _)| {
        let skips: Vec<_> = skips.iter().map(|it| csv(it)).collect();
        json!({"name": csv(version), "replaces": csv(replaces), "skips": skips})
    });
    let mut objects = vec![
        json!({"schema": "olm.package", "name": name, "defaultChannel": "stable"}),
        json!({"schema": "olm.channel", "package": name, "name": "stable", "entries": Value::from_iter(listed)}),
    ];
    objects.extend(entries.iter().map(|(version, _, _, requires)| {
        let own = json!({"type": "olm.package", "value": {"packageName": name, "version": version}});
        let required = requires.split_once(' ').map(|(package, range)| {
            json!({"type": "olm.package.required", "value": {"packageName": package, "versionRange": range}})
        });
        let properties = Value::from_iter([own].into_iter().chain(required));
        json!({"schema": "olm.bundle", "package": name, "name": csv(version), "image": "registry.example/b:1", "properties": properties})
    }));
    objects
}

fn request(package: &str, range: &str) -> Request {
    Request {
        package: package.into(),
        range: Some(Range::parse(range).unwrap()),
        ..Request::default()
    }
}

fn select(packages: &[Vec<Value>], range: &str) -> Result<(String, Selection), String> {
    let mut loader = Loader::default();
    for object in packages.concat() {
        loader.add_value(&object, Location::default());
    }
    let catalog = loader.finish().0;
    let selection = Selection::of("test", &catalog, &[request("a", range)])?;
    let entries = selection.entries(&catalog);
    let names: Vec<_> = entries.iter().map(|(entry, _)| &*entry.name).collect();
    Ok((names.join(" "), selection))
}

#[test]
fn the_way_between_chosen_versions_is_kept() {
    let a = [package(
        "a",
        &[
            ("1.0.0", "0", &[], ""),
            ("1.1.0", "1.0.0", &[], ""),
            ("1.1.1", "1.1.0", &[], ""),
            ("1.2.0", "1.1.0", &["1.1.1"], ""),
            ("2.0.0", "1.2.0", &[], ""),
        ],
    )];
    for (range, chosen) in [
        ("1.1.0", "a.v1.1.0"),
        ("1.0.0 || 1.2.0", "a.v1.0.0 a.v1.1.0 a.v1.2.0"),
        ("1.1.1", "a.v1.1.1 a.v1.2.0"),
        (">=1.2.0", "a.v1.2.0 a.v2.0.0"),
    ] {
        assert_eq!(select(&a, range).unwrap().0, chosen, "{range}");
    }
    assert!(select(&a, "3.x").err().unwrap().contains("no version of a"));
}

#[test]
fn each_version_brings_its_own_dependencies() {
    let a = [("1.0.0", "0", &[][..], "b <2.0.0"), ("2.0.0", "1.0.0", &[], "b >=3.0.0")];
    let b = [
        ("0.9.0", "0", &[][..], ""),
        ("1.0.0", "0.9.0", &[], "absent >=1.0.0"),
        ("2.0.0", "1.0.0", &[], "c >=1.0.0"),
        ("3.0.0", "2.0.0", &[], ""),
    ];
    let lone = [("1.0.0", "0", &[][..], "")];
    let packages = [package("a", &a), package("b", &b), package("c", &lone), package("d", &lone)];

    let (chosen, selection) = select(&packages, ">=1.0.0").unwrap();

    assert_eq!(chosen, "a.v1.0.0 a.v2.0.0 b.v1.0.0 b.v2.0.0 b.v3.0.0 c.v1.0.0");
    let warnings = Vec::from_iter(selection.warnings).join("\n");
    assert!(warnings.contains("b requires package absent"), "{warnings}");
}

#[test]
#[ignore = "needs KEELSON_TEST_DATA"]
fn every_real_package_stays_valid_when_pruned() {
    let root = std::path::PathBuf::from(std::env::var_os("KEELSON_TEST_DATA").unwrap());
    let origin = crate::sources::fetch::Origin::Path(root.join("catalog"));
    let catalog = origin.load(Loader::default()).unwrap().0;
    assert!(catalog.packages.len() > 300);
    for (name, package) in &catalog.packages {
        let channels = package.channels.iter();
        for ((channel_name, channel), step) in channels.flat_map(|it| [(it, 3), (it, 1000)]) {
            let all: Vec<_> = package.members(channel).zip(&channel.edges).collect();
            let some = all.iter().skip(all.len() / 2).step_by(step);
            let mut chosen = some.map(|(entry, _)| entry.name.to_string()).collect();
            join(package, channel_name, channel, &mut chosen);

            let mut draft = Draft::new(name);
            let entries = all.iter().map(|(entry, edge)| {
                json!({"name": entry.name, "replaces": edge.replaces, "skips": edge.skips})
            });
            let bundles = all.iter().map(|(entry, _)| {
                let identity = json!({"packageName": name, "version": entry.version});
                let properties = json!([{"type": "olm.package", "value": identity}]);
                json!({"schema": "olm.bundle", "package": name, "name": entry.name, "image": entry.image, "properties": properties})
            });
            let listing = json!({"schema": "olm.channel", "name": channel_name, "entries": Value::from_iter(entries)});
            for object in bundles.chain([listing]) {
                draft.keep(object.into(), &Location::default());
            }
            draft.retain(&[(channel_name.clone(), chosen)].into());
            assert_eq!(draft.finish().1, [], "{name}/{channel_name}");
        }
    }
}
