//! Columns that do not describe a call: other results, and notes on the measuring.

use std::collections::BTreeSet;

use super::sheet::Sheet;

/// Last words of the names of columns that hold other results of a measurement.
const RESULTS: &str = "us ms ns sec secs seconds std stddev stdev sem sd cv iqr var variance err \
    error ci min max mean avg average median tflops gflops flops tflop gflop tops gbps gbs bw \
    busbw algbw bandwidth throughput utilization util occupancy efficiency mfu speedup power watts \
    energy joules temp temperature mhz pct percent cycles time";
/// Names of columns that describe a measurement's taking, and not its call.
const NOTES: &str = "note notes comment comments remark remarks description timestamp ts date \
    datetime run run_id run_name job job_id trial repeat repeats rep reps runs num_runs n_runs \
    samples n_samples num_samples iteration iterations iter iters num_iters n_iters warmup seed id \
    row index idx user author owner commit git_sha status";
/// Words that make a column a result wherever they stand, as in `power_w` or `latency_p99`.
const TELLING: &str = "latency std stddev tflops gflops bandwidth throughput power energy peak";
/// A column whose name starts so describes the call, whatever follows.
pub const KEPT: &str = "keep_";
/// A column whose name starts so never does.
pub const IGNORED: &str = "ignore_";
/// With fewer rows, a column's cells do not show what it is.
const FEWEST_ROWS: usize = 8;

/// Whether a column's name shows that it holds a result or a note.
pub fn is_named_so(name: &str) -> bool {
    let is_among = |words: &str, word: &str| words.split(' ').any(|it| it == word);
    let last = name.rsplit('_').next().unwrap_or(name);
    let is_percentile = last.strip_prefix('p').is_some_and(|it| it.len() > 1 && is_digits(it));
    name.starts_with(IGNORED)
        || is_among(NOTES, name)
        || is_among(RESULTS, last)
        || is_percentile
        || name.ends_with("_at")
        || name.ends_with("_s")
        || name.split('_').any(|word| is_among(TELLING, word))
}

/// The header under which a column describes the call.
#[cfg(not(target_arch = "wasm32"))]
pub fn kept(name: &str) -> String {
    if is_named_so(name) { format!("{KEPT}{name}") } else { name.into() }
}

/// Whether a column's cells show it: dates, or fractions that hardly ever repeat.
pub fn is_filled_so(sheet: &Sheet, at: usize) -> bool {
    let cells = sheet.rows.iter().map(|row| row.cells[at].as_str());
    let cells = Vec::from_iter(cells.filter(|cell| !cell.is_empty()));
    let is_date = |cell: &&str| {
        let parts = Vec::from_iter(cell.split(['-', '/', 'T', ' ']).take(3));
        parts.len() == 3 && parts.iter().all(|it| is_digits(it)) && parts[0].len() == 4
    };
    let is_fraction = |cell: &&&str| sheet.notation.parse(cell).is_some_and(|it| it.fract() != 0.0);
    let most = cells.len() * 3 / 4;
    !cells.is_empty() && cells.iter().all(is_date)
        || cells.len() >= FEWEST_ROWS
            && BTreeSet::from_iter(cells.iter().filter(is_fraction)).len() > most
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
}
