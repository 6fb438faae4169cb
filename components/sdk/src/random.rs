//! Repeatable randomness.

use std::convert::Infallible;

use rand_distr::{Distribution, StandardNormal};

/// The SplitMix64 generator. Its sequences are part of the compatibility promise.
///
/// It works with the `rand` crate's distributions too.
#[derive(Clone, Debug)]
pub struct Rng(u64);

impl Rng {
    /// A generator for this key.
    pub fn new(key: u64) -> Self {
        Self(key)
    }

    /// An unrelated generator for each `stream`.
    #[inline]
    pub fn fork(&self, stream: u64) -> Self {
        Self(Self(self.clone().next_u64() ^ stream).next_u64())
    }

    /// 64 random bits.
    #[inline]
    pub fn next_u64(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^ (bits >> 31)
    }

    /// A number from 0 up to, but not including, `bound`.
    pub fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.next_u64()) * u128::from(bound)) >> 64) as u64
    }

    /// A number from 0 up to, but not including, 1.
    #[inline]
    pub fn uniform(&mut self) -> f64 {
        (self.next_u64() >> 11) as i64 as f64 / (1u64 << 53) as f64
    }

    /// A draw from the standard normal distribution.
    #[inline]
    pub fn normal(&mut self) -> f64 {
        StandardNormal.sample(self)
    }
}

impl rand::TryRng for Rng {
    type Error = Infallible;

    #[inline]
    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok((self.next_u64() >> 32) as u32)
    }

    #[inline]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.next_u64())
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        for part in bytes.chunks_mut(8) {
            part.copy_from_slice(&self.next_u64().to_le_bytes()[..part.len()]);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_published_splitmix64_sequence() {
        let mut rng = Rng::new(1_234_567);
        assert_eq!(rng.next_u64(), 6_457_827_717_110_365_317);
        assert_eq!(rng.next_u64(), 3_203_168_211_198_807_973);
    }

    #[test]
    fn normal_draws_have_the_right_spread_and_tails() {
        let mut rng = Rng::new(0);
        let draws: Vec<f64> = (0..100_000).map(|_| rng.normal()).collect();
        let mean_of = |f: fn(f64) -> f64| draws.iter().map(|&x| f(x)).sum::<f64>() / 1e5;
        assert!(mean_of(|x| x).abs() < 0.01);
        assert!((mean_of(|x| x * x) - 1.0).abs() < 0.02);
        assert!((mean_of(|x| f64::from(x.abs() > 1.96)) - 0.05).abs() < 0.003);
    }
}
