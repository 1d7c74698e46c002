//! Hazards on a terminal.

use anyhow::Result;

use super::screen::{self, BAD, Span, WARN};
use crate::api::Hazard;

/// More would push the rest of a plan off the screen.
const MAX_INLINE_OBJECTS: usize = 10;

pub fn show<'a>(hazards: impl IntoIterator<Item = &'a Hazard>) -> Result<()> {
    let all = Vec::from_iter(hazards);
    // Those of a change of config have one message between them.
    let alike = all.chunk_by(|a, b| a.message == b.message && a.objects == b.objects);
    screen::section("Hazards", alike.flat_map(lines))
}

/// The lists that are too long for [`show`].
pub fn list_objects(hazards: &[Hazard]) -> Result<()> {
    let mut long = hazards.iter().filter(|it| it.objects.len() > MAX_INLINE_OBJECTS);
    long.try_for_each(|it| screen::section(&format!("Objects of {}", it.id), &it.objects))
}

/// Its objects, unless its message names them all.
pub fn unnamed(hazard: &Hazard) -> &[String] {
    let is_named = |object: &String| hazard.message.contains(object);
    if hazard.objects.iter().all(is_named) { &[] } else { &hazard.objects }
}

fn lines(alike: &[&Hazard]) -> Vec<Span> {
    let mut lines = Vec::from_iter(alike.iter().map(|hazard| match hazard.accepted {
        true => Span(WARN, format!("{} (accepted)", hazard.id)),
        false => Span(BAD, hazard.id.to_string()),
    }));
    let [hazard, ..] = alike else { return lines };
    lines.push(format!("  {}", hazard.message).into());
    match unnamed(hazard) {
        all if all.len() > MAX_INLINE_OBJECTS => {
            lines.push("    `keelson diff` lists them at its end.".into())
        }
        all => lines.extend(all.iter().map(|object| format!("    {object}").into())),
    }
    if hazard.unlisted() > 0 {
        lines.push(format!("    … and {} that cannot be listed here", hazard.unlisted()).into());
    }
    lines
}
