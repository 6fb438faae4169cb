//! Idle connections, so that threads need not wait for each other's.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The connections that this process has made and is not using.
pub struct Pool<T>(Mutex<Idle<T>>);

struct Idle<T> {
    process: u32,
    connections: Vec<T>,
}

impl<T> Pool<T> {
    /// A pool of one.
    pub fn new(first: T) -> Self {
        Self(Mutex::new(Idle { process: std::process::id(), connections: vec![first] }))
    }

    /// An idle connection, if there is one.
    pub fn take(&self) -> Option<T> {
        self.idle().connections.pop()
    }

    /// Keeps a connection for later.
    pub fn give_back(&self, connection: T) {
        self.idle().connections.push(connection);
    }

    /// A connection from before a fork is the parent's too, which would get this process's replies.
    fn idle(&self) -> MutexGuard<'_, Idle<T>> {
        let mut idle = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.process != std::process::id() {
            *idle = Idle { process: std::process::id(), connections: Vec::new() };
        }
        idle
    }
}
