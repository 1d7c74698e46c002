//! Has a chart rendered for a plan. The result is stored and named in the record before anyone sees
//! it, so random values outlast a restart and an approval.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use semver::Version;
use serde_json::json;

use super::adoption;
use super::settings::Settings;
use crate::api::{Error, Problem, Reason, kind, optional};
use crate::content::chart::Chart;
use crate::content::property::Gvk;
use crate::digest;
use crate::lifecycle::{
    Catch, Draft, Flow, Packed, Policy, Prepared, Record, Topic, Transition, View, Write, gather,
};
use crate::render::chart::{Order, Refusal, Rendition};
use crate::render::{Content, Scope};
use crate::wording::some_of;

/// What templates look up is not watched.
const RETRY_WITH_LOOKUPS: Duration = Duration::from_secs(60);
/// A busy node may be why Helm ran out of time.
const RETRY: Duration = Duration::from_secs(600);
/// A template may list them all, and each is read again at every look at the plan.
const MOST_FOLLOWED_SECRETS: usize = 20;

/// The chart that a stored revision was made from.
pub fn chart_in(draft: &Draft, packed: &Packed) -> Flow<Arc<Chart>> {
    draft.reserve(packed)?;
    Ok(draft.memo.get(&packed.digest, packed.clone(), |packed| {
        let source =
            packed.unpack()?.chart.ok_or(Error::other("a stored revision has no chart"))?;
        source.chart().map(Arc::new).map_err(Error::other)
    })?)
}

/// `record` has the config to go by. Waits if the chart or its values are at fault; the error has the
/// APIs that the cluster would have to serve first.
pub fn of(
    draft: &Draft,
    (record, policy): (&Record, Option<&Policy>),
    scope: &Scope,
    (chart, version): (&Arc<Chart>, &Version),
) -> Flow<Result<Packed, Vec<Gvk>>> {
    let order = order(draft, (record, policy), scope, (chart, version))?;
    let (key, inputs) = (&record.key, order.rendition.inputs.clone());
    // Its own CRDs may have changed the capabilities since it set out.
    let is_it =
        |it: &Rendition| it.chart == chart.digest && it.settings() == order.rendition.settings();
    let target =
        record.target.iter().map(|it| &it.revision).filter(|it| it.chart.iter().any(is_it));
    let mut prepared = record.rendered.as_ref().filter(|it| it.inputs == inputs);
    if prepared.map(|it| is_outdated(draft, scope, it)).transpose()? == Some(true) {
        prepared = None;
    }
    for content in target.map(|it| &it.content).chain(prepared.map(|it| &it.content)) {
        if let Some(packed) = optional(draft.stored(content).or_fail()?)? {
            return Ok(Ok(packed.clone()));
        }
    }

    let (now, retry) =
        (draft.clock.elapsed, if chart.asks_cluster { RETRY_WITH_LOOKUPS } else { RETRY });
    let known = draft.memory().refusal.clone().filter(|(of, refusal, due)| {
        let is_met = matches!(refusal, Refusal::Lacks(apis) if draft.custom_apis().any(|it| apis.contains(&it)));
        *of == inputs && now < *due && !is_met
    });
    let (refusal, due) = match known {
        Some((_, refusal, due)) => (refusal, due),
        None => match draft.render(order)? {
            Err(refusal) => (refusal.clone(), now + retry),
            Ok(packed) => {
                draft.write([Write::store(packed, false)])?;
                let secrets = relied_on(draft, scope, packed)?;
                let prepared = Prepared { inputs, content: packed.digest.clone(), secrets };
                return draft
                    .transit(key, Transition::Prepare(prepared))
                    .map(|()| Ok(packed.clone()));
            }
        },
    };
    draft.memory().refusal = Some((inputs, refusal.clone(), due));
    draft.wake_in(due - now);
    match refusal {
        Refusal::Lacks(apis) => {
            draft.until([Topic::any(kind::CRD, "")]);
            Ok(Err(apis))
        }
        Refusal::Fault(why) => {
            let message = format!("Chart {} {version} cannot be rendered: {why}", key.package);
            Err(Reason::RenderFailed.because(message).into())
        }
    }
}

