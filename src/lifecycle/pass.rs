//! One pass of a task: rounds of deciding, each followed by what it asked for.

use std::mem::discriminant;
use std::time::Duration;

use crate::api::{Error, ObjectId, Reason, Reference, Result, kind};
use crate::lifecycle::decide::decide;
use crate::lifecycle::guard::Permit;
use crate::lifecycle::{
    Answer, Changes, Clock, Draft, Facts, Memo, Memory, Notes, Notice, Operation, Options, Page,
    Query, Sight, Snapshot, Stop, Task, Topic, View, fingerprint, observe,
};

/// How many writes of one task are under way at once.
const BATCH: usize = 8;
/// Far more than any pass needs. It ends one that goes in circles.
const MAX_ROUNDS: u32 = 2000;
const MAX_OVERTAKINGS: u32 = 5;

pub struct Pass {
    pub task: Task,
    pub memo: Memo,
    facts: Facts,
    notes: Notes,
    epoch: Epoch,
    /// The notices that have been handed on.
    told: Vec<Notice>,
    rounds: u32,
    overtakings: u32,
    /// [`View::relistings`] when the latest writes were sent.
    relistings: u64,
    costly_since: Option<Duration>,
}

pub enum Next {
    /// Give each answer to [`Pass::learn`].
    Ask(Vec<Query>),
    /// These may be carried out at once. Give each outcome to [`Pass::wrote`].
    Write(Vec<Permit>),
    End(Result<()>),
}

/// What has come of a write.
#[derive(Default)]
pub struct Receipt {
    /// What the API server answered.
    pub objects: Vec<(ObjectId, Sight)>,
    /// The paths of fields that the cluster does not know, which were left out.
    pub unknown_fields: Vec<String>,
    /// A record was not saved, as another write came first. `objects` has that.
    pub is_overtaken: bool,
    /// What a migration has rewritten.
    pub page: Page,
}

/// What a pass leaves behind.
pub struct Ending {
    pub memory: Memory,
    /// The task runs again when one of these changes, or at this time.
    pub topics: Vec<Topic>,
    pub wake_at: Option<Duration>,
    pub others_to_wake: Vec<Task>,
}

/// Fingerprints of what an install is asked for, and of where it stands. When either changes, all
/// that the pass has found out is out of date.
#[derive(Clone, Copy, Default, PartialEq)]
struct Epoch {
    spec: u64,
    record: u64,
}

impl Pass {
    pub fn new(task: Task, memory: Memory) -> Self {
        Self {
            task,
            memo: Memo::default(),
            facts: Facts::default(),
            notes: Notes { memory, ..Notes::default() },
            epoch: Epoch::default(),
            told: Vec::new(),
            rounds: 0,
            overtakings: 0,
            relistings: 0,
            costly_since: None,
        }
    }

    pub fn next(&mut self, view: &View, options: &Options, clock: Clock) -> Next {
        self.facts.spent += clock.elapsed - self.costly_since.take().unwrap_or(clock.elapsed);
        if self.notes.permits.is_empty() && self.notes.outcome.is_none() {
            match self.decide(view, options, clock) {
                Err(Stop::Act) => {}
                Err(Stop::Ask(mut queries)) => {
                    queries.dedup();
                    self.costly_since =
                        queries.iter().any(Query::is_costly).then_some(clock.elapsed);
                    return Next::Ask(queries);
                }
                Err(Stop::Fail(error)) => return Next::End(Err(error)),
                Ok(()) | Err(Stop::Wait(_)) => {}
            }
        }
        let permits = &mut self.notes.permits;
        let Some(stage) = permits.first().map(|permit| permit.write().stage) else {
            return Next::End(self.notes.outcome.take().unwrap_or(Ok(())));
        };
        let alike = permits.iter().take_while(|it| stage.is_some() && it.write().stage == stage);
        let size = alike.count().clamp(1, BATCH);
        self.relistings = view.relistings;
        Next::Write(permits.drain(..size).collect())
    }

