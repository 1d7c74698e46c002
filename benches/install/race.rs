//! Times installs beside `helm install` and `kubectl apply --server-side` of the same objects.
//!
//! Keelson goes first, from Subscriptions, and pulls bundles that it has not seen. What it made is
//! then handed to the others, who have nothing to resolve, pull or check. Each is timed from the
//! start of its command until the last Deployment exists.

use std::collections::HashSet;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::meter::{Usage, calm_down, row, tally};
use crate::support::*;
use crate::workload::{Site, Workload, configure, documents};

const KINDS: [(Kind, &str); 8] = [
    (CRD, "CustomResourceDefinition"),
    (SERVICE_ACCOUNT, "ServiceAccount"),
    (CLUSTER_ROLE, "ClusterRole"),
    (CLUSTER_ROLE_BINDING, "ClusterRoleBinding"),
    (ROLE, "Role"),
    (ROLE_BINDING, "RoleBinding"),
    (SERVICE, "Service"),
    (DEPLOYMENT, "Deployment"),
];

/// One install by Keelson.
struct Lead {
    to_deployments: Duration,
    to_succeeded: Duration,
    cpu_seconds: f64,
    made: Vec<(Kind, Value)>,
    writes: Vec<Write>,
}

/// These rounds are light enough to share a control plane.
pub fn one(workload: Workload, rounds: usize) {
    let (cluster, bundles) = (Cluster::private(&[]), [workload.one()]);
    let catalog = workload.catalog(&cluster);
    let round = |_| {
        let site = Site::new(&cluster, &catalog, &bundles);
        let (lead, t) = (lead(&site, &bundles), &site.t);
        for (kind, name) in [(SUBSCRIPTION, &bundles[0].package), (CSV, &bundles[0].name)] {
            t.delete(kind, name);
            t.gone(kind, name);
        }
        remove(t, &lead.made);
        let times = [helm, kubectl].map(|contestant| {
            let time = contestant(t, &bundles, &lead.manifests());
            remove(t, &lead.made);
            time
        });
        let namespace = cluster.namespace(&t.name);
        drop(site);
        namespace.gone(NAMESPACE, &namespace.name);
        (lead, times)
    };
    let (leads, times): (Vec<_>, Vec<_>) = (0..rounds).map(round).unzip();
    let keelson = report(1, &leads);
    row("kubectl apply --server-side", times.iter().map(|it| it[1]));
    let helm = row("helm install", times.iter().map(|it| it[0]));
    println!("  Keelson takes {:.2} times as long as Helm.", keelson / helm);
    report_writes(&leads);
}

pub fn twenty(workload: Workload, rounds: usize) {
    let bundles = workload.all();
    let round = |_| {
        let (lead, namespace) = {
            let cluster = Cluster::private(&[]);
            let site = Site::new(&cluster, &workload.catalog(&cluster), &bundles);
            (lead(&site, &bundles), site.t.name.clone())
        };
        let place = Cluster::private(&[]).namespace(&namespace);
        place.apply(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        );
        configure(&place, &bundles);
        let time = kubectl(&place, &bundles, &lead.manifests());
        (lead, time)
    };
    let (leads, times): (Vec<_>, Vec<_>) = (0..rounds).map(round).unzip();
    let keelson = report(bundles.len(), &leads);
    let kubectl = row("kubectl apply --server-side", times.into_iter());
    println!("  Keelson takes {:.2} times as long as kubectl.", keelson / kubectl);
    report_writes(&leads);
}

fn lead(site: &Site, bundles: &[Bundle]) -> Lead {
    let t = &site.t;
    let before: HashSet<_> = objects(t).iter().map(|(_, it)| it.uid().to_owned()).collect();
    let (earlier_writes, usage) = (t.cluster.writes().len(), Usage::of(&t.cluster));
    let csvs = t.record(CSV);
    let (command, input) = site.subscribing(bundles);

    let (start, to_deployments) = time(t, bundles, command, &input);

    let succeeded = bundles.iter().map(|bundle| {
        t.installed(bundle);
        let succeeded = |csv: &Value| csv.name() == bundle.name && csv.phase() == "Succeeded";
        csvs.first_with_time(succeeded).1 - start
    });
    let to_succeeded = succeeded.max().unwrap_or_default();
    calm_down();
    let mut made = objects(t);
    // The OperatorGroup's own roles are not part of the install.
    made.retain(|(_, it)| !before.contains(it.uid()) && !it.name().starts_with("olm.og."));
    Lead {
        to_deployments,
        to_succeeded,
        cpu_seconds: Usage::of(&t.cluster).cpu_seconds - usage.cpu_seconds,
        made,
        writes: t.cluster.writes().split_off(earlier_writes),
    }
}

