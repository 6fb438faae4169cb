//! The core's component traits, as calls into wasmtime.

use std::sync::Arc;

use tensormill_core::component::{
    Accumulator, Buffers, Component, Description, DeviceColumn, DeviceTransformer, Inputs, Outline,
    Planner, Transformer, Window,
};
use tensormill_core::plan::Plan;
use tensormill_core::{Fault, FieldSchema, Result, Summary, Tensor, TensorView};
use wasmtime::Store;
use wasmtime::component::{self as wasm, InstancePre, ResourceAny};

use crate::bindings::{device_transform, sampler, statistics, transform};
use crate::convert::{lift, lower};
use crate::instance::Instance;
use crate::meter::Meter;
use crate::{Interface, Plugin, Policy};

/// A compiled plugin, and the terms that its instances run on.
pub struct Loaded {
    pub plugin: Plugin,
    pub compiled: InstancePre<Meter>,
    pub policy: Policy,
}

/// An instance that holds one resource of an exported interface.
struct Held<Guest> {
    instance: Instance,
    guest: Guest,
    resource: ResourceAny,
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
        let mut instance = Instance::new(self.compiled.engine(), &self.plugin, &self.policy)?;
        let guest = instance.call(async |store| {
            let exports = self.compiled.instantiate_async(&mut *store).await?;
            Ok(bind(store, &exports))
        })?;
        let differs =
            |error| unfit(format!("its {interface} interface is not the host's: {error:#}"));
        Ok((instance, guest.map_err(differs)?))
    }

    fn transform(&self) -> Result<(Instance, transform::Guest)> {
        self.instantiate(Interface::Transform, |store, exports| {
            transform::GuestIndices::new(&self.compiled)?.load(store, exports)
        })
    }

    fn device_transform(&self) -> Result<(Instance, device_transform::Guest)> {
        self.instantiate(Interface::DeviceTransform, |store, exports| {
            device_transform::GuestIndices::new(&self.compiled)?.load(store, exports)
        })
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
        let field = lower::field(field, &shape);
        let resource =
            instance.ask(async |s| guest.accumulator().call_create(s, config, field).await)?;
        Ok(Box::new(Held { instance, guest, resource }))
    }

    fn describe(&self, config: &str, fields: &[FieldSchema]) -> Result<Description> {
        let description = lower::with_fields(fields, |fields| {
            if self.works_on_device() {
                let (mut instance, guest) = self.device_transform()?;
                instance.ask(async |store| guest.call_describe(store, config, fields).await)
            } else {
                let (mut instance, guest) = self.transform()?;
                instance.ask(async |store| guest.call_describe(store, config, fields).await)
            }
        })?;
        lift::description(description).map_err(|cause| self.breach(cause))
    }

    fn transformer(
        &self,
        config: &str,
        fields: &[FieldSchema],
        statistics: &[Summary],
    ) -> Result<Box<dyn Transformer>> {
        let (mut instance, guest) = self.transform()?;
        let resource = lower::with_fields(fields, |fields| {
            lower::with_summaries(statistics, |statistics| {
                instance.ask(async |s| {
                    guest.transformer().call_create(s, config, fields, statistics).await
                })
            })
        })?;
        Ok(Box::new(Held { instance, guest, resource }))
    }

    fn works_on_device(&self) -> bool {
        self.plugin.manifest().interfaces().contains(&Interface::DeviceTransform)
    }

    fn device_transformer(
        &self,
        config: &str,
        fields: &[FieldSchema],
        statistics: &[Summary],
    ) -> Result<Box<dyn DeviceTransformer>> {
        let (mut instance, guest) = self.device_transform()?;
        let resource = lower::with_fields(fields, |fields| {
            lower::with_summaries(statistics, |statistics| {
                instance.ask(async |s| {
                    guest.transformer().call_create(s, config, fields, statistics).await
                })
            })
        })?;
        Ok(Box::new(Held { instance, guest, resource }))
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

impl Transformer for Held<transform::Guest> {
    fn forward(&mut self, inputs: &Inputs<'_>, keys: &[u64]) -> Result<Vec<(String, Tensor)>> {
        let guest = self.guest.transformer();
        let columns = lower::with_columns(inputs, |columns| {
            self.instance
                .ask(async |store| guest.call_forward(store, self.resource, columns, keys).await)
        })?;
        lift::columns(columns).map_err(|cause| self.instance.breach(cause))
    }

    fn inverse(&mut self, inputs: &Inputs<'_>) -> Result<Vec<(String, Tensor)>> {
        let guest = self.guest.transformer();
        let columns = lower::with_columns(inputs, |columns| {
            self.instance.ask(async |store| guest.call_inverse(store, self.resource, columns).await)
        })?;
        lift::columns(columns).map_err(|cause| self.instance.breach(cause))
    }
}

impl DeviceTransformer for Held<device_transform::Guest> {
    fn forward(
        &mut self,
        buffers: Arc<dyn Buffers>,
        columns: &[DeviceColumn],
        keys: &[u64],
    ) -> Result<Vec<DeviceColumn>> {
        let shapes = Vec::from_iter(columns.iter().map(|column| lower::shape(&column.shape)));
        let (guest, lent) =
            (self.guest.transformer(), self.instance.grant().open(buffers, columns, &shapes));
        let returned =
            self.instance.ask(async |s| guest.call_forward(s, self.resource, &lent, keys).await);
        self.instance.grant().close(returned)
    }

    fn inverse(
        &mut self,
        buffers: Arc<dyn Buffers>,
        columns: &[DeviceColumn],
    ) -> Result<Vec<DeviceColumn>> {
        let shapes = Vec::from_iter(columns.iter().map(|column| lower::shape(&column.shape)));
        let (guest, lent) =
            (self.guest.transformer(), self.instance.grant().open(buffers, columns, &shapes));
        let returned =
            self.instance.ask(async |s| guest.call_inverse(s, self.resource, &lent).await);
        self.instance.grant().close(returned)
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
