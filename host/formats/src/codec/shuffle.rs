//! Undoes the shuffles that group like bytes or bits of all elements, so that they compress well.

use std::array::from_fn;
use std::convert::identity;

use bytemuck::{cast, cast_slice};
use wide::{u8x16, u64x2};

/// `from` holds the first byte of every element, then the second, and so on. Bytes that make no
/// whole element follow as they are.
pub(super) fn unshuffle_bytes(from: &[u8], to: &mut [u8], element_bytes: usize) {
    let count = from.len() / element_bytes;
    let (from, rest) = from.split_at(count * element_bytes);
    to[from.len()..].copy_from_slice(rest);
    let to = &mut to[..from.len()];
    match element_bytes {
        1 => to.copy_from_slice(from),
        2 => interleave::<2>(from, to, identity),
        4 => interleave::<4>(from, to, identity),
        8 => interleave::<8>(from, to, identity),
        _ => {
            for (at, element) in to.chunks_exact_mut(element_bytes).enumerate() {
                let planes = element.iter_mut().enumerate();
                planes.for_each(|(plane, byte)| *byte = from[plane * count + at]);
            }
        }
    }
}

/// Turns planes of bits into the planes of bytes that [`unshuffle_bytes`] takes. The number of
/// elements is a multiple of 8, and not zero.
pub(super) fn bit_planes_to_byte_planes(from: &[u8], to: &mut [u8], element_bytes: usize) {
    let count = from.len() / element_bytes;
    let (from, rest) = from.split_at(count * element_bytes);
    to[from.len()..].copy_from_slice(rest);
    for (bit_planes, byte_plane) in from.chunks_exact(count).zip(to.chunks_exact_mut(count)) {
        interleave::<8>(bit_planes, byte_plane, transpose_bits);
    }
}

/// Takes a byte from each of `N` planes in turn. `prepare` sees 16 bytes of each plane at a time.
#[inline(always)]
fn interleave<const N: usize>(
    from: &[u8],
    to: &mut [u8],
    prepare: impl Fn([u8x16; N]) -> [u8x16; N],
) {
    let count = to.len() / N;
    let woven = |vectors: [u8x16; N]| {
        // After as many perfect shuffles as N has factors of 2, the bytes are in order.
        (0..N.ilog2()).fold(prepare(vectors), |vectors, _| {
            from_fn(|at| match (at % 2, vectors[at / 2], vectors[at / 2 + N / 2]) {
                (0, first, second) => first.interleave_low(second),
                (_, first, second) => first.interleave_high(second),
            })
        })
    };
    let planes: [_; N] = from_fn(|plane| from[plane * count..][..count].as_chunks::<16>());
    let (whole, rest) = to.split_at_mut(count / 16 * 16 * N);
    for (at, to) in whole.chunks_exact_mut(16 * N).enumerate() {
        to.copy_from_slice(cast_slice(&woven(from_fn(|plane| {
            u8x16::from_array(planes[plane].0[at])
        }))));
    }
    let last =
        planes.map(|(_, rest)| u8x16::from_array(from_fn(|at| rest.get(at).copied().unwrap_or(0))));
    rest.copy_from_slice(&cast_slice(&woven(last))[..rest.len()]);
}

/// Transposes each 8 × 8 bits that lie at one place in the planes, by swapping the off-diagonal
/// quarters of ever larger squares.
#[inline(always)]
fn transpose_bits(planes: [u8x16; 8]) -> [u8x16; 8] {
    let swap = |rows: [u64x2; 8], distance: usize, mask: u8| {
        from_fn(|at| {
            let (upper, lower) = (rows[at & !distance], rows[at | distance]);
            let difference = (upper >> distance as u32 ^ lower) & cast::<_, u64x2>([mask; 16]);
            if at & distance == 0 {
                upper ^ difference << distance as u32
            } else {
                lower ^ difference
            }
        })
    };
    cast(swap(swap(swap(cast(planes), 1, 0x55), 2, 0x33), 4, 0x0f))
}
