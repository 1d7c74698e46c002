//! Checks the resolver against brute force, on small random catalogs.
//!
//! The oracle shares no code with the resolver. It lists every way to give each package a version
//! or none, keeps the valid ones, and narrows them by the order of preference.

use proptest::collection::vec;
use proptest::option::weighted;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const PACKAGES: usize = 4;
const VERSIONS: usize = 3;
const APIS: usize = 4;

#[derive(Clone, Debug)]
enum Want {
    Package(usize, std::ops::RangeInclusive<usize>),
    Api(usize),
}

#[derive(Clone, Debug)]
struct Bundle {
    wants: Vec<Want>,
    owns: Option<usize>,
    ships: Option<usize>,
    covers_all_older: bool,
    is_too_new: bool,
}

#[derive(Clone, Debug)]
struct Operator {
    bundles: Vec<Bundle>,
    installed: Option<usize>,
    /// With nothing installed, the Subscription is pending.
    is_subscribed: bool,
    /// The highest version that its Subscription allows.
    ceiling: Option<usize>,
}

#[derive(Clone, Debug)]
struct World {
    operators: Vec<Operator>,
    requested: Vec<usize>,
    served: Option<usize>,
}

/// A version or none, for each package.
type State = Vec<Option<usize>>;

fn worlds() -> impl Strategy<Value = World> {
    let versions = (0..VERSIONS, 0..VERSIONS).prop_map(|(a, b)| a.min(b)..=a.max(b));
    let want = prop_oneof![
        (0..PACKAGES, versions).prop_map(|(package, range)| Want::Package(package, range)),
        (0..APIS).prop_map(Want::Api),
    ];
    let apis = (weighted(0.6, 0..APIS), weighted(0.2, 0..APIS));
    let bundle = (vec(want, 0..3), apis, any::<bool>(), prop::bool::weighted(0.1)).prop_map(
        |(wants, (owns, ships), covers_all_older, is_too_new)| Bundle {
            wants,
            owns,
            ships,
            covers_all_older,
            is_too_new,
        },
    );
    let terms = (any::<bool>(), weighted(0.2, 0..VERSIONS));
    let operator = (vec(bundle, VERSIONS), weighted(0.4, 0..VERSIONS), terms).prop_map(
        |(bundles, installed, (is_subscribed, ceiling))| Operator {
            bundles,
            installed,
            is_subscribed,
            ceiling,
        },
    );
    let requested = prop::sample::subsequence(Vec::from_iter(0..PACKAGES), 1..=2);
    (vec(operator, PACKAGES), requested, weighted(0.2, 0..APIS))
        .prop_map(|(operators, requested, served)| World { operators, requested, served })
}

impl World {
    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (package, operator) in self.operators.iter().enumerate() {
            for (version, bundle) in operator.bundles.iter().enumerate() {
                let mut parts = vec![format!("p{package} {version}.0.0")];
                parts.extend(bundle.wants.iter().map(|want| match want {
                    Want::Package(other, range) => {
                        format!("needs p{other} >={}.0.0 <={}.0.0", range.start(), range.end())
                    }
                    Want::Api(api) => format!("uses K{api}"),
                }));
                parts.extend(bundle.owns.map(|api| format!("owns K{api}")));
                parts.extend(bundle.ships.map(|api| format!("ships K{api}")));
                parts.extend(bundle.covers_all_older.then(|| format!("skipRange <{version}.0.0")));
                parts.extend(bundle.is_too_new.then(|| "kube 9.0.0".to_owned()));
                lines.push(parts.join("; "));
            }
        }
        lines
    }

    fn problem<'a>(&self, catalog: &'a Catalog) -> Problem<'a> {
        let mut problem = problem(catalog, &[]);
        problem.kube_version = Some(Version::new(1, 33, 0));
        problem.served.extend(self.served.map(|api| Gvk {
            group: "example.com".to_owned(),
            kind: format!("K{api}"),
            version: "v1".to_owned(),
        }));
        for (package, operator) in self.operators.iter().enumerate() {
            let ceiling = operator.ceiling.unwrap_or(VERSIONS);
            let terms = request(&format!("p{package}@<={ceiling}.0.0"));
            if self.requested.contains(&package) {
                problem.requests.push(terms.clone());
            }
            let subscription = self.is_subscribed(package).then_some(terms);
            match operator.installed {
                Some(version) => problem.installed.push(Installed {
                    subscription,
                    ..installed(catalog, &format!("p{package} {version}.0.0"))
                }),
                None => problem.pending.extend(subscription),
            }
        }
        problem
    }

    fn is_subscribed(&self, package: usize) -> bool {
        self.operators[package].is_subscribed || self.requested.contains(&package)
    }

    fn now(&self) -> State {
        self.operators.iter().map(|operator| operator.installed).collect()
    }

    /// The versions that a package could newly get, best first.
    fn moves(&self, package: usize) -> Vec<usize> {
        let (operator, is_subscribed) = (&self.operators[package], self.is_subscribed(package));
        let ceiling = operator.ceiling.filter(|_| is_subscribed).unwrap_or(VERSIONS);
        let allowed = (0..VERSIONS).rev().filter(|&version| {
            let bundle = &operator.bundles[version];
            let follows = |old| version == old + 1 || (version > old && bundle.covers_all_older);
            let is_reachable = operator.installed.is_none_or(|old| is_subscribed && follows(old));
            is_reachable && version <= ceiling && !bundle.is_too_new
        });
        allowed.collect()
    }

    fn meets(&self, want: &Want, package: usize, version: usize) -> bool {
        let bundle = &self.operators[package].bundles[version];
        match want {
            Want::Package(wanted, range) => *wanted == package && range.contains(&version),
            Want::Api(api) => bundle.owns == Some(*api) || bundle.ships == Some(*api),
        }
    }

    fn is_met(&self, want: &Want, state: &State) -> bool {
        matches!(want, Want::Api(api) if self.served == Some(*api))
            || present(state).any(|(package, version)| self.meets(want, package, version))
    }

    /// What must be met for a bundle: all it wants, unless it is a bystander that lacks it already.
    fn wants(&self, package: usize, version: usize) -> impl Iterator<Item = &Want> {
        let operator = &self.operators[package];
        let is_bystander =
            operator.installed == Some(version) && !self.requested.contains(&package);
        let wants = operator.bundles[version].wants.iter();
        wants.filter(move |want| !is_bystander || self.is_met(want, &self.now()))
    }

    fn is_valid(&self, state: &State) -> bool {
        let now = self.now();
        let owns =
            |(package, version): (usize, usize)| self.operators[package].bundles[version].owns;
        self.requested.iter().all(|package| state[*package].is_some())
            && present(state).all(|bundle @ (package, version)| {
                let is_rival =
                    |other: (usize, usize)| other.0 != package && owns(other) == owns(bundle);
                let is_new = now[package] != Some(version);
                self.wants(package, version).all(|want| self.is_met(want, state))
                    && !(is_new && owns(bundle).is_some() && present(state).any(is_rival))
            })
    }

    fn solutions(&self) -> Vec<State> {
        let mut states = vec![State::new()];
        for (package, operator) in self.operators.iter().enumerate() {
            let choices = self.moves(package).into_iter().map(Some).chain([operator.installed]);
            states = (choices.flat_map(|choice| {
                states.iter().map(move |state| [state.as_slice(), &[choice]].concat())
            }))
            .collect();
        }
        states.retain(|state| self.is_valid(state));
        states
    }

    /// The solutions that remain once the requests have had their pick.
    fn after_requests(&self) -> Vec<State> {
        let (mut solutions, now) = (self.solutions(), self.now());
        for &package in &self.requested {
            let cost = |state: &State| {
                let disturbs = |(other, version)| {
                    !self.requested.contains(&other) && state[other] != Some(version)
                };
                let stays = state[package] == now[package];
                (stays, !stays && present(&now).any(disturbs), std::cmp::Reverse(state[package]))
            };
            let best = solutions.iter().min_by_key(|state| cost(state));
            let pick = best.and_then(|state| state[package]);
            solutions.retain(|state| state[package] == pick);
        }
        solutions
    }
}

