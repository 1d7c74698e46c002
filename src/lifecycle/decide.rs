//! The decision of each kind of task.

use crate::lifecycle::{Draft, Flow, Task, catalog, csv, group, housekeeping, install};

/// A pure function: the same snapshot and notes always lead to the same writes and waits.
pub fn decide(draft: &Draft, task: &Task) -> Flow<()> {
    match task {
        Task::Operator(key) => install::decide(draft, key),
        Task::Csv(namespace, name) => csv::unrecorded::decide(draft, namespace, name),
        Task::Plan(namespace, name) => housekeeping::stray_plan(draft, namespace, name),
        Task::Catalog(namespace, name) => catalog::decide(draft, namespace, name),
        Task::Groups(namespace) => group::decide(draft, namespace),
        Task::Condition(namespace, name) => housekeeping::condition(draft, namespace, name),
        Task::Settings => housekeeping::settings(draft),
        Task::Sweep => housekeeping::sweep(draft),
        Task::Markers => group::remove_stray_markers(draft),
        Task::Pulse => Ok(()),
        // These are copied from the catalogs, with nothing to decide.
        Task::Packages(_) => Ok(()),
    }
}
