//! A step's instances, which grow in number with the threads as far as memory allows.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::Result;
use crate::component::{Component, Transformer};
use crate::pipeline::pool::Pool;

/// After this many, the instance that is waited for may have been lost in a fork.
const MOST_PAUSES: u32 = 200_000;

pub struct Instances {
    /// Each has a clone of `alive`.
    idle: Pool<(Transformer, Arc<()>)>,
    alive: Arc<()>,
    /// Whether the latest instance has yet to finish a call, and so to show what one takes.
    is_untried: AtomicBool,
}

impl Instances {
    pub fn new(first: Transformer) -> Self {
        let alive = Arc::new(());
        Self { idle: Pool::new((first, alive.clone())), alive, is_untried: true.into() }
    }

    /// Lends an instance, and keeps it unless `work` fails.
    ///
    /// A plugin that needs much of its memory limit runs on fewer threads, and so does not fail for
    /// their number.
    pub fn with<T>(
        &self,
        component: &dyn Component,
        create: impl FnOnce() -> Result<Transformer>,
        work: impl FnOnce(&mut Transformer) -> Result<T>,
    ) -> Result<T> {
        let mut pauses = 0..MOST_PAUSES;
        let idle = loop {
            let idle = self.idle.take_idle();
            if idle.is_some() || self.admits_another(component) || pauses.next().is_none() {
                break idle;
            }
            component.pause()?;
        };
        let is_only = Arc::strong_count(&self.alive) <= 2;
        let is_trial = idle.is_none() || is_only;
        let create = || {
            let alive = self.alive.clone();
            create().map(|instance| (instance, alive))
        };
        let result = idle.map_or_else(create, Ok).and_then(|mut instance| {
            work(&mut instance.0).inspect(|_| self.idle.give_back(instance))
        });
        if is_trial {
            self.is_untried.store(false, Relaxed);
        }
        result
    }

    fn admits_another(&self, component: &dyn Component) -> bool {
        component.account().is_none_or(|account| {
            let is_first = Arc::strong_count(&self.alive) == 1;
            (is_first || account.can_spare(component.peak_memory()))
                && !self.is_untried.swap(true, Relaxed)
        })
    }
}
