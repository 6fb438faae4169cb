//! Decompressing a part of a Snappy stream. Its writers compress each 64 kB by itself.

use anyhow::Result;

const BLOCK_BYTES: usize = 1 << 16;

/// A place from which nothing refers back: the bytes before it, decompressed and as stored.
pub type Restart = (usize, usize);

/// The restarts of a stream, and then its end. `None` if it is damaged.
pub fn restarts(stream: &[u8]) -> Option<Vec<Restart>> {
    let number = |at: usize, len: usize| {
        Some(
            stream
                .get(at..at + len)?
                .iter()
                .rfold(0usize, |all, &byte| all << 8 | usize::from(byte)),
        )
    };
    let (mut made, mut at) = (0usize, stream.iter().position(|byte| byte & 0x80 == 0)? + 1);
    let mut restarts = Vec::new();
    while let Some(tag) = stream.get(at).map(|&tag| usize::from(tag)) {
        if made.is_multiple_of(BLOCK_BYTES) {
            restarts.push((made, at));
        }
        let (len, stored, back) = match (tag & 3, tag >> 2) {
            (0, short @ ..60) => (short + 1, short + 1, 0),
            (0, long) => number(at + 1, long - 59)?
                .checked_add(1)
                .and_then(|len| Some((len, len.checked_add(long - 59)?, 0)))?,
            (1, bits) => (bits % 8 + 4, 1, (bits / 8) << 8 | number(at + 1, 1)?),
            (2, bits) => (bits + 1, 2, number(at + 1, 2)?),
            (_, bits) => (bits + 1, 4, number(at + 1, 4)?),
        };
        let source = made.checked_sub(back)?;
        restarts.truncate(restarts.partition_point(|restart| restart.0 <= source));
        (made, at) = (made.checked_add(len)?, at.checked_add(stored)?.checked_add(1)?);
    }
    restarts.push((made, at));
    (at == stream.len()).then_some(restarts)
}

/// Decompresses what lies between two restarts, which has `len` bytes then.
pub fn decompress(part: &[u8], mut len: u64) -> Result<Vec<u8>> {
    let mut stream = Vec::with_capacity(part.len() + 10);
    while len >= 0x80 {
        stream.push(len as u8 | 0x80);
        len >>= 7;
    }
    stream.push(len as u8);
    stream.extend_from_slice(part);
    Ok(snap::raw::Decoder::new().decompress_vec(&stream)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_decompresses_by_itself() {
        let noise = |at: u32| (at.wrapping_mul(at).wrapping_mul(2_654_435_761) >> 24) as u8;
        let bytes = Vec::from_iter(
            (0..300_000).map(|at| if at % 5000 < 900 { at as u8 % 7 } else { noise(at) }),
        );
        let stream = snap::raw::Encoder::new().compress_vec(&bytes).unwrap();
        let restarts = restarts(&stream).unwrap();
        assert_eq!(restarts.len(), 6);
        for &[(from, start), (to, end)] in restarts.array_windows() {
            assert_eq!(
                decompress(&stream[start..end], (to - from) as u64).unwrap(),
                bytes[from..to]
            );
        }
        assert_eq!(super::restarts(&stream[..stream.len() - 1]), None);
    }
}
