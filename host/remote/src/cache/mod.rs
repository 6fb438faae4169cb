//! Downloaded bytes on the disk, shared by the processes of one user.

mod room;
mod segment;

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use etcetera::base_strategy::{BaseStrategy, choose_native_strategy};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tensormill_core::{Observer, parse_bytes};
use tensormill_files::write_atomically;

use crate::http::Failure;
use crate::service::Object;
use crate::variable;
use room::Room;
pub use segment::{BLOCK_BYTES, SEGMENT_BLOCKS, Segment};

const FOLDER_VARIABLE: &str = "TENSORMILL_DATA_CACHE";
pub const SIZE_VARIABLE: &str = "TENSORMILL_DATA_CACHE_SIZE";
const USUAL_LIMIT_BYTES: u64 = 50_000_000_000;
/// Others wait as long for a listing, whose pages come one by one, as for a file of this size.
const LARGEST_DOCUMENT_BYTES: u64 = 1_000_000_000;

pub struct Cache {
    folder: PathBuf,
    pub room: Room,
}

impl Cache {
    pub fn from_environment() -> Result<Self, Failure> {
        let usual = || Some(choose_native_strategy().ok()?.cache_dir().join("tensormill/data"));
        let folder =
            variable(FOLDER_VARIABLE).map(PathBuf::from).or_else(usual).unwrap_or_default();
        let limit =
            variable(SIZE_VARIABLE).map_or(Ok(USUAL_LIMIT_BYTES), |size| parse_bytes(&size));
        let limit = limit.map_err(|cause| Failure::new(format!("{SIZE_VARIABLE}: {cause}")))?;
        let mut builder = fs::DirBuilder::new();
        // The datasets may be private.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let made = std::path::absolute(&folder).and_then(|folder| {
            builder.recursive(true).create(&folder)?;
            Ok(Self { room: Room::open(&folder, limit)?, folder })
        });
        made.map_err(|cause| {
            let folder = folder.display();
            Failure::new(format!(
                "the cache {folder} cannot be used: {cause}; set {FOLDER_VARIABLE}"
            ))
        })
    }

    /// The segment that has one of an object's blocks.
    pub fn segment(&self, object: &Object, block: u64) -> Segment {
        let number = block / SEGMENT_BLOCKS;
        Segment::new(
            self.folder.join(room::file_name(object.id, &number.to_string())),
            object,
            number,
        )
    }

    /// A document that never changes. Of several processes, one fetches it.
    pub fn document<T: Serialize + DeserializeOwned>(
        &self,
        id: u128,
        observer: &dyn Observer,
        fetch: impl FnOnce() -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let path = self.folder.join(room::file_name(id, "list"));
        let stored = || serde_json::from_slice(&fs::read(&path).ok()?).ok();
        let mut options = File::options();
        let file = options.write(true).create(true).truncate(false).open(&path).ok();
        file.iter()
            .try_for_each(|file| segment::lock(file, 0..1, LARGEST_DOCUMENT_BYTES, observer))?;
        if let Some(document) = stored() {
            return Ok(document);
        }
        let document = fetch()?;
        let bytes = serde_json::to_vec(&document).map_err(Failure::new)?;
        if self.room.take(bytes.len() as u64) {
            // Without the file, the next process fetches it again.
            let _ = write_atomically(&path, |out| out.write_all(&bytes));
        }
        Ok(document)
    }
}
