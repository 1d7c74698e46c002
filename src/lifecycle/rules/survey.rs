//! One look at an operator's custom resources, in bounded memory: before an upgrade for those that
//! are healthy, and afterwards for those of them that no longer are.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::health::{self, Health};
use super::stored_objects::Reach;
use crate::api::{ErrorKind, HealthRule, ObjectId, RegressedObject, Result, Time, cap_message};
use crate::concealed::Concealed;
use crate::content::expression::Expression;
use crate::json::Json;
use crate::lifecycle::{Account, Edition, Identity, Roll};

/// Of more, an even sample is watched.
pub const MAX_WATCHED: usize = 20_000;
const NAMED: usize = 10;

#[derive(Clone, Default, PartialEq)]
pub struct Survey {
    pub collections: Vec<ObjectId>,
    /// A tenant's rules and status must tell it nothing that it could not read.
    pub account: Option<Account>,
    pub reach: Reach,
    pub rules: Vec<HealthRule>,
    pub concealed: Concealed,
    /// None before the upgrade.
    pub baseline: Option<Roll>,
    /// An edit does not clear these, since they had regressed before it.
    pub regressed: Roll,
    /// Those that the operator ships, which the upgrade itself may edit.
    pub own: BTreeSet<ObjectId>,
    /// When the new version became healthy. What is younger cannot have failed before it.
    pub since: Option<Time>,
}

#[derive(Default)]
pub struct Sightings {
    /// Before the upgrade the healthy objects, and afterwards the failing ones.
    pub objects: BTreeMap<Identity, Edition>,
    pub named: Vec<RegressedObject>,
    /// How many of the baseline are there and unedited.
    pub unchanged: u64,
    /// How many clearly fail, of those that are older than the version and not in the baseline.
    pub already_failing: u64,
    /// Why some cannot be read, if that is the operator's fault.
    pub unreadable: Option<String>,
}

pub struct Surveyor<'a> {
    survey: &'a Survey,
    rules: Vec<(&'a str, Expression)>,
    baseline: Option<BTreeMap<Identity, Edition>>,
    regressed: BTreeMap<Identity, Edition>,
    pub sightings: Sightings,
}

/// The object is `self`, as in a CRD's rules, and `object`, as in an admission policy.
pub fn compile(rule: &HealthRule) -> Result<Expression, String> {
    Expression::compile(&rule.expression, &["self", "object"])
}

fn hash<const BYTES: usize>(text: &str) -> [u8; BYTES] {
    let digest = Sha256::digest(text);
    std::array::from_fn(|position| digest[position])
}

/// A new default changes the content, and with no status subresource a new status changes the
/// generation. Only an edit changes both.
fn edition(object: &Value) -> Edition {
    let fields = object.as_object().into_iter().flatten();
    let content =
        fields.filter(|(name, _)| !["apiVersion", "metadata", "status"].contains(&name.as_str()));
    let content = String::from_iter(content.map(|(name, value)| format!("{name}{value}")));
    [hash(&object["metadata"]["generation"].to_string()), hash(&content)]
}

impl<'a> Surveyor<'a> {
    pub fn new(survey: &'a Survey) -> Self {
        let rules = survey.rules.iter().filter_map(|it| Some((it.kind.trim(), compile(it).ok()?)));
        Self {
            survey,
            rules: rules.collect(),
            baseline: survey.baseline.as_ref().map(Roll::objects),
            regressed: survey.regressed.objects(),
            sightings: Sightings::default(),
        }
    }

    fn health(&self, object: &Value) -> Health {
        let is_for_it =
            |(kind, _): &&(&str, Expression)| kind.eq_ignore_ascii_case(object.text("/kind"));
        let mut rules = self.rules.iter().filter(is_for_it).peekable();
        if rules.peek().is_none() {
            return health::of(object);
        }
        match rules.find(|(_, rule)| rule.evaluate(object).0 != Some(true)) {
            Some((_, rule)) => Health::Failing(format!("{rule} does not hold")),
            None => Health::Healthy,
        }
    }

