//! Which operators block another version of Kubernetes, and which upgrades would clear the way.
//!
//! The upgrades are found as the controller would plan them, one after another in the same picture,
//! so their order is one that dependencies allow.

use std::collections::VecDeque;

use kube::ResourceExt;
use serde::Serialize;
use serde_json::json;

use super::overlay;
use super::supposition::{MAX_HOPS, Reader, Supposition};
use crate::api::{Csv, Parsed, Result, labels};
use crate::compare::kubernetes::{self, Evidence, Leap, Weight};
use crate::json::Json;
use crate::lifecycle::{Forecast, Key, Notice, Options, Policy, Task, View, outline};

/// This is the JSON that `keelson check` prints.
#[derive(Default)]
pub struct Outlook {
    pub operators: Vec<Prospect>,
    /// In the order in which they can be made.
    pub upgrades: Vec<Upgrade>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Prospect {
    pub namespace: String,
    pub name: String,
    pub package: String,
    pub version: String,
    pub blocks: bool,
    pub verdict: Verdict,
    /// The heaviest first.
    pub evidence: Vec<Evidence>,
    /// The nearest version that does not block.
    pub cleared_by: Option<String>,
    /// What stands in the way of that, or why there is none.
    pub obstacle: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Verdict {
    Blocks,
    Declared,
    NoEvidence,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Upgrade {
    pub namespace: String,
    pub package: String,
    /// None for a new dependency.
    pub from: Option<String>,
    pub to: String,
}

fn blocks(evidence: &[Evidence]) -> bool {
    evidence.iter().any(|it| it.weight == Weight::Blocks)
}

impl Prospect {
    fn new(key: &Key, name: &str, version: String, evidence: Vec<Evidence>) -> Self {
        let verdict = match evidence.iter().map(|it| it.weight).max() {
            Some(Weight::Blocks) => Verdict::Blocks,
            Some(Weight::Declared) => Verdict::Declared,
            _ => Verdict::NoEvidence,
        };
        let (Key { namespace, package }, blocks) = (key.clone(), blocks(&evidence));
        let (name, cleared_by, obstacle) = (name.into(), None, None);
        Self { namespace, name, package, version, blocks, verdict, evidence, cleared_by, obstacle }
    }

    fn key(&self) -> Key {
        Key::new(&self.namespace, &self.package)
    }

    /// Of a CSV that was applied by hand.
    fn of_csv(csv: &Parsed<Csv>, leap: Leap) -> Self {
        let (whole, properties) = (json!(csv.object), csv.annotation(labels::PROPERTIES));
        let properties = serde_json::from_str(properties.unwrap_or_default()).unwrap_or(json!({}));
        let properties: Vec<_> =
            crate::json::typed("", &properties["properties"]).unwrap_or_default();
        let evidence = [
            kubernetes::declared(&whole, &properties, leap),
            kubernetes::removed_apis(&whole, &[], leap),
        ];
        let key = Key::new(csv.home(), &outline::package_of(csv).unwrap_or_default());
        Self::new(&key, csv.name(), csv.spec.version.clone().unwrap_or_default(), evidence.concat())
    }
}

/// No `scope` stands for all namespaces. Only if an operator blocks is a registry asked.
pub async fn of(
    reader: &impl Reader,
    view: View,
    mut options: Options,
    scope: Option<&str>,
    leap: Leap,
) -> Result<Outlook> {
    let is_asked = |namespace: &str| scope.is_none_or(|scope| scope == namespace);
    (options.supposed, options.forecast) =
        (Some(Vec::new()), Some(Forecast { leap, upgrades: false }));
    let by_hand =
        view.csvs.all().filter(|it| is_asked(it.home()) && !view.is_recorded(it.home(), it.name()));
    let mut outlook = Outlook::default();
    outlook.operators.extend(by_hand.map(|csv| Prospect::of_csv(csv, leap)));
    let installs = view.living_installs().filter(|it| is_asked(&it.key.namespace));
    let mut supposed = Supposition::new(reader, view.clone(), &options);
    for (install, revision) in installs.filter_map(|it| Some((it, it.active()?))) {
        let key = &install.key;
        supposed.arrive(install)?;
        let notices = supposed.pass(Task::Operator(key.clone())).await?;
        let name =
            view.subscription(key).map_or(revision.csv(), |subscription| subscription.name());
        let evidence = last_evidence(&notices).unwrap_or_default().to_vec();
        outlook.operators.push(Prospect::new(key, name, revision.version().to_string(), evidence));
    }
    outlook.operators.sort_by_cached_key(|it| (it.namespace.clone(), it.name.clone()));
    if outlook.operators.iter().any(|it| it.blocks) {
        let settled = supposed.view;
        options.forecast = Some(Forecast { leap, upgrades: true });
        clear_the_way(Supposition::new(reader, settled, &options), &mut outlook).await?;
    }
    Ok(outlook)
}

fn last_evidence(notices: &[Notice]) -> Option<&[Evidence]> {
    notices.iter().rev().find_map(|notice| match notice {
        Notice::Examined(evidence) => Some(evidence.as_slice()),
        _ => None,
    })
}

async fn clear_the_way(
    mut supposed: Supposition<'_, impl Reader>,
    outlook: &mut Outlook,
) -> Result<()> {
    let before = supposed.view.clone();
    let mut waiting =
        VecDeque::from_iter(outlook.operators.iter().filter(|it| it.blocks).map(Prospect::key));
    overlay::lay(
        &mut supposed.view,
        waiting.iter().filter_map(|key| unbound(&before, key)).collect(),
    );
    supposed
        .load_catalogs(&Vec::from_iter(waiting.iter().map(|key| key.namespace.as_str())))
        .await?;
    let mut stuck = Vec::new();
    while let Some(key) = waiting.pop_front() {
        let start = supposed.view.clone();
        let outcome = match before.subscription(&key) {
            None if outlook.operators.iter().any(|it| it.key() == key) => {
                Err("It has no Subscription.".into())
            }
            _ => climb(&mut supposed, &key).await?,
        };
        let (version, obstacle) = match outcome {
            Ok(upgrades) => {
                // A dependency may have come to block, and what was held back may now be free.
                let moved = upgrades.iter().map(|it| Key::new(&it.namespace, &it.package));
                waiting.extend(moved.filter(|other| *other != key));
                waiting.extend(stuck.extract_if(.., |_| !upgrades.is_empty()));
                outlook.upgrades.extend(upgrades);
                let version =
                    supposed.view.record(&key)?.current.as_ref().map(|it| it.version().clone());
                let policy = before.subscription(&key).and_then(|it| Policy::read(it).ok());
                let range = policy.and_then(|it| it.demanded(&*before.record(&key).ok()?));
                let range = range.filter(|range| version.iter().any(|it| !range.matches(it)));
                (version, range.map(|range| format!("Its spec or its pin allows only {range}.")))
            }
            Err(why) => {
                supposed.view = start;
                stuck.push(key.clone());
                (None, Some(why))
            }
        };
        for prospect in outlook.operators.iter_mut().filter(|it| it.blocks && it.key() == key) {
            (prospect.cleared_by, prospect.obstacle) =
                (version.as_ref().map(ToString::to_string), obstacle.clone());
        }
    }
    Ok(())
}

/// The Subscription of `key`, free to take each step of its channel.
fn unbound(view: &View, key: &Key) -> Option<serde_json::Value> {
    let subscription = view.subscription(key)?;
    let mut manifest = json!(subscription.object);
    for path in
        ["/status", "/spec/version", "/spec/suspend", "/spec/upgrade/approve", "/spec/upgrade/path"]
    {
        manifest.unset(path);
    }
    if subscription.annotations().contains_key(labels::PIN)
        || view.record(key).is_ok_and(|it| it.pin.is_some())
    {
        manifest
            .map_mut("/metadata/annotations")
            .insert(labels::PIN.into(), labels::RELEASED.into());
    }
    Some(manifest)
}

/// Upgrades `key` until it no longer blocks. The error says why that never comes.
async fn climb(
    supposed: &mut Supposition<'_, impl Reader>,
    key: &Key,
) -> Result<Result<Vec<Upgrade>, String>> {
    let mut upgrades = Vec::<Upgrade>::new();
    for _ in 0..MAX_HOPS {
        let notices = match supposed.pass(Task::Operator(key.clone())).await {
            Ok(notices) => notices,
            Err(error) => return Ok(Err(error.to_string())),
        };
        if last_evidence(&notices).is_none_or(|evidence| !blocks(evidence)) {
            return Ok(Ok(upgrades));
        }
        let plan = notices
            .iter()
            .rev()
            .find_map(|it| if let Notice::Considered(plan) = it { Some(plan) } else { None });
        let Some(plan) = plan.filter(|_| notices.iter().any(|it| matches!(it, Notice::Started(_))))
        else {
            let cause = plan.and_then(|plan| plan.refusal.as_ref()).or(notices
                .iter()
                .rev()
                .find_map(|it| match it {
                    Notice::Stopped { obstacle, short_of_head } => {
                        obstacle.as_ref().or(short_of_head.as_ref())
                    }
                    _ => None,
                }));
            let end =
                supposed.view.record(key)?.current.as_ref().map(|it| it.version().to_string());
            let cause = cause.map_or("Its channel ends there.", |problem| &problem.message);
            return Ok(Err(format!(
                "No version up to {} clears it. {cause}",
                end.unwrap_or_default()
            )));
        };
        for moving in &plan.proposal.moves {
            let (Key { namespace, package }, to) =
                (moving.key().clone(), moving.revision.version().to_string());
            match upgrades.last_mut().filter(|last| last.package == package) {
                Some(last) => last.to = to,
                None => upgrades.push(Upgrade {
                    namespace,
                    package,
                    from: moving.from().map(|it| it.version().to_string()),
                    to,
                }),
            }
        }
        supposed.arrive(&*supposed.view.record(key)?)?;
    }
    Ok(Err(format!("No version within {MAX_HOPS} upgrades clears it.")))
}
