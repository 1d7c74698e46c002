//! How a decision stops short.

use crate::api::{Error, Problem};
use crate::lifecycle::Query;

pub type Flow<T> = Result<T, Stop>;

#[derive(Clone)]
pub enum Stop {
    /// The draft has writes. Once they are made, the decision starts over.
    Act,
    /// Likewise once these are answered.
    Ask(Vec<Query>),
    /// Nothing can be done until something changes.
    Wait(Problem),
    /// A request has failed, and is tried again with backoff.
    Fail(Error),
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Wait(problem)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Fail(error)
    }
}

/// Makes a value of one way to stop, and leaves the others to `?`.
pub trait Catch<T> {
    fn or_wait(self) -> Flow<Result<T, Problem>>;
    fn or_fail(self) -> Flow<Result<T, Error>>;
}

impl<T> Catch<T> for Flow<T> {
    fn or_wait(self) -> Flow<Result<T, Problem>> {
        match self {
            Err(Stop::Wait(problem)) => Ok(Err(problem)),
            other => other.map(Ok),
        }
    }

    fn or_fail(self) -> Flow<Result<T, Error>> {
        match self {
            Err(Stop::Fail(error)) => Ok(Err(error)),
            other => other.map(Ok),
        }
    }
}

/// All the values, or else all that they ask for at once. None of `flows` may write.
pub fn gather<T>(flows: impl IntoIterator<Item = Flow<T>>) -> Flow<Vec<T>> {
    let (mut values, mut asked) = (Vec::new(), Vec::new());
    for flow in flows {
        match flow {
            Ok(value) => values.push(value),
            Err(Stop::Ask(queries)) => asked.extend(queries),
            Err(stop) if asked.is_empty() => return Err(stop),
            Err(_) => break,
        }
    }
    if asked.is_empty() { Ok(values) } else { Err(Stop::Ask(asked)) }
}
