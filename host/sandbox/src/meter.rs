//! Counting what an instance uses.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tensormill_core::{Charge, Error, Limit, text};
use wasmtime::{ResourceLimiter, format_err};

use crate::bindings::log;
use crate::device::Grant;
use crate::{Plugin, Policy};

/// A message counts as at least this long, so that a flood of empty ones is stopped too.
const SHORTEST_MESSAGE_BYTES: u64 = 32;
const TABLE_ENTRY_BYTES: u64 = 8;
/// The most core instances, memories and tables, each by itself. Toolchains emit a handful.
const MOST_PARTS: usize = 100;

/// What a plugin has used so far. Both figures are repeatable on any machine.
#[derive(Debug, Default)]
pub struct Usage {
    fuel: AtomicU64,
    peak_memory: AtomicU64,
}

impl Usage {
    /// The fuel of all calls.
    pub fn fuel(&self) -> u64 {
        self.fuel.load(Relaxed)
    }

    /// The most bytes of memories and tables that one instance has had.
    pub fn peak_memory(&self) -> u64 {
        self.peak_memory.load(Relaxed)
    }

    pub(crate) fn add_fuel(&self, fuel: u64) {
        self.fuel.fetch_add(fuel, Relaxed);
    }
}

/// The host's side of one instance.
pub struct Meter {
    pub plugin: Plugin,
    pub policy: Policy,
    /// The limit that ended the call, if the meter ended it.
    pub exceeded: Option<Limit>,
    /// What the guest said before it trapped.
    pub panic: Option<String>,
    /// The bytes of messages in this call.
    pub logged: u64,
    /// Its access to the device.
    pub grant: Grant,
    memory: u64,
    /// The same bytes, in the account that it shares with other instances.
    charge: Option<Charge>,
}

impl Meter {
    pub fn new(plugin: Plugin, policy: Policy, charge: Option<Charge>) -> Self {
        let grant = Grant::new(plugin.clone(), policy.limits);
        Self { plugin, policy, exceeded: None, panic: None, logged: 0, grant, memory: 0, charge }
    }

    /// Going over traps. A guest that was merely told no would abort with no word of the cause.
    fn check(&mut self, limit: Limit, used: u64, allowed: u64) -> wasmtime::Result<()> {
        if used > allowed {
            self.exceeded = Some(limit);
            return Err(format_err!("over the {limit} limit"));
        }
        Ok(())
    }

    fn grow(&mut self, bytes: u64) -> wasmtime::Result<bool> {
        self.memory = self.memory.saturating_add(bytes);
        self.check(Limit::Memory, self.memory, self.policy.limits.memory)?;
        if let Some(charge) = &mut self.charge {
            charge.add(bytes).map_err(|fault| self.plugin.fault(fault))?;
        }
        self.plugin.usage().peak_memory.fetch_max(self.memory, Relaxed);
        Ok(true)
    }

    fn count_message(&mut self, message: &str) -> wasmtime::Result<()> {
        self.logged += (message.len() as u64).max(SHORTEST_MESSAGE_BYTES);
        self.check(Limit::Log, self.logged, self.policy.limits.log)
    }
}

/// All memories and tables share one budget.
impl ResourceLimiter for Meter {
    fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        most: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if most.is_some_and(|most| to > most) { Ok(false) } else { self.grow((to - from) as u64) }
    }

    /// The growth was within the limit, so it is the system that has refused, as under `ulimit -v`.
    fn memory_grow_failed(&mut self, _: wasmtime::Error) -> wasmtime::Result<()> {
        let (name, bytes) = (self.plugin.name(), text::bytes(self.memory));
        Err(Error::Memory(format!("cannot allocate {bytes} for {name}")).into())
    }

    fn table_growing(
        &mut self,
        from: usize,
        to: usize,
        most: Option<usize>,
    ) -> wasmtime::Result<bool> {
        let bytes = ((to - from) as u64).saturating_mul(TABLE_ENTRY_BYTES);
        if most.is_some_and(|most| to > most) { Ok(false) } else { self.grow(bytes) }
    }

    fn instances(&self) -> usize {
        MOST_PARTS
    }

    fn tables(&self) -> usize {
        MOST_PARTS
    }

    fn memories(&self) -> usize {
        MOST_PARTS
    }
}

impl log::Host for Meter {
    fn write(&mut self, message: String) -> wasmtime::Result<()> {
        self.count_message(&message)?;
        self.policy.observer.log(self.plugin.name(), &message);
        Ok(())
    }

    fn panicking(&mut self, message: String) -> wasmtime::Result<()> {
        self.count_message(&message)?;
        self.panic = Some(message);
        Ok(())
    }
}
