//! Files that time the same calls must agree, or their median would be true of neither.

use std::collections::BTreeMap;

use crate::Table;

/// Noise does not move the median of several calls by this factor.
const MOST_RATIO: f64 = 1.25;
const FEWEST_CALLS: usize = 3;

/// The first two tables of different files that disagree, and how many times slower one is.
/// `files` has the number of each table's file.
pub fn disagreement(tables: &[Table], files: &[usize]) -> Option<([usize; 2], f64)> {
    let (mut first_timings, mut ratios) = (BTreeMap::new(), BTreeMap::<_, Vec<f64>>::new());
    for (at, table) in tables.iter().enumerate() {
        let mut keys = Vec::from_iter(&table.keys);
        keys.sort();
        let known: &mut BTreeMap<_, _> =
            first_timings.entry((&table.operator, keys, &table.axes)).or_default();
        for (point, took) in table.rows() {
            let bits = Vec::from_iter(point.iter().map(|value| value.to_bits()));
            let (first, first_took) = *known.entry(bits).or_insert((at, took));
            if files[first] != files[at] {
                ratios.entry([first, at]).or_default().push(took / first_took);
            }
        }
    }
    ratios.into_iter().filter(|(_, all)| all.len() >= FEWEST_CALLS).find_map(|(pair, mut all)| {
        all.sort_by(f64::total_cmp);
        let median = all[all.len() / 2];
        Some((pair, median.max(1.0 / median))).filter(|&(_, ratio)| ratio > MOST_RATIO)
    })
}
