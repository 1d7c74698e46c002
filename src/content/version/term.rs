//! The comparisons that both dialects are read into.

use std::cmp::Ordering;

use semver::Version;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Term {
    Compare(Operator, Version),
    /// Below the first version, or at least the second.
    Outside(Version, Version),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
}

/// A dialect's reading of a range, or what is wrong with it.
pub type Parsed = Result<Vec<Vec<Term>>, String>;

impl Term {
    pub fn holds(&self, version: &Version) -> bool {
        match self {
            Self::Compare(operator, bound) => operator.accepts(version.cmp_precedence(bound)),
            Self::Outside(low, high) => {
                version.cmp_precedence(low).is_lt() || version.cmp_precedence(high).is_ge()
            }
        }
    }
}

impl Operator {
    pub fn parse(text: &str) -> Option<Self> {
        Some(match text {
            "" | "=" | "==" => Self::Equal,
            "!" | "!=" => Self::NotEqual,
            "<" => Self::Less,
            "<=" => Self::AtMost,
            ">" => Self::Greater,
            ">=" => Self::AtLeast,
            _ => return None,
        })
    }

    fn accepts(self, ordering: Ordering) -> bool {
        match self {
            Self::Equal => ordering.is_eq(),
            Self::NotEqual => ordering.is_ne(),
            Self::Less => ordering.is_lt(),
            Self::AtMost => ordering.is_le(),
            Self::Greater => ordering.is_gt(),
            Self::AtLeast => ordering.is_ge(),
        }
    }
}

pub fn unknown_operator(text: &str) -> String {
    if text.ends_with(['v', 'V']) {
        "write versions without the leading \"v\"".to_owned()
    } else {
        format!("{text:?} is not an operator")
    }
}

pub fn full_version(text: &str) -> Result<Version, String> {
    Version::parse(text).map_err(|_| format!("{text:?} is not a version such as 1.2.3 or 1.2.x"))
}
