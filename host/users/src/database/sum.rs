//! A sum of float32 values that never rounds.
//!
//! A running float sum would keep the rounding of every vector that ever passed through it, and a
//! single huge one would wipe out all the others' share for good.

const LIMBS: usize = 5;
/// The smallest float32 above 0.
const UNIT: f64 = f64::from_bits((1023 - 149) << 52);
const LIMB_BASE: f64 = (1u128 << 64) as f64;

/// A count of units in two's complement, low limb first. A float32 takes 277 of its 320 bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ExactSum([u64; LIMBS]);

impl ExactSum {
    pub const BYTES: usize = LIMBS * 8;

    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Self {
        Self(std::array::from_fn(|at| u64::from_le_bytes(bytes.as_chunks().0[at])))
    }

    pub fn to_bytes(self) -> [[u8; 8]; LIMBS] {
        self.0.map(u64::to_le_bytes)
    }

    /// The value must be finite.
    pub fn add(&mut self, value: f32) {
        let (exponent, fraction) = ((value.to_bits() >> 23) & 0xff, value.to_bits() & 0x7f_ffff);
        let (significand, shift) =
            if exponent == 0 { (fraction, 0) } else { (fraction | 1 << 23, exponent - 1) };
        let units = i128::from(significand) << (shift % 64);
        let mut carry = if value.is_sign_negative() { -units } else { units };
        for limb in &mut self.0[shift as usize / 64..] {
            carry += i128::from(*limb);
            (*limb, carry) = (carry as u64, carry >> 64);
        }
    }

    /// Adds another sum.
    pub fn join(&mut self, other: Self) {
        let mut carry = 0;
        for (limb, other) in self.0.iter_mut().zip(other.0) {
            carry += u128::from(*limb) + u128::from(other);
            (*limb, carry) = (carry as u64, carry >> 64);
        }
    }

    pub fn to_f64(self) -> f64 {
        let is_negative = self.0[LIMBS - 1] >> 63 == 1;
        // A negative number's bits, inverted, are its size less one.
        let limbs = self.0.map(|limb| if is_negative { !limb } else { limb });
        let units = limbs.iter().rev().fold(0.0, |high, &limb| high * LIMB_BASE + limb as f64);
        if is_negative { -(units + 1.0) * UNIT } else { units * UNIT }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_of_any_size_survives_the_passing_of_all_the_others() {
        let values = Vec::from_iter(
            (0..255u32)
                .map(|exponent| f32::from_bits(exponent << 23 | (exponent * 32_771 + 1)))
                .chain([f32::MAX, 0.0])
                .flat_map(|value| [value, -value]),
        );
        for &kept in &values {
            let mut sum = ExactSum::default();
            sum.add(kept);
            values.iter().for_each(|&other| sum.add(other.abs()));
            values.iter().for_each(|&other| sum.add(-other.abs()));
            assert_eq!(sum.to_f64(), f64::from(kept));
        }
    }
}
