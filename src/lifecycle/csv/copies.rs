//! The copies of a CSV that tell each watched namespace which operators act on it.

use std::sync::Arc;

use kube::ResourceExt;
use serde_json::json;

use super::verdict::Verdict;
use super::writer::Writer;
use crate::api::{OlmConfig, Reason, kind, labels};
use crate::digest;
use crate::lifecycle::{Flow, Operation, Topic};
use crate::render::{self, Part, Targets};

/// So many copies are in memory at once.
const BATCH: usize = 32;

pub fn write(writer: &mut Writer, verdict: &Verdict) -> Flow<()> {
    let (draft, scope, csv) = (writer.draft, writer.scope, writer.csv);
    let mut targets = Vec::from_iter(scope.other_targets());
    let everywhere =
        draft.settings.get("", OlmConfig::NAME).is_some_and(|it| it.copies_everywhere());
    if scope.targets == Targets::All && everywhere {
        let others = draft.namespaces.all().filter(|it| it.name != scope.namespace);
        targets.extend(others.filter(|it| !it.terminating).map(|namespace| &namespace.name));
    }
    let edition = json!([csv.uid(), csv.metadata.generation, verdict.phase]);
    let (edition, mut due) = (digest::short(edition.to_string()), Vec::new());
    for id in targets.into_iter().map(|namespace| kind::CSV.id(namespace, csv.name())) {
        let live = draft.live(&id);
        let from = live.and_then(|live| live.label(labels::COPIED_FROM));
        if draft.csvs.get(&id.namespace, &id.name).is_some()
            || from.is_some_and(|from| from != scope.namespace)
        {
            draft.until([Topic::object(&id)]);
            continue;
        }
        due.extend(live.is_none_or(|it| it.source.as_ref() != Some(&edition)).then(|| id.clone()));
        writer.tally.wanted.insert(id);
    }
    for ids in due.chunks(BATCH) {
        // The view's CSV lacks its description and icon.
        let Some(source) = draft.object(&csv.id())? else { break };
        let copies = ids.iter().map(|id| render::copied_csv(source, &id.namespace));
        let missing = copies.clone().filter(|copy| draft.live(&copy.id).is_none());
        writer.write(&Vec::from_iter(missing.map(Arc::new)))?;
        let message =
            format!("The operator runs in {} and watches this namespace.", scope.namespace);
        let status =
            json!({"phase": verdict.phase, "reason": Reason::Copied.name(), "message": message});
        let reports = ids.iter().filter_map(|id| {
            let (uid, status) = (draft.live(id)?.uid.clone(), status.clone());
            Some(
                Operation::Status { uid, status, version: None }
                    .on(id.clone())
                    .in_stage(Part::Copy),
            )
        });
        draft.write_for(Some(&writer.author), reports)?;
        // Last, since this is what says that a copy is complete.
        writer.write(&Vec::from_iter(copies.map(|mut copy| {
            copy.annotate(labels::SOURCE, &edition);
            Arc::new(copy)
        })))?;
    }
    Ok(())
}
