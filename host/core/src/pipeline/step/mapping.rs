//! Applying a step to tensors: by frames or by samples, and in blocks where they are large.

use super::call::Call;
use super::setup::Signature;
use super::{Step, Tensors};
use crate::component::{Cells, Direction, Layout, Port, Scope};
use crate::{Charge, Error, Result, Tensor, try_with_capacity};

/// Where its scope allows, a transform gets about this much in one call, which stays in the cache.
const BLOCK_BYTES: usize = 1 << 17;
/// Putting the blocks' results in place costs a copy, which only pays beyond this.
const MOST_BYTES_AT_ONCE: usize = 1 << 19;

impl Step {
    /// Applies the step to a batch. A random step needs a key for each sample. A text is a tensor
    /// as from [`Tensor::from_texts`].
    ///
    /// A frame step maps whichever of its fields are there. Any other needs all that it reads.
    pub fn forward(&self, tensors: &mut Tensors, keys: &[u64]) -> Result<()> {
        self.forward_charging(tensors, keys, &mut Vec::new())
    }

    /// Like [`forward`](Self::forward). What the batch has grown by counts against the memory limit
    /// for as long as `charges` is kept.
    pub(crate) fn forward_charging(
        &self,
        tensors: &mut Tensors,
        keys: &[u64],
        charges: &mut Vec<Charge>,
    ) -> Result<()> {
        self.map(tensors, Direction::Forward(keys), charges)?;
        if !self.description.drops.is_empty() {
            tensors.retain(|name, _| !self.description.drops.contains(name));
        }
        Ok(())
    }

    /// Undoes the step, which must be invertible.
    pub fn inverse(&self, tensors: &mut Tensors) -> Result<()> {
        self.map(tensors, Direction::Inverse, &mut Vec::new())?;
        tensors.retain(|name, _| !self.replaces(name) || self.description.reads.contains(name));
        Ok(())
    }

    /// Applies a frame step to one field.
    pub(in crate::pipeline) fn forward_frames(
        &self,
        name: &str,
        mut frames: Tensor,
    ) -> Result<Tensor> {
        self.map_frames(name, &mut frames, Direction::Forward(&[]), &mut Vec::new())
            .map(|()| frames)
    }

    fn map(
        &self,
        tensors: &mut Tensors,
        way: Direction<'_>,
        charges: &mut Vec<Charge>,
    ) -> Result<()> {
        if self.description.is_per_frame() {
            return tensors
                .iter_mut()
                .try_for_each(|(name, it)| self.map_frames(name, it, way, charges));
        }
        let signature = &self.by_samples[matches!(way, Direction::Inverse) as usize];
        if signature.given.is_empty() {
            return Ok(());
        }
        self.map_samples(tensors, Call { signature, only: None, direction: way }, charges)
    }

    /// Maps a field with any leading axes, unless the step leaves that field alone.
    fn map_frames(
        &self,
        name: &str,
        tensor: &mut Tensor,
        direction: Direction<'_>,
        charges: &mut Vec<Charge>,
    ) -> Result<()> {
        let Some(at) = self.description.reads.iter().position(|read| read == name) else {
            return Ok(());
        };
        let signature = &self.by_frames[matches!(direction, Direction::Inverse) as usize][at];
        let (from, to) = (&signature.given[0], &signature.returned[0].field);
        let leading = tensor.shape().strip_suffix(&from.field.shape[..]);
        let Some(leading) = leading.filter(|_| tensor.dtype() == from.field.dtype) else {
            let is_inverse = matches!(direction, Direction::Inverse);
            let mut whole = self.by_samples[usize::from(is_inverse)].given.iter();
            return Err(self.misfit(whole.find(|it| it.field.name == name).unwrap_or(from), tensor));
        };
        let (rows, shape) = (leading.iter().product(), [leading, &to.shape].concat());
        let call = Call { signature, only: Some(at as u32), direction };
        self.charge_growth(signature, rows, charges)?;
        let bytes = match self.block_rows(signature, rows) {
            Some(block) => self.call_in_blocks(call, rows, block, &mut [tensor])?.pop().flatten(),
            None => {
                let given = [Cells { data: tensor.bytes().into(), lengths: None }];
                self.call(call, rows, &given)?.pop().map(|cells| cells.data.into_owned())
            }
        };
        if let Some(bytes) = bytes {
            *tensor = Tensor::from_bytes(to.dtype, shape, bytes)?;
        }
        Ok(())
    }

