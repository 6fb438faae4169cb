//! Where a libavcodec may be.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs};

/// Names one library, or with `none` rules them all out.
pub const VARIABLE: &str = "TENSORMILL_LIBAVCODEC";
/// From FFmpeg 4 to a few that are yet to come.
const VERSIONS: std::ops::RangeInclusive<u32> = 58..=68;

static PREFERRED: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Has these folders searched first. Python names its PyAV's and its own, once.
pub fn search_for_libavcodec_in(folders: Vec<PathBuf>) {
    let _ = PREFERRED.set(folders);
}

fn entries(folder: &Path, matches: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    let named = all.filter(|entry| entry.file_name().to_str().is_some_and(&matches));
    let mut paths = Vec::from_iter(named.map(|entry| entry.path()));
    paths.sort_by(|a, b| b.cmp(a));
    paths
}

/// The environments that are active, or that this program or the first Python lies in.
fn prefixes() -> Vec<PathBuf> {
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let path = env::var_os("PATH").unwrap_or_default();
    let python = env::split_paths(&path).map(|it| it.join("python3")).find(|it| it.is_file());
    let programs = env::current_exe().into_iter().chain(python);
    let around = programs.filter_map(|program| Some(program.parent()?.parent()?.to_owned()));
    let usual = env::home_dir().map(|home| home.join(".local")).into_iter();
    let usual = usual.chain(["/usr/local", "/opt/homebrew"].map(PathBuf::from));
    // A relative path would load code from whatever folder the user happens to be in.
    active.map(PathBuf::from).chain(around).chain(usual).filter(|it| it.is_absolute()).collect()
}

/// Files, and then names for the system's loader, from the best to the worst.
pub fn candidates() -> Vec<PathBuf> {
    let mut folders = PREFERRED.get().cloned().unwrap_or_default();
    for lib in prefixes().into_iter().map(|prefix| prefix.join("lib")) {
        for python in entries(&lib, |name| name.starts_with("python3")) {
            let packages = ["site-packages", "dist-packages"].map(|it| python.join(it));
            folders
                .extend(packages.iter().flat_map(|it| [it.join("av.libs"), it.join("av/.dylibs")]));
        }
        folders.push(lib);
    }
    let is_library = |name: &str| {
        name.starts_with("libavcodec") && (name.contains(".so.") || name.ends_with(".dylib"))
    };
    let files = folders.iter().filter_map(|folder| entries(folder, is_library).into_iter().next());
    files.chain(VERSIONS.rev().map(|version| format!("libavcodec.so.{version}").into())).collect()
}
