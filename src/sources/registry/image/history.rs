//! Tells from an image's build history which layers cannot hold files of a folder.
//!
//! A catalog's image also has opm and its cache, which are most of its size.

use serde_json::Value;

use super::layer::clean;
use super::tree::below;
use crate::json::Json;

const WITHOUT_FILES: [&str; 11] = [
    "ARG",
    "CMD",
    "ENTRYPOINT",
    "ENV",
    "EXPOSE",
    "HEALTHCHECK",
    "LABEL",
    "MAINTAINER",
    "STOPSIGNAL",
    "USER",
    "VOLUME",
];

/// For each layer that `history` accounts for, the lowest first, whether it may bear on `root`.
pub fn may_bear_on(history: &[Value], root: &str) -> Vec<bool> {
    // Buildah puts several steps in one layer, and lists all but the last as empty.
    let layers = history.split_inclusive(|step| step["empty_layer"] != true);
    let layers = layers.filter(|steps| steps.iter().any(|step| step["empty_layer"] != true));
    layers.map(|steps| !steps.iter().all(|it| leaves_alone(it.text("/created_by"), root))).collect()
}

fn leaves_alone(step: &str, root: &str) -> bool {
    let is_elsewhere = |path: &str| {
        let is_apart =
            |it: &str| it != root && below(it, root).is_none() && below(root, it).is_none();
        path.starts_with('/') && clean(path).is_ok_and(|path| is_apart(&path))
    };
    let step = step.trim().trim_end_matches("# buildkit").trim_start_matches("RUN ");
    let step = step.trim_start_matches("/bin/sh -c").trim_start().trim_start_matches("#(nop)");
    match Vec::from_iter(step.split_whitespace()).as_slice() {
        [instruction, ..] if WITHOUT_FILES.contains(instruction) => true,
        ["COPY" | "ADD", .., destination] => is_elsewhere(destination),
        ["opm" | "/bin/opm" | "/usr/bin/opm", "serve", _, flags @ ..] => flags.iter().all(|flag| {
            *flag == "--cache-only" || flag.strip_prefix("--cache-dir=").is_some_and(is_elsewhere)
        }),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_step_that_is_known_to_write_elsewhere_is_passed_over() {
        let cache = "/bin/opm serve /configs --cache-dir=/tmp/cache --cache-only";
        for (step, may_bear) in [
            ("COPY /build/opm /bin/opm # buildkit", false),
            ("/bin/sh -c #(nop) COPY file:0a1b in /bin/grpc_health_probe ", false),
            (&format!("RUN {cache} # buildkit"), false),
            (&format!("/bin/sh -c {cache} && rm /configs/old.json"), true),
            ("ADD catalog /configs # buildkit", true),
            ("COPY etcd /configs/etcd/ # buildkit", true),
            ("ADD file:0a1b in /", true),
            ("COPY catalog . # buildkit", true),
            ("", true),
        ] {
            assert_eq!(
                may_bear_on(&[json!({"created_by": step})], "configs"),
                [may_bear],
                "{step}"
            );
        }
        let joined = [
            json!({"created_by": "ADD a /configs", "empty_layer": true}),
            json!({"created_by": cache}),
        ];
        assert_eq!(may_bear_on(&joined, "configs"), [true]);
    }
}
