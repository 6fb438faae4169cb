//! The order of an epoch. For a given seed it is part of the compatibility promise.

use tensormill_sdk::Rng;

/// Up to here an order is a table of 4 bytes per window, which is the faster kind.
const MOST_IN_TABLE: u64 = 1 << 24;

/// A permutation of the window ids.
pub enum Order {
    Sequential,
    Table(Vec<u32>),
    Keyed(Feistel),
}

impl Order {
    /// An order of `len` windows, shuffled if there is a generator.
    pub fn new(len: u64, rng: Option<Rng>) -> Self {
        match rng {
            None => Self::Sequential,
            Some(rng) if len <= MOST_IN_TABLE => Self::Table(shuffled(len as usize, rng)),
            Some(rng) => Self::Keyed(Feistel::new(len, rng)),
        }
    }

    /// The ids at `count` positions, from `first` on and `stride` apart.
    pub fn ids(&self, first: u64, stride: u64, count: usize) -> Vec<u64> {
        let positions = (0..count).map(|index| first + index as u64 * stride);
        match self {
            Self::Sequential => positions.collect(),
            Self::Table(table) if stride == 1 => {
                table[first as usize..][..count].iter().map(|&id| id.into()).collect()
            }
            Self::Table(table) => positions.map(|at| table[at as usize].into()).collect(),
            Self::Keyed(feistel) => positions.map(|at| feistel.permute(at)).collect(),
        }
    }
}

/// The inside-out form of Fisher and Yates's shuffle.
fn shuffled(len: usize, mut rng: Rng) -> Vec<u32> {
    let mut ids = vec![0; len];
    for id in 0..len {
        // 40 random bits times a 24-bit bound fit the widest product that WebAssembly has.
        let place = (((rng.next_u64() >> 24) * (id as u64 + 1)) >> 40) as usize;
        ids[id] = ids[place];
        ids[place] = id as u32;
    }
    ids
}

/// A keyed permutation of `0..len` that needs no table.
pub struct Feistel {
    len: u64,
    low_bits: u32,
    high_bits: u32,
    keys: [[u64; 2]; 3],
}

impl Feistel {
    fn new(len: u64, mut rng: Rng) -> Self {
        let bits = (len - 1).ilog2() + 1;
        let keys = [(); 3].map(|()| [rng.next_u64(), rng.next_u64()]);
        Self { len, low_bits: bits / 2, high_bits: bits - bits / 2, keys }
    }

    /// Permutes the next power of two, and again for as long as that lands beyond `len`.
    fn permute(&self, mut index: u64) -> u64 {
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

    #[test]
    fn the_keyed_order_is_a_permutation() {
        for len in [4, 5, 1000, 1024, 1025, 70_001] {
            let mut ids = Order::Keyed(Feistel::new(len, Rng::new(len))).ids(0, 1, len as usize);
            ids.sort_unstable();
            assert!(ids.into_iter().eq(0..len));
        }
    }

    #[test]
    fn a_table_is_kept_up_to_its_limit_only() {
        let order = |len| Order::new(len, Some(Rng::new(0)));
        assert!(matches!(order(1 << 24), Order::Table(_)));
        assert!(matches!(order((1 << 24) + 1), Order::Keyed(_)));
    }

    #[test]
    fn every_order_of_four_is_equally_likely() {
        let mut seen = std::collections::BTreeMap::new();
        for epoch in 0..24_000 {
            *seen.entry(shuffled(4, Rng::new(0).fork(epoch))).or_insert(0.0) += 1.0;
        }
        let chi_square: f64 = seen.values().map(|n: &f64| (n - 1000.0).powi(2) / 1000.0).sum();
        // The 99.9th percentile for 23 degrees of freedom.
        assert!(seen.len() == 24 && chi_square < 49.7, "{chi_square}");
    }

    #[test]
    fn neighbours_in_the_keyed_order_come_from_everywhere() {
        let len = 3_000_000_000;
        let mut tenths = [0.0f64; 10];
        for id in Order::new(len, Some(Rng::new(1))).ids(0, 1, 10_000) {
            tenths[(id * 10 / len) as usize] += 1.0;
        }
        let chi_square: f64 = tenths.iter().map(|n| (n - 1000.0).powi(2) / 1000.0).sum();
        // The 99.9th percentile for 9 degrees of freedom.
        assert!(chi_square < 27.9, "{chi_square}");
    }
}
