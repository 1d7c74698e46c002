use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::repository::{self, Offer, Offers};
use super::{Chart, values};
use crate::content::catalog::Catalog;
use crate::resolve::{self, Problem, Request, Source};

/// As `helm package` makes it.
pub fn archive(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Default::default()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        archive.append_data(&mut header, format!("chart/{path}"), *content).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

const METADATA: (&str, &[u8]) = ("Chart.yaml", b"name: app\nversion: 1.0.0");

fn catalog(versions: &[&str]) -> Catalog {
    let offer = |version: &&str| Offer {
        version: (*version).into(),
        urls: vec![format!("oci://registry.example/app:{version}")],
        ..Offer::default()
    };
    repository::catalog(&Offers::from([("app".into(), versions.iter().map(offer).collect())]))
}

/// The versions that a Subscription goes through.
fn path(versions: &[&str], start: &str, channel: Option<&str>) -> Vec<String> {
    let catalog = catalog(versions);
    let request = Request {
        package: "app".into(),
        channel: channel.map(Into::into),
        starting_csv: Some(format!("app.v{start}")),
        ..Request::default()
    };
    let problem = Problem {
        namespace: "ops",
        sources: vec![Source { name: "charts", namespace: "olm", priority: 0, catalog: &catalog }],
        requests: vec![request],
        ..Problem::default()
    };
    let resolution = resolve::resolve(&problem).unwrap();
    resolution.outlooks[0].path.iter().map(|entry| entry.version.to_string()).collect()
}

#[test]
fn the_way_leads_through_the_newest_patch_of_each_minor_version() {
    let tags =
        ["1.10.0", "1.0.4", "1.0.14", "latest", "1.0.35", "1.1.1", "v1.1.2", "1.9.0_b.1", "2"];
    assert_eq!(path(&tags, "1.0.4", None), ["1.0.35", "1.1.2", "1.9.0+b.1", "1.10.0"]);
}

#[test]
fn a_pre_release_comes_only_to_those_who_name_its_channel() {
    let tags = ["1.0.0", "1.1.0-rc.1", "1.1.0", "1.2.0-rc.1", "1.2.0-rc.2"];
    assert_eq!(path(&tags, "1.0.0", None), ["1.1.0"]);
    assert_eq!(path(&tags, "1.0.0", Some("preview")), ["1.1.0", "1.2.0-rc.2"]);
}

#[test]
fn an_index_is_read_whatever_else_its_entries_have() {
    let index = "apiVersion: v1\nentries:\n  app:\n  - {version: 1.10, urls: [a.tgz], appVersion: 2, \
                 annotations: {a: b}}\n  - null\n  none:\n  lib:\n  - {version: 1.0.0, urls: [b], type: library}";
    let catalog = repository::catalog(&repository::parse_index(index.as_bytes()).unwrap());
    assert_eq!(Vec::from_iter(catalog.packages.keys()), ["app"]);
    assert_eq!(catalog.packages["app"].bundles[0].version.to_string(), "1.10.0");
    assert!(repository::parse_index(b"<html>Not found</html>").is_err());
}

#[test]
fn what_a_subchart_asks_of_the_cluster_counts() {
    let template = br#"{{ if .Capabilities.APIVersions.Has "example.com/v1" }}"#;
    let inner = archive(&[METADATA, ("templates/a.yaml", template), ("crds/a.yaml", b"")]);

    let plain = Chart::read(&archive(&[METADATA, ("README.md", b"a lookup")])).unwrap();
    let outer = Chart::read(&archive(&[METADATA, ("charts/inner-1.0.0.tgz", &inner)])).unwrap();

    assert_eq!([plain.asks_cluster, plain.has_crds], [false; 2]);
    assert_eq!([outer.asks_cluster, outer.has_crds], [true; 2]);
    assert_eq!(Vec::from_iter(&outer.asked_apis), ["example.com/v1"]);
}

#[test]
fn a_schema_that_helm_would_fetch_more_for_is_known() {
    let is_open = |schema: Value| {
        let text = schema.to_string();
        Chart::read(&archive(&[METADATA, ("values.schema.json", text.as_bytes())]))
            .unwrap()
            .has_open_schema
    };
    let draft = "http://json-schema.org/draft-07/schema#";
    assert!(!is_open(json!({"$schema": draft, "properties": {"a": {"$ref": "#/$defs/a"}}})));
    assert!(is_open(json!({"anyOf": [{"$ref": "file:///token"}]})));
    assert!(is_open(json!({"$schema": "https://json-schema.org.example/schema"})));
}

#[test]
fn an_archive_past_the_limit_or_without_a_chart_is_refused() {
    let large = archive(&[METADATA, ("zeros", &vec![0; 65 << 20])]);
    for bytes in [&large[..], &archive(&[("values.yaml", b"")]), b"<html>"] {
        assert!(Chart::read(bytes).is_err());
    }
}

#[test]
fn later_values_win_and_a_null_stays() {
    let base = json!({"a": {"b": 1, "c": [1, 2]}, "d": 1});
    let merged = values::merged(base, &json!({"a": {"c": [3]}, "d": null}));
    assert_eq!(merged, json!({"a": {"b": 1, "c": [3]}, "d": null}));
}

#[test]
fn a_fault_in_a_file_of_values_has_its_cause_unless_that_could_quote_a_secret() {
    for text in ["password: \"hunter2\nnext: 1", "hunter2", "a: *hunter2"] {
        assert!(!values::parse_secret(text.as_bytes()).unwrap_err().contains("hunter2"));
    }
    assert!(values::parse(b"a:\n\tb: 1").unwrap_err().contains("tab"));
    assert_eq!(values::parse(b"# nothing\n"), Ok(json!({})));
}

#[test]
fn assignments_are_read_as_helm_reads_them() {
    let mut values = json!({"a": {"kept": true}});
    let text =
        r"a.b=1,tag=1.10,id=007,on=TRUE,gone=null,list={x,2},env[1].name=a=b,k\.e\.y=x\,y,none=";
    values::assign(&mut values, text).unwrap();
    let expected = json!({
        "a": {"kept": true, "b": 1}, "tag": "1.10", "id": "007", "on": true, "gone": null,
        "list": ["x", 2], "env": [null, {"name": "a=b"}], "k.e.y": "x,y", "none": "",
    });
    assert_eq!(values, expected);
    for text in ["a", "=1", "a[x]=1", "a[99999999]=1"] {
        assert!(values::assign(&mut json!({}), text).is_err(), "{text}");
    }
}
