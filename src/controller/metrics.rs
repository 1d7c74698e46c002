//! Metrics in Prometheus' text format, under OLM's names so that existing alerts keep firing.
//!
//! Written out directly: prometheus-client has no summaries and would rename `csv_upgrade_count`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use kube::ResourceExt;
use parking_lot::Mutex;

use super::usage::Count;
use crate::admin::OperatorUsage;
use crate::api::{Condition, CsvPhase, VerificationStatus};
use crate::lifecycle::{CatalogState, Key, Notice, View};

/// Longer than any request may take.
const STUCK_AFTER: Duration = Duration::from_secs(180);

#[derive(Default)]
pub struct Counters {
    upgrades: AtomicU64,
    plan_warnings: AtomicU64,
    /// Counts and seconds, by whether there was a solution.
    resolutions: Mutex<BTreeMap<bool, (u64, f64)>>,
    syncs: Mutex<BTreeMap<Key, u64>>,
    progress: Progress,
    /// Whether nothing is reconciled on purpose.
    pub is_held: AtomicBool,
}

/// When a pass last ended.
struct Progress(Mutex<Instant>);

impl Default for Progress {
    fn default() -> Self {
        Self(Mutex::new(Instant::now()))
    }
}

impl Counters {
    pub fn note_progress(&self) {
        *self.progress.0.lock() = Instant::now();
    }

    /// A task that does nothing is due every few seconds, so this stays low even at rest.
    pub fn time_without_progress(&self) -> Duration {
        self.progress.0.lock().elapsed()
    }

    /// Whether a restart is the best that is left to try.
    pub fn is_stuck(&self) -> bool {
        !self.is_held.load(Ordering::Relaxed) && self.time_without_progress() > STUCK_AFTER
    }

    pub fn count_resolution(&self, solved: bool, took: Duration) {
        let mut resolutions = self.resolutions.lock();
        let (count, seconds) = resolutions.entry(solved).or_default();
        *count += 1;
        *seconds += took.as_secs_f64();
    }

    pub fn count_sync(&self, key: &Key, is_subscribed: bool) {
        match is_subscribed {
            true => *self.syncs.lock().entry(key.clone()).or_default() += 1,
            false => drop(self.syncs.lock().remove(key)),
        }
    }

    pub fn count(&self, notice: &Notice) {
        match notice {
            Notice::Upgraded => self.upgrades.fetch_add(1, Ordering::Relaxed),
            Notice::Started(warnings) => {
                self.plan_warnings.fetch_add(*warnings as u64, Ordering::Relaxed)
            }
            _ => 0,
        };
    }
}

#[derive(Default)]
struct Page {
    text: String,
    family: &'static str,
}

impl Page {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        let _ = writeln!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        self.family = name;
        self
    }

    fn sample(&mut self, labels: &[(&str, &str)], value: impl std::fmt::Display) {
        self.part("", labels, value);
    }

    fn part(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl std::fmt::Display) {
        let escaped =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels: Vec<_> =
            labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escaped(text))).collect();
        let labels =
            if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let _ = writeln!(self.text, "{}{suffix}{labels} {value}", self.family);
    }
}

pub fn render(
    view: &View,
    counters: &Counters,
    [waiting, running]: [usize; 2],
    count: Option<&Count>,
) -> String {
    let mut page = Page::default();
    csvs(&mut page, view);
    catalogs(&mut page, view);
    subscriptions(&mut page, view, counters);
    verifications(&mut page, view);
    if let Some(count) = count {
        usage(&mut page, count);
    }
    page.family("keelson_seconds_without_progress", "gauge", "Since a task last came to its end.")
        .sample(&[], counters.time_without_progress().as_secs());
    page.family("keelson_tasks", "gauge", "Tasks that wait for a worker, and that have one.");
    page.sample(&[("state", "waiting")], waiting);
    page.sample(&[("state", "running")], running);
    let plans = view.plans.all().count();
    page.family("install_plan_count", "gauge", "InstallPlans.").sample(&[], plans);
    page.family("csv_upgrade_count", "counter", "Upgrades that became healthy.")
        .sample(&[], counters.upgrades.load(Ordering::Relaxed));
    page.family("installplan_warnings_total", "counter", "Warnings of plans that started.")
        .sample(&[], counters.plan_warnings.load(Ordering::Relaxed));
    page.family("olm_resolution_duration_seconds", "summary", "Time spent choosing bundles.");
    for (solved, (count, seconds)) in counters.resolutions.lock().iter() {
        let labels = [("outcome", if *solved { "succeeded" } else { "failed" })];
        page.part("_sum", &labels, seconds);
        page.part("_count", &labels, count);
    }
    page.text
}

