//! Lets plain Cargo link the extension on macOS too.

fn main() {
    pyo3_build_config::add_extension_module_link_args();
    // As in the C library, the built-in AV1 decoder must not export dav1d's names.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,--exclude-libs,ALL");
    }
}
