//! The draws of [`Rng::normal`], four at a time.
//!
//! That is a ziggurat: 99 draws in 100 take one random number and one comparison. The sandbox counts
//! fuel at each turn of a loop, so those draws are made here without any loop or branch.

use std::array::from_fn;
use std::convert::Infallible;

use rand_distr::{Distribution, StandardNormal};
use tensormill_sdk::Rng;
use wide::f64x2;

const LAYERS: usize = 256;
/// The bits of 2.0, under which 52 random ones make a number from 2 up to 4.
const TWO: u64 = 0x4000_0000_0000_0000;

/// Each layer's half width, and that of the next.
pub struct Normals([f64x2; LAYERS]);

/// Gives one number, and then the largest for ever.
struct Probe(u64);

impl Default for Normals {
    /// `rand_distr` keeps its table to itself, so each width is read off a draw at 1/1024 of it.
    fn default() -> Self {
        let fraction = (3.0 + 1.0 / 1024.0f64).to_bits() << 12;
        let draw = |layer| -> f64 { StandardNormal.sample(&mut Probe(fraction | layer as u64)) };
        let width = |layer| if layer < LAYERS { draw(layer) * 1024.0 } else { 0.0 };
        Self(from_fn(|layer| [width(layer), width(layer + 1)].into()))
    }
}

impl Normals {
    #[inline(always)]
    pub fn four(&self, rng: &mut Rng) -> [f64x2; 2] {
        let mut ahead = rng.clone();
        let [(first, inside), (second, more_inside)] = [self.two(&mut ahead), self.two(&mut ahead)];
        let mut draws = [first, second];
        if !(inside & more_inside).all() {
            let [a, b, c, d];
            ([a, b, c, d], ahead) = one_by_one(rng.clone());
            draws = [[a, b].into(), [c, d].into()];
        }
        *rng = ahead;
        draws
    }

    /// Two draws, and whether each stands. The sandbox checks each access to memory, so a layer's
    /// width and the next one's are read as one.
    #[inline(always)]
    fn two(&self, rng: &mut Rng) -> (f64x2, f64x2) {
        let bits = [rng.next_u64(), rng.next_u64()];
        let [own, next] = f64x2::transpose(bits.map(|bits| self.0[bits as usize % LAYERS]));
        let draws = (f64x2::from(bits.map(|bits| f64::from_bits(TWO | bits >> 12))) - 3.0) * own;
        (draws, draws.abs().simd_lt(next))
    }
}

#[cold]
#[inline(never)]
fn one_by_one(mut rng: Rng) -> ([f64; 4], Rng) {
    (from_fn(|_| rng.normal()), rng)
}

impl rand::TryRng for Probe {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.try_next_u64().map(|bits| bits as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(std::mem::replace(&mut self.0, u64::MAX))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        rand::rand_core::utils::fill_bytes_via_next_word(bytes, || self.try_next_u64())
    }
}

#[test]
fn the_draws_are_the_librarys() {
    let (normals, mut rng, mut plain) = (Normals::default(), Rng::new(3), Rng::new(3));
    for _ in 0..500_000 {
        assert_eq!(
            normals.four(&mut rng).map(f64x2::to_array),
            from_fn(|_| from_fn(|_| plain.normal()))
        );
    }
}
