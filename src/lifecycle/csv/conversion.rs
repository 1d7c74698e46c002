//! Keeps CRDs' conversion pointed only at webhooks that answer.

use serde_json::{Value, json};

use super::writer::Writer;
use crate::api::{Csv, Parsed, kind};
use crate::json::Json;
use crate::lifecycle::guard::Author;
use crate::lifecycle::{Draft, Flow, Operation};
use crate::render::serving::Certificates;
use crate::render::{Object, Part, crd};

const CONVERSION: &str = "/spec/conversion";
const SERVICE: &str = "/spec/conversion/webhook/clientConfig/service";

pub fn converted(csv: &Csv) -> impl Iterator<Item = &String> {
    csv.spec.webhooks.iter().filter(|hook| hook.converts()).flat_map(|hook| &hook.conversion_crds)
}

/// For a CSV with no install, whose CRDs nothing else writes.
pub fn switch_on(writer: &Writer, certs: &Certificates) -> Flow<()> {
    point(writer, certs, |_, _| true)
}

/// Has the CRDs that call these webhooks already trust `certs`, before those are served.
pub fn renew(writer: &Writer, certs: &Certificates) -> Flow<()> {
    point(writer, certs, |live, wanted| live.at(SERVICE) == wanted.at(SERVICE))
}

fn point(writer: &Writer, certs: &Certificates, is_due: fn(&Value, &Value) -> bool) -> Flow<()> {
    for name in converted(writer.csv) {
        let mut wanted = Object::new(kind::CRD.id("", name), Part::Crd, json!({}));
        crd::add_conversion(&mut wanted, writer.csv, certs);
        if let Some(live) = writer.draft.object(&wanted.id)?
            && is_due(live, &wanted.body)
            && live.at(CONVERSION) != wanted.body.at(CONVERSION)
        {
            let patch = Operation::Patch(wanted.body).on(wanted.id);
            writer.draft.write_for(Some(&writer.author), [patch])?;
        }
    }
    Ok(())
}

/// Switches off the conversions that `leaving` served and no other CSV in its namespace takes on.
pub fn switch_off(draft: &Draft, leaving: &Parsed<Csv>) -> Flow<()> {
    let author = Author::of_csv(leaving.home(), leaving.name());
    for name in converted(leaving) {
        let all = draft.csvs.within(author.namespace);
        let mut others = all.filter(|other| other.name() != author.csv && !other.is_deleting());
        let id = kind::CRD.id("", name);
        if !others.any(|other| converted(other).any(|theirs| theirs == name))
            && draft.object(&id)?.is_some_and(|it| it.at(SERVICE)["namespace"] == author.namespace)
        {
            let off = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
            draft.write_for(Some(&author), [Operation::Patch(off).on(id)])?;
        }
    }
    Ok(())
}
