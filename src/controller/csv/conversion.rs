//! Keeps CRDs' conversion pointed only at webhooks that answer.

use kube::ResourceExt;
use serde_json::json;

use super::Verdict;
use crate::api::Csv;
use crate::cluster::Result;
use crate::controller::Context;
use crate::controller::writer::{Writer, actor};
use crate::json::Json;
use crate::render::serving::Certificates;
use crate::render::{Object, Part, crd, kind};

const CONVERSION: &str = "/spec/conversion";

fn converted(csv: &Csv) -> impl Iterator<Item = &String> {
    csv.spec
        .webhooks
        .iter()
        .filter(|hook| hook.converts())
        .flat_map(|hook| &hook.conversion_crds)
}

/// For a CSV with no install, whose CRDs nothing else writes.
pub async fn switch_on(writer: &Writer<'_>, certs: &Certificates, verdict: &Verdict) -> Result<()> {
    let (context, csv) = (writer.context, &writer.csv);
    for name in Vec::from_iter(converted(csv)) {
        let mut wanted = Object::new(kind::CRD.id("", name), Part::Crd, json!({}));
        crd::add_conversion(&mut wanted, csv, certs);
        let Some(live) = context.api.get(&wanted.id).await? else {
            continue;
        };
        let due = verdict.is_healthy() || crd::converts_by_webhook(&live);
        if due && live.at(CONVERSION) != wanted.body.at(CONVERSION) {
            actor(context, writer.scope, Part::Crd, false)
                .merge(&wanted.id, &wanted.body)
                .await?;
        }
    }
    Ok(())
}

/// Switches off the conversions that `leaving` served and no other CSV in its namespace takes on.
pub async fn switch_off(context: &Context, leaving: &Csv) -> Result<()> {
    let namespace = leaving.namespace().unwrap_or_default();
    let mut others = context.watched.csvs.peek_list(&namespace);
    others.retain(|other| other.name_any() != leaving.name_any() && !other.is_deleting());
    for name in Vec::from_iter(converted(leaving)) {
        if others
            .iter()
            .any(|other| converted(other).any(|theirs| theirs == name))
        {
            continue;
        }
        let id = kind::CRD.id("", name);
        let live = context.api.get(&id).await?.unwrap_or_default();
        if live
            .at(CONVERSION)
            .text("/webhook/clientConfig/service/namespace")
            == namespace
        {
            let off = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
            context.api.merge(&id, &off).await?;
        }
    }
    Ok(())
}
