//! Keeps CRDs' conversion pointed only at webhooks that answer.

use kube::ResourceExt;
use serde_json::{Value, json};

use crate::api::{Csv, Result, kind};
use crate::controller::Context;
use crate::controller::writer::{Writer, actor};
use crate::json::Json;
use crate::render::serving::Certificates;
use crate::render::{Object, Part, crd};

const CONVERSION: &str = "/spec/conversion";
const SERVICE: &str = "/spec/conversion/webhook/clientConfig/service";

fn converted(csv: &Csv) -> impl Iterator<Item = &String> {
    csv.spec.webhooks.iter().filter(|hook| hook.converts()).flat_map(|hook| &hook.conversion_crds)
}

/// For a CSV with no install, whose CRDs nothing else writes.
pub async fn switch_on(writer: &Writer<'_>, certs: &Certificates) -> Result<()> {
    point(writer, certs, |_, _| true).await
}

/// Has the CRDs that call these webhooks already trust `certs`, before those are served.
pub async fn renew(writer: &Writer<'_>, certs: &Certificates) -> Result<()> {
    point(writer, certs, |live, wanted| live.at(SERVICE) == wanted.at(SERVICE)).await
}

async fn point(
    writer: &Writer<'_>,
    certs: &Certificates,
    is_due: fn(&Value, &Value) -> bool,
) -> Result<()> {
    let (context, csv) = (writer.context, &writer.csv);
    for name in Vec::from_iter(converted(csv)) {
        let mut wanted = Object::new(kind::CRD.id("", name), Part::Crd, json!({}));
        crd::add_conversion(&mut wanted, csv, certs);
        let Some(live) = context.api.get(&wanted.id).await? else {
            continue;
        };
        if is_due(&live, &wanted.body) && live.at(CONVERSION) != wanted.body.at(CONVERSION) {
            actor(context, writer.scope, Part::Crd, false).merge(&wanted.id, &wanted.body).await?;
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
        if others.iter().any(|other| converted(other).any(|theirs| theirs == name)) {
            continue;
        }
        let id = kind::CRD.id("", name);
        let live = context.api.get(&id).await?.unwrap_or_default();
        if live.at(SERVICE).text("/namespace") == namespace {
            let off = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
            context.api.merge(&id, &off).await?;
        }
    }
    Ok(())
}
