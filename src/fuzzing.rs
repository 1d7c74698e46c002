//! What `scripts/fuzz` runs. Each takes any bytes, and panics only if Keelson is wrong.

use std::io;

use crate::content::bundle::{Bundle, Files};
use crate::content::catalog::{self, Loader, Visit};
use crate::content::reference::{Mirror, Mirrors, Reference};
use crate::content::version::{self, Range};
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
                sources: vec![Source {
                    name: "main",
                    namespace: "olm",
                    priority: 0,
                    catalog: &catalog,
                }],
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
