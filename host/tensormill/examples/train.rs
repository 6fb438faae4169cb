//! A host application: runs one epoch of a recipe, and prints its digest.
//!
//! `cargo run -p tensormill --example train -- DATASET RECIPE.toml`

use tensormill::{Digest, Error, Loader};

fn main() -> Result<(), Error> {
    let [_, dataset, recipe] = &Vec::from_iter(std::env::args())[..] else {
        return Err(Error::usage("give a dataset and a recipe"));
    };
    let loader = Loader::new(&tensormill::open(dataset)?, &tensormill::read_recipe(recipe)?)?;
    let (mut samples, mut digest) = (0, Digest::new());
    for batch in loader.epoch(0) {
        let batch = batch?;
        samples += batch.samples();
        digest.update(&batch);
    }
    println!("{samples} {}", digest.hex());
    Ok(())
}
