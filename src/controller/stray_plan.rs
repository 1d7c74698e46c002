//! InstallPlans that Keelson did not make. None is ever carried out, even if it is marked approved.

use std::time::Duration;

use kube::ResourceExt;

use super::{Context, now};
use crate::api::{Condition, InstallPlanStatus, PlanPhase, Result, kind, labels};

const POLL: Duration = Duration::from_secs(2);

pub async fn reconcile(context: &Context, namespace: &str, name: &str) -> Result<()> {
    let plans = &context.watched.plans;
    let Some(plan) = plans.peek(namespace, name) else {
        return Ok(());
    };
    let phase = plan.status.as_ref().map(|status| status.phase);
    if phase.is_some_and(PlanPhase::is_over) || plan.labels().contains_key(labels::PACKAGE) {
        return Ok(());
    }
    let owners = plan.owner_references().iter().filter(|owner| owner.kind == kind::SUBSCRIPTION.1);
    if owners.count() == 0 {
        let message =
            "Keelson has no record of this plan, so it is void. Plans come from Subscriptions.";
        let mut conditions =
            vec![Condition::new("Installed", false, "InstallComponentFailed", message)];
        Condition::stamp(&mut conditions, &[], None, &now());
        let status = InstallPlanStatus {
            phase: PlanPhase::Failed,
            message: Some(message.into()),
            conditions,
            ..Default::default()
        };
        return plans.set_status(&context.api, &plan, &status).await;
    }
    // OLM left it waiting. It goes once each Subscription that it held back has taken note of that.
    let subscriptions = context.watched.subscriptions.peek_list(namespace);
    if subscriptions.iter().any(|subscription| subscription.latest_plan() == Some(name)) {
        context.tasks.again_in(POLL);
        return Ok(());
    }
    context.api.delete(&plan.id(), plan.uid().as_deref()).await
}
