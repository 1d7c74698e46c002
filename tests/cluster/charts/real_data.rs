//! Real charts, beside `helm install` of them. `KEELSON_TEST_CHARTS` names those to take, or is `all`.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use super::*;

const SAMPLE: &str = "aws-load-balancer-controller,cert-manager,keda,metacontroller-helm,sqs-chart";
/// What the API server or Helm gives to each object anew.
const INCIDENTAL: [&str; 12] = [
    "/metadata/annotations/deployment.kubernetes.io/revision",
    "/metadata/annotations/meta.helm.sh/",
    "/metadata/creationTimestamp",
    "/metadata/generation",
    "/metadata/labels/app.kubernetes.io/managed-by",
    "/metadata/managedFields",
    "/metadata/resourceVersion",
    "/metadata/uid",
    "/spec/clusterIP",
    "/status",
    "/metadata/annotations/keelson.dev/",
    "/metadata/annotations/deprecated.daemonset.template.generation",
];
const KEELSONS_LABELS: [&str; 3] = ["keelson.dev/", "olm.", "operators.coreos.com/"];

type Objects = BTreeMap<String, Value>;

#[test]
#[ignore = "needs a cluster and KEELSON_TEST_DATA"]
fn each_installs_as_with_helm_and_is_upgraded_rolled_back_and_adopted() {
    let chosen = std::env::var("KEELSON_TEST_CHARTS").unwrap_or(SAMPLE.into());
    let cases = std::fs::read(data("charts/cases.json")).expect("the data has it");
    let mut cases: Vec<Value> = serde_json::from_slice(&cases).expect("it is JSON");
    cases.retain(|case| chosen == "all" || chosen.split(',').any(|name| case["chart"] == name));
    let (mut usable, mut failed) = (None, Vec::new());

    for case in &cases {
        let cluster = usable.get_or_insert_with(|| Test::private(&[]).cluster.clone());
        if std::panic::catch_unwind(AssertUnwindSafe(|| Trial::of(cluster, case).run())).is_err() {
            // Its webhooks would be in the way of the next.
            usable = None;
            failed.push(case["chart"].text());
        }
    }

    assert!(!cases.is_empty() && failed.is_empty(), "{failed:?}");
}

struct Trial {
    t: Test,
    versions: Vec<Chart>,
    values: Value,
    /// What the first version's templates give.
    manifests: Vec<Value>,
    /// The CRDs that are not the chart's.
    other_crds: BTreeSet<String>,
}

impl Trial {
    fn of(cluster: &Arc<Cluster>, case: &Value) -> Self {
        let t = Test::on(cluster.clone());
        let versions = case["versions"].items().iter();
        let versions =
            Vec::from_iter(versions.map(|it| Chart::real(case["chart"].text(), it.text())));
        versions.iter().for_each(|chart| t.push_chart(chart));
        for api in case["features"]["kindsOfForeignCRDs"].items() {
            let (group, kind) = api.text().split_once('/').expect("it has both");
            let open = json!({"x-kubernetes-preserve-unknown-fields": true});
            let mut crd = Crd::new(group, kind).schema(open).0;
            crd["metadata"]["labels"][Crd::LABEL] = json!(format!("{}.example.com", t.id));
            t.apply(crd);
        }
        let (values, other_crds) = (case["values"].clone(), crd_names(&t));
        Self { manifests: t.rendered(&versions[0], &values), t, versions, values, other_crds }
    }

    fn run(&self) {
        let (t, first) = (&self.t, &self.versions[0]);
        t.helm_on("install", first, &self.values);
        let helms = self.objects();
        self.adopt(&helms);
        self.move_to(&self.versions[1]);
        self.clear();

        t.chart_source(&[&first.name], json!({"updateStrategy": null}));
        let (earlier_writes, spec) = (t.cluster.writes().len(), json!({"version": first.version}));
        t.subscribe_chart(first, merged(spec, values(self.values.clone())));
        t.runs_chart(first);
        self.compare(&helms);
        self.check_no_more_is_written(earlier_writes);
        let hazards =
            Vec::from_iter(self.versions[1..].iter().flat_map(|chart| self.move_to(chart)));
        self.move_to(&self.versions[self.versions.len() - 2]);
        self.clear();
        let (objects, versions) = (helms.len(), self.versions.len());
        println!("{}: {objects} objects, {versions} versions, hazards {hazards:?}", first.name);
    }

    fn objects(&self) -> Objects {
        let t = &self.t;
        let crds = crd_names(t).into_iter().filter(|name| !self.other_crds.contains(name));
        let crds = crds.map(|name| (format!("CRD {name}"), t.get(CRD, &name)));
        self.manifests
            .iter()
            .map(|it| (key(it), t.cluster.api.read(&t.name, it)))
            .chain(crds)
            .collect()
    }

    fn adopt(&self, helms: &Objects) {
        let (t, chart) = (&self.t, &self.versions[0]);
        admin(t, &format!("adopt {} --repository {} --yes", chart.name, t.chart_repository()))
            .run();
        t.runs_chart(chart);
        assert!(t.helm(&format!("uninstall {}", chart.name)).attempt().is_err());
        for (name, now) in self.objects() {
            let lasting = |it: &Value| json!([it.uid(), it["spec"]["template"], it["data"]]);
            assert_eq!(lasting(&now), lasting(&helms[&name]), "{name}");
        }
    }