impl Lead {
    fn manifests(&self) -> String {
        documents(self.made.iter().map(|(_, it)| manifest(it)))
    }
}

fn kubectl(place: &Namespace, bundles: &[Bundle], manifests: &str) -> Duration {
    time(place, bundles, place.kubectl("apply --server-side --filename -"), manifests).1
}

/// One chart with everything as a template is the least work for Helm: it waits for no CRD.
fn helm(place: &Namespace, bundles: &[Bundle], manifests: &str) -> Duration {
    let chart = tempfile::TempDir::new().expect("a temporary folder can be made");
    let files = [
        ("Chart.yaml", "{apiVersion: v2, name: operators, version: 1.0.0}"),
        ("templates/all.yaml", r#"{{ .Files.Get "objects.yaml" }}"#),
        ("objects.yaml", manifests),
    ];
    write_files(chart.path(), &files.map(|(path, text)| (path.into(), text.into())).into());
    let mut helm = place.cluster.command("helm");
    helm.args(["install", "release", "--namespace", &place.name]).arg(chart.path());
    time(place, bundles, helm, "").1
}

/// When the command started, and how long after that each bundle had its Deployment.
fn time(
    place: &Namespace,
    bundles: &[Bundle],
    mut command: Command,
    input: &str,
) -> (Instant, Duration) {
    let deployments = place.record(DEPLOYMENT);
    calm_down();
    let start = Instant::now();
    command.run_with(input);
    let created = |bundle: &Bundle| deployments.first_with_time(|it| it.name() == bundle.package).1;
    (start, bundles.iter().map(created).max().unwrap_or(start) - start)
}

fn objects(t: &Test) -> Vec<(Kind, Value)> {
    let of_kind = |(kind, name): (Kind, &str)| {
        let type_meta = json!({"apiVersion": kind.api_version, "kind": name});
        t.list(kind).into_iter().map(move |it| (kind, merged(it, type_meta.clone())))
    };
    KINDS.into_iter().flat_map(of_kind).collect()
}

/// An object as one would write it, less the labels that would make Keelson look at it.
fn manifest(object: &Value) -> Value {
    let assigned = json!({"metadata": null, "status": null});
    let mut manifest = merged(object.clone(), assigned);
    let mut labels = object["metadata"]["labels"].as_object().cloned().unwrap_or_default();
    labels.retain(|key, _| key.contains("aggregate-to"));
    manifest["metadata"] = json!({"name": object.name(), "labels": labels});
    if manifest["kind"] == "Service" {
        manifest = merged(manifest, json!({"spec": {"clusterIP": null, "clusterIPs": null}}));
    }
    manifest
}

fn remove(t: &Test, objects: &[(Kind, Value)]) {
    objects.iter().for_each(|(kind, it)| t.delete(*kind, it.name()));
    objects.iter().for_each(|(kind, it)| t.gone(*kind, it.name()));
    until("the pods to go", || t.list(POD).is_empty());
}

/// Gives Keelson's median time to Deployments.
fn report(operators: usize, leads: &[Lead]) -> f64 {
    let objects = leads.last().map_or(0, |lead| lead.made.len());
    println!("\n{operators} at once: {objects} objects, {} rounds", leads.len());
    println!("  {:<40}{:>8}{:>8}{:>8}", "seconds", "median", "least", "most");
    let median = row("Keelson, to Deployments", leads.iter().map(|it| it.to_deployments));
    row("Keelson, to Succeeded (no real pods)", leads.iter().map(|it| it.to_succeeded));
    let cpu = leads.iter().map(|it| Duration::from_secs_f64(it.cpu_seconds));
    row("Keelson's own processor time", cpu);
    median
}

fn report_writes(leads: &[Lead]) {
    let to_olm = |lead: &&Lead| {
        let ours = lead.writes.iter().filter(|it| it.group == "operators.coreos.com");
        ours.count()
    };
    let Some(worst) = leads.iter().max_by_key(to_olm) else { return };
    let (all, ours) = (worst.writes.len(), to_olm(&worst));
    println!("  Most writes in a round: {all}, of which {ours} to operators.coreos.com");
    println!("    {}", tally(worst.writes.iter().map(|write| &write.resource)));
}
