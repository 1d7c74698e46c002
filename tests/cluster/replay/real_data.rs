//! Installs the old version, fills its CRDs, upgrades and rolls back; then installs the new version
//! afresh. No value may go unless a hazard named it, no hazard may be false, and both ways to the new
//! version must end in the same objects.
//!
//! By default it takes a fixed sample. `KEELSON_TEST_UPGRADES` is `all`, `listed`, `aws`, or a comma
//! list of packages.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::custom_resources::{Fate, Stored, store};
use super::objects;
use super::pairs::{self, Pair, without_prose};
use super::site::{Hazards, Site};
use crate::support::*;

const WORKERS: usize = 4;

/// They drop a field, a status field and a version, add a conversion webhook, and change a strategy.
const SAMPLE: &str =
    "ack-acmpca-controller@0.0.8,authorino-operator@0.9.0,flink-kubernetes-operator@1.1.0";

/// The upgrades that cannot be replayed, each with the words by which Keelson says why.
const EXCEPTIONS: &[(&str, &str)] = &[
    ("ibmcloud-operator@1.1.0", RETIRED_API),
    ("lib-bucket-provisioner@2.0.0", RETIRED_API),
    ("nexus-operator-m88i@0.6.0", RETIRED_API),
    ("tidb-operator@1.3.1", RETIRED_API),
];
const RETIRED_API: &str = "is written in apiextensions.k8s.io/v1beta1";

/// The cluster-wide names that are in use.
type Busy = (Mutex<BTreeSet<String>>, Condvar);

/// Counts, by what is counted.
type Tally = BTreeMap<String, usize>;

#[test]
#[ignore = "needs a cluster and KEELSON_TEST_DATA"]
fn an_upgrade_and_its_rollback_lose_nothing_unannounced_and_end_where_a_fresh_install_would() {
    // Nothing answers these operators' webhooks, and some of them intercept every pod or Secret.
    let no_webhooks =
        "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook";
    let cluster = Cluster::lean(&[no_webhooks]);
    cluster.start_controller(&[]);
    let pairs = chosen(&std::env::var("KEELSON_TEST_UPGRADES").unwrap_or(SAMPLE.into()));
    assert!(!pairs.is_empty());

    let (queue, busy) = (Mutex::new(pairs.iter().enumerate()), Busy::default());
    let (tally, faults) = (Mutex::new(Tally::new()), Mutex::new(BTreeMap::new()));
    std::thread::scope(|scope| {
        for _ in 0..WORKERS {
            scope.spawn(|| {
                while let Some((number, pair)) = { queue.lock().next() } {
                    let replay = || alone(&busy, pair, |bundles| replay(&cluster, number, bundles));
                    let outcome = catch_unwind(AssertUnwindSafe(replay))
                        .unwrap_or(Err("see its panic".into()));
                    println!("{pair}: {outcome:?}");
                    let exception = EXCEPTIONS.iter().find(|(name, _)| *name == pair.to_string());
                    let counts = match (outcome, exception) {
                        (Ok(counts), None) => counts,
                        (Err(why), Some((_, words))) if why.contains(words) => {
                            Tally::from([("exceptions".into(), 1)])
                        }
                        (outcome, _) => {
                            faults.lock().insert(pair.to_string(), outcome);
                            continue;
                        }
                    };
                    counts
                        .into_iter()
                        .for_each(|(what, count)| *tally.lock().entry(what).or_default() += count);
                }
            });
        }
    });

    println!("Of {} upgrades: {:#?}", pairs.len(), tally.into_inner());
    assert_eq!(faults.into_inner(), BTreeMap::new());
}

fn chosen(setting: &str) -> Vec<Pair> {
    let names = Vec::from_iter(setting.split(','));
    let is_named =
        |pair: &Pair| names.contains(&&*pair.package) || names.contains(&&*pair.to_string());
    let mut all = match setting {
        "listed" => return pairs::listed(),
        "aws" => Vec::new(),
        _ => pairs::listed(),
    };
    let is_whole = ["all", "aws"].contains(&setting);
    all.extend(pairs::of_aws(|package| is_whole || setting.contains(package)));
    // So that those which run at once seldom share a CRD.
    all.sort_by_key(|pair| (pair.to.clone(), pair.package.clone()));
    all.dedup_by_key(|pair| pair.to_string());
    all.into_iter().filter(|pair| is_whole || is_named(pair)).collect()
}

