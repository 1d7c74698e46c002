//! One cluster that a version is promoted to.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use semver::Version;
use serde_json::{Value, json};

use super::standing::{self, Standing};
use crate::admin::{self, Proof};
use crate::api::{Parsed, Subscription, SubscriptionStatus};
use crate::cli::connection::Connection;
use crate::cli::plan::markdown;
use crate::cli::waiting::{Patience, Progress, is_answered};
use crate::cli::{diff, output, screen};
use crate::cluster::Api;
use crate::controller::preview;
use crate::json::{Json, typed};
use crate::lifecycle::{Policy, Record};
use crate::sources::registry;

/// A cluster that has just been told of a version may not have pulled it yet.
const HOLD_PATIENCE: Duration = Duration::from_secs(20);

pub struct Target<'a> {
    pub context: String,
    api: Api,
    proof: &'a Proof,
    /// The versions that have gone wrong where the proof is from.
    disproven: &'a BTreeSet<&'a str>,
    version: Version,
    /// As it was before the promotion.
    stored: Value,
    subscription: Parsed<Subscription>,
    status: SubscriptionStatus,
    policy: Policy,
}

impl<'a> Target<'a> {
    /// Fails if its own settings or its past rule the version out.
    pub async fn open(
        connection: Connection,
        context: String,
        namespace: &str,
        package: &str,
        (proof, disproven): (&'a Proof, &'a BTreeSet<&'a str>),
    ) -> Result<Self> {
        let api = connection.open().await?;
        let stored = admin::subscription(&api, namespace, package).await?;
        let subscription = Parsed::<Subscription>::read(stored.clone());
        ensure!(
            subscription.spec.package == package,
            "{} is of another package",
            subscription.id()
        );
        let policy = Policy::read(&subscription).map_err(|problem| anyhow!(problem.message))?;
        let (status, version) =
            (subscription.status.clone().unwrap_or_default(), proof.version.parse()?);
        let target =
            Self { context, api, proof, disproven, version, stored, subscription, status, policy };
        if target.is_behind() {
            let Self { policy, version, .. } = &target;
            ensure!(!policy.spec.suspend, "spec.suspend stops its upgrades");
            let pin = policy.pin.clone().flatten().filter(|pin| pin != version);
            ensure!(pin.is_none(), "a rollback has pinned it; see `keelson rollback --release`");
            let range = policy.demanded(&Record::default()).filter(|range| !range.matches(version));
            range.map_or(Ok(()), |it| {
                Err(anyhow!("spec.version is {it}, which excludes {version}"))
            })?;
        }
        Ok(target)
    }

    fn is_behind(&self) -> bool {
        let installed =
            self.status.installed_version.as_ref().and_then(|it| Version::parse(it).ok());
        installed.is_none_or(|installed| installed < self.version)
    }

    pub fn lacks_approval(&self) -> bool {
        let has_digest = self.policy.approved_digest() == Some(&self.proof.digest);
        let covers = |it: &Version| *it > self.version || (*it == self.version && has_digest);
        self.is_behind() && !self.policy.approved.as_ref().is_some_and(covers)
    }

    fn approval(&self) -> Value {
        json!({"version": self.proof.version, "digest": self.proof.digest})
    }

    /// The Subscription with the approval, and with nothing that the cluster has added.
    pub fn manifest(&self) -> Value {
        let mut manifest = admin::as_written(&self.stored);
        manifest.set("/spec/upgrade/approve", self.approval());
        manifest
    }

    /// Shows what the approval would start. Fails if that would only be held.
    pub async fn show(&self, registry: &registry::Options) -> Result<()> {
        screen::title(&format!("== {}", self.context))?;
        let plan = admin::latest_plan(&self.api, &self.subscription).await?;
        let waiting = match plan.filter(|plan| plan.state.is_waiting()) {
            Some(plan) => Some(admin::review(&self.api, &plan.namespace, &plan.name).await?),
            None => None,
        };
        let open_hazards = match waiting.as_ref().filter(|it| it.plan.leads_to(&self.version)) {
            Some(review) => {
                diff::summarise(review)?;
                let has_digest =
                    review.bundles.iter().any(|it| it.digest.as_ref() == Some(&self.proof.digest));
                ensure!(has_digest, "its catalog has {} with another digest", self.version);
                review.plan.open_hazards
            }
            None => self.show_path(registry, waiting.as_ref()).await?,
        };
        output::result("")?;
        ensure!(
            open_hazards == 0,
            "a hazard would hold it; end or accept that, and run this again"
        );
        match standing::of(&self.status, self.proof, &self.status.history) {
            Standing::Stopped(why) => bail!(why),
            _ => Ok(()),
        }
    }

    /// For a version that its waiting plan does not lead to. Returns the number of open hazards.
    async fn show_path(
        &self,
        registry: &registry::Options,
        waiting: Option<&admin::Review>,
    ) -> Result<usize> {
        let reviews = preview::review(
            self.api.clone(),
            registry.clone(),
            Vec::new(),
            vec![self.manifest()],
            output::progress,
        )
        .await;
        let reviews = reviews.and_then(|all| match all.iter().find_map(|it| it.problem.as_ref()) {
            Some(problem) => Err(anyhow!("{problem}")),
            None => Ok(all),
        });
        match reviews {
            Ok(reviews) => {
                output::result(markdown::report(&reviews))?;
                let path =
                    reviews.iter().flat_map(|it| &it.path).filter(|it| it.approved_by.is_some());
                let own = path.filter(|it| it.package == self.subscription.spec.package);
                let own = Vec::from_iter(own.map(|it| it.version.as_str()));
                self.refuse_detour(|version| own.contains(&version))?;
                Ok(reviews.iter().flat_map(|it| &it.hazards).filter(|it| !it.accepted).count())
            }
            // The cluster may reach a registry that this machine does not, and checks each hop itself.
            Err(error) => {
                output::warn(format_args!(
                    "the path to {} cannot be shown from here: {error:#}",
                    self.version
                ));
                waiting.map(diff::summarise).transpose()?;
                let leads_to =
                    |version: Version| waiting.is_some_and(|it| it.plan.leads_to(&version));
                self.refuse_detour(|version| version.parse().is_ok_and(leads_to))?;
                Ok(0)
            }
        }
    }

    fn refuse_detour(&self, is_on_the_way: impl Fn(&str) -> bool) -> Result<()> {
        match self.disproven.iter().find(|version| is_on_the_way(version)) {
            Some(version) => bail!(admin::detour(version)),
            None => Ok(()),
        }
    }

    pub async fn approve(&self, dry_run: bool) -> Result<()> {
        let spec = json!({"upgrade": {"approve": self.approval()}});
        admin::amend(&self.api.rehearsing(dry_run), &self.stored, spec).await?;
        output::done(format_args!("{}: {} is approved", self.context, self.version), dry_run)
    }

    pub async fn await_verdict(&self, patience: Patience) -> Result<()> {
        let (context, held_since) = (&self.context, Cell::new(None::<Instant>));
        let standing = |found: &Value| {
            let status = typed("status", &found["status"]).ok().filter(|_| is_answered(found))?;
            Some(standing::of(&status, self.proof, &self.status.history))
        };
        let judge = |found: &Value| {
            let (standing, since) =
                (standing(found), held_since.take().unwrap_or_else(Instant::now));
            let limit =
                found["spec"]["upgrade"]["approve"].text("/version").trim_start_matches('v');
            let is_approved = Version::parse(limit).is_ok_and(|limit| limit >= self.version);
            match standing {
                None => Progress::Unanswered,
                Some(Standing::Done(_)) => Progress::Done,
                Some(Standing::Held(_)) if !is_approved => Progress::Failed(
                    "its approval has been taken out again. If Git holds the spec, use --dry-run -o yaml".into(),
                ),
                Some(Standing::UnderWay(news)) if news.is_empty() => Progress::Unanswered,
                Some(Standing::UnderWay(news)) => Progress::Waiting(format!("in {context}: {news}")),
                Some(Standing::Held(why)) if since.elapsed() < HOLD_PATIENCE => {
                    held_since.set(Some(since));
                    Progress::Retrying(format!("in {context}: {why}"))
                }
                Some(Standing::Held(why) | Standing::Stopped(why)) => Progress::Failed(why),
            }
        };
        let id = self.subscription.id();
        let found = patience
            .start(&self.api)
            .follow(&id, &judge)
            .await
            .with_context(|| format!("context {context}"))?;
        match standing(&found) {
            Some(Standing::Done(news)) => output::done(format_args!("{context}: {news}"), false),
            _ => Ok(()),
        }
    }
}
