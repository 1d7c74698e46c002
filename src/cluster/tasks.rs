//! The work queue. A task runs again when something that it read has changed.
//!
//! kube's `Controller` does not fit: it never runs for an object that is gone, an install is not
//! one object, and its triggers are fixed at the start while ours depend on each bundle.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::lifecycle::Key;

/// A unit of reconciling. No task ever runs twice at once. Pairs are a namespace and a name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    /// One package in one namespace: its Subscription, its plans and its install.
    Operator(Key),
    /// A CSV, in case no install accounts for it.
    Csv(String, String),
    /// An InstallPlan, in case no install accounts for it.
    Plan(String, String),
    Catalog(String, String),
    /// The PackageManifests of a namespace.
    Packages(String),
    /// The OperatorGroups of a namespace.
    Groups(String),
    /// An OperatorCondition.
    Condition(String, String),
    Settings,
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operator(key) => write!(f, "operator {key}"),
            Self::Csv(namespace, name) => write!(f, "csv {namespace}/{name}"),
            Self::Plan(namespace, name) => write!(f, "plan {namespace}/{name}"),
            Self::Catalog(namespace, name) => write!(f, "catalog {namespace}/{name}"),
            Self::Packages(namespace) => write!(f, "packages {namespace}"),
            Self::Groups(namespace) => write!(f, "groups {namespace}"),
            Self::Condition(namespace, name) => write!(f, "condition {namespace}/{name}"),
            Self::Settings => write!(f, "settings"),
        }
    }
}

/// Something that can change. An empty name stands for a whole namespace, or with an empty
/// namespace too for the whole kind.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Topic(String);

impl Topic {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self(format!("{kind}/{namespace}/{name}"))
    }
}

tokio::task_local! {
    static RUNNING: Task;
}

#[derive(Default)]
pub struct Tasks {
    queue: Mutex<Queue>,
    interests: Mutex<Interests>,
    changed: Notify,
}

#[derive(Default)]
struct Queue {
    by_time: BTreeSet<(Instant, Task)>,
    due: HashMap<Task, Instant>,
    running: HashSet<Task>,
}

#[derive(Default)]
struct Interests {
    by_topic: HashMap<Topic, HashSet<Task>>,
    by_task: HashMap<Task, HashSet<Topic>>,
}

impl Interests {
    fn drop_listener(&mut self, topic: &Topic, task: &Task) {
        if let Some(listeners) = self.by_topic.get_mut(topic) {
            listeners.remove(task);
            if listeners.is_empty() {
                self.by_topic.remove(topic);
            }
        }
    }
}

impl Tasks {
    pub fn wake(&self, task: Task) {
        // These sum up many objects, so a short wait folds a burst of changes into one write.
        let sums_up = matches!(task, Task::Groups(_) | Task::Packages(_));
        self.schedule(task, Duration::from_millis(if sums_up { 500 } else { 0 }));
    }

    /// Runs `task` after `delay` at the latest.
    pub fn schedule(&self, task: Task, delay: Duration) {
        let Some(when) = Instant::now().checked_add(delay) else {
            return;
        };
        let mut queue = self.queue.lock();
        match queue.due.get(&task).copied() {
            Some(sooner) if sooner <= when => return,
            Some(later) => drop(queue.by_time.remove(&(later, task.clone()))),
            None => {}
        }
        queue.due.insert(task.clone(), when);
        queue.by_time.insert((when, task));
        self.changed.notify_one();
    }

    /// Runs the calling task again after `delay` at the latest.
    pub fn again_in(&self, delay: Duration) {
        if let Ok(task) = RUNNING.try_with(Task::clone) {
            self.schedule(task, delay);
        }
    }

    /// Waits for a task that is due and not running. Pass it to [`Self::run`].
    pub async fn next(&self) -> Task {
        loop {
            let soonest = {
                let mut queue = self.queue.lock();
                let idle = queue.by_time.iter().find(|(_, task)| !queue.running.contains(task));
                match idle.cloned() {
                    Some(entry) if entry.0 <= Instant::now() => {
                        queue.by_time.remove(&entry);
                        queue.due.remove(&entry.1);
                        queue.running.insert(entry.1.clone());
                        return entry.1;
                    }
                    later => later.map(|(when, _)| when),
                }
            };
            match soonest {
                Some(when) => drop(tokio::time::timeout_at(when, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    /// Runs `work` as `task`, which from now on listens only to what `work` reads.
    pub async fn run<T>(&self, task: &Task, work: impl Future<Output = T>) -> T {
        {
            let mut interests = self.interests.lock();
            for topic in interests.by_task.remove(task).unwrap_or_default() {
                interests.drop_listener(&topic, task);
            }
        }
        let outcome = RUNNING.scope(task.clone(), work).await;
        self.queue.lock().running.remove(task);
        self.changed.notify_one();
        outcome
    }

    /// Wakes the calling task when `topic` changes. Call it before reading, or a change is missed.
    pub fn listen(&self, topic: Topic) {
        if let Ok(task) = RUNNING.try_with(Task::clone) {
            let mut interests = self.interests.lock();
            interests.by_topic.entry(topic.clone()).or_default().insert(task.clone());
            interests.by_task.entry(task).or_default().insert(topic);
        }
    }

    /// Undoes [`Self::listen`], once it is clear that what was read did not matter.
    pub fn ignore(&self, topic: &Topic) {
        if let Ok(task) = RUNNING.try_with(Task::clone) {
            self.interests.lock().drop_listener(topic, &task);
        }
    }

    pub fn is_heard(&self, topic: &Topic) -> bool {
        self.interests.lock().by_topic.contains_key(topic)
    }

    pub fn announce(&self, kind: &str, namespace: &str, name: &str) {
        let topics = [(namespace, name), (namespace, ""), ("", "")];
        let listeners: Vec<Task> = {
            let interests = self.interests.lock();
            let heard = topics.iter().map(|(namespace, name)| Topic::new(kind, namespace, name));
            heard.filter_map(|topic| interests.by_topic.get(&topic)).flatten().cloned().collect()
        };
        listeners.into_iter().for_each(|task| self.wake(task));
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_change_to_what_was_read_runs_the_task_again_once_it_has_ended() {
        let tasks = Tasks::default();
        tasks.wake(Task::Settings);
        let task = tasks.next().await;
        let work = async {
            tasks.listen(Topic::new("Secret", "a", ""));
            tasks.announce("Secret", "a", "password");
            assert_eq!(tasks.next().now_or_never(), None);
        };
        tasks.run(&task, work).await;
        assert_eq!(tasks.next().now_or_never(), Some(Task::Settings));

        tasks.run(&task, async {}).await;
        tasks.announce("Secret", "a", "password");
        assert_eq!(tasks.next().now_or_never(), None);
    }
}