fn csvs(page: &mut Page, view: &View) {
    let csvs = Vec::from_iter(view.csvs.all());
    page.family("csv_count", "gauge", "ClusterServiceVersions, without copies.")
        .sample(&[], csvs.len());
    for abnormal in [false, true] {
        match abnormal {
            false => page.family("csv_succeeded", "gauge", "Whether a CSV is Succeeded."),
            true => page.family("csv_abnormal", "gauge", "A CSV that is not Succeeded."),
        };
        for csv in &csvs {
            let (id, phase) = (csv.id(), format!("{:?}", csv.phase()));
            let succeeded = csv.phase() == CsvPhase::Succeeded;
            let version = csv.spec.version.as_deref().unwrap_or_default();
            let reason = csv.status.as_ref().and_then(|status| status.reason.as_deref());
            let mut labels = vec![
                ("name", id.name.as_str()),
                ("namespace", &id.namespace),
                ("version", version),
            ];
            if !abnormal {
                page.sample(&labels, u8::from(succeeded));
            } else if !succeeded {
                labels.extend([("phase", phase.as_str()), ("reason", reason.unwrap_or_default())]);
                page.sample(&labels, 1);
            }
        }
    }
}

fn catalogs(page: &mut Page, view: &View) {
    let ids: Vec<_> = view.sources.all().map(|source| source.id()).collect();
    page.family("catalog_source_count", "gauge", "CatalogSources.").sample(&[], ids.len());
    let states: Vec<_> =
        ids.iter().map(|id| view.catalog(id).cloned().unwrap_or_default()).collect();
    let mut each = |name, kind, help, value: fn(&CatalogState) -> u64| {
        page.family(name, kind, help);
        for (id, state) in ids.iter().zip(&states) {
            page.sample(&[("name", &id.name), ("namespace", &id.namespace)], value(state));
        }
    };
    each("catalogsource_ready", "gauge", "Whether a catalog serves.", |state| {
        state.served.is_some().into()
    });
    each("catalog_source_snapshots_total", "counter", "Times a catalog was read.", |state| {
        state.loads
    });
    each("keelson_catalog_stale", "gauge", "Whether a catalog's last refresh failed.", |state| {
        state.fault.is_some().into()
    });
}

fn subscriptions(page: &mut Page, view: &View, counters: &Counters) {
    let subscriptions = Vec::from_iter(view.subscriptions.all());
    page.family("subscription_count", "gauge", "Subscriptions.").sample(&[], subscriptions.len());
    let mut syncs: BTreeMap<[String; 5], u64> = BTreeMap::new();
    for subscription in &subscriptions {
        let (id, spec) = (subscription.id(), &subscription.spec);
        let installed =
            subscription.status.as_ref().and_then(|status| status.installed_csv.clone());
        let approval = if spec.is_manual() { "Manual" } else { "Automatic" };
        let count = counters.syncs.lock().get(&Key::new(&id.namespace, &spec.package)).copied();
        // OLM's labels have no namespace, so Subscriptions that look alike share a sample.
        let labels = [
            approval.into(),
            spec.channel.clone().unwrap_or_default(),
            installed.unwrap_or_default(),
            id.name,
            spec.package.clone(),
        ];
        *syncs.entry(labels).or_default() += count.unwrap_or_default();
    }
    page.family("subscription_sync_total", "counter", "Times a Subscription was reconciled.");
    for (values, count) in &syncs {
        let names = ["approval", "channel", "installed", "name", "package"];
        page.sample(
            &names.into_iter().zip(values.iter().map(String::as_str)).collect::<Vec<_>>(),
            count,
        );
    }
    page.family(
        "keelson_subscription_condition",
        "gauge",
        "Whether a Subscription's condition holds.",
    );
    for subscription in &subscriptions {
        let conditions: &[Condition] =
            subscription.status.as_ref().map_or(&[], |status| &status.conditions);
        for condition in conditions {
            let labels = [
                ("name", &*subscription.name_any()),
                ("namespace", &subscription.namespace().unwrap_or_default()),
                ("type", &condition.kind),
                ("reason", condition.reason.as_deref().unwrap_or_default()),
            ];
            page.sample(&labels, u8::from(condition.holds()));
        }
    }
}

