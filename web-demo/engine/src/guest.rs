//! The core's component traits, as calls into components that jco has transpiled.

use std::cell::RefCell;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tensormill_core::component::{
    Accumulator, Arguments, Buffers, Cells, Component, Description, DeviceColumn,
    DeviceTransformer, Direction, Inputs, Layout, NamedTransformer, Outline, PackedTransformer,
    Planner, Transformer, Window,
};
use tensormill_core::plan::Plan;
use tensormill_core::{
    Charge, Error, Fault, FieldSchema, Interface, Manifest, MemoryAccount, Result, Summary, Tensor,
    TensorView, text,
};
use wasm_bindgen::prelude::*;

use crate::device::Grant;
use crate::wit;

#[wasm_bindgen]
extern "C" {
    /// `Guest` in `package/src/worker/guest.ts`.
    pub type Guest;
    type GuestInstance;

    #[wasm_bindgen(method, catch)]
    fn instantiate(this: &Guest, role: &str) -> Result<GuestInstance, JsValue>;

    #[wasm_bindgen(method, catch)]
    fn call(
        this: &GuestInstance,
        name: &str,
        arguments: JsValue,
        grant: Option<Grant>,
    ) -> Result<JsValue, JsValue>;

    #[wasm_bindgen(method)]
    fn growth(this: &GuestInstance) -> f64;
}

/// `Failure` in `package/src/worker/guest.ts`.
#[derive(Deserialize)]
struct Failure {
    kind: FailureKind,
    message: String,
    field: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum FailureKind {
    Refusal,
    Panic,
    Trap,
    Breach,
}

pub struct Transpiled {
    name: String,
    identity: String,
    bytes: Vec<u8>,
    /// The interface that makes it a step.
    step: Interface,
    guest: Guest,
    account: Option<MemoryAccount>,
}

pub struct Instance {
    plugin: String,
    instance: GuestInstance,
    /// A memory cannot be watched as it grows, so this is brought up to date after each call.
    charge: RefCell<Option<Charge>>,
}

impl Transpiled {
    pub fn new(
        name: String,
        identity: String,
        bytes: Vec<u8>,
        guest: Guest,
        account: Option<MemoryAccount>,
    ) -> Result<Self> {
        let manifest =
            Manifest::read(&bytes).map_err(|why| Error::plugin(&name, Fault::Load(why)))?;
        Ok(Self { name, identity, bytes, step: manifest.step_interface(), guest, account })
    }

    fn instantiate(&self, role: Interface) -> Result<Instance> {
        let instance = self.guest.instantiate(role.name()).map_err(|it| explain(&self.name, it))?;
        let charge = self.account.as_ref().map(MemoryAccount::open).into();
        Ok(Instance { plugin: self.name.clone(), instance, charge })
    }

    /// An instance that holds its role's resource.
    pub fn create(&self, role: Interface, arguments: impl Serialize) -> Result<Box<Instance>> {
        let instance = self.instantiate(role)?;
        instance.call::<()>("create", arguments).map(|()| Box::new(instance))
    }
}

fn explain(plugin: &str, thrown: JsValue) -> Error {
    let Ok(Failure { kind, message, field }) = serde_wasm_bindgen::from_value(thrown) else {
        return Error::plugin(plugin, Fault::Trap("for no known reason".into()));
    };
    let (cause, field) = (text::shortened(&message), field.as_deref().map(text::shortened));
    match kind {
        FailureKind::Refusal => Error::Refused { plugin: plugin.into(), file: None, field, cause },
        FailureKind::Panic => Error::plugin(plugin, Fault::Panic(cause)),
        FailureKind::Trap => Error::plugin(plugin, Fault::Trap(cause)),
        FailureKind::Breach => Error::plugin(plugin, Fault::Contract(cause)),
    }
}

impl Instance {
    pub fn call<T: DeserializeOwned>(&self, name: &str, arguments: impl Serialize) -> Result<T> {
        self.call_with(name, arguments, None)
    }

    fn call_with<T: DeserializeOwned>(
        &self,
        name: &str,
        arguments: impl Serialize,
        grant: Option<Grant>,
    ) -> Result<T> {
        let to_jco =
            serde_wasm_bindgen::Serializer::new().serialize_large_number_types_as_bigints(true);
        let arguments = arguments.serialize(&to_jco).map_err(Error::usage)?;
        let result =
            self.instance.call(name, arguments, grant).map_err(|it| explain(&self.plugin, it))?;
        if let Some(charge) = &mut *self.charge.borrow_mut() {
            charge
                .add(self.instance.growth() as u64)
                .map_err(|it| Error::plugin(&self.plugin, it))?;
        }
        serde_wasm_bindgen::from_value(result).map_err(|error| self.breach(error.to_string()))
    }

    fn breach(&self, cause: String) -> Error {
        Error::plugin(&self.plugin, Fault::Contract(text::shortened(&cause)))
    }

    fn map(&self, name: &str, inputs: &Inputs<'_>, keys: &[u64]) -> Result<Vec<(String, Tensor)>> {
        let inputs = Vec::from_iter(inputs.iter().map(wit::Column::from));
        let columns: Vec<wit::Column> = Self::call(self, name, (inputs, keys))?;
        columns.into_iter().map(|column| column.lift().map_err(|why| self.breach(why))).collect()
    }

