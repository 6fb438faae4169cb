//! A place in a deflate stream that can be copied, so that later reads can resume from it.

use std::ops::Range;

use anyhow::{Result, ensure};
use miniz_oxide::inflate::stream::{InflateState, inflate};
use miniz_oxide::{DataFormat, MZError, MZFlush};

use super::File;

#[derive(Clone)]
pub(super) struct Inflater {
    state: Box<InflateState>,
    /// The part of the file that is still to be inflated.
    unread: Range<u64>,
    position: u64,
}

impl Inflater {
    /// Starts on the stream in this range of a file.
    pub fn new(stream: Range<u64>) -> Self {
        Self { state: InflateState::new_boxed(DataFormat::Raw), unread: stream, position: 0 }
    }

    /// How many bytes have come out.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Fills `into` with the next bytes.
    pub fn read(&mut self, file: &File, mut into: &mut [u8]) -> Result<()> {
        let (mut input, mut used) = (Vec::new(), 0);
        while !into.is_empty() {
            if used == input.len() {
                // What is left over is read again next time, so small reads take small bites.
                let bite = (into.len() as u64 / 4).clamp(1 << 12, 1 << 16);
                input =
                    file.read(self.unread.start, bite.min(self.unread.end - self.unread.start))?;
                used = 0;
            }
            let step = inflate(&mut self.state, &input[used..], into, MZFlush::None);
            ensure!(
                step.status != Err(MZError::Data),
                "the zip member's deflate stream is damaged"
            );
            ensure!(step.bytes_consumed + step.bytes_written > 0, "the zip member is truncated");
            used += step.bytes_consumed;
            self.unread.start += step.bytes_consumed as u64;
            self.position += step.bytes_written as u64;
            into = &mut into[step.bytes_written..];
        }
        Ok(())
    }
}
