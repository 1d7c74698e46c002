//! Words the rules that leave no solution.

use std::collections::HashSet;

use super::model::{Api, Model, Need, NodeId, Obstacle, Origin};
use super::refusal::{MAX_FACTS, asked};
use super::requirement::{Test, failure_message};
use super::solver::Rule;
use super::{Fact, Problem, Refusal, RefusalKind, api_label, label};

/// `assumed` are the nodes that `core` rules out; none if it rules out the requests themselves.
pub fn refusal(model: &Model, core: &[&Rule], assumed: &[NodeId]) -> Refusal {
    let mut requests = Vec::new();
    let mut involved: Vec<NodeId> = assumed.to_vec();
    let mut needs = HashSet::new();
    for rule in core {
        match rule {
            Rule::Request(position) => {
                let (terms, goal) = &model.requests[*position];
                requests.push(terms.request);
                involved.extend(goal.options());
            }
            Rule::Needs(pairs) => {
                let new = pairs.iter().filter(|(_, need)| needs.insert(*need));
                involved.extend(new.flat_map(|(_, need)| &model.needs[*need].options));
            }
            Rule::OneOwner(_) => {}
        }
    }
    let mut facts: Vec<Fact> = Vec::new();
    let mut remedies = Vec::new();
    for rule in core {
        let worded = match rule {
            Rule::Request(_) => None,
            Rule::Needs(pairs) => requires(model, pairs, assumed),
            Rule::OneOwner(api) => two_owners(model, *api, &involved),
        };
        if let Some((fact, remedy)) = worded {
            facts.push(fact);
            remedies.extend(remedy);
        }
    }
    // A long chain of requirements must not push the cause at its end out of sight.
    let is_cause = |fact: &Fact| !matches!(fact, Fact::Requires { provider: Some(_), .. });
    if let Some(cause) = facts.iter().position(is_cause).filter(|at| *at >= MAX_FACTS) {
        facts[MAX_FACTS - 1..=cause].rotate_right(1);
    }
    if facts.is_empty() {
        let fact = "they ask for different versions, and a namespace holds one of each package";
        facts.push(Fact::Other(fact.to_owned()));
    }
    let fallback = "Choose versions or channels that agree, or use separate namespaces.";
    Refusal {
        kind: RefusalKind::Clash,
        asked: asked(requests),
        facts,
        remedy: (remedies.into_iter().next()).unwrap_or_else(|| fallback.to_owned()),
    }
}

/// A fact, and what to do if it is at the root of the trouble.
type Worded = Option<(Fact, Option<String>)>;

fn requires(model: &Model, pairs: &[(NodeId, usize)], assumed: &[NodeId]) -> Worded {
    let about_assumed = pairs.iter().find(|(id, _)| assumed.contains(id));
    let &(id, position) = about_assumed.or(pairs.first())?;
    let (node, need) = (&model.nodes[id], &model.needs[position]);
    let (mut detail, mut remedy) = (String::new(), None);
    if need.options.is_empty() {
        let (cause, advice) = unmet(need, model.problem);
        (detail, remedy) = (cause, Some(advice));
    } else if node.is_installed() && !is_requested(model, id) {
        let package = &node.entry.package;
        remedy = Some(format!("Upgrade or uninstall {package} first."));
    }
    if let Some(message) = failure_message(need.requirement) {
        detail.push_str(&format!(" (\"{message}\")"));
    }
    if about_assumed.is_none() && pairs.iter().any(|(other, _)| *other != id) {
        detail.push_str("; its other versions fare no better");
    }
    let fact = Fact::Requires {
        bundle: name(model, id),
        requirement: need.test.to_string(),
        provider: need.options.first().map(|id| name(model, *id)),
        detail,
    };
    Some((fact, remedy))
}

fn is_requested(model: &Model, id: NodeId) -> bool {
    (model.requests.iter()).any(|(_, goal)| goal.installed == Some(id))
}

/// Why a need has no option, and what to do.
fn unmet(need: &Need, problem: &Problem) -> (String, String) {
    let absent = ", which no catalog offers".to_owned();
    match (need.obstacle, &*need.test) {
        (Some(Obstacle::Barred(entry, bar)), _) => (
            format!(", but {}", bar.describe(entry, problem.kube_version.as_ref())),
            bar.remedy().to_owned(),
        ),
        (Some(Obstacle::Installed(entry)), _) => (
            format!(", but {} is installed and has no upgrade to that", label(entry)),
            format!("Bring {} to a version that fits, or uninstall it.", entry.package),
        ),
        (Some(Obstacle::Subscribed(entry)), _) => (
            format!(", but what is asked of {} rules that out", entry.package),
            format!("Change the catalog, channel or version of {}.", entry.package),
        ),
        (None, Test::Invalid(_)) => {
            (String::new(), "Choose another version, or have the bundle mended.".to_owned())
        }
        (None, Test::Package(name, _))
            if let Some(fault) =
                problem.sources.iter().find_map(|source| source.catalog.skipped.get(name)) =>
        {
            (
                format!(", which its catalog leaves out as invalid: {fault}"),
                "Mend the catalog; `keelson catalog validate` lists every fault.".to_owned(),
            )
        }
        (None, Test::Package(name, _)) => (
            absent,
            format!(
                "Add a catalog that has it, or install {name} by other means and list it in spec.provided."
            ),
        ),
        (None, Test::Api(_)) => {
            (absent, "Add a catalog that has it, or install its CRD by other means.".to_owned())
        }
        (None, _) => (absent, "Add a catalog that has it.".to_owned()),
    }
}

fn two_owners(model: &Model, api: Api, involved: &[NodeId]) -> Worded {
    let owners = model.owners.get(&api)?;
    let members: HashSet<&NodeId> = owners.iter().collect();
    let is_installed = |id: &&NodeId| model.nodes[**id].is_installed();
    let new = involved.iter().filter(|id| members.contains(id) && !is_installed(id));
    let mut ranked = new.chain(owners.iter().filter(is_installed)).chain(owners);
    let holder = |id: NodeId| match model.nodes[id].origin {
        Origin::Elsewhere { .. } => Err(id),
        _ => Ok(&model.nodes[id].entry.package),
    };
    let first = *ranked.next()?;
    let second = *ranked.find(|id| holder(**id) != holder(first))?;
    let rival = &model.nodes[second];
    let remedy = match rival.origin {
        Origin::Catalog { .. } => "Install only one of them for the same namespaces.".to_owned(),
        Origin::Here => format!(
            "Do without {}, or first uninstall {} by deleting its Subscription and then its CSV.",
            label(model.nodes[first].entry),
            label(rival.entry)
        ),
        Origin::Elsewhere { namespace } => format!(
            "Use the one in namespace {namespace}, uninstall it, or keep the two OperatorGroups from overlapping."
        ),
    };
    let fact = Fact::TwoOwners {
        api: api_label([model.nodes[first].entry, rival.entry], api),
        owners: [name(model, first), name(model, second)],
    };
    Some((fact, Some(remedy)))
}

fn name(model: &Model, id: NodeId) -> String {
    let node = &model.nodes[id];
    let bundle = label(node.entry);
    match node.origin {
        Origin::Catalog { .. } => bundle,
        Origin::Here => format!("{bundle} (installed)"),
        Origin::Elsewhere { namespace } => format!("{bundle} (installed in {namespace})"),
    }
}
