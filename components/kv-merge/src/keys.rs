//! The keys of a batch's cells.

use tensormill_sdk::kv_merge::Blobs;
use tensormill_sdk::{Error, Result};

const MOST_DIGITS: usize = 20;

pub fn sorted(mut fields: Vec<String>) -> Result<Vec<String>> {
    fields.sort_unstable();
    match fields.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(Error::new("it is named twice").in_field(&pair[0])),
        None => Ok(fields),
    }
}

pub fn generate(fields: Vec<String>, indexes: &[u64]) -> Result<Blobs> {
    let mut offsets = Vec::with_capacity(fields.len() * indexes.len() + 1);
    let mut data = Vec::new();
    offsets.push(0);
    for field in sorted(fields)? {
        // Only the digits change from key to key, and they end where the rest begins.
        let mut key = [&[0; MOST_DIGITS], b"@".as_slice(), field.as_bytes()].concat();
        for &index in indexes {
            let start = write_digits(index, &mut key[..MOST_DIGITS]);
            data.extend_from_slice(&key[start..]);
            offsets.push(data.len() as u64);
        }
    }
    Ok(Blobs { data, offsets })
}

/// Writes a number at the end of `room`, and returns where it starts. `write!` costs far more fuel.
fn write_digits(mut number: u64, room: &mut [u8]) -> usize {
    let mut start = room.len();
    loop {
        start -= 1;
        room[start] = b'0' + (number % 10) as u8;
        number /= 10;
        if number == 0 {
            return start;
        }
    }
}
