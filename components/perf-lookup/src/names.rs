//! One spelling for each operator and each element type, whichever tool wrote it.

/// Each type's size in bytes, and its spellings, the chosen one first.
const DTYPES: &[(f64, &[&str])] = &[
    (2.0, &["bfloat16", "bf16"]),
    (2.0, &["float16", "fp16", "f16", "half"]),
    (4.0, &["float32", "fp32", "f32", "float"]),
    (8.0, &["float64", "fp64", "f64", "double"]),
    (1.0, &["fp8", "float8", "float8_e4m3fn", "float8_e4m3"]),
    (1.0, &["int8", "signed char"]),
    (1.0, &["uint8", "unsigned char"]),
    (2.0, &["int16", "short", "short int"]),
    (4.0, &["int32", "int"]),
    (8.0, &["int64", "long", "long int"]),
    (1.0, &["bool"]),
];

/// The operators that are the same in any case. Others, such as `Add` and `add`, may be two kernels.
const COMMON: &str = "gemm all_reduce all_gather reduce_scatter attention-prefill attention-decode";

/// `torch.ops.aten.mm.default` and `aten::mm` are both `aten.mm`.
pub fn operator(name: &str) -> String {
    if let Some(common) = COMMON.split(' ').find(|it| it.eq_ignore_ascii_case(name)) {
        return common.into();
    }
    let name = name.trim_start_matches("torch.ops.");
    let end = name.match_indices('.').nth(1).filter(|&(dot, _)| {
        let rest = &name[dot + 1..];
        name.starts_with("aten.") || rest.starts_with(char::is_uppercase) || rest == "default"
    });
    overload(end.map_or(name, |(dot, _)| &name[..dot]))
}

/// Like [`operator`], but with any overload.
pub fn overload(name: &str) -> String {
    name.trim_start_matches("torch.ops.").replace("::", ".")
}

/// `DT_BF16`, `torch.bfloat16` and `c10::BFloat16` are all `bfloat16`.
pub fn dtype(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    let bare = ["dt_", "torch.", "c10::"].iter().find_map(|prefix| name.strip_prefix(prefix));
    let bare = bare.unwrap_or(&name);
    find(bare).map_or(bare, |(_, spellings)| spellings[0]).into()
}

pub fn bytes_of(dtype: &str) -> Option<f64> {
    find(dtype).map(|&(bytes, _)| bytes)
}

/// In the order of their names, with any element types among them spelled as [`dtype`] does.
pub fn keys(keys: &[(String, String)]) -> Vec<(String, String)> {
    let mut keys = Vec::from_iter(keys.iter().map(|(name, value)| {
        (name.clone(), if name.ends_with("dtype") { dtype(value) } else { value.clone() })
    }));
    keys.sort();
    keys
}

/// Whether a key names the hardware.
pub fn is_device(key: &str) -> bool {
    let keys = "device gpu npu hardware accelerator chip device_name gpu_name gpu_type gpu_model";
    keys.split(' ').any(|own| own == key)
}

/// Whether a key's value is the one asked for. `h100` will do for the device `NVIDIA H100 80GB`.
pub fn is_same(key: &str, own: &str, asked: &str) -> bool {
    fn words(name: &str) -> impl Iterator<Item = &str> {
        name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
    }
    let is_there = |word: &str| words(own).any(|it| it.eq_ignore_ascii_case(word));
    own == asked || is_device(key) && words(asked).next().is_some() && words(asked).all(is_there)
}

/// A key's text. One name for the hardware stands for any other.
pub fn key<'a>(keys: &'a [(String, String)], name: &str) -> Option<&'a String> {
    let device = || keys.iter().find(|(own, _)| is_device(name) && is_device(own));
    value_of(keys, name).or_else(|| Some(&device()?.1))
}

pub fn value_of<'a, T>(pairs: &'a [(String, T)], name: &str) -> Option<&'a T> {
    pairs.iter().find(|(own, _)| own == name).map(|(_, value)| value)
}

fn find(dtype: &str) -> Option<&'static (f64, &'static [&'static str])> {
    DTYPES.iter().find(|(_, spellings)| spellings.contains(&dtype))
}
