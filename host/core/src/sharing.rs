//! Memory that a loader shares with the other ranks and workers on its machine. A front provides it.

use twox_hash::XxHash3_128;

use crate::{Observer, Result, Tensor};

/// A resident field's frames, and then [`SPARE_BYTES`] of zeros.
pub type SharedBytes = Box<dyn AsRef<[u8]> + Send + Sync>;

/// A gather may read this far beyond a field's last frame.
pub const SPARE_BYTES: u64 = 64;

/// Where a field may stay.
pub enum Placement {
    /// In this process's own memory.
    Private,
    /// In memory that all processes map.
    Shared(Box<dyn SharedField>),
    /// Nowhere, since other processes' fields have taken the budget.
    Streamed,
}

/// Room that has been set aside for a field.
pub trait SharedField {
    /// The field. `pieces` are read only if no other process has loaded it.
    fn load(
        self: Box<Self>,
        pieces: &mut dyn Iterator<Item = Result<Tensor>>,
        observer: &dyn Observer,
    ) -> Result<SharedBytes>;
}

/// Bytes by key, of which the oldest make room. A key must stand for the same bytes in every process.
pub trait SharedCache: Send + Sync {
    /// The bytes that it can hold, or `None` while this process has no other to share with.
    fn capacity(&self) -> Option<u64>;

    /// A number that only this process and its forks will have.
    fn unique(&self) -> u128;

    /// Whether a key probably has a value.
    fn holds(&self, key: u128) -> bool;

    /// A key's value, read into `buffer`.
    fn get<'a>(&self, key: u128, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]>;

    /// Keeps a value.
    fn put(&self, key: u128, bytes: &[u8]);

    /// Claims the making of a key's value. Unless `waits`, another's claim gives `None`.
    fn claim(&self, key: u128, waits: bool) -> Option<u64>;

    /// Ends the claim that `claim` has returned.
    fn release(&self, key: u128, claim: u64);
}

/// One number for some parts, which differs however they are cut.
pub fn hash<T: AsRef<[u8]> + ?Sized>(parts: &[&T]) -> u128 {
    let mut hash = XxHash3_128::new();
    for part in parts.iter().map(|part| (*part).as_ref()) {
        hash.write(&(part.len() as u64).to_le_bytes());
        hash.write(part);
    }
    hash.finish_128()
}

/// The key of one of a family's values.
pub(crate) fn key(family: u128, member: u64) -> u128 {
    XxHash3_128::oneshot(bytemuck::cast_slice(&[family, member.into()]))
}
