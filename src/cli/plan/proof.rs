//! Blocks what another cluster has not proven.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use semver::Version;

use crate::admin::{self, Proof};
use crate::cluster::Api;
use crate::lifecycle::preview::{PathStep, Review};

/// Each package needs a proof of the version at which it would come to rest.
pub async fn demand(
    api: &Api,
    context: &str,
    soaked: Option<Duration>,
    reviews: &mut [Review],
) -> Result<()> {
    for review in reviews.iter_mut().filter(|review| review.problem.is_none()) {
        let mut faults = Vec::new();
        for PathStep { package, version, digest, .. } in ends(review) {
            let statuses = admin::statuses_of(api, &review.namespace, package).await?;
            let proofs =
                statuses.iter().map(|status| match Proof::of(status, version, Timestamp::now())? {
                    proof if proof.digest == *digest => proof.soaked_for(soaked),
                    proof => {
                        Err(format!("What is verified there has the digest {}.", proof.digest))
                    }
                });
            let best =
                proofs.reduce(Result::or).unwrap_or(Err("It has no Subscription there.".into()));
            faults.extend(
                best.err()
                    .map(|why| format!("{package} {version} is not proven in {context}. {why}")),
            );
        }
        review.problem = Some(faults.join("\n")).filter(|faults| !faults.is_empty());
    }
    Ok(())
}

/// A plan that would wait for approval runs nothing, and neither a way back nor other values is new.
fn ends(review: &Review) -> Vec<&PathStep> {
    let installed = review.installed_version.as_deref().and_then(|it| Version::parse(it).ok());
    let mut ends = Vec::<&PathStep>::new();
    for step in review.path.iter().rev().filter(|step| step.approved_by.is_some()) {
        let is_new =
            step.package != review.package || Version::parse(&step.version).ok() > installed;
        ends.extend((is_new && ends.iter().all(|it| it.package != step.package)).then_some(step));
    }
    ends
}
