//! What a planner asks of latencies: a whole model's price, and what to measure next.

use anyhow::{Context, Result};
use serde_json::json;
use tensormill::Host;
use tensormill::perf::{self, Call, Estimate, Lookup, Profile, Source};
use tensormill_testing::fixture;

use crate::python::Python;
use crate::race::Line;

type Rows = Vec<(Call, f64)>;

const SPLITS: [&str; 5] = ["h100-gemm", "h100-prefill", "a100-mlp", "a100-all-reduce", "h100-nccl"];
const SEEDS: u64 = 8;
/// For each table: the random rows to start from, and the rows after each round of suggestions.
const ROUNDS: [usize; 4] = [4, 8, 16, 24];
/// Batches and lengths, of which `perf_model.py` measures none.
const MODEL_SIZES: [[u32; 2]; 4] = [[1, 16], [1, 64], [1, 256], [4, 128]];

/// aiconfigurator's decoding table changes its kernel between batches of 512 and 1,024.
pub fn kernel_switch() -> Result<Line> {
    let mut all = rows("tables/aiconfigurator/h100_vllm_0.24.0_generation_attention_perf.parquet")?;
    all.retain(|(call, _)| {
        let keys = [call.text("kv_dtype"), call.text("window")];
        call.value("head_dim") == Some(128.0) && keys == [Some("bfloat16"), Some("0")]
    });
    let (train, test): (Rows, Rows) =
        all.into_iter().partition(|it| it.0.value("batch") <= Some(512.0));
    let covered = mean(&fit(&train)?, &test, |it, took| f64::from(it.covers(took)))?;
    let cells =
        ["Coverage past a change of kernel", &format!("{covered:.1}%"), "", "", "", "at least 75%"];
    Ok(Line::new(cells.map(String::from), covered >= 75.0))
}

/// The error with suggested rows, beside that with as many and with twice as many random ones.
pub fn suggestions() -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for split in SPLITS {
        let [pool, test] =
            ["train", "test"].map(|it| rows(&format!("splits/{split}.random.{it}.csv")));
        let (pool, test) = (pool?, test?);
        let tables = pool.chunk_by(|a, b| (&a.0.operator, &a.0.keys) == (&b.0.operator, &b.0.keys));
        let tables = Vec::from_iter(tables.filter(|rows| rows.len() >= 2 * ROUNDS[3]));
        let is_of = |row: &(Call, f64)| {
            tables
                .iter()
                .any(|it| (&it[0].0.operator, &it[0].0.keys) == (&row.0.operator, &row.0.keys))
        };
        let test = Vec::from_iter(test.into_iter().filter(is_of));
        let error =
            |rows: &Rows| mean(&fit(rows)?, &test, |it, took| (it.latency_us / took - 1.0).abs());
        let calls = Vec::from_iter(tables.concat().into_iter().map(|row| row.0));
        let (pool, mut sums) = (tables.concat(), [0.0; 3]);
        for seed in 0..SEEDS {
            let random =
                |count| Vec::from_iter(tables.iter().flat_map(|rows| drawn(rows, count, seed)));
            let mut chosen = random(ROUNDS[0]);
            for rows in &ROUNDS[1..] {
                let count = rows * tables.len() - chosen.len();
                let found = perf::suggest_among(&fit(&chosen)?, &calls, count)?;
                chosen.extend(found.iter().map(|it| pool[it.place].clone()));
            }
            for (sum, rows) in
                sums.iter_mut().zip([chosen, random(ROUNDS[3]), random(2 * ROUNDS[3])])
            {
                *sum += error(&rows)? / SEEDS as f64;
            }
        }
        let [suggested, as_many, twice] = sums;
        let cells = [
            format!("Error on {split} with {} suggested rows", ROUNDS[3] * tables.len()),
            format!("{suggested:.1}%"),
            "as many random rows; twice as many".into(),
            format!("{as_many:.1}%; {twice:.1}%"),
            format!("{:.2}×; {:.2}×", suggested / as_many, suggested / twice),
            "at most 1× the second".into(),
        ];
        lines.push(Line::new(cells, suggested <= twice));
    }
    Ok(lines)
}

pub fn model() -> Result<Vec<Line>> {
    let mut python = Python::start_with(include_str!("../perf_model.py"))?;
    let line = |[batch, length]: [u32; 2]| {
        let mut ask = |job| anyhow::Ok(1e3 * python.time(&json!([job, batch, length]))?);
        let (price, real) = (ask("latency_us")?, ask("real")?);
        let cells = [
            format!("Price of distilgpt2 on {batch} × {length} tokens"),
            format!("{price:.0} ms ({:.0} to {:.0})", ask("low_us")?, ask("high_us")?),
            "its real time".into(),
            format!("{real:.0} ms"),
            format!("{:+.1}%", 100.0 * (price / real - 1.0)),
            "within 15%".into(),
        ];
        Ok(Line::new(cells, (price / real - 1.0).abs() <= 0.15))
    };
    MODEL_SIZES.into_iter().map(line).collect()
}

fn rows(file: &str) -> Result<Rows> {
    let read = perf::read(fixture("data/perf").join(file), &Host::new())?.rows.into_iter();
    let mut rows = Vec::from_iter(read.filter_map(|it| Some((it.call, it.latency_us?))));
    rows.sort_by(|a, b| (&a.0.operator, &a.0.keys).cmp(&(&b.0.operator, &b.0.keys)));
    Ok(rows)
}

fn fit(rows: &Rows) -> Result<Source> {
    Ok(Source::from_profile(Profile::from_rows(rows.clone()), &Host::new())?)
}

/// In percent.
fn mean(source: &Source, test: &Rows, score: impl Fn(Estimate, f64) -> f64) -> Result<f64> {
    let answers = source.lookup_many(&Vec::from_iter(test.iter().map(|row| row.0.clone())))?;
    let scores = answers.iter().zip(test).map(|(answer, row)| Some(score(answer.estimate?, row.1)));
    Ok(100.0 * scores.sum::<Option<f64>>().context("a call was missed")? / test.len() as f64)
}

fn drawn(rows: &[(Call, f64)], count: usize, seed: u64) -> Rows {
    let mut order = Vec::from_iter(0..rows.len());
    order.sort_by_cached_key(|at| {
        let mut hasher = std::hash::DefaultHasher::new();
        std::hash::Hash::hash(&(seed, at), &mut hasher);
        std::hash::Hasher::finish(&hasher)
    });
    order[..count].iter().map(|&at| rows[at].clone()).collect()
}
