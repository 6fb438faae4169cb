//! The order of an epoch. For a given seed it is part of the compatibility promise.

use tensormill_sdk::Rng;

use crate::pools::Pools;
use crate::windows::Windows;

/// Up to here an order is a table of 4 bytes per window, which is the faster kind.
const MOST_IN_TABLE: u64 = 1 << 24;

/// A permutation of the windows.
pub enum Order {
    Sequential,
    /// Their ids, shuffled.
    Table(Vec<u32>),
    /// A permutation of their indexes.
    Keyed(Feistel),
    /// One that keeps reads local.
    Pooled(Pools),
}

impl Order {
    /// An order of the windows, shuffled if there is a generator.
    pub fn new(windows: &Windows, rng: Option<Rng>) -> Self {
        let fits_table = windows.len() <= MOST_IN_TABLE && windows.id_bound() <= u32::MAX.into();
        match rng {
            None => Self::Sequential,
            Some(rng) if fits_table => Self::Table(shuffled(windows, rng)),
            Some(rng) => Self::Keyed(Feistel::new(windows.len(), rng)),
        }
    }

    /// The ids at `count` positions, from `first` on and `stride` apart.
    pub fn ids(&self, windows: &Windows, first: u64, stride: u64, count: usize) -> Vec<u64> {
        let positions = (0..count).map(|index| first + index as u64 * stride);
        match self {
            Self::Table(table) if stride == 1 => {
                table[first as usize..][..count].iter().map(|&id| id.into()).collect()
            }
            Self::Table(table) => positions.map(|at| table[at as usize].into()).collect(),
            Self::Sequential => windows.ids(&Vec::from_iter(positions)),
            Self::Pooled(pools) => {
                windows.ids(&Vec::from_iter(positions.map(|at| pools.index(at))))
            }
            Self::Keyed(feistel) => {
                windows.ids(&Vec::from_iter(positions.map(|at| feistel.permute(at))))
            }
        }
    }
}

/// The inside-out form of Fisher and Yates's shuffle.
#[inline(never)]
fn shuffled(windows: &Windows, mut rng: Rng) -> Vec<u32> {
    let (mut table, mut filled) = (vec![0; windows.len() as usize], 0);
    let mut insert = |id: u64| {
        // 40 random bits times a 24-bit bound fit the widest product that WebAssembly has.
        let place = (((rng.next_u64() >> 24) * (filled as u64 + 1)) >> 40) as usize;
        table[filled] = table[place];
        table[place] = id as u32;
        filled += 1;
    };
    for ids in windows.id_ranges() {
        // Four a turn, since the sandbox counts fuel at each turn of a loop.
        let fours = (ids.end - ids.start) / 4;
        (0..fours).for_each(|four| (0..4).for_each(|at| insert(ids.start + four * 4 + at)));
        (ids.start + fours * 4..ids.end).for_each(&mut insert);
    }
    table
}

/// A keyed permutation of `0..len` that needs no table.
pub struct Feistel {
    len: u64,
    low_bits: u32,
    high_bits: u32,
    keys: [[u64; 2]; 3],
}

impl Feistel {
    pub fn new(len: u64, mut rng: Rng) -> Self {
        let bits = (len - 1).max(3).ilog2() + 1;
        let keys = [(); 3].map(|()| [rng.next_u64(), rng.next_u64()]);
        Self { len, low_bits: bits / 2, high_bits: bits - bits / 2, keys }
    }

    /// Permutes the next power of two, and again for as long as that lands beyond `len`.
    pub fn permute(&self, mut index: u64) -> u64 {
        let scramble = |half: u64, key: u64, bits| Rng::new(half ^ key).next_u64() >> (64 - bits);
        loop {
            let (mut high, mut low) = (index >> self.low_bits, index & ((1 << self.low_bits) - 1));
            for [high_key, low_key] in self.keys {
                high ^= scramble(low, high_key, self.high_bits);
                low ^= scramble(high, low_key, self.low_bits);
            }
            index = high << self.low_bits | low;
            if index < self.len {
                return index;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::windows::Reach;

    fn windows(len: u64) -> Windows {
        Windows::new(&[len], Reach::default())
    }

    #[test]
    fn the_keyed_order_is_a_permutation() {
        for len in [1, 2, 5, 1000, 1024, 1025, 70_001] {
            let mut ids = Order::Keyed(Feistel::new(len, Rng::new(len))).ids(
                &windows(len),
                0,
                1,
                len as usize,
            );
            ids.sort_unstable();
            assert!(ids.into_iter().eq(0..len));
        }
    }

    #[test]
    fn a_table_is_kept_up_to_its_limit_only() {
        let order = |len| Order::new(&windows(len), Some(Rng::new(0)));
        assert!(matches!(order(1 << 24), Order::Table(_)));
        assert!(matches!(order((1 << 24) + 1), Order::Keyed(_)));
    }

    #[test]
    fn every_order_of_four_is_equally_likely() {
        let mut seen = std::collections::BTreeMap::new();
        for epoch in 0..24_000 {
            *seen.entry(shuffled(&windows(4), Rng::new(0).fork(epoch))).or_insert(0.0) += 1.0;
        }
        let chi_square: f64 = seen.values().map(|n: &f64| (n - 1000.0).powi(2) / 1000.0).sum();
        // The 99.9th percentile for 23 degrees of freedom.
        assert!(seen.len() == 24 && chi_square < 49.7, "{chi_square}");
    }

    #[test]
    fn neighbours_in_the_keyed_order_come_from_everywhere() {
        let len = 3_000_000_000;
        let mut tenths = [0.0f64; 10];
        for id in Order::new(&windows(len), Some(Rng::new(1))).ids(&windows(len), 0, 1, 10_000) {
            tenths[(id * 10 / len) as usize] += 1.0;
        }
        let chi_square: f64 = tenths.iter().map(|n| (n - 1000.0).powi(2) / 1000.0).sum();
        // The 99.9th percentile for 9 degrees of freedom.
        assert!(chi_square < 27.9, "{chi_square}");
    }
}
