//! Waiting for a condition.

use std::time::{Duration, Instant};

/// Long enough for a busy machine. `KEELSON_TEST_TIMEOUT`, in seconds, overrides it.
const PATIENCE: u64 = 120;

/// Repeats `check` until it gives a value. On a timeout the test fails with its last error.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Result<T, String>) -> T {
    let seconds = std::env::var("KEELSON_TEST_TIMEOUT")
        .map_or(PATIENCE, |seconds| seconds.parse().expect("KEELSON_TEST_TIMEOUT is in seconds"));
    let start = Instant::now();
    loop {
        match check() {
            Ok(value) => return value,
            Err(state) if start.elapsed().as_secs() >= seconds => {
                panic!("waited {seconds} s in vain for {what}\n{state}")
            }
            Err(_) => {}
        }
        let pause = start.elapsed() / 10;
        std::thread::sleep(pause.clamp(Duration::from_millis(25), Duration::from_millis(500)));
    }
}

/// Repeats `holds` until it is true.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()).ok_or_else(String::new));
}
