//! Searches a model with a SAT solver.
//!
//! The solver only ever answers "is there still a solution with these bundles?". Preference comes
//! from the order in which we ask, so its heuristics cannot affect the result.

use std::collections::{BTreeMap, HashMap, HashSet};

use batsat::{Callbacks, ClauseKind, Lit, SolverInterface, SolverOpts, lbool};

use super::Budget;
use super::model::{Api, Goal, Model, NodeId, Origin};
use super::requirement::Test;

const DECISION_COST: usize = 5;
const CONFLICT_COST: usize = 2000;

/// A part of the model that can be switched off, to find out whether a failure depends on it.
pub enum Rule<'a> {
    /// A position in [`Model::requests`].
    Request(usize),
    /// What the versions of one package require of one thing, as pairs of node and need.
    Needs(Vec<(NodeId, usize)>),
    OneOwner(Api<'a>),
}

#[derive(Default)]
pub struct Selection {
    /// The chosen node of each request.
    pub requested: Vec<NodeId>,
    /// All chosen nodes, in the order of choice.
    pub nodes: Vec<NodeId>,
    members: HashSet<NodeId>,
}

pub struct Solver<'m, 'a> {
    model: &'m Model<'m, 'a>,
    budget: &'m Budget,
    sat: batsat::Solver<Meter<'m>>,
    /// By node: true if it is chosen.
    literals: Vec<Lit>,
    /// Each with the literal that switches it on.
    rules: Vec<(Lit, Rule<'a>)>,
    /// By node: its value in the last solution found.
    witness: Vec<bool>,
}

struct Meter<'m>(&'m Budget);

impl Callbacks for Meter<'_> {
    fn on_new_clause(&mut self, clause: &[Lit], kind: ClauseKind) {
        if matches!(kind, ClauseKind::Learnt) {
            self.0.spend(CONFLICT_COST + clause.len());
        }
    }

    fn stop(&self) -> bool {
        !self.0.spend(DECISION_COST)
    }
}

impl Selection {
    /// The first of `options` that is chosen.
    pub fn among(&self, options: &[NodeId]) -> Option<NodeId> {
        options.iter().copied().find(|id| self.members.contains(id))
    }

    /// Whether each request has its best candidate and nobody else moves, which nothing can beat.
    pub fn is_first_choice(&self, model: &Model) -> bool {
        (model.first_choices()).all(|id| self.members.contains(&id))
    }

    fn add(&mut self, id: NodeId) {
        if self.members.insert(id) {
            self.nodes.push(id);
        }
    }
}

impl<'m, 'a> Solver<'m, 'a> {
    pub fn new(model: &'m Model<'m, 'a>, budget: &'m Budget) -> Self {
        let mut sat = batsat::Solver::new(SolverOpts::default(), Meter(budget));
        // If the first solution holds the likely choices, they need no question of their own.
        let likely: HashSet<NodeId> = model.first_choices().collect();
        let literals = (0..model.nodes.len())
            .map(|id| Lit::new(sat.new_var(lbool::new(likely.contains(&id)), true), true))
            .collect();
        let mut solver =
            Self { model, budget, sat, literals, rules: Vec::new(), witness: Vec::new() };
        solver.encode_goals();
        solver.encode_needs();
        solver.encode_owners();
        solver
    }

    /// The most preferred solution, if there is any.
    pub fn select(&mut self) -> Option<Selection> {
        let model = self.model;
        if !self.allows(&[]) {
            return None;
        }
        let mut selection = Selection::default();
        let bystanders = model.bystanders.iter().filter(|goal| !goal.moves.is_empty());
        let undisturbed: Vec<NodeId> = bystanders.filter_map(|goal| goal.installed).collect();
        for (_, goal) in &model.requests {
            let alone = [&*selection.nodes, &undisturbed].concat();
            let id = (self.first_allowed(&alone, goal.moves.iter().copied()))
                .or_else(|| self.first_allowed(&selection.nodes, goal.options()))?;
            selection.requested.push(id);
            selection.add(id);
        }
        for Goal { moves, installed } in &model.bystanders {
            let options = installed.iter().chain(moves).copied();
            selection.add(self.first_allowed(&selection.nodes, options)?);
        }
        // Breadth first, as in OLM.
        let mut next = 0;
        while let Some(&id) = selection.nodes.get(next) {
            for need in model.nodes[id].needs.iter().map(|need| &model.needs[*need]) {
                self.budget.spend(need.options.len()).then_some(())?;
                if need.outside.is_none() && selection.among(&need.options).is_none() {
                    let options = need.options.iter().copied();
                    selection.add(self.first_allowed(&selection.nodes, options)?);
                }
            }
            next += 1;
        }
        Some(selection)
    }

    fn first_allowed(
        &mut self,
        chosen: &[NodeId],
        mut options: impl Iterator<Item = NodeId>,
    ) -> Option<NodeId> {
        options.find(|id| self.allows(&[chosen, &[*id]].concat()))
    }

    /// Whether some solution has all of `nodes`.
    pub fn allows(&mut self, nodes: &[NodeId]) -> bool {
        if !self.witness.is_empty() && nodes.iter().all(|id| self.witness[*id]) {
            return self.budget.spend(nodes.len());
        }
        let rules: Vec<usize> = (0..self.rules.len()).collect();
        let allowed = self.solve(&rules, nodes);
        if allowed {
            let value = |literal: &Lit| self.sat.value_lit(*literal) == lbool::TRUE;
            self.witness = self.literals.iter().map(value).collect();
        }
        allowed
    }

