//! One call of a step's component, with its results checked against its description.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Step;
use super::setup::Signature;
use crate::component::{
    Arguments, Cells, DeviceColumn, DeviceTransformer, Direction, Port, Transformer,
};
use crate::pipeline::loan::Loan;
use crate::{Cpu, DType, Device, Error, FieldSchema, Interface, Result, Tensor, TensorView};

/// What stays the same over the blocks of a call.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub signature: &'a Signature,
    /// For a call on one field's frames, that field's place among the reads.
    pub only: Option<u32>,
    pub direction: Direction<'a>,
}

impl Step {
    fn with_instance<T>(&self, work: impl FnOnce(&mut Transformer) -> Result<T>) -> Result<T> {
        let (config, fields, files) = (&self.setup.config, &self.ports, &self.setup.files);
        let create =
            || self.component.transformer(Arguments { config, fields, files }, &self.statistics);
        self.instances.with(&*self.component, create, work)
    }

    /// Returns checked cells for the signature's fields, in their order.
    pub(super) fn call(
        &self,
        Call { signature, only, direction }: Call<'_>,
        rows: usize,
        given: &[Cells<'_>],
    ) -> Result<Vec<Cells<'static>>> {
        let named = || {
            signature.given.iter().zip(given).map(|(Port { field, .. }, cells)| {
                let (dtype, shape) = (field.dtype, field.batch_shape(rows));
                (field.name.as_str(), TensorView { dtype, shape, bytes: &cells.data })
            })
        };
        let cells = |tensor: Tensor| Cells { data: tensor.into_bytes().into(), lengths: None };
        let expected = &signature.returned;
        self.with_instance(|instance| match instance {
            Transformer::Packed(instance) => {
                let count =
                    u32::try_from(rows).map_err(|_| Error::usage("there are too many rows"))?;
                let returned = instance.call(direction, count, only, given)?;
                self.check_cells(&returned, expected, rows).map(|()| returned)
            }
            Transformer::Named(instance) => {
                let returned = match direction {
                    Direction::Forward(keys) => instance.forward(&Vec::from_iter(named()), keys)?,
                    Direction::Inverse => instance.inverse(&Vec::from_iter(named()))?,
                };
                let returned = self.declared(returned, expected, rows, |(name, it)| {
                    (name, it.dtype(), it.shape())
                })?;
                Ok(returned.into_iter().map(|(_, tensor)| cells(tensor)).collect())
            }
            Transformer::OnDevice(instance) => {
                let loan = Arc::new(Loan::new(Cpu));
                let lend = |(name, view): (&str, TensorView<'_>)| {
                    Ok(self.lend(&loan, name, view.dtype, view.shape.clone(), view.to_tensor()?))
                };
                let lent = named().map(lend).collect::<Result<Vec<_>>>()?;
                let returned = call_on(&mut **instance, &loan, &lent, direction)?;
                let returned = self.take_results(&Cpu, &loan, returned, expected, rows)?;
                Ok(returned.into_iter().map(cells).collect())
            }
        })
    }

