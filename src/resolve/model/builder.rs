//! Gathers the model of a problem.
//!
//! It grows from the requests outwards. An installed operator enters only if a bundle in the model
//! needs it, clashes with it, or could take away something that it relies on. So cost follows the
//! request, and whatever is wrong elsewhere cannot get in the way.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use super::{Api, Breadth, Goal, Model, Need, Node, NodeId, Obstacle, Origin, Outside};
use crate::content::catalog::{Entry, Requirement};
use crate::resolve::requirement::{self, Test};
use crate::resolve::terms::{Bar, Candidate, Terms, no_candidate};
use crate::resolve::{Budget, Installed, Problem, Refusal, Request, providers};

const NODE_COST: usize = 1000;

/// The requirement, the dependant's catalog and the dependant's namespace.
type Key<'a> = (String, Option<usize>, &'a str);

/// What the namespace already says about one package.
#[derive(Default)]
struct Slot<'p, 'a> {
    /// A position in [`Problem::installed`].
    installed: Option<usize>,
    subscription: Option<&'p Request>,
    is_requested: bool,
    candidates: Option<Rc<[Candidate<'a>]>>,
}

struct Builder<'p, 'a> {
    model: Model<'p, 'a>,
    budget: &'p Budget,
    slots: HashMap<&'p str, Slot<'p, 'a>>,
    /// Positions in [`Problem::installed`], without versions that are being replaced.
    running: Vec<usize>,
    provided: HashSet<&'p str>,
    catalog_nodes: HashMap<(usize, *const Entry), NodeId>,
    installed_nodes: HashMap<usize, NodeId>,
    /// For each node, its position in [`Problem::installed`].
    positions: Vec<Option<usize>>,
    installed_owners: Option<HashMap<Api<'a>, Vec<usize>>>,
    tests: HashMap<String, Rc<Test>>,
    need_ids: HashMap<Key<'a>, usize>,
}

impl<'p, 'a> Model<'p, 'a> {
    /// Fails if a request has no candidate at all.
    pub fn build(
        problem: &'p Problem<'a>,
        breadth: Breadth,
        budget: &'p Budget,
    ) -> Result<Self, Refusal> {
        let mut builder = Builder::new(problem, budget);
        for request in &problem.requests {
            builder.add_request(request, breadth)?;
        }
        let mut next = 0;
        while next < builder.model.nodes.len() && budget.spend(NODE_COST) {
            builder.expand(next);
            next += 1;
        }
        Ok(builder.model)
    }
}

impl<'p, 'a> Builder<'p, 'a> {
    fn new(problem: &'p Problem<'a>, budget: &'p Budget) -> Self {
        let slots = slots(problem);
        let is_running = |(position, installed): &(usize, &Installed)| {
            installed.namespace != problem.namespace
                || (slots.get(&*installed.entry.package))
                    .is_none_or(|slot| slot.installed.is_none_or(|newest| newest == *position))
        };
        let running = problem.installed.iter().enumerate().filter(is_running);
        // What the admin supplies is there for the whole namespace, whoever declared it.
        let subscriptions = slots.values().filter_map(|slot| slot.subscription);
        let provided = subscriptions.flat_map(|request| &request.provided);
        Self {
            model: Model {
                is_complete: true,
                problem,
                nodes: Vec::new(),
                needs: Vec::new(),
                requests: Vec::new(),
                bystanders: Vec::new(),
                owners: BTreeMap::new(),
            },
            budget,
            running: running.map(|(position, _)| position).collect(),
            provided: provided.map(String::as_str).collect(),
            slots,
            catalog_nodes: HashMap::new(),
            installed_nodes: HashMap::new(),
            positions: Vec::new(),
            installed_owners: None,
            tests: HashMap::new(),
            need_ids: HashMap::new(),
        }
    }

    fn installed(&self, position: usize) -> &'p Installed<'a> {
        &self.model.problem.installed[position]
    }

    fn is_here(&self, position: usize) -> bool {
        self.installed(position).namespace == self.model.problem.namespace
    }

    fn slot_of(&self, position: usize) -> Option<&Slot<'p, 'a>> {
        let slot = self.slots.get(&*self.installed(position).entry.package);
        slot.filter(|slot| slot.installed == Some(position))
    }

