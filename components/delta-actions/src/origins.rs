//! Adding each sample's state to every step of its action.
//!
//! Subtracting is adding the negative, and adding -0.0 leaves any value as it is, even a zero's sign.

use std::array::from_fn;
use std::ops::{Add, Neg};

use wide::f32x4;

const LANES: usize = 4;
const SIGN: u32 = 1 << 31;

/// Where the origins lie among the states, and which of them count. Sizes are in elements.
pub struct Origins<'a> {
    /// Where the first sample's present state starts, and how far the next one's is from it.
    pub first: usize,
    pub stride: usize,
    /// One sample's action, and one step of it.
    pub chunk: usize,
    pub width: usize,
    pub mask: Option<&'a [bool]>,
    pub subtracts: bool,
}

impl Origins<'_> {
    fn is_relative(&self, at: usize) -> bool {
        self.mask.is_none_or(|mask| mask.get(at) == Some(&true))
    }

    pub fn add<T>(&self, states: &[T], actions: &mut [T])
    where
        T: Copy + Default + Add<Output = T> + Neg<Output = T>,
    {
        let relative = Vec::from_iter((0..self.width).filter(|&at| self.is_relative(at)));
        let mut origin = vec![-T::default(); self.width];
        for (chunk, state) in actions.chunks_mut(self.chunk).zip(states.chunks(self.stride)) {
            for &at in &relative {
                let value = state[self.first + at];
                origin[at] = if self.subtracts { -value } else { value };
            }
            for step in chunk.chunks_exact_mut(self.width) {
                step.iter_mut().zip(&origin).for_each(|(x, &by)| *x = *x + by);
            }
        }
    }

    pub fn add_f32(&self, states: &[f32], actions: &mut [f32]) {
        match self.width {
            4 => self.in_registers::<1>(states, actions),
            5..=8 => self.in_registers::<2>(states, actions),
            9..=12 => self.in_registers::<3>(states, actions),
            13..=16 => self.in_registers::<4>(states, actions),
            17..=20 => self.in_registers::<5>(states, actions),
            21..=24 => self.in_registers::<6>(states, actions),
            25..=28 => self.in_registers::<7>(states, actions),
            29..=32 => self.in_registers::<8>(states, actions),
            _ => self.add(states, actions),
        }
    }

    /// The sandbox checks each access to memory, so the origin stays in `N` vectors. The last of
    /// them ends with the step, and may overlap the one before.
    #[inline(never)]
    fn in_registers<const N: usize>(&self, states: &[f32], actions: &mut [f32]) {
        let width = self.width.clamp(LANES * (N - 1) + 1, LANES * N).max(LANES);
        let starts: [usize; N] = from_fn(|at| if at + 1 < N { at * LANES } else { width - LANES });
        let lanes = |bits: &dyn Fn(bool) -> u32| {
            starts.map(|start| {
                f32x4::from_array(from_fn(|at| f32::from_bits(bits(self.is_relative(start + at)))))
            })
        };
        let kept = lanes(&|is_relative| if is_relative { u32::MAX } else { 0 });
        let flipped = lanes(&|is_relative| if is_relative && !self.subtracts { 0 } else { SIGN });
        let mut widened = [0.0; 32];
        for (sample, mut chunk) in actions.chunks_mut(self.chunk).enumerate() {
            // Beyond a narrower state lie values that the mask leaves out.
            let rest = &states[self.first + sample * self.stride..];
            let state = rest.get(..width).unwrap_or_else(|| {
                widened[..rest.len()].copy_from_slice(rest);
                &widened[..width]
            });
            let origin: [f32x4; N] = from_fn(|at| load(state, starts[at]) & kept[at] ^ flipped[at]);
            // Four a turn, since the sandbox counts fuel at each turn, and saves its registers.
            while let Some(steps) = chunk.split_off_mut(..4 * width) {
                for step in 0..4 {
                    add_to_step(&mut steps[step * width..][..width], starts, origin);
                }
            }
            while let Some(step) = chunk.split_off_mut(..width) {
                add_to_step(step, starts, origin);
            }
        }
    }
}

#[inline(always)]
fn load(values: &[f32], start: usize) -> f32x4 {
    values[start..].first_chunk().map_or(f32x4::ZERO, |&lanes| lanes.into())
}

#[inline(always)]
fn add_to_step<const N: usize>(step: &mut [f32], starts: [usize; N], origin: [f32x4; N]) {
    let mut sums = origin;
    for at in 0..N {
        sums[at] += load(step, starts[at]);
    }
    for at in 0..N {
        step[starts[at]..][..LANES].copy_from_slice(sums[at].as_array());
    }
}
