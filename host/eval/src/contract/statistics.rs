//! Statistics give known answers, leave gaps out, and merge.

use anyhow::{Result, bail, ensure};
use tensormill::{Dataset, Host, StatisticsOptions, Summary, Tensor};

use crate::report::Checks;

const LEVELS: [f64; 2] = [0.01, 0.99];
const MOST_PASSES: usize = 64;

pub fn check(host: &Host, checks: &mut Checks<'_>) -> Result<()> {
    // 10,000 to 11,000 out of order, beside a constant. Then a NaN, an infinity and a masked row.
    let mut rows = Vec::from_iter((0..1001).map(|at| [(10_000 + at * 17 % 1001) as f32, 0.5]));
    rows.extend([[f32::NAN, f32::INFINITY], [-1e9, 1e9]]);
    let table = Tensor::from_slice(&[rows.len(), 2], rows.as_flattened())?;
    let mask = Vec::from_iter((1..=rows.len()).map(|row| row < rows.len()));
    let mask = Tensor::from_slice(&[mask.len()], &mask)?;
    let dataset =
        Dataset::from_tensors([("x", table.clone()), ("mask", mask)], Some(vec![1001, 1003]))?;
    let options = StatisticsOptions::new().quantiles(LEVELS);
    let summarize = |options: StatisticsOptions| Ok(host.statistics(&dataset, "x", &options)?);

    let clean = || summarize(options.clone().episodes(0..1));
    let Some(summary) = checks.needs("runs as it declares", clean)? else { return Ok(()) };
    checks.check("known answers", || check_answers(&summary));
    checks.check("same bits on a second run", || {
        ensure!(format!("{:?}", clean()?) == format!("{summary:?}"), "the two summaries differ");
        Ok(())
    });
    checks.check("gaps are left out and counted", || {
        let summary = summarize(options.clone().mask("mask"))?;
        let counts = [&summary.non_finite, &summary.masked];
        ensure!(
            counts == [&[1, 1]; 2],
            "{counts:?} cells count as not finite and masked, not 1 each"
        );
        check_answers(&summary)
    });
    checks.check("partial results merge", || {
        let field = dataset.field("x")?.schema();
        let mut workers = [host.accumulator(&field, &LEVELS)?, host.accumulator(&field, &LEVELS)?];
        for _ in 0..MOST_PASSES {
            let mut partials = Vec::new();
            for (worker, rows) in workers.iter_mut().zip([0..300, 300..1001]) {
                worker.update(table.rows(rows), None)?;
                partials.push(worker.take_partial()?);
            }
            for worker in &mut workers {
                partials.iter().try_for_each(|partial| worker.merge(partial))?;
                if let Some(summary) = worker.end_pass()? {
                    return check_answers(&summary);
                }
            }
        }
        bail!("it asked for more than {MOST_PASSES} passes")
    });
    Ok(())
}

fn check_answers(summary: &Summary) -> Result<()> {
    let Summary { used, mean, std, min, max, quantiles, .. } = summary;
    ensure!(*used == [1001; 2], "the counts are {used:?}, expected [1001, 1001]");
    let [low, high] = &quantiles[..] else { bail!("{} quantiles, expected 2", quantiles.len()) };
    // n consecutive integers have the variance (n² - 1) / 12.
    let deviation = ((1001.0f64 * 1001.0 - 1.0) / 12.0).sqrt();
    for (name, got, expected) in [
        ("mean", mean, [10_500.0, 0.5]),
        ("std", std, [deviation, 0.0]),
        ("min", min, [10_000.0, 0.5]),
        ("max", max, [11_000.0, 0.5]),
        ("q01", &low.values, [10_010.0, 0.5]),
        ("q99", &high.values, [10_990.0, 0.5]),
    ] {
        let is_right = got.len() == 2 && (0..2).all(|at| (got[at] - expected[at]).abs() < 1e-6);
        ensure!(is_right, "the {name} is {got:?}, expected {expected:?}");
    }
    Ok(())
}