    fn add_request(&mut self, request: &'p Request, breadth: Breadth) -> Result<(), Refusal> {
        let problem = self.model.problem;
        let terms = Terms::new(problem, request, self.budget)?;
        let slot = self.slots.entry(&request.package).or_default();
        let position = slot.installed;
        let installed = position.map(|position| problem.installed[position].entry);
        let mut candidates = terms.allowed(installed);
        if candidates.is_empty() && installed.is_none() {
            return Err(no_candidate(&terms, problem));
        }
        if breadth == Breadth::BestOnly && candidates.len() > 1 {
            candidates.truncate(1);
            self.model.is_complete = false;
        }
        slot.candidates.get_or_insert_with(|| candidates.as_slice().into());
        let moves = candidates.iter().map(|candidate| self.catalog_node(*candidate)).collect();
        let goal = Goal { moves, installed: position.map(|position| self.running_node(position)) };
        self.model.requests.push((terms, goal));
        Ok(())
    }

    /// What a package's own Subscription allows next. A broken Subscription allows nothing.
    fn candidates(&mut self, package: &str) -> Rc<[Candidate<'a>]> {
        let (problem, budget) = (self.model.problem, self.budget);
        let Some(slot) = self.slots.get_mut(package) else { return Rc::default() };
        let installed = slot.installed.map(|at| problem.installed[at].entry);
        let terms = |request| Terms::new(problem, request, budget).ok();
        let candidates = slot.candidates.get_or_insert_with(|| {
            let terms = slot.subscription.and_then(terms);
            terms.map(|terms| terms.allowed(installed)).unwrap_or_default().into()
        });
        candidates.clone()
    }

    fn moves(&mut self, position: usize) -> Rc<[Candidate<'a>]> {
        match self.slot_of(position) {
            Some(_) => self.candidates(&self.installed(position).entry.package),
            None => Rc::default(),
        }
    }

    fn catalog_node(&mut self, candidate: Candidate<'a>) -> NodeId {
        let Candidate { entry, source, channel } = candidate;
        let next = self.model.nodes.len();
        let key = (source, std::ptr::from_ref(entry));
        let id = *self.catalog_nodes.entry(key).or_insert(next);
        if id == next {
            self.push(entry, Origin::Catalog { source, channel }, None);
        }
        id
    }

    fn running_node(&mut self, position: usize) -> NodeId {
        let next = self.model.nodes.len();
        let id = *self.installed_nodes.entry(position).or_insert(next);
        if id == next {
            let Installed { entry, namespace, .. } = *self.installed(position);
            let origin =
                if self.is_here(position) { Origin::Here } else { Origin::Elsewhere { namespace } };
            self.push(entry, origin, Some(position));
        }
        id
    }

    fn push(&mut self, entry: &'a Entry, origin: Origin<'a>, position: Option<usize>) {
        self.model.nodes.push(Node { entry, origin, needs: Vec::new() });
        self.positions.push(position);
    }

    fn expand(&mut self, id: NodeId) {
        let entry = self.model.nodes[id].entry;
        match self.positions[id] {
            Some(position) => self.expand_installed(id, position),
            None => {
                let replaced = self.slots.get(&*entry.package);
                if let Some(position) = replaced.and_then(|slot| slot.installed) {
                    self.running_node(position);
                }
                self.claim_apis(id);
                self.add_needs(id, |_, _| true);
            }
        }
    }

    fn expand_installed(&mut self, id: NodeId, position: usize) {
        let moves = self.moves(position);
        if self.slot_of(position).is_some_and(|slot| slot.is_requested) {
            self.add_needs(id, |_, _| true);
        } else {
            let moves = moves.iter().map(|candidate| self.catalog_node(*candidate)).collect();
            self.model.bystanders.push(Goal { moves, installed: Some(id) });
            let budget = Budget::of_bystander();
            self.add_needs(id, |this, requirement| {
                this.is_at_stake(position, requirement, &budget)
            });
        }
        if !moves.is_empty() {
            for dependant in self.dependants(position) {
                self.running_node(dependant);
            }
        }
    }

    /// Lists a new bundle among the owners of its APIs, beside the installed ones.
    fn claim_apis(&mut self, id: NodeId) {
        for api in apis(self.model.nodes[id].entry) {
            self.budget.spend(10);
            if !self.model.owners.contains_key(&api) {
                let installed = self.installed_owners().get(&api).cloned();
                let installed = installed.into_iter().flatten();
                let nodes = installed.map(|at| self.running_node(at)).collect();
                self.model.owners.insert(api, nodes);
            }
            let owners = self.model.owners.entry(api).or_default();
            if owners.last() != Some(&id) {
                owners.push(id);
            }
        }
    }