    pub fn add(&mut self, object: &Value) {
        let id = hash(object.text("/metadata/uid"));
        if !object["metadata"]["deletionTimestamp"].is_null() {
            return;
        }
        let health = self.health(object);
        let before = self.baseline.as_ref().and_then(|all| all.get(&id)).copied();
        if before.is_none() && matches!(health, Health::Failing(_)) {
            let born = object.text("/metadata/creationTimestamp").parse().ok();
            let is_older = self.survey.since.iter().all(|since| born <= Some(since.0));
            self.sightings.already_failing += u64::from(is_older);
        }
        if self.baseline.is_none() {
            if health == Health::Healthy {
                let healthy = &mut self.sightings.objects;
                healthy.insert(id, edition(object));
                (healthy.len() > MAX_WATCHED).then(|| healthy.pop_last());
            }
            return;
        }
        let Some(before) = before else { return };
        let now = edition(object);
        let is_unchanged = before[0] == now[0]
            || before[1] == now[1]
            || self.survey.own.contains(&ObjectId::of(object));
        self.sightings.unchanged += u64::from(is_unchanged);
        let message = match health {
            Health::Healthy => return,
            // An edit may well be why it fails, but is no reason to ignore it.
            Health::Neglected(why) => why,
            _ if !is_unchanged && !self.regressed.contains_key(&id) => return,
            Health::Failing(why) | Health::Other(why) => why,
            Health::Silent => "its status no longer says that it is healthy".into(),
        };
        self.sightings.objects.insert(id, before);
        if self.sightings.named.len() < NAMED && self.survey.reach.includes(object) {
            let ObjectId { kind, namespace, name, .. } = ObjectId::of(object);
            let message = cap_message(&self.survey.concealed.hide_in(&message));
            let message = format!("{:.300}", Vec::from_iter(message.split_whitespace()).join(" "));
            let namespace = Some(namespace).filter(|it| !it.is_empty());
            self.sightings.named.push(RegressedObject { kind, namespace, name, message });
        }
    }

    /// Takes in how the listing of `collection` has ended.
    pub fn note_listing(&mut self, collection: &ObjectId, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(error) if error.kind == ErrorKind::Unconverted => {
                let why = format!(
                    "Its webhook does not convert the objects of kind {}.",
                    collection.kind
                );
                self.sightings.unreadable = Some(why);
                Ok(())
            }
            Err(error) if error.is_not_found() => Ok(()),
            Err(error) if error.is_forbidden() && self.survey.account.is_some() => Ok(()),
            outcome => outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn widget(uid: usize, [generation, size]: [u8; 2], is_ready: bool) -> Value {
        json!({
            "kind": "Widget",
            "metadata": {"uid": uid.to_string(), "name": format!("w{uid}"), "generation": generation},
            "spec": {"size": size},
            "status": {"ready": is_ready},
        })
    }

    fn look(baseline: Option<Roll>, objects: impl Iterator<Item = Value>) -> Sightings {
        let survey = Survey { baseline, ..Survey::default() };
        let mut surveyor = Surveyor::new(&survey);
        objects.for_each(|object| surveyor.add(&object));
        surveyor.sightings
    }

    #[test]
    fn a_new_default_or_a_new_status_is_not_taken_for_an_edit() {
        let baseline = Roll::of(&look(None, (0..3).map(|it| widget(it, [1, 1], true))).objects);

        let editions = [[1, 2], [2, 1], [2, 2]].into_iter().enumerate();
        let after = look(Some(baseline), editions.map(|(uid, it)| widget(uid, it, false)));

        assert_eq!(Vec::from_iter(after.named.iter().map(|it| &it.name)), ["w0", "w1"]);
    }

    #[test]
    fn what_is_kept_of_any_number_of_objects_is_bounded() {
        for number in [1, 2, 3, 10_000, MAX_WATCHED + 500] {
            let all = |is_ready| (0..number).map(move |it| widget(it, [1, 1], is_ready));
            let baseline = Roll::of(&look(None, all(true)).objects);
            assert_eq!(baseline.count(), number.min(MAX_WATCHED) as u64);
            assert!(json!(baseline).to_string().len() < 270_000);

            let after = look(Some(baseline), all(false));

            assert_eq!(after.objects.len(), number.min(MAX_WATCHED));
            assert_eq!(after.named.len(), number.min(NAMED));
        }
    }
}
