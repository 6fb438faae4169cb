//! Frozen recipes.

use std::io::{Cursor, Write};
use std::sync::LazyLock;

use tensormill::{FieldSchema, FrozenRecipe, Tensor, Tensors};
use tensormill_core::{byte_len, sha256};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::MOST_VALUES;
use crate::recipe::HOST;

/// The name, SHA-256 and bytes of each.
static PLUGINS: LazyLock<[(&str, String, &[u8]); 2]> = LazyLock::new(|| {
    let normalize: &[u8] = include_bytes!("../../../components/built/normalize.wasm");
    let delta: &[u8] = include_bytes!("../../../components/built/delta-actions.wasm");
    [("normalize", normalize), ("delta-actions", delta)].map(|(name, it)| (name, sha256(it), it))
});

/// Whatever opens must run in both directions or give an error, and open again once it is saved.
///
/// The input is an archive. Since no mutation would keep an archive's checksums, it may also be
/// `frozen.json`, a line of `---` and `recipe.toml`, with `$NAME` for a built-in's SHA-256.
pub fn frozen(input: &[u8]) -> Option<()> {
    let members = str::from_utf8(input).ok().and_then(|text| text.split_once("\n---\n"));
    let bytes = members.map_or_else(|| input.into(), |(steps, recipe)| archive(steps, recipe));
    let frozen = FrozenRecipe::from_bytes("fuzzed", &bytes, &HOST).ok()?;
    let forward = frozen.normalize(zeros(frozen.inputs())?);
    let inverse = frozen.denormalize(zeros(frozen.outputs())?);
    // Saving compresses the plugins, which is slow.
    if frozen.steps().next().is_none() {
        let saved = frozen.to_bytes().expect("it can be saved");
        let again = FrozenRecipe::from_bytes("saved", &saved, &HOST).expect("and opened again");
        assert_eq!(again.outputs(), frozen.outputs());
    }
    forward.and(inverse).ok().map(drop)
}

fn archive(steps: &str, recipe: &str) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let mut add = |name: &str, bytes: &[u8]| {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        zip.start_file(name, options).expect("the name is new");
        zip.write_all(bytes).expect("it is in memory");
    };
    let mut steps = steps.to_owned();
    for (name, sha256, bytes) in &*PLUGINS {
        steps = steps.replace(&format!("${name}"), sha256);
        if steps.contains(sha256) {
            add(&format!("plugins/{sha256}.wasm"), bytes);
        }
    }
    add("frozen.json", steps.as_bytes());
    add("recipe.toml", recipe.as_bytes());
    zip.finish().expect("it is in memory").into_inner()
}

fn zeros(fields: &[FieldSchema]) -> Option<Tensors> {
    let zeros = |field: &FieldSchema| {
        let shape = field.batch_shape(2);
        let bytes = byte_len(field.dtype, &shape).filter(|&bytes| bytes <= MOST_VALUES)?;
        Some((field.name.clone(), Tensor::from_bytes(field.dtype, shape, vec![0; bytes]).ok()?))
    };
    fields.iter().map(zeros).collect()
}