    fn installed_owners(&mut self) -> &HashMap<Api<'a>, Vec<usize>> {
        let problem = self.model.problem;
        self.installed_owners.get_or_insert_with(|| {
            let mut owners: HashMap<_, Vec<_>> = HashMap::new();
            for &position in &self.running {
                let installed = &problem.installed[position];
                if installed.overlaps || installed.namespace == problem.namespace {
                    for api in apis(installed.entry) {
                        owners.entry(api).or_default().push(position);
                    }
                }
            }
            owners
        })
    }
}

/// Turns a bundle's requirements into choices between the bundles that could meet them.
impl<'a> Builder<'_, 'a> {
    fn add_needs(&mut self, id: NodeId, applies: impl Fn(&mut Self, &Requirement) -> bool) {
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
        let installed = self.installed_providers(&test, namespace, self.budget);
        let mut need =
            Need { requirement, test, options: Vec::new(), outside: None, obstacle: None };
        // A provider that cannot move settles it, and spares a search of the catalogs.
        if let Some(&fixed) = installed.iter().find(|at| self.moves(**at).is_empty()) {
            need.options.push(self.running_node(fixed));
            return need;
        }
        need.outside = self.outside(&need.test);
        if need.outside.is_some() {
            return need;
        }
        let found = providers::find(self.model.problem, &need.test, home, self.budget);
        let offered = found.candidates.iter().map(|candidate| &*candidate.entry.package);
        let packages: Vec<&str> = offered.chain(found.skipping).collect();
        if packages.iter().any(|name| self.provided.contains(name)) {
            need.outside = Some(Outside::Provided);
            return need;
        }
        need.options = installed.iter().map(|at| self.running_node(*at)).collect();
        self.add_subscribed(&mut need, packages);
        self.add_unsubscribed(&mut need, &found.candidates);
        self.budget.spend(20 * need.options.len());
        need
    }

    /// A package that has a Subscription comes before any other, and only on its own terms.
    fn add_subscribed(&mut self, need: &mut Need<'a>, mut packages: Vec<&str>) {
        let mut seen = HashSet::new();
        packages.retain(|package| self.slots.contains_key(package) && seen.insert(*package));
        for package in packages {
            for candidate in self.candidates(package).iter() {
                if need.test.is_met_by(candidate.entry, self.budget) {
                    need.options.push(self.catalog_node(*candidate));
                }
            }
        }
    }

    fn add_unsubscribed(&mut self, need: &mut Need<'a>, found: &[Candidate<'a>]) {
        let kube_version = self.model.problem.kube_version.as_ref();
        for candidate in found {
            let slot = self.slots.get(&*candidate.entry.package);
            let obstacle = match (Bar::of(candidate.entry, kube_version), slot) {
                (_, Some(Slot { installed: Some(at), .. })) => {
                    Obstacle::Installed(self.installed(*at).entry)
                }
                (Some(bar), _) => Obstacle::Barred(candidate.entry, bar),
                (None, Some(_)) => Obstacle::Subscribed(candidate.entry),
                (None, None) => {
                    need.options.push(self.catalog_node(*candidate));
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
    fn is_at_stake(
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
    fn dependants(&mut self, provider: usize) -> Vec<usize> {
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

fn apis(entry: &Entry) -> impl Iterator<Item = Api<'_>> {
    entry.owns.iter().map(|gvk| (&*gvk.group, &*gvk.kind))
}

fn slots<'p, 'a>(problem: &'p Problem<'a>) -> HashMap<&'p str, Slot<'p, 'a>> {
    let mut slots: HashMap<&str, Slot> = HashMap::new();
    for request in &problem.requests {
        let slot = slots.entry(&request.package).or_default();
        slot.subscription.get_or_insert(request);
        slot.is_requested = true;
    }
    for (position, installed) in problem.installed.iter().enumerate() {
        let entry = installed.entry;
        if installed.namespace != problem.namespace || entry.package.is_empty() {
            continue;
        }
        let slot = slots.entry(&entry.package).or_default();
        slot.subscription = slot.subscription.or(installed.subscription.as_ref());
        // In mid-upgrade a package has two CSVs, and the newer one counts.
        let is_older = |other: usize| problem.installed[other].entry.version < entry.version;
        if slot.installed.is_none_or(is_older) {
            slot.installed = Some(position);
        }
    }
    for request in &problem.pending {
        slots.entry(&request.package).or_default().subscription.get_or_insert(request);
    }
    slots
}
