//! Gives [`lifecycle::preview`] a real cluster to read, and no client that can write.

use std::time::Duration;

use anyhow::Context;
use clap::{Args, FromArgMatches};
use serde_json::Value;

use super::Settings;
use super::reader::{Holdings, Reader};
use crate::api::{Reason, Result, kind, optional};
use crate::cluster::Api;
use crate::compare::kubernetes::Leap;
use crate::lifecycle::preview::forecast::Outlook;
use crate::lifecycle::preview::{self, Review};
use crate::lifecycle::{Answer, Attempt, Clock, Options, Query, View};
use crate::sources::registry;

const PULL_POLL: Duration = Duration::from_millis(100);

pub async fn review(
    api: Api,
    registry: registry::Options,
    pull_secret: Vec<String>,
    manifests: Vec<Value>,
    report: fn(&str),
) -> anyhow::Result<Vec<Review>> {
    let (reader, options) = start(&api, registry, pull_secret).await?;
    let view = reader.picture.view();
    Ok(preview::review(&Previewer { reader, report }, view, options, manifests).await?)
}

/// For the version `next` of Kubernetes. No `scope` stands for all namespaces.
pub async fn forecast(
    api: Api,
    registry: registry::Options,
    pull_secret: Vec<String>,
    (scope, next): (Option<&str>, &semver::Version),
) -> anyhow::Result<Outlook> {
    let (reader, options) = start(&api, registry, pull_secret).await?;
    let view = reader.picture.view();
    let reader = Previewer { reader, report: |_| {} };
    let from = view.kube_version().context("the cluster does not say its version")?.minor;
    Ok(preview::forecast::of(
        &reader,
        view,
        options,
        scope,
        Leap { from, to: next.minor, patch: next.patch },
    )
    .await?)
}

async fn start(
    api: &Api,
    registry: registry::Options,
    pull_secret: Vec<String>,
) -> anyhow::Result<(Reader, Options)> {
    anyhow::ensure!(
        optional(api.resource(&kind::SUBSCRIPTION.id("", "")).await)?.is_some(),
        "Keelson is not installed in this cluster; apply the output of `keelson manifests`"
    );
    let defaults = Settings::augment_args(clap::Command::new("")).try_get_matches_from([""])?;
    let settings = Settings { pull_secret, ..Settings::from_arg_matches(&defaults)? };
    let options = settings.options(&registry);
    Ok((Reader::start(api, &settings, registry).await?, options))
}

struct Previewer {
    reader: Reader,
    report: fn(&str),
}

impl preview::Reader for Previewer {
    fn clock(&self) -> Clock {
        self.reader.picture.clock()
    }

    fn report(&self, step: &str) {
        (self.report)(step);
    }

    /// A preview runs alone, so it holds on to nothing, and it can wait for a pull.
    async fn answer(&self, queries: &[Query], view: &mut View) -> Vec<Result<Answer>> {
        let is_pulling = |answer: &Result<Answer>| {
            matches!(answer, Ok(Answer::Pulled(Attempt { outcome: Err(problem), .. }))
                if problem.reason == Reason::UnpackingInProgress)
        };
        loop {
            let answers = self.reader.answer(queries, view, &Holdings::default()).await;
            if !answers.iter().any(is_pulling) {
                view.watch_like(&self.reader.picture.view());
                return answers;
            }
            tokio::time::sleep(PULL_POLL).await;
        }
    }
}
