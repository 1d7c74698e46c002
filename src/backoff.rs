//! Pauses between tries that may go on for hours.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

const FIRST: Duration = Duration::from_millis(250);
const LONGEST: Duration = Duration::from_secs(30);

/// The pause after `failures` earlier ones in a row: 250 ms doubling to 30 s, less up to half as
/// jitter. The jitter follows `fastrand::seed`.
pub fn pause(failures: u32) -> Duration {
    // Halved, since backon's jitter adds up to as much again.
    let pauses = ExponentialBuilder::new().with_min_delay(FIRST / 2).with_max_delay(LONGEST / 2);
    let mut pauses = pauses.with_jitter().without_max_times().build();
    pauses.nth(failures.min(16) as usize).unwrap_or(LONGEST)
}

#[cfg(test)]
mod tests {
    use super::pause;

    #[test]
    fn pauses_double_up_to_a_limit_and_vary() {
        for (failures, most) in [(0, 250), (1, 500), (6, 16_000), (7, 30_000), (u32::MAX, 30_000)] {
            let pauses = [(); 100].map(|()| pause(failures).as_millis());
            assert!(pauses.iter().all(|pause| (most / 2..=most).contains(pause)), "{pauses:?}");
            assert!(pauses.iter().any(|pause| *pause != pauses[0]));
        }
    }
}
