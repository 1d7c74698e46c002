//! The whole way of one operator to a version, worked out as `keelson plan` does.

use anyhow::{Context, Result, bail, ensure};
use semver::Version;
use serde_json::{Value, json};

use super::screen::{self, BAD, PLAIN, Span, WARN};
use super::{hazards, output, values};
use crate::admin;
use crate::api::labels;
use crate::cluster::Api;
use crate::compare::changes;
use crate::controller::preview;
use crate::json::Json;
use crate::lifecycle::preview::Review;
use crate::sources::registry;

// A doc comment here would become the help's text.
#[derive(clap::Args)]
pub struct Destination {
    /// Take all upgrades up to this version together
    #[arg(long, value_name = "VERSION", value_parser = values::version)]
    pub to: Option<Version>,
    /// With --to, as the controller's flag: a pull Secret in the olm namespace (repeatable)
    #[arg(long, value_name = "NAME", requires = "to")]
    pull_secret: Vec<String>,
}

pub struct Path {
    /// As it was read.
    pub subscription: Value,
    pub review: Review,
    pub version: Version,
}

impl Destination {
    /// None without `--to`.
    pub async fn path(
        &self,
        api: &Api,
        (namespace, name): (&str, &str),
        registry: registry::Options,
    ) -> Result<Option<Path>> {
        let Some(version) = self.to.clone() else { return Ok(None) };
        self.path_to(version, api, (namespace, name), registry).await.map(Some)
    }

    /// A plan has room for only so many objects and fields, and names only the objects that all of its
    /// readers may see. The rest are worked out with the user's own rights.
    pub async fn fill_in(
        &self,
        api: &Api,
        review: &mut admin::Review,
        with_fields: bool,
        registry: registry::Options,
    ) -> Result<()> {
        let admin::Review { plan, hazards, diff, .. } = review;
        let cut = diff.as_mut().filter(|it| with_fields && it.ends_with(changes::CUT_OFF));
        let lacks_some = cut.is_some() || hazards.iter().any(|hazard| hazard.unlisted() > 0);
        let Some(version) = plan.destination().filter(|_| lacks_some) else { return Ok(()) };
        let path = self.path_to(version, api, (&plan.namespace, &plan.package), registry).await?;
        if let Some(diff) = cut.filter(|_| !path.review.diff.is_empty()) {
            *diff = path.review.diff;
        }
        for found in path.review.hazards {
            if let Some(hazard) = hazards.iter_mut().find(|it| it.id == found.id) {
                (hazard.objects, hazard.object_count) = (found.objects, found.object_count);
            }
        }
        Ok(())
    }

    async fn path_to(
        &self,
        version: Version,
        api: &Api,
        (namespace, name): (&str, &str),
        registry: registry::Options,
    ) -> Result<Path> {
        let subscription = admin::subscription(api, namespace, name).await?;
        let installed = subscription.text("/status/installedVersion");
        ensure!(
            Version::parse(installed).ok().is_none_or(|installed| installed < version),
            "{name} is at {installed} already; to go back, use `keelson rollback --to`"
        );
        let pin = subscription.at("/metadata/annotations")[labels::PIN].as_str();
        ensure!(
            pin.is_none_or(|pin| pin == labels::RELEASED),
            "a rollback has pinned {name}; first run: keelson rollback -n {namespace} {} --release",
            subscription.text("/metadata/name")
        );
        let mut manifest = admin::as_written(&subscription);
        // With nothing else to approve a hop, the path ends where the approval does.
        manifest.set("/spec/installPlanApproval", "Manual");
        manifest.unset("/spec/upgrade/autoApprove");
        manifest.set("/spec/upgrade/approve", json!({"version": version}));
        let secrets = self.pull_secret.clone();
        let reviews =
            preview::review(api.clone(), registry, secrets, vec![manifest], output::progress);
        let review = reviews.await?.pop().context("its Subscription is being deleted")?;
        Ok(Path { subscription, review, version })
    }
}

impl Path {
    /// The digest of the version at its end. Fails unless the operator would get there.
    pub fn digest(&self) -> Result<&str> {
        let Self { review, version, .. } = self;
        if let Some(problem) = &review.problem {
            bail!("{problem}");
        }
        let mut own = review
            .path
            .iter()
            .filter(|it| it.package == review.package && it.approved_by.is_some());
        match own.next_back() {
            Some(last) if last.version == version.to_string() => Ok(&last.digest),
            Some(last) => bail!(
                "the path does not stop at {version}; the last version before is {}",
                last.version
            ),
            None => bail!(
                "no upgrade leads to {version} now; `keelson show {}` lists the versions",
                review.package
            ),
        }
    }

    /// The gravest first, and the digests last.
    pub fn show(&self) -> Result<()> {
        let Review { package, installed_version, path, hazards, .. } = &self.review;
        let from = installed_version.as_deref().unwrap_or("(new)");
        let steps = output::count(path.len(), "bundle");
        screen::title(&format!("{package} {from} → {}, with {steps}", self.version))?;
        let is_clear = hazards.is_empty() && self.digest().is_ok();
        screen::fields([("Hazards", if is_clear { "none" } else { "" }.into())])?;
        screen::section("Blocked", self.review.problem.clone().map(|it| Span(BAD, it)))?;
        hazards::show(hazards)?;
        let permissions = &self.review.permission_changes;
        let gained = permissions.gained.iter().map(|it| Span(WARN, format!("+ {it}")));
        let lost = permissions.lost.iter().map(|it| Span(PLAIN, format!("- {it}")));
        screen::section("Permissions", gained.chain(lost))?;
        screen::section("Changes", &self.review.changes)?;
        screen::section("Warnings", self.review.warnings.iter().map(|it| Span(WARN, it.clone())))?;
        screen::section("Path", path.iter().map(|step| format!("{}, {}", step.csv, step.digest)))
    }
}
