//! Frozen recipes from and to the checkpoints of LeRobot and openpi.

mod assembly;
mod lerobot_export;
mod lerobot_files;
mod lerobot_import;
mod openpi;
mod outline;

use std::fs;
use std::path::Path;

use tensormill_core::{Error, Result, StatisticsFormat};
use tensormill_files::{At, read_if_present, replace_with_backup};

use crate::{FrozenRecipe, Host};
pub use openpi::OpenPiOptions;
use outline::Outline;

/// Files by their names, in the order in which they are to be written.
type Files = Vec<(String, Vec<u8>)>;

impl FrozenRecipe {
    /// Reads the processors of a LeRobot checkpoint, or openpi's `norm_stats.json`.
    ///
    /// A step that changes values, and that no built-in reproduces, is refused by its name.
    pub fn from_checkpoint(folder: impl AsRef<Path>, host: &Host) -> Result<Self> {
        Self::from_checkpoint_with(folder, &OpenPiOptions::default(), host)
    }

    /// Like [`from_checkpoint`](Self::from_checkpoint), with what openpi's file does not say.
    pub fn from_checkpoint_with(
        folder: impl AsRef<Path>,
        options: &OpenPiOptions,
        host: &Host,
    ) -> Result<Self> {
        let path = folder.as_ref();
        fs::metadata(path).at(path)?;
        let Some(folder) = lerobot_files::find_folder(path) else {
            return openpi::import(&openpi::find_file(path)?, options, host);
        };
        if *options != OpenPiOptions::default() {
            return Err(Error::usage(
                "`normalize` and `relative` are for openpi; a LeRobot checkpoint says both itself",
            ));
        }
        lerobot_import::import(&folder, host)
    }

    /// Writes LeRobot's processors or openpi's `norm_stats.json` into a folder, or refuses a recipe
    /// that the tool cannot express. A file that is replaced stays beside it, as `.bak`.
    pub fn export(&self, folder: impl AsRef<Path>, format: StatisticsFormat) -> Result<()> {
        let folder = folder.as_ref();
        let files = Outline::of(self).and_then(|outline| match format {
            StatisticsFormat::OpenPi => openpi::export(&outline),
            _ => lerobot_export::export(&outline, folder),
        });
        let files = files.map_err(|error| match error {
            Error::Usage(cause) => {
                Error::usage(format!("the recipe cannot be exported to {format}: {cause}"))
            }
            other => other,
        })?;
        fs::create_dir_all(folder).at(folder)?;
        for (name, bytes) in files {
            let path = folder.join(name);
            if read_if_present(&path)?.as_ref() != Some(&bytes) {
                replace_with_backup(&path, &bytes)?;
            }
        }
        Ok(())
    }
}
