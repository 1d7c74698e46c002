//! Blocks what another cluster has not proven.

use anyhow::Result;
use semver::Version;

use crate::admin;
use crate::cli::demand::Demand;
use crate::cluster::Api;
use crate::lifecycle::preview::{PathStep, Review};

/// Each package needs a proof of the version at which it would come to rest.
pub async fn demand(
    api: &Api,
    context: &str,
    demand: &Demand,
    reviews: &mut [Review],
) -> Result<()> {
    for review in reviews.iter_mut().filter(|review| review.problem.is_none()) {
        let mut faults = Vec::new();
        for PathStep { package, version, digest, .. } in ends(review) {
            let mut best = Err("It has no Subscription there.".to_owned());
            for there in admin::subscriptions_to(api, &review.namespace, package).await? {
                let status = there.status.clone().unwrap_or_default();
                let disproven = admin::disproven(&status);
                let mut path = review.path.iter().filter(|it| it.approved_by.is_some());
                let bad =
                    path.find(|it| it.package == *package && disproven.contains(&*it.version));
                best = best.or(match (demand.proof(api, &there, version).await?, bad) {
                    (Ok(proof), _) if proof.digest != *digest => {
                        Err(format!("What is verified there has the digest {}.", proof.digest))
                    }
                    (Ok(_), Some(step)) => Err(admin::detour(&step.version)),
                    (proof, _) => proof,
                });
            }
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
