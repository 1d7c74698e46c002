//! Puts the chosen bundles in install order, by their dependency graph, and says why each is there.

use std::collections::{BTreeSet, HashMap, HashSet};

use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;

use super::model::{Model, Need, NodeId, Origin, Outside};
use super::solver::Selection;
use super::{Link, Outlook, Resolution, Step, label};
use crate::content::document::printable;

/// From each dependant to its providers, with the first need between them. Where an API changes
/// hands, there are edges both ways, with no need.
type Dependencies<'m, 'a> = DiGraphMap<NodeId, Option<&'m Need<'a>>>;

pub fn resolution<'a>(
    model: &Model<'_, 'a>,
    selection: &Selection,
    outlooks: Vec<Outlook<'a>>,
) -> Resolution<'a> {
    let mut graph = Dependencies::new();
    let (mut links, mut notes) = (Vec::new(), Vec::new());
    let requested: HashMap<NodeId, usize> = selection.requested.iter().copied().zip(0..).collect();
    for &id in &selection.nodes {
        let node = &model.nodes[id];
        if node.is_installed() && !requested.contains_key(&id) {
            continue;
        }
        graph.add_node(id);
        for need in node.needs.iter().map(|need| &model.needs[*need]) {
            let provider = selection.among(&need.options);
            if let Some(provider) = provider.filter(|other| !graph.contains_edge(id, *other)) {
                graph.add_edge(id, provider, Some(need));
            }
            notes.extend(note(model, id, need, provider));
            links.push(Link {
                dependant: node.entry,
                requirement: printable(&need.test.to_string()),
                provider: provider.map(|provider| model.nodes[provider].entry),
            });
        }
    }
    for (taker, giver) in handovers(model, selection) {
        for (from, to) in [(taker, giver), (giver, taker)] {
            graph.add_edge(from, to, graph.edge_weight(from, to).copied().flatten());
        }
    }
    let why = |id| match requested.get(&id) {
        Some(&position) => why_requested(model, position, &outlooks[position]),
        None => why_needed(model, &graph, id),
    };
    Resolution { steps: steps(model, &graph, why), outlooks, notes, links }
}

/// Each new bundle that owns an API of an installed one, with the new bundle that replaces that.
fn handovers(model: &Model, selection: &Selection) -> Vec<(NodeId, NodeId)> {
    let is_new = |id: &NodeId| !model.nodes[*id].is_installed();
    let package = |id: NodeId| &*model.nodes[id].entry.package;
    let new = selection.nodes.iter().copied().filter(is_new);
    let chosen: HashMap<&str, NodeId> = new.map(|id| (package(id), id)).collect();
    let handover = |owners: &Vec<NodeId>| {
        let before = owners.iter().find(|id| matches!(model.nodes[**id].origin, Origin::Here))?;
        let taker = owners.iter().find(|id| chosen.get(package(**id)) == Some(id))?;
        Some((*taker, *chosen.get(package(*before))?)).filter(|(taker, giver)| taker != giver)
    };
    model.owners.values().filter_map(handover).collect()
}

fn steps<'a>(
    model: &Model<'_, 'a>,
    graph: &Dependencies,
    why: impl Fn(NodeId) -> String,
) -> Vec<Step<'a>> {
    let goals = model.requests.iter().map(|(_, goal)| goal);
    let installed = (goals.chain(&model.bystanders)).filter_map(|goal| goal.installed);
    let replaced: HashMap<&str, &str> = (installed.map(|id| &model.nodes[id]))
        .filter(|node| matches!(node.origin, Origin::Here))
        .map(|node| (&*node.entry.package, &*node.entry.name))
        .collect();
    let mut steps = Vec::new();
    // Components come providers first. Each is a single bundle, or a cycle that installs together.
    for mut component in kosaraju_scc(graph) {
        component.sort_unstable();
        let members: HashSet<&NodeId> = component.iter().collect();
        let after: BTreeSet<&str> = (component.iter().flat_map(|id| graph.neighbors(*id)))
            .filter(|id| !members.contains(id) && !model.nodes[*id].is_installed())
            .map(|id| &*model.nodes[id].entry.package)
            .collect();
        for &id in &component {
            let entry = model.nodes[id].entry;
            if let Origin::Catalog { source, channel } = model.nodes[id].origin {
                steps.push(Step {
                    entry,
                    source,
                    channel,
                    replaces: replaced.get(&*entry.package).copied(),
                    after: after.iter().copied().collect(),
                    why: printable(&why(id)),
                });
            }
        }
    }
    steps
}

fn why_requested(model: &Model, position: usize, outlook: &Outlook) -> String {
    let (terms, goal) = &model.requests[position];
    let chosen = outlook.current;
    let head_of =
        terms.channels().find(|it| it.head().is_some_and(|head| head.name == chosen.name));
    match (goal.installed, head_of, &terms.request.range) {
        (Some(id), ..) => {
            let hop = if terms.request.direct { "furthest" } else { "next" };
            format!("the {hop} upgrade from {}", model.nodes[id].entry.version)
        }
        _ if terms.starting_csv() == Some(&chosen.name) => "the starting CSV".to_owned(),
        (None, Some(upgrades), _) => format!("the head of channel {}", upgrades.channel),
        (None, None, Some(range)) => format!("the newest version that fits, within {range}"),
        (None, None, None) => "the newest version that fits".to_owned(),
    }
}

fn why_needed(model: &Model, graph: &Dependencies, id: NodeId) -> String {
    let mut dependants = graph.edges_directed(id, petgraph::Incoming);
    match dependants.find(|(dependant, _, need)| *dependant != id && need.is_some()) {
        Some((dependant, _, Some(need))) => {
            format!("{} requires {}", label(model.nodes[dependant].entry), need.test)
        }
        _ => "what is installed would not work with this plan otherwise".to_owned(),
    }
}

/// A sentence about a need that is met from outside the namespace.
fn note(model: &Model, id: NodeId, need: &Need, provider: Option<NodeId>) -> Option<String> {
    let how = match need.outside {
        Some(Outside::Served) => "a CRD that no operator owns".to_owned(),
        Some(Outside::Provided) => "what the admin supplies (spec.provided)".to_owned(),
        None => {
            let provider = &model.nodes[provider?];
            let Origin::Elsewhere { namespace } = provider.origin else { return None };
            format!("{} in namespace {namespace}", label(provider.entry))
        }
    };
    let dependant = label(model.nodes[id].entry);
    let sentence = format!("{dependant} requires {}, which is met by {how}.", need.test);
    Some(printable(&sentence))
}
