//! Ranges as OLM reads them (Go's blang/semver 4.0).
//!
//! Published catalogs were tested against that reader, so its quirks decide which upgrades exist
//! and are kept on purpose.

use super::term::{Operator, Parsed, Term, full_version, unknown_operator};

pub(super) fn parse(text: &str) -> Parsed {
    let group = |tokens: &[String]| {
        if tokens.is_empty() {
            return Err("a version is missing".to_owned());
        }
        let mut terms = Vec::with_capacity(tokens.len());
        tokens.iter().try_for_each(|token| push_terms(token, &mut terms))?;
        Ok(terms)
    };
    tokens(text).split(|token| token == "||").map(group).collect()
}

/// Splits at spaces, except after `<`, `>` and `=`. Quirk: one-character tokens vanish.
fn tokens(text: &str) -> Vec<String> {
    let mut tokens = Vec::new();
    let mut token = String::new();
    for word in text.split(' ') {
        token.push_str(word);
        if !token.ends_with(['<', '>', '=']) {
            tokens.push(std::mem::take(&mut token));
        }
    }
    tokens.push(token);
    tokens.retain(|token| token.len() > 1);
    tokens
}

fn push_terms(token: &str, terms: &mut Vec<Term>) -> Result<(), String> {
    let digit = token
        .find(|c: char| c.is_ascii_digit())
        .ok_or_else(|| format!("{token:?} has no version"))?;
    let (operator, version) = token.split_at(digit);
    let operator = operator.trim();
    // Quirk: an `x` anywhere counts, even in `1.0.0-next`.
    if token.contains('x') {
        return push_wildcard(Operator::parse(operator), version, terms);
    }
    let operator = Operator::parse(operator).ok_or_else(|| unknown_operator(operator))?;
    terms.push(Term::Compare(operator, full_version(version)?));
    Ok(())
}

fn push_wildcard(
    operator: Option<Operator>,
    pattern: &str,
    terms: &mut Vec<Term>,
) -> Result<(), String> {
    let mut flat = pattern.replacen(".x.x", ".x", 1).replacen(".x", ".0", 1);
    if flat.split('.').count() == 2 {
        flat.push_str(".0");
    }
    let low = full_version(&flat)?;
    let high = || {
        let mut high = low.clone();
        // Quirk: only the number of parts counts, so `1.x.x` ends where `1.0.x` does.
        match pattern.strip_suffix(".x").map(|rest| rest.split('.').count()) {
            Some(1) => high.major = high.major.saturating_add(1),
            Some(2) => high.minor = high.minor.saturating_add(1),
            _ => return Err(format!("the \"x\" in {pattern:?} is read as a wildcard")),
        }
        Ok(high)
    };
    let mut push = |operator, version| terms.push(Term::Compare(operator, version));
    match operator {
        Some(operator @ (Operator::AtLeast | Operator::Less)) => push(operator, low),
        Some(Operator::Greater) => push(Operator::AtLeast, high()?),
        Some(Operator::AtMost) => push(Operator::Less, high()?),
        Some(Operator::Equal) => {
            push(Operator::Less, high()?);
            push(Operator::AtLeast, low);
        }
        // Quirk: both sides must hold, so this matches nothing.
        Some(Operator::NotEqual) => {
            push(Operator::AtLeast, high()?);
            push(Operator::Less, low);
        }
        // Quirk: `~1.2.x` means 1.2.0.
        None => push(Operator::Equal, low),
    }
    Ok(())
}
