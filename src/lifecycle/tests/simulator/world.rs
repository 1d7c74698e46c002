//! Interleaves the controller, its watches and Kubernetes, one step at a time, in simulated time.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use jiff::Timestamp;
use serde_json::Value;

use super::node::Node;
use super::process::{Phase, Process, Worker};
use super::registry::{Registry, Release};
use super::rules::{Referee, Rule};
use super::server::{Server, crd_of};
use super::tenants;
use crate::api::{Error, ObjectId, Reason, Result, Time, kind};
use crate::content::chart::Chart;
use crate::lifecycle::guard::Permit;
use crate::lifecycle::{
    Clock, EDGES, Memo, Next, Notice, Operation, Options, Packed, Query, Receipt, Task,
};

const WORKERS: usize = 4;
const ESTABLISH_PATIENCE: Duration = Duration::from_secs(5);

pub struct World {
    pub server: Server,
    pub node: Node,
    pub registry: Registry,
    /// With the image of tenants' own catalogs.
    pub tenants_registry: Registry,
    /// Every bundle that was ever offered, by its image.
    pub pushed: HashMap<String, Arc<Release>>,
    /// What the repository of charts offers.
    pub charts: Vec<Arc<Chart>>,
    pub renderings: Vec<Packed>,
    pub process: Process,
    pub options: Options,
    pub referee: Referee,
    pub random: Rng,
    pub now: Duration,
    pub steps: u64,
    /// Whether the API server is down.
    pub is_away: bool,
    /// The kinds that a policy refuses, and whether it does so in dry runs too.
    pub refused: BTreeMap<String, bool>,
    /// What a client writes just before the controller next writes a CRD.
    pub before_next_crd: Option<Value>,
    /// What a conversion webhook does to an object.
    pub conversion: fn(&mut Value) -> Result<()>,
    /// What befalls the controller after so many more writes.
    pub mishap: Option<(u8, Mishap)>,
    /// What the controller has changed, oldest first.
    pub writes: Vec<ObjectId>,
    pub seen: Seen,
    /// How many passes of installs have ended.
    pub passes: usize,
    /// No write in this namespace is answered.
    pub hanging: Option<&'static str>,
    /// Kept from pass to pass, where the controller would save the memory.
    memos: HashMap<Task, Memo>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    Kill,
    /// The write is not made.
    FailWrite,
    /// It is made, but seems to have failed.
    LoseAnswer,
}

/// What the controller has shown of itself.
#[derive(Default)]
pub struct Seen {
    pub reasons: BTreeSet<Reason>,
    pub edges: BTreeSet<[&'static str; 3]>,
}

#[derive(Clone, Copy)]
enum Turn {
    Watch(usize),
    NamedWatch,
    Worker(usize),
    NewPass,
    Node,
}

impl World {
    /// A Monday at noon.
    pub const EPOCH: Timestamp = Timestamp::constant(1_767_614_400, 0);

    pub fn new(seed: u64) -> Self {
        let server = Server::new(Time(Self::EPOCH));
        Self {
            process: Process::start(&server, Duration::ZERO),
            server,
            node: Node::default(),
            registry: Registry::default(),
            tenants_registry: Registry::default(),
            pushed: HashMap::new(),
            charts: Vec::new(),
            renderings: Vec::new(),
            options: Options::default(),
            referee: Referee::default(),
            random: Rng::with_seed(seed),
            now: Duration::ZERO,
            steps: 0,
            is_away: false,
            refused: BTreeMap::new(),
            before_next_crd: None,
            conversion: |_| Ok(()),
            mishap: None,
            writes: Vec::new(),
            seen: Seen::default(),
            passes: 0,
            hanging: None,
            memos: HashMap::new(),
        }
    }

    pub fn clock(&self) -> Clock {
        Clock { now: Self::EPOCH + self.now, elapsed: self.now - self.process.started }
    }

    /// Kubernetes has no way to check a CRD's objects and change it in one step.
    pub fn is_between_check_and_write(&self, crd: &ObjectId) -> bool {
        self.process.workers.iter().any(|worker| worker.checked.contains(crd))
    }

    /// Kills the controller and starts it again. It cannot start while the API server is away.
    pub fn restart(&mut self) {
        if !self.is_away {
            self.process = Process::start(&self.server, self.now);
            self.referee.note_restart();
        }
    }

