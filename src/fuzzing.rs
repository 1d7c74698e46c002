//! What `scripts/fuzz` runs. Each takes any bytes, and panics only if Keelson is wrong.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::api::{Config, HazardId, Subscription};
use crate::compare::changes;
use crate::compare::crd::Risk;
use crate::concealed::Concealed;
use crate::content::bundle::{Bundle, Files};
use crate::content::catalog::{self, Catalog, Loader, Visit};
use crate::content::chart::{Chart, repository, values};
use crate::content::document;
use crate::content::reference::{Mirror, Mirrors, Reference};
use crate::content::version::{self, Range};
use crate::json::Json;
use crate::lifecycle::{Policy, survey};
use crate::render::chart::{
    MadeUp, Manifests, Order, Replacements, Served, passwords as chart_passwords,
};
use crate::render::{Scope, Site, Targets, crd};
use crate::resolve::{self, Installed, Problem, Request, Source};
use crate::sources::registry::Image;
use crate::{authoring, render};

/// Separates the files or layers of one input.
const SEPARATOR: &[u8] = b"\n=== ";
const TAR_BLOCK: usize = 512;

fn parts(input: &[u8]) -> Vec<&[u8]> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for end in memchr::memmem::find_iter(input, SEPARATOR) {
        parts.push(&input[start..end]);
        start = end + SEPARATOR.len();
    }
    parts.push(&input[start..]);
    parts
}

/// The first line of each part is its path.
fn files(input: &[u8]) -> Files {
    let file = |part: &[u8]| {
        let end = memchr::memchr(b'\n', part)?;
        Some((String::from_utf8_lossy(&part[..end]).into_owned(), part[end + 1..].to_vec()))
    };
    parts(input).into_iter().filter_map(file).collect()
}

/// A range, and on the next line a version.
pub fn range(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (text, version) = text.split_once('\n').unwrap_or((&text, "1.2.3"));
    let versions = [version::parse_tolerant(version), version::parse_kubernetes(version)];
    for parse in [Range::parse, Range::parse_olm] {
        let Ok(range) = parse(text) else { continue };
        let again = parse(&range.to_string()).expect("a range reads back as it is shown");
        for version in versions.iter().flatten() {
            assert_eq!(range.matches(version), again.matches(version));
        }
    }
}

/// A reference, and on each further line a mirror.
pub fn reference(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let mut lines = text.lines();
    let image = lines.next().unwrap_or_default();
    let mirrors: Mirrors = lines.filter_map(|line| line.parse::<Mirror>().ok()).collect();
    drop((mirrors.rewrite_image(image), mirrors.rewrite_text(&text)));
    let Ok(reference) = Reference::parse(image) else { return };
    assert_eq!(Reference::parse(&reference.to_string()).as_ref(), Ok(&reference));
    let path = [&reference.repository, reference.version()].join("/");
    assert!(!path.contains(['?', '#', '%', '\\', ' ']), "{path} would change a URL");
    assert!(path.split('/').all(|step| !["", ".", ".."].contains(&step)), "{path} would too");
}

/// The layers of an image, the lowest first.
pub fn layers(input: &[u8]) {
    let image = Image::of_layers(parts(input).into_iter().map(with_checksums));
    let mut seen = Vec::new();
    let mut visit = |path: &str, content: &mut dyn io::Read| {
        assert!(path.split('/').all(|step| !["", ".", ".."].contains(&step)), "{path:?} escapes");
        assert!(!seen.iter().any(|earlier| earlier == path), "{path:?} comes twice");
        seen.push(path.to_owned());
        io::copy(&mut io::Read::take(content, 1 << 20), &mut io::sink()).map(drop)
    };
    drop(image.walk("/configs", &mut visit));
}

/// Otherwise nearly every changed header would be refused for its checksum alone.
fn with_checksums(layer: &[u8]) -> Vec<u8> {
    let mut layer = layer.to_vec();
    for block in layer.chunks_exact_mut(TAR_BLOCK).filter(|block| &block[257..262] == b"ustar") {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        block.copy_from_slice(header.as_bytes());
    }
    layer
}

/// The files of a catalog. Whatever loads is also listed and resolved.
pub fn catalog(input: &[u8]) {
    let files = files(input);
    let walk = |visit: Visit<'_>| {
        files.iter().try_for_each(|(path, content)| visit(path, &mut content.as_slice()))
    };
    let mut loader = Loader::thorough();
    if walk(&mut |path, content| loader.read(path, content)).is_err() {
        return;
    }
    let (catalog, _) = loader.finish();
    drop(catalog.listings(walk, &mut |_, _| {}));
    resolve_each_package(&catalog);
}

fn resolve_each_package(catalog: &Catalog) {
    for (name, package) in &catalog.packages {
        let request = Request { package: name.clone(), ..Request::default() };
        for entry in package.bundles.iter().map(Some).take(2).chain([None]) {
            let installed = entry.map(|entry| Installed {
                entry,
                namespace: "operators",
                subscription: Some(request.clone()),
                serves: true,
                overlaps: true,
                relies: true,
            });
            let problem = Problem {
                namespace: "operators",
                sources: vec![Source { name: "main", namespace: "olm", priority: 0, catalog }],
                requests: vec![request.clone()],
                installed: Vec::from_iter(installed),
                ..Problem::default()
            };
            drop(resolve::resolve(&problem).map_err(|refusal| refusal.to_string()));
        }
    }
}