    fn compare(&self, helms: &Objects) {
        let again = Objects::from_iter(
            self.t.rendered(&self.versions[0], &self.values).into_iter().map(|it| (key(&it), it)),
        );
        let (ours, mut found) = (self.objects(), Vec::new());
        for (name, theirs) in helms {
            let first = self.manifests.iter().find(|it| key(it) == *name);
            let random = first.map(|it| differences("", it, &again[name])).unwrap_or_default();
            let is_excused = |path: &String| {
                let label = path.strip_prefix("/metadata/labels/").unwrap_or_default();
                INCIDENTAL.iter().any(|it| path.starts_with(it))
                    || KEELSONS_LABELS.iter().any(|it| label.starts_with(it))
                    || path.ends_with("/nodePort")
                    || random.iter().any(|it| it.replace("/stringData/", "/data/") == *path)
            };
            let paths = differences("", theirs, ours.get(name).unwrap_or(&Value::Null));
            found.extend(
                paths.into_iter().filter(|it| !is_excused(it)).map(|it| format!("{name} {it}")),
            );
        }
        assert!(found.is_empty() && helms.values().all(Object::exists), "{found:#?}");
        assert!(helms.keys().eq(ours.keys()));
    }

    fn check_no_more_is_written(&self, earlier_writes: usize) {
        let (t, chart) = (&self.t, &self.versions[0]);
        let rendered = t.helm_on("template --include-crds", chart, &self.values);
        let mut writes = t.cluster.writes().split_off(earlier_writes);
        writes.retain(|it| {
            let is_bookkeeping = it.group.ends_with("operators.coreos.com")
                || it.resource == "events"
                || it.namespace == "olm"
                || ["olm.og.", "install-"].iter().any(|prefix| it.name.starts_with(prefix));
            !is_bookkeeping && !rendered.contains(&it.name)
        });
        assert_eq!(writes, []);
    }

    /// Approves and accepts whatever holds it. Gives the hazards.
    fn move_to(&self, chart: &Chart) -> Vec<String> {
        let (t, mut accepted) = (&self.t, Vec::new());
        loop {
            let upgrade = json!({"approve": {"version": chart.version}, "acceptHazards": accepted});
            t.amend_chart(chart, json!({"version": chart.version, "upgrade": upgrade}));
            let subscription = t.wait(SUBSCRIPTION, &chart.name, |it| {
                let is_read = it["status"]["observedGeneration"] == it["metadata"]["generation"];
                is_read && (it.ready() || it.condition("Ready")["reason"] == "Hazard")
            });
            if subscription.ready() {
                assert_eq!(subscription["status"]["installedVersion"], chart.version);
                return accepted;
            }
            let plan = t.get(PLAN, subscription["status"]["installPlanRef"]["name"].text());
            let open =
                plan["status"]["hazards"].items().iter().map(|it| it["id"].text().to_owned());
            let open = Vec::from_iter(open.filter(|id| !accepted.contains(id)));
            assert!(!open.is_empty(), "{}", subscription.messages());
            accepted.extend(open);
        }
    }

    /// Uninstalls it, and deletes what that must leave.
    fn clear(&self) {
        let (t, name) = (&self.t, &self.versions[0].name);
        admin(t, &format!("uninstall {name} --yes")).run();
        let own =
            Vec::from_iter(crd_names(t).into_iter().filter(|it| !self.other_crds.contains(it)));
        let is_custom = |object: &Value| {
            let group = object["apiVersion"].text().split('/').next();
            let serves_pods = ["ServiceMonitor", "PrometheusRule"].contains(&object["kind"].text());
            !serves_pods
                && own.iter().any(|crd| crd.split_once('.').map(|(_, group)| group) == group)
        };
        let has_data = self.manifests.iter().any(is_custom);
        let stays = |it: &Value| is_custom(it) || (has_data && it["kind"] == "Secret");
        until("its objects to go, but for its custom resources and their Secrets", || {
            self.manifests.iter().all(|it| t.cluster.api.read(&t.name, it).exists() == stays(it))
        });
        let secrets = self.manifests.iter().filter(|it| stays(it) && !is_custom(it));
        secrets.for_each(|it| t.delete(SECRET, it.name()));
        let plain = json!({"conversion": {"strategy": "None", "webhook": null}});
        for name in &own {
            t.patch(
                CRD,
                name,
                json!({"metadata": {"labels": {"keelson.dev/protected": null}}, "spec": plain}),
            );
            t.delete(CRD, name);
        }
        own.iter().for_each(|name| t.gone(CRD, name));
    }
}

fn key(manifest: &Value) -> String {
    format!(
        "{} {}/{}",
        manifest["kind"].text(),
        manifest["metadata"]["namespace"].text(),
        manifest.name()
    )
}

fn crd_names(t: &Test) -> BTreeSet<String> {
    let table = t.kubectl("get crds --no-headers").run();
    table.lines().filter_map(|line| line.split(' ').next()).map(String::from).collect()
}

/// The paths of the values that differ. An empty mapping counts as none.
fn differences(path: &str, a: &Value, b: &Value) -> Vec<String> {
    let may_have_fields = |it: &Value| it.is_object() || it.is_null();
    match (a, b) {
        _ if a == b => Vec::new(),
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => (0..a.len())
            .flat_map(|at| differences(&format!("{path}/{at}"), &a[at], &b[at]))
            .collect(),
        _ if may_have_fields(a) && may_have_fields(b) => {
            let keys = BTreeSet::from_iter(
                [a, b].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()),
            );
            keys.into_iter()
                .flat_map(|key| differences(&format!("{path}/{key}"), &a[key], &b[key]))
                .collect()
        }
        _ => vec![path.into()],
    }
}