    /// Runs for so long, or so many steps if that is less. It stops at a broken rule.
    pub fn run(&mut self, time: Duration, steps: u64) {
        let (deadline, last_step) = (self.now + time, self.steps.saturating_add(steps));
        while self.steps < last_step && self.now < deadline && self.referee.violation.is_none() {
            let turns = self.turns();
            match self.random.choice(turns) {
                Some(turn) => {
                    self.take(turn);
                    self.end_step();
                }
                None => {
                    if self.process.is_calm() && !self.is_away && self.mishap.is_none() {
                        self.referee.note_calm(&self.server);
                    }
                    self.set_time(self.next_time().unwrap_or(deadline).min(deadline));
                }
            }
        }
    }

    /// Passes on what a step has changed, and checks the rules.
    pub fn end_step(&mut self) {
        self.steps += 1;
        for event in std::mem::take(&mut self.server.events) {
            self.process.notice(&event);
            self.node.notice(&self.server, &event, self.now);
            self.referee.notice(&self.server, &event);
        }
        self.set_time(self.now + Duration::from_millis(1));
    }

    fn set_time(&mut self, time: Duration) {
        let passed = if self.is_away { Duration::ZERO } else { time - self.now };
        self.referee.check(&self.server, &self.node, passed);
        self.now = time;
        self.server.now = Time(Self::EPOCH + Duration::from_secs(time.as_secs()));
    }

    fn turns(&self) -> Vec<Turn> {
        let (process, mut turns) = (&self.process, Vec::new());
        if !self.is_away {
            let due = process
                .watches
                .iter()
                .map(|it| !it.backlog.is_empty() && it.lags_until <= self.now);
            turns.extend(
                due.enumerate().filter(|(_, is_due)| *is_due).map(|(at, _)| Turn::Watch(at)),
            );
            turns.extend(process.named_backlog.front().map(|_| Turn::NamedWatch));
            turns
                .extend(self.node.next_time().filter(|time| *time <= self.now).map(|_| Turn::Node));
        }
        let workers = process.workers.iter().enumerate();
        turns.extend(workers.filter(|(_, it)| self.can_go_on(it)).map(|(at, _)| Turn::Worker(at)));
        let is_due = process.queue.next_time().is_some_and(|time| time <= self.clock().elapsed);
        turns.extend((is_due && process.workers.len() < WORKERS).then_some(Turn::NewPass));
        turns
    }

    fn can_go_on(&self, worker: &Worker) -> bool {
        let (queries, since) = match &worker.phase {
            Phase::Asking(queries, _, since) => (queries, since),
            Phase::Writing(permits, _) => {
                return permits.iter().all(|it| Some(&*it.write().id.namespace) != self.hanging);
            }
            Phase::Deciding => return true,
        };
        let is_pending = |id| {
            self.process
                .view
                .live(id)
                .and_then(|it| it.as_crd())
                .is_some_and(|it| it.pending.is_some())
        };
        match &queries[0] {
            Query::Load(_) => !self.registry.hangs,
            Query::Lock(topics) => {
                let mut held = self.process.workers.iter().flat_map(|other| &other.locks);
                !held.any(|topic| topics.contains(topic))
            }
            Query::Established(crds) => {
                *since + ESTABLISH_PATIENCE <= self.now || !crds.iter().any(is_pending)
            }
            _ => true,
        }
    }

    /// When something can next happen, if nothing can now.
    fn next_time(&self) -> Option<Duration> {
        let process = &self.process;
        let lagging =
            process.watches.iter().filter(|it| !it.backlog.is_empty()).map(|it| it.lags_until);
        let waiting = process.workers.iter().filter_map(|worker| match &worker.phase {
            Phase::Asking(_, _, since) => Some(*since + ESTABLISH_PATIENCE),
            _ => None,
        });
        let queued = process.queue.next_time().map(|time| process.started + time);
        lagging
            .chain(waiting)
            .chain(queued)
            .chain(self.node.next_time())
            .filter(|time| *time > self.now)
            .min()
    }

    fn take(&mut self, turn: Turn) {
        match turn {
            Turn::Watch(position) => drop(self.process.deliver(position, self.now)),
            Turn::NamedWatch => self.process.deliver_named(self.now),
            Turn::Node => self.node.step(&mut self.server, self.now),
            Turn::NewPass => {
                let Some(mut pass) = self.process.queue.start(self.clock().elapsed) else { return };
                pass.memo = self.memos.remove(&pass.task).unwrap_or_default();
                pass.memo.keeps_all = true;
                self.work(Worker {
                    pass,
                    phase: Phase::Deciding,
                    locks: Vec::new(),
                    checked: Vec::new(),
                });
            }
            Turn::Worker(position) => {
                let worker = self.process.workers.remove(position);
                self.work(worker);
            }
        }
    }

