//! h5py's LZF filter.

use hdf5_reader::error::Error;
use hdf5_reader::messages::filter_pipeline::FilterDescription;

pub(super) const FILTER: u16 = 32000;

pub(super) fn filter(
    filter: &FilterDescription,
    stored: &[u8],
    _: usize,
) -> Result<Vec<u8>, Error> {
    // h5py notes a chunk's size, and a checksum may follow the chunk.
    let noted = filter.client_data.get(2).filter(|&&size| size > 0);
    let most = noted.map_or(usize::MAX, |&size| (size as usize).saturating_add(4));
    expand(stored, most).ok_or_else(|| Error::InvalidData("an LZF chunk is damaged".into()))
}

fn expand(mut stored: &[u8], most: usize) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    while let Some(&control) = stored.split_off_first() {
        let (kind, low) = (usize::from(control >> 5), usize::from(control & 31));
        if kind == 0 {
            out.extend_from_slice(stored.split_off(..low + 1)?);
        } else {
            let more = if kind == 7 { usize::from(*stored.split_off_first()?) } else { 0 };
            let distance = (low << 8) + usize::from(*stored.split_off_first()?) + 1;
            let (start, end) = (out.len().checked_sub(distance)?, out.len() + kind + more + 2);
            // A match may run into its own output, which then repeats.
            while out.len() < end {
                out.extend_from_within(start..out.len().min(start + end - out.len()));
            }
        }
        if out.len() > most {
            return None;
        }
    }
    Some(out)
}
