//! Bytes from JavaScript: dropped files, or a server.

use std::io;

use serde::Deserialize;
use tensormill_formats::{ByteSource, Entry, Medium};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// `Source` in `package/src/worker/source.ts`.
    #[derive(Clone)]
    pub type Source;

    #[wasm_bindgen(method, catch, js_name = size)]
    fn size_of(this: &Source, key: &str) -> Result<Option<f64>, js_sys::Error>;

    #[wasm_bindgen(method, catch)]
    fn read(this: &Source, key: &str, offset: f64, into: &mut [u8]) -> Result<(), js_sys::Error>;

    #[wasm_bindgen(method, catch, js_name = list)]
    fn entries(this: &Source, folder: &str) -> Result<JsValue, js_sys::Error>;
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    name: String,
    is_folder: bool,
}

fn failure(error: js_sys::Error) -> io::Error {
    let kind =
        if error.name() == "NoListing" { io::ErrorKind::Unsupported } else { io::ErrorKind::Other };
    io::Error::new(kind, String::from(error.message()))
}

impl ByteSource for Source {
    fn size(&self, key: &str) -> io::Result<Option<u64>> {
        Ok(self.size_of(key).map_err(failure)?.map(|size| size as u64))
    }

    fn medium(&self) -> Medium {
        Medium::Remote
    }

    fn read_at(&self, key: &str, offset: u64, into: &mut [u8]) -> io::Result<()> {
        self.read(key, offset as f64, into).map_err(failure)
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        let entries = serde_wasm_bindgen::from_value(self.entries(folder).map_err(failure)?);
        let entries: Vec<Listed> = entries.map_err(|error| io::Error::other(error.to_string()))?;
        Ok(entries
            .into_iter()
            .map(|Listed { name, is_folder }| Entry { name, is_folder })
            .collect())
    }
}
