//! Known answers, and properties against plain formulas.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tensormill_normalize::{Config, Mode, Normalize, Statistics};
use tensormill_sdk::prelude::*;
use tensormill_sdk::statistics::Accumulator;
use tensormill_sdk::{Element, Rng};

const MODES: [Mode; 3] = [Mode::MeanStd, Mode::MinMax, Mode::Quantile];

fn rows<T: Element>(columns: usize, cells: &[T]) -> Tensor {
    Tensor::from_slice(&[(cells.len() / columns) as u64, columns as u64], cells)
}

fn field(block: &Tensor) -> Field {
    Field::new("x", block.dtype, &block.shape[1..])
}

fn accumulator(block: &Tensor, levels: &[f64]) -> Result<Statistics> {
    Statistics::new(Config { quantiles: levels.to_vec() }, &field(block))
}

fn summarize(block: &Tensor, mask: Option<&[u8]>, levels: &[f64]) -> Result<Summary> {
    let mut statistics = accumulator(block, levels)?;
    loop {
        statistics.update(block, mask)?;
        if let Some(summary) = statistics.end_pass()? {
            return Ok(summary);
        }
    }
}

/// The normalized block, and what the inverse makes of that.
fn round_trip(block: &Tensor, mode: Mode) -> Result<(Vec<f32>, Tensor)> {
    let mut normalize = Normalize::new([("x".into(), mode)].into());
    normalize
        .prepare(&Schema::new([field(block)]), vec![summarize(block, None, &[0.01, 0.99])?])?;
    let mut batch = Batch::new().with("x", block.clone());
    normalize.forward(&mut batch)?;
    let normalized = batch.tensor("x")?.as_slice()?.to_vec();
    normalize.inverse(&mut batch)?;
    Ok((normalized, batch.remove("x")?))
}

#[test]
fn a_large_offset_or_a_narrow_type_costs_no_precision() -> Result<()> {
    let std = |block: Tensor| summarize(&block, None, &[]).map(|summary| summary.std[0]);
    assert_eq!(std(rows(1, &[10000f32, 10001.0, 10002.0]))?, (2.0f64 / 3.0).sqrt());
    assert_eq!(std(rows(1, &[0u8, 255]))?, 127.5);
    assert_eq!(std(rows(1, &[101_325.1f32; 10_000]))?, 0.0);
    assert_eq!(std(rows(1, &[101_325.1f64; 10_000]))?, 0.0);
    Ok(())
}

#[test]
fn a_constant_column_normalizes_to_zero_and_back() -> Result<()> {
    for block in [rows(1, &[0.1f32; 1000]), rows(1, &[0.1f64; 1000]), rows(1, &[-7i16; 1000])] {
        for mode in MODES {
            assert_eq!(round_trip(&block, mode)?, (vec![0.0; 1000], block.clone()));
        }
    }
    Ok(())
}

#[test]
fn a_range_that_is_only_rounding_is_not_blown_up() -> Result<()> {
    let mut cells = [0.3, 0.1 + 0.2].repeat(200);
    cells.push(1.3);
    assert_eq!(round_trip(&rows(1, &cells), Mode::Quantile)?.0[400], 1.0);
    Ok(())
}

#[test]
fn each_mode_has_its_formula() -> Result<()> {
    let ramp = rows(1, &(0..=100).collect::<Vec<u8>>());
    for (mode, spread) in MODES.into_iter().zip([850f64.sqrt(), 50.0, 49.0]) {
        let expected = (0..=100).map(|x| ((f64::from(x) - 50.0) / spread) as f32).collect();
        assert_eq!(round_trip(&ramp, mode)?, (expected, ramp.clone()));
    }
    Ok(())
}

#[test]
fn non_finite_and_masked_cells_are_left_out_and_counted() -> Result<()> {
    let block = rows(2, &[1.0, f32::NAN, f32::INFINITY, 5.0, 3.0, 7.0, 100.0, f32::NAN]);
    let summary = summarize(&block, Some(&[1, 1, 1, 1, 1, 1, 0, 1]), &[0.5])?;
    assert_eq!([summary.used, summary.non_finite, summary.masked], [[2, 2], [1, 2], [1, 0]]);
    assert_eq!([&summary.mean, &summary.quantiles[0].values], [&[2.0, 6.0]; 2]);
    assert_eq!(summary.max, [3.0, 7.0]);
    Ok(())
}

#[test]
fn a_column_without_a_finite_value_is_refused() {
    let error = round_trip(&rows(2, &[1.0, f32::NAN]), Mode::MeanStd).unwrap_err();
    assert_eq!(error.field.as_deref(), Some("x"));
    assert!(error.message.starts_with("column 1 has no finite value"), "{}", error.message);
}

