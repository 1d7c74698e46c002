//! Times an install beside `helm install` and `kubectl apply --server-side` of the same objects.
//!
//! In each round Keelson goes first, from a Subscription, and pulls bundles that it has not seen.
//! What it made is then deleted and handed to the other two, who have nothing to resolve, pull or
//! check. Each is timed from the start of its command until the last Deployment exists.

#[path = "../tests/support/mod.rs"]
pub mod support;

use std::collections::HashSet;
use std::process::Command;
use std::time::{Duration, Instant};

use support::*;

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

struct Round {
    keelson: Duration,
    succeeded: Duration,
    helm: Duration,
    kubectl: Duration,
    objects: usize,
    writes: Vec<Write>,
}

fn main() {
    if std::env::var_os("KEELSON_CLUSTER").is_none() {
        return eprintln!("Skipped: this needs a cluster, which scripts/bench provides.");
    }
    let cluster = Cluster::shared();
    report_controller(&cluster, "started");
    let (catalog, one, twenty);
    if std::env::var_os("KEELSON_TEST_DATA").is_some() {
        println!("AWS controllers from the full community catalog");
        catalog = cluster.community_catalog();
        one = Bundle::newest("ack-s3-controller");
        twenty = twenty_aws_controllers();
    } else {
        println!("Small generated operators, since KEELSON_TEST_DATA is not set");
        let operator = |index| {
            let crd = Crd::new(&format!("group-{index}.example.com"), "Widget");
            Bundle::new(&format!("operator-{index}"), "1.0.0").owns(crd)
        };
        catalog = cluster.namespace("olm").catalog("generated");
        one = operator(0);
        twenty = (1..=20).map(operator).collect();
        catalog.publish(&twenty.iter().chain([&one]).collect::<Vec<_>>());
        catalog.create(json!({"updateStrategy": null}));
        catalog.served();
    }
    report_controller(&cluster, "with the catalog");
    let wanted = std::env::var("KEELSON_BENCH_ROUNDS").ok().and_then(|it| it.parse().ok());
    for (bundles, usual) in [(&[one][..], 5), (&twenty, 3)] {
        let count: usize = wanted.unwrap_or(usual);
        let rounds: Vec<_> = (0..count).map(|_| round(&catalog, bundles)).collect();
        report(bundles.len(), &rounds);
        report_controller(&cluster, "after these rounds");
    }
}

fn round(catalog: &Catalog, bundles: &[Bundle]) -> Round {
    let t = Test::new();
    prepare(&t, catalog, bundles);
    let before: HashSet<_> = objects(&t).iter().map(|(_, it)| it.uid().to_owned()).collect();
    let earlier_writes = t.cluster.writes().len();
    let csvs = t.record(CSV);
    let subscriptions = bundles.iter().map(|it| t.subscription(it, catalog.source(json!({}))));
    let create = t.kubectl("create --validate=false --filename -");

    let (start, keelson) = time(&t, bundles, create, &documents(subscriptions));

    let succeeded = bundles.iter().map(|bundle| {
        t.installed(bundle);
        let succeeded = |csv: &Value| csv.name() == bundle.name && csv.phase() == "Succeeded";
        csvs.first_with_time(succeeded).1 - start
    });
    let succeeded = succeeded.max().unwrap_or_default();
    let writes = t.cluster.writes().split_off(earlier_writes);
    let mut made = objects(&t);
    // The OperatorGroup stays, and Keelson would restore its roles.
    made.retain(|(_, it)| !before.contains(it.uid()) && !it.name().starts_with("olm.og."));
    for bundle in bundles {
        for (kind, name) in [(SUBSCRIPTION, &bundle.package), (CSV, &bundle.name)] {
            t.delete(kind, name);
            t.gone(kind, name);
        }
    }

    let manifests = documents(made.iter().map(|(_, it)| manifest(it)));
    let chart = chart(&manifests);
    let mut helm = t.cluster.command("helm");
    helm.args(["install", "release", "--namespace", &t.name]).arg(chart.path());
    remove(&t, &made);
    let (_, helm) = time(&t, bundles, helm, "");
    remove(&t, &made);
    let (_, kubectl) = time(&t, bundles, t.kubectl("apply --server-side --filename -"), &manifests);
    remove(&t, &made);
    let (objects, namespace) = (made.len(), t.cluster.namespace(&t.name));
    drop(t);
    namespace.gone(NAMESPACE, &namespace.name);
    Round { keelson, succeeded, helm, kubectl, objects, writes }
}

fn prepare(t: &Test, catalog: &Catalog, bundles: &[Bundle]) {
    for bundle in bundles {
        // A comment gives the image a new digest, so no cache has it.
        let csv = String::from_utf8_lossy(&bundle.files[bundle.csv_path()]);
        catalog.push_bundle(&bundle.file(bundle.csv_path(), &format!("# {}\n{csv}", t.id)));
        t.configure_aws(bundle);
    }
    t.wait(SERVICE_ACCOUNT, "default", Object::exists);
    t.wait(OPERATOR_GROUP, "group", |it| it["status"]["namespaces"].exists());
}