    fn work(&mut self, Worker { mut pass, phase, mut locks, mut checked }: Worker) {
        let clock = self.clock();
        let phase = match phase {
            Phase::Deciding => {
                let next = pass.next(&self.process.view, &self.options, clock);
                let is_relocking =
                    matches!(&next, Next::Ask(it) if matches!(it[0], Query::Lock(_)));
                locks.retain(|_| pass.has_lock() && !is_relocking);
                pass.take_notices().into_iter().for_each(|notice| self.seen.add_notice(notice));
                let unlisted = self.seen.edges.iter().find(|edge| !EDGES.contains(edge));
                unlisted
                    .into_iter()
                    .for_each(|edge| self.referee.object(Rule::UnlistedEdge(*edge)));
                match next {
                    Next::Ask(queries) => {
                        Phase::Asking(queries, self.process.view.clone().into(), self.now)
                    }
                    Next::Write(permits) => Phase::Writing(permits, Vec::new()),
                    Next::End(outcome) => {
                        let task = pass.task.clone();
                        self.referee.note_pass(&task, &outcome);
                        self.passes += usize::from(matches!(task, Task::Operator(_)));
                        self.memos.insert(task.clone(), std::mem::take(&mut pass.memo));
                        let pause = |failures: u32| Duration::from_millis(250 << failures.min(7));
                        let (ending, pause) = (
                            pass.end(&self.process.view),
                            outcome.err().map(|_| pause as fn(_) -> _),
                        );
                        return self.process.queue.finish(task, ending, pause, clock.elapsed);
                    }
                }
            }
            Phase::Asking(queries, view, _) => {
                for query in queries {
                    if let Query::Lock(topics) = &query {
                        locks.clone_from(topics);
                    }
                    checked.extend(match &query {
                        Query::Scan(live, ..) => Some(ObjectId::of(live)),
                        Query::AnyObject(collection) => Some(crd_of(collection)),
                        _ => None,
                    });
                    let answer = self.answer(&query, &view);
                    pass.learn(query, answer, clock);
                }
                Phase::Deciding
            }
            Phase::Writing(mut permits, mut answered) if !permits.is_empty() => {
                let permit = permits.remove(self.random.usize(..permits.len()));
                let Some(outcome) = self.send(&permit) else { return self.restart() };
                let id = &permit.write().id;
                let trespass =
                    outcome.is_ok().then(|| tenants::trespass(&self.referee, &pass.task, &permit));
                trespass.flatten().into_iter().for_each(|rule| self.referee.object(rule));
                checked.retain(|crd| crd != id && !id.is(kind::DEPLOYMENT));
                answered.push((permit, outcome));
                Phase::Writing(permits, answered)
            }
            Phase::Writing(_, answered) => {
                for (permit, outcome) in answered {
                    self.process.change(self.now, |view, changes| {
                        *changes = pass.wrote(&permit, outcome, view, clock)
                    });
                }
                Phase::Deciding
            }
        };
        self.process.workers.push(Worker { pass, phase, locks, checked });
    }

    /// Returns nothing if the controller is killed before it learns the answer.
    fn send(&mut self, permit: &Permit) -> Option<Result<Receipt>> {
        let write = permit.write();
        if matches!(write.operation, Operation::Serve(_)) || self.is_away {
            return Some(self.carry_out(permit));
        }
        let mishap =
            self.mishap.take_if(|(left, _)| std::mem::replace(left, left.saturating_sub(1)) == 0);
        let (mishap, failure) =
            (mishap.map(|(_, mishap)| mishap), Err(Error::other("the connection was reset")));
        if mishap == Some(Mishap::FailWrite) {
            return Some(failure);
        }
        let outcome = self.carry_out(permit);
        self.referee.note_write(&self.server, &self.node, permit);
        self.writes.push(write.id.clone());
        if let Operation::Status { status, .. } = &write.operation {
            self.seen.add_status(status);
        }
        match mishap {
            None => Some(outcome),
            Some(Mishap::Kill) => {
                self.end_step();
                None
            }
            Some(_) => Some(failure),
        }
    }
}

impl Seen {
    fn add_notice(&mut self, notice: Notice) {
        match notice {
            Notice::Event(_, news) => drop(self.reasons.insert(news.reason)),
            Notice::Moved([_, by, "Planned"]) if by != "Propose" => {}
            Notice::Moved(edge) => drop(self.edges.insert(edge)),
            _ => {}
        }
    }

    fn add_status(&mut self, status: &Value) {
        let conditions = status["conditions"].as_array().into_iter().flatten();
        let names = conditions.chain([status]).filter_map(|it| it["reason"].as_str());
        self.reasons.extend(names.filter_map(Reason::parse));
    }
}
