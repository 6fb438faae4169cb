//! One file of the cache: a checksum for each of some blocks of an object, and then those blocks.
//!
//! A block that was never written, or only in part by a killed process, fails its checksum and is
//! fetched again. Locks only keep two processes from fetching the same bytes.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;

use tensormill_core::Observer;
use twox_hash::XxHash3_128;

use crate::http::Failure;
use crate::service::Object;

pub const BLOCK_BYTES: u64 = 16 << 10;
pub const SEGMENT_BLOCKS: u64 = 256;

pub struct Segment {
    path: PathBuf,
    seed: u64,
    /// Its blocks, as the whole object numbers them.
    pub blocks: Range<u64>,
}

/// Holds some blocks for one fetch, until it is dropped.
pub struct Lock(#[allow(dead_code)] Option<File>);

fn read_at(mut file: &File, offset: u64, into: &mut [u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    // What lies beyond the file's end is not written yet.
    let read = io::copy(&mut file.take(into.len() as u64), &mut &mut *into)?;
    into[read as usize..].fill(0);
    Ok(())
}

impl Segment {
    pub fn new(path: PathBuf, object: &Object, number: u64) -> Self {
        let first = number * SEGMENT_BLOCKS;
        let blocks = first..object.size.div_ceil(BLOCK_BYTES).min(first + SEGMENT_BLOCKS);
        Self { path, seed: object.id as u64, blocks }
    }

    fn checksum(&self, block: u64, bytes: &[u8]) -> [u8; 8] {
        (XxHash3_128::oneshot_with_seed(self.seed ^ block, bytes) as u64 | 1).to_le_bytes()
    }

    /// Where a block's checksum lies in the file, and where its bytes do.
    fn offsets(&self, block: u64) -> [u64; 2] {
        let (place, count) = (block - self.blocks.start, self.blocks.end - self.blocks.start);
        [place * 8, count * 8 + place * BLOCK_BYTES]
    }

    fn checksums(&self, file: Option<&File>, blocks: &Range<u64>) -> Vec<[u8; 8]> {
        let mut sums = vec![[0; 8]; (blocks.end - blocks.start) as usize];
        let _ =
            file.map(|file| read_at(file, self.offsets(blocks.start)[0], sums.as_flattened_mut()));
        sums
    }

    /// Reads blocks into `buffer`. Returns those from the first to the last that it lacks.
    pub fn read(&self, blocks: Range<u64>, buffer: &mut [u8]) -> Option<Range<u64>> {
        let file = File::open(&self.path).ok();
        let sums = self.checksums(file.as_ref(), &blocks);
        let _ = file.map(|file| read_at(&file, self.offsets(blocks.start)[1], buffer));
        let all = blocks.zip(buffer.chunks(BLOCK_BYTES as usize)).zip(sums);
        let mut lacking = all
            .filter(|((block, bytes), sum)| *sum == [0; 8] || *sum != self.checksum(*block, bytes));
        let ((first, _), _) = lacking.next()?;
        Some(first..lacking.last().map_or(first, |((last, _), _)| last) + 1)
    }

    /// Those of some blocks that were never written.
    pub fn unwritten(&self, blocks: Range<u64>) -> Vec<u64> {
        let sums = self.checksums(File::open(&self.path).ok().as_ref(), &blocks);
        blocks.zip(sums).filter(|(_, sum)| *sum == [0; 8]).map(|(block, _)| block).collect()
    }

    fn open(&self) -> io::Result<File> {
        File::options().write(true).create(true).truncate(false).open(&self.path)
    }

    pub fn write(&self, first: u64, bytes: &[u8]) -> io::Result<()> {
        let blocks = (first..).zip(bytes.chunks(BLOCK_BYTES as usize));
        let sums = Vec::from_iter(blocks.map(|(block, bytes)| self.checksum(block, bytes)));
        let (mut file, [of_sums, of_bytes]) = (self.open()?, self.offsets(first));
        [(of_bytes, bytes), (of_sums, sums.as_flattened())].into_iter().try_for_each(
            |(offset, bytes)| {
                file.seek(SeekFrom::Start(offset))?;
                file.write_all(bytes)
            },
        )
    }

    /// Waits until no other thread or process is fetching any of these blocks, with which it may
    /// fetch `more_bytes`.
    pub fn lock(
        &self,
        blocks: Range<u64>,
        more_bytes: u64,
        observer: &dyn Observer,
    ) -> Result<Lock, Failure> {
        let file = self.open().ok();
        file.iter().try_for_each(|file| lock(file, blocks.clone(), more_bytes, observer))?;
        Ok(Lock(file))
    }
}

/// Locks a range until this handle is closed. It goes without where there are no such locks, and if
/// the holder takes too long for `bytes`, as a suspended job does.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
pub fn lock(
    file: &File,
    range: Range<u64>,
    bytes: u64,
    observer: &dyn Observer,
) -> Result<(), Failure> {
    use std::os::fd::AsRawFd;
    const PATIENCE_SECONDS: u64 = 10;
    const SLOWEST_BYTES_PER_SECOND: u64 = 10_000_000;
    let (began, seconds) =
        (std::time::Instant::now(), PATIENCE_SECONDS + bytes / SLOWEST_BYTES_PER_SECOND);
    // SAFETY: all zeros is a valid request.
    let mut request: libc::flock = unsafe { std::mem::zeroed() };
    (request.l_type, request.l_start, request.l_len) =
        (libc::F_WRLCK as _, range.start as _, (range.end - range.start) as _);
    // SAFETY: the descriptor is open, and the request outlives the call.
    while unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &request) } != 0
        && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock
        && began.elapsed().as_secs() < seconds
    {
        tensormill_process::go_on(observer)?;
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub fn lock(_: &File, _: Range<u64>, _: u64, _: &dyn Observer) -> Result<(), Failure> {
    Ok(())
}
