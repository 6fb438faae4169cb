//! Runs [`tensormill_fuzz::plan`] under libFuzzer.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    tensormill_fuzz::plan(input);
});
