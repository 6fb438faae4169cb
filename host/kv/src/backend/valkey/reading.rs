//! Reading a partition's cells from their bundles.

use std::ops::Range;
use std::sync::Arc;

use tensormill_core::{Error, Result, ask_for_huge_pages, try_with_capacity};
use tensormill_valkey::{Cmd, cmd};

use super::bundles::group;
use super::partition::Partition;
use crate::Cell;

/// A read starts again if a writer replaces one of its cells meanwhile.
const MOST_READS: usize = 1000;
/// The replies of one round trip. The server and the client then reuse buffers that are in cache.
const ROUND_BYTES: usize = 1 << 20;
/// The bundles of the first round trip, whose size is not known, and the most of any other.
const FIRST_ROUND: usize = 16;
const LONGEST_ROUND: usize = 256;
const LARGEST_BLOCK: usize = 128 << 20;
const SIZES: &str = "local sizes = {} \
    for at, key in ipairs(ARGV) do sizes[at] = redis.call('HSTRLEN', KEYS[1], key) end \
    return sizes";

/// What lies under a key.
#[derive(Clone)]
pub enum StoredCell {
    /// A cell, or what is wrong with it.
    Cell(Result<Cell, String>),
    Nothing,
    /// The cell is in the index, but not in its bundle.
    Lost,
}

/// Cells side by side. One block can have huge pages, and the replies' own memory serves the next
/// replies, which spares most page faults.
#[derive(Default)]
struct Block {
    bytes: Vec<u8>,
    /// Each cell's position among the keys, and its bytes.
    cells: Vec<(usize, Range<usize>)>,
}

impl Block {
    fn finish(self, found: &mut [StoredCell]) {
        let bytes = Arc::new(self.bytes);
        for (at, range) in self.cells {
            found[at] = StoredCell::Cell(Cell::within(&bytes, range));
        }
    }
}

/// Each bundle's id, and the positions of the keys that it has.
fn by_bundle(homes: &[Option<String>]) -> Vec<(&String, Vec<usize>)> {
    group(homes.iter().enumerate().filter_map(|(at, id)| Some((at, id.as_ref()?))))
}

fn with_keys(command: &mut Cmd, keys: &[&str], places: &[usize]) -> Cmd {
    std::mem::take(places.iter().fold(command, |command, &at| command.arg(keys[at])))
}

impl Partition<'_> {
    pub fn get(&self, keys: &[&str]) -> Result<Vec<StoredCell>> {
        let mut homes = self.look_up(keys)?;
        for _ in 0..MOST_READS {
            let found = self.read(keys, &homes)?;
            if !found.iter().any(|found| matches!(found, StoredCell::Lost)) {
                return Ok(found);
            }
            // Unless the index still says the same, a writer has only replaced or removed the cell.
            let earlier = std::mem::replace(&mut homes, self.look_up(keys)?);
            if earlier == homes {
                return Ok(found);
            }
        }
        let cause = "writers keep replacing these cells faster than they are read";
        Err(Error::file(self.server.name(), cause))
    }

    pub fn sizes(&self, keys: &[&str]) -> Result<Vec<usize>> {
        let (homes, mut sizes) = (self.look_up(keys)?, vec![0; keys.len()]);
        let bundles = by_bundle(&homes);
        let scripts = Vec::from_iter(bundles.iter().map(|(id, places)| {
            with_keys(cmd("EVAL").arg(SIZES).arg(1).arg(self.bundle_key(id)), keys, places)
        }));
        let replies: Vec<Vec<usize>> = self.server.ask_all(&scripts)?;
        let places = bundles.iter().flat_map(|(_, places)| places);
        places.zip(replies.into_iter().flatten()).for_each(|(&at, size)| sizes[at] = size);
        Ok(sizes)
    }

    fn read(&self, keys: &[&str], homes: &[Option<String>]) -> Result<Vec<StoredCell>> {
        let absent =
            |home: &Option<_>| home.as_ref().map_or(StoredCell::Nothing, |_| StoredCell::Lost);
        let (mut found, bundles) = (Vec::from_iter(homes.iter().map(absent)), by_bundle(homes));
        let (mut rest, mut length, mut block) = (&bundles[..], FIRST_ROUND, Block::default());
        while !rest.is_empty() {
            let round;
            (round, rest) = rest.split_at(length.min(rest.len()));
            let reads = Vec::from_iter(round.iter().map(|(id, places)| {
                with_keys(cmd("HMGET").arg(self.bundle_key(id)), keys, places)
            }));
            let replies: Vec<Vec<Option<Vec<u8>>>> = self.server.ask_all(&reads)?;
            let bytes = replies.iter().flatten().flatten().map(Vec::len).sum::<usize>();
            let per_bundle = bytes.div_ceil(round.len()).max(1);
            length = (ROUND_BYTES / per_bundle).clamp(1, LONGEST_ROUND.min(length * 4));

            if block.bytes.capacity() - block.bytes.len() < bytes {
                std::mem::take(&mut block).finish(&mut found);
                let to_come = per_bundle.saturating_mul(rest.len()).min(LARGEST_BLOCK);
                block.bytes = try_with_capacity(bytes + to_come)?;
                ask_for_huge_pages(&mut block.bytes);
            }
            let places = round.iter().flat_map(|(_, places)| places);
            for (&at, stored) in places.zip(replies.into_iter().flatten()) {
                let start = block.bytes.len();
                block.cells.extend(stored.as_ref().map(|it| (at, start..start + it.len())));
                block.bytes.extend_from_slice(&stored.unwrap_or_default());
            }
        }
        block.finish(&mut found);
        Ok(found)
    }
}
