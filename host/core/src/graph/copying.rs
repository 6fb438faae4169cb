//! Moving one day's rows in host memory.

use std::iter::repeat_n;

use half::f16;

use crate::cpu::{copy_rows, prefetch_line};
use crate::float16::widen_into;

/// The float16s that are widened at a time, so that they stay in the processor's cache.
const BLOCK_CELLS: usize = 1 << 12;

#[derive(Default)]
pub struct Scratch {
    halves: Vec<f16>,
    floats: Vec<f32>,
}

/// Which of a day's rows to copy.
#[derive(Clone, Copy)]
pub enum Chosen<'a> {
    Run {
        first: usize,
        count: usize,
    },
    Listed(&'a [u32]),
    /// The first, this many times.
    Repeated(usize),
}

impl<'a> Chosen<'a> {
    pub fn of(nodes: &'a [u32]) -> Self {
        let first = nodes.first().copied().unwrap_or(0);
        match nodes.iter().zip(first..).fold(true, |all, (&node, next)| all & (node == next)) {
            true => Self::Run { first: first as usize, count: nodes.len() },
            false => Self::Listed(nodes),
        }
    }

    /// Copies rows of `len` bytes to every `stride`th byte.
    pub fn copy(self, from: &[u8], len: usize, to: &mut [u8], stride: usize) {
        match self {
            Self::Run { first, count } if stride == len => {
                to[..count * len].copy_from_slice(&from[first * len..][..count * len]);
            }
            Self::Run { first, count } => {
                copy_rows(from, (first..first + count).map(|row| row * len), len, to, stride);
            }
            Self::Listed(nodes) => {
                let offsets = nodes.iter().map(|&node| node as usize * len);
                match len {
                    2 | 4 | 8 => offsets.clone().for_each(|offset| prefetch_line(from, offset)),
                    _ => offsets.clone().for_each(|offset| {
                        [offset, offset + len - 1]
                            .into_iter()
                            .for_each(|it| prefetch_line(from, it));
                    }),
                }
                copy_rows(from, offsets, len, to, stride);
            }
            Self::Repeated(count) if stride == len && count > 0 => {
                to[..len].copy_from_slice(&from[..len]);
                let mut done = len;
                while done < count * len {
                    to.copy_within(..done.min(count * len - done), done);
                    done *= 2;
                }
            }
            Self::Repeated(count) => copy_rows(from, repeat_n(0, count), len, to, stride),
        }
    }

    /// Like [`copy`](Self::copy), for rows of `width` float16s that become float32s.
    pub fn widen(
        self,
        from: &[u8],
        width: usize,
        to: &mut [u8],
        stride: usize,
        scratch: &mut Scratch,
    ) {
        let Scratch { halves, floats } = scratch;
        let (halves, then): (&[u8], _) = match self {
            Self::Run { first, count } => (&from[first * width * 2..][..count * width * 2], None),
            Self::Repeated(_) => (&from[..width * 2], Some(self)),
            Self::Listed(nodes) => {
                halves.resize(nodes.len() * width, f16::ZERO);
                self.copy(from, width * 2, bytemuck::cast_slice_mut(halves), width * 2);
                (bytemuck::cast_slice(halves), None)
            }
        };
        let halves: &[f16] = bytemuck::cast_slice(halves);
        if stride == width * 4 && then.is_none() {
            return widen_into(halves, bytemuck::cast_slice_mut(&mut to[..halves.len() * 4]));
        }
        let rows = BLOCK_CELLS.div_ceil(width);
        for (block, halves) in halves.chunks(rows * width).enumerate() {
            floats.resize(halves.len(), 0.0);
            widen_into(halves, floats);
            let chosen = then.unwrap_or(Self::Run { first: 0, count: halves.len() / width });
            chosen.copy(
                bytemuck::cast_slice(floats),
                width * 4,
                &mut to[block * rows * stride..],
                stride,
            );
        }
    }
}

/// From `[days, nodes]` to `[nodes, days]`, in cells of `width` bytes. No axis is empty.
pub fn transpose(from: &[u8], [days, nodes]: [usize; 2], width: usize, to: &mut [u8]) {
    let done = match width {
        4 => transpose_fours::<4>(from, [days, nodes], to),
        8 => transpose_fours::<8>(from, [days, nodes], to),
        _ => 0,
    };
    for day in done..days {
        Chosen::Run { first: day * nodes, count: nodes }.copy(
            from,
            width,
            &mut to[day * width..],
            days * width,
        );
    }
}

/// Moves four days at a time, which is one write for each node. Returns how many it has moved.
fn transpose_fours<const WIDTH: usize>(
    from: &[u8],
    [days, nodes]: [usize; 2],
    to: &mut [u8],
) -> usize {
    let (from, to) = (from.as_chunks::<WIDTH>().0, to.as_chunks_mut::<WIDTH>().0);
    for (four, from) in from.chunks_exact(4 * nodes).enumerate() {
        let [a, b, c, d] = [0, 1, 2, 3].map(|day| &from[day * nodes..][..nodes]);
        for ((((to, a), b), c), d) in to.chunks_exact_mut(days).zip(a).zip(b).zip(c).zip(d) {
            to[4 * four..][..4].copy_from_slice(&[*a, *b, *c, *d]);
        }
    }
    days - days % 4
}
