//! A fresh look at a verified operator's objects. Its verdict may be a day old, and nothing has
//! watched them since.

use std::collections::BTreeSet;

use serde_json::Value;

use super::read;
use crate::api::{Csv, Parsed, Result, Subscription, kind, labels};
use crate::cluster::{self, Api};
use crate::json::Json;
use crate::lifecycle::survey::Survey;
use crate::lifecycle::{Policy, stored_objects};
use crate::render::names;
use crate::wording::count;

/// Why the verdict on `version` is out of date, if that version runs and more objects fail than did
/// before it came.
pub async fn recheck(
    api: &Api,
    subscription: &Parsed<Subscription>,
    version: &str,
) -> Result<Option<String>> {
    let status = subscription.status.clone().unwrap_or_default();
    let Some(csv) =
        status.installed_csv.filter(|_| status.installed_version.as_deref() == Some(version))
    else {
        return Ok(None);
    };
    let Some(csv) = api.get(&kind::CSV.id(subscription.home(), &csv)).await? else {
        return Ok(Some("Its ClusterServiceVersion is gone.".into()));
    };
    let csv = Parsed::<Csv>::read(csv);
    let owned = BTreeSet::from_iter(csv.spec.crds.owned.iter().map(|it| it.name.as_str()));
    let targets = csv.annotation(labels::TARGET_NAMESPACES).unwrap_or_default();
    let mut collections = Vec::new();
    let mut add = |crd: Value| {
        let marks = crd.at("/metadata/labels").as_object().into_iter().flatten();
        let is_alone =
            marks.filter(|(key, _)| key.starts_with(labels::OPERATOR_PREFIX)).count() == 1;
        // A chart owns no CRD, and its operator does not learn of its group's targets.
        let is_owned = owned.contains(crd.text("/metadata/name"));
        let Some(all) = stored_objects::served(&crd).filter(|_| is_owned || is_alone) else {
            return;
        };
        match is_owned && crd.text("/spec/scope") == "Namespaced" {
            true => collections.extend(targets.split(',').map(|it| all.sibling(it, ""))),
            false => collections.push(all),
        }
    };
    let mark = names::operator_label(&subscription.spec.package, subscription.home());
    read::each(api, kind::CRD, None, &mark, &mut add).await?;

    let rules = Policy::read(subscription).map(|it| it.verify.rules).unwrap_or_default();
    let found = cluster::survey(api, &Survey { collections, rules, ..Survey::default() }).await?;
    let before = status.verification.unwrap_or_default().already_failing;
    let failing = count(found.already_failing as usize, "failing object");
    Ok(found.unreadable.or((found.already_failing > before).then(|| {
        format!("It now has {failing} there, and its verdict allows for {before}. If the version is not the cause, give --ignore-objects.")
    })))
}
