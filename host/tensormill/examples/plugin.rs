//! A host application with a plugin: prints the digest of an epoch, with the actions shifted by 1.
//!
//! It runs in the folder of `shift.wasm`, which `docs/plugins.md` builds.

use tensormill::{Digest, Error, Host, Loader, Plugin, Recipe, TransformSpec};

fn main() -> Result<(), Error> {
    let dataset = tensormill::demo_dataset()?;
    let host = Host::new().plugin(Plugin::from_file("shift.wasm")?);
    let step = TransformSpec::new("shift").with("factor", 1.0);
    let recipe = Recipe::new().window("action", 0..16).transform(step);
    let loader = Loader::builder(&dataset, &recipe).host(&host).build()?;

    let mut digest = Digest::new();
    for batch in loader.epoch(0) {
        digest.update(&batch?);
    }
    println!("{}", digest.hex());
    Ok(())
}
