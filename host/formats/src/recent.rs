//! A small cache that threads share.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The last few items inserted. No lock is held while an item is made or used.
pub(crate) struct Recent<T> {
    items: Mutex<VecDeque<Arc<T>>>,
    capacity: usize,
}

impl<T> Recent<T> {
    pub fn new(capacity: usize) -> Self {
        Self { items: Mutex::default(), capacity }
    }

    pub fn insert(&self, item: T) -> Arc<T> {
        let item = Arc::new(item);
        let mut items = self.lock();
        items.push_front(item.clone());
        items.truncate(self.capacity);
        item
    }

    pub fn find(&self, matches: impl Fn(&T) -> bool) -> Option<Arc<T>> {
        self.lock().iter().find(|item| matches(item)).cloned()
    }

    /// The item with the highest score, among those that have one.
    pub fn best(&self, score: impl Fn(&T) -> Option<u64>) -> Option<Arc<T>> {
        let items = self.lock();
        let scored = items.iter().filter_map(|item| Some((score(item)?, item)));
        scored.max_by_key(|&(score, _)| score).map(|(_, item)| item.clone())
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Arc<T>>> {
        self.items.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