/// When the command started, and how long after that each bundle had its Deployment.
fn time(t: &Test, bundles: &[Bundle], mut command: Command, input: &str) -> (Instant, Duration) {
    let deployments = t.record(DEPLOYMENT);
    calm_down();
    let start = Instant::now();
    command.run_with(input);
    let created = |bundle: &Bundle| deployments.first_with_time(|it| it.name() == bundle.package).1;
    (start, bundles.iter().map(created).max().unwrap_or(start) - start)
}

/// Deleting CRDs keeps the control plane busy for a while, which the next contestant would pay
/// for. This waits, up to a limit, until Linux reports an idle machine.
fn calm_down() {
    let idle_and_total = || {
        let stat = std::fs::read_to_string("/proc/stat").ok()?;
        let ticks: Vec<f64> = stat.lines().next()?.split(' ').flat_map(str::parse).collect();
        Some((*ticks.get(3)?, ticks.iter().sum::<f64>()))
    };
    for _ in 0..30 {
        let before = idle_and_total();
        std::thread::sleep(Duration::from_millis(500));
        match before.zip(idle_and_total()) {
            Some((before, after)) if after.0 - before.0 < 0.8 * (after.1 - before.1) => {}
            _ => return,
        }
    }
    eprintln!("The machine is busy, so the next figure is doubtful.");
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

fn documents(objects: impl Iterator<Item = Value>) -> String {
    objects.map(|it| format!("---\n{it}\n")).collect()
}

/// One chart with everything as a template is the least work for Helm: it waits for no CRD.
fn chart(manifests: &str) -> tempfile::TempDir {
    let folder = tempfile::TempDir::new().expect("a temporary folder can be made");
    let files = [
        ("Chart.yaml", "{apiVersion: v2, name: operators, version: 1.0.0}"),
        ("templates/all.yaml", r#"{{ .Files.Get "objects.yaml" }}"#),
        ("objects.yaml", manifests),
    ];
    write_files(folder.path(), &files.map(|(path, text)| (path.into(), text.into())).into());
    folder
}

fn remove(t: &Test, objects: &[(Kind, Value)]) {
    // In parallel: every change to a ClusterRole makes Kubernetes rebuild the aggregated ones.
    std::thread::scope(|scope| {
        for share in objects.chunks(32) {
            scope.spawn(|| share.iter().for_each(|(kind, it)| t.delete(*kind, it.name())));
        }
    });
    objects.iter().for_each(|(kind, it)| t.gone(*kind, it.name()));
    until("the pods to go", || t.list(POD).is_empty());
}

fn report(operators: usize, rounds: &[Round]) {
    let Some(last) = rounds.last() else { return };
    println!("\n{operators} at once: {} objects, {} rounds", last.objects, rounds.len());
    println!("  {:<40}{:>8}{:>8}{:>8}", "seconds", "median", "least", "most");
    let row = |label: &str, of: fn(&Round) -> Duration| {
        let mut times: Vec<_> = rounds.iter().map(|it| of(it).as_secs_f64()).collect();
        times.sort_by(f64::total_cmp);
        let (median, least, most) = (times[times.len() / 2], times[0], times[times.len() - 1]);
        println!("  {label:<40}{median:>8.2}{least:>8.2}{most:>8.2}");
        median
    };
    let keelson = row("Keelson, to Deployments", |it| it.keelson);
    let helm = row("helm install", |it| it.helm);
    row("kubectl apply --server-side", |it| it.kubectl);
    row("Keelson, to Succeeded (no real pods)", |it| it.succeeded);
    println!("  Keelson takes {:.2} times as long as Helm.", keelson / helm);
    let to_olm = last.writes.iter().filter(|it| it.group == "operators.coreos.com").count();
    println!(
        "  Writes in the last round: {}, of which {to_olm} to operators.coreos.com",
        last.writes.len()
    );
}

fn report_controller(cluster: &Cluster, when: &str) {
    let read = |file| std::fs::read_to_string(format!("/proc/{}/{file}", cluster.controller_pid()));
    let (Ok(status), Ok(stat)) = (read("status"), read("stat")) else {
        return println!("Controller {when}: memory and CPU are read on Linux only");
    };
    let mebibytes = |field| {
        let value = status.lines().find_map(|line| line.strip_prefix(field));
        let kibibytes = value.and_then(|it| it.split_whitespace().next()?.parse::<f64>().ok());
        kibibytes.unwrap_or(f64::NAN) / 1024.0
    };
    // Fields 14 and 15 are the user and system time, in hundredths of a second.
    let ticks = stat.split(' ').skip(13).take(2).flat_map(str::parse::<f64>);
    println!(
        "Controller {when}: {:.0} MiB resident, {:.0} MiB at peak, {:.1} s of CPU so far",
        mebibytes("VmRSS:"),
        mebibytes("VmHWM:"),
        ticks.sum::<f64>() / 100.0,
    );
}
