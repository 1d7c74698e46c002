//! Turns a bundle's requirements into choices between the bundles that could meet them.

use std::collections::HashSet;
use std::rc::Rc;

use super::{Builder, NodeId, Origin};
use crate::content::catalog::{Entry, Requirement};
use crate::resolve::requirement::{self, Test};
use crate::resolve::terms::{Bar, Offer};
use crate::resolve::{Budget, providers};

/// One requirement, shared by all bundles that have it and look for providers in the same way.
pub struct Need<'a> {
    pub requirement: &'a Requirement,
    pub test: Rc<Test>,
    /// Best first.
    pub options: Vec<NodeId>,
    /// Set if it is met without any operator.
    pub outside: Option<Outside>,
    /// Why the best bundle that would meet it is not among the options.
    pub obstacle: Option<Obstacle<'a>>,
}

#[derive(Clone, Copy)]
pub enum Outside {
    Served,
    Provided,
}

#[derive(Clone, Copy)]
pub enum Obstacle<'a> {
    Barred(&'a Entry, Bar),
    /// Another version of the package is installed, and cannot move there in one hop.
    Installed(&'a Entry),
    /// The package's own Subscription asks for other versions.
    Subscribed(&'a Entry),
}

/// The requirement, the dependant's catalog and the dependant's namespace.
pub type Key<'a> = (String, Option<usize>, &'a str);

impl<'a> Builder<'_, 'a> {
    pub(super) fn add_needs(
        &mut self,
        id: NodeId,
        applies: impl Fn(&mut Self, &Requirement) -> bool,
    ) {
        let node = &self.model.nodes[id];
        let here = self.model.problem.namespace;
        let (home, namespace) = match node.origin {
            Origin::Catalog { source, .. } => (Some(source), here),
            Origin::Elsewhere { namespace } => (None, namespace),
            Origin::Here => {
                let slot = self.slots.get(&*node.entry.package);
                let subscription = slot.and_then(|slot| slot.subscription);
                (subscription.map(|request| request.source), here)
            }
        };
        for requirement in &node.entry.requires {
            if !self.budget.spend(100) || !applies(self, requirement) {
                continue;
            }
            let key = (requirement::identity(requirement), home, namespace);
            let need = self.need_ids.get(&key).copied().unwrap_or_else(|| {
                let need = self.need(requirement, home, namespace);
                self.model.needs.push(need);
                self.need_ids.insert(key, self.model.needs.len() - 1);
                self.model.needs.len() - 1
            });
            self.model.nodes[id].needs.push(need);
        }
    }

    fn need(
        &mut self,
        requirement: &'a Requirement,
        home: Option<usize>,
        namespace: &str,
    ) -> Need<'a> {
        let test = self.test(requirement, self.budget);
        let mut need = Need {
            requirement,
            test: test.clone(),
            options: Vec::new(),
            outside: None,
            obstacle: None,
        };
        let installed = self.installed_providers(&test, namespace, self.budget);
        // A provider that cannot move settles it, and spares a search of the catalogs.
        if let Some(&fixed) = installed.iter().find(|at| self.moves(**at).is_empty()) {
            need.options.push(self.running_node(fixed));
            return need;
        }
        need.outside = self.outside(&test);
        if need.outside.is_some() {
            return need;
        }
        let found = providers::find(self.model.problem, &test, home, self.budget);
        let offered = found.offers.iter().map(|offer| &*offer.entry.package);
        let packages: Vec<&str> = offered.chain(found.skipping).collect();
        if packages.iter().any(|name| self.provided.contains(name)) {
            need.outside = Some(Outside::Provided);
            return need;
        }
        need.options = installed.iter().map(|at| self.running_node(*at)).collect();
        self.add_subscribed(&mut need, packages);
        self.add_unsubscribed(&mut need, &found.offers);
        self.budget.spend(20 * need.options.len());
        need
    }

    /// A package that has a Subscription comes before any other, and only on its own terms.
    fn add_subscribed(&mut self, need: &mut Need<'a>, mut packages: Vec<&str>) {
        let mut seen = HashSet::new();
        packages.retain(|package| self.slots.contains_key(package) && seen.insert(*package));
        for package in packages {
            for offer in self.offers(package).iter() {
                if need.test.is_met_by(offer.entry, self.budget) {
                    need.options.push(self.offered(*offer));
                }
            }
        }
    }

    fn add_unsubscribed(&mut self, need: &mut Need<'a>, found: &[Offer<'a>]) {
        let kube_version = self.model.problem.kube_version.as_ref();
        for offer in found {
            let slot = self.slots.get(&*offer.entry.package);
            let obstacle = match (Bar::of(offer.entry, kube_version), slot) {
                (_, Some(super::Slot { installed: Some(at), .. })) => {
                    Obstacle::Installed(self.installed(*at).entry)
                }
                (Some(bar), _) => Obstacle::Barred(offer.entry, bar),
                (None, Some(_)) => Obstacle::Subscribed(offer.entry),
                (None, None) => {
                    need.options.push(self.offered(*offer));
                    continue;
                }
            };
            need.obstacle.get_or_insert(obstacle);
        }
    }

    fn outside(&self, test: &Test) -> Option<Outside> {
        let served = &self.model.problem.served;
        let is_served = |leaf: &Test| matches!(leaf, Test::Api(gvk) if served.contains(gvk));
        let is_provided =
            |leaf: &Test| matches!(leaf, Test::Package(name, _) if self.provided.contains(&**name));
        if test.is_met_outside(&is_served) {
            return Some(Outside::Served);
        }
        (test.is_met_outside(&|leaf| is_served(leaf) || is_provided(leaf)))
            .then_some(Outside::Provided)
    }

    fn test(&mut self, requirement: &Requirement, budget: &Budget) -> Rc<Test> {
        let identity = requirement::identity(requirement);
        if let Some(test) = self.tests.get(&identity) {
            return test.clone();
        }
        let test = Rc::new(Test::new(requirement, budget));
        if !budget.is_spent() {
            self.tests.insert(identity, test.clone());
        }
        test
    }

    /// The installed operators that meet `test` for a dependant in `namespace`, this one's first.
    fn installed_providers(&self, test: &Test, namespace: &str, budget: &Budget) -> Vec<usize> {
        let for_here = namespace == self.model.problem.namespace;
        let provides = |position: &usize| {
            let installed = self.installed(*position);
            let in_reach = self.is_here(*position)
                || installed.namespace == namespace
                || (for_here && installed.serves);
            in_reach && test.is_met_by(installed.entry, budget)
        };
        let mut providers: Vec<usize> = self.running.iter().copied().filter(provides).collect();
        providers.sort_by_key(|position| !self.is_here(*position));
        providers
    }

    fn relies(&self, position: usize) -> bool {
        self.is_here(position) || self.installed(position).relies
    }

    /// Whether another operator's requirement is met now, and by operators that could all move.
    /// One that is unmet already is that operator's own trouble.
    pub(super) fn is_at_stake(
        &mut self,
        dependant: usize,
        requirement: &Requirement,
        budget: &Budget,
    ) -> bool {
        if !self.relies(dependant) {
            return false;
        }
        let test = self.test(requirement, budget);
        let namespace = self.installed(dependant).namespace;
        let providers = self.installed_providers(&test, namespace, budget);
        !providers.is_empty() && providers.iter().all(|at| !self.moves(*at).is_empty())
    }

    /// The installed operators with a requirement that the one at `provider` meets.
    pub(super) fn dependants(&mut self, provider: usize) -> Vec<usize> {
        let entry = self.installed(provider).entry;
        let mut dependants = self.running.clone();
        dependants.retain(|position| {
            let budget = &Budget::of_bystander();
            let mut requirements = self.installed(*position).entry.requires.iter();
            self.relies(*position)
                && requirements
                    .any(|requirement| (self.test(requirement, budget)).is_met_by(entry, budget))
        });
        dependants
    }
}
