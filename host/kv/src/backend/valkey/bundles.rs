//! Groups of cells, each a hash that may lie on any node. Only one put ever writes to a bundle.

use std::collections::BTreeMap;

use crate::Cell;

/// A server searches a small hash from its start, so more cells would slow every read.
const MOST_CELLS: usize = 128;
/// Small enough that one batch spreads over a cluster's nodes.
const FULL_BYTES: usize = 256 << 10;

pub type Bundle<'a> = &'a [(&'a str, Cell)];

pub fn pack<'a>(mut rest: &'a [(&'a str, Cell)]) -> Vec<Bundle<'a>> {
    let mut bundles = Vec::new();
    while !rest.is_empty() {
        let mut bytes = 0;
        let fitting = rest.iter().take(MOST_CELLS).take_while(|(_, cell)| {
            let has_room = bytes < FULL_BYTES;
            bytes += cell.stored().len();
            has_room
        });
        let cells;
        (cells, rest) = rest.split_at(fitting.count());
        bundles.push(cells);
    }
    bundles
}

/// Sorts items by the bundle that they are paired with.
pub fn group<B: Ord, T>(pairs: impl IntoIterator<Item = (T, B)>) -> Vec<(B, Vec<T>)> {
    let mut groups = BTreeMap::<B, Vec<T>>::new();
    pairs.into_iter().for_each(|(item, bundle)| groups.entry(bundle).or_default().push(item));
    groups.into_iter().collect()
}
