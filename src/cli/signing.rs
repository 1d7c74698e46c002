//! Lets a catalog be signed before its tag names it, so that clusters never see it unsigned.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::sources::registry::{Built, Credentials, Registry, pin};

#[derive(clap::Args)]
pub struct Signing {
    /// Before the catalog's tag moves, run this shell command with the catalog's reference by
    /// digest as its last argument, as in 'cosign sign --yes --key cosign.key'
    #[arg(long, value_name = "COMMAND", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    sign_with: Option<String>,
}

impl Signing {
    /// Pushes `image` by its digest and has it signed, if that is asked for.
    pub async fn sign(
        &self,
        catalog: &str,
        image: &Built,
        (registry, credentials): (&Registry, &Credentials),
    ) -> Result<()> {
        let Some(command) = &self.sign_with else { return Ok(()) };
        let pinned = pin(catalog, &image.digest);
        registry.push_built(&pinned, image, credentials).await?;
        let mut shell = tokio::process::Command::new("sh");
        shell.args(["-c", &format!("{} \"$1\"", command.trim_end()), "sh", &pinned]);
        // Standard output is for the catalog's reference alone.
        let status = shell.stdout(Stdio::from(std::io::stderr())).status().await;
        let status = status.context("cannot run sh for --sign-with")?;
        ensure!(status.success(), "--sign-with failed ({status}), so {catalog} was not changed");
        Ok(())
    }
}