    /// Rules that leave no solution with all of `nodes`, and of which none can be spared.
    pub fn core(&mut self, nodes: &[NodeId]) -> Vec<&Rule<'a>> {
        let mut needed = Vec::new();
        let mut untested: Vec<usize> = (0..self.rules.len()).collect();
        // Later rules are about less preferred bundles, so they are the first to be dropped. Whole
        // runs go at once while they can, which keeps the number of questions logarithmic.
        let mut run = untested.len();
        while !untested.is_empty() && !self.budget.is_spent() {
            run = run.clamp(1, untested.len());
            let kept = untested.len() - run;
            if !self.solve(&[&needed, &untested[..kept]].concat(), nodes) {
                untested.truncate(kept);
            } else if run > 1 {
                run /= 2;
            } else {
                needed.extend(untested.pop());
                run = untested.len();
            }
        }
        needed.iter().rev().map(|at| &self.rules[*at].1).collect()
    }

    fn solve(&mut self, rules: &[usize], nodes: &[NodeId]) -> bool {
        let switches = rules.iter().map(|rule| self.rules[*rule].0);
        let chosen = nodes.iter().map(|id| self.literals[*id]);
        let assumptions: Vec<Lit> = switches.chain(chosen).collect();
        self.budget.spend(assumptions.len() + self.literals.len())
            && self.sat.solve_limited(&assumptions) == lbool::TRUE
    }

    fn encode_goals(&mut self) {
        let model = self.model;
        for (position, (_, goal)) in model.requests.iter().enumerate() {
            let switch = self.rule(Rule::Request(position));
            self.require(&[switch], goal.options());
        }
        for goal in &model.bystanders {
            self.require(&[], goal.options());
        }
        let mut packages: BTreeMap<&str, Vec<Lit>> = BTreeMap::new();
        for (node, literal) in model.nodes.iter().zip(&self.literals) {
            if !matches!(node.origin, Origin::Elsewhere { .. }) && !node.entry.package.is_empty() {
                packages.entry(&node.entry.package).or_default().push(*literal);
            }
        }
        for versions in packages.values() {
            self.at_most_one(None, versions);
        }
    }

    fn encode_needs(&mut self) {
        let model = self.model;
        // Bundles share a need's clause through one literal, or clauses would be quadratic in size.
        let mut wanted = Vec::with_capacity(model.needs.len());
        for need in &model.needs {
            let literal = self.literal(false);
            if need.outside.is_none() {
                self.require(&[literal], need.options.iter().copied());
            }
            wanted.push(literal);
        }
        let mut rules = HashMap::new();
        for (id, node) in model.nodes.iter().enumerate() {
            for &need in &node.needs {
                // Versions that differ only in the range they ask for make one fact between them.
                let subject = match &*model.needs[need].test {
                    Test::Package(name, _) => Ok(name),
                    _ => Err(need),
                };
                let holder = (&node.entry.package, node.is_installed().then_some(id));
                let position = *rules.entry((holder, subject)).or_insert_with(|| {
                    self.rule(Rule::Needs(Vec::new()));
                    self.rules.len() - 1
                });
                let (switch, rule) = &mut self.rules[position];
                if let Rule::Needs(pairs) = rule {
                    pairs.push((id, need));
                }
                let clause = [!*switch, !self.literals[id], wanted[need]];
                self.clause(clause);
            }
        }
    }

    fn encode_owners(&mut self) {
        let model = self.model;
        for (api, owners) in &model.owners {
            let holder = |id: &NodeId| match model.nodes[*id].origin {
                Origin::Elsewhere { .. } => None,
                _ => Some(&model.nodes[*id].entry.package),
            };
            let first = owners.first().and_then(holder);
            if first.is_some() && owners.iter().all(|id| holder(id) == first) {
                continue;
            }
            // Installed owners count as one: a clash that exists already is not this request's.
            let mut parties = BTreeMap::new();
            for &id in owners {
                let node = &model.nodes[id];
                let party = (!node.is_installed()).then_some(&node.entry.package);
                let owns = *parties.entry(party).or_insert_with(|| self.literal(false));
                self.clause([!self.literals[id], owns]);
            }
            let switch = self.rule(Rule::OneOwner(*api));
            self.at_most_one(Some(switch), &Vec::from_iter(parties.into_values()));
        }
    }

    /// If all of `conditions` hold, one of `options` is chosen.
    fn require(&mut self, conditions: &[Lit], options: impl Iterator<Item = NodeId>) {
        let unless = conditions.iter().map(|literal| !*literal);
        let clause: Vec<Lit> = unless.chain(options.map(|id| self.literals[id])).collect();
        self.clause(clause);
    }

    /// The sequential encoding, which is linear in size.
    fn at_most_one(&mut self, switch: Option<Lit>, literals: &[Lit]) {
        let Some((&first, rest)) = literals.split_first() else { return };
        let mut any_before = first;
        for &literal in rest {
            let unless = switch.map(|switch| !switch);
            self.clause([!any_before, !literal].into_iter().chain(unless));
            let any_so_far = self.literal(true);
            self.clause([!any_before, any_so_far]);
            self.clause([!literal, any_so_far]);
            any_before = any_so_far;
        }
    }

    fn rule(&mut self, rule: Rule<'a>) -> Lit {
        let switch = self.literal(false);
        self.rules.push((switch, rule));
        switch
    }

    fn literal(&mut self, first_guess: bool) -> Lit {
        Lit::new(self.sat.new_var(lbool::new(first_guess), true), true)
    }

    fn clause(&mut self, literals: impl IntoIterator<Item = Lit>) {
        self.sat.add_clause_reuse(&mut Vec::from_iter(literals));
    }
}
