//! Checks against real bundles, and against what a real OLM v0 wrote.

mod every_package;
mod kinds;
mod takeover;

use crate::support::*;

/// The JSON files below a folder of the cluster that OLM ran.
fn olm_state(folder: &str) -> Vec<Value> {
    let files = walkdir::WalkDir::new(data("olm-state").join(folder)).sort_by_file_name();
    let files = files.into_iter().map(|entry| entry.expect("the folder is readable").into_path());
    files
        .filter(|path| path.is_file())
        .map(|path| {
            serde_json::from_slice(&std::fs::read(path).expect("the file is readable"))
                .expect("it is JSON")
        })
        .collect()
}
