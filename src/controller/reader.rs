//! Answers the queries of decisions. It changes nothing: its client can only rehearse a write.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit};

use super::Settings;
use super::budget::MemoryBudget;
use super::bundles::Bundles;
use super::catalogs::Catalogs;
use super::metrics::Counters;
use crate::api::{ObjectId, Result};
use crate::cluster::{self, Api, Authority, Named, NamedWatch, Picture, Revisions, Watches};
use crate::content::version::parse_kubernetes;
use crate::lifecycle::{self, Answer, Feed, Query, View};
use crate::sources::registry;

/// How many queries of one pass are under way at once.
const BATCH: usize = 8;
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
    watches: Watches,
    budget: MemoryBudget,
    lock: Arc<tokio::sync::Mutex<()>>,
}

/// What a pass has been given, for as long as it needs it.
#[derive(Default)]
pub struct Holdings {
    pub lock: Option<OwnedMutexGuard<()>>,
    memory: Option<Option<OwnedSemaphorePermit>>,
    watches: Vec<Arc<NamedWatch>>,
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
            budget: MemoryBudget::default(),
            lock: Arc::default(),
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
        holdings: &Mutex<Holdings>,
    ) -> Vec<Result<Answer>> {
        let answers =
            Vec::from_iter(queries.iter().map(|it| self.answer_one(it, view, holdings).boxed()));
        futures::stream::iter(answers).buffered(BATCH).collect().await
    }

    async fn answer_one(
        &self,
        query: &Query,
        view: &View,
        holdings: &Mutex<Holdings>,
    ) -> Result<Answer> {
        let api = &self.api;
        Ok(match query {
            Query::Object(id, _) => Answer::Object(api.get(id).await?.map(Arc::new)),
            Query::Metadata(id) => Answer::Object(api.get_metadata(id).await?.map(Arc::new)),
            Query::Watch(id) => {
                let watch = self.named.watch(id).await?;
                holdings.lock().watches.extend(watch.clone());
                Answer::Object(watch.and_then(|watch| watch.object()))
            }
            Query::WatchKind(id) => {
                self.watches.follow(Feed::Managed(id.clone())).await.map(|()| Answer::Done)?
            }
            Query::Plural(id) => Answer::Text(api.resource(id).await?.plural),
            Query::List(listing) => Answer::Objects(cluster::list(api, listing).await?),
            Query::AnyObject(id) => Answer::Flag(cluster::any_object(api, id).await?),
            Query::Census(id) => Answer::Census(cluster::census(api, id).await?),
            Query::Scan(live, new, rewrites) => {
                Answer::Harms(cluster::scan(api, live, new, *rewrites).await?)
            }
            Query::DryRun(object, account) => {
                Answer::DryRun(cluster::dry_run(api, object, account.as_ref()).await?)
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
                let started = Instant::now();
                let choice = tokio::task::block_in_place(|| lifecycle::resolve(view, question));
                self.counters.count_resolution(choice.is_ok(), started.elapsed());
                Answer::Choice(choice)
            }
            Query::Certificate { secret, service, exists } => {
                Answer::Certificate(self.authority.current(api, secret, service, *exists).await?)
            }
            Query::Reserve(bytes) if holdings.lock().memory.is_none() => {
                let share = self.budget.reserve(*bytes).await;
                holdings.lock().memory = Some(share);
                Answer::Done
            }
            Query::Reserve(_) => Answer::Done,
            Query::Lock => {
                let guard = self.lock.clone().lock_owned().await;
                holdings.lock().lock = Some(guard);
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
