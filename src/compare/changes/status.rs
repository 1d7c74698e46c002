//! Writes what differs into a plan's status, as lines and as data.

use super::{
    Existing, MAX_LINES, capped, hooks, lines, object_changes, permission_details, shorten,
    without, write_diff,
};
use crate::api::{Change, InstallPlanStatus, PackageMove};
use crate::render::Object;
use crate::render::chart::hooks::Event;

/// Adds one package's move, with the hooks for `events`, to a plan's status and its diff. Call [`cap`]
/// after the last.
pub fn describe(
    status: &mut InstallPlanStatus,
    diff: &mut String,
    step: PackageMove,
    (old, new): (&[Object], &[Object]),
    existing: &[Existing],
    events: &[Event],
) {
    let permissions = permission_details(old, new);
    status.permission_changes.gained.extend(lines(&permissions.gained));
    status.permission_changes.lost.extend(lines(&permissions.lost));
    status.permission_details.gained.extend(permissions.gained);
    status.permission_details.lost.extend(permissions.lost);
    let mut changes = vec![step.change()];
    changes.extend(hooks(old, new, events));
    changes.extend(existing.iter().map(Existing::change));
    changes.extend(object_changes(&without(old, existing), &without(new, existing)));
    status.changes.extend(lines(&changes));
    status.change_details.extend(changes);
    status.moves.push(step);
    let staying = Vec::from_iter(existing.iter().filter(|it| it.stays).cloned());
    write_diff(diff, &without(old, &staying), &without(new, &staying));
}

/// Bounds the warnings of a status, and what [`describe`] has added to it.
pub fn cap(status: &mut InstallPlanStatus) {
    let (text, data) = (&mut status.permission_changes, &mut status.permission_details);
    for lines in [&mut status.changes, &mut status.warnings, &mut text.gained, &mut text.lost] {
        *lines = capped(std::mem::take(lines));
    }
    for permissions in [&mut data.gained, &mut data.lost] {
        permissions.truncate(MAX_LINES);
        permissions.iter_mut().for_each(|it| it.rule = shorten(&it.rule));
    }
    status.change_details.truncate(MAX_LINES);
    for Change { kind, name, detail, .. } in &mut status.change_details {
        kind.iter_mut().chain([name]).chain(detail).for_each(|text| *text = shorten(text));
    }
}
