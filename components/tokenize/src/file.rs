//! Reading `tokenizer.json`.

use std::fmt::Display;

use serde::Deserialize;
use serde::de::IgnoredAny;
use tensormill_sdk::{Error, Result, Schema};
use tokenizers::Tokenizer;

/// What the file says of lengths. It is much quicker to read than the whole tokenizer.
#[derive(Deserialize)]
pub struct Settings {
    pub truncation: Option<Truncation>,
    pub padding: Option<Padding>,
    #[serde(rename = "model")]
    _model: IgnoredAny,
}

#[derive(Deserialize)]
pub struct Truncation {
    max_length: usize,
    pub direction: Option<Side>,
}

#[derive(Deserialize)]
pub struct Padding {
    strategy: Strategy,
    pub direction: Side,
    pub pad_id: u32,
}

#[derive(Deserialize)]
enum Strategy {
    BatchLongest,
    Fixed(usize),
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Side {
    Left,
    Right,
}

impl Settings {
    pub fn read(schema: &Schema) -> Result<Self> {
        serde_json::from_str(text(schema)?).map_err(unreadable)
    }

    pub fn length(&self) -> Option<usize> {
        let padded = match self.padding {
            Some(Padding { strategy: Strategy::Fixed(length), .. }) => Some(length),
            _ => None,
        };
        padded.max(self.cut())
    }

    /// The tokens that a longer text is cut to.
    pub fn cut(&self) -> Option<usize> {
        self.truncation.as_ref().map(|it| it.max_length)
    }
}

pub fn tokenizer(schema: &Schema) -> Result<Tokenizer> {
    tokenizers::from_str(text(schema)?).map_err(unreadable)
}

fn text(schema: &Schema) -> Result<&str> {
    let text = str::from_utf8(schema.file("tokenizer")?).map_err(unreadable)?;
    Ok(text.trim_start_matches('\u{feff}'))
}

fn unreadable(cause: impl Display) -> Error {
    Error::new(format!("its file is not a tokenizer.json in UTF-8: {cause}"))
}
