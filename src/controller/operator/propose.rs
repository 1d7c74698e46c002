//! Makes the chosen bundles into a proposal: the content of a plan, rendered for this namespace.

use std::sync::Arc;

use kube::ResourceExt;
use serde_json::json;

use super::choose::{Choice, Pick};
use super::{Pass, configure, policy_of, subscriptions};
use crate::api::{Config, Csv, Parsed, Result, Subscription, kind};
use crate::cluster::Packed;
use crate::compare::changes;
use crate::content::property::Gvk;
use crate::controller::{Context, Problem, now};
use crate::digest;
use crate::lifecycle::{Awaited, Key, Origin, Policy, Record, Revision, claims, outline};
use crate::render::{self, Content, Rendered, Scope, Site};

const INVALID_BUNDLE: &str = "BundleInvalid";

/// One package's part in a plan.
pub struct Move {
    /// As it stands, with the config that the new revision will run with.
    pub record: Record,
    /// None for a dependency that has none yet, and so follows its dependant's policy.
    pub subscription: Option<Arc<Parsed<Subscription>>>,
    pub policy: Policy,
    pub revision: Revision,
    pub packed: Packed,
    pub csv: Csv,
    pub rendered: Rendered,
    pub after: Vec<Awaited>,
    pub rollback: bool,
}

pub struct Proposal {
    /// A hash of the content and of the starting point.
    pub name: String,
    pub generation: i64,
    /// Dependencies first.
    pub moves: Vec<Move>,
    pub notes: Vec<String>,
}

impl Move {
    pub fn key(&self) -> &Key {
        &self.record.key
    }

    pub fn from(&self) -> Option<&Revision> {
        self.record.current.as_ref()
    }

    /// What an approval covers.
    pub fn digest(&self) -> &str {
        self.revision.digest().unwrap_or(&self.revision.content)
    }

    pub fn headline(&self) -> String {
        let from = self.from().map(Revision::version);
        changes::headline(&self.key().package, from, self.revision.version())
    }
}

impl Proposal {
    fn new(record: &Record, moves: Vec<Move>, notes: Vec<String>) -> Self {
        let parts = moves.iter().map(|one| {
            json!([
                one.key(),
                one.from().map(|from| &from.content),
                one.revision.content,
                one.revision.digest()
            ])
        });
        let hash = digest::short(
            json!([record.key, record.plans_started, Vec::from_iter(parts)]).to_string(),
        );
        Self {
            name: format!("install-{hash:.12}"),
            generation: record.plans_started + 1,
            moves,
            notes,
        }
    }

    /// The CSVs, the Subscription's own first.
    pub fn csv_names(&self, own: &Key) -> Vec<String> {
        let (own, others): (Vec<_>, Vec<_>) = self.moves.iter().partition(|one| one.key() == own);
        own.iter().chain(&others).map(|one| one.revision.csv().into()).collect()
    }
}

/// Whether the cluster has an add-on kind. The calling task is woken when it gains it.
pub fn is_served(context: &Context, api: &Gvk) -> bool {
    let served = context
        .managed
        .peek_all(kind::CRD)
        .iter()
        .filter_map(|live| live.as_crd())
        .any(|crd| crd.apis().any(|served| served == *api));
    // These kinds' plurals are all regular.
    context.managed.get(&kind::CRD.id("", &format!("{}s.{}", api.kind.to_lowercase(), api.group)));
    served
}

/// Every object of `content`, with placeholders for certificates.
pub fn render_all(
    context: &Context,
    content: &Content,
    scope: &Scope,
    config: &Config,
) -> Result<Rendered, String> {
    let site = Site { scope, config, mirrors: &context.mirrors };
    render::whole(content, site, &|api| is_served(context, api))
}

pub async fn of_choice(
    pass: &Pass<'_>,
    policy: &Policy,
    scope: &Scope,
    choice: Choice,
) -> Result<Result<Proposal, Problem>> {
    let fetches = choice.picks.iter().map(|pick| pick.offer.fetch(pass.context, &pick.entry));
    let fetched = futures::future::join_all(Vec::from_iter(fetches)).await;
    let mut moves = Vec::new();
    for (Pick { entry, offer, channel, after }, fetched) in choice.picks.into_iter().zip(fetched) {
        let fetched = match fetched {
            Ok(fetched) => fetched,
            Err(problem) => return Ok(Err(problem)),
        };
        let origin = Origin {
            catalog: offer.source.name_any(),
            catalog_namespace: offer.source.id().namespace,
            channel,
            image: entry.image.to_string(),
            digest: fetched.digest,
        };
        match prepare(pass, policy, scope, &entry.package, fetched.packed, Some(origin)).await? {
            Ok(one) => moves.push(Move { after, ..one }),
            Err(problem) => return Ok(Err(problem)),
        }
    }
    Ok(Ok(Proposal::new(&pass.record()?, moves, choice.notes)))
}

/// A return to `kept`, from the store and with no registry.
pub async fn of_rollback(
    pass: &Pass<'_>,
    policy: &Policy,
    scope: &Scope,
    kept: &Revision,
) -> Result<Result<Proposal, Problem>> {
    let packed = super::content::of(pass, kept).await?;
    let one = prepare(pass, policy, scope, &pass.key.package, packed, kept.origin.clone()).await?;
    let record = pass.record()?;
    Ok(one.map(|one| Proposal::new(&record, vec![one], Vec::new())))
}

async fn prepare(
    pass: &Pass<'_>,
    inherited: &Policy,
    scope: &Scope,
    package: &str,
    packed: Packed,
    origin: Option<Origin>,
) -> Result<Result<Move, Problem>> {
    let (context, key) = (pass.context, Key::new(&scope.namespace, package));
    let subscription = subscriptions(context, &key).into_iter().next();
    subscription.iter().for_each(|found| {
        drop(context.watched.subscriptions.get(&key.namespace, &found.name_any()))
    });
    let own = subscription.as_deref().and_then(|subscription| policy_of(subscription).ok());
    let mut record = context
        .ledger
        .get(&key)?
        .map_or_else(|| Record::new(&key), |install| install.record.clone());
    if let Some(policy) = &own {
        record = match configure::applied(context, record, policy).await? {
            Ok(record) => record,
            Err(problem) => return Ok(Err(problem)),
        };
    }
    let content = pass.unpack(&packed).await?;
    let rendered = content.csv(&scope.namespace).and_then(|csv| {
        Ok((csv, render_all(context, &content, scope, &record.effective_config())?))
    });
    let (csv, rendered) = match rendered {
        Ok(rendered) => rendered,
        Err(fault) => {
            return Ok(Err(Problem::new(
                INVALID_BUNDLE,
                format!("{} cannot be installed. {fault}", content.bundle.name),
            )));
        }
    };
    let revision = Revision {
        outline: outline::of_bundle(&content.bundle, &csv),
        content: packed.digest.clone(),
        origin,
        claims: claims::of(&csv, &rendered.objects),
        since: now(),
        crds_left: Vec::new(),
    };
    let is_older =
        record.current.as_ref().is_some_and(|current| revision.version() < current.version());
    let rollback = is_older
        && key == *pass.key
        && inherited.demanded(&record).is_some_and(|range| range.matches(revision.version()));
    let policy = own.unwrap_or_else(|| inherited.clone());
    Ok(Ok(Move {
        record,
        subscription,
        policy,
        revision,
        packed,
        csv,
        rendered,
        after: Vec::new(),
        rollback,
    }))
}
