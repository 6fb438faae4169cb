//! Named tensors, and their digest.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CString, c_char};

use tensormill::front::text;
use tensormill::{Batch, Digest, Error, TASK, Tensor, Tensors, Texts};

use crate::dlpack::{self, DLManagedTensorVersioned, DLTensor};
use crate::status::{TensormillStatus, call, given, make, string};

/// Tensors by name: a batch, or the fields of one sample.
pub struct TensormillTensors {
    pub tensors: Tensors,
    /// Every name that it has had, so that those handed out stay valid.
    names: BTreeSet<CString>,
    /// Whole, for the digest.
    texts: Texts,
    /// The same as C takes them.
    c_texts: BTreeMap<String, Vec<CString>>,
}

impl From<Batch> for TensormillTensors {
    fn from(batch: Batch) -> Self {
        let texts = batch.texts().clone();
        let c_texts = texts
            .iter()
            .map(|(name, texts)| (name.clone(), texts.iter().map(|text| c_name(text)).collect()));
        Self { c_texts: c_texts.collect(), texts, ..batch.into_map().into() }
    }
}

impl From<Tensors> for TensormillTensors {
    fn from(tensors: Tensors) -> Self {
        let names = tensors.keys().map(|name| c_name(name)).collect();
        Self { names, tensors, texts: Texts::new(), c_texts: BTreeMap::new() }
    }
}

impl TensormillTensors {
    /// A copy of the tensors, with a batch's texts as a step takes them.
    pub fn with_texts(&self) -> tensormill::Result<Tensors> {
        let texts = self.texts.iter().map(|(name, it)| Ok((name.clone(), Tensor::from_texts(it)?)));
        texts.chain(self.tensors.clone().into_iter().map(Ok)).collect()
    }
}

fn c_name(name: &str) -> CString {
    CString::new(name).unwrap_or_default()
}

/// Makes an empty set of tensors.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_tensors_new(
    out: *mut *mut TensormillTensors,
) -> TensormillStatus {
    make(out, || Ok(Tensors::new().into()))
}

/// Adds a copy of a tensor in host memory, with any strides, or replaces the one of that name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_tensors_insert(
    tensors: Option<&mut TensormillTensors>,
    name: *const c_char,
    tensor: Option<&DLTensor>,
) -> TensormillStatus {
    call(|| {
        let (set, name) = (given(tensors, "tensors")?, string(name, "name")?);
        let tensor = dlpack::import(given(tensor, "tensor")?)?;
        set.names.insert(c_name(&name));
        set.tensors.insert(name, tensor);
        Ok(())
    })
}

/// The name at an index in name order, or null past the last. It lasts as long as the set.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_tensors_name(
    tensors: Option<&TensormillTensors>,
    index: usize,
) -> *const c_char {
    let name = tensors.and_then(|set| set.names.get(&c_name(set.tensors.keys().nth(index)?)));
    name.map_or(std::ptr::null(), |name| name.as_ptr())
}

/// A sample's task as UTF-8, or null past the last sample or if the batch has no tasks. It lasts
/// as long as the set.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_tensors_task(
    tensors: Option<&TensormillTensors>,
    sample: usize,
) -> *const c_char {
    let task = tensors.and_then(|set| set.c_texts.get(TASK)?.get(sample));
    task.map_or(std::ptr::null(), |task| task.as_ptr())
}

/// The same for any text that the recipe has, by its name.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_tensors_text(
    tensors: Option<&TensormillTensors>,
    name: *const c_char,
    sample: usize,
) -> *const c_char {
    let name = string(name, "name").ok();
    let found = tensors.zip(name).and_then(|(set, name)| set.c_texts.get(&name)?.get(sample));
    found.map_or(std::ptr::null(), |text| text.as_ptr())
}

/// Moves a tensor out of the set, without a copy. The caller frees it through its `deleter`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_tensors_take(
    tensors: Option<&mut TensormillTensors>,
    name: *const c_char,
    out: *mut *mut DLManagedTensorVersioned,
) -> TensormillStatus {
    make(out, || {
        let (tensors, name) = (&mut given(tensors, "tensors")?.tensors, string(name, "name")?);
        tensors.remove(&name).map(dlpack::export).ok_or_else(|| {
            let hint = text::suggest(&name, tensors.keys().map(String::as_str));
            Error::usage(format!("there is no tensor '{name}'; {hint}"))
        })
    })
}

/// Frees a set, and the tensors that are still in it.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_tensors_free(_tensors: Option<Box<TensormillTensors>>) {}

/// SHA-256 over a sequence of batches, as `tensormill batches` reports it.
pub struct TensormillDigest {
    digest: Digest,
    hex: CString,
}

/// Makes the digest of no batches.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_digest_new(
    out: *mut *mut TensormillDigest,
) -> TensormillStatus {
    make(out, || Ok(TensormillDigest { digest: Digest::new(), hex: CString::default() }))
}

/// Adds a batch.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_digest_update(
    digest: Option<&mut TensormillDigest>,
    batch: Option<&TensormillTensors>,
) -> TensormillStatus {
    call(|| {
        let (digest, batch) = (&mut given(digest, "digest")?.digest, given(batch, "batch")?);
        let tensors = batch.tensors.iter().map(|(name, tensor)| (name.as_str(), tensor));
        digest.update_fields(tensors, &batch.texts);
        Ok(())
    })
}

/// The digest so far, in hexadecimal. It lasts until the next call on this digest.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_digest_hex(digest: Option<&mut TensormillDigest>) -> *const c_char {
    digest.map_or(c"".as_ptr(), |it| {
        it.hex = CString::new(it.digest.hex()).unwrap_or_default();
        it.hex.as_ptr()
    })
}

/// Frees a digest.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_digest_free(_digest: Option<Box<TensormillDigest>>) {}