/// The files of a bundle. Whatever is valid is also stored, listed, rendered and compared.
pub fn bundle(input: &[u8]) {
    let Some(bundle) = Bundle::inspect(&files(input)).bundle else { return };
    let content = render::Content::of(bundle);
    let stored = serde_json::to_vec(&content).expect("content is JSON");
    let read: render::Content = serde_json::from_slice(&stored).expect("a revision reads back");
    drop(catalog::of_bundle(&read.bundle, "registry.example/bundle:1"));
    drop(authoring::preview::upgrade(&content.bundle, &read.bundle, &[]));
}

/// A chart repository's `index.yaml`, and then a chart as a tar file.
pub fn repository(input: &[u8]) {
    let parts = parts(input);
    if let Ok(offers) = repository::parse_index(parts[0]) {
        resolve_each_package(&repository::catalog(&offers));
    }
    let Some(archive) = parts.get(1) else { return };
    let mut packed = GzEncoder::new(Vec::new(), Compression::none());
    io::copy(&mut &*with_checksums(archive), &mut packed).expect("it is in memory");
    if let Ok(chart) = Chart::read(&packed.finish().expect("it is in memory")) {
        let version = semver::Version::new(1, 0, 0);
        drop((chart.knows("image"), repository::describing_csv("a", &version, &chart.metadata)));
    }
}

/// What Helm has rendered, then a Secret's file of values, and then the argument of `--set`.
pub fn rendering(input: &[u8]) {
    let parts = parts(input);
    let part = |index: usize| parts.get(index).copied().unwrap_or_default();
    let mut given = values::parse(part(1)).unwrap_or(json!({}));
    let concealed = Concealed::default().and_values(&given);
    drop(values::assign(&mut given, &String::from_utf8_lossy(part(2))));
    let Ok(mut manifests) = Manifests::parse(part(0)) else { return };
    manifests.made_up = MadeUp::between([&manifests.templated, &[]]);
    let order = Order {
        chart: Default::default(),
        package: "sample".into(),
        version: semver::Version::new(1, 0, 0),
        namespace: "operators".into(),
        account: None,
        values: given,
        open_values: json!({}),
        concealed,
        is_upgrade: false,
        kubernetes: None,
        adopted: None,
        rendition: Default::default(),
    };
    let served = |_: &_| Some(Served { is_namespaced: true, has_crd: false });
    let Ok((bundle, source)) = render::chart::content(&order, manifests, &served) else { return };
    let scope = &Scope::supposed("operators", Targets::All);
    let site = Site { scope, config: &Config::default(), mirrors: &Mirrors::default() };
    let objects = render::chart::objects(&bundle, &source, site).objects;
    let (old, new) = objects.split_at(objects.len() / 2);
    drop(changes::objects(old, new));
    changes::write_diff(&mut String::new(), old, new);
}

/// A value of a Secret, and then two renderings of its successor.
pub fn passwords(input: &[u8]) {
    let parts = parts(input);
    let [live, first, second] = [0, 1, 2].map(|index| {
        let value = BASE64_STANDARD.encode(parts.get(index).unwrap_or(&&[][..]));
        [json!({"kind": "Secret", "data": {"value": value}})]
    });
    let (none, made_up) = (MadeUp::default(), MadeUp::between([&first, &second]));
    let (old, new) = ((&live[0], &none), (&first[0], &made_up));
    let mut replacements = Replacements::default();
    replacements.learn(old.0, new, &chart_passwords::lost(old, new, &[]));
    drop((replacements.in_secret(new.0), chart_passwords::made_up(new)));
    assert!(MadeUp::between([&first, &first]).is_empty());
    assert!(chart_passwords::lost(new, new, &[]).is_empty());
}

/// A CRD, its next version, and then stored objects.
pub fn schemas(input: &[u8]) {
    let Ok(documents) = document::parse(input) else { return };
    let [old, new, objects @ ..] = &documents[..] else { return };
    if !old.is_object() || !new.is_object() {
        return;
    }
    drop((crate::compare::crd::changes(old, new), crate::compare::crd::retyped(old, new)));
    let wanted = render::Object::new(crate::api::ObjectId::of(new), render::Part::Crd, new.clone());
    let (staged, mut shared) = (crd::staged(old, &wanted).body, new.clone());
    crd::share(&mut shared, old);
    if let Some(versions) = crd::closed(old, new, true) {
        let mut closed = old.clone();
        closed.set("/spec/versions", versions);
        assert_eq!(crd::closed(&closed, new, true), None, "closing comes to an end");
        drop(crd::reopened(&closed));
    }
    for risk in [new, &staged, &shared].into_iter().filter_map(|it| Risk::of(old, it, true)) {
        for version in risk.versions() {
            objects.iter().for_each(|object| drop(risk.check(version, object)));
        }
    }
}

/// A Subscription, and then objects for its rules of health.
pub fn subscription(input: &[u8]) {
    let Ok(documents) = document::parse(input) else { return };
    let [first, objects @ ..] = &documents[..] else { return };
    for id in first.items("/spec/upgrade/acceptHazards").iter().filter_map(Value::as_str) {
        let Ok(id) = id.parse::<HazardId>() else { continue };
        assert_eq!(id.to_string().parse().as_ref(), Ok(&id));
    }
    let Ok(subscription) = serde_json::from_value::<Subscription>(first.clone()) else { return };
    let Ok(policy) = Policy::of(&subscription) else { return };
    for rule in &policy.verify.rules {
        let expression = survey::compile(rule).expect("the policy has checked it");
        objects.iter().for_each(|object| _ = expression.evaluate(object));
    }
}
