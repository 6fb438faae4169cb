//! A stored user, and the bytes of a state.

use twox_hash::XxHash3_128;

use crate::UserState;

/// A stored user.
#[derive(Clone, Debug)]
pub struct Record {
    /// The user's state.
    pub state: UserState,
    /// The store's revision when that was written.
    pub revision: i64,
}

impl Record {
    /// A hash that tells whether any bit of a state's numbers has changed.
    pub fn fingerprint(state: &UserState) -> u128 {
        XxHash3_128::oneshot(&encode(state))
    }
}

pub fn encode(UserState { z_long, z_short, reward_ma, .. }: &UserState) -> Vec<u8> {
    let values = z_long.iter().chain(z_short).map(|value| value.to_le_bytes());
    [Vec::from_iter(values).as_flattened(), &reward_ma.to_le_bytes()].concat()
}

pub fn decode(user_id: String, bytes: &[u8], k: usize) -> Option<UserState> {
    let (vectors, &reward_ma) = bytes.split_last_chunk().filter(|(it, _)| it.len() == 8 * k)?;
    let mut values = vectors.as_chunks().0.iter().copied().map(f32::from_le_bytes);
    let (z_long, z_short) = (values.by_ref().take(k).collect(), values.collect());
    Some(UserState { user_id, z_long, z_short, reward_ma: f64::from_le_bytes(reward_ma) })
}

pub fn checksum<const N: usize>(columns: [&[u8]; N]) -> [u8; 16] {
    let lengths = columns.map(|column| (column.len() as u64).to_le_bytes());
    XxHash3_128::oneshot(&[lengths.as_flattened(), &columns.concat()].concat()).to_le_bytes()
}
