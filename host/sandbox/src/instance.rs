//! One instance of a component, and calls into it within the limits.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use tensormill_core::{Error, Fault, Limit, MemoryAccount, Result, text};
use wasmtime::{Store, Trap};

use crate::bindings::types;
use crate::device::Grant;
use crate::float_mode::DefaultFloatMode;
use crate::meter::Meter;
use crate::roles::Loaded;
use crate::{Plugin, Policy};

/// The guest hands control back after this much fuel, which lasts between 0.1 and 16 ms.
const FUEL_PER_SLICE: u64 = 1_000_000;
/// A slice that seems longer was suspended, as by Ctrl-Z, and is not held against the guest.
const LONGEST_SLICE: Duration = Duration::from_secs(1);

/// A store with one instance in it. A trap spoils a whole store, so instances share none.
///
/// It is only ever dropped whole, so no destructor of the guest's runs.
pub struct Instance {
    store: Store<Meter>,
    plugin: Plugin,
    policy: Policy,
    /// What made the instance unusable.
    failure: Option<Error>,
}

impl Instance {
    pub(crate) fn new(Loaded { plugin, compiled, policy, account, .. }: &Loaded) -> Result<Self> {
        let charge = account.as_ref().map(MemoryAccount::open);
        let meter = Meter::new(plugin.clone(), policy.clone(), charge);
        let mut store = Store::new(compiled.engine(), meter);
        store.limiter(|meter| meter);
        store.set_hostcall_fuel(policy.limits.result.try_into().unwrap_or(usize::MAX));
        store.set_max_component_handles(policy.limits.handles.try_into().unwrap_or(usize::MAX));
        store.fuel_async_yield_interval(Some(FUEL_PER_SLICE)).map_err(Error::usage)?;
        Ok(Self { store, plugin: plugin.clone(), policy: policy.clone(), failure: None })
    }

    /// Makes a call that the guest may refuse.
    pub fn ask<T>(
        &mut self,
        call: impl AsyncFnOnce(&mut Store<Meter>) -> wasmtime::Result<Result<T, types::Error>>,
    ) -> Result<T> {
        self.call(call)?.map_err(|types::Error { field, message }| Error::Refused {
            plugin: self.plugin.name().into(),
            file: None,
            field: field.as_deref().map(text::shortened),
            cause: text::shortened(&message),
        })
    }

    /// Runs a call to its end, or until it goes over a limit.
    pub fn call<T>(
        &mut self,
        call: impl AsyncFnOnce(&mut Store<Meter>) -> wasmtime::Result<T>,
    ) -> Result<T> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let _mode = DefaultFloatMode::enter();
        let Self { store, plugin, policy, .. } = self;
        let meter = store.data_mut();
        (meter.logged, meter.panic) = (0, None);
        let outcome = drive(plugin, policy, async {
            store.set_fuel(policy.limits.fuel)?;
            call(store).await
        });
        plugin.usage().add_fuel(policy.limits.fuel - store.get_fuel().unwrap_or(0));
        let result = outcome.and_then(|result| result.map_err(|error| self.explain(&error)));
        result.inspect_err(|error| self.failure = Some(error.clone()))
    }

    /// Its access to the device.
    pub(crate) fn grant(&mut self) -> &mut Grant {
        &mut self.store.data_mut().grant
    }

    /// The error for a result that the interface rules out.
    pub fn breach(&self, cause: String) -> Error {
        self.plugin.fault(Fault::Contract(text::shortened(&cause)))
    }

    fn explain(&self, error: &wasmtime::Error) -> Error {
        // What the meter and the `device` capability have to say is in these terms already.
        if let Some(error) = error.downcast_ref::<Error>() {
            return error.clone();
        }
        let (meter, cause) = (self.store.data(), error.root_cause().to_string());
        let limit = meter.exceeded.or(match error.downcast_ref() {
            Some(Trap::OutOfFuel) => Some(Limit::Fuel),
            Some(Trap::StackOverflow) => Some(Limit::Stack),
            // wasmtime gives these two errors no type that could be matched.
            _ if cause.contains("fuel allocated for hostcalls") => Some(Limit::Result),
            _ if cause.contains("handle limit exceeded") => Some(Limit::Handles),
            _ => None,
        });
        self.plugin.fault(match (limit, &meter.panic) {
            (Some(limit), _) => self.policy.limits.exceeded(limit),
            (None, Some(message)) => Fault::Panic(text::shortened(message)),
            (None, None) => Fault::Trap(cause.trim_start_matches("wasm trap: ").into()),
        })
    }
}

/// Polls a call, and looks at the clock whenever it yields. Dropping the call unwinds the guest.
fn drive<T>(plugin: &Plugin, policy: &Policy, call: impl Future<Output = T>) -> Result<T> {
    let mut call = pin!(call);
    // Most calls end within their first slice, and so never read the clock.
    let (mut spent, mut slice_start) = (Duration::ZERO, None::<Instant>);
    loop {
        if let Poll::Ready(result) = call.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return Ok(result);
        }
        spent += slice_start.map_or(Duration::ZERO, |it| it.elapsed().min(LONGEST_SLICE));
        if spent > policy.limits.time {
            return Err(plugin.fault(policy.limits.exceeded(Limit::Time)));
        }
        if policy.observer.is_cancelled() {
            return Err(Error::Cancelled);
        }
        slice_start = Some(Instant::now());
    }
}
