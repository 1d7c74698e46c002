//! Times loading a catalog from a gzip layer beside `gzip -dc`, and measures its memory.
//!
//! ```text
//! KEELSON_TEST_DATA=DIR cargo bench --features internals --bench catalog
//! ```
//!
//! `DIR/catalog/PACKAGE/catalog.json` is loaded as it is, then ten times over under new package
//! names, then as YAML. Each load runs in a fresh process, on an image that it has pulled and not yet read.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use axum::routing::get;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use keelson::internals::{catalog, digest, document, fetch, registry};
use serde::{Deserialize, Serialize};
use serde_json::json;

const RUNS: usize = 5;

#[derive(Serialize, Deserialize)]
struct Load {
    seconds: f64,
    bundles: usize,
    peak_mib: f64,
    /// How much the process has grown once the catalog is loaded.
    held_mib: f64,
}

#[tokio::main]
async fn main() -> Result<()> {
    if let Some(host) = env::args().skip_while(|argument| argument != "--load").nth(1) {
        return Ok(serde_json::to_writer(std::io::stdout(), &load(host).await?)?);
    }
    let data = env::var_os("KEELSON_TEST_DATA").context("set KEELSON_TEST_DATA")?;
    println!("Medians of {RUNS} runs");
    println!("format  bundles  gzip -dc      load  ratio       peak       held");
    for (format, copies) in [("json", 1), ("json", 10), ("yaml", 1)] {
        let layer = layer(&PathBuf::from(&data).join("catalog"), format, copies)?;
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(&layer)?;
        let host = serve(layer.into()).await?;
        let (mut floors, mut loads) = (Vec::new(), Vec::new());
        for _ in 0..RUNS {
            floors.push(gunzip(file.path())?);
            loads.push(load_in_child(&host).await?);
        }
        let of = |figure: fn(&Load) -> f64| median(loads.iter().map(figure).collect());
        let (floor, seconds) = (median(floors), of(|load| load.seconds));
        println!(
            "{format:<6}  {:>7}  {floor:>6.3} s  {seconds:>6.3} s  {:>5.2}  {:>5.1} MiB  {:>5.1} MiB",
            of(|load| load.bundles as f64),
            seconds / floor,
            of(|load| load.peak_mib),
            of(|load| load.held_mib),
        );
    }
    Ok(())
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn as_yaml(json: &str) -> Result<String> {
    let objects = serde_json::Deserializer::from_str(json).into_iter::<serde_json::Value>();
    objects.map(|object| Ok(format!("---\n{}", document::to_yaml(&object?)?))).collect()
}

fn layer(catalog: &Path, format: &str, copies: usize) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for folder in fs::read_dir(catalog)? {
        let folder = folder?;
        let package = folder.file_name().to_string_lossy().into_owned();
        let text = fs::read_to_string(folder.path().join("catalog.json"))?;
        let text = if format == "yaml" { as_yaml(&text)? } else { text };
        for copy in 0..copies {
            let name = if copy == 0 { package.clone() } else { format!("{package}{copy}") };
            let text = text.replace(&package, &name);
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            archive.append_data(
                &mut header,
                format!("configs/{name}/catalog.{format}"),
                text.as_bytes(),
            )?;
        }
    }
    Ok(archive.into_inner()?.finish()?)
}

/// Serves an image of `layer` on loopback, as `HOST/catalog:latest`.
async fn serve(layer: Bytes) -> Result<String> {
    let labels = json!({catalog::CONFIGS_LABEL: "/configs"});
    let config = json!({"os": "linux", "architecture": "amd64", "config": {"Labels": labels}});
    let config = Bytes::from(config.to_string());
    let describe = |kind, blob: &Bytes| {
        let kind = format!("application/vnd.oci.image.{kind}");
        json!({"mediaType": kind, "digest": digest::sha256(blob), "size": blob.len()})
    };
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "config": describe("config.v1+json", &config),
        "layers": [describe("layer.v1.tar+gzip", &layer)],
    });
    let blobs = [config, layer].map(|blob| (format!("blobs/{}", digest::sha256(&blob)), blob));
    let manifest = ("manifests/latest".to_owned(), manifest.to_string().into());
    let router =
        blobs.into_iter().chain([manifest]).fold(axum::Router::new(), |router, (path, body)| {
            router.route(&format!("/v2/catalog/{path}"), get(async move || body))
        });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let host = listener.local_addr()?.to_string();
    tokio::spawn(async { axum::serve(listener, router.route("/v2/", get(async || "{}"))).await });
    Ok(host)
}

fn gunzip(layer: &Path) -> Result<f64> {
    let start = Instant::now();
    let status = Command::new("gzip").arg("-dc").arg(layer).stdout(Stdio::null()).status()?;
    ensure!(status.success(), "gzip failed");
    Ok(start.elapsed().as_secs_f64())
}

async fn load_in_child(host: &str) -> Result<Load> {
    let output =
        tokio::process::Command::new(env::current_exe()?).args(["--load", host]).output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

async fn load(host: String) -> Result<Load> {
    #[derive(clap::Parser)]
    struct Flags {
        #[command(flatten)]
        options: registry::Options,
    }
    let Flags { options } = clap::Parser::try_parse_from(["catalog", "--plain-http", &host])?;
    let client = registry::Registry::new(&options, None)?;
    let image = client.pull(&format!("{host}/catalog:latest"), &Default::default()).await?;

    let (before, start) = (memory("VmRSS:")?, Instant::now());
    let catalog = fetch::catalog(&image)?;
    let seconds = start.elapsed().as_secs_f64();
    ensure!(catalog.skipped.is_empty(), "packages were skipped: {:?}", catalog.skipped);
    Ok(Load {
        seconds,
        bundles: catalog.packages.values().map(|package| package.bundles.len()).sum(),
        peak_mib: memory("VmHWM:")?,
        held_mib: memory("VmRSS:")? - before,
    })
}

/// A line of Linux's status of this process, in MiB.
fn memory(key: &str) -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let line = status.lines().find_map(|line| line.strip_prefix(key)).context("no such line")?;
    Ok(line.trim().trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}