    /// Maps a batch, or one sample that has no batch axis.
    fn map_samples(
        &self,
        tensors: &mut Tensors,
        call: Call<'_>,
        charges: &mut Vec<Charge>,
    ) -> Result<()> {
        let Signature { given: ports, returned } = call.signature;
        let (mut given, mut leading) = (Vec::with_capacity(ports.len()), None);
        for port in ports {
            let (plugin, name) = (self.component.name(), &port.field.name);
            let absent = || Error::usage(format!("step '{plugin}' needs field '{name}' too"));
            let tensor = tensors.get(name).ok_or_else(absent)?;
            let own = port.samples_in(tensor).filter(|own| own == leading.get_or_insert(*own));
            let rows = own.ok_or_else(|| self.misfit(port, tensor))?.unwrap_or(1);
            let unfit = |why| Error::usage(format!("field '{name}': {why}"));
            given.push(port.pack(tensor, rows, tensors).map_err(unfit)?);
        }
        let (samples, rows) = (leading.flatten(), leading.flatten().unwrap_or(1));
        self.charge_growth(call.signature, rows, charges)?;
        let Some(block) = self.block_rows(call.signature, rows) else {
            for (port, cells) in returned.iter().zip(self.call(call, rows, &given)?) {
                if port.layout == Layout::Text {
                    self.charge(port.shape_for(&cells, samples).iter().product(), charges)?;
                }
                port.unpack(cells, samples, tensors)?;
            }
            return Ok(());
        };
        let place = |name: &String| ports.iter().position(|port| port.field.name == *name);
        let mut given =
            Vec::from_iter(tensors.iter_mut().filter_map(|(name, it)| Some((place(name)?, it))));
        given.sort_by_key(|(place, _)| *place);
        let mut given = Vec::from_iter(given.into_iter().map(|(_, tensor)| tensor));
        for (port, bytes) in
            returned.iter().zip(self.call_in_blocks(call, rows, block, &mut given)?)
        {
            if let Some(bytes) = bytes {
                port.unpack(Cells { data: bytes.into(), lengths: None }, samples, tensors)?;
            }
        }
        Ok(())
    }

    fn misfit(&self, Port { field, layout }: &Port, tensor: &Tensor) -> Error {
        let (plugin, name) = (self.component.name(), &field.name);
        let (dtype, shape) = (tensor.dtype(), tensor.shape());
        let wanted = if *layout == Layout::Text { "one text".into() } else { field.to_string() };
        Error::usage(format!(
            "field '{name}' is {dtype} {shape:?}, but step '{plugin}' takes {wanted} for each sample"
        ))
    }

    /// Charges what a call's results take beyond the fields that they replace.
    fn charge_growth(&self, it: &Signature, rows: usize, charges: &mut Vec<Charge>) -> Result<()> {
        if self.component.account().is_none() {
            return Ok(());
        }
        let replaced = it.given.iter().filter(|port| self.replaces(&port.field.name));
        let growth = row_bytes(&it.returned).saturating_sub(row_bytes(replaced));
        self.charge(growth.saturating_mul(rows), charges)
    }

    fn charge(&self, bytes: usize, charges: &mut Vec<Charge>) -> Result<()> {
        let Some(account) = self.component.account().filter(|_| bytes > 0) else { return Ok(()) };
        let mut charge = account.open();
        charge.add(bytes as u64).map_err(|fault| Error::plugin(self.component.name(), fault))?;
        charges.push(charge);
        Ok(())
    }

    /// The rows of a block, if the call is to be cut into blocks.
    fn block_rows(&self, Signature { given, returned }: &Signature, rows: usize) -> Option<usize> {
        if rows <= 1 || self.description.scope == Scope::Batch {
            return None;
        }
        let bytes = row_bytes(given).max(row_bytes(returned));
        let is_dense = || given.iter().chain(returned).all(|port| port.layout == Layout::Dense);
        let is_large = bytes.saturating_mul(rows) > MOST_BYTES_AT_ONCE;
        (is_large && is_dense()).then(|| (BLOCK_BYTES / bytes).max(1))
    }

    /// Returns each result's bytes, unless they have taken the place of a given field's, which they
    /// do where they have its name, type and shape.
    fn call_in_blocks(
        &self,
        call: Call<'_>,
        rows: usize,
        block_rows: usize,
        given: &mut [&mut Tensor],
    ) -> Result<Vec<Option<Vec<u8>>>> {
        let Signature { given: ports, returned } = call.signature;
        let places =
            Vec::from_iter(returned.iter().map(|it| ports.iter().position(|own| own == it)));
        let joined = returned.iter().zip(&places).map(|(port, place)| {
            let bytes = port.field.sample_bytes().saturating_mul(rows);
            place.is_none().then(|| try_with_capacity(bytes)).transpose()
        });
        let mut joined = joined.collect::<Result<Vec<Option<Vec<u8>>>>>()?;
        for start in (0..rows).step_by(block_rows) {
            let block = start..rows.min(start + block_rows);
            let span = |port: &Port| {
                block.start * port.field.sample_bytes()..block.end * port.field.sample_bytes()
            };
            let cells = Vec::from_iter(ports.iter().zip(&*given).map(|(port, tensor)| Cells {
                data: tensor.bytes()[span(port)].into(),
                lengths: None,
            }));
            let direction = match call.direction {
                Direction::Forward(keys) => {
                    Direction::Forward(keys.get(block.clone()).unwrap_or(&[]))
                }
                Direction::Inverse => Direction::Inverse,
            };
            let results = self.call(Call { direction, ..call }, block.len(), &cells)?;
            for ((place, joined), result) in places.iter().zip(&mut joined).zip(results) {
                match (*place, joined) {
                    (Some(at), _) => {
                        given[at].bytes_mut()[span(&ports[at])].copy_from_slice(&result.data)
                    }
                    (None, joined) => {
                        joined.get_or_insert_default().extend_from_slice(&result.data)
                    }
                }
            }
        }
        Ok(joined)
    }
}

fn row_bytes<'a>(ports: impl IntoIterator<Item = &'a Port>) -> usize {
    ports.into_iter().map(|port| port.field.sample_bytes()).fold(0, usize::saturating_add)
}
