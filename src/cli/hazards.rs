//! Hazards on a terminal.

use anyhow::Result;

use super::screen::{self, BAD, Span, WARN};
use crate::api::Hazard;

pub fn show<'a>(hazards: impl IntoIterator<Item = &'a Hazard>) -> Result<()> {
    screen::section("Hazards", hazards.into_iter().flat_map(lines))
}

/// Its objects, unless its message names them all.
pub fn unnamed(hazard: &Hazard) -> &[String] {
    let is_named = |object: &String| hazard.message.contains(object);
    if hazard.objects.iter().all(is_named) { &[] } else { &hazard.objects }
}

fn lines(hazard: &Hazard) -> Vec<Span> {
    let id = match hazard.accepted {
        true => Span(WARN, format!("{} (accepted)", hazard.id)),
        false => Span(BAD, hazard.id.to_string()),
    };
    let objects = unnamed(hazard).iter().map(|object| format!("    {object}").into());
    let rest = Some(hazard.unlisted()).filter(|rest| *rest > 0);
    let rest = rest.map(|rest| format!("    … and {rest} that cannot be listed here").into());
    [id, format!("  {}", hazard.message).into()].into_iter().chain(objects).chain(rest).collect()
}
