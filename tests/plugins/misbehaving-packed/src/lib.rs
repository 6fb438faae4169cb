//! A packed transform that does wrong on request, for tests of hosts. It is not embedded in any.
//!
//! It reads `action`, and writes a text, a ragged field and a bool under the prefix `name`.

use serde::Deserialize;
use tensormill_sdk::bindings::packed_transform::exports::tensormill::data::packed_transform as wit;
use tensormill_sdk::prelude::*;

/// The step's configuration.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Misbehaving {
    fault: String,
    name: String,
    /// The longest that the ragged field may be, beyond 2.
    extra: u64,
}

#[cfg(target_arch = "wasm32")]
const _: () = {
    use tensormill_sdk::bindings::packed_transform;
    packed_transform::export!(Misbehaving with_types_in packed_transform);
};

fn parse(config: &str) -> Result<Misbehaving> {
    serde_json::from_str(config).map_err(|error| Error::new(error.to_string()))
}

impl wit::Guest for Misbehaving {
    type Transformer = Self;

    fn describe(config: String, fields: Vec<Field>, files: Vec<wit::File>) -> Result<Description> {
        let Self { fault, name, extra } = parse(&config)?;
        files.iter().for_each(|file| log(&String::from_utf8_lossy(&file.contents)));
        let text = Field::text(&format!("{name}text"));
        let description = Description::new(Scope::Sample)
            .reads(Schema::new(fields).field("action")?)
            .writes(if fault == "timed-text" { text.with_steps(2, None) } else { text })
            .writes(Field::ragged(&format!("{name}ids"), Dtype::Uint8, &[2 + extra]))
            .writes(Field::new(&format!("{name}flag"), Dtype::Bool, &[]));
        Ok(match fault.as_str() {
            "own-lengths" => description.writes(Field::new("ids_lengths", Dtype::Int64, &[])),
            _ => description,
        })
    }
}

impl wit::GuestTransformer for Misbehaving {
    fn create(
        config: String,
        _: Vec<Field>,
        _: Vec<wit::File>,
        _: Vec<Summary>,
    ) -> Result<wit::Transformer> {
        parse(&config).map(wit::Transformer::new)
    }

    fn forward(
        &self,
        rows: u32,
        _: Option<u32>,
        _: Vec<wit::Cells>,
        _: Option<Vec<u64>>,
    ) -> Result<Vec<wit::Cells>> {
        let each = |row: &[u8]| wit::Cells {
            data: row.repeat(rows as usize),
            lengths: Some(vec![row.len() as u64; rows as usize]),
        };
        let flag = |byte| wit::Cells { lengths: None, ..each(&[byte]) };
        let mut cells = vec![each("é".as_bytes()), each(&[7]), flag(1)];
        match self.fault.as_str() {
            "not-utf8" => cells[0] = each(&[0xff]),
            "long-text" => cells[0] = each(&[b'x'; 64_001]),
            "long-row" => cells[1] = each(&[7; 3]),
            "huge-lengths" => cells[1].lengths = Some(vec![u64::MAX; rows as usize]),
            "few-lengths" => cells[1].lengths = Some(Vec::new()),
            "no-lengths" => cells[1].lengths = None,
            "few-bytes" => cells[1].data.clear(),
            "not-bool" => cells[2] = flag(2),
            "few-fields" => cells.truncate(2),
            _ => {}
        }
        Ok(cells)
    }

    fn inverse(&self, _: u32, _: Option<u32>, _: Vec<wit::Cells>) -> Result<Vec<wit::Cells>> {
        Ok(Vec::new())
    }
}
