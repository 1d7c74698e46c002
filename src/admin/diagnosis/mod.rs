//! Follows an operator from its catalog to its pods, to find where it is stuck.
//!
//! A link is `Broken` only where the cause lies. One that merely suffers from another is `Waiting`
//! or `NotReached`.

mod choice;
mod workload;

use std::fmt;

use serde::Serialize;

use super::{Installed, installed, latest_plan, read};
use crate::api::{HOME_NAMESPACE, Health, Reason, Result, Stage, kind};
use crate::cluster::Api;

#[derive(Clone, Debug, Serialize)]
pub struct Diagnosis {
    pub operator: Installed,
    pub links: Vec<Link>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Link {
    pub stage: Stage,
    /// The name of the object that stands for it.
    pub object: Option<String>,
    pub state: LinkState,
    pub message: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum LinkState {
    Ok,
    Waiting,
    Broken,
    /// The caller may not read it.
    Unknown,
    NotReached,
}

impl fmt::Display for LinkState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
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
        Self { operator, links }
    }

    /// The first link that is broken, or else the first that waits.
    pub fn first_broken(&self) -> Option<&Link> {
        let first = |state| self.links.iter().find(|link| link.state == state);
        first(LinkState::Broken).or_else(|| first(LinkState::Waiting))
    }
}

impl Stage {
    fn is(self, state: LinkState, message: impl Into<String>) -> Link {
        Link { stage: self, object: None, state, message: message.into(), remedy: None }
    }

    fn not_reached(self) -> Link {
        self.is(LinkState::NotReached, "")
    }

    /// `judge`'s links, unless what it needs may not be read.
    fn judged<T>(self, found: Result<T>, judge: impl FnOnce(T) -> Vec<Link>) -> Result<Vec<Link>> {
        match found {
            Err(error) if error.is_forbidden() => {
                Ok(vec![self.is(LinkState::Unknown, error.message)])
            }
            found => found.map(judge),
        }
    }
}

impl Link {
    fn of(self, object: &str) -> Self {
        Self { object: read::non_empty(object), ..self }
    }

    fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }

    fn is_broken(&self) -> bool {
        self.state == LinkState::Broken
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
    // What no link accounts for is a matter of the spec, such as a version that nothing leads to.
    if operator.health == Health::Failing
        && !links.iter().any(Link::is_broken)
        && let Some(link) = links.iter_mut().find(|link| link.stage == Stage::Resolution)
    {
        *link = choice::unmet_spec(operator, &operator.message);
    }
    let mut operator = sources.summary;
    operator.waiting_plan = open.map(|plan| plan.name).or(operator.waiting_plan);
    Ok(Diagnosis::new(operator, links))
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
