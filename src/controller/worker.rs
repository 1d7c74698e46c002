//! Takes one pass to its end: observe, decide, act, and again.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::join_all;
use tracing::Instrument;

use super::packages;
use super::reader::{Holdings, Reader};
use crate::api::{Error, Result};
use crate::backoff;
use crate::cluster::{self, Api, Events};
use crate::lifecycle::guard::Permit;
use crate::lifecycle::{
    Next, Notice, Operation, Options, Pass, Query, Receipt, Task, View, fingerprint,
};

pub struct Controller {
    api: Api,
    reader: Arc<Reader>,
    options: Options,
    events: Events,
}

impl Controller {
    pub fn new(api: Api, reader: Arc<Reader>, options: Options) -> Self {
        Self { events: Events::start(api.clone()), api, reader, options }
    }

    pub async fn run(&self, mut pass: Pass) {
        let (task, holdings) = (pass.task.clone(), Holdings::of(pass.task.namespace()));
        let span = tracing::info_span!("reconcile", %task);
        let work = match &task {
            Task::Packages(namespace) => {
                packages::publish(&self.api, &self.reader, namespace).boxed()
            }
            _ => self.work(&mut pass, &holdings).boxed(),
        };
        let outcome = AssertUnwindSafe(work).catch_unwind().instrument(span.clone()).await;
        let outcome = outcome.unwrap_or_else(|_| Err(Error::other("the reconciler panicked")));
        let failure = outcome
            .err()
            .inspect(|error| tracing::warn!(parent: &span, %error, "failed; trying again"));
        let view = self.reader.picture.view();
        if let Task::Operator(key) = &task {
            self.reader.counters.count_sync(key, view.subscription(key).is_some());
        }
        let (ending, pause) = (pass.end(&view), failure.map(|_| backoff::pause as fn(_) -> _));
        self.reader.counters.note_progress();
        self.reader.picture.with(|_, queue, now| queue.finish(task, ending, pause, now));
    }

    async fn work(&self, pass: &mut Pass, holdings: &Holdings) -> Result<()> {
        let picture = &self.reader.picture;
        loop {
            let view = picture.view();
            let mut decide = || pass.next(&view, &self.options, picture.clock());
            let is_heavy = holdings.has_heavy_bundle();
            let next = if is_heavy { tokio::task::block_in_place(decide) } else { decide() };
            holdings.lock.lock().take_if(|_| !pass.has_lock());
            pass.take_notices().into_iter().for_each(|notice| self.tell(notice));
            match next {
                Next::Ask(queries) => {
                    let is_stoppable = (queries.iter()).any(|it| {
                        matches!(
                            it,
                            Query::Load(_) | Query::Resolve(_) | Query::Render(_) | Query::Scan(..)
                        )
                    });
                    let (task, asked) = (&pass.task, spec_of(&view, &pass.task));
                    let answers = tokio::select! {
                        answers = self.reader.answer(&queries, &view, holdings) => answers,
                        // That change has woken the task again.
                        () = picture.pointless(|now| spec_of(now, task) != asked), if is_stoppable => {
                            return Ok(());
                        }
                    };
                    queries
                        .into_iter()
                        .zip(answers)
                        .for_each(|(query, it)| pass.learn(query, it, picture.clock()));
                }
                Next::Write(permits) => {
                    drop(view);
                    let outcomes =
                        join_all(Vec::from_iter(permits.iter().map(|it| self.write(it)))).await;
                    for (permit, outcome) in permits.iter().zip(outcomes) {
                        picture.change(|view, changes| {
                            *changes = pass.wrote(permit, outcome, view, picture.clock())
                        });
                    }
                }
                Next::End(outcome) => return outcome,
            }
        }
    }

    async fn write(&self, permit: &Permit) -> Result<Receipt> {
        let (receipt, id) = (cluster::carry_out(&self.api, permit).await?, &permit.write().id);
        tracing::debug!(object = %id, "written");
        match &permit.write().operation {
            Operation::Store { packed, .. } => self.reader.revisions.remember(packed),
            Operation::Delete { .. } => {
                self.reader.revisions.forget(id);
                self.reader.authority.forget(id);
            }
            _ => {}
        }
        Ok(receipt)
    }

    fn tell(&self, notice: Notice) {
        match notice {
            Notice::Event(about, news) => self.events.publish(about, &news),
            Notice::Trouble(message) => tracing::warn!("{message}"),
            Notice::Moved([from, by, to]) => tracing::debug!(from, by, to, "moved"),
            other => self.reader.counters.count(&other),
        }
    }
}

/// Changes when the Subscription or the catalog of `task` is edited or deleted.
fn spec_of(view: &View, task: &Task) -> u64 {
    let metadata = match task {
        Task::Operator(key) => view.subscription(key).map(|it| &it.metadata),
        Task::Catalog(namespace, name) => view.sources.get(namespace, name).map(|it| &it.metadata),
        _ => None,
    };
    fingerprint(metadata.map(|it| (&it.uid, it.generation)))
}