#[test]
fn an_image_has_a_column_for_each_channel() -> Result<()> {
    let image = Tensor::from_slice(&[1, 2, 1, 3], &[0u8, 10, 20, 2, 12, 22]);
    let summary = summarize(&image, None, &[])?;
    assert_eq!((summary.shape, summary.mean), (vec![3], vec![1.0, 11.0, 21.0]));
    Ok(())
}

#[test]
fn partial_results_merge_to_the_same_bits_in_every_pass() -> Result<()> {
    let mut rng = Rng::new(5);
    let cells: Vec<f64> = (0..2000).map(|_| rng.normal()).collect();
    let (first, second) = (rows(2, &cells[..1024]), rows(2, &cells[1024..]));
    let mut workers = [accumulator(&first, &[0.3])?, accumulator(&second, &[0.3])?];
    let merged = loop {
        workers[0].update(&first, None)?;
        workers[1].update(&second, None)?;
        let partials = [workers[0].take_partial()?, workers[1].take_partial()?];
        let mut result = None;
        for worker in &mut workers {
            partials.iter().try_for_each(|partial| worker.merge(partial))?;
            result = worker.end_pass()?;
        }
        assert!(workers[0].merge(&partials[0]).is_err(), "a stale partial result is refused");
        if let Some(summary) = result {
            break summary;
        }
    };
    let mut alone = accumulator(&first, &[0.3])?;
    let unsplit = loop {
        [&first, &second].into_iter().try_for_each(|block| alone.update(block, None))?;
        if let Some(summary) = alone.end_pass()? {
            break summary;
        }
    };
    assert_eq!(merged, unsplit);
    Ok(())
}

#[test]
fn data_that_changes_between_passes_is_refused() -> Result<()> {
    let block = rows(1, &[1.001, 1.002, 1.003]);
    let mut statistics = accumulator(&block, &[0.5])?;
    statistics.update(&block, None)?;
    assert_eq!(statistics.end_pass()?, None);
    statistics.update(&rows(1, &[1.001, 5.0, 1.003]), None)?;
    assert!(statistics.end_pass().is_err());
    Ok(())
}

fn column() -> impl Strategy<Value = Vec<f64>> {
    let ties = (-3..4).prop_map(f64::from);
    let cell = prop_oneof![-1e6..1e6, 100.0..100.001, ties, (-1e3f32..1e3).prop_map(f64::from)];
    vec(cell, 1..1500)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn statistics_match_plain_formulas(mut cells in column(), level in 0.0..=1.0) {
        let summary = summarize(&rows(1, &cells), None, &[0.0, level, 1.0])?;
        cells.sort_by(f64::total_cmp);
        let n = cells.len() as f64;
        let mean = cells.iter().sum::<f64>() / n;
        let std = (cells.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / n).sqrt();
        let position = (n - 1.0) * level;
        let (low, high) = (cells[position.floor() as usize], cells[position.ceil() as usize]);
        let quantile = |index: usize| summary.quantiles[index].values[0];
        prop_assert!((summary.mean[0] - mean).abs() < 1e-8 && (summary.std[0] - std).abs() < 1e-8);
        prop_assert!((quantile(1) - (low + (high - low) * position.fract())).abs() < 1e-9);
        prop_assert_eq!([summary.min[0], quantile(0)], [cells[0]; 2]);
        prop_assert_eq!([summary.max[0], quantile(2)], [cells[cells.len() - 1]; 2]);
    }

    #[test]
    fn columns_of_any_width_stay_apart(cells in column(), width in 1..12usize, gap in 2..900usize) {
        let spoil = |(at, cell): (usize, &f64)| if at % gap == 1 { f32::NAN } else { *cell as f32 };
        let cells: Vec<f32> = cells.repeat(width).iter().enumerate().map(spoil).collect();
        let summary = summarize(&rows(width, &cells), None, &[])?;
        for column in 0..width {
            let finite = cells[column..].iter().step_by(width).filter(|cell| cell.is_finite());
            let finite: Vec<f64> = finite.map(|&cell| cell.into()).collect();
            prop_assert_eq!(summary.used[column], finite.len() as u64);
            if let Some(max) = finite.iter().copied().reduce(f64::max) {
                let mean = finite.iter().sum::<f64>() / finite.len() as f64;
                prop_assert!((summary.mean[column] - mean).abs() < 1e-8 && summary.max[column] == max);
            }
        }
    }

    #[test]
    fn the_inverse_undoes_every_mode(cells in column(), columns in 1..6usize) {
        let cells = cells.repeat(columns);
        let largest = cells.iter().fold(0.0, |largest: f64, cell| largest.max(cell.abs()));
        for mode in MODES {
            let (_, back) = round_trip(&rows(columns, &cells), mode)?;
            for (back, cell) in back.as_slice::<f64>()?.iter().zip(&cells) {
                prop_assert!((back - cell).abs() <= largest * 2.0 * f64::from(f32::EPSILON));
            }
        }
    }
}