    fn decide(&mut self, view: &View, options: &Options, clock: Clock) -> Result<(), Stop> {
        self.rounds += 1;
        if self.rounds > MAX_ROUNDS {
            return Err(Error::other(format!("{} does not come to rest", self.task)).into());
        }
        if self.notes.memory.era != view.era {
            self.notes.memory =
                Memory { era: view.era, poll: self.notes.memory.poll, ..Memory::default() };
            self.notes.conclusions.clear();
            self.facts.start_over();
        }
        self.follow_epoch(view);
        let snapshot = Snapshot { view, facts: &self.facts, options, clock, memo: &self.memo };
        let draft = Draft::new(snapshot, std::mem::take(&mut self.notes));
        let flow = decide(&draft, &self.task);
        self.notes = draft.into_notes();
        if !self.notes.keeps_lock {
            self.facts.unlock();
        }
        flow
    }

    fn follow_epoch(&mut self, view: &View) {
        let Task::Operator(key) = &self.task else { return };
        let spec = view.subscription(key).map(|it| (&it.metadata.uid, it.metadata.generation));
        // A removal goes on from what it found before it emptied the record.
        let record = view.install(key).ok().flatten().filter(|it| it.active().is_some());
        let standing = record.map(|record| {
            let target = record.target.as_ref();
            let target = target.map(|it| (&it.revision.content, &it.plan, it.stalled));
            let current = record.current.as_ref().map(|current| &current.content);
            let preset = record.preset.as_ref().map(|preset| &preset.digest);
            let verification = record.verification.as_ref();
            let verdict = verification.map(|it| (discriminant(&it.step), it.regression.is_some()));
            fingerprint((current, target, &record.pin, record.failed.len(), preset, verdict))
        });
        let epoch =
            Epoch { spec: fingerprint(spec), record: standing.unwrap_or(self.epoch.record) };
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.facts.start_over();
            self.notes.conclusions.clear();
            (self.notes.topics, self.notes.wake_at) = (Vec::new(), None);
            // What a plan was checked with is as large as what it installs.
            if record.is_some_and(|record| record.target.is_some()) {
                self.memo.lighten();
            }
        }
    }

    /// Whether the answer to [`Query::Lock`] is still needed.
    pub fn has_lock(&self) -> bool {
        !self.facts.locks.is_empty()
    }

    pub fn learn(&mut self, query: Query, answer: Result<Answer>, clock: Clock) {
        self.notes.topics.extend(query.subscribes_to());
        let lasts = match &answer {
            Ok(Answer::Pulled(attempt)) => attempt.again_in,
            Ok(Answer::Certificate(it)) => Some(it.due.duration_since(clock.now).unsigned_abs()),
            _ => None,
        };
        self.notes.wake_by(lasts.and_then(|lasts| clock.elapsed.checked_add(lasts)));
        self.facts.learn(query, answer);
    }

    /// Takes the outcome of a write into `view`, so that no decision rests on an older picture.
    pub fn wrote(
        &mut self,
        permit: &Permit,
        outcome: Result<Receipt>,
        view: &mut View,
        clock: Clock,
    ) -> Changes {
        let (write, mut changes) = (permit.write(), Changes::default());
        // An answer from before a restore of etcd would seem newer than all that follows it.
        let outcome = outcome.and_then(|receipt| {
            match receipt.objects.iter().find(|(id, _)| view.has_relisted(id, self.relistings)) {
                Some((id, _)) => {
                    Err(Error::other(format!("its kind was listed anew while {id} was written")))
                }
                None => Ok(receipt),
            }
        });
        let migration = self.notes.memory.migrations.get_mut(&write.id.name);
        if let Some(migration) =
            migration.filter(|_| matches!(write.operation, Operation::Migrate { .. }))
        {
            match &outcome {
                Ok(receipt) => migration.advance(receipt.page.clone()),
                Err(_) => migration.failures += 1,
            }
        }
        let receipt = match outcome {
            Ok(receipt) => receipt,
            Err(error) => {
                self.notes.permits.clear();
                self.facts.wrote(write, Err(error));
                let failure = self.facts.outcome_of(write).filter(|_| self.notes.outcome.is_some());
                self.notes.outcome = failure.filter(Result::is_err).or(self.notes.outcome.take());
                return changes;
            }
        };
        match &write.operation {
            Operation::Apply { marked, is_repair, .. } => {
                let answer = marked.digest.as_ref().zip(receipt.objects.first());
                // The form that follows is the one to keep up, and counts as the repair.
                if let Some((digest, (id, sight))) = answer.filter(|_| !marked.object.is_closing())
                {
                    let upkeep = self.notes.memory.objects.entry(Topic::object(id)).or_default();
                    (upkeep.digest, upkeep.fields) = (fingerprint(digest), sight.owned_fields());
                    is_repair.then(|| upkeep.count_repair(clock.elapsed));
                }
                let unknown = receipt.unknown_fields.iter().filter(|_| !is_repair);
                let about = self.audience(view, &write.id);
                self.notes.notices.extend(unknown.map(|path| {
                    let message =
                        format!("{} has the unknown field {path}, which was left out.", write.id);
                    Notice::Event(about.clone(), Reason::UnknownField.because(message))
                }));
            }
            Operation::Delete { uid } => view.forget(&write.id, uid.as_deref(), &mut changes),
            Operation::Serve(state) => view.set_catalog(&write.id, state.clone(), &mut changes),
            _ => {}
        }
        receipt.objects.into_iter().for_each(|(id, sight)| view.absorb(&id, sight, &mut changes));
        self.overtakings += u32::from(receipt.is_overtaken);
        if !receipt.is_overtaken {
            self.notes.notices.extend(write.notices.iter().cloned());
            self.facts.wrote(write, Ok(()));
        } else if self.overtakings >= MAX_OVERTAKINGS {
            self.facts.wrote(write, Err(Error::other(format!("{} keeps being changed", write.id))));
        }
        // The next round sees its own writes, but what it has concluded of other installs stands.
        let is_anothers = matches!(&write.operation, Operation::Save { record, .. }
            if !matches!(&self.task, Task::Operator(key) if *key == record.key));
        let is_surprised = changes.has_news && !write.id.is(kind::CRD);
        changes.known_to = (!is_anothers && !is_surprised).then(|| self.task.clone());
        changes
    }

    /// Whom an Event about `id` is for.
    fn audience(&self, view: &View, id: &ObjectId) -> Reference {
        let found = match &self.task {
            Task::Operator(key) => view.subscription(key).map(|it| Reference::to(&it.object)),
            Task::Csv(namespace, name) => {
                view.csvs.get(namespace, name).map(|it| Reference::to(&it.object))
            }
            _ => None,
        };
        found.unwrap_or_else(|| Reference::from(id))
    }

    /// What is new since the last call. Rounds repeat each other, and say nothing twice for that.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        let mut notices = std::mem::take(&mut self.notes.notices);
        notices.retain(|notice| {
            let repeats = matches!(notice, Notice::Event(..) | Notice::Trouble(_));
            let is_new = !repeats || !self.told.contains(notice);
            self.told.extend((repeats && is_new).then(|| notice.clone()));
            is_new
        });
        notices
    }

    pub fn end(self, view: &View) -> Ending {
        let Notes { memory, mut topics, wake_at, others_to_wake, .. } = self.notes;
        let observed = observe::topics(view, &self.task);
        let memory = if observed.is_some() { memory } else { Memory::default() };
        topics.extend(observed.into_iter().flatten());
        Ending { memory, topics, wake_at, others_to_wake }
    }
}
