//! Unpacking an archive that anyone may have made.

use std::fs::{self, File};
use std::io;
use std::path::{Component, Path};

use tensormill_core::{Environment, Error, Result};
use zip::ZipArchive;

use tensormill_files::{At, partial_folder_in};

pub fn open(file: &File) -> Result<ZipArchive<io::BufReader<&File>>, String> {
    let archive = ZipArchive::new(io::BufReader::new(file));
    archive.map_err(|error| format!("it is not a whole zip archive: {error}"))
}

/// Unpacks beside `folder`'s contents first, so that `dataset` appears whole or not at all.
pub fn unpack(
    archive: &Path,
    folder: &Path,
    dataset: &str,
    environment: &dyn Environment,
) -> Result<()> {
    let refuse = |cause: String| {
        Error::file(archive.display(), format!("{cause}; delete it to download again"))
    };
    let file = File::open(archive).at(archive)?;
    let mut zip = open(&file).map_err(refuse)?;
    let staging = partial_folder_in(folder).at(folder)?;
    let total = zip.len();
    for index in 0..total {
        let mut entry = zip.by_index(index).map_err(|error| refuse(error.to_string()))?;
        let name = String::from_utf8_lossy(entry.name_raw()).replace('\\', "/");
        let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if entry.is_symlink() || !Path::new(&name).components().all(stays_inside) {
            return Err(refuse(format!("its entry '{name}' is a link, or leaves the folder")));
        }
        let path = staging.item.path().join(&name);
        let written = match entry.is_dir() {
            true => fs::create_dir_all(&path),
            false => fs::create_dir_all(path.parent().unwrap_or(staging.item.path()))
                .and_then(|()| io::copy(&mut entry, &mut File::create(&path)?).map(drop)),
        };
        written
            .map_err(|error| refuse(format!("its entry '{name}' cannot be unpacked: {error}")))?;
        environment.progress("unpacking", index as u64 + 1, total as u64)?;
    }
    if !staging.item.path().join(dataset).exists() {
        return Err(refuse(format!("it does not hold {dataset}")));
    }
    move_missing(staging.item.path(), folder)
}

/// Moves in what `to` lacks, each part with one rename. What it has already must be the same.
fn move_missing(from: &Path, to: &Path) -> Result<()> {
    for entry in fs::read_dir(from).at(from)? {
        let name = entry.at(from)?.file_name();
        let (source, target) = (from.join(&name), to.join(&name));
        if fs::symlink_metadata(&target).is_err() {
            fs::rename(source, &target).at(&target)?;
        } else if source.is_dir() {
            move_missing(&source, &target)?;
        } else if fs::read(&source).at(&source)? != fs::read(&target).at(&target)? {
            let cause = "it differs from the archive's; move it away to have it unpacked again";
            return Err(Error::file(target.display(), cause));
        }
    }
    Ok(())
}
