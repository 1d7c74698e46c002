//! The part of a problem that bears on its requests, as bundles and the choices between them.
//!
//! It grows from the requests outwards. An installed operator enters only if a bundle in the model
//! needs it, clashes with it, or could take away something that it relies on. So cost follows the
//! request, and whatever is wrong elsewhere cannot get in the way.

mod needs;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use super::requirement::Test;
use super::terms::{Offer, Terms};
use super::{Budget, Installed, Problem, Refusal, Request, explain};
use crate::content::catalog::Entry;
pub use needs::{Need, Obstacle, Outside};

/// A position in [`Model::nodes`].
pub type NodeId = usize;

/// Group and kind. All versions of an API live in one CRD, which has one owner.
pub type Api<'a> = (&'a str, &'a str);

const NODE_COST: usize = 1000;

/// A bundle that may be part of the solution.
pub struct Node<'a> {
    pub entry: &'a Entry,
    pub origin: Origin<'a>,
    /// Positions in [`Model::needs`].
    pub needs: Vec<usize>,
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Catalog { source: usize, channel: &'a str },
    Here,
    Elsewhere { namespace: &'a str },
}

/// A package of which exactly one bundle must be chosen.
pub struct Goal {
    /// Best first.
    pub moves: Vec<NodeId>,
    pub installed: Option<NodeId>,
}

/// Which of each request's candidates a model takes in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Breadth {
    BestOnly,
    All,
}

pub struct Model<'p, 'a> {
    /// Whether no candidate was left out.
    pub is_complete: bool,
    pub problem: &'p Problem<'a>,
    pub nodes: Vec<Node<'a>>,
    pub needs: Vec<Need<'a>>,
    /// One for each request.
    pub requests: Vec<(Terms<'p, 'a>, Goal)>,
    /// The other installed operators that are involved.
    pub bystanders: Vec<Goal>,
    /// For each API, the nodes whose ownership of it would exclude another's.
    pub owners: BTreeMap<Api<'a>, Vec<NodeId>>,
}

/// What the namespace already says about one package.
#[derive(Default)]
struct Slot<'p, 'a> {
    /// A position in [`Problem::installed`].
    installed: Option<usize>,
    subscription: Option<&'p Request>,
    is_requested: bool,
    offers: Option<Rc<[Offer<'a>]>>,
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
    need_ids: HashMap<needs::Key<'a>, usize>,
}

impl Node<'_> {
    pub fn is_installed(&self) -> bool {
        !matches!(self.origin, Origin::Catalog { .. })
    }
}

impl Goal {
    pub fn options(&self) -> impl Iterator<Item = NodeId> {
        self.moves.iter().copied().chain(self.installed)
    }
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

    /// Each request's best candidate, and every other operator as it is.
    pub fn first_choices(&self) -> impl Iterator<Item = NodeId> {
        let requested = self.requests.iter().map(|(_, goal)| goal.options().next());
        let staying = self.bystanders.iter().map(|goal| goal.installed);
        requested.chain(staying).flatten()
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
        let mut offers = terms.offers(installed);
        if offers.is_empty() && installed.is_none() {
            return Err(explain::no_offer(&terms, problem));
        }
        if breadth == Breadth::BestOnly && offers.len() > 1 {
            offers.truncate(1);
            self.model.is_complete = false;
        }
        slot.offers.get_or_insert_with(|| offers.as_slice().into());
        let goal = Goal {
            moves: offers.iter().map(|offer| self.offered(*offer)).collect(),
            installed: position.map(|position| self.running_node(position)),
        };
        self.model.requests.push((terms, goal));
        Ok(())
    }

    /// What a package's own Subscription allows next. A broken Subscription allows nothing.
    fn offers(&mut self, package: &str) -> Rc<[Offer<'a>]> {
        let (problem, budget) = (self.model.problem, self.budget);
        let Some(slot) = self.slots.get_mut(package) else {
            return Rc::default();
        };
        let installed = slot.installed.map(|at| problem.installed[at].entry);
        let terms = |request| Terms::new(problem, request, budget).ok();
        let offers = slot.offers.get_or_insert_with(|| {
            let offers = slot.subscription.and_then(terms);
            let offers = offers.map(|terms| terms.offers(installed));
            offers.unwrap_or_default().into()
        });
        offers.clone()
    }

    fn moves(&mut self, position: usize) -> Rc<[Offer<'a>]> {
        match self.slot_of(position) {
            Some(_) => self.offers(&self.installed(position).entry.package),
            None => Rc::default(),
        }
    }

    fn offered(&mut self, offer: Offer<'a>) -> NodeId {
        let Offer { entry, source, channel } = offer;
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
        let needs = Vec::new();
        self.model.nodes.push(Node { entry, origin, needs });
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
            let goal = Goal {
                moves: moves.iter().map(|offer| self.offered(*offer)).collect(),
                installed: Some(id),
            };
            self.model.bystanders.push(goal);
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
        let slot = slots.entry(&request.package).or_default();
        slot.subscription.get_or_insert(request);
    }
    slots
}