    fn map_on_device(
        &self,
        name: &str,
        buffers: Arc<dyn Buffers>,
        lent: &[DeviceColumn],
        keys: &[u64],
    ) -> Result<Vec<DeviceColumn>> {
        let (lent, grant) =
            (Vec::from_iter(lent.iter().map(wit::DeviceColumn::from)), Grant::new(buffers));
        let columns: Vec<wit::DeviceColumn> = self.call_with(name, (lent, keys), Some(grant))?;
        Ok(columns.into_iter().map(Into::into).collect())
    }
}

impl Component for Transpiled {
    fn name(&self) -> &str {
        &self.name
    }

    fn identity(&self) -> &str {
        &self.identity
    }

    fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn accumulator(&self, config: &str, field: &FieldSchema) -> Result<Box<dyn Accumulator>> {
        Ok(self.create(Interface::Statistics, (config, wit::Field::new(field, Layout::Dense)))?)
    }

    fn step_interface(&self) -> Interface {
        self.step
    }

    fn describe(&self, it: Arguments<'_>) -> Result<Description> {
        // Any other interface ignores the files, since JavaScript allows arguments to spare.
        let arguments = (it.config, wit::fields(it.fields), wit::files(it.files));
        let description: wit::Description =
            self.instantiate(self.step)?.call("describe", arguments)?;
        description.lift().map_err(|cause| self.breach(cause))
    }

    fn transformer(&self, it: Arguments<'_>, statistics: &[Summary]) -> Result<Transformer> {
        let (config, fields) = (it.config, wit::fields(it.fields));
        let fitted = Vec::from_iter(statistics.iter().map(wit::Summary::from));
        if self.step == Interface::PackedTransform {
            let arguments = (config, fields, wit::files(it.files), fitted);
            return Ok(Transformer::Packed(self.create(self.step, arguments)?));
        }
        let instance = self.create(self.step, (config, fields, fitted))?;
        Ok(match self.step {
            Interface::DeviceTransform => Transformer::OnDevice(instance),
            _ => Transformer::Named(instance),
        })
    }

    fn account(&self) -> Option<&MemoryAccount> {
        self.account.as_ref()
    }

    /// There is one thread, so no step asks for a second instance.
    fn peak_memory(&self) -> u64 {
        0
    }

    fn planner(&self, config: &str, ends: &[u64], windows: &[Window]) -> Result<Box<dyn Planner>> {
        let windows =
            windows.iter().map(|Window { field, offsets }| wit::Window { field, offsets });
        Ok(self.create(Interface::Sampler, (config, ends, Vec::from_iter(windows)))?)
    }
}

const NO_ARGUMENTS: [(); 0] = [];

impl Accumulator for Instance {
    fn update(&mut self, block: TensorView<'_>, mask: Option<&[u8]>) -> Result<()> {
        Self::call(self, "update", (wit::Tensor::from(&block), mask.map(serde_bytes::Bytes::new)))
    }

    fn take_partial(&mut self) -> Result<Vec<u8>> {
        Self::call(self, "takePartial", NO_ARGUMENTS).map(serde_bytes::ByteBuf::into_vec)
    }

    fn merge(&mut self, partial: &[u8]) -> Result<()> {
        Self::call(self, "merge", [serde_bytes::Bytes::new(partial)])
    }

    fn end_pass(&mut self) -> Result<Option<Summary>> {
        Ok(Self::call::<Option<wit::Summary>>(self, "endPass", NO_ARGUMENTS)?.map(Into::into))
    }
}

impl PackedTransformer for Instance {
    fn call(
        &mut self,
        direction: Direction<'_>,
        rows: u32,
        only: Option<u32>,
        given: &[Cells<'_>],
    ) -> Result<Vec<Cells<'static>>> {
        let (name, keys) = match direction {
            Direction::Forward(keys) => ("forward", Some(keys).filter(|keys| !keys.is_empty())),
            Direction::Inverse => ("inverse", None),
        };
        let given = Vec::from_iter(given.iter().map(wit::Cells::from));
        let returned: Vec<wit::Cells> = Self::call(self, name, (rows, only, given, keys))?;
        Ok(returned.into_iter().map(Into::into).collect())
    }
}

impl NamedTransformer for Instance {
    fn forward(&mut self, inputs: &Inputs<'_>, keys: &[u64]) -> Result<Vec<(String, Tensor)>> {
        self.map("forward", inputs, keys)
    }

    fn inverse(&mut self, inputs: &Inputs<'_>) -> Result<Vec<(String, Tensor)>> {
        self.map("inverse", inputs, &[])
    }
}

impl DeviceTransformer for Instance {
    fn forward(
        &mut self,
        buffers: Arc<dyn Buffers>,
        columns: &[DeviceColumn],
        keys: &[u64],
    ) -> Result<Vec<DeviceColumn>> {
        self.map_on_device("forward", buffers, columns, keys)
    }

    fn inverse(
        &mut self,
        buffers: Arc<dyn Buffers>,
        columns: &[DeviceColumn],
    ) -> Result<Vec<DeviceColumn>> {
        self.map_on_device("inverse", buffers, columns, &[])
    }
}

impl Planner for Instance {
    fn outline(&mut self) -> Result<Outline> {
        Self::call::<wit::Outline>(self, "outline", NO_ARGUMENTS).map(Into::into)
    }

    fn plan_epoch(&mut self, epoch: u64, first: u64, count: u32) -> Result<Plan> {
        Self::call::<wit::Plan>(self, "planEpoch", (epoch, first, count)).map(Into::into)
    }

    fn plan_samples(&mut self, indexes: &[u64]) -> Result<Plan> {
        Self::call::<wit::Plan>(self, "planSamples", [indexes]).map(Into::into)
    }
}