fn verifications(page: &mut Page, view: &View) {
    let all = view
        .subscriptions
        .all()
        .filter_map(|it| Some((it, it.status.as_ref()?.verification.as_ref()?)));
    let all = Vec::from_iter(all);
    let mut each = |name, help, value: fn(&VerificationStatus) -> u64| {
        page.family(name, "gauge", help);
        for (subscription, it) in &all {
            let labels = [
                ("name", subscription.name()),
                ("namespace", subscription.home()),
                ("version", &it.version),
            ];
            page.sample(&labels, value(it));
        }
    };
    each(
        "keelson_verification_watched_objects",
        "Those that were healthy before an upgrade.",
        |it| it.watched,
    );
    each("keelson_verification_regressed_objects", "Those of them that no longer are.", |it| {
        it.regressed
    });
}

fn usage(page: &mut Page, count: &Count) {
    fn labels(operator: &OperatorUsage) -> [(&str, &str); 3] {
        [
            ("name", &operator.name),
            ("namespace", &operator.namespace),
            ("package", &operator.package),
        ]
    }
    // A Subscription and a CSV that has none can share a name, and a sample must not be repeated.
    let mut operators = Vec::from_iter(&count.usage.operators);
    operators.dedup_by(|one, other| labels(one) == labels(other));
    let mut each = |name, help, value: fn(&OperatorUsage) -> f64| {
        page.family(name, "gauge", help);
        operators.iter().for_each(|operator| page.sample(&labels(operator), value(operator)));
    };
    each("keelson_operator_pods", "An operator's own pods.", |it| it.pods as f64);
    each("keelson_operator_requested_cpu_cores", "The CPU that its pods request.", |it| {
        it.cpu_millicores as f64 / 1000.0
    });
    each("keelson_operator_requested_memory_bytes", "The memory that its pods request.", |it| {
        it.memory_bytes as f64
    });
    page.family("keelson_operator_custom_resources", "gauge", "The objects of an operator's CRDs.");
    for operator in operators {
        for it in &operator.resources {
            let own = [("resource", it.resource.as_str()), ("resource_namespace", &it.namespace)];
            page.sample(&[&labels(operator)[..], &own].concat(), it.count);
        }
    }
    page.family("keelson_usage_timestamp_seconds", "gauge", "When usage was last counted.")
        .sample(&[], count.taken.as_second());
    page.family("keelson_usage_gaps", "gauge", "Lists that failed in that count.")
        .sample(&[], count.usage.gaps.len());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_controller_whose_tasks_no_longer_end_is_stuck_unless_it_is_held_on_purpose() {
        let counters = Counters::default();
        assert!(!counters.is_stuck());

        *counters.progress.0.lock() -= STUCK_AFTER + Duration::from_secs(1);

        assert!(counters.is_stuck());
        let page = render(&View::default(), &counters, [0; 2], None);
        assert!(page.contains("\nkeelson_seconds_without_progress 18"));
        counters.is_held.store(true, Ordering::Relaxed);
        assert!(!counters.is_stuck());
    }
}
