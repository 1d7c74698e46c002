//! What one pass has been told, and what has come of its writes.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::time::Duration;

use crate::api::{ObjectId, Result, kind};
use crate::lifecycle::{Answer, Operation, Query, Topic, Write};

#[derive(Default)]
pub struct Facts {
    answers: HashMap<u64, Vec<Fact>>,
    writes: HashMap<ObjectId, Vec<Written>>,
    /// See [`Draft::locked`](crate::lifecycle::Draft::locked).
    pub locks: Vec<Topic>,
    /// The time that costly queries have taken.
    pub spent: Duration,
}

struct Fact {
    query: Query,
    answer: Result<Answer>,
    is_under_lock: bool,
}

struct Written {
    kind: Discriminant<Operation>,
    gist: u64,
    outcome: Result<()>,
}

impl Facts {
    pub fn answer_to(&self, query: &Query) -> Option<&Result<Answer>> {
        let facts = self.answers.get(&query.subject())?;
        facts.iter().find(|fact| fact.query == *query).map(|fact| &fact.answer)
    }

    pub fn learn(&mut self, query: Query, answer: Result<Answer>) {
        if let Query::Lock(topics) = query {
            self.unlock();
            self.locks = topics;
            return;
        }
        let facts = self.answers.entry(query.subject()).or_default();
        if let Query::Object(id, _) = &query {
            facts.retain(|fact| !matches!(&fact.query, Query::Object(older, _) if older == id));
        }
        facts.push(Fact { query, answer, is_under_lock: !self.locks.is_empty() });
    }

    /// What was learnt under the lock may not hold once another task has had it.
    pub fn unlock(&mut self) {
        if !std::mem::take(&mut self.locks).is_empty() {
            self.answers.values_mut().for_each(|facts| facts.retain(|fact| !fact.is_under_lock));
        }
    }

    pub fn start_over(&mut self) {
        *self = Self { locks: std::mem::take(&mut self.locks), ..Self::default() };
    }

    /// What has failed is not tried again in this pass, not even with a later timestamp in it.
    pub fn outcome_of(&self, Write { id, operation, .. }: &Write) -> Option<Result<()>> {
        let mut alike = self.writes.get(id)?.iter().filter(|it| it.kind == discriminant(operation));
        let gist = operation.gist();
        match &alike.find(|it| it.gist == gist || it.outcome.is_err())?.outcome {
            Err(error) if error.is_not_found() && operation.is_moot_if_gone() => Some(Ok(())),
            outcome => Some(outcome.clone()),
        }
    }

    pub fn wrote(&mut self, Write { id, operation, .. }: &Write, outcome: Result<()>) {
        let is_spent = |query: &Query| match query {
            // A scan counts only just before the write that rests on it.
            Query::Scan(..) => true,
            // The forms that CRDs have been through would be the process's peak of memory.
            Query::Object(read, _) => read == id && id.is(kind::CRD) && outcome.is_ok(),
            _ => false,
        };
        self.answers.values_mut().for_each(|facts| facts.retain(|it| !is_spent(&it.query)));
        // These show in the view at once, and the next of their kind is another.
        if outcome.is_err() || !matches!(operation, Operation::Save { .. } | Operation::Serve(_)) {
            let written =
                Written { kind: discriminant(operation), gist: operation.gist(), outcome };
            self.writes.entry(id.clone()).or_default().push(written);
        }
    }

    /// Whether `write` has been made in this pass, and then another of its kind to the same object.
    pub fn is_superseded(&self, Write { id, operation, .. }: &Write) -> bool {
        let all = self.writes.get(id).into_iter().flatten();
        let mut alike = all.filter(|it| it.kind == discriminant(operation));
        alike.any(|it| it.gist == operation.gist()) && alike.next().is_some()
    }

    /// Whether stored objects have been checked.
    pub fn has_scanned(&self) -> bool {
        let mut all = self.answers.values().flatten();
        all.any(|fact| matches!(fact.query, Query::Scan(..) | Query::AnyObject(_)))
    }

    pub fn has_written(&self, id: &ObjectId) -> bool {
        self.writes.contains_key(id)
    }
}
