//! Text as ids and a mask, by a Hugging Face `tokenizer.json`.
#![cfg(target_arch = "wasm32")]

mod file;

use std::iter::repeat_n;

use serde::Deserialize;
use tensormill_sdk::prelude::*;
use tokenizers::{EncodeOptions, Override, Tokenizer, TruncationDirection, TruncationParams};

use file::{Settings, Side};

/// As LeRobot's pi0 and SmolVLA have it.
const DEFAULT_LENGTH: usize = 48;
const TOO_LONG: u64 = 1 << 22;
const PAD_TOKENS: [&str; 3] = ["<pad>", "[PAD]", "<|endoftext|>"];

/// What is left unset is as the tokenizer's file has it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tokenize {
    field: Option<String>,
    ids: Option<String>,
    mask: Option<String>,
    length: Option<usize>,
    truncate: Option<bool>,
    pad: Option<Pad>,
    pad_token: Option<String>,
    special_tokens: Option<bool>,
    #[serde(skip)]
    encoder: Option<Encoder>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Pad {
    Left,
    Right,
    /// The ids are ragged, and have no mask.
    None,
}

struct Encoder {
    tokenizer: Tokenizer,
    options: EncodeOptions,
    length: usize,
    pad: Pad,
    pad_id: i64,
}

export_transform!(Tokenize);

impl Tokenize {
    fn names(&self) -> [String; 3] {
        let field = self.field.as_deref().unwrap_or("task");
        let ids = self.ids.clone().unwrap_or_else(|| format!("{field}_ids"));
        [field.into(), ids, self.mask.clone().unwrap_or_else(|| format!("{field}_mask"))]
    }

    fn length(&self, settings: &Settings) -> usize {
        self.length.or(settings.length()).unwrap_or(DEFAULT_LENGTH)
    }
}

impl Transform for Tokenize {
    fn describe(&self, schema: &Schema) -> Result<Description> {
        let ([field, ids, mask], settings) = (self.names(), Settings::read(schema)?);
        let advise = |mut error: Error| {
            error.message += "; a recipe gets a text by a window of 0, such as task=0";
            error
        };
        let description =
            Description::new(Scope::Sample).reads(schema.text(&field).map_err(advise)?);
        if let Some(taken) = schema.fields().iter().find(|it| it.name == ids || it.name == mask) {
            let cause = "the batch has it already; name another with `ids` or `mask`";
            return Err(Error::new(cause).in_field(&taken.name));
        }
        match (self.length(&settings) as u64, self.pad) {
            (0 | TOO_LONG.., _) => {
                Err(Error::new(format!("`length` must be at least 1, and below {TOO_LONG}")))
            }
            _ if ids == mask => Err(Error::new("`ids` and `mask` need different names")),
            (length, Some(Pad::None)) => {
                Ok(description.writes(Field::ragged(&ids, Dtype::Int64, &[length])))
            }
            (length, _) => Ok(description
                .writes(Field::new(&ids, Dtype::Int64, &[length]))
                .writes(Field::new(&mask, Dtype::Bool, &[length]))),
        }
    }

    fn prepare(&mut self, schema: &Schema, _: Vec<Summary>) -> Result<()> {
        let (settings, tokenizer) = (Settings::read(schema)?, file::tokenizer(schema)?);
        let length = self.length(&settings);
        let direction = match settings.truncation.as_ref().and_then(|it| it.direction) {
            Some(Side::Left) => TruncationDirection::Left,
            _ => TruncationDirection::Right,
        };
        let mut truncation = TruncationParams::default();
        truncation.max_length = self.length.or(settings.cut()).unwrap_or(length);
        truncation.direction = direction;
        let mut options = EncodeOptions::default();
        options.add_special_tokens = self.special_tokens.unwrap_or(true);
        options.padding = Override::Off;
        options.truncation = match self.truncate.unwrap_or(settings.truncation.is_some()) {
            true => truncation.into(),
            false => Override::Off,
        };
        let pad_id = match (&self.pad_token, &settings.padding) {
            (Some(token), _) => tokenizer.token_to_id(token).ok_or_else(|| {
                Error::new(format!("`pad_token` is '{token}', which the tokenizer does not have"))
            })?,
            (None, Some(padding)) => padding.pad_id,
            (None, None) => PAD_TOKENS.iter().find_map(|it| tokenizer.token_to_id(it)).unwrap_or(0),
        };
        let is_left = settings.padding.is_some_and(|it| it.direction == Side::Left);
        let pad = self.pad.unwrap_or(if is_left { Pad::Left } else { Pad::Right });
        self.encoder = Some(Encoder { tokenizer, options, length, pad, pad_id: pad_id.into() });
        Ok(())
    }

    fn forward(&self, batch: &mut Batch) -> Result<()> {
        let encoder = self.encoder.as_ref().ok_or_else(|| Error::new("it is not prepared"))?;
        let [field, ids_name, mask_name] = self.names();
        // A batch has few different tasks.
        let (texts, mut known) = (batch.texts(&field)?, std::collections::BTreeMap::new());
        for &text in &texts {
            if !known.contains_key(text) {
                known.insert(text, encoder.encode(text).map_err(|it| it.in_field(&field))?);
            }
        }
        let rows = texts.iter().map(|text| &known[text]);
        if encoder.pad == Pad::None {
            let rows = Vec::from_iter(rows.map(|it| Tensor::from_slice(&[it.len() as u64], it)));
            return batch.insert_ragged(&ids_name, rows);
        }
        let (mut ids, mut mask) = (Vec::new(), Vec::new());
        for row in rows {
            let padding = encoder.length - row.len();
            let before = if encoder.pad == Pad::Left { padding } else { 0 };
            ids.extend(repeat_n(encoder.pad_id, before));
            ids.extend_from_slice(row);
            ids.extend(repeat_n(encoder.pad_id, padding - before));
            for (is_token, count) in [(false, before), (true, row.len()), (false, padding - before)]
            {
                mask.extend(repeat_n(is_token, count));
            }
        }
        let shape = [texts.len() as u64, encoder.length as u64];
        batch.insert(&ids_name, Tensor::from_slice(&shape, &ids));
        batch.insert(&mask_name, Tensor::from_slice(&shape, &mask));
        Ok(())
    }
}

impl Encoder {
    fn encode(&self, text: &str) -> Result<Vec<i64>> {
        let mut tokens = Vec::new();
        let encoded = self.tokenizer.encode_into(text, &self.options, &mut tokens);
        encoded.map_err(|error| Error::new(format!("'{text}' cannot be tokenized: {error}")))?;
        let (count, length) = (tokens.len(), self.length);
        if count > length {
            return Err(Error::new(format!(
                "a text has {count} tokens, and `length` is {length}; raise that, or set \
                 truncate = true; the text is '{text}'"
            )));
        }
        Ok(tokens.into_iter().map(|token| u32::from(token).into()).collect())
    }
}

/// The tokenizer's hash tables ask for a random seed, which a component does not have.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
unsafe extern "Rust" fn __getrandom_v03_custom(
    seed: *mut u8,
    len: usize,
) -> Result<(), getrandom::Error> {
    // SAFETY: the caller lends `len` bytes at `seed`.
    let seed = unsafe {
        seed.write_bytes(0, len);
        std::slice::from_raw_parts_mut(seed, len)
    };
    let mut rng = Rng::new(0);
    seed.fill_with(|| rng.next_u64() as u8);
    Ok(())
}