fn present(state: &State) -> impl Iterator<Item = (usize, usize)> {
    (state.iter().enumerate()).filter_map(|(package, version)| Some((package, (*version)?)))
}

fn outcome(world: &World, resolution: &Resolution) -> State {
    let mut state = world.now();
    for Step { entry, .. } in &resolution.steps {
        state[entry.package[1..].parse::<usize>().unwrap()] = Some(entry.version.major as usize);
    }
    state
}

fn check_solution(world: &World, resolution: &Resolution, best: &[State]) {
    let (state, now) = (outcome(world, resolution), world.now());
    assert!(best.contains(&state), "{state:?} is not among {best:?}");
    for (package, version) in
        present(&state).filter(|(package, _)| !world.requested.contains(package))
    {
        let with = |choice| {
            let mut other = state.clone();
            other[package] = choice;
            other
        };
        if now[package].is_none() {
            let mut wants = present(&state).flat_map(|(other, at)| world.wants(other, at));
            assert!(wants.any(|want| world.meets(want, package, version)), "p{package} is spare");
            // A dependency has the newest version that does all that this one does for the others.
            let does_as_much = |newer: &usize| {
                let mut wants = present(&state).flat_map(|(other, at)| world.wants(other, at));
                wants.all(|want| {
                    !world.meets(want, package, version) || world.meets(want, package, *newer)
                })
            };
            let mut newer = (version + 1..VERSIONS).filter(does_as_much);
            assert!(!newer.any(|newer| best.contains(&with(Some(newer)))), "p{package} is old");
        } else if now[package] != Some(version) {
            assert!(!best.contains(&with(now[package])), "p{package} need not move");
        }
    }
    for (position, step) in resolution.steps.iter().enumerate() {
        let earlier = &resolution.steps[..position];
        let is_earlier =
            |package: &&str| earlier.iter().any(|step| *step.entry.package == **package);
        assert!(step.after.iter().all(is_earlier));
    }
    for outlook in &resolution.outlooks {
        let end = outlook.path.last().unwrap_or(&outlook.current);
        assert!(end.name == outlook.head.name || outlook.held.is_some());
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: ProptestConfig::default().cases.max(800),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn the_resolver_agrees_with_brute_force(world in worlds()) {
        let catalog = catalog(&world.lines());
        let mut problem = world.problem(&catalog);
        let best = world.after_requests();
        match resolve(&problem) {
            Ok(resolution) => {
                check_solution(&world, &resolution, &best);
                problem.installed.reverse();
                problem.pending.reverse();
                let again = resolve(&problem).unwrap();
                prop_assert_eq!(outcome(&world, &again), outcome(&world, &resolution));
            }
            Err(refusal) => {
                prop_assert!(best.is_empty(), "{refusal}\nbut there is {best:?}");
                prop_assert!((3..=5).contains(&refusal.to_string().lines().count()));
            }
        }
    }
}
