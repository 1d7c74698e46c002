//! Reads memory and processor time from Linux.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::support::*;

/// What the controller has used so far.
#[derive(Clone, Copy)]
pub struct Usage {
    pub resident_mib: f64,
    pub peak_mib: f64,
    pub cpu_seconds: f64,
}

impl Usage {
    pub fn of(cluster: &Cluster) -> Self {
        let read = |file| {
            let path = format!("/proc/{}/{file}", cluster.controller_pid());
            std::fs::read_to_string(path).expect("the controller runs, on Linux")
        };
        let status = read("status");
        let mebibytes = |field| {
            let value = status.lines().find_map(|line| line.strip_prefix(field));
            let kibibytes = value.and_then(|it| it.split_whitespace().next()?.parse::<f64>().ok());
            kibibytes.expect("the kernel reports it") / 1024.0
        };
        // Fields 14 and 15 are the user and system time, in hundredths of a second.
        let ticks: f64 = read("stat").split(' ').skip(13).take(2).flat_map(str::parse::<f64>).sum();
        Self {
            resident_mib: mebibytes("VmRSS:"),
            peak_mib: mebibytes("VmHWM:"),
            cpu_seconds: ticks / 100.0,
        }
    }
}

/// Waits, up to a limit, until the machine is idle, so that nobody pays for earlier work.
pub fn calm_down() {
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

/// Does `work` for each of `items`, in so many threads.
pub fn in_parallel<T: Sync>(items: &[T], threads: usize, work: impl Fn(&T) + Sync) {
    std::thread::scope(|scope| {
        for first in 0..threads {
            let work = &work;
            scope.spawn(move || items.iter().skip(first).step_by(threads).for_each(work));
        }
    });
}

/// Prints the median, least and most of `times`, and gives the median.
pub fn row(label: &str, times: impl Iterator<Item = Duration>) -> f64 {
    let mut times: Vec<_> = times.map(|time| time.as_secs_f64()).collect();
    times.sort_by(f64::total_cmp);
    let (median, least, most) = (times[times.len() / 2], times[0], times[times.len() - 1]);
    println!("  {label:<40}{median:>8.2}{least:>8.2}{most:>8.2}");
    median
}

/// Such as `3 roles, 1 secrets`.
pub fn tally<'a>(words: impl Iterator<Item = &'a String>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    words.for_each(|word| *counts.entry(word).or_default() += 1);
    Vec::from_iter(counts.iter().map(|(word, count)| format!("{count} {word}"))).join(", ")
}