/// The state of the Secrets that a rendering has looked up.
fn relied_on(
    draft: &Draft,
    scope: &Scope,
    packed: &Packed,
) -> Flow<BTreeMap<String, Option<String>>> {
    let Content { bundle, chart, .. } = draft.unpack(packed)?;
    let mut names =
        Vec::from_iter(chart.into_iter().flat_map(|source| source.looked_up.into_keys()));
    names.sort_by_key(|name| bundle.objects.iter().all(|own| own["metadata"]["name"] != *name));
    names.truncate(MOST_FOLLOWED_SECRETS);
    let states = gather(names.iter().map(|name| state_of(draft, scope, name)))?;
    Ok(names.into_iter().zip(states).collect())
}

/// A Secret that has gone does not count, as the rendering may have all that is left of it.
fn is_outdated(draft: &Draft, scope: &Scope, prepared: &Prepared) -> Flow<bool> {
    let all = prepared.secrets.iter().map(|(name, then)| {
        Ok(state_of(draft, scope, name)?.is_some_and(|now| Some(now) != *then))
    });
    Ok(gather(all)?.contains(&true))
}

fn state_of(draft: &Draft, scope: &Scope, secret: &str) -> Flow<Option<String>> {
    let live = draft.object(&kind::SECRET.id(&scope.namespace, secret))?;
    Ok(live.map(|live| digest::short(live["data"].to_string())))
}

/// Renders for that minor and patch version of Kubernetes, or else for the cluster's own, and stores nothing.
pub fn for_kubernetes(
    draft: &Draft,
    of: (&Record, Option<&Policy>),
    scope: &Scope,
    chart: (&Arc<Chart>, &Version),
    kubernetes: Option<[u64; 2]>,
) -> Flow<Result<Packed, Refusal>> {
    draft.render(Order { kubernetes, ..order(draft, of, scope, chart)? }).cloned()
}

pub fn waiting_for(apis: &[Gvk]) -> Problem {
    Reason::WaitingForDependency.because(format!(
        "The chart has objects of {}, which the cluster does not serve. Install what provides that, \
         or set values that do without.",
        some_of(apis, 5)
    ))
}

fn order(
    draft: &Draft,
    (record, policy): (&Record, Option<&Policy>),
    scope: &Scope,
    (chart, version): (&Arc<Chart>, &Version),
) -> Flow<Order> {
    let mut settings = Settings::of(draft, record, policy)?;
    let adopted = adoption::release(draft, record, &settings.release)?;
    if let Some(release) = &adopted {
        if release.version != *version {
            return Err(adoption::refusal(&settings.release, &format!(
                "it runs {}, and the spec leads to {version}. Ask for what it runs, and upgrade afterwards",
                release.version
            ))
            .into());
        }
        // Values that differ from the release's are the next plan.
        settings.values = release.values.clone();
    }
    let is_adopted = adopted.is_some() || adoption::runs_unrecorded(draft, record, version)?;
    let before = record.current.as_ref();
    let mut rendition = Rendition {
        chart: chart.digest.clone(),
        reconfigures: before.iter().flat_map(|it| &it.chart).any(|it| it.chart == chart.digest),
        is_adopted,
        ..settings.rendition()
    };
    let inputs = json!([
        rendition,
        scope.namespace,
        capabilities(draft, chart),
        before.map(|before| &before.content),
        adopted.as_ref().map(|release| release.revision),
    ]);
    rendition.inputs = digest::sha256(inputs.to_string());
    Ok(Order {
        chart: chart.clone(),
        package: record.key.package.clone(),
        version: version.clone(),
        namespace: scope.namespace.clone(),
        account: scope.service_account.clone(),
        values: settings.values,
        open_values: settings.open_values,
        concealed: settings.concealed,
        is_upgrade: before.is_some(),
        kubernetes: None,
        adopted: adopted.map(|release| release.manifests),
        rendition,
    })
}

/// Only what the chart asks about, so that no unrelated CRD takes a plan's approval away.
fn capabilities(view: &View, chart: &Chart) -> (Option<[u64; 2]>, BTreeSet<String>) {
    let apis = view.custom_apis().take_while(|_| !chart.asked_apis.is_empty());
    let names = apis.flat_map(|Gvk { group, version, kind }| {
        [format!("{group}/{version}/{kind}"), format!("{group}/{version}")]
    });
    let version = view.kube_version().map(|version| [version.major, version.minor]);
    (version, names.filter(|name| chart.asked_apis.contains(name)).collect())
}
