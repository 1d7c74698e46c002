//! Slows down a watch that keeps failing.

use std::time::Duration;

use futures::future::OptionFuture;
use futures::{Stream, StreamExt};
use kube::runtime::watcher::Event;

use crate::backoff;

/// Pauses after each failure, and for longer the more have come in a row.
pub fn paced<W, E>(
    events: impl Stream<Item = Result<Event<W>, E>>,
) -> impl Stream<Item = Result<Event<W>, E>> {
    let state = (Box::pin(events), Failures::default());
    futures::stream::unfold(state, |(mut events, mut failures)| async move {
        OptionFuture::from(failures.pause.map(tokio::time::sleep)).await;
        let event = events.next().await?;
        failures.note(&event);
        Some((event, (events, failures)))
    })
}

#[derive(Default)]
struct Failures {
    in_a_row: u32,
    pause: Option<Duration>,
}

impl Failures {
    /// Each try to list begins with `Init`, which kube's own backoff takes for a success.
    fn note<W, E>(&mut self, event: &Result<Event<W>, E>) {
        self.pause = event.is_err().then(|| backoff::pause(self.in_a_row));
        match event {
            Err(_) => self.in_a_row = self.in_a_row.saturating_add(1),
            Ok(Event::Init | Event::InitApply(_)) => {}
            Ok(_) => self.in_a_row = 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_that_fail_come_ever_more_slowly_until_one_ends() {
        let mut failures = Failures::default();
        let mut pause_after = |event: Result<Event<()>, ()>| {
            failures.note(&event);
            failures.pause.map(|pause| pause.as_secs())
        };

        for _ in 0..7 {
            assert_eq!(pause_after(Ok(Event::Init)), None);
            assert_eq!(pause_after(Ok(Event::InitApply(()))), None);
            assert!(pause_after(Err(())).is_some());
        }

        assert!(pause_after(Err(())) >= Some(15));
        assert_eq!(pause_after(Ok(Event::InitDone)), None);
        assert_eq!(pause_after(Err(())), Some(0));
    }
}
