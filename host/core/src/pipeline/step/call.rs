//! One call of a step's component, with its results checked against its description.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Direction, Expected, Step};
use crate::component::{Component, DeviceColumn, DeviceTransformer, Inputs, Transformer};
use crate::pipeline::loan::Loan;
use crate::pipeline::pool::Pool;
use crate::{Cpu, DType, Device, Error, FieldSchema, Result, Summary, Tensor};

/// The instances that no thread is using.
pub enum Idle {
    /// Instances of a transform whose fields are copied into the guest and out again.
    InGuest(Pool<Box<dyn Transformer>>),
    /// Instances of a device transform, which get only handles.
    OnDevice(Pool<Box<dyn DeviceTransformer>>),
}

impl Idle {
    pub fn new(
        component: &dyn Component,
        config: &str,
        inputs: &[FieldSchema],
        statistics: &[Summary],
    ) -> Result<Self> {
        Ok(match component.works_on_device() {
            false => Self::InGuest(Pool::new(component.transformer(config, inputs, statistics)?)),
            true => {
                Self::OnDevice(Pool::new(component.device_transformer(config, inputs, statistics)?))
            }
        })
    }
}

impl Step {
    /// Returns the expected tensors, in their order.
    pub(super) fn call(
        &self,
        inputs: &Inputs<'_>,
        expected: &[Expected<'_>],
        direction: Direction<'_>,
    ) -> Result<Vec<Tensor>> {
        let Self { component, config, statistics, .. } = self;
        let idle = match &self.idle {
            Idle::InGuest(idle) => idle,
            Idle::OnDevice(idle) => {
                let loan = Arc::new(Loan::new(Cpu));
                let lend = |(name, view): &(&str, crate::TensorView<'_>)| {
                    Ok(self.lend(&loan, name, view.dtype, view.shape.clone(), view.to_tensor()?))
                };
                let columns = inputs.iter().map(lend).collect::<Result<Vec<_>>>()?;
                return self.call_on(&Cpu, idle, &loan, &columns, expected, direction);
            }
        };
        let mut instance = idle.take(|| component.transformer(config, &self.inputs, statistics))?;
        let returned = match direction {
            Direction::Forward { keys } => instance.forward(inputs, keys)?,
            Direction::Inverse => instance.inverse(inputs)?,
        };
        let returned =
            self.declared(returned, expected, |(name, it)| (name, it.dtype(), it.shape()))?;
        idle.give_back(instance);
        Ok(returned.into_iter().map(|(_, tensor)| tensor).collect())
    }

    /// Whether its fields can stay on the device.
    pub(in crate::pipeline) fn works_on_device(&self) -> bool {
        matches!(self.idle, Idle::OnDevice(_))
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
        let read = self.inputs.iter().filter(|field| self.description.reads.contains(&field.name));
        let lent = Vec::from_iter(read.clone().filter_map(|field| {
            let tensor = tensors.remove(field.name.as_str())?;
            Some(self.lend(&loan, &field.name, field.dtype, field.batch_shape(samples), tensor))
        }));
        tensors.retain(|name, _| !self.replaces(name));
        let (Idle::OnDevice(idle), false) = (&self.idle, lent.is_empty()) else { return Ok(()) };

        let writes = &self.description.writes;
        let expected = Vec::from_iter(writes.iter().map(|it| (it, it.batch_shape(samples))));
        let results =
            self.call_on(device, idle, &loan, &lent, &expected, Direction::Forward { keys })?;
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

    fn call_on<D: Device>(
        &self,
        device: &D,
        idle: &Pool<Box<dyn DeviceTransformer>>,
        loan: &Arc<Loan<D>>,
        lent: &[DeviceColumn],
        expected: &[Expected<'_>],
        direction: Direction<'_>,
    ) -> Result<Vec<D::Tensor>> {
        let Self { component, config, inputs, statistics, .. } = self;
        let mut instance =
            idle.take(|| component.device_transformer(config, inputs, statistics))?;
        let returned = match direction {
            Direction::Forward { keys } => instance.forward(loan.clone(), lent, keys)?,
            Direction::Inverse => instance.inverse(loan.clone(), lent)?,
        };
        let returned = self.declared(returned, expected, |it| (&it.name, it.dtype, &it.shape))?;
        let result = |DeviceColumn { name, dtype, shape, buffer }| {
            let tensor = loan.take_result(buffer).and_then(|it| device.cast(it, dtype, shape));
            tensor.map_err(|error| match error {
                Error::Usage(cause) => component.breach(format!("in field '{name}', {cause}")),
                other => other,
            })
        };
        let results = returned.into_iter().map(result).collect::<Result<_>>()?;
        idle.give_back(instance);
        Ok(results)
    }

    /// Puts results in the expected order, if they are the expected ones and no others.
    fn declared<T>(
        &self,
        mut returned: Vec<T>,
        expected: &[Expected<'_>],
        facts: impl Fn(&T) -> (&String, DType, &[usize]),
    ) -> Result<Vec<T>> {
        let breach = |cause| Err(self.component.breach(cause));
        for (place, (FieldSchema { name, dtype, .. }, shape)) in expected.iter().enumerate() {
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
