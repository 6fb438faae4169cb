//! Undoes the shuffles that group like bytes or bits of all elements, so that they compress well.

/// `from` holds the first byte of every element, then the second, and so on. Bytes that make no
/// whole element follow as they are.
pub(super) fn unshuffle_bytes(from: &[u8], to: &mut [u8], element_bytes: usize) {
    let count = from.len() / element_bytes;
    let (from, rest) = from.split_at(count * element_bytes);
    to[from.len()..].copy_from_slice(rest);
    let to = &mut to[..from.len()];
    match element_bytes {
        1 => to.copy_from_slice(from),
        2 => interleave::<2>(from, to),
        4 => interleave::<4>(from, to),
        8 => interleave::<8>(from, to),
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
        interleave::<8>(bit_planes, byte_plane);
        for square in byte_plane.as_chunks_mut().0 {
            *square = transpose_bits(u64::from_le_bytes(*square)).to_le_bytes();
        }
    }
}

/// With a constant number of planes of known length, the compiler vectorizes this.
fn interleave<const N: usize>(from: &[u8], to: &mut [u8]) {
    let elements = to.as_chunks_mut::<N>().0;
    let count = elements.len();
    let planes: [&[u8]; N] = std::array::from_fn(|plane| &from[plane * count..][..count]);
    for (at, element) in elements.iter_mut().enumerate() {
        let bits = planes.iter().rev().fold(0, |bits, plane| bits << 8 | u64::from(plane[at]));
        element.copy_from_slice(&bits.to_le_bytes()[..N]);
    }
}

/// Transposes 8 × 8 bits, by swapping the off-diagonal quarters of ever larger squares.
fn transpose_bits(mut square: u64) -> u64 {
    const QUARTERS: [(u32, u64); 3] =
        [(7, 0x00aa_00aa_00aa_00aa), (14, 0x0000_cccc_0000_cccc), (28, 0x0000_0000_f0f0_f0f0)];
    for (distance, mask) in QUARTERS {
        let difference = (square ^ square >> distance) & mask;
        square ^= difference | difference << distance;
    }
    square
}
