//! A decision in the making. Whatever takes a [`Draft`] may write or wait; whatever takes only a
//! [`Snapshot`] can do neither.

use std::any::{Any, TypeId};
use std::cell::{RefCell, RefMut};
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::time::Duration;

use crate::api::{Error, Problem, Reference};
use crate::lifecycle::guard::{self, Author, Permit, Veto};
use crate::lifecycle::{
    Flow, Key, Memory, Notice, Operation, Packed, Query, Record, Snapshot, State, Stop, Task,
    Topic, Transition, Write, fingerprint, record_id,
};

/// All that the rounds of a pass have come to so far.
#[derive(Default)]
pub struct Notes {
    pub memory: Memory,
    pub permits: Vec<Permit>,
    pub notices: Vec<Notice>,
    /// What ends the waits: a change, or this much [`Clock::elapsed`](crate::lifecycle::Clock).
    pub topics: Vec<Topic>,
    pub wake_at: Option<Duration>,
    pub others_to_wake: Vec<Task>,
    pub conclusions: HashMap<(TypeId, u64), Box<dyn Any + Send>>,
    pub keeps_lock: bool,
    /// Set if the permits are the last of the pass.
    pub outcome: Option<Result<(), Error>>,
}

impl Notes {
    pub fn wake_by(&mut self, time: Option<Duration>) {
        self.wake_at = self.wake_at.into_iter().chain(time).min();
    }
}

pub struct Draft<'a> {
    snapshot: Snapshot<'a>,
    notes: RefCell<Notes>,
}

impl<'a> std::ops::Deref for Draft<'a> {
    type Target = Snapshot<'a>;

    fn deref(&self) -> &Snapshot<'a> {
        &self.snapshot
    }
}

impl<'a> Draft<'a> {
    pub fn new(snapshot: Snapshot<'a>, notes: Notes) -> Self {
        let notes = RefCell::new(Notes { keeps_lock: false, ..notes });
        Self { snapshot, notes }
    }

    pub fn into_notes(self) -> Notes {
        self.notes.into_inner()
    }

