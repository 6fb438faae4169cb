//! The lines of a text file of any size.

use std::fs::File;
use std::io::{Read, Seek};

use anyhow::{Context, Result, ensure};
use tensormill_core::Error;

const BLOCK_BYTES: usize = 64 << 10;

/// Visits each line that is not blank. The file is UTF-8, or UTF-16 with a byte order mark.
pub fn for_each(mut file: &File, mut visit: impl FnMut(&str) -> Result<()>) -> Result<()> {
    file.rewind()?;
    let (mut decoder, mut block) = (encoding_rs::UTF_8.new_decoder(), vec![0; BLOCK_BYTES]);
    let (mut text, mut line, mut number) = (String::new(), String::new(), 1u64);
    loop {
        let len = file.read(&mut block)?;
        text.clear();
        text.reserve(decoder.max_utf8_buffer_length(len).unwrap_or_default());
        let (_, _, is_malformed) = decoder.decode_to_string(&block[..len], &mut text, len == 0);
        ensure!(!is_malformed, "it is not text in UTF-8 or UTF-16");
        text.extend((len == 0).then_some('\n'));
        for piece in text.split_inclusive('\n') {
            let too_long = |_| Error::Memory(format!("line {number} does not fit in memory"));
            line.try_reserve(piece.len()).map_err(too_long)?;
            line.push_str(piece);
            if piece.ends_with('\n') {
                if !line.trim().is_empty() {
                    let content = line.trim_end_matches(['\r', '\n']);
                    visit(content).with_context(|| format!("line {number}"))?;
                }
                line.clear();
                number += 1;
            }
        }
        if len == 0 {
            return Ok(());
        }
    }
}