    fn check_cells(&self, returned: &[Cells<'_>], expected: &[Port], rows: usize) -> Result<()> {
        let (count, declared) = (returned.len(), expected.len());
        if count != declared {
            return Err(self
                .component
                .breach(format!("it returned {count} fields, not {declared}")));
        }
        expected.iter().zip(returned).try_for_each(|(port, cells)| {
            let breach =
                |why| self.component.breach(format!("in field '{}', {why}", port.field.name));
            port.check(cells, rows).map_err(breach)
        })
    }

    /// Whether its fields can stay on the device.
    pub(in crate::pipeline) fn works_on_device(&self) -> bool {
        self.component.step_interface() == Interface::DeviceTransform
    }

    /// Applies a step that [works on the device](Self::works_on_device) to a whole batch there.
    pub(in crate::pipeline) fn forward_on<'a, D: Device>(
        &'a self,
        device: &D,
        tensors: &mut BTreeMap<&'a str, D::Tensor>,
        samples: usize,
        keys: &[u64],
    ) -> Result<()> {
        let loan = Arc::new(Loan::new(device.clone()));
        let read =
            self.inputs().iter().filter(|field| self.description.reads.contains(&field.name));
        let lent = Vec::from_iter(read.clone().filter_map(|field| {
            let tensor = tensors.remove(field.name.as_str())?;
            Some(self.lend(&loan, &field.name, field.dtype, field.batch_shape(samples), tensor))
        }));
        tensors.retain(|name, _| !self.replaces(name));
        if lent.is_empty() {
            return Ok(());
        }
        let writes = &self.description.writes;
        let results = self.with_instance(|instance| {
            let Transformer::OnDevice(instance) = instance else {
                return Err(Error::usage("the step does not work on the device"));
            };
            let returned = call_on(&mut **instance, &loan, &lent, Direction::Forward(keys))?;
            self.take_results(device, &loan, returned, &self.by_samples[0].returned, samples)
        })?;
        tensors.extend(writes.iter().map(|field| field.name.as_str()).zip(results));
        for (field, column) in read.zip(lent).filter(|(field, _)| !self.replaces(&field.name)) {
            tensors.insert(&field.name, loan.take_back(column.buffer)?);
        }
        Ok(())
    }

    fn lend<D: Device>(
        &self,
        loan: &Loan<D>,
        name: &str,
        dtype: DType,
        shape: Vec<usize>,
        tensor: D::Tensor,
    ) -> DeviceColumn {
        let bytes = dtype.size() * shape.iter().product::<usize>();
        let buffer = loan.lend(tensor, bytes, self.replaces(name));
        DeviceColumn { name: name.into(), dtype, shape, buffer }
    }

    fn take_results<D: Device>(
        &self,
        device: &D,
        loan: &Loan<D>,
        returned: Vec<DeviceColumn>,
        expected: &[Port],
        rows: usize,
    ) -> Result<Vec<D::Tensor>> {
        let returned =
            self.declared(returned, expected, rows, |it| (&it.name, it.dtype, &it.shape))?;
        let result = |DeviceColumn { name, dtype, shape, buffer }| {
            let tensor = loan.take_result(buffer).and_then(|it| device.cast(it, dtype, shape));
            tensor.map_err(|error| match error {
                Error::Usage(cause) => self.component.breach(format!("in field '{name}', {cause}")),
                other => other,
            })
        };
        returned.into_iter().map(result).collect()
    }

    /// Puts results in the expected order, if they are the expected ones and no others.
    fn declared<T>(
        &self,
        mut returned: Vec<T>,
        expected: &[Port],
        rows: usize,
        facts: impl Fn(&T) -> (&String, DType, &[usize]),
    ) -> Result<Vec<T>> {
        let breach = |cause| Err(self.component.breach(cause));
        for (place, Port { field, .. }) in expected.iter().enumerate() {
            let (FieldSchema { name, dtype, .. }, shape) = (field, &field.batch_shape(rows)[..]);
            let Some(at) = (place..returned.len()).find(|&at| facts(&returned[at]).0 == name)
            else {
                return breach(format!("it did not return field '{name}'"));
            };
            returned.swap(place, at);
            let (_, own_dtype, own_shape) = facts(&returned[place]);
            if (own_dtype, own_shape) != (*dtype, shape) {
                return breach(format!(
                    "it returned field '{name}' as {own_dtype} {own_shape:?}, not {dtype} {shape:?}"
                ));
            }
        }
        match returned.get(expected.len()).map(facts) {
            Some((name, ..)) => breach(format!("it returned field '{name}' without declaring it")),
            None => Ok(returned),
        }
    }
}

fn call_on<D: Device>(
    instance: &mut dyn DeviceTransformer,
    loan: &Arc<Loan<D>>,
    lent: &[DeviceColumn],
    direction: Direction<'_>,
) -> Result<Vec<DeviceColumn>> {
    match direction {
        Direction::Forward(keys) => instance.forward(loan.clone(), lent, keys),
        Direction::Inverse => instance.inverse(loan.clone(), lent),
    }
}
