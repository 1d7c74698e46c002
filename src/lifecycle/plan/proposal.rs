//! A plan before it starts: its content, rendered for its namespace.

use std::sync::Arc;

use petgraph::unionfind::UnionFind;
use serde_json::{Value, json};

use crate::api::{Csv, ObjectId, PackageMove, Parsed, Subscription, Verb};
use crate::content::chart::repository::is_major_step;
use crate::digest;
use crate::lifecycle::{
    Awaited, Key, Packed, Partner, Policy, Postponed, Record, Release, Revision, Topic, View,
    fingerprint, interests,
};
use crate::render::{Object, Part, Rendered, Scope};

/// One package's part in a plan.
pub struct Move {
    /// As it stands, with the config that the new revision will run with.
    pub record: Record,
    /// None for a dependency that has none yet, and so follows its dependant's policy.
    pub subscription: Option<Arc<Parsed<Subscription>>>,
    pub policy: Arc<Policy>,
    pub revision: Revision,
    pub packed: Packed,
    pub csv: Arc<Csv>,
    pub rendered: Arc<Rendered>,
    pub after: Vec<Awaited>,
    pub rollback: bool,
    /// Whether it leaves out a version that the catalog does not let it skip.
    pub passes_over: bool,
}

pub struct Proposal {
    /// A hash of the content and of the starting point.
    pub name: String,
    pub generation: i64,
    pub scope: Scope,
    /// Dependencies first.
    pub moves: Vec<Move>,
    pub notes: Vec<String>,
}

#[derive(Clone, PartialEq)]
pub enum Approval {
    /// By this user or setting.
    Given(String),
    /// With the reason, if it might be thought to be given.
    Missing(Option<String>),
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

    /// If this very bundle has been tried, and could not start.
    pub fn postponement(&self) -> Option<&Postponed> {
        self.record.postponed.as_ref().filter(|it| it.content == self.revision.content)
    }

    pub fn headline(&self) -> String {
        self.step().change().to_string()
    }

    pub fn step(&self) -> PackageMove {
        let verb = match () {
            () if self.adopts() => Some(Verb::Adopt),
            () => self.reconfigures().then_some(Verb::Reconfigure),
        };
        let from = self.from().map(Revision::version);
        PackageMove { verb, ..PackageMove::new(&self.key().package, from, self.revision.version()) }
    }

    /// Whether it takes over a release of Helm's.
    pub fn adopts(&self) -> bool {
        self.from().is_none() && self.revision.chart.iter().any(|chart| chart.is_adopted)
    }

    /// Whether it only gives a chart other values.
    pub fn reconfigures(&self) -> bool {
        !self.rollback && self.revision.chart.iter().any(|chart| chart.reconfigures)
    }

    /// A repository of charts does not say that one major version can follow another.
    pub fn is_major_step(&self) -> bool {
        let from = self.from().filter(|_| self.revision.is_chart() && !self.rollback);
        from.is_some_and(|from| is_major_step(from.version(), self.revision.version()))
    }

    pub fn is_unvouched(&self) -> bool {
        self.passes_over || self.is_major_step()
    }

    /// The move's own CRD for `id`'s kind, if it has one.
    pub fn definition_of(&self, id: &ObjectId) -> Option<&Object> {
        let group = id.group_and_version().0;
        let defines = |spec: &Value| spec["group"] == group && spec["names"]["kind"] == id.kind;
        self.objects_of(Part::Crd).find(|crd| defines(&crd.body["spec"]))
    }

    pub fn objects_of(&self, part: Part) -> impl Iterator<Item = &Object> {
        self.rendered.objects.iter().filter(move |object| object.part == part)
    }
}

impl Proposal {
    pub fn new(record: &Record, scope: Scope, moves: Vec<Move>, notes: Vec<String>) -> Self {
        let parts = moves.iter().map(|it| {
            let from = it.from().map(|from| &from.content);
            let to = it.revision.chart.as_ref().map_or(&it.revision.content, |chart| &chart.inputs);
            json!([it.key(), from, to, it.revision.digest()])
        });
        let identity = json!([record.key, record.plans_started, Vec::from_iter(parts)]);
        let name = format!("install-{:.12}", digest::short(identity.to_string()));
        Self { name, generation: record.plans_started + 1, scope, moves, notes }
    }

    pub fn move_of(&self, key: &Key) -> Option<&Move> {
        self.moves.iter().find(|moving| moving.key() == key)
    }

    /// The other moves that are tied to `own` by something that changes hands, directly or in a chain.
    pub fn partners_of(&self, own: &Move) -> Vec<Partner> {
        let takes = |taker: &Move, giver: &Move| {
            let mut held = giver.from().into_iter().flat_map(Revision::exclusive_claims);
            held.any(|it| taker.revision.exclusive_claims().any(|wanted| wanted == it))
        };
        let mut ties = UnionFind::new(self.moves.len());
        for (position, taker) in self.moves.iter().enumerate() {
            for (other, _) in self.moves.iter().enumerate().filter(|(_, giver)| takes(taker, giver))
            {
                ties.union(position, other);
            }
        }
        let groups = self.moves.iter().zip(ties.into_labeling());
        let (itself, others): (Vec<_>, Vec<_>) = groups.partition(|(it, _)| it.key() == own.key());
        let tied =
            others.into_iter().filter(|(_, group)| itself.iter().any(|(_, own)| own == group));
        Vec::from_iter(tied.map(|(it, _)| Partner {
            package: it.key().package.clone(),
            from: it.from().map(|from| from.version().clone()),
            to: it.revision.version().clone(),
        }))
    }

    pub fn crds(&self) -> impl Iterator<Item = &ObjectId> {
        self.moves.iter().flat_map(|moving| moving.objects_of(Part::Crd)).map(|it| &it.id)
    }

    /// Those of the revisions that come, and of those that go.
    pub fn interests(&self) -> Vec<Topic> {
        let revisions = self.moves.iter().flat_map(|it| it.record.in_force().chain([&it.revision]));
        revisions.flat_map(interests::of_revision).collect()
    }

    pub fn releases(&self) -> Vec<Release> {
        self.moves.iter().map(|moving| moving.revision.release()).collect()
    }

    /// The CSVs, the Subscription's own first.
    pub fn csv_names(&self, own: &Key) -> Vec<String> {
        let others = self.moves.iter().filter(|moving| moving.key() != own);
        self.move_of(own).into_iter().chain(others).map(|it| it.revision.csv().into()).collect()
    }

    /// Whether no Subscription that the plan moves wants a say.
    pub fn is_automatic(&self) -> bool {
        let wants_a_say = |it: &Move| {
            it.policy.spec.is_manual()
                || it.record.waited_under_olm == Some(false)
                || it.is_unvouched()
        };
        !self.moves.iter().any(wants_a_say)
    }

    /// A digest of the proposal and of all else that goes into an assessment, as far as it is watched.
    pub fn subject(&self, view: &View) -> String {
        let crds = self.crds().map(|id| {
            let holders = Vec::from_iter(view.holders(id).iter().map(|it| &it.revision.content));
            let live = view.live(id).map(|it| (&it.uid, it.generation, &it.source));
            (live, holders, view.unreadable_holders(id))
        });
        let crds = fingerprint(Vec::from_iter(crds));
        let inputs = self.moves.iter().map(|it| {
            json!([
                it.revision.content,
                it.revision.kept_values,
                it.record.effective_config(),
                it.policy.upgrade.accept_hazards
            ])
        });
        digest::short(format!(
            "{} {crds} {:?} {}",
            self.name,
            self.scope,
            json!(Vec::from_iter(inputs))
        ))
    }
}
