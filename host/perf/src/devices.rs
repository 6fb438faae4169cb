//! What files say of the device that they were measured on.

/// The names of columns and titles that name a device.
const KEYS: &str =
    "device gpu npu hardware accelerator chip device_name gpu_name gpu_type gpu_model";
/// Accelerators that a path may name.
const MODELS: &str = "v100 a10 a10g a30 a40 a100 a800 a6000 h20 h100 h200 h800 gh200 b100 b200 \
    b300 gb200 gb300 t4 l4 l20 l40 l40s rtx3090 rtx4090 rtx5090 mi100 mi210 mi250 mi250x mi300 \
    mi300x mi325x mi355x 310p 910b 910c gaudi2 gaudi3";
const VARIANTS: &str = "pcie sxm sxm2 sxm4 sxm5 nvl 16gb 32gb 40gb 80gb 94gb 96gb";

pub fn is_key(name: &str) -> bool {
    KEYS.split(' ').any(|key| key == name)
}

/// Whether a device's text is only its place in a machine, such as `cuda:0`.
pub fn is_place(device: &str) -> bool {
    let kind = device.split(':').next().unwrap_or_default();
    ["cuda", "gpu", "npu", "xpu"].iter().any(|it| kind.eq_ignore_ascii_case(it))
}

/// The accelerator in a file's name, or else in the nearest folder's, with its variant.
pub fn in_path(path: &str) -> Option<String> {
    path.rsplit(['/', '\\']).find_map(|part| {
        let among = |names: &'static str| {
            let words = part.split(|c: char| !c.is_alphanumeric());
            words.filter_map(move |word| names.split(' ').find(|it| word.eq_ignore_ascii_case(it)))
        };
        Some(among(VARIANTS).fold(among(MODELS).next()?.to_owned(), |name, it| name + " " + it))
    })
}

/// The device of a title such as `# GPU: A100`, whose cells have been joined by colons.
pub fn in_title(title: &str) -> Option<&str> {
    let mut words = title.split([':', '=', ',', ';']).map(str::trim).filter(|it| !it.is_empty());
    words.find(|word| is_key(&word.trim_start_matches(['#', ' ']).to_lowercase()))?;
    words.next()
}

/// Whether `asked` is a device's name, or some of its words: `h100` names `NVIDIA H100 80GB HBM3`.
pub fn is_named(device: &str, asked: &str) -> bool {
    let words = |name: &str| {
        let words = name.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty());
        Vec::from_iter(words.map(str::to_lowercase))
    };
    let (own, asked) = (words(device), words(asked));
    !asked.is_empty() && asked.iter().all(|word| own.contains(word))
}
