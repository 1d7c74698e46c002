//! Runs passes on a picture of a cluster, with the real cluster only read.

use serde_json::Value;

use crate::api::{HOME_NAMESPACE, ObjectId, Result, Time};
use crate::json::Json;
use crate::lifecycle::{
    Answer, Changes, Clock, Key, Memory, Next, Notice, Operation, Options, Packed, Pass, Query,
    Receipt, Record, Sight, Task, Transition, View, Write, record_secret,
};

/// Far more than the longest real channel has, but a bound all the same.
pub const MAX_HOPS: usize = 1000;

/// All that a preview can do to a cluster.
pub trait Reader {
    fn clock(&self) -> Clock;

    /// A long path takes minutes, so each step is told.
    fn report(&self, _step: &str) {}

    /// `view` gains the kinds that come to be watched.
    async fn answer(&self, queries: &[Query], view: &mut View) -> Vec<Result<Answer>>;
}

pub struct Supposition<'a, R> {
    pub reader: &'a R,
    options: &'a Options,
    pub view: View,
    stored: Vec<Packed>,
    /// Beyond any that a cluster gives out.
    resource_version: u64,
}

impl<'a, R: Reader> Supposition<'a, R> {
    pub fn new(reader: &'a R, view: View, options: &'a Options) -> Self {
        Self { reader, options, view, stored: Vec::new(), resource_version: u64::MAX / 2 }
    }

    /// Those that can be seen from `namespaces`.
    pub async fn load_catalogs(&mut self, namespaces: &[&str]) -> Result<()> {
        let is_seen =
            |home: &str| namespaces.iter().any(|it| home == HOME_NAMESPACE || home == *it);
        let sources = self.view.sources.all().filter(|source| is_seen(source.home()));
        for task in
            Vec::from_iter(sources.map(|it| Task::Catalog(it.home().into(), it.name().into())))
        {
            self.pass(task).await?;
        }
        Ok(())
    }

    pub async fn pass(&mut self, task: Task) -> Result<Vec<Notice>> {
        let (mut pass, reader) = (Pass::new(task, Memory::default()), self.reader);
        loop {
            match pass.next(&self.view, self.options, reader.clock()) {
                Next::Ask(mut queries) => {
                    for packed in &self.stored {
                        let query = Query::Stored(packed.digest.clone());
                        if queries.extract_if(.., |asked| *asked == query).count() > 0 {
                            pass.learn(query, Ok(Answer::Packed(packed.clone())), reader.clock());
                        }
                    }
                    let answers = reader.answer(&queries, &mut self.view).await;
                    queries
                        .into_iter()
                        .zip(answers)
                        .for_each(|(query, it)| pass.learn(query, it, reader.clock()));
                }
                Next::Write(permits) => {
                    for permit in permits {
                        let objects = Vec::from_iter(self.suppose(permit.write()));
                        let receipt = Receipt { objects, ..Receipt::default() };
                        pass.wrote(&permit, Ok(receipt), &mut self.view, reader.clock());
                    }
                }
                Next::End(outcome) => return outcome.map(|()| pass.take_notices()),
            }
        }
    }

    /// Only what later decisions rest on shows in the picture.
    fn suppose(&mut self, write: &Write) -> Option<(ObjectId, Sight)> {
        match &write.operation {
            Operation::Save { record, .. } => Some(self.as_stored(record_secret(record, None))),
            Operation::Create(object) => Some(self.as_stored(object.clone())),
            Operation::Store { packed, .. } => {
                self.stored.push(packed.clone());
                None
            }
            _ => None,
        }
    }

    fn as_stored(&mut self, mut object: Value) -> (ObjectId, Sight) {
        self.resource_version += 1;
        object.set("/metadata/resourceVersion", self.resource_version.to_string());
        object.set("/metadata/uid", self.resource_version.to_string());
        (ObjectId::of(&object), Sight::Whole(object))
    }

    /// Supposes that the install of `record`, and all that its plan moves, have become healthy.
    pub fn arrive(&mut self, record: &Record) -> Result<()> {
        let awaited = record.target.iter().flat_map(|target| &target.after);
        let others = record.plan.iter().flat_map(|plan| &plan.moves).chain(awaited);
        for package in others.map(|other| &other.package).chain([&record.key.package]) {
            let before = self.view.record(&Key::new(&record.key.namespace, package))?;
            let after = before
                .after(Transition::Arrive(Default::default()), &Time(self.reader.clock().now));
            let (id, sight) = self.as_stored(record_secret(&after, None));
            self.view.absorb(&id, sight, &mut Changes::default());
        }
        Ok(())
    }
}
