//! Idle instances of a component.

use std::sync::Mutex;

use crate::Result;

/// Instances that no thread is using.
///
/// It never waits for its lock, which a fork could leave locked for ever. An instance more or
/// less changes no result.
pub struct Pool<T>(Mutex<Vec<T>>);

impl<T> Pool<T> {
    pub fn new(first: T) -> Self {
        Self(Mutex::new(vec![first]))
    }

    pub fn take(&self, create: impl FnOnce() -> Result<T>) -> Result<T> {
        self.take_idle().map_or_else(create, Ok)
    }

    pub fn take_idle(&self) -> Option<T> {
        self.0.try_lock().ok()?.pop()
    }

    /// Returns an instance to the pool. Its calls must have succeeded: a trap leaves one unusable.
    pub fn give_back(&self, instance: T) {
        if let Ok(mut idle) = self.0.try_lock() {
            idle.push(instance);
        }
    }
}
