//! CRDs' conversion webhooks. A request is converted or it fails, and is never answered by pruning.

use std::sync::Arc;

use serde_json::{Value, json};

use super::migration;
use super::writer::Writer;
use crate::api::{Csv, Error, ErrorKind, ObjectId, Parsed, Problem, Reason, Reference, kind};
use crate::json::Json;
use crate::lifecycle::guard::Author;
use crate::lifecycle::{Catch, Draft, Flow, Operation, stored_objects};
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

/// Before its pods are up. Only a CRD that another's webhook still converts has to wait for those.
pub fn renew(writer: &Writer, certs: &Certificates) -> Flow<()> {
    point(writer, certs, |live, wanted| {
        !crd::converts_by_webhook(live) || live.at(SERVICE) == wanted.at(SERVICE)
    })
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

/// Whether `live` calls a webhook that `csv` serves.
pub fn is_served_by(live: &Value, csv: &Parsed<Csv>) -> bool {
    live.at(SERVICE)["namespace"] == csv.home()
        && converted(csv).any(|name| live["metadata"]["name"] == *name)
}

fn patch(draft: &Draft, author: &Author, live: &Value, spec: Value) -> Flow<()> {
    let (id, patch) = (ObjectId::of(live), Operation::Patch(json!({"spec": spec})));
    let refusal = ErrorKind::Invalid.because(format!("that change of {id} could lose values"));
    draft.write_for(Some(author), [patch.on(id)])?.map_or(Ok(()), |_| Err(refusal.into()))
}

/// Brings every object to `version` while the webhook still answers. Returns the progress.
pub fn gather_objects(
    draft: &Draft,
    author: &Author,
    live: &Arc<Value>,
    version: &str,
    reports: bool,
) -> Flow<Option<Problem>> {
    if crd::storage_version(live) != version {
        // If the webhook is down, the switch would keep even the stored version from being written.
        draft.has_objects_in(&stored_objects::at_version(live, version))?;
        let mut switched = Value::clone(live);
        crd::store_as(&mut switched, version);
        patch(draft, author, live, json!({"versions": switched["spec"]["versions"]}))?;
    }
    match crd::stores_other_than(live, version) {
        true => migration::run(draft, author, live, vec![version.into()], reports),
        false => Ok(None),
    }
}

/// Serves only the storage version, which needs no webhook.
pub fn switch_off(draft: &Draft, author: &Author, live: &Value) -> Flow<()> {
    let mut versions = live.items("/spec/versions").to_vec();
    versions.iter_mut().for_each(|version| version.set("/served", version["storage"] == true));
    let off = json!({"strategy": "None", "webhook": null});
    patch(draft, author, live, json!({"conversion": off, "versions": versions}))
}

/// Ends the conversions that `leaving` served and no other CSV in its namespace takes on. Where the
/// objects cannot be brought to one version, the CRD keeps its webhook, and requests for them fail.
pub fn withdraw(draft: &Draft, leaving: &Parsed<Csv>) -> Flow<()> {
    let author = Author::of_csv(leaving.home(), leaving.name());
    for name in converted(leaving) {
        let all = draft.csvs.within(author.namespace);
        let mut others = all.filter(|other| other.name() != author.csv && !other.is_deleting());
        if others.any(|other| converted(other).any(|theirs| theirs == name)) {
            continue;
        }
        let id = kind::CRD.id("", name);
        let Some(live) = draft.object(&id)?.filter(|live| is_served_by(live, leaving)) else {
            continue;
        };
        match gather_objects(draft, &author, live, crd::storage_version(live), false).or_fail()? {
            Ok(_) => switch_off(draft, &author, live)?,
            Err(error) if migration::is_worth_retrying(draft, live, &error) => {
                return Err(error.into());
            }
            Err(Error { message, .. }) => {
                let message = format!(
                    "Objects of {name} are stored in several versions, and cannot be read until \
                     the operator is installed again: {message}"
                );
                draft.event(&Reference::from(&id), Reason::MigrationDeferred.because(message));
            }
        }
    }
    Ok(())
}
