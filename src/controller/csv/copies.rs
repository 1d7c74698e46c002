//! The copies of a CSV that tell each watched namespace which operators act on it.

use kube::ResourceExt;
use serde_json::json;

use super::Verdict;
use crate::api::{OlmConfig, Result, kind, labels, optional};
use crate::controller::writer::Writer;
use crate::digest;
use crate::render::{self, Targets};

pub async fn write(writer: &Writer<'_>, verdict: &Verdict) -> Result<()> {
    let (context, scope, csv) = (writer.context, writer.scope, &writer.csv);
    let mut targets: Vec<String> = scope.other_targets().cloned().collect();
    let everywhere = || {
        context
            .watched
            .settings
            .get("", OlmConfig::NAME)
            .is_some_and(|config| config.copies_everywhere())
    };
    if scope.targets == Targets::All && everywhere() {
        let open = context
            .watched
            .namespaces
            .list("")
            .into_iter()
            .filter(|n| !n.terminating && n.name != scope.namespace);
        targets.extend(open.map(|namespace| namespace.name.clone()));
    }
    // The cached CSV lacks its description and icon, so the whole is read only when a copy is due.
    let edition =
        digest::short(json!([csv.uid(), csv.metadata.generation, verdict.phase]).to_string());
    let mut source = None;
    for namespace in targets {
        let id = kind::CSV.id(&namespace, &csv.name_any());
        let live = context.managed.get(&id);
        let from = live.as_ref().and_then(|live| live.label(labels::COPIED_FROM));
        if context.watched.csvs.peek(&namespace, &id.name).is_some()
            || from.is_some_and(|from| from != scope.namespace)
        {
            continue;
        }
        writer.keep(id.clone());
        let is_new = live.is_none();
        if live.is_some_and(|live| live.source.as_ref() == Some(&edition)) {
            continue;
        }
        if source.is_none() {
            source = context.api.get(&csv.id()).await?;
        }
        let Some(source) = &source else { return Ok(()) };
        let mut copy = render::copied_csv(source, &namespace);
        if is_new {
            writer.write(vec![copy.clone()]).await?;
        }
        let message =
            format!("The operator runs in {} and watches this namespace.", scope.namespace);
        let status = json!({"phase": verdict.phase, "reason": "Copied", "message": message});
        if let Some(live) = context.managed.get(&id) {
            optional(context.api.set_status(&id, &live.uid, status).await)?;
        }
        // Last, since this is what says that the copy is complete.
        copy.annotate(labels::SOURCE, &edition);
        writer.write(vec![copy]).await?;
    }
    Ok(())
}
