//! Answers the queries of decisions. It changes nothing: its client can only rehearse a write.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;

use super::Settings;
use super::bundles::Bundles;
use super::catalogs::Catalogs;
use super::charts::Charts;
use super::locks::{Lock, Locks};
use super::metrics::Counters;
use super::shares::{MemoryBudget, Processors, Reservation};
use crate::api::{ObjectId, Result};
use crate::cluster::{self, Api, Authority, Named, NamedWatch, Picture, Revisions, Watches};
use crate::content::version::parse_kubernetes;
use crate::lifecycle::{self, Answer, Feed, Query, View};
use crate::sources::registry;

/// How many queries of one pass are under way at once.
const BATCH: usize = 8;
const HEAVY_BYTES: u64 = 4 << 20;
const ESTABLISH_PATIENCE: Duration = Duration::from_secs(5);

pub struct Reader {
    pub api: Api,
    pub picture: Arc<Picture>,
    pub named: Named,
    pub revisions: Revisions,
    pub authority: Authority,
    pub catalogs: Arc<Catalogs>,
    pub bundles: Bundles,
    pub counters: Counters,
    charts: Charts,
    watches: Watches,
    budget: MemoryBudget,
    resolving: Processors,
    locks: Arc<Locks>,
}

/// What a pass has been given, for as long as it needs it.
#[derive(Default)]
pub struct Holdings {
    namespace: String,
    pub lock: Mutex<Option<Lock>>,
    memory: tokio::sync::Mutex<Reservation>,
    watches: Mutex<Vec<Arc<NamedWatch>>>,
}

impl Holdings {
    pub fn of(namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..Self::default() }
    }

    /// Whether unpacking and rendering would keep a thread from serving others for long.
    pub fn has_heavy_bundle(&self) -> bool {
        self.memory.try_lock().is_ok_and(|memory| memory.weight() > HEAVY_BYTES)
    }
}

impl Reader {
    /// Returns once the view is complete.
    pub async fn start(
        api: &Api,
        settings: &Settings,
        registry: registry::Options,
    ) -> anyhow::Result<Self> {
        let (api, picture) = (api.rehearsing(true), Arc::<Picture>::default());
        let catalogs = Arc::new(Catalogs::new(registry, settings.cache_dir.clone())?);
        note_kube_version(&api, &picture).await?;
        Ok(Self {
            watches: Watches::start(&api, &picture).await?,
            named: Named::new(&api, &picture),
            revisions: Revisions::default(),
            authority: Authority::new(settings.certificate_lifetime),
            bundles: Bundles::new(&catalogs, &picture),
            counters: Counters::default(),
            charts: Charts::new(settings.cache_dir.clone()),
            budget: MemoryBudget::default(),
            // A resolution takes little memory, so no namespace waits for another's.
            resolving: Processors::new(usize::from(u16::MAX)),
            locks: Arc::default(),
            api,
            picture,
            catalogs,
        })
    }

    /// `view` is the one that they were asked in.
    pub async fn answer(
        &self,
        queries: &[Query],
        view: &View,
        holdings: &Holdings,
    ) -> Vec<Result<Answer>> {
        let answers =
            Vec::from_iter(queries.iter().map(|it| self.answer_one(it, view, holdings).boxed()));
        futures::stream::iter(answers).buffered(BATCH).collect().await
    }

    async fn answer_one(&self, query: &Query, view: &View, holdings: &Holdings) -> Result<Answer> {
        let api = &self.api;
        Ok(match query {
            Query::Object(id, _) => Answer::Object(api.get(id).await?.map(Arc::new)),
            Query::Metadata(id) => Answer::Object(api.get_metadata(id).await?.map(Arc::new)),
            Query::Watch(id) => {
                let watch = self.named.watch(id).await?;
                holdings.watches.lock().extend(watch.clone());
                Answer::Object(watch.and_then(|watch| watch.object()))
            }
            Query::WatchKind(id) => {
                self.watches.follow(Feed::Managed(id.clone())).await.map(|()| Answer::Done)?
            }
            Query::Plural(id) => Answer::Text(api.resource(id).await?.plural),
            Query::List(listing) => Answer::Objects(cluster::list(api, listing).await?),
            Query::AnyObject(id) => Answer::Flag(cluster::any_object(api, id).await?),
            Query::Census(id, reach) => Answer::Census(cluster::census(api, id, reach).await?),
            Query::Scan(live, new, rewrites, reach) => Answer::Harms(
                cluster::scan(api, live, &new.value(), *rewrites, reach).await?.into(),
            ),
            Query::Survey(survey) => Answer::Sightings(cluster::survey(api, survey).await?.into()),
            Query::DryRun(id, body, account) => {
                Answer::DryRun(cluster::dry_run(api, id, &body.value(), account.as_ref()).await?)
            }
            Query::Established(crds) => {
                let is_pending = |view: &View, id: &ObjectId| {
                    view.live(id)
                        .and_then(|live| live.as_crd())
                        .is_some_and(|it| it.pending.is_some())
                };
                let are_served = |view: &View| !crds.iter().any(|id| is_pending(view, id));
                self.picture.wait_until(ESTABLISH_PATIENCE, are_served).await;
                Answer::Done
            }
            Query::Stored(digest) => Answer::Packed(self.revisions.get(api, digest).await?),
            Query::Load(load) => Answer::Loaded(self.catalogs.load(load).await),
            Query::Pull(catalog, package, csv) => {
                Answer::Pulled(self.bundles.pull(catalog, package, csv).await?)
            }
            Query::Resolve(question) => {
                let (view, question) = (view.clone(), question.clone());
                let resolve = move |interrupt: &_| {
                    let started = Instant::now();
                    (lifecycle::resolve(&view, &question, interrupt), started.elapsed())
                };
                let (choice, took) = self.resolving.run(&holdings.namespace, resolve).await?;
                self.counters.count_resolution(choice.is_ok(), took);
                Answer::Choice(choice)
            }
            Query::Render(order) => Answer::Rendered(self.charts.render(api, view, order).await?),
            Query::Certificate { secret, service, exists } => {
                Answer::Certificate(self.authority.current(api, secret, service, *exists).await?)
            }
            Query::Reserve(digest, weight) => {
                let memory = &mut *holdings.memory.lock().await;
                self.budget.reserve(&holdings.namespace, memory, (digest, *weight)).await?;
                Answer::Done
            }
            Query::Lock(topics) => {
                // Nobody waits for a lock while holding another.
                drop(holdings.lock.lock().take());
                let lock = self.locks.take(topics).await;
                *holdings.lock.lock() = Some(lock);
                Answer::Done
            }
        })
    }
}

pub async fn note_kube_version(api: &Api, picture: &Picture) -> Result<()> {
    let version = parse_kubernetes(&api.server_version().await?);
    picture.change(|view, changes| view.set_kube_version(version, changes));
    Ok(())
}
