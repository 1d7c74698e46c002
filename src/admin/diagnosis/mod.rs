//! Follows an operator from its catalog to its pods, to find where it is stuck.
//!
//! A link is `Broken` only where the cause lies. One that merely suffers from another is `Waiting`
//! or `NotReached`.

mod choice;
mod link;
mod silence;
mod workload;

use serde::Serialize;

pub use self::link::{Link, LinkState};
pub use self::silence::silence;
use super::{Beyond, Installed, installed, latest_plan, package_of, read};
use crate::api::{HOME_NAMESPACE, Health, Reason, Result, Stage, kind};
use crate::cluster::Api;

#[derive(Clone, Debug, Serialize)]
pub struct Diagnosis {
    pub operator: Installed,
    pub links: Vec<Link>,
    /// What comes after the upgrade that waits.
    pub beyond: Option<Beyond>,
}

impl Diagnosis {
    /// What is seen of the workload counts for more than a status, which may be old.
    fn new(mut operator: Installed, links: Vec<Link>) -> Self {
        let runs = |link: &&Link| matches!(link.stage, Stage::Deployment | Stage::Pod);
        if operator.health == Health::Healthy
            && let Some(Link { stage, .. }) = links.iter().filter(runs).find(|it| it.is_broken())
        {
            operator.health = Health::Failing;
            operator.reason = Reason::ComponentUnhealthy.to_string();
            operator.message = format!(
                "A {stage} is broken, though the last report says healthy. The controller may not \
                 be reporting: kubectl -n {HOME_NAMESPACE} logs deployment/keelson"
            );
        }
        Self { operator, links, beyond: None }
    }

    /// The first link that is broken, or else the first that waits.
    pub fn first_broken(&self) -> Option<&Link> {
        let first = |state| self.links.iter().find(|link| link.state == state);
        first(LinkState::Broken).or_else(|| first(LinkState::Waiting))
    }
}

/// `name` is a Subscription's, else a package's, else a CSV's.
pub async fn diagnose(api: &Api, namespace: &str, name: &str) -> Result<Diagnosis> {
    let sources = installed::find(api, namespace, name).await?;
    let operator = &sources.summary;
    let groups = read::list(api, kind::OPERATOR_GROUP, Some(namespace), "").await;
    let group =
        Stage::OperatorGroup.judged(groups, |found| vec![choice::group(operator, &found)])?;
    let mut open = None;
    let mut links = match &sources.subscription {
        Some(subscription) => {
            let plan = read::permitted(latest_plan(api, subscription).await, &mut Vec::new())?;
            open = plan.flatten().filter(|plan| plan.state.is_waiting());
            choice::links(operator, subscription, group, open.as_ref())
        }
        None => group,
    };
    links.extend(workload::links(api, sources.csv().map(|csv| &**csv)).await?);
    links.extend(verification(operator));
    // What no link accounts for is a matter of the spec, such as a version that nothing leads to.
    if operator.health == Health::Failing
        && !links.iter().any(Link::is_broken)
        && let Some(link) = links.iter_mut().find(|link| link.stage == Stage::Resolution)
    {
        *link = choice::unmet_spec(operator, &operator.message);
    }
    let mut beyond = None;
    if let Some((subscription, next)) = sources
        .subscription
        .as_ref()
        .zip(open.as_ref().and_then(|it| Some(it.upgrade()?.to_string())))
    {
        let package = package_of(api, subscription).await;
        beyond = package.and_then(|package| Beyond::of(subscription, &package, &next));
    }
    let mut operator = sources.summary;
    operator.waiting_plan = open.map(|plan| plan.name).or(operator.waiting_plan);
    Ok(Diagnosis { beyond, ..Diagnosis::new(operator, links) })
}

/// Only for a verdict that says more than the pods do.
fn verification(operator: &Installed) -> Option<Link> {
    let verdict = operator.verification.as_ref().filter(|it| !it.is(Reason::NothingToWatch))?;
    let state = match () {
        () if operator.has_regressed() => LinkState::Broken,
        () if verdict.is(Reason::Verifying) => LinkState::Waiting,
        () if verdict.is(Reason::Regressed) => LinkState::NotReached,
        () => LinkState::Ok,
    };
    Some(Stage::Verification.is(state, &verdict.message).of(&verdict.evidence.version))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_workload_overrules_a_report_of_health() {
        let judged = |stage: Stage, state| {
            let reported = Installed { health: Health::Healthy, ..Installed::default() };
            Diagnosis::new(reported, vec![stage.is(state, "It crashes.")]).operator
        };
        for stage in [Stage::Deployment, Stage::Pod] {
            let operator = judged(stage, LinkState::Broken);
            assert_eq!(operator.health, Health::Failing);
            assert!(operator.message.contains("may not be reporting"), "{}", operator.message);
        }
        assert_eq!(judged(Stage::Catalog, LinkState::Broken).health, Health::Healthy);
        assert_eq!(judged(Stage::Pod, LinkState::Unknown).health, Health::Healthy);
    }
}
