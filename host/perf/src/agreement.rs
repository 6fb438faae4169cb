//! Files that time the same calls must agree, or their median would be true of neither.

use std::collections::BTreeMap;

use crate::{Call, Profile, devices};

/// Noise does not move several rows of a benchmark by this factor.
const MOST_RATIO_OF_ROWS: f64 = 1.25;
/// Calls with operands come from running programs, whose timings vary more.
const MOST_RATIO_OF_CALLS: f64 = 1.5;
/// Among fewer calls than this one may be an outlier, so only a larger factor counts.
const FEWEST_CALLS: usize = 3;
const MOST_RATIO_OF_FEW: f64 = 2.0;

/// Two files that time the same calls far apart.
pub struct Disagreement {
    pub files: [usize; 2],
    pub operator: String,
    pub ratio: f64,
}

/// For each call, the files that time it, each with its latencies.
type Timings<K> = BTreeMap<K, BTreeMap<usize, Vec<f64>>>;

/// The files' numbers are given for each of the profile's tables, and for each of its measurements.
pub fn disagreement(
    profile: &Profile,
    files_of_tables: &[usize],
    files_of_calls: &[usize],
) -> Option<Disagreement> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for (table, &file) in profile.tables.iter().zip(files_of_tables) {
        let name = (&table.operator, same_keys(&table.keys), &table.axes);
        alike.entry(name).or_default().push((table, file));
    }
    let mut shared = alike.into_values().filter(|tables| tables.len() > 1);
    let of_tables = shared.find_map(|tables| {
        let mut timings = Timings::new();
        for &(table, file) in &tables {
            for (point, took) in table.rows() {
                let bits = Vec::from_iter(point.iter().map(|value| value.to_bits()));
                let files = timings.entry((&table.operator, bits)).or_default();
                files.entry(file).or_default().push(took);
            }
        }
        first_apart(timings, MOST_RATIO_OF_ROWS)
    });
    of_tables.or_else(|| {
        let mut timings = Timings::new();
        for (measured, &file) in profile.measurements.iter().zip(files_of_calls) {
            let files = timings.entry((&measured.call.operator, identity(&measured.call)));
            files.or_default().entry(file).or_default().extend(&measured.latencies_us);
        }
        first_apart(timings, MOST_RATIO_OF_CALLS)
    })
}

fn first_apart<K>(timings: Timings<(&String, K)>, most: f64) -> Option<Disagreement> {
    let mut ratios = BTreeMap::<_, Vec<_>>::new();
    for ((operator, _), files) in timings {
        let mut medians = files.into_iter().filter(|it| !it.1.is_empty()).map(|(file, mut all)| {
            all.sort_by(f64::total_cmp);
            (file, all[all.len() / 2])
        });
        let Some((first, first_took)) = medians.next() else { continue };
        for (file, took) in medians {
            let ratio = (took / first_took).max(first_took / took);
            ratios.entry([first, file]).or_default().push((ratio, operator));
        }
    }
    ratios.into_iter().find_map(|(files, mut all)| {
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (ratio, operator) = all[(all.len() - 1) / 2];
        let most = if all.len() < FEWEST_CALLS { MOST_RATIO_OF_FEW } else { most };
        (ratio > most).then(|| Disagreement { files, operator: operator.clone(), ratio })
    })
}

fn identity(call: &Call) -> String {
    let inputs = call.inputs.iter().map(|it| (&it.shape, same_dtype(&it.dtype)));
    format!("{:?}", (Vec::from_iter(inputs), &call.axes, same_keys(&call.keys)))
}

fn same_keys(keys: &[(String, String)]) -> Vec<(&String, String)> {
    let mut keys = Vec::from_iter(keys.iter().map(|(name, value)| match name {
        _ if name.ends_with("dtype") => (name, same_dtype(value)),
        _ if devices::is_key(name) => (name, value.to_lowercase()),
        _ => (name, value.clone()),
    }));
    keys.sort();
    keys
}

/// One spelling for the types that profiles spell in several ways.
pub fn same_dtype(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    let bare = ["dt_", "torch.", "c10::"].iter().find_map(|prefix| name.strip_prefix(prefix));
    match bare.unwrap_or(&name) {
        "bf16" => "bfloat16",
        "fp16" | "f16" | "half" => "float16",
        "fp32" | "f32" | "float" => "float32",
        "fp64" | "f64" | "double" => "float64",
        "float8" | "float8_e4m3fn" | "float8_e4m3" => "fp8",
        other => other,
    }
    .into()
}
