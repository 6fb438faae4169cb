//! The component in the `kv-merge` role, with its inputs and plans checked.

mod bindings;
mod copy;
mod instance;
mod meta;
pub mod plan;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use self::instance::MergerInstance;
use crate::{Cell, CheckedPlan, Column, FieldType, Keys, Padding, Scalar, check_name};
use tensormill_core::{Device, Error, Fault, Result, TensorView, byte_len, text};
use tensormill_sandbox::{Interface, Plugin};

use tensormill_sandbox::Sandbox;

/// Splits columns into cells and merges cells into columns, by a component's plans. It stores nothing.
///
/// Clones and threads share its instances. One that fails is replaced, so the merger stays usable.
#[derive(Clone)]
pub struct Merger(Arc<Inner>);

struct Inner {
    plugin: Plugin,
    host: Sandbox,
    idle: Mutex<Vec<MergerInstance>>,
}

impl Merger {
    /// The host's `kv-merge` component. It is compiled when first needed.
    pub fn new(host: &Sandbox) -> Result<Self> {
        let plugin = host.playing(Interface::KvMerge)?;
        Ok(Self(Arc::new(Inner { plugin, host: host.clone(), idle: <_>::default() })))
    }

    /// `<index>@<field>` for each cell: fields sorted, and samples in the order given.
    pub fn keys(&self, fields: &[&str], indexes: &[u64]) -> Result<Keys> {
        fields.iter().try_for_each(|name| check_name("field", name))?;
        let (text, offsets) = self.call(|it| it.keys(fields, indexes))?;
        Keys::checked(text, offsets, fields, indexes).map_err(|cause| self.breach(cause))
    }

    /// Cuts a column into its samples' cells. `name` is for messages.
    pub fn split(&self, name: &str, column: Column<TensorView<'_>>) -> Result<Vec<Cell>> {
        let field_type = own_type(name, &column)?;
        let (values, offsets) = match column {
            Column::Cells(cells) => return Ok(cells),
            Column::Dense(values) | Column::Padded { values, .. } => (values, Vec::new()),
            Column::Ragged { values, offsets, .. } => (values, offsets),
        };
        let plan = self.call(|it| it.split(name, &field_type, &values.shape, &offsets))?;
        let lengths = match field_type.ragged_axis() {
            Some(_) => offsets.windows(2).map(|pair| pair[1].wrapping_sub(pair[0])).collect(),
            None => vec![1; values.shape[0]],
        };
        let plan = plan.check(&field_type, &lengths, None).map_err(|cause| self.breach(cause))?;
        plan.split(values.bytes).map_err(|error| in_field(name, error))
    }

    /// Merges cells into the column that their type calls for, in host memory.
    pub fn merge(
        &self,
        name: &str,
        field_type: &FieldType,
        cells: &[Cell],
        padding: Option<&Padding>,
    ) -> Result<Column> {
        self.execute(name, field_type, cells, padding, |plan, fill| plan.merge(cells, fill))
    }

    /// Like [`merge`](Self::merge), on any device. A list of cells stays in host memory.
    pub fn merge_on<D: Device>(
        &self,
        device: &D,
        name: &str,
        field_type: &FieldType,
        cells: &[Cell],
        padding: Option<&Padding>,
    ) -> Result<Column<D::Tensor>> {
        let merge = |plan: CheckedPlan<'_>, fill| plan.merge_on(device, cells, fill);
        self.execute(name, field_type, cells, padding, merge)
    }

    fn execute<T>(
        &self,
        name: &str,
        field_type: &FieldType,
        cells: &[Cell],
        padding: Option<&Padding>,
        merge: impl FnOnce(CheckedPlan<'_>, Scalar) -> Result<Column<T>>,
    ) -> Result<Column<T>> {
        if *field_type == FieldType::Any && padding.is_none() {
            return Ok(Column::Cells(cells.into()));
        }
        field_type.check()?;
        let lengths = lengths(name, field_type, cells, |at| format!("cell {at}"))?;
        let plan = self.call(|it| it.merge(name, field_type, &lengths, padding))?;
        let plan = plan.check(field_type, &lengths, padding).map_err(|cause| self.breach(cause))?;
        let fill = padding.map_or(Scalar::Int(0), |padding| padding.value);
        merge(plan, fill).map_err(|error| in_field(name, error))
    }

    pub(crate) fn host(&self) -> &Sandbox {
        &self.0.host
    }

    fn call<T>(&self, call: impl FnOnce(&mut MergerInstance) -> Result<T>) -> Result<T> {
        let idle = self.idle().pop();
        let new = || MergerInstance::new(&self.0.plugin, &self.0.host.policy);
        let mut instance = idle.map_or_else(new, Ok)?;
        call(&mut instance).inspect(|_| self.idle().push(instance))
    }

    fn breach(&self, cause: String) -> Error {
        Error::plugin(self.0.plugin.name(), Fault::Contract(text::shortened(&cause)))
    }

    fn idle(&self) -> MutexGuard<'_, Vec<MergerInstance>> {
        self.0.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The type that a column's form stands for. Its lengths have no say in that.
pub(crate) fn own_type(name: &str, column: &Column<TensorView<'_>>) -> Result<FieldType> {
    let field_type = match column {
        Column::Cells(cells) => Ok(FieldType::of_list(cells)),
        Column::Padded { .. } => {
            Err(Error::usage("a store takes ragged cells without their padding"))
        }
        Column::Dense(values) | Column::Ragged { values, .. }
            if byte_len(values.dtype, &values.shape) != Some(values.bytes.len()) =>
        {
            let TensorView { dtype, shape, bytes } = values;
            Err(Error::usage(format!("{} bytes do not make {dtype} {shape:?}", bytes.len())))
        }
        Column::Dense(values) => match values.shape.split_first() {
            Some((_, cell)) => Ok(FieldType::dense(values.dtype, cell)),
            None => Err(Error::usage("it has no axis for the samples")),
        },
        Column::Ragged { values, axis, .. } => {
            FieldType::ragged(values.dtype, &values.shape, *axis)
        }
    };
    field_type.and_then(|it| it.check().map(|()| it)).map_err(|error| in_field(name, error))
}

/// Each cell's length, if all are of this type. `call` names the one at a position.
pub(crate) fn lengths(
    name: &str,
    field_type: &FieldType,
    cells: &[Cell],
    call: impl Fn(usize) -> String,
) -> Result<Vec<u64>> {
    let length = |(at, cell)| {
        let unfit = || format!("field '{name}' is {field_type}, but {} is {cell:?}", call(at));
        field_type.length_of(cell).ok_or_else(|| Error::usage(unfit()))
    };
    cells.iter().enumerate().map(length).collect()
}

fn in_field(name: &str, error: Error) -> Error {
    let named = |cause| format!("field '{name}': {cause}");
    match error {
        Error::Usage(cause) => Error::Usage(named(cause)),
        Error::Memory(cause) => Error::Memory(named(cause)),
        other => other,
    }
}
