//! Ranges as admins write them: OLM's grammar, plus `^`, `~`, commas and short versions.
//!
//! A range here decides what is installed unattended, so it means what it looks like: none of
//! OLM's quirks apply, and `1.x` or `^1.2.0` does not admit `2.0.0-rc.1`.

use semver::{Prerelease, Version};

use super::term::{Operator, Parsed, Term, full_version, unknown_operator};

const OPERATOR_CHARACTERS: [char; 6] = ['<', '>', '=', '!', '^', '~'];

pub(super) fn parse(text: &str) -> Parsed {
    text.split("||").map(group).collect()
}

fn group(text: &str) -> Result<Vec<Term>, String> {
    let mut terms = Vec::new();
    for part in text.split(',') {
        let mut rest = part.trim();
        loop {
            let after = rest.trim_start_matches(OPERATOR_CHARACTERS);
            let operator = rest.strip_suffix(after).unwrap_or_default();
            let after = after.trim_start();
            let (version, next) = after.split_once(char::is_whitespace).unwrap_or((after, ""));
            push_terms(operator, &Pattern::parse(version)?, &mut terms)?;
            rest = next.trim_start();
            if rest.is_empty() {
                break;
            }
        }
    }
    Ok(terms)
}

/// A version whose last numbers may be left open.
struct Pattern {
    /// With zeros for the open numbers.
    low: Version,
    /// How many numbers are given: 0 to 3.
    given: usize,
}

impl Pattern {
    fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("a version is missing".to_owned());
        }
        if text.starts_with(['v', 'V']) {
            return Err(unknown_operator("v"));
        }
        let fault = match full_version(text) {
            Ok(low) => return Ok(Self { low, given: 3 }),
            Err(fault) => fault,
        };
        let parts: Vec<&str> = text.split('.').collect();
        let is_open = |part: &&str| matches!(*part, "x" | "X" | "*");
        let given = parts.iter().position(is_open).unwrap_or(parts.len());
        if parts.len() > 3 || !parts.iter().skip(given).all(is_open) {
            return Err(fault);
        }
        let numbers = parts.into_iter().take(given).chain(["0"; 3]).take(3);
        let low = Version::parse(&numbers.collect::<Vec<_>>().join(".")).map_err(|_| fault)?;
        Ok(Self { low, given })
    }

    /// The first version that differs in one of the first `fixed` numbers.
    fn end(&self, fixed: usize) -> Version {
        let Version { major, minor, patch, .. } = self.low;
        let mut end = match fixed {
            0 => Version::new(u64::MAX, u64::MAX, u64::MAX),
            1 => Version::new(major.saturating_add(1), 0, 0),
            2 => Version::new(major, minor.saturating_add(1), 0),
            _ => Version::new(major, minor, patch.saturating_add(1)),
        };
        end.pre = Prerelease::new("0").unwrap_or_default();
        end
    }

    /// How many numbers `^` keeps fixed: up to the first that is not zero.
    fn compatible(&self) -> usize {
        let significant = match (self.low.major, self.low.minor) {
            (0, 0) => 3,
            (0, _) => 2,
            _ => 1,
        };
        self.given.min(significant)
    }
}

fn push_terms(operator: &str, pattern: &Pattern, terms: &mut Vec<Term>) -> Result<(), String> {
    let low = pattern.low.clone();
    let (operator, fixed) = match operator {
        "^" => (Operator::Equal, pattern.compatible()),
        "~" => (Operator::Equal, pattern.given.min(2)),
        text => {
            let operator = Operator::parse(text).ok_or_else(|| unknown_operator(text))?;
            if pattern.given == 3 {
                terms.push(Term::Compare(operator, low));
                return Ok(());
            }
            (operator, pattern.given)
        }
    };
    let end = pattern.end(fixed);
    match operator {
        Operator::Equal => terms
            .extend([Term::Compare(Operator::AtLeast, low), Term::Compare(Operator::Less, end)]),
        Operator::NotEqual => terms.push(Term::Outside(low, end)),
        Operator::AtLeast | Operator::Less => terms.push(Term::Compare(operator, low)),
        Operator::Greater => terms.push(Term::Compare(Operator::AtLeast, end)),
        Operator::AtMost => terms.push(Term::Compare(Operator::Less, end)),
    }
    Ok(())
}
