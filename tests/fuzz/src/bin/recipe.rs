//! Runs [`tensormill_fuzz::recipe`] under libFuzzer.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    tensormill_fuzz::recipe(input);
});
