//! `keelson bundle diff`.

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

use crate::authoring::preview::{self, Preview};
use crate::cli::format::TextOrJson;
use crate::cli::output::{self, count};
use crate::cli::publishing::one_bundle;
use crate::content::document::{self, printable};
use crate::json::Json;
use crate::sources::fetch::folder;
use crate::sources::registry;

/// Show what an admin will see before approving the upgrade from one bundle to another
///
/// Lists hazards, changes of permissions and changes of objects. The examples in the old CSV and
/// any --objects stand in for what is stored in a cluster.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  keelson bundle diff bundles/etcd/1.2.0 bundles/etcd/1.3.0
  keelson bundle diff registry.example/operators/etcd:1.2.0 bundle --fail-on hazards,permissions
  keelson bundle diff old new --objects config/samples -o json")]
pub struct Diff {
    /// The folder or image of the version that is installed
    old: String,
    /// The folder or image of the version to upgrade to
    new: String,
    /// A file or folder of custom resources to check against the new schemas (repeatable)
    #[arg(long, value_name = "PATH")]
    objects: Vec<PathBuf>,
    /// Exit with 1 if there is any of these (comma-separated)
    #[arg(long, value_enum, value_delimiter = ',', value_name = "WHAT")]
    fail_on: Vec<Finding>,
    /// The id of a hazard that shall not fail the command (repeatable)
    #[arg(long, value_name = "ID")]
    accept_hazard: Vec<String>,
    /// Also show every field that differs
    #[arg(long)]
    full: bool,
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: TextOrJson,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Finding {
    /// Hazards that are not accepted
    Hazards,
    /// Permissions that are gained
    Permissions,
}

impl Diff {
    pub async fn run(self, options: &registry::Options) -> Result<()> {
        let old = one_bundle(&self.old, options).await?;
        let new = one_bundle(&self.new, options).await?;
        let preview = preview::upgrade(&old, &new, &self.samples()?);
        let mut preview = preview.map_err(|why| anyhow!(printable(&why)))?;
        for hazard in &mut preview.hazards {
            hazard.accepted = hazard.id.is_among(&self.accept_hazard);
        }
        match self.output {
            TextOrJson::Json => output::result(serde_json::to_string(&preview)?)?,
            TextOrJson::Text => self.show(&preview)?,
        }
        let open = preview.hazards.iter().filter(|it| !it.accepted).count();
        let (fails, hazards) = (self.fail_on.contains(&Finding::Hazards), count(open, "hazard"));
        ensure!(
            open == 0 || !fails,
            "the upgrade has {hazards}; mend each, or name it with --accept-hazard"
        );
        let gains = !preview.permission_changes.gained.is_empty();
        let fails = gains && self.fail_on.contains(&Finding::Permissions);
        ensure!(!fails, "the upgrade gains permissions");
        Ok(())
    }

    fn samples(&self) -> Result<Vec<Value>> {
        let mut samples = Vec::new();
        for path in &self.objects {
            for (name, bytes) in folder::manifests(path)? {
                for value in document::parse(&bytes).map_err(|error| error.in_file(&name))? {
                    match value.get("items").filter(|_| value.text("/kind").ends_with("List")) {
                        Some(list) => samples.extend_from_slice(list.items("")),
                        None if value.is_array() => samples.extend_from_slice(value.items("")),
                        None => samples.push(value),
                    }
                }
            }
        }
        // A folder of samples often has a kustomization too.
        samples.retain(|it| it.get("resources").is_none() || it.get("metadata").is_some());
        Ok(samples)
    }

    fn show(&self, preview: &Preview) -> Result<()> {
        let hazards = preview.hazards.iter().map(|hazard| {
            let mark = if hazard.accepted { " (accepted)" } else { "" };
            format!("{}{mark}: {}", hazard.id, hazard.message)
        });
        let diff = preview.diff.lines().filter(|_| self.full);
        let sections = [
            ("Hazards", &hazards.collect()),
            ("Permissions gained", &preview.permission_changes.gained),
            ("Permissions lost", &preview.permission_changes.lost),
            ("Changes", &preview.changes),
            ("Warnings", &preview.warnings),
            ("Fields", &diff.map(str::to_owned).collect()),
        ];
        for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
            output::result(format_args!("{title}:"))?;
            for line in *lines {
                output::result(format_args!("  {}", printable(line)))?;
            }
        }
        Ok(())
    }
}
