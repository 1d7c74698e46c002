//! Requirements in a form that can be tested against a bundle.
//!
//! As in OLM, a whole `olm.constraint` tests one bundle: `all` needs a single bundle that meets
//! every child, and `not` needs a bundle that meets none, so it forbids nothing.

use std::fmt;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Budget;
use crate::content::catalog::{Entry, Requirement};
use crate::content::expression::Expression;
use crate::content::property::{self, Gvk, MAX_CONSTRAINT_BYTES, Property};
use crate::content::version::Range;

/// For each byte of a CEL rule.
const COMPILE_COST: usize = 200;

pub enum Test {
    Package(String, Range),
    Api(Gvk),
    Label(String),
    Cel(Box<Expression>),
    All(Vec<Test>),
    Any(Vec<Test>),
    Not(Vec<Test>),
    /// Nothing meets a requirement that cannot be read, so only its own bundle is affected.
    Invalid(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Constraint {
    #[serde(rename = "failureMessage")]
    _failure_message: Option<String>,
    gvk: Option<Gvk>,
    package: Option<PackageConstraint>,
    cel: Option<CelConstraint>,
    all: Option<Children>,
    any: Option<Children>,
    not: Option<Children>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct PackageConstraint {
    package_name: String,
    version_range: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CelConstraint {
    rule: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Children {
    constraints: Vec<Constraint>,
}

impl Test {
    pub fn new(requirement: &Requirement, budget: &Budget) -> Self {
        let test = match requirement {
            Requirement::Package { name, range } => Self::package(name.clone(), range),
            Requirement::Api(gvk) => Ok(Self::Api(gvk.clone())),
            Requirement::Label(label) => Ok(Self::Label(label.clone())),
            Requirement::Constraint(value) => Self::read(value, budget),
        };
        test.unwrap_or_else(Self::Invalid)
    }

    fn package(name: String, range: &str) -> Result<Self, String> {
        match Range::parse_olm(range) {
            Ok(range) => Ok(Self::Package(name, range)),
            Err(error) => Err(format!("package {name}: {error}")),
        }
    }

    fn read(value: &Value, budget: &Budget) -> Result<Self, String> {
        if value.to_string().len() > MAX_CONSTRAINT_BYTES {
            return Err(format!("olm.constraint: over {MAX_CONSTRAINT_BYTES} bytes"));
        }
        Constraint::deserialize(value)
            .map_err(|error| error.to_string())
            .and_then(|constraint| Self::constraint(constraint, budget))
            .map_err(|fault| format!("olm.constraint: {fault}"))
    }

    /// Where several keys are set, OLM reads the first in this order.
    fn constraint(constraint: Constraint, budget: &Budget) -> Result<Self, String> {
        let tests = |children: Children| -> Result<Vec<Self>, String> {
            let children = children.constraints.into_iter();
            children.map(|child| Self::constraint(child, budget)).collect()
        };
        if let Some(gvk) = constraint.gvk {
            Ok(Self::Api(gvk))
        } else if let Some(package) = constraint.package {
            Self::package(package.package_name, &package.version_range)
        } else if let Some(children) = constraint.all {
            tests(children).map(Self::All)
        } else if let Some(children) = constraint.any {
            tests(children).map(Self::Any)
        } else if let Some(children) = constraint.not {
            tests(children).map(Self::Not)
        } else if let Some(cel) = constraint.cel {
            if !budget.spend(COMPILE_COST * (100 + cel.rule.len().min(4096))) {
                return Err("too many CEL rules".to_owned());
            }
            Expression::compile(&cel.rule, &["properties"]).map(|rule| Self::Cel(rule.into()))
        } else {
            Err("one of gvk, package, cel, all, any and not must be set".to_owned())
        }
    }

    pub fn is_met_by(&self, entry: &Entry, budget: &Budget) -> bool {
        if !budget.spend(1 + (entry.owns.len() + entry.ships.len() + entry.properties.len()) / 8) {
            return false;
        }
        let met = |test: &Self| test.is_met_by(entry, budget);
        match self {
            Self::Package(name, range) => *entry.package == **name && range.matches(&entry.version),
            Self::Api(gvk) => entry.owns.contains(gvk) || entry.ships.contains(gvk),
            Self::Label(label) => (entry.properties.iter())
                .any(|found| found.kind == property::LABEL && found.value["label"] == **label),
            Self::Cel(rule) => {
                let (verdict, work) = rule.evaluate(&properties(entry));
                budget.spend(work) && verdict == Some(true)
            }
            Self::All(tests) => tests.iter().all(met),
            Self::Any(tests) => tests.iter().any(met),
            Self::Not(tests) => !tests.iter().any(met),
            Self::Invalid(_) => false,
        }
    }

    /// Whether it holds without any operator, given which packages and APIs are there anyway.
    pub fn is_met_outside(&self, is_there: &impl Fn(&Self) -> bool) -> bool {
        let met = |test: &Self| test.is_met_outside(is_there);
        match self {
            Self::All(tests) => !tests.is_empty() && tests.iter().all(met),
            Self::Any(tests) => tests.iter().any(met),
            leaf => is_there(leaf),
        }
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |tests: &[Self]| Vec::from_iter(tests.iter().map(Self::to_string)).join(", ");
        match self {
            Self::Package(name, range) => write!(f, "package {name} {range}"),
            Self::Api(gvk) => write!(f, "API {gvk}"),
            Self::Label(label) => write!(f, "a bundle labelled {label}"),
            Self::Cel(rule) => write!(f, "a bundle for which `{rule}` holds"),
            Self::All(tests) => write!(f, "all of ({})", list(tests)),
            Self::Any(tests) => write!(f, "one of ({})", list(tests)),
            Self::Not(tests) => write!(f, "a bundle that is none of ({})", list(tests)),
            Self::Invalid(fault) => write!(f, "something unreadable ({fault})"),
        }
    }
}

/// What the bundle's author wants said when the requirement is not met.
pub fn failure_message(requirement: &Requirement) -> Option<&str> {
    let Requirement::Constraint(value) = requirement else { return None };
    value["failureMessage"].as_str().filter(|message| !message.trim().is_empty())
}

/// A text that equal requirements, and only they, share.
pub fn identity(requirement: &Requirement) -> String {
    match requirement {
        Requirement::Constraint(value) => value.to_string(),
        other => format!("{other:?}"),
    }
}

/// The bundle's properties as a catalog lists them, less the two that hold manifests.
fn properties(entry: &Entry) -> Value {
    let package = json!({"packageName": entry.package, "version": entry.version});
    let apis = entry.owns.iter().chain(&*entry.ships);
    std::iter::once(Property::new(property::PACKAGE, package))
        .chain(apis.map(|gvk| Property::new(property::GVK, json!(gvk))))
        .chain(entry.requires.iter().map(Requirement::to_property))
        .chain(entry.properties.iter().cloned())
        .map(|property| json!(property))
        .collect()
}
