//! Runs a plugin on this program's own tensors, with no dataset.
//!
//! It runs in the folder of `clip.wasm`, which is in `components/built`.

use tensormill::{Error, Host, Step, Tensor, TransformSpec};

fn main() -> Result<(), Error> {
    let step = Step::new(&TransformSpec::new("clip.wasm").with("limit", 1), &Host::new())?;
    let action = Tensor::from_slice(&[2, 2], &[0.5f32, 3.0, -2.0, 0.0])?;
    let batch = step.forward([("action".into(), action)].into(), None)?;
    println!("{:?}", batch["action"].as_slice::<f32>()?); // [0.5, 1.0, -1.0, 0.0]
    Ok(())
}
