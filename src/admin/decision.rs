//! Approving and rejecting a plan, and changing a Subscription, in the caller's name.

use serde_json::{Value, json};

use super::{Plan, PlanState, Shown};
use crate::api::{Error, ErrorKind, ObjectId, Parsed, Result, kind, labels};
use crate::cluster::Api;
use crate::json::Json;

const MAX_REASON_CHARS: usize = 1000;
const ATTEMPTS: usize = 5;

/// The caller's name, as the API server knows it.
pub async fn whoami(api: &Api) -> Result<String> {
    let question = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    Ok(api.create(&question).await?.text("/status/userInfo/username").to_owned())
}

/// Also lifts a rejection. Returns who signed.
pub async fn approve(api: &Api, plan: Shown<'_>, dry_run: bool) -> Result<String> {
    let user = whoami(api).await?;
    let annotations = json!({labels::APPROVED_BY: user, labels::REJECTED: null});
    let patch = json!({"metadata": {"annotations": annotations}, "spec": {"approved": true}});
    decide(&api.rehearsing(dry_run), plan, Plan::check_approvable, patch).await?;
    Ok(user)
}

/// Returns who signed.
pub async fn reject(api: &Api, plan: Shown<'_>, reason: &str, dry_run: bool) -> Result<String> {
    let reason = reason.trim();
    if reason.chars().count() > MAX_REASON_CHARS {
        let message = format!("the reason may have at most {MAX_REASON_CHARS} characters");
        return Err(ErrorKind::Invalid.because(message));
    }
    let user = whoami(api).await?;
    let note =
        format!("{} (by {user})", if reason.is_empty() { "No reason given" } else { reason });
    let patch = json!({"metadata": {"annotations": {labels::REJECTED: note}}});
    decide(&api.rehearsing(dry_run), plan, Plan::check_waiting, patch).await?;
    Ok(user)
}

/// Merges `spec` into `subscription`, unless someone else has changed its spec since it was read.
/// Returns who signed.
pub async fn amend(api: &Api, subscription: &Value, spec: Value) -> Result<String> {
    let (id, user) = (ObjectId::of(subscription), whoami(api).await?);
    let mut patch = json!({"metadata": {"annotations": {labels::CHANGED_BY: user}}, "spec": spec});
    let is_same = |live: &Value| {
        ["/metadata/uid", "/metadata/generation"]
            .iter()
            .all(|it| live.at(it) == subscription.at(it))
    };
    let mut attempts = 0;
    loop {
        let live = api.get(&id).await?.filter(is_same);
        let live =
            live.ok_or_else(|| conflict(format!("{id} was changed meanwhile; run this again")))?;
        patch.set("/metadata/resourceVersion", live.text("/metadata/resourceVersion"));
        attempts += 1;
        match api.merge(&id, &patch).await {
            Err(error) if error.is_conflict() && attempts < ATTEMPTS => {}
            outcome => return outcome.map(|_| user),
        }
    }
}

fn conflict(message: String) -> Error {
    ErrorKind::Conflict.because(message)
}

impl Plan {
    fn check_waiting(&self) -> Result<()> {
        let Self { name, state, .. } = self;
        let refusal = || conflict(format!("plan {name} is not waiting: its state is {state:?}"));
        state.is_waiting().then_some(()).ok_or_else(refusal)
    }

    pub fn check_approvable(&self) -> Result<()> {
        let Self { name, message, .. } = self;
        let status = match self.state {
            PlanState::Held => format!("held. {message}"),
            PlanState::Approved => "has not started; `keelson status` says why".into(),
            _ => return self.check_waiting(),
        };
        Err(conflict(format!("plan {name} is approved already, and {status}")))
    }
}

async fn decide(
    api: &Api,
    shown: Shown<'_>,
    check: fn(&Plan) -> Result<()>,
    mut patch: Value,
) -> Result<()> {
    let id = kind::INSTALL_PLAN.id(shown.namespace, shown.name);
    let mut attempts = 0;
    loop {
        let Some(live) = api.get(&id).await?.filter(|it| it["metadata"]["uid"] == shown.uid) else {
            return Err(conflict(format!(
                "plan {} was withdrawn or replaced after it was shown; review the present one",
                shown.name
            )));
        };
        patch.set("/metadata/uid", shown.uid);
        patch.set("/metadata/resourceVersion", live.text("/metadata/resourceVersion"));
        check(&Plan::of(&Parsed::read(live)))?;
        attempts += 1;
        match api.merge(&id, &patch).await {
            Err(error) if (error.is_conflict() || error.is_not_found()) && attempts < ATTEMPTS => {}
            outcome => return outcome.map(drop),
        }
    }
}
