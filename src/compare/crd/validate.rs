//! Validates a pruned and defaulted object, as the API server does.

use std::collections::{BTreeSet, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::Engine;
use serde_json::Value;

use super::finding::{Finding, Harm, Path};
use super::schema::{Bound, Format, Junction, Measure, Schema, canonical};

/// For one object, in the units of [`crate::content::expression`]. Past it, nothing more is judged.
const WORK: usize = 20_000_000;
const VISIT_COST: usize = 10;
const FINDING_COST: usize = 200;

pub fn violations(schema: &Schema, object: &Value) -> Vec<Finding> {
    let mut validator = Validator::default();
    validator.check(Path::Root, schema, object);
    if validator.work > WORK {
        validator.unchecked.push(Path::Root.finding(Harm::Unchecked, "is too large to check"));
    }
    [validator.found, validator.unchecked].concat()
}

#[derive(Default)]
struct Validator {
    found: Vec<Finding>,
    unchecked: Vec<Finding>,
    work: usize,
}

impl Validator {
    fn report(&mut self, path: Path, harm: Harm, detail: impl Into<String>) {
        self.work += FINDING_COST;
        self.found.push(path.finding(harm, detail));
    }

    fn check(&mut self, path: Path, schema: &Schema, value: &Value) {
        self.work += VISIT_COST + schema.required.len();
        if self.work > WORK || std::ptr::eq(schema, Schema::anything()) {
            return;
        }
        let kind = schema.kind.as_deref();
        if value.is_null() {
            if !schema.nullable && kind.is_some() {
                self.report(path, Harm::Rejected, "may no longer be null");
            }
            return;
        }
        if let Some(kind) = kind.filter(|_| !schema.has_type_for(value)) {
            let detail = format!("is retyped to {kind}, and its value would be lost");
            return self.report(path, Harm::Lost, detail);
        }
        if let Some(detail) =
            fault(schema, value).or_else(|| self.broken_logic(path, schema, value))
        {
            self.report(path, Harm::Rejected, detail);
        }
        match value {
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.check(Path::Item(&path, index), schema.item(), item);
                }
            }
            Value::Object(fields) => {
                for name in schema.required.iter().filter(|name| !fields.contains_key(*name)) {
                    self.report(Path::Field(&path, name), Harm::Rejected, "is now required");
                }
                for (name, value) in fields {
                    if let Some(field) = schema.field(name) {
                        self.check(Path::Field(&path, name), field, value);
                    }
                }
            }
            _ => {}
        }
    }

    fn broken_logic(&mut self, path: Path, schema: &Schema, value: &Value) -> Option<String> {
        if let Some(junction) = schema.junctions.iter().find(|each| !self.holds(each, value)) {
            return Some(format!("does not meet the schema's {}", junction.keyword));
        }
        let mut doubts = Vec::from_iter(
            schema
                .pattern
                .iter()
                .filter(|it| value.is_string() && it.get().is_none())
                .map(|it| &it.source),
        );
        for rule in schema.rules.iter() {
            // A rule may use functions that only the server has.
            let expression = rule.get().filter(|_| self.work <= WORK);
            let (verdict, work) = expression.map(|it| it.evaluate(value)).unwrap_or_default();
            self.work += work;
            match verdict {
                Some(false) => return Some(format!("breaks the new rule `{}`", rule.source)),
                Some(true) => {}
                None => doubts.push(&rule.source),
            }
        }
        if let Some(rule) = doubts.first() {
            self.work += FINDING_COST;
            self.unchecked.push(path.finding(Harm::Unchecked, format!("must meet `{rule}`")));
        }
        None
    }

    fn holds(&mut self, junction: &Junction, value: &Value) -> bool {
        let passes = |branch: &&Schema| {
            let before = self.found.len();
            self.check(Path::Root, branch, value);
            self.found.drain(before..).count() == 0
        };
        let passed = junction.branches.iter().filter(passes).count();
        match junction.keyword {
            _ if self.work > WORK => true,
            "allOf" => passed == junction.branches.len(),
            "anyOf" => passed > 0,
            "oneOf" => passed == 1,
            _ => passed == 0,
        }
    }
}

/// What is wrong with the value itself, in words that quote only the schema.
fn fault(schema: &Schema, value: &Value) -> Option<String> {
    if !schema.allowed.is_empty() && !schema.allowed.contains(&canonical(value)) {
        return Some("has a value that is no longer allowed".to_owned());
    }
    let is_broken =
        |bound: &&Bound| bound.measure.of(value).is_some_and(|size| !bound.admits(size));
    if let Some(bound) = schema.bounds.iter().find(is_broken) {
        return Some(format!("breaks the new {} of {}", bound.keyword, bound.limit));
    }
    match value {
        Value::Number(number) => {
            let factor = schema.multiple_of?;
            let quotient = number.as_f64()? / factor;
            ((quotient - quotient.round()).abs() > 1e-9)
                .then(|| format!("is no multiple of {factor}"))
        }
        Value::String(text) if schema.format.is_some_and(|format| !format.admits(text)) => {
            Some("is not in the format that is now required".to_owned())
        }
        Value::String(text) => {
            let pattern = schema.pattern.as_ref()?;
            (!pattern.get()?.is_match(text)).then(|| format!("does not match `{}`", pattern.source))
        }
        Value::Array(items) => has_duplicates(items, schema.unique_by.as_ref()?)
            .then(|| "may no longer have duplicate items".to_owned()),
        _ => None,
    }
}

fn has_duplicates(items: &[Value], keys: &BTreeSet<String>) -> bool {
    let identity = |item: &Value| match item.as_object().filter(|_| !keys.is_empty()) {
        Some(fields) => (fields.iter().filter(|(name, _)| keys.contains(*name)))
            .map(|(name, value)| (name.clone(), canonical(value)))
            .collect(),
        None => BTreeSet::from([(String::new(), canonical(item))]),
    };
    let mut seen = HashSet::new();
    !items.iter().all(|item| seen.insert(identity(item)))
}

impl Bound {
    pub fn admits(&self, size: f64) -> bool {
        match size.partial_cmp(&self.limit) {
            Some(std::cmp::Ordering::Equal) => !self.is_exclusive,
            order => order.is_some_and(|order| order.is_lt() == self.is_upper),
        }
    }
}

impl Measure {
    fn of(self, value: &Value) -> Option<f64> {
        match self {
            Self::Number => value.as_f64(),
            Self::Characters => Some(value.as_str()?.chars().count() as f64),
            Self::Items => Some(value.as_array()?.len() as f64),
            Self::Fields => Some(value.as_object()?.len() as f64),
        }
    }
}

impl Format {
    fn admits(self, text: &str) -> bool {
        match self {
            Self::Byte => base64::engine::general_purpose::STANDARD.decode(text).is_ok(),
            Self::Date => text.len() == 10 && text.parse::<jiff::civil::Date>().is_ok(),
            Self::DateTime => text.parse::<jiff::Timestamp>().is_ok(),
            Self::Ipv4 => text.parse::<Ipv4Addr>().is_ok(),
            Self::Ipv6 => text.parse::<Ipv6Addr>().is_ok(),
            Self::Cidr => text.split_once('/').is_some_and(|(address, length)| {
                address.parse::<IpAddr>().is_ok() && length.parse::<u8>().is_ok()
            }),
            Self::Uuid => hex::decode(text.replace('-', "")).is_ok_and(|bytes| bytes.len() == 16),
        }
    }
}
