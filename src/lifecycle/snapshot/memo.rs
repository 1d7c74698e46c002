//! Results of pure functions, kept so that deciding again does not render again.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use crate::lifecycle::fingerprint;

/// One bundle may be needed under its old config and its new one at once.
const KEPT_PER_SUBJECT: usize = 3;

type Results = Vec<Box<dyn Any + Send>>;

#[derive(Default)]
pub struct Memo {
    results: RefCell<HashMap<(TypeId, u64), Results>>,
    /// Set where time counts for more than memory.
    pub keeps_all: bool,
}

impl Memo {
    pub fn lighten(&mut self) {
        self.results.get_mut().retain(|_, _| self.keeps_all);
    }

    /// What `compute` makes of `inputs`, which must be all that it depends on. `subject` only says
    /// where to look.
    pub fn get<I, V>(&self, subject: impl Hash, inputs: I, compute: impl FnOnce(&I) -> V) -> V
    where
        I: PartialEq + Send + 'static,
        V: Clone + Send + 'static,
    {
        let key = (TypeId::of::<(I, V)>(), fingerprint(subject));
        for result in self.results.borrow().get(&key).into_iter().flatten() {
            if let Some((_, value)) = result.downcast_ref::<(I, V)>().filter(|it| it.0 == inputs) {
                return value.clone();
            }
        }
        let value = compute(&inputs);
        let mut all = self.results.borrow_mut();
        let results = all.entry(key).or_default();
        results.truncate(KEPT_PER_SUBJECT - 1);
        results.insert(0, Box::new((inputs, value.clone())));
        value
    }
}

/// Stands for an input without keeping it in memory. No other gets its address meanwhile.
pub struct Address<T>(Weak<T>);

impl<T> Address<T> {
    pub fn of(shared: &Arc<T>) -> Self {
        Self(Arc::downgrade(shared))
    }
}

impl<T> PartialEq for Address<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

/// Compares by address, for what is too large to compare by value.
pub struct Same<T>(pub Arc<T>);

impl<T> Same<T> {
    pub fn of(shared: &Arc<T>) -> Self {
        Self(shared.clone())
    }
}

impl<T> Clone for Same<T> {
    fn clone(&self) -> Self {
        Self::of(&self.0)
    }
}

impl<T> PartialEq for Same<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> std::ops::Deref for Same<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
