//! Shares the workers among namespaces. The tasks that are due wait in their namespace's lane, and the
//! lanes take turns. So a namespace with many tasks, or with requests that hang, delays only itself.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use crate::lifecycle::{Task, fingerprint};

/// How many passes work at once. One that has run for [`SLOW`] mostly waits, and makes room for another.
const WORKERS: usize = 16;
const SLOW: Duration = Duration::from_secs(2);
const PASSES_PER_LANE: usize = 12;
/// With the slow ones. Past the first figure, only a lane with no pass can start one.
const CROWD: usize = 48;
const MAX_PASSES: usize = 128;

#[derive(Default)]
struct Lane {
    waiting: VecDeque<Task>,
    running: usize,
}

#[derive(Default)]
pub struct Lanes {
    lanes: HashMap<u64, Lane>,
    /// Those with a task that waits, the next first.
    rota: VecDeque<u64>,
    /// When each running pass started, the oldest first.
    running: Vec<(Task, Duration)>,
}

/// Catalogs have a lane of their own, so that registries that hang hold up no repair.
fn lane_of(task: &Task) -> u64 {
    fingerprint((task.namespace(), matches!(task, Task::Catalog(..))))
}

impl Lanes {
    pub fn push(&mut self, task: Task) {
        let (id, lane) = (lane_of(&task), self.lanes.entry(lane_of(&task)).or_default());
        self.rota.extend(lane.waiting.is_empty().then_some(id));
        lane.waiting.push_back(task);
    }

    fn next_in_rota(&self) -> Option<usize> {
        let limit = match self.running.len() {
            ..CROWD => PASSES_PER_LANE,
            CROWD..MAX_PASSES => 1,
            _ => return None,
        };
        self.rota.iter().position(|id| self.lanes.get(id).is_some_and(|it| it.running < limit))
    }

    /// When a task that waits can start, unless that takes the end of a pass.
    pub fn next_time(&self) -> Option<Duration> {
        let busiest = self.running.iter().rev().nth(WORKERS - 1);
        self.next_in_rota().map(|_| busiest.map_or(Duration::ZERO, |(_, since)| *since + SLOW))
    }

    pub fn start(&mut self, now: Duration) -> Option<Task> {
        self.next_time().filter(|time| *time <= now)?;
        let id = self.rota.remove(self.next_in_rota()?)?;
        let lane = self.lanes.get_mut(&id)?;
        let task = lane.waiting.pop_front()?;
        lane.running += 1;
        self.rota.extend((!lane.waiting.is_empty()).then_some(id));
        self.running.push((task.clone(), now));
        Some(task)
    }

    pub fn finish(&mut self, task: &Task) {
        let (id, before) = (lane_of(task), self.running.len());
        self.running.retain(|(other, _)| other != task);
        let Some(lane) = self.lanes.get_mut(&id) else { return };
        lane.running -= before - self.running.len();
        if lane.running == 0 && lane.waiting.is_empty() {
            self.lanes.remove(&id);
        }
    }

    pub fn waiting(&self) -> usize {
        self.lanes.values().map(|lane| lane.waiting.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lifecycle::Key;

    fn fill(lanes: &mut Lanes, namespace: &str, count: usize) {
        (0..count).for_each(|it| lanes.push(Task::Operator(Key::new(namespace, &it.to_string()))));
    }

    fn started(lanes: &mut Lanes, now: Duration) -> Vec<Task> {
        std::iter::from_fn(|| lanes.start(now)).collect()
    }

    #[test]
    fn a_namespace_whose_passes_hang_leaves_workers_for_another() {
        let mut lanes = Lanes::default();
        fill(&mut lanes, "hanging", 48);
        assert_eq!(started(&mut lanes, Duration::ZERO).len(), PASSES_PER_LANE);

        fill(&mut lanes, "other", 1);

        assert_eq!(started(&mut lanes, Duration::ZERO), [Task::Operator(Key::new("other", "0"))]);
    }

    #[test]
    fn so_do_many_such_namespaces_once_their_passes_have_turned_slow() {
        let mut lanes = Lanes::default();
        (0..10).for_each(|index| fill(&mut lanes, &format!("hanging-{index}"), 48));
        let hanging = (0..10).map(|round| started(&mut lanes, SLOW * round).len()).sum::<usize>();
        assert_eq!((hanging, lanes.next_time()), (CROWD, None));

        fill(&mut lanes, "other", 1);

        assert_eq!(started(&mut lanes, SLOW * 10), [Task::Operator(Key::new("other", "0"))]);
    }

    #[test]
    fn a_latecomer_waits_for_one_turn_of_each_busy_namespace_and_not_for_their_backlogs() {
        let mut lanes = Lanes::default();
        ["a", "b"].into_iter().for_each(|namespace| fill(&mut lanes, namespace, 100));
        let running = started(&mut lanes, Duration::ZERO);
        fill(&mut lanes, "late", 1);

        running.iter().take(3).for_each(|task| lanes.finish(task));

        let next = started(&mut lanes, Duration::ZERO);
        assert_eq!(Vec::from_iter(next.iter().map(Task::namespace)), ["a", "b", "late"]);
    }
}
