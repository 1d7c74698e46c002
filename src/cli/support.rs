//! `keelson support`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::connection::Scope;
use super::output;
use crate::admin::{self, Dossier};

/// Write one archive with what a maintainer needs to find a fault
///
/// It has the versions, each operator's status, Keelson's objects and their Events, the state of the
/// pods, and the controller's log. No Secret or preset is read, and the values in spec.config are hidden.
/// Messages and the names of objects, images and users are in it, so read it before you send it.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson support -A
  keelson support -n operators --out etcd.tar.gz")]
pub struct Command {
    /// The file to write, which must not exist [default: keelson-support-TIME.tar.gz]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    scope: Scope,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let now = jiff::Timestamp::now();
        let folder = format!("keelson-support-{}", now.strftime("%Y%m%dT%H%M%SZ"));
        let out = self.out.unwrap_or_else(|| format!("{folder}.tar.gz").into());
        ensure!(!out.exists(), "{} exists; name another file with --out", out.display());
        let (api, scope) = self.scope.open().await?;
        let Dossier { mut files, gaps } = admin::dossier(&api, scope.as_deref()).await?;
        output::warn_of(&gaps);
        files.extend((!gaps.is_empty()).then(|| ("gaps.txt".into(), gaps.join("\n") + "\n")));
        write(&out, (&folder, now), &files)
            .with_context(|| format!("cannot write {}", out.display()))?;
        output::done(out.display(), false)
    }
}

/// The file appears whole or not at all, and only its owner can read it.
fn write(
    out: &Path,
    (folder, time): (&str, jiff::Timestamp),
    files: &[(String, String)],
) -> Result<()> {
    let file = tempfile::NamedTempFile::new_in(std::path::absolute(out)?.with_file_name(""))?;
    let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::default()));
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o600);
        header.set_mtime(time.as_second().unsigned_abs());
        archive.append_data(&mut header, Path::new(folder).join(name), content.as_bytes())?;
    }
    archive.into_inner()?.finish()?.persist_noclobber(out)?;
    Ok(())
}
