//! Sources of latencies, with the built component.

#![allow(clippy::unwrap_used)]

mod estimates;
mod formats;
mod matching;
mod real_data;
mod sources;

use tensormill::Host;
use tensormill::perf::{Call, Estimate, Lookup, Profile, Source};

fn source(rows: impl IntoIterator<Item = (Call, f64)>) -> Source {
    Source::from_profile(Profile::from_rows(rows), &Host::new()).unwrap()
}

/// A source of these files, each with its name.
fn imported(files: &[(&str, &str)]) -> Source {
    let mut profile = Profile::default();
    for (name, text) in files {
        profile.import(name, text.as_bytes()).unwrap();
    }
    Source::from_profile(profile, &Host::new()).unwrap()
}

fn gemm(m: impl Into<f64>, n: impl Into<f64>, k: impl Into<f64>) -> Call {
    Call::new("gemm").axis("m", m).axis("n", n).axis("k", k)
}

fn shaped(operator: &str, shapes: &[&[u64]], dtype: &str) -> Call {
    shapes.iter().fold(Call::new(operator), |call, &shape| call.input(shape, dtype))
}

fn estimate(source: &impl Lookup, call: &Call) -> Estimate {
    let answer = source.lookup(call).unwrap();
    answer.estimate.unwrap_or_else(|| panic!("{answer:?}"))
}

/// The rule that matched, or the reason for the miss.
fn rule(source: &impl Lookup, call: &Call) -> String {
    source.lookup(call).unwrap().parts.remove(0).rule
}

/// Numbers from 0 to 1, by Knuth's linear congruence.
fn uniform(mut state: u64) -> impl FnMut() -> f64 {
    move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 11) as f64 / (1u64 << 53) as f64
    }
}
