//! Runs [`tensormill_fuzz::cell`] under libFuzzer.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    tensormill_fuzz::cell(input);
});
