//! Embeds each component that `components/builtins.txt` names.

use std::path::PathBuf;
use std::{env, fs};

const LIST: &str = "../../components/builtins.txt";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={LIST}");
    let list = fs::read_to_string(LIST)?;
    let names = Vec::from_iter(list.lines());
    Ok(fs::write(
        PathBuf::from(env::var("OUT_DIR")?).join("builtins.rs"),
        format!("embed!{names:?};"),
    )?)
}
