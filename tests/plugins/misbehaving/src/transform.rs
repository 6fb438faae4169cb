//! A transform of the field `action`, whose `fault` says what goes wrong at each batch.

use std::cell::Cell;
use std::hint::black_box;

use serde::Deserialize;
use tensormill_sdk::prelude::*;

pub const FIELD: &str = "action";

/// The step's configuration.
#[derive(Deserialize)]
pub struct Misbehaving {
    #[serde(default)]
    fault: String,
    /// How much of it, for the faults that come in degrees.
    #[serde(default)]
    amount: usize,
    #[serde(skip)]
    calls: Cell<u32>,
    #[serde(skip)]
    destructor: Option<Endless>,
}

struct Endless;

impl Drop for Endless {
    fn drop(&mut self) {
        while black_box(true) {}
    }
}

impl Transform for Misbehaving {
    fn describe(&self, schema: &Schema) -> Result<Description> {
        let scope = match self.fault.as_str() {
            "mixes-frames" | "subnormal" => Scope::Frame,
            "whole-batch" => Scope::Batch,
            _ => Scope::Sample,
        };
        let description = Description::new(scope).updates(schema.field_of::<f32>(FIELD)?);
        Ok(match self.fault.as_str() {
            "wrong-inverse" => description.invertible(),
            "terabytes" => description.writes(Field::new("huge", Dtype::Float64, &[1 << 40])),
            "large-output" => {
                description.writes(Field::new("large", Dtype::Uint8, &[self.amount as u64]))
            }
            "unknown-field" => description.reads(&Field::new("secret", Dtype::Float32, &[])),
            _ => description,
        })
    }

    fn prepare(&mut self, _: &Schema, _: Vec<Summary>) -> Result<()> {
        self.destructor = (self.fault == "loop-when-dropped").then(|| Endless);
        Ok(())
    }

    fn forward(&self, batch: &mut Batch) -> Result<()> {
        const HOSTILE: &str = "\x1b[2J\n::error::</failure>]]> | <img src=x> [a](b) \u{202e}";
        let calls = self.calls.replace(self.calls.get() + 1);
        let tensor = batch.tensor_mut(FIELD)?;
        match self.fault.as_str() {
            "loop" => while black_box(true) {},
            "fill-loop" => {
                let mut memory = vec![0u8; 200_000_000];
                while black_box(true) {
                    black_box(&mut memory).fill(1);
                }
            }
            "recursion" => _ = black_box(recurse(self.amount)),
            "out-of-bounds" => read_out_of_bounds(),
            "allocate" => drop(black_box(Vec::<u8>::with_capacity(self.amount))),
            "log" => (0..self.amount).for_each(|_| log(&"x".repeat(100))),
            "log-flood" => {
                while black_box(true) {
                    log("");
                }
            }
            "panic" => panic!("{HOSTILE}"),
            "refuse" => return Err(Error::new(HOSTILE).in_field(FIELD)),
            "huge-result" => tensor.data.resize(self.amount, 0),
            "shape-against-bytes" => tensor.shape[0] = 1 << 40,
            "wrong-dtype" => tensor.dtype = Dtype::Int32,
            "no-result" => drop(batch.remove(FIELD)),
            "nan" => tensor.as_slice_mut::<f32>()?[0] = f32::NAN,
            "keeps-state" => tensor.array_mut::<f32>()?.mapv_inplace(|x| x + calls as f32),
            "mixes-samples" | "mixes-frames" | "whole-batch" => {
                tensor.as_slice_mut::<f32>()?.reverse()
            }
            "subnormal" => tensor.array_mut::<f32>()?.mapv_inplace(|x| x * black_box(1e-42)),
            "wrong-inverse" => tensor.array_mut::<f32>()?.mapv_inplace(|x| x * 2.0),
            _ => {}
        }
        Ok(())
    }
}

/// Keeps nothing on the guest's own stack, so that only the engine's fills up.
#[inline(never)]
fn recurse(depth: usize) -> usize {
    if depth == 0 { 0 } else { recurse(depth - 1).rotate_left(1) ^ depth }
}

#[allow(unsafe_code)]
fn read_out_of_bounds() {
    // SAFETY: none. Under WebAssembly this traps, which is the point.
    unsafe { std::ptr::without_provenance::<u32>(0xffff_fff0).read_volatile() };
}
