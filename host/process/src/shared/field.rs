//! A resident field that one process loads, and that all map.

use std::fs::{File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use memmap2::Mmap;
use tensormill_core::sharing::{SharedBytes, SharedField};
use tensormill_core::{Error, Observer, Result, Tensor};

use super::add_seal;
use crate::{POLL_INTERVAL, fork, go_on};

/// A field's memory. It is whole once it has been sealed against writing.
pub struct FieldFile(pub(super) File);

/// The file stays open, so that later processes find it.
struct Mapped(Mmap, #[allow(dead_code)] File);

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn failed(error: io::Error) -> Error {
    Error::Memory(format!("cannot keep a field in shared memory: {error}"))
}

#[allow(unsafe_code)]
impl FieldFile {
    fn is_whole(&self) -> bool {
        // SAFETY: the descriptor is open, and the call takes no pointer.
        let seals = unsafe { libc::fcntl(self.0.as_raw_fd(), libc::F_GET_SEALS) };
        seals > 0 && seals & libc::F_SEAL_WRITE != 0
    }

    fn fill(&self, pieces: &mut dyn Iterator<Item = Result<Tensor>>) -> Result<()> {
        let mut offset = 0;
        for piece in pieces {
            let piece = piece?;
            self.0.write_all_at(piece.bytes(), offset).map_err(failed)?;
            offset += piece.bytes().len() as u64;
        }
        add_seal(&self.0, libc::F_SEAL_WRITE).map_err(failed)
    }
}

impl SharedField for FieldFile {
    fn load(
        self: Box<Self>,
        pieces: &mut dyn Iterator<Item = Result<Tensor>>,
        observer: &dyn Observer,
    ) -> Result<SharedBytes> {
        // If the process that is loading fails or dies, the next one starts over.
        while !self.is_whole() {
            match self.0.try_lock() {
                Ok(()) => {
                    let filled = if self.is_whole() { Ok(()) } else { self.fill(pieces) };
                    filled.and(self.0.unlock().map_err(failed))?;
                }
                Err(TryLockError::WouldBlock) => {
                    go_on(observer)?;
                    fork::idle(|| std::thread::sleep(POLL_INTERVAL));
                }
                Err(TryLockError::Error(error)) => return Err(failed(error)),
            }
        }
        // SAFETY: the file is sealed against writing and shrinking, so its bytes cannot change.
        #[allow(unsafe_code)]
        let map = unsafe { memmap2::MmapOptions::new().map_copy_read_only(&self.0) };
        Ok(Box::new(Mapped(map.map_err(failed)?, self.0)))
    }
}
