//! The three interfaces of a recipe's step, as calls into wasmtime.

use std::sync::Arc;

use tensormill_core::component::{
    Arguments, Buffers, Cells, DeviceColumn, DeviceTransformer, Direction, Files, Inputs,
    NamedTransformer, PackedTransformer, Transformer,
};
use tensormill_core::{Result, Summary, Tensor};

use crate::Interface;
use crate::bindings::{device_transform, packed_transform, transform, types};
use crate::convert::{lift, lower};
use crate::roles::{Held, Loaded};

/// Starts an instance, and binds it to the interface of a module of bindings.
macro_rules! start {
    ($loaded:ident, $interface:ident) => {
        $loaded.instantiate($loaded.step, |store, exports| {
            $interface::GuestIndices::new(&$loaded.compiled)?.load(store, exports)
        })?
    };
}

fn lower_files(files: &Files) -> Vec<packed_transform::File<'_>> {
    files.iter().map(|(key, contents)| packed_transform::File { key, contents }).collect()
}

impl Loaded {
    pub fn describe_step(&self, it: Arguments<'_>) -> Result<types::Description> {
        let (config, files) = (it.config, &lower_files(it.files));
        lower::with_fields(it.fields, |fields| match self.step {
            Interface::PackedTransform => {
                let (mut instance, guest) = start!(self, packed_transform);
                instance.ask(async |store| guest.call_describe(store, config, fields, files).await)
            }
            Interface::DeviceTransform => {
                let (mut instance, guest) = start!(self, device_transform);
                instance.ask(async |store| guest.call_describe(store, config, fields).await)
            }
            _ => {
                let (mut instance, guest) = start!(self, transform);
                instance.ask(async |store| guest.call_describe(store, config, fields).await)
            }
        })
    }

    pub fn create_step(&self, it: Arguments<'_>, statistics: &[Summary]) -> Result<Transformer> {
        macro_rules! create {
            ($interface:ident, $($argument:expr),+) => {{
                let (mut instance, guest) = start!(self, $interface);
                let resource = instance
                    .ask(async |store| guest.transformer().call_create(store, $($argument),+).await)?;
                Box::new(Held { instance, guest, resource })
            }};
        }
        let (config, files) = (it.config, &lower_files(it.files));
        lower::with_fields(it.fields, |fields| {
            lower::with_summaries(statistics, |fitted| {
                Ok(match self.step {
                    Interface::PackedTransform => Transformer::Packed(create!(
                        packed_transform,
                        config,
                        fields,
                        files,
                        fitted
                    )),
                    Interface::DeviceTransform => {
                        Transformer::OnDevice(create!(device_transform, config, fields, fitted))
                    }
                    _ => Transformer::Named(create!(transform, config, fields, fitted)),
                })
            })
        })
    }
}

impl PackedTransformer for Held<packed_transform::Guest> {
    fn call(
        &mut self,
        direction: Direction<'_>,
        rows: u32,
        only: Option<u32>,
        given: &[Cells<'_>],
    ) -> Result<Vec<Cells<'static>>> {
        let given = Vec::from_iter(given.iter().map(|Cells { data, lengths }| {
            packed_transform::CellsParam { data, lengths: lengths.as_deref() }
        }));
        let (guest, own) = (self.guest.transformer(), self.resource);
        let returned = match direction {
            Direction::Forward(keys) => {
                let keys = Some(keys).filter(|keys| !keys.is_empty());
                self.instance
                    .ask(async |s| guest.call_forward(s, own, rows, only, &given, keys).await)
            }
            Direction::Inverse => {
                self.instance.ask(async |s| guest.call_inverse(s, own, rows, only, &given).await)
            }
        }?;
        Ok(returned
            .into_iter()
            .map(|it| Cells { data: it.data.into(), lengths: it.lengths })
            .collect())
    }
}

impl NamedTransformer for Held<transform::Guest> {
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
