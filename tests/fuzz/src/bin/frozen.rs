//! Runs [`tensormill_fuzz::frozen`] under libFuzzer.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    tensormill_fuzz::frozen(input);
});
