//! Which task runs next. One runs again when a topic that it waits for changes, or its time comes.
//!
//! kube's `Controller` does not fit: it never runs for an object that is gone, an install is not
//! one object, and its triggers are fixed at the start while ours depend on each bundle.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::lanes::Lanes;
use crate::lifecycle::{Changes, Ending, Memory, Pass, Task, Topic};

/// Some tasks sum up many objects, so a short wait folds a burst of changes into one write.
const BURST: Duration = Duration::from_millis(500);

/// Times are those of [`Clock::elapsed`](crate::lifecycle::Clock).
#[derive(Default)]
pub struct Queue {
    /// Each task in `due` is in one of these two, unless it is running.
    by_time: BTreeSet<(Duration, Task)>,
    lanes: Lanes,
    due: HashMap<Task, Duration>,
    /// With all that has changed since each started, as it says only at its end what it waits for.
    running: BTreeMap<Task, HashSet<Topic>>,
    /// Nearly every topic has just one.
    listeners: HashMap<Topic, Vec<Arc<Task>>>,
    /// Passes that have failed in a row.
    failures: HashMap<Task, u32>,
    idle: HashMap<Task, (Vec<Topic>, Option<Box<Memory>>)>,
}

impl Queue {
    pub fn wake(&mut self, task: Task, now: Duration) {
        let sums_up =
            matches!(task, Task::Groups(_) | Task::Packages(_) | Task::Sweep | Task::Markers);
        self.schedule(task, if sums_up { now + BURST } else { now });
    }

    /// Runs `task` by `time` at the latest.
    fn schedule(&mut self, task: Task, time: Duration) {
        let is_timed = match self.due.get(&task).copied() {
            Some(sooner) if sooner <= time => return,
            Some(later) => self.by_time.remove(&(later, task.clone())),
            None => !self.running.contains_key(&task),
        };
        self.due.insert(task.clone(), time);
        self.by_time.extend(is_timed.then_some((time, task)));
    }

    pub fn announce(
        &mut self,
        Changes { topics, mut tasks, known_to, .. }: Changes,
        now: Duration,
    ) {
        let listeners = topics.iter().filter_map(|topic| self.listeners.get(topic)).flatten();
        tasks.extend(listeners.map(|task| Task::clone(task)));
        for task in tasks.into_iter().filter(|task| Some(task) != known_to.as_ref()) {
            self.wake(task, now);
        }
        let others = self.running.iter_mut().filter(|(task, _)| Some(*task) != known_to.as_ref());
        others.for_each(|(_, changed)| changed.extend(&topics));
    }

    pub fn is_heard(&self, topic: Topic) -> bool {
        self.listeners.contains_key(&topic)
    }

    /// When to call [`Self::start`] again, unless a pass ends or something changes first.
    pub fn next_time(&self) -> Option<Duration> {
        self.by_time.first().map(|(time, _)| *time).into_iter().chain(self.lanes.next_time()).min()
    }

    /// How many tasks are due and wait for a worker, and how many run.
    pub fn load(&self) -> [usize; 2] {
        [self.lanes.waiting(), self.running.len()]
    }

    pub fn start(&mut self, now: Duration) -> Option<Pass> {
        while self.by_time.first().is_some_and(|(time, _)| *time <= now) {
            self.lanes.push(self.by_time.pop_first()?.1);
        }
        let task = self.lanes.start(now)?;
        self.due.remove(&task);
        self.running.insert(task.clone(), HashSet::new());
        let memory = self.idle.get_mut(&task).and_then(|(_, memory)| memory.take());
        Some(Pass::new(task, memory.map(|memory| *memory).unwrap_or_default()))
    }

    /// `pause` is given if the pass has failed, and takes the number of failures before it.
    pub fn finish(
        &mut self,
        task: Task,
        Ending { memory, mut topics, wake_at, others_to_wake }: Ending,
        pause: Option<fn(u32) -> Duration>,
        now: Duration,
    ) {
        let failures = self.failures.remove(&task).unwrap_or_default();
        let retry = pause.map(|pause| now + pause(failures));
        self.failures.extend(retry.map(|_| (task.clone(), failures + 1)));
        retry.into_iter().chain(wake_at).for_each(|time| self.schedule(task.clone(), time));
        others_to_wake.into_iter().for_each(|other| self.wake(other, now));
        let changed = self.running.remove(&task).unwrap_or_default();
        self.lanes.finish(&task);
        self.by_time.extend(self.due.get(&task).map(|time| (*time, task.clone())));
        if topics.iter().any(|topic| changed.contains(topic)) {
            self.wake(task.clone(), now);
        }
        topics.sort_unstable();
        topics.dedup();
        topics.shrink_to_fit();
        let before = self.idle.remove(&task).map(|(topics, _)| topics).unwrap_or_default();
        for topic in before.iter().filter(|topic| topics.binary_search(topic).is_err()) {
            let listeners = self.listeners.entry(*topic).or_default();
            listeners.retain(|listener| **listener != task);
            listeners.is_empty().then(|| self.listeners.remove(topic));
        }
        let listener = Arc::new(task.clone());
        for topic in topics.iter().filter(|topic| before.binary_search(topic).is_err()) {
            self.listeners
                .entry(*topic)
                .or_insert_with(|| Vec::with_capacity(1))
                .push(listener.clone());
        }
        if !topics.is_empty() {
            self.idle.insert(task, (topics, Some(Box::new(memory))));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Duration = Duration::ZERO;

    fn finish(queue: &mut Queue, topics: Vec<Topic>) {
        let ending =
            Ending { memory: Memory::default(), topics, wake_at: None, others_to_wake: vec![] };
        queue.finish(Task::Settings, ending, None, NOW);
    }

    fn change(queue: &mut Queue, known_to: Option<Task>) {
        queue.announce(
            Changes { topics: vec![Topic::INSTALLS], known_to, ..Changes::default() },
            NOW,
        );
    }

    #[test]
    fn a_change_during_a_pass_runs_the_task_again_if_it_then_waits_for_that() {
        for (topics, runs_again) in [(vec![Topic::INSTALLS], true), (vec![Topic::ADD_ONS], false)] {
            let mut queue = Queue::default();
            queue.wake(Task::Settings, NOW);
            assert!(queue.start(NOW).is_some());
            change(&mut queue, None);
            assert!(queue.start(NOW).is_none());
            finish(&mut queue, topics);
            assert_eq!(queue.start(NOW).is_some(), runs_again);
        }
    }

    #[test]
    fn a_task_is_woken_neither_by_its_own_write_nor_by_what_it_no_longer_waits_for() {
        let mut queue = Queue::default();
        finish(&mut queue, vec![Topic::INSTALLS]);
        change(&mut queue, Some(Task::Settings));
        assert!(queue.start(NOW).is_none());
        change(&mut queue, None);
        assert!(queue.start(NOW).is_some());
        finish(&mut queue, vec![]);
        change(&mut queue, None);
        assert!(queue.start(NOW).is_none());
    }
}
