//! Finding the range that a number lies in, faster than a binary search.

/// Ranges that follow each other from 0 on.
pub struct Locator {
    ends: Vec<u64>,
    /// For each bucket of numbers, the range of the first.
    buckets: Vec<u32>,
    bucket_bits: u32,
}

impl Locator {
    /// `ends` are exclusive and rising.
    pub fn new(ends: Vec<u64>) -> Self {
        // With many buckets to a range, few of them straddle two.
        let wanted_buckets = (ends.len() as u64 * 8).clamp(1, 1 << 21);
        let bucket_bits = (ends.last().unwrap_or(&0) / wanted_buckets).max(1).ilog2();
        let mut buckets = Vec::new();
        for (range, end) in (0..).zip(&ends) {
            buckets.resize(end.div_ceil(1 << bucket_bits) as usize, range);
        }
        Self { ends, buckets, bucket_bits }
    }

    /// Where the last range ends.
    pub fn end(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Maps each number, with the index of its range.
    #[inline(never)]
    pub fn map<T>(&self, numbers: &[u64], map: impl Fn(u64, usize) -> T) -> Vec<T> {
        let (ends, buckets, bits) = (&self.ends[..], &self.buckets[..], self.bucket_bits);
        let locate = |&number: &u64| {
            let mut range = buckets[(number >> bits) as usize] as usize;
            while ends[range] <= number {
                range += 1;
            }
            map(number, range)
        };
        numbers.iter().map(locate).collect()
    }
}
