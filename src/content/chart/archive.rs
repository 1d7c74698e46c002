//! What can be told of a chart without rendering it.

use std::collections::BTreeSet;
use std::io::{self, Read};
use std::sync::{Arc, LazyLock};

use flate2::read::MultiGzDecoder;
use regex::bytes::Regex;
use serde_json::Value;

use crate::content::document::{self, printable};
use crate::digest;
use crate::json::Json;

const MAX_UNPACKED_BYTES: u64 = 64 << 20;
/// Of archives within archives, as subcharts are.
const MAX_DEPTH: usize = 8;

static ASKS_CLUSTER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)APIVersions|\blookup\b").expect("it is valid"));
static IS_RANDOM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\b(rand[A-Z]|gen[A-Z]|uuidv4|shuffle|encryptAES)").expect("it is valid")
});
static ASKS_FOR_API: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?-u)APIVersions\.Has\s+"([\w./-]+)""#).expect("it is valid"));

static READS_VALUE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\.Values\.(\w+)").expect("it is valid"));

#[derive(Default)]
pub struct Chart {
    /// As `helm package` makes it.
    pub archive: Arc<[u8]>,
    /// Of the archive.
    pub digest: String,
    /// Its `Chart.yaml`.
    pub metadata: Value,
    /// Its `values.yaml`, with the comments that explain it.
    pub default_values: String,
    /// Whether it or a subchart has a folder `crds`.
    pub has_crds: bool,
    /// Whether a template may look up objects or ask which APIs are served.
    pub asks_cluster: bool,
    /// Whether a template may call a function that gives something random.
    pub is_random: bool,
    /// The APIs that templates ask for by name, as `GROUP/VERSION` or `GROUP/VERSION/KIND`.
    pub asked_apis: BTreeSet<String>,
    /// The top-level values that templates name.
    pub read_values: BTreeSet<String>,
    /// Whether a schema of values refers to a file or an address, which Helm would fetch.
    pub has_open_schema: bool,
}

impl PartialEq for Chart {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Chart {
    pub fn read(archive: &[u8]) -> Result<Self, String> {
        let digest = digest::sha256(archive);
        let mut chart = Self { archive: archive.into(), digest, ..Self::default() };
        let outcome = walk(archive, 0, &mut { MAX_UNPACKED_BYTES }, &mut |depth, path, content| {
            chart.take_in(depth, path, content)
        });
        outcome.map_err(|error| printable(&format!("it is no chart's archive: {error}")))?;
        match chart.metadata.text("/name") {
            "" => Err("its Chart.yaml is missing or has no name".into()),
            _ => Ok(chart),
        }
    }

    /// With the path and the content of each, those of subcharts included.
    pub fn each_file(&self, visit: &mut dyn FnMut(&str, &[u8])) {
        // It has been read once, so this cannot fail.
        drop(walk(&self.archive, 0, &mut { MAX_UNPACKED_BYTES }, &mut |_, path, content| {
            visit(&path.join("/"), content);
            Ok(())
        }));
    }

    fn take_in(&mut self, depth: usize, path: &[&str], content: &[u8]) -> io::Result<()> {
        match *path {
            [_, "Chart.yaml"] if depth == 0 => {
                let documents = document::parse(content).map_err(io::Error::other)?;
                self.metadata = documents.into_iter().next().unwrap_or_default();
            }
            [.., "values.schema.json"] => {
                let schema = serde_json::from_slice(content);
                self.has_open_schema |= schema.map_or(!content.is_empty(), |it| is_open(&it));
            }
            [_, ref folders @ .., name] => {
                if depth == 0 && folders.is_empty() && name == "values.yaml" {
                    self.default_values = String::from_utf8_lossy(content).into();
                }
                match folders.contains(&"crds") && !folders.contains(&"templates") {
                    true => self.has_crds = true,
                    false if name.ends_with(".md") => {}
                    // Any file can be made a template of, with `tpl`.
                    false => self.note_questions(content),
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn note_questions(&mut self, text: &[u8]) {
        self.asks_cluster |= Self::may_ask_cluster(text);
        self.is_random |= Self::may_be_random(text);
        for (names, pattern) in
            [(&mut self.asked_apis, &ASKS_FOR_API), (&mut self.read_values, &READS_VALUE)]
        {
            names.extend(
                pattern.captures_iter(text).map(|it| String::from_utf8_lossy(&it[1]).into()),
            );
        }
    }

    /// Whether `text` would, as a template.
    pub fn may_ask_cluster(text: &[u8]) -> bool {
        ASKS_CLUSTER.is_match(text)
    }

    pub fn may_be_random(text: &[u8]) -> bool {
        IS_RANDOM.is_match(text)
    }

    /// Whether the chart can have any use for the top-level value `key`.
    pub fn knows(&self, key: &str) -> bool {
        let mut subcharts = self.metadata.items("/dependencies").iter();
        let mut lines =
            self.default_values.lines().map(|it| it.trim_start_matches(['#', ' ', '"']));
        key == "global"
            || self.read_values.contains(key)
            || subcharts.any(|it| it["name"] == key || it["alias"] == key)
            || lines.any(|it| it.strip_prefix(key).is_some_and(|it| it.starts_with([':', '"'])))
    }
}

/// Takes how many archives deep a file is, the steps of its path, and its content.
type Visit<'a> = &'a mut dyn FnMut(usize, &[&str], &[u8]) -> io::Result<()>;

fn walk(archive: &[u8], depth: usize, room: &mut u64, visit: Visit) -> io::Result<()> {
    let too_large = || {
        let limit = MAX_UNPACKED_BYTES >> 20;
        io::Error::other(format!("it passes the limit of {limit} MiB unpacked"))
    };
    let mut plain = Vec::new();
    MultiGzDecoder::new(archive).take(*room + 1).read_to_end(&mut plain)?;
    *room = room.checked_sub(plain.len() as u64).ok_or_else(too_large)?;
    for entry in tar::Archive::new(&*plain).entries()? {
        let (mut entry, mut content) = (entry?, Vec::new());
        // The holes of a sparse file would not have been counted.
        if !entry.header().entry_type().is_file() {
            continue;
        }
        entry.read_to_end(&mut content)?;
        let path = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
        match Vec::from_iter(path.split('/').filter(|it| !["", "."].contains(it)))[..] {
            [.., "charts", name] if name.ends_with(".tgz") && depth < MAX_DEPTH => {
                walk(&content, depth + 1, room, visit)?;
            }
            [.., "charts", name] if name.ends_with(".tgz") => {
                return Err(io::Error::other(format!("it nests over {MAX_DEPTH} archives")));
            }
            ref steps => visit(depth, steps, &content)?,
        }
    }
    Ok(())
}

fn is_open(schema: &Value) -> bool {
    match schema {
        Value::Array(items) => items.iter().any(is_open),
        Value::Object(fields) => fields.iter().any(|field| match (field.0.as_str(), field.1) {
            ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(to)) => !to.starts_with('#'),
            ("$schema", Value::String(draft)) => {
                !draft.split_once("://").is_some_and(|it| it.1.starts_with("json-schema.org/"))
            }
            (_, value) => is_open(value),
        }),
        _ => false,
    }
}
