//! The `device` capability: a guest's handles, and its quota.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use tensormill_core::component::{BufferId, Buffers, DeviceColumn};
use tensormill_core::{ByteRange, DeviceQuota, Error, Fault, Limit, Limits, OverQuota, Result};
use wasmtime::component::Resource;

use crate::Plugin;
use crate::bindings::device::{self as wit, Buffer};
use crate::bindings::device_transform::{ColumnParam, ColumnResult};
use crate::convert::{lift, lift_dtype, lower_dtype};

/// One instance's access to the device. It is closed except during a transform's call.
pub struct Grant {
    plugin: Plugin,
    limits: Limits,
    buffers: Option<Arc<dyn Buffers>>,
    /// The handles of this call. Their numbers go on from call to call, so a stale one is not here.
    handles: HashMap<u32, BufferId>,
    last_handle: u32,
    quota: DeviceQuota,
}

impl Grant {
    pub fn new(plugin: Plugin, limits: Limits) -> Self {
        let (handles, quota) = Default::default();
        Self { plugin, limits, buffers: None, handles, last_handle: 0, quota }
    }

    /// Starts a call, and makes its arguments.
    pub fn open<'a>(
        &mut self,
        buffers: Arc<dyn Buffers>,
        lent: &'a [DeviceColumn],
        shapes: &'a [Vec<u64>],
    ) -> Vec<ColumnParam<'a>> {
        (self.buffers, self.quota) = (Some(buffers), DeviceQuota::new(self.limits.device));
        let columns = lent.iter().zip(shapes).map(|(column, shape)| ColumnParam {
            name: &column.name,
            dtype: lower_dtype(column.dtype),
            shape,
            data: self.handle_for(column.buffer),
        });
        columns.collect()
    }

    /// Ends a call, and reads its result.
    pub fn close(&mut self, returned: Result<Vec<ColumnResult>>) -> Result<Vec<DeviceColumn>> {
        let column = |ColumnResult { name, dtype, shape, data }| {
            let (dtype, shape) = (lift_dtype(dtype), lift::shape(shape));
            Ok(DeviceColumn { name, dtype, shape, buffer: self.find(&data)? })
        };
        let columns = returned.and_then(|columns| columns.into_iter().map(column).collect());
        self.buffers = None;
        self.handles.clear();
        columns
    }

    fn handle_for(&mut self, buffer: BufferId) -> Resource<Buffer> {
        self.last_handle = self.last_handle.wrapping_add(1);
        self.handles.insert(self.last_handle, buffer);
        Resource::new_own(self.last_handle)
    }

    fn find(&self, handle: &Resource<Buffer>) -> Result<BufferId> {
        let stale = || self.breach("it used a buffer from an earlier call".into());
        self.handles.get(&handle.rep()).copied().ok_or_else(stale)
    }

    fn breach(&self, cause: String) -> Error {
        self.plugin.fault(Fault::Contract(cause))
    }

    /// Charges a request to the quota, and carries it out.
    async fn serve<T>(
        &mut self,
        bytes: u64,
        request: impl FnOnce(&dyn Buffers) -> Result<T>,
    ) -> Result<T> {
        // Fuel does not count the host's work, so the caller must get to look at the clock.
        yield_once().await;
        let closed = || self.breach("it used the device outside `forward` and `inverse`".into());
        let buffers = self.buffers.as_deref().ok_or_else(closed)?;
        let over = |OverQuota| self.plugin.fault(self.limits.exceeded(Limit::Device));
        self.quota.charge(bytes).map_err(over)?;
        request(buffers).map_err(|error| match error {
            Error::Usage(cause) => self.breach(cause),
            other => other,
        })
    }
}

async fn yield_once() {
    let mut has_yielded = false;
    poll_fn(|_| match std::mem::replace(&mut has_yielded, true) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    })
    .await
}

impl wit::Host for Grant {}

impl wit::HostBuffer for Grant {
    async fn new(&mut self, size: u64) -> wasmtime::Result<Resource<Buffer>> {
        let buffer = self.serve(size, |buffers| buffers.allocate(size)).await?;
        Ok(self.handle_for(buffer))
    }

    async fn size(&mut self, buffer: Resource<Buffer>) -> wasmtime::Result<u64> {
        let buffer = self.find(&buffer)?;
        Ok(self.serve(0, |buffers| buffers.size(buffer)).await?)
    }

    async fn write(
        &mut self,
        target: Resource<Buffer>,
        offset: u64,
        data: Vec<u8>,
    ) -> wasmtime::Result<()> {
        let target = self.find(&target)?;
        Ok(self.serve(data.len() as u64, |buffers| buffers.write(target, offset, &data)).await?)
    }

    async fn copy_from(
        &mut self,
        target: Resource<Buffer>,
        source: Resource<Buffer>,
        ranges: Vec<wit::Range>,
    ) -> wasmtime::Result<()> {
        let (source, target) = (self.find(&source)?, self.find(&target)?);
        let range = |wit::Range { source, target, length }| ByteRange { source, target, length };
        let ranges = Vec::from_iter(ranges.into_iter().map(range));
        let bytes = DeviceQuota::cost_of_copy(&ranges);
        Ok(self.serve(bytes, |buffers| buffers.copy(source, target, &ranges)).await?)
    }

    async fn drop(&mut self, handle: Resource<Buffer>) -> wasmtime::Result<()> {
        if let (Some(buffer), Some(buffers)) = (self.handles.remove(&handle.rep()), &self.buffers) {
            buffers.release(buffer);
        }
        Ok(())
    }
}