    pub fn memory(&self) -> RefMut<'_, Memory> {
        RefMut::map(self.notes.borrow_mut(), |notes| &mut notes.memory)
    }

    /// Says what would end a wait.
    pub fn until(&self, topics: impl IntoIterator<Item = Topic>) {
        self.notes.borrow_mut().topics.extend(topics);
    }

    pub fn wake_in(&self, delay: Duration) {
        self.notes.borrow_mut().wake_by(self.clock.elapsed.checked_add(delay));
    }

    pub fn wake(&self, other: Task) {
        self.notes.borrow_mut().others_to_wake.push(other);
    }

    pub fn notice(&self, notice: Notice) {
        self.notes.borrow_mut().notices.push(notice);
    }

    pub fn event(&self, about: &Reference, news: Problem) {
        self.notice(Notice::Event(about.clone(), news));
    }

    /// Makes the pass end with `outcome` after the next writes.
    pub fn close(&self, outcome: Result<(), Error>) {
        self.notes.borrow_mut().outcome = Some(outcome);
    }

    /// What `decide` first came to in this pass. Later rounds go on from there, and do not take the
    /// writes that followed for drift. It lasts until the install moves or its spec changes.
    pub fn conclude<T>(&self, subject: impl Hash, decide: impl FnOnce() -> Flow<T>) -> Flow<T>
    where
        T: Clone + Send + 'static,
    {
        if let Some(known) = self.conclusion(&subject) {
            return known;
        }
        let flow = decide();
        if !matches!(flow, Err(Stop::Act | Stop::Ask(_))) {
            let key = (TypeId::of::<T>(), fingerprint(subject));
            self.notes.borrow_mut().conclusions.insert(key, Box::new(flow.clone()));
        }
        flow
    }

    pub fn conclusion<T: Clone + 'static>(&self, subject: impl Hash) -> Option<Flow<T>> {
        let key = (TypeId::of::<T>(), fingerprint(subject));
        self.notes.borrow().conclusions.get(&key)?.downcast_ref().cloned()
    }

    /// Decides, and writes, while no other task does so under one of `topics`. They wait meanwhile, so
    /// this is only for Keelson's own Secrets, which no tenant can make slow.
    pub fn locked<T>(
        &self,
        topics: impl IntoIterator<Item = Topic>,
        decide: impl FnOnce() -> Flow<T>,
    ) -> Flow<T> {
        let all = BTreeSet::from_iter(topics.into_iter().chain(self.facts.locks.iter().copied()));
        if all.len() > self.facts.locks.len() {
            return Err(Stop::Ask(vec![Query::Lock(all.into_iter().collect())]));
        }
        let flow = decide();
        self.notes.borrow_mut().keeps_lock |= matches!(flow, Err(Stop::Act | Stop::Ask(_)));
        flow
    }

    /// Makes writes to Keelson's own objects.
    pub fn write(&self, writes: impl IntoIterator<Item = Write>) -> Flow<()> {
        self.write_for(None, writes).map(drop)
    }

    /// Goes on only once each of `writes` has been made in this pass, or vetoed. Returns a veto.
    pub fn write_for(
        &self,
        author: Option<&Author>,
        writes: impl IntoIterator<Item = Write>,
    ) -> Flow<Option<Veto>> {
        let (mut permits, mut vetoed) = (Vec::new(), None);
        for write in writes {
            match self.facts.outcome_of(&write) {
                Some(outcome) => outcome?,
                None => match guard::permit(self, author, write)? {
                    Ok(permit) => permits.push(permit),
                    Err(veto) => vetoed = Some(veto),
                },
            }
        }
        if permits.is_empty() {
            return Ok(vetoed);
        }
        self.notes.borrow_mut().permits = permits;
        Err(Stop::Act)
    }

    /// The one way in which a record changes.
    pub fn transit(&self, key: &Key, transition: Transition) -> Flow<()> {
        let (before, name) = (self.record(key)?, transition.name());
        let mut notices = Vec::from_iter(match (&transition, &before.target) {
            (Transition::Arrive(_), Some(target)) if before.current.is_some() => {
                let reconfigures = target.revision.chart.iter().any(|chart| chart.reconfigures);
                (!target.rollback && !reconfigures).then_some(Notice::Upgraded)
            }
            (Transition::Start(plan, _), _) => {
                plan.started.as_ref().map(|summary| Notice::Started(summary.warnings.len()))
            }
            _ => None,
        });
        let after = before.after(transition, &self.now());
        if after == before.record {
            return Ok(());
        }
        let edge = [State::of(&before).name(), name, State::of(&after).name()];
        notices.extend((edge[0] != edge[2]).then_some(Notice::Moved(edge)));
        let dropped = before.contents().filter(|old| after.contents().all(|kept| kept != *old));
        let dropped = Vec::from_iter(dropped);
        let save = Operation::Save { record: Box::new(after), replacing: before.version.clone() };
        self.dropping(key, &dropped, vec![Write { notices, ..save.on(record_id(key)) }])
    }

    /// Deletes a record, after `others`.
    pub fn delete_record(&self, key: &Key, mut others: Vec<Write>) -> Flow<()> {
        let record = self.record(key)?;
        let edge = [State::of(&record).name(), "Delete", State::Absent.name()];
        let notices = Vec::from_iter((edge[0] != edge[2]).then_some(Notice::Moved(edge)));
        let delete =
            |uid| Write { notices, ..Operation::Delete { uid: Some(uid) }.on(record_id(key)) };
        others.extend(record.uid.clone().map(delete));
        self.dropping(key, &Vec::from_iter(record.contents()), others)
    }

    /// Content goes before the record changes, since afterwards nothing would say what to remove.
    fn dropping(&self, key: &Key, contents: &[&str], writes: Vec<Write>) -> Flow<()> {
        // A record that cannot be read may share it. It is swept up once that is mended.
        if contents.is_empty() || !self.is_every_record_readable() {
            return self.write(writes);
        }
        self.locked(contents.iter().map(|digest| Topic::revision(Packed::key(digest))), || {
            let others = self.installs().filter(|other| other.key != *key);
            let shared = Vec::from_iter(others.flat_map(|other| Record::contents(other)));
            let unshared = contents.iter().filter(|digest| !shared.contains(digest));
            self.write(unshared.flat_map(|digest| self.discarding(digest)).chain(writes))
        })
    }

    /// The writes that delete a stored revision.
    pub fn discarding(&self, digest: &str) -> Vec<Write> {
        let parts = self.revision_parts(digest);
        parts
            .map(|it| Operation::Delete { uid: Some(it.uid.clone()) }.on((*it.id).clone()))
            .collect()
    }
}
