//! What `cargo xtask fuzz` runs. A target panics at a fault, and returns `Some` if its input got
//! past every check.

mod cell;
mod frozen;
mod plan;
mod profile;
mod recipe;
mod video;

pub use cell::cell;
pub use frozen::frozen;
pub use plan::plan;
pub use profile::profile;
pub use recipe::recipe;
pub use video::video;

/// Valid input may ask for any amount of work. Beyond this many values it is not carried out.
const MOST_VALUES: usize = 1 << 12;

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// A seed that is refused would leave the fuzzer at the first check.
    #[test]
    fn every_seed_gets_past_every_check() {
        let targets = [recipe, frozen, cell, profile, plan, video];
        let names = ["recipe", "frozen", "cell", "profile", "plan", "video"];
        for (name, target) in names.iter().zip(targets) {
            for seed in fs::read_dir(format!("seeds/{name}")).expect("each target has seeds") {
                let path = seed.expect("the folder lists").path();
                assert!(target(&fs::read(&path).expect("a seed reads")).is_some(), "{path:?}");
            }
        }
    }
}
