//! The digest that shows two runs to have given the same bits.

use sha2::{Digest as _, Sha256};

use crate::{Batch, DType, Tensor, Texts, text};

/// The SHA-256 of some bytes, in hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    text::hex(&Sha256::digest(bytes))
}

/// SHA-256 over a sequence of batches. `docs/reference/file-formats.md` defines the bytes that go in.
#[derive(Clone, Default)]
pub struct Digest(Sha256);

impl Digest {
    /// The digest of no batches.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a batch.
    pub fn update(&mut self, batch: &Batch) {
        self.update_fields(batch.iter(), batch.texts());
    }

    /// Adds a batch by its tensors, which come in name order, and its texts.
    #[doc(hidden)]
    pub fn update_fields<'a>(
        &mut self,
        tensors: impl Iterator<Item = (&'a str, &'a Tensor)>,
        texts: &Texts,
    ) {
        let mut texts = texts.iter().peekable();
        for (name, tensor) in tensors {
            while let Some((name, texts)) = texts.next_if(|(own, _)| own.as_str() < name) {
                self.update_texts(name, texts);
            }
            self.update_field(name, tensor);
        }
        texts.for_each(|(name, texts)| self.update_texts(name, texts));
    }

    /// Adds one text for each sample, at that name's place among the batch's fields.
    pub fn update_texts(&mut self, name: &str, texts: &[impl AsRef<str>]) {
        [name, "str"].into_iter().for_each(|text| self.text(text));
        [1, texts.len()].into_iter().for_each(|number| self.number(number));
        texts.iter().for_each(|text| self.text(text.as_ref()));
    }

    /// Adds one field of a batch. A batch's fields go in name order.
    pub fn update_field(&mut self, name: &str, tensor: &Tensor) {
        [name, tensor.dtype().name()].into_iter().for_each(|text| self.text(text));
        self.number(tensor.shape().len());
        tensor.shape().iter().for_each(|&axis| self.number(axis));

        // Engines differ in which NaN they produce, so each counts as the positive quiet one.
        macro_rules! floats {
            ($bits:ty, infinity = $infinity:expr, nan = $nan:expr) => {{
                let is_nan = |bits: $bits| bits & (<$bits>::MAX >> 1) > $infinity;
                for block in bytemuck::cast_slice::<u8, $bits>(tensor.bytes()).chunks(4096) {
                    if block.iter().fold(false, |any, &bits| any | is_nan(bits)) {
                        let canonical = block.iter().map(|&b| if is_nan(b) { $nan } else { b });
                        self.0.update(bytemuck::cast_slice(&canonical.collect::<Vec<_>>()));
                    } else {
                        self.0.update(bytemuck::cast_slice(block));
                    }
                }
            }};
        }
        match tensor.dtype() {
            DType::Float16 => floats!(u16, infinity = 0x7c00, nan = 0x7e00),
            DType::BFloat16 => floats!(u16, infinity = 0x7f80, nan = 0x7fc0),
            DType::Float32 => floats!(u32, infinity = 0x7f80 << 16, nan = 0x7fc0 << 16),
            DType::Float64 => floats!(u64, infinity = 0x7ff0 << 48, nan = 0x7ff8 << 48),
            _ => self.0.update(tensor.bytes()),
        }
    }

    fn text(&mut self, text: &str) {
        self.number(text.len());
        self.0.update(text);
    }

    fn number(&mut self, number: usize) {
        self.0.update((number as u64).to_le_bytes());
    }

    /// The digest so far, in hexadecimal.
    pub fn hex(&self) -> String {
        text::hex(&self.0.clone().finalize())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_nans_are_alike_and_nothing_else_is() {
        let digest = |bits: u32| {
            let mut digest = Digest::new();
            digest.update_field("x", &Tensor::from_slice(&[1], &[f32::from_bits(bits)]).unwrap());
            digest.hex()
        };
        assert_eq!(digest(0x7fc0_0000), digest(0xff80_0001));
        assert_ne!(digest(0x7fc0_0000), digest(0x7f80_0000));
        assert_ne!(digest(0), digest(0x8000_0000));
    }
}
