//! The one layout that needs no recipe of its own.

use super::GraphRecipe;
use crate::Result;

impl GraphRecipe {
    /// The preset `atmos`: `groupA.npy`, `groupB.npy`, `edges.npz` and the rest.
    pub fn atmos() -> Result<Self> {
        Self::parse("the preset 'atmos'", include_bytes!("atmos.toml"))
    }
}
