//! Components as the pipeline sees them, whatever engine runs them.
//!
//! These traits mirror the interfaces in `wit/`, which documents each call. Nothing that they
//! return is trusted: the pipeline checks it.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::plan::Plan;
use crate::{
    ByteRange, DType, Error, Fault, FieldSchema, Interface, MemoryAccount, Result, Summary, Tensor,
    TensorView, text,
};

/// A loaded component. Each thing that it makes is an instance of its own.
pub trait Component: Send + Sync {
    /// Its name in messages.
    fn name(&self) -> &str;

    /// The component's identity in fingerprints: a built-in's name, or any other's SHA-256.
    fn identity(&self) -> &str;

    /// The component's file.
    fn bytes(&self) -> &[u8];

    /// Starts the statistics of a field.
    fn accumulator(&self, config: &str, field: &FieldSchema) -> Result<Box<dyn Accumulator>>;

    /// The interface through which it runs as a step.
    fn step_interface(&self) -> Interface;

    /// Asks what the component would do to these fields as a transform.
    fn describe(&self, arguments: Arguments<'_>) -> Result<Description>;

    /// Starts an instance as a transform.
    fn transformer(&self, arguments: Arguments<'_>, statistics: &[Summary]) -> Result<Transformer>;

    /// The account that its instances and outputs count against, unless each instance stands alone.
    fn account(&self) -> Option<&MemoryAccount>;

    /// The most bytes that one of its instances has had.
    fn peak_memory(&self) -> u64;

    /// Waits a fraction of a millisecond for another thread's call to end.
    fn pause(&self) -> Result<()> {
        Ok(())
    }

    /// Starts an instance as a sampler.
    fn planner(&self, config: &str, ends: &[u64], windows: &[Window]) -> Result<Box<dyn Planner>>;

    /// The error for a result that its interface rules out.
    fn breach(&self, cause: String) -> Error {
        Error::plugin(self.name(), Fault::Contract(text::shortened(&cause)))
    }
}

/// The statistics of one field, under way.
pub trait Accumulator: Send {
    /// Takes in a block of frames. A 0 in `mask` leaves that element out.
    fn update(&mut self, block: TensorView<'_>, mask: Option<&[u8]>) -> Result<()>;
    /// Removes what this pass has taken in so far, and returns it as bytes.
    fn take_partial(&mut self) -> Result<Vec<u8>>;
    /// Takes in another accumulator's partial result.
    fn merge(&mut self, partial: &[u8]) -> Result<()>;
    /// Ends a pass. Returns the result, or `None` to have the same frames sent again.
    fn end_pass(&mut self) -> Result<Option<Summary>>;
}

/// Named tensors on their way into a component.
pub type Inputs<'a> = [(&'a str, TensorView<'a>)];

/// The files that a step is given, by their keys in its configuration.
pub type Files = BTreeMap<String, Arc<[u8]>>;

/// How a field's samples are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// They have one shape.
    Dense,
    /// They differ on their first axis. Outside a component they are padded with zeros to the
    /// field's shape, and the field `NAME_lengths` has their lengths.
    Ragged,
    /// Each is a text.
    Text,
}

/// The fields that are not dense, by name.
pub type Layouts = BTreeMap<String, Layout>;

/// A field as a transform sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    /// Its name, type and shape.
    pub field: FieldSchema,
    /// Its layout.
    pub layout: Layout,
}

/// What a transform is described and created with.
#[derive(Clone, Copy)]
pub struct Arguments<'a> {
    /// Its configuration, as JSON.
    pub config: &'a str,
    /// The fields that reach it, in name order.
    pub fields: &'a [Port],
    /// Its files. Only a packed transform has any.
    pub files: &'a Files,
}

/// A transform that is ready to run.
pub enum Transformer {
    /// One of the interface `transform`.
    Named(Box<dyn NamedTransformer>),
    /// One of the interface `packed-transform`.
    Packed(Box<dyn PackedTransformer>),
    /// One of the interface `device-transform`.
    OnDevice(Box<dyn DeviceTransformer>),
}

/// One field's values in a call of a [`PackedTransformer`].
pub struct Cells<'a> {
    /// The elements of each row in turn.
    pub data: Cow<'a, [u8]>,
    /// Each row's length, unless the field is dense.
    pub lengths: Option<Vec<u64>>,
}

/// Which of a transform's functions is called.
#[derive(Clone, Copy)]
pub enum Direction<'a> {
    /// `forward`, with a key for each sample if the transform is random.
    Forward(&'a [u64]),
    /// `inverse`.
    Inverse,
}

