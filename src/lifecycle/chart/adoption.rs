//! Takes over a release that Helm has installed. The first revision has the release's own manifests,
//! so nothing restarts and no random value changes.

use std::sync::Arc;

use semver::Version;
use serde_json::{Value, json};

use super::settings;
use crate::api::{Hazard, ObjectId, Problem, Reason, kind, labels};
use crate::compare::changes::differing_fields;
use crate::content::chart::release::{self, Release};
use crate::json::Json;
use crate::lifecycle::csv::writer::Writer;
use crate::lifecycle::fields::Predecessor;
use crate::lifecycle::hazards::Hazards;
use crate::lifecycle::{
    Catch, Draft, Flow, Listing, Operation, Record, Revision, Snapshot, View, account, gather,
    outline, unadopted,
};
use crate::render::{Object, Part};

/// In place of `helm`, so that Helm no longer finds the release and its history is still there.
const NEW_OWNER: &str = "keelson";

pub fn refusal(release: &str, why: &str) -> Problem {
    Reason::CannotAdopt.because(format!("Helm's release {release} cannot be taken over: {why}."))
}

fn secrets<'a>(snapshot: &Snapshot<'a>, namespace: &str, name: &str) -> Flow<&'a [Value]> {
    snapshot.list(Listing::HelmRelease { namespace: namespace.into(), name: name.into() })
}

/// The release to take over, if the Subscription asks for that and there is one.
pub fn release(draft: &Draft, record: &Record, name: &str) -> Flow<Option<Release>> {
    let (key, subscription) = (&record.key, draft.view.subscription(&record.key));
    if record.active().is_some()
        || subscription.is_none_or(|it| it.annotation(labels::ADOPT) != Some("true"))
    {
        return Ok(None);
    }
    let secrets = secrets(draft, &key.namespace, name)?;
    let id = |secret: &Value| kind::SECRET.id(&key.namespace, secret.text("/metadata/name"));
    secrets.iter().try_for_each(|secret| settings::check_reader(draft, &id(secret)))?;
    // Helm's Secrets are not watched.
    secrets.first().inspect(|_| draft.wake_in(account::RECHECK * 6));
    match Release::latest(secrets).map_err(|why| refusal(name, &why))? {
        Some(release) if release.chart != key.package => {
            Err(refusal(name, &format!("it is of the chart {:.100}", release.chart)).into())
        }
        found => Ok(found),
    }
}

/// Whether that version of the chart is in the cluster with no record, as after a restore of only its
/// namespace. Its install hooks have run, and a second run might reset its data.
pub fn runs_unrecorded(view: &View, record: &Record, version: &Version) -> Flow<bool> {
    let csv = unadopted::candidate(view, &record.key).filter(|_| record.active().is_none());
    let Some(csv) = csv.filter(|csv| csv.spec.install.strategy == "helm") else { return Ok(false) };
    let (running, subscription) =
        (outline::of_csv(csv, "").version, view.subscription(&record.key));
    let skips_hooks = subscription.and_then(|it| it.annotation(labels::SKIP_HOOKS)) == Some("true");
    if running == *version || skips_hooks {
        return Ok(running == *version);
    }
    let message = format!(
        "Version {running} is in the cluster without its record, and the spec leads to {version}. Ask \
         for {running}, and upgrade afterwards. If the catalog lacks it, the annotation {}=true on the \
         Subscription installs {version} over it.",
        labels::SKIP_HOOKS
    );
    Err(Reason::CannotAdopt.because(message).into())
}

/// Whether the object with this `metadata` is part of the release that `revision` takes over. Helm
/// marks neither hooks nor the CRDs in a chart's folder `crds`, and a tenant cannot take those CRDs.
pub fn includes(
    revision: &Revision,
    (namespace, is_tenant): (&str, bool),
    id: &ObjectId,
    metadata: &Value,
) -> bool {
    let (chart, annotations) = (revision.chart.as_ref(), &metadata["annotations"]);
    chart.filter(|chart| chart.is_adopted).is_some_and(|chart| {
        match &annotations[labels::HELM_RELEASE] {
            Value::Null if id.is(kind::CRD) => !is_tenant,
            Value::Null => !annotations[labels::HELM_HOOK].is_null(),
            name => *name == chart.release && annotations[labels::HELM_NAMESPACE] == namespace,
        }
    })
}

/// For each workload whose pods would not stay as they are.
pub fn hazards(snapshot: &Snapshot, revision: &Revision, objects: &[Object]) -> Flow<Vec<Hazard>> {
    let workloads =
        objects.iter().filter(|it| it.part == Part::Deployment && it.id.is_service_workload());
    let hazards = gather(workloads.map(|workload| {
        let Some(live) = snapshot.object(&workload.id)? else { return Ok(None) };
        // A refusal shows in the plan's own dry run.
        let Ok((template, _)) = snapshot.dry_run(workload.clone(), None).or_fail()? else {
            return Ok(None);
        };
        let fields = differing_fields("", live.at("/spec/template"), template);
        let of_version = Hazards { version: revision.version() };
        Ok((!fields.is_empty()).then(|| of_version.restarted_pods(&workload.id, &fields)))
    }))?;
    Ok(hazards.into_iter().flatten().collect())
}

/// Puts the release out of Helm's reach, before anything else is written.
pub fn retire_release(writer: &Writer, name: &str) -> Flow<()> {
    let (draft, namespace) = (writer.draft, writer.author.namespace);
    let patches = secrets(draft, namespace, name)?.iter().map(|secret| {
        let patch = json!({"metadata": {"labels": {release::OWNER: NEW_OWNER}}});
        Operation::Patch(patch).on(kind::SECRET.id(namespace, secret.text("/metadata/name")))
    });
    draft.write_for(Some(&writer.author), patches).map(drop)
}

/// Makes Helm's fields Keelson's, so that later versions can change and remove them.
pub fn take_fields<'a>(
    Writer { draft, author, .. }: &Writer,
    objects: impl Iterator<Item = &'a Arc<Object>>,
) -> Flow<()> {
    let own = objects.filter(|object| author.claims(&object.id));
    let writes = own
        .map(|it| Operation::TakeOver(Predecessor::Helm).on(it.id.clone()).in_stage(Part::Shipped));
    draft.write_for(Some(author), writes).map(drop)
}
