//! BloscLZ: runs of literal bytes, and matches that repeat earlier output.

/// The largest distance that 13 bits hold. It means that 16 more bits follow.
const FAR: usize = (1 << 13) - 1;

/// Decodes into `to` and returns the length, or `None` if the stream is damaged or too long.
pub(super) fn decode(mut from: &[u8], to: &mut [u8]) -> Option<usize> {
    let next = |from: &mut &[u8]| from.split_off_first().map(|&byte| usize::from(byte));
    let mut written: usize = 0;
    // A stream starts with literals, and the top bits of its first byte mean nothing here.
    let mut token = next(&mut from)? & 0x1f;
    loop {
        let (kind, low_bits) = (token >> 5, token & 0x1f);
        if kind == 0 {
            let literals = from.split_off(..low_bits + 1)?;
            to.get_mut(written..written + literals.len())?.copy_from_slice(literals);
            written += literals.len();
        } else {
            let (mut len, mut is_longer) = (kind + 2, kind == 7);
            while is_longer {
                let more = next(&mut from)?;
                (len, is_longer) = (len.checked_add(more)?, more == 0xff);
            }
            let mut distance = low_bits << 8 | next(&mut from)?;
            if distance == FAR {
                distance += next(&mut from)? << 8 | next(&mut from)?;
            }
            let start = written.checked_sub(distance + 1)?;
            let end = written.checked_add(len).filter(|&end| end <= to.len())?;
            // A match may overlap its own output, in which case the pattern doubles each time.
            while written < end {
                let piece = (written - start).min(end - written);
                to.copy_within(start..start + piece, written);
                written += piece;
            }
        }
        let Some(following) = next(&mut from) else { return Some(written) };
        token = following;
    }
}
