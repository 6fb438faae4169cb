//! A device transform that does wrong on request, for tests of hosts. It is not embedded in any.
//!
//! It updates the field `action` and reads `state`. Its `fault` says what goes wrong at each batch.

use std::cell::RefCell;
use std::hint::black_box;

use serde::Deserialize;
use tensormill_sdk::device::{Buffer, DeviceBatch, DeviceTensor, DeviceTransform, Range};
use tensormill_sdk::prelude::*;

#[derive(Deserialize)]
struct Misbehaving {
    #[serde(default)]
    fault: String,
    /// How much of it, for the faults that come in degrees.
    #[serde(default)]
    amount: u64,
    #[serde(skip)]
    kept: RefCell<Option<Buffer>>,
}

tensormill_sdk::export_device_transform!(Misbehaving);

impl DeviceTransform for Misbehaving {
    fn describe(&self, schema: &Schema) -> Result<Description> {
        let (action, state) = (schema.field("action")?, schema.field("state")?);
        let description = Description::new(Scope::Sample).updates(action).reads(state);
        Ok(match self.fault.as_str() {
            "bad-bool" => description.writes(Field::new("flag", Dtype::Bool, &[])),
            "returns-read-only" => {
                description.writes(Field { name: "twin".into(), ..state.clone() })
            }
            _ => description,
        })
    }

    fn prepare(&mut self, _: &Schema, _: Vec<Summary>) -> Result<()> {
        if self.fault == "too-early" {
            Buffer::zeros(4);
        }
        Ok(())
    }

    fn forward(&self, batch: &mut DeviceBatch) -> Result<()> {
        let (mut action, mut state) = (batch.remove("action")?, batch.remove("state")?);
        let (out, amount) = (&mut action.buffer, self.amount);
        let range = |source, target, length| Range { source, target, length };
        match self.fault.as_str() {
            "allocate" => drop(Buffer::zeros(amount)),
            "allocate-loop" => {
                while black_box(true) {
                    Buffer::zeros(amount);
                }
            }
            "copy-loop" => {
                let (source, mut target) = (Buffer::zeros(amount), Buffer::zeros(amount));
                while black_box(true) {
                    target.copy_from(&source, &[range(0, 0, amount)]);
                }
            }
            "hoard" => drop(Vec::from_iter((0..amount).map(|_| Buffer::zeros(4)))),
            "write-at" => out.write(amount, &[0xff; 3]),
            "copy-from" => out.copy_from(&state.buffer, &[range(amount, 0, 3)]),
            "copy-to" => out.copy_from(&state.buffer, &[range(0, amount, 3)]),
            "overlap" => out.copy_from(&state.buffer, &[range(0, 0, 8), range(8, amount, 8)]),
            "changes-read-only" => state.buffer.write(0, &[1]),
            "returns-read-only" => batch.insert("twin", state),
            "wrong-size" => *out = Buffer::zeros(amount),
            "bad-bool" => {
                let mut flag = DeviceTensor::zeros(Dtype::Bool, &action.shape[..1]);
                flag.buffer.write(1, &[amount as u8]);
                batch.insert("flag", flag);
            }
            "stale-use" | "stale-result" => {
                match self.kept.replace(Some(Buffer::zeros(out.size()))) {
                    Some(old) if self.fault == "stale-use" => {
                        out.copy_from(&old, &[range(0, 0, 4)])
                    }
                    Some(old) => *out = old,
                    None => {}
                }
            }
            // No fault: what it returns shows whether a new buffer holds anything.
            "snoop" => *out = Buffer::zeros(out.size()),
            _ => {}
        }
        batch.insert("action", action);
        Ok(())
    }
}
