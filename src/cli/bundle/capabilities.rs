//! What a chart asks of the cluster, which is not there when a bundle is made.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use semver::Version;

use crate::content::bundle::MAX_BYTES;

/// The lowest version that a chart's `kubeVersion` allows, if it has a lower bound.
pub fn lower_bound(constraint: &str) -> Option<Version> {
    let of_alternative = |alternative: &str| {
        let before_dash = alternative.split(" - ").next().unwrap_or_default();
        let (mut operator, mut bounds) = (String::new(), Vec::new());
        for word in before_dash.split([' ', ',']) {
            let version = word.trim_start_matches(['<', '>', '=', '!', '~', '^']);
            operator.push_str(word.strip_suffix(version).unwrap_or_default());
            if !version.is_empty() {
                bounds.extend(bound(&std::mem::take(&mut operator), version));
            }
        }
        bounds.into_iter().max()
    };
    // An alternative without a bound sorts first.
    constraint.split("||").map(of_alternative).min().flatten()
}

fn bound(operator: &str, version: &str) -> Option<Version> {
    let release = version.trim_start_matches('v').split(['-', '+']).next()?;
    let mut numbers: Vec<u64> = release.split('.').map_while(|it| it.parse().ok()).collect();
    if operator.contains(['<', '!']) {
        return None;
    }
    if operator == ">" && !version.contains('-') {
        let last = numbers.last_mut()?;
        *last = last.checked_add(1)?;
    }
    let number = |position: usize| numbers.get(position).copied().unwrap_or_default();
    Some(Version::new(*numbers.first()?, number(1), number(2)))
}

/// The APIs that the templates ask for by name and that helm denies unless it is told of them.
pub fn apis_asked_for(chart: &Path) -> io::Result<BTreeSet<String>> {
    let mut apis = BTreeSet::new();
    let mut scan = |file: &mut dyn Read| {
        let mut bytes = Vec::new();
        file.take(MAX_BYTES as u64).read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes);
        let calls = text.split(".APIVersions.Has").skip(1);
        let named = calls.filter_map(|it| it.trim_start().strip_prefix('"')?.split('"').next());
        apis.extend(named.filter(|api| !is_built_in(api)).map(str::to_owned));
        io::Result::Ok(())
    };
    if chart.is_dir() {
        let entries = walkdir::WalkDir::new(chart).into_iter().flatten();
        let is_template = |path: &Path| {
            let inner = path.strip_prefix(chart).unwrap_or(path);
            path.is_file() && inner.iter().any(|part| part == "templates")
        };
        for entry in entries.filter(|entry| is_template(entry.path())) {
            scan(&mut File::open(entry.path())?)?;
        }
    } else {
        let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(File::open(chart)?));
        for entry in archive.entries()? {
            scan(&mut entry?)?;
        }
    }
    Ok(apis)
}

/// Helm knows the group versions of Kubernetes itself, but not their kinds.
fn is_built_in(api: &str) -> bool {
    let (group, version) = api.split_once('/').unwrap_or(("", api));
    let is_add_on = |name: &str| name.contains('.') || ["autoscaling", "metrics"].contains(&name);
    let is_own = group.strip_suffix(".k8s.io").map_or(!group.contains('.'), |it| {
        !is_add_on(it) || it.ends_with(".authorization") || it.ends_with(".apiserver")
    });
    is_own && version.starts_with('v') && !version.contains('/')
}