/// A transform whose calls carry values without their names.
pub trait PackedTransformer: Send {
    /// Maps `rows` samples, or frames of the one field at the place `only` among its reads.
    fn call(
        &mut self,
        direction: Direction<'_>,
        rows: u32,
        only: Option<u32>,
        given: &[Cells<'_>],
    ) -> Result<Vec<Cells<'static>>>;
}

/// A transform whose calls carry each tensor's name, type and shape.
pub trait NamedTransformer: Send {
    /// Maps the fields that it reads to those that it writes.
    fn forward(&mut self, inputs: &Inputs<'_>, keys: &[u64]) -> Result<Vec<(String, Tensor)>>;
    /// Undoes `forward`.
    fn inverse(&mut self, inputs: &Inputs<'_>) -> Result<Vec<(String, Tensor)>>;
}

/// A transform whose fields stay on the device. It reaches them through `buffers` alone.
pub trait DeviceTransformer: Send {
    /// Maps the fields that it reads to those that it writes.
    fn forward(
        &mut self,
        buffers: Arc<dyn Buffers>,
        columns: &[DeviceColumn],
        keys: &[u64],
    ) -> Result<Vec<DeviceColumn>>;

    /// Undoes `forward`.
    fn inverse(
        &mut self,
        buffers: Arc<dyn Buffers>,
        columns: &[DeviceColumn],
    ) -> Result<Vec<DeviceColumn>>;
}

/// One of the [`Buffers`] of a call.
pub type BufferId = usize;

/// A field on its way to or from a [`DeviceTransformer`].
#[derive(Clone, Debug)]
pub struct DeviceColumn {
    /// The field's name.
    pub name: String,
    /// The element type.
    pub dtype: DType,
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The elements.
    pub buffer: BufferId,
}

/// The `device` capability, for one call. An [`Error::Usage`] is the component's fault.
pub trait Buffers: Send + Sync {
    /// Allocates zeros.
    fn allocate(&self, bytes: u64) -> Result<BufferId>;
    /// A buffer's size in bytes.
    fn size(&self, buffer: BufferId) -> Result<u64>;
    /// Overwrites a buffer's bytes from `offset` on.
    fn write(&self, target: BufferId, offset: u64, bytes: &[u8]) -> Result<()>;
    /// Copies between two buffers.
    fn copy(&self, source: BufferId, target: BufferId, ranges: &[ByteRange]) -> Result<()>;
    /// The component has dropped its handle.
    fn release(&self, buffer: BufferId);
}

/// A sampler that is ready to plan.
pub trait Planner: Send {
    /// Describes an epoch.
    fn outline(&mut self) -> Result<Outline>;
    /// Plans `count` of this rank's samples in an epoch, from position `first` on.
    fn plan_epoch(&mut self, epoch: u64, first: u64, count: u32) -> Result<Plan>;
    /// Plans the samples at these indexes among all windows, unshuffled.
    fn plan_samples(&mut self, indexes: &[u64]) -> Result<Plan>;
}

/// How much of the data a transform must see at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// One frame of one field.
    Frame,
    /// One sample.
    Sample,
    /// A whole batch.
    Batch,
}

/// What a transform does to a batch.
#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    /// How much of the data the transform must see at once.
    pub scope: Scope,
    /// Whether it needs random keys.
    pub random: bool,
    /// Whether it has an inverse.
    pub invertible: bool,
    /// The fields that it is given.
    pub reads: Vec<String>,
    /// The fields that it returns.
    pub writes: Vec<FieldSchema>,
    /// Those of them that are not dense.
    pub layouts: Layouts,
    /// The fields that leave the batch after it.
    pub drops: Vec<String>,
    /// The statistics that it needs.
    pub statistics: Vec<Request>,
}

/// A transform's request for a field's statistics.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// The field's name.
    pub field: String,
    /// The accumulator's configuration.
    pub config: String,
}

impl Request {
    /// The levels of the quantiles that it asks for.
    pub(crate) fn quantiles(&self) -> Vec<f64> {
        let config: serde_json::Value = serde_json::from_str(&self.config).unwrap_or_default();
        config["quantiles"].as_array().into_iter().flatten().filter_map(|it| it.as_f64()).collect()
    }
}

/// The frames that one field contributes to a sample.
#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    /// The field's name.
    pub field: String,
    /// Where each step lies, in frames from the anchor.
    pub offsets: Vec<i64>,
}

/// What every epoch looks like.
#[derive(Clone, Debug, PartialEq)]
pub struct Outline {
    /// The episodes in use, ascending.
    pub episodes: Vec<u64>,
    /// How many of those episodes are too short to give a window.
    pub short_episodes: u64,
    /// How many windows there are, over all ranks.
    pub windows: u64,
    /// How many samples this rank gets in one epoch.
    pub samples: u64,
    /// Whether batches have padding, and so a `<field>_is_pad` for each field.
    pub padded: bool,
}
