//! Runs [`tensormill_fuzz::profile`] under libFuzzer.

#![no_main]

libfuzzer_sys::fuzz_target!(
    // libFuzzer's hook would abort even at a panic of the Parquet library that the importer catches.
    init: drop(std::panic::take_hook()),
    |input: &[u8]| { tensormill_fuzz::profile(input); }
);