/// Runs `work` while no other has a cluster-wide object of the same name.
fn alone<T>((busy, freed): &Busy, pair: &Pair, work: impl FnOnce(&[Bundle; 2]) -> T) -> T {
    let bundles = pair.bundles();
    let shipped = bundles.iter().flat_map(Bundle::manifests).flat_map(|object| {
        let hooks =
            object["spec"]["webhookdefinitions"].items().iter().map(|it| it["generateName"].text());
        let is_global =
            ["CustomResourceDefinition", "ClusterRole", "ClusterRoleBinding", "PriorityClass"]
                .contains(&object["kind"].text());
        Vec::from_iter(hooks.chain(is_global.then(|| object.name())).map(String::from))
    });
    let names = BTreeSet::from_iter(shipped.chain([pair.package.clone()]));
    let mut taken = busy.lock();
    freed.wait_while(&mut taken, |taken| !taken.is_disjoint(&names));
    taken.extend(names.clone());
    drop(taken);
    let outcome = catch_unwind(AssertUnwindSafe(|| work(&bundles)));
    busy.lock().retain(|name| !names.contains(name));
    freed.notify_all();
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn replay(cluster: &Arc<Cluster>, number: usize, bundles: &[Bundle; 2]) -> Result<Tally, String> {
    let site = Site::new(cluster, &format!("replay-{number}"), bundles);
    let outcome = catch_unwind(AssertUnwindSafe(|| run(&site, bundles)));
    site.clear(&bundles[0].package);
    site.place.delete(CATALOG_SOURCE, "main");
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn run(site: &Site, [old, new]: &[Bundle; 2]) -> Result<Tally, String> {
    let (place, mut tally) = (&site.place, Tally::from([("upgrades".into(), 1)]));
    let mut count = |what: &str, count: usize| *tally.entry(what.into()).or_default() += count;
    let crds = || site.crds.iter().map(|name| place.get(CRD, name)).filter(Object::exists);
    site.move_to(old).map_err(|why| format!("the old version is not installed: {why}"))?;
    site.suspend(old);
    let before = Vec::from_iter(crds());
    let mut stored =
        before.iter().map(|crd| store(place, crd, "old")).collect::<Result<Vec<_>, _>>()?;

    let hazards = site.move_to(new).map_err(|why| format!("it is not upgraded: {why}"))?;
    for (object, old) in stored.iter_mut().zip(&before) {
        object.touch_in_new_versions(place, old);
        let fate = object.follow(place)?;
        judge(object, &fate, &hazards)?;
        count("objects", 1);
        count("values", fate.values);
        count("values lost with consent", fate.lost.len());
    }
    hazards
        .iter()
        .for_each(|(id, _)| count(&format!("hazards: {}", id.split(':').next().unwrap_or(id)), 1));
    let subscription = place.get(SUBSCRIPTION, &new.package);
    let said =
        format!("{} {}", site.plan(&subscription)["status"]["warnings"], subscription.messages());
    let upgraded = objects::of(place, &new.name);

    site.suspend(new);
    let is_changed = |crd: &Value| {
        before.iter().all(|old| without_prose(&old["spec"]) != without_prose(&crd["spec"]))
    };
    // With a webhook that nothing serves, an object in the new version could never be converted back.
    for crd in
        crds().filter(|crd| is_changed(crd) && crd["spec"]["conversion"]["strategy"] != "Webhook")
    {
        stored.push(store(place, &crd, "new")?);
    }
    site.move_to(old).map_err(|why| format!("it is not rolled back: {why}"))?;
    for object in &mut stored {
        let lost = object.follow(place)?.lost;
        lost.first()
            .map_or(Ok(()), |path| Err(format!("the rollback loses {path} of {}", object.crd)))?;
    }

    site.clear(&new.package);
    site.move_to(new).map_err(|why| format!("the new version is not installed: {why}"))?;
    for (name, difference) in objects::differences(&upgraded, &objects::of(place, &new.name)) {
        let crd = name.strip_prefix("customresourcedefinitions /").unwrap_or(&name);
        match ["keeps the status fields", "is not finished"]
            .iter()
            .find(|it| said.contains(&format!("CRD {crd} {it}")))
        {
            Some(why) => count(&format!("CRDs that differ, as announced: {why}"), 1),
            None => return Err(format!("{name}{difference}")),
        }
    }
    Ok(tally)
}

/// Holds what has become of an object against the hazards that were accepted.
fn judge(Stored { crd, .. }: &Stored, fate: &Fate, hazards: &Hazards) -> Result<(), String> {
    let message = |kind: &str| {
        hazards.iter().find(|(id, _)| id.starts_with(&format!("{kind}:{crd}@"))).map(|it| &it.1)
    };
    let harmed = Vec::from_iter(fate.lost.iter().chain(&fate.mistyped));
    let Some(loss) = message("data-loss") else {
        return match (harmed.first(), message("rejected-objects")) {
            (Some(path), _) => Err(format!("{crd} loses {path} with no hazard")),
            (None, Some(false_alarm)) if fate.refused.is_empty() => {
                Err(format!("{crd} refuses nothing: {false_alarm}"))
            }
            _ => Ok(()),
        };
    };
    let words = Vec::from_iter(loss.split(' '));
    let named = words.windows(3).filter(|it| it[1] == "is" && it[2].starts_with("re"));
    match named
        .map(|it| it[0].trim_start_matches('('))
        .find(|named| !harmed.iter().any(|it| it.starts_with(named)))
    {
        Some(path) => Err(format!("{crd} does not lose {path}: {loss}")),
        None if message("rejected-objects").is_some() && fate.refused.is_empty() => {
            Err(format!("{crd} refuses nothing"))
        }
        None => Ok(()),
    }
}
