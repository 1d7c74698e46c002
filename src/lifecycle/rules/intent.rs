//! What an install should do next, given where it stands and what its Subscription says now.

use crate::lifecycle::{Policy, Record, Revision, State};

#[derive(Debug, PartialEq)]
pub enum Intent<'a> {
    /// Let the move that is under way finish: each hop is healthy before the next starts.
    Continue,
    /// The spec no longer wants that move.
    TurnBack,
    /// Plan a return to a kept revision.
    Restore(&'a Revision),
    /// Ask the resolver what follows this revision, or what to start with.
    Resolve(Option<&'a Revision>),
}

pub fn intent<'a>(record: &'a Record, policy: &Policy) -> Intent<'a> {
    // Turning back would delete what Helm has installed.
    if record.is_adopting() {
        return Intent::Continue;
    }
    let demanded = policy.demanded(record);
    let fits = |revision: &Revision| {
        demanded.as_ref().is_none_or(|range| range.matches(revision.version()))
    };
    let current = record.current.as_ref();
    let earlier = current.filter(|current| !fits(current)).and_then(|current| {
        let failed =
            |kept: &Revision| record.failed.iter().any(|failure| failure.csv == kept.csv());
        let usable =
            |kept: &&Revision| kept.version() < current.version() && fits(kept) && !failed(kept);
        record.kept.iter().filter(usable).max_by_key(|kept| kept.version())
    });
    let way_back = policy.verify.way_back(record);
    let earlier = earlier.or(way_back);
    if let State::Installing(target)
    | State::Upgrading(target)
    | State::RollingBack(target)
    | State::Stalled(target) = State::of(record)
    {
        let edited =
            target.request.as_ref().is_some_and(|asked| *asked != policy.request_digest(record));
        // An upgrade outside the range may still be on the way into it. A rollback is not.
        let overshoots = !fits(&target.revision)
            && (target.rollback || current.is_some_and(fits) || earlier.is_some());
        let escapes = way_back.is_some_and(|kept| kept.csv() == target.revision.csv());
        if overshoots && target.plan.is_some() && !escapes {
            return Intent::TurnBack;
        }
        // A first install has nothing to lose by starting over.
        if !(target.stalled || target.timer.is_untried || (edited && current.is_none())) {
            return Intent::Continue;
        }
    }
    earlier.map_or(Intent::Resolve(current), Intent::Restore)
}
