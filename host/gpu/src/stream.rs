//! Commands on their way to the device, and bytes on their way to and from it.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use tensormill_core::{Result, try_with_capacity};
use wgpu::{Buffer, BufferUsages, CommandEncoder, MapMode};

use crate::link::{Link, lost};

/// The submissions that may be under way before the host waits.
const MOST_SUBMISSIONS: usize = 8;
/// The commands that may be recorded before they are submitted.
const MOST_COMMANDS: usize = 256;

/// Records commands until it is flushed, so that a batch is usually one submission.
///
/// Uploads go through a ring of buffers, since `Queue::write_buffer` allocates one for each call.
pub struct Stream {
    pub link: Link,
    pub uploaded_bytes: u64,
    pub downloaded_bytes: u64,
    encoder: Option<CommandEncoder>,
    commands: usize,
    /// The staging buffers. The first is being filled, and has `staged` bytes in it.
    ring: VecDeque<(Buffer, Mapping)>,
    staged: usize,
    readback: Buffer,
}

/// Whether a buffer could be mapped, once that is known.
struct Mapping(Arc<OnceLock<bool>>);

impl Mapping {
    fn start(buffer: &Buffer, mode: MapMode) -> Self {
        let outcome = Arc::new(OnceLock::new());
        let mapping = Self(outcome.clone());
        buffer.map_async(mode, .., move |result| _ = outcome.set(result.is_ok()));
        mapping
    }

    fn wait(&self, link: &Link) -> Result<()> {
        link.wait(|_| self.0.get().is_some())?;
        if self.0.get() == Some(&true) { Ok(()) } else { Err(lost()) }
    }
}

impl Stream {
    pub fn new(link: Link) -> Result<Self> {
        let staging = |_| {
            let usage = BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC;
            Ok((link.buffer(link.chunk as u64, usage)?, Mapping(Arc::new(true.into()))))
        };
        Ok(Self {
            ring: (0..MOST_SUBMISSIONS).map(staging).collect::<Result<_>>()?,
            readback: link
                .buffer(link.chunk as u64, BufferUsages::MAP_READ | BufferUsages::COPY_DST)?,
            link,
            uploaded_bytes: 0,
            downloaded_bytes: 0,
            encoder: None,
            commands: 0,
            staged: 0,
        })
    }

    /// Where to record one command.
    pub fn encoder(&mut self) -> Result<&mut CommandEncoder> {
        if self.commands >= MOST_COMMANDS {
            self.flush()?;
        }
        Ok(self.encoder_as_it_is())
    }

    fn encoder_as_it_is(&mut self) -> &mut CommandEncoder {
        self.commands += 1;
        let device = &self.link.device;
        self.encoder.get_or_insert_with(|| device.create_command_encoder(&Default::default()))
    }

    /// Writes bytes at the start of a word, and zeros up to the end of their last word.
    pub fn upload(&mut self, target: &Buffer, offset: u64, bytes: &[u8]) -> Result<()> {
        let size = self.link.chunk;
        for (offset, chunk) in (offset..).step_by(size).zip(bytes.chunks(size)) {
            let (words, reserved) =
                (chunk.len().next_multiple_of(4), chunk.len().next_multiple_of(8));
            if self.staged + reserved > size || self.commands >= MOST_COMMANDS {
                self.flush()?;
            }
            let (staging, start) = (self.staging()?, self.staged as u64);
            let view = staging.get_mapped_range_mut(start..start + words as u64);
            let mut view = view.map_err(|_| lost())?;
            view.slice(..chunk.len()).copy_from_slice(chunk);
            view.slice(chunk.len()..).fill(0);
            self.encoder_as_it_is().copy_buffer_to_buffer(
                &staging,
                start,
                target,
                offset,
                words as u64,
            );
            self.staged += reserved;
            self.uploaded_bytes += words as u64;
        }
        Ok(())
    }

    /// Reads a buffer's first bytes, after all that has been recorded.
    pub fn download(&mut self, source: &Buffer, len: usize) -> Result<Vec<u8>> {
        let (mut bytes, readback) = (try_with_capacity(len)?, self.readback.clone());
        while bytes.len() < len {
            let count = self.link.chunk.min(len - bytes.len());
            let words = count.next_multiple_of(4) as u64;
            self.encoder()?.copy_buffer_to_buffer(source, bytes.len() as u64, &readback, 0, words);
            self.flush()?;
            Mapping::start(&readback, MapMode::Read).wait(&self.link)?;
            bytes.extend_from_slice(
                &readback.get_mapped_range(..words).map_err(|_| lost())?[..count],
            );
            readback.unmap();
            self.downloaded_bytes += words;
        }
        Ok(bytes)
    }

    /// Submits what has been recorded.
    pub fn flush(&mut self) -> Result<()> {
        let Some(encoder) = self.encoder.take() else { return Ok(()) };
        let staging = self.staging()?;
        staging.unmap();
        self.link.queue.submit([encoder.finish()]);
        self.ring[0].1 = Mapping::start(&staging, MapMode::Write);
        self.ring.rotate_left(1);
        (self.staged, self.commands) = (0, 0);
        Ok(())
    }

    fn staging(&self) -> Result<Buffer> {
        let (buffer, mapping) = &self.ring[0];
        mapping.wait(&self.link).map(|()| buffer.clone())
    }
}
