//! The stages between registry and cluster use no client, clock or runtime, so that the controller,
//! the commands and the page can share them and always agree.

use std::path::Path;

/// Everything else in `src/` is pure, so a new module is held to the rule until it is listed here.
const IMPURE: [&str; 11] = [
    "admin",
    "cli",
    "cluster",
    "controller",
    "events",
    "fuzzing.rs",
    "lib.rs",
    "main.rs",
    "quota.rs",
    "sources",
    "web",
];
const OUTSIDE_WORLD: [&str; 12] = [
    "tokio",
    "reqwest",
    "axum",
    "tonic",
    "kube::Api",
    "kube::Client",
    "kube::runtime",
    "::now(",
    "std::fs",
    "TcpStream",
    "std::env",
    "std::process",
];

#[test]
fn the_pure_stages_use_no_client_clock_or_runtime() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let is_checked = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_listed = entry.depth() == 1 && IMPURE.contains(&&*name);
        !is_listed && !["tests", "tests.rs"].contains(&&*name)
    };
    let mut forbidden = Vec::from(OUTSIDE_WORLD.map(String::from));
    forbidden.extend(IMPURE.map(|module| format!("crate::{module}::")));
    let (mut files, mut offences) = (0, Vec::new());

    for entry in walkdir::WalkDir::new(source).into_iter().filter_entry(is_checked) {
        let path = entry.unwrap().into_path();
        if path.extension().is_none_or(|extension| extension != "rs") {
            continue;
        }
        files += 1;
        let text = std::fs::read_to_string(&path).unwrap();
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let code = product.lines().filter(|line| !line.trim_start().starts_with("//"));
        let impure = code.filter(|line| forbidden.iter().any(|word| line.contains(word)));
        offences.extend(impure.map(|line| format!("{}: {}", path.display(), line.trim())));
    }

    assert!(files > 50, "only {files} files were read");
    assert_eq!(offences, [""; 0]);
}
