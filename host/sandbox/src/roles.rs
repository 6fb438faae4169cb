//! The core's component traits, as calls into wasmtime.

use std::time::Duration;

use tensormill_core::component::{
    Accumulator, Arguments, Component, Description, Layout, Outline, Planner, Transformer, Window,
};
use tensormill_core::plan::Plan;
use tensormill_core::{Fault, FieldSchema, MemoryAccount, Result, Summary, TensorView};
use wasmtime::Store;
use wasmtime::component::{self as wasm, InstancePre, ResourceAny};

use crate::bindings::{sampler, statistics};
use crate::convert::{lift, lower};
use crate::instance::Instance;
use crate::meter::Meter;
use crate::{Interface, Plugin, Policy};

/// A compiled plugin, and the terms that its instances run on.
pub struct Loaded {
    pub plugin: Plugin,
    pub compiled: InstancePre<Meter>,
    pub policy: Policy,
    pub account: Option<MemoryAccount>,
    pub step: Interface,
}

/// An instance that holds one resource of an exported interface.
pub struct Held<Guest> {
    pub instance: Instance,
    pub guest: Guest,
    pub resource: ResourceAny,
}

impl Loaded {
    pub fn instantiate<Guest>(
        &self,
        interface: Interface,
        bind: impl FnOnce(&mut Store<Meter>, &wasm::Instance) -> wasmtime::Result<Guest>,
    ) -> Result<(Instance, Guest)> {
        let unfit = |cause| self.plugin.fault(Fault::Load(cause));
        if !self.plugin.manifest().interfaces().contains(&interface) {
            return Err(unfit(format!("it does not export the {interface} interface")));
        }
        let mut instance = Instance::new(self)?;
        let guest = instance.call(async |store| {
            let exports = self.compiled.instantiate_async(&mut *store).await?;
            Ok(bind(store, &exports))
        })?;
        let differs =
            |error| unfit(format!("its {interface} interface is not the host's: {error:#}"));
        Ok((instance, guest.map_err(differs)?))
    }
}

impl Component for Loaded {
    fn name(&self) -> &str {
        self.plugin.name()
    }

    fn identity(&self) -> &str {
        self.plugin.identity()
    }

    fn bytes(&self) -> &[u8] {
        self.plugin.bytes()
    }

    fn accumulator(&self, config: &str, field: &FieldSchema) -> Result<Box<dyn Accumulator>> {
        let (mut instance, guest) = self.instantiate(Interface::Statistics, |store, exports| {
            statistics::GuestIndices::new(&self.compiled)?.load(store, exports)
        })?;
        let shape = lower::shape(&field.shape);
        let field = lower::field(field, Layout::Dense, &shape);
        let resource =
            instance.ask(async |s| guest.accumulator().call_create(s, config, field).await)?;
        Ok(Box::new(Held { instance, guest, resource }))
    }

    fn step_interface(&self) -> Interface {
        self.step
    }

    fn describe(&self, arguments: Arguments<'_>) -> Result<Description> {
        lift::description(self.describe_step(arguments)?).map_err(|cause| self.breach(cause))
    }

    fn transformer(&self, arguments: Arguments<'_>, statistics: &[Summary]) -> Result<Transformer> {
        self.create_step(arguments, statistics)
    }

    fn account(&self) -> Option<&MemoryAccount> {
        self.account.as_ref()
    }

    fn peak_memory(&self) -> u64 {
        self.plugin.usage().peak_memory()
    }

    fn pause(&self) -> Result<()> {
        std::thread::sleep(Duration::from_micros(100));
        tensormill_process::go_on(&*self.policy.observer)
    }

    fn planner(&self, config: &str, ends: &[u64], windows: &[Window]) -> Result<Box<dyn Planner>> {
        let (mut instance, guest) = self.instantiate(Interface::Sampler, |store, exports| {
            sampler::GuestIndices::new(&self.compiled)?.load(store, exports)
        })?;
        let windows: Vec<_> = windows.iter().map(lower::window).collect();
        let resource =
            instance.ask(async |s| guest.planner().call_create(s, config, ends, &windows).await)?;
        Ok(Box::new(Held { instance, guest, resource }))
    }
}

impl Accumulator for Held<statistics::Guest> {
    fn update(&mut self, block: TensorView<'_>, mask: Option<&[u8]>) -> Result<()> {
        let (guest, shape) = (self.guest.accumulator(), lower::shape(&block.shape));
        let block = lower::tensor(&block, &shape);
        self.instance.ask(async |store| guest.call_update(store, self.resource, block, mask).await)
    }

    fn take_partial(&mut self) -> Result<Vec<u8>> {
        let guest = self.guest.accumulator();
        self.instance.ask(async |store| guest.call_take_partial(store, self.resource).await)
    }

    fn merge(&mut self, partial: &[u8]) -> Result<()> {
        let guest = self.guest.accumulator();
        self.instance.ask(async |store| guest.call_merge(store, self.resource, partial).await)
    }

    fn end_pass(&mut self) -> Result<Option<Summary>> {
        let guest = self.guest.accumulator();
        let summary =
            self.instance.ask(async |store| guest.call_end_pass(store, self.resource).await)?;
        Ok(summary.map(lift::summary))
    }
}

impl Planner for Held<sampler::Guest> {
    fn outline(&mut self) -> Result<Outline> {
        let guest = self.guest.planner();
        self.instance
            .call(async |store| guest.call_outline(store, self.resource).await)
            .map(lift::outline)
    }

    fn plan_epoch(&mut self, epoch: u64, first: u64, count: u32) -> Result<Plan> {
        let guest = self.guest.planner();
        let plan = self
            .instance
            .ask(async |s| guest.call_plan_epoch(s, self.resource, epoch, first, count).await);
        plan.map(lift::plan)
    }

    fn plan_samples(&mut self, indexes: &[u64]) -> Result<Plan> {
        let guest = self.guest.planner();
        self.instance
            .ask(async |store| guest.call_plan_samples(store, self.resource, indexes).await)
            .map(lift::plan)
    }
}
