//! The buffers that one call of a device transform can reach.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::component::{BufferId, Buffers};
use crate::{ByteRange, Device, Error, Result};

/// What a component has been lent, or has made, in one call. It can name nothing else.
pub struct Loan<D: Device> {
    device: D,
    /// The buffers by id. No id is used twice.
    slots: Mutex<Vec<Option<Slot<D::Tensor>>>>,
}

struct Slot<T> {
    tensor: T,
    bytes: usize,
    /// False if the batch still needs the tensor unchanged.
    is_writable: bool,
}

impl<D: Device> Loan<D> {
    pub fn new(device: D) -> Self {
        Self { device, slots: Mutex::default() }
    }

    pub fn lend(&self, tensor: D::Tensor, bytes: usize, is_writable: bool) -> BufferId {
        let mut slots = self.slots();
        slots.push(Some(Slot { tensor, bytes, is_writable }));
        slots.len() - 1
    }

    /// Takes a buffer that the component has returned.
    pub fn take_result(&self, id: BufferId) -> Result<D::Tensor> {
        find(&mut self.slots(), id)?.writable()?;
        self.take_back(id)
    }

    pub fn take_back(&self, id: BufferId) -> Result<D::Tensor> {
        let slot = self.slots().get_mut(id).and_then(Option::take);
        slot.map(|slot| slot.tensor).ok_or_else(gone)
    }

    fn slots(&self) -> MutexGuard<'_, Vec<Option<Slot<D::Tensor>>>> {
        self.slots.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Slot<T> {
    fn writable(&mut self) -> Result<&mut T> {
        let refusal = "a field that it neither writes nor drops can only be copied from";
        self.is_writable.then_some(&mut self.tensor).ok_or_else(|| Error::usage(refusal))
    }
}

fn find<T>(slots: &mut [Option<Slot<T>>], id: BufferId) -> Result<&mut Slot<T>> {
    slots.get_mut(id).and_then(Option::as_mut).ok_or_else(gone)
}

fn gone() -> Error {
    Error::usage("there is no such buffer")
}

impl<D: Device> Buffers for Loan<D> {
    fn allocate(&self, bytes: u64) -> Result<BufferId> {
        let bytes = bytes.try_into().unwrap_or(usize::MAX);
        Ok(self.lend(self.device.zeros(bytes)?, bytes, true))
    }

    fn size(&self, buffer: BufferId) -> Result<u64> {
        Ok(find(&mut self.slots(), buffer)?.bytes as u64)
    }

    fn write(&self, target: BufferId, offset: u64, bytes: &[u8]) -> Result<()> {
        self.device.write(find(&mut self.slots(), target)?.writable()?, offset, bytes)
    }

    fn copy(&self, source: BufferId, target: BufferId, ranges: &[ByteRange]) -> Result<()> {
        if source == target {
            return Err(Error::usage("a buffer cannot be copied into itself"));
        }
        let mut slots = self.slots();
        let Ok([Some(source), Some(target)]) = slots.get_disjoint_mut([source, target]) else {
            return Err(gone());
        };
        self.device.copy(&source.tensor, target.writable()?, ranges)
    }

    fn release(&self, buffer: BufferId) {
        if let Some(slot) = self.slots().get_mut(buffer) {
            slot.take_if(|slot| slot.is_writable);
        }
    }
}
