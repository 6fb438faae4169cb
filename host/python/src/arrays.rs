//! Tensors as NumPy arrays, and back.

use std::ffi::c_int;
use std::ptr::{null, null_mut, without_provenance_mut};

use numpy::npyffi::{
    _PyArray_GET_ITEM_DATA, NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, get_type_object, npy_intp,
};
use numpy::prelude::*;
use numpy::{PyArrayDescr, PyUntypedArray};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyList, PyString};
use tensormill::front::text;
use tensormill::{DType, Error, FieldSchema, Tensor};

use crate::errors::{OrRaise, UsageError, exception};

const HELPERS: &str = "tensormill._arrays";
/// NumPy's own limit before version 2.
const MOST_AXES: usize = 32;

/// A field's name and type as Python objects, made once and not for every batch.
pub struct Column {
    pub name: String,
    pub key: Py<PyString>,
    dtype: DType,
    descriptor: Py<PyArrayDescr>,
}

impl Column {
    pub fn new(py: Python<'_>, name: &str, dtype: DType) -> PyResult<Self> {
        static KNOWN: [PyOnceLock<Py<PyArrayDescr>>; 13] = [const { PyOnceLock::new() }; 13];
        let descriptor = KNOWN[dtype as usize].get_or_try_init(py, || {
            let descriptor = py.import(HELPERS)?.call_method1("dtype_named", (dtype.name(),))?;
            PyResult::Ok(descriptor.cast_into()?.unbind())
        })?;
        let key = PyString::intern(py, name).unbind();
        Ok(Self { name: name.into(), key, dtype, descriptor: descriptor.clone_ref(py) })
    }

    pub fn all(py: Python<'_>, schema: &[FieldSchema]) -> PyResult<Vec<Self>> {
        schema.iter().map(|field| Self::new(py, &field.name, field.dtype)).collect()
    }

    /// Hands a tensor's memory over to a writable array.
    #[allow(unsafe_code)]
    pub fn array<'py>(&self, py: Python<'py>, tensor: Tensor) -> PyResult<Bound<'py, PyAny>> {
        let (mut shape, axes) = ([0; MOST_AXES], tensor.shape().len());
        if axes > MOST_AXES || tensor.dtype() != self.dtype {
            let (name, dtype) = (text::printable(&self.name), self.dtype);
            let cause = format!("field '{name}' is {tensor:?}, which makes no {dtype} array");
            return Err(UsageError::new_err(cause));
        }
        shape.iter_mut().zip(tensor.shape()).for_each(|(to, &len)| *to = len as npy_intp);
        let (elements, memory) = if tensor.is_reused() {
            lend(py, tensor)?
        } else {
            hand_over(py, tensor.into_bytes())?
        };
        // SAFETY: `elements` holds a C-order array of this shape and type, and lives as long as
        // `memory`, which never touches it. Both calls steal the reference that they are given.
        unsafe {
            let array = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                get_type_object(py, NpyTypes::PyArray_Type),
                self.descriptor.clone_ref(py).into_ptr().cast(),
                axes as c_int,
                shape.as_mut_ptr(),
                null_mut(),
                elements.cast(),
                NPY_ARRAY_WRITEABLE,
                null_mut(),
            );
            let array = Bound::from_owned_ptr_or_err(py, array)?;
            match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_ptr().cast(), memory.into_ptr()) {
                0 => Ok(array),
                _ => Err(PyErr::fetch(py)),
            }
        }
    }

    /// Copies anything array-like into a tensor of this column's type.
    pub fn tensor(&self, value: &Bound<'_, PyAny>) -> PyResult<Tensor> {
        // A subclass may be a masked array.
        let plain =
            value.is_exact_instance_of::<PyUntypedArray>().then(|| self.copy_if_clean(value));
        plain.flatten().unwrap_or_else(|| {
            let arguments = (&self.key, value, &self.descriptor);
            let clean = value.py().import(HELPERS)?.call_method1("cleaned", arguments)?;
            let unclean = || Err(UsageError::new_err("NumPy did not convert the array"));
            self.copy_if_clean(&clean).unwrap_or_else(unclean)
        })
    }

    #[allow(unsafe_code)]
    fn copy_if_clean(&self, value: &Bound<'_, PyAny>) -> Option<PyResult<Tensor>> {
        let array = value.cast::<PyUntypedArray>().ok()?;
        if !array.is_c_contiguous() || !array.dtype().is_equiv_to(self.descriptor.bind(value.py()))
        {
            return None;
        }
        let (mut bytes, len) = (Vec::new(), array.len() * self.dtype.size());
        if bytes.try_reserve_exact(len).is_err() {
            return Some(Err(exception(out_of_memory(len as u64))));
        }
        if len > 0 {
            // SAFETY: a contiguous array has `len` bytes at `data`, and the GIL keeps them there.
            bytes.extend_from_slice(unsafe {
                let data = (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).data;
                std::slice::from_raw_parts(data.cast::<u8>(), len)
            });
        }
        Some(Tensor::from_bytes(self.dtype, array.shape().into(), bytes).or_raise())
    }
}

/// Owns an array's memory, which returns to its loader once the last view of it is gone.
#[pyclass(frozen, module = "tensormill._native")]
struct Memory(#[allow(dead_code, reason = "the array reads it")] Tensor);

fn lend(py: Python<'_>, mut tensor: Tensor) -> PyResult<(*mut u8, Bound<'_, PyAny>)> {
    let address = tensor.as_mut_ptr();
    Ok((address, Bound::new(py, Memory(tensor))?.into_any()))
}

/// The address of some bytes, and an object that frees them when the last view of them is gone.
/// A capsule costs less than an instance of a class would.
#[allow(unsafe_code)]
fn hand_over(py: Python<'_>, mut bytes: Vec<u8>) -> PyResult<(*mut u8, Bound<'_, PyAny>)> {
    unsafe extern "C" fn free(capsule: *mut ffi::PyObject) {
        // SAFETY: the capsule's pointer and context are the address and capacity of a `Vec<u8>`.
        unsafe {
            let address = ffi::PyCapsule_GetPointer(capsule, null()).cast::<u8>();
            drop(Vec::from_raw_parts(address, 0, ffi::PyCapsule_GetContext(capsule).addr()));
        }
    }
    let (address, capacity) = (bytes.as_mut_ptr(), without_provenance_mut(bytes.capacity()));
    // SAFETY: the address is not null, and a valid capsule always takes a context. From then on it
    // is the only owner.
    unsafe {
        let capsule = ffi::PyCapsule_New(address.cast(), null(), Some(free));
        let capsule = Bound::from_owned_ptr_or_err(py, capsule)?;
        ffi::PyCapsule_SetContext(capsule.as_ptr(), capacity);
        std::mem::forget(bytes);
        Ok((address, capsule))
    }
}

/// Hands tensors of any types over to a dict of arrays.
pub fn arrays_of(
    py: Python<'_>,
    tensors: impl IntoIterator<Item = (String, Tensor)>,
) -> PyResult<Bound<'_, PyDict>> {
    let arrays = PyDict::new(py);
    for (name, tensor) in tensors {
        let column = Column::new(py, &name, tensor.dtype())?;
        arrays.set_item(&column.key, column.array(py, tensor)?)?;
    }
    Ok(arrays)
}

/// Copies anything array-like into a tensor of the type that it has.
pub fn tensor_of(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    let py = value.py();
    let array = py.import(HELPERS)?.call_method1("as_numbers", (name, value))?;
    let dtype: String = array.getattr("dtype")?.getattr("name")?.extract()?;
    let unknown = |_| {
        let name = text::printable(name);
        UsageError::new_err(format!("field '{name}' holds {dtype}, which is not supported"))
    };
    let dtype = serde_json::from_value(dtype.as_str().into()).map_err(unknown)?;
    Column::new(py, name, dtype)?.tensor(&array)
}

/// One text, or a batch's, as a step takes them.
pub fn tensor_of_texts(name: &str, value: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    if let Ok(text) = value.cast::<PyString>() {
        return Ok(Tensor::from_text(text.to_str()?));
    }
    let texts: Vec<String> = value.extract().map_err(|_| {
        UsageError::new_err(format!(
            "field '{}' takes a str or a list of str",
            text::printable(name)
        ))
    })?;
    Tensor::from_texts(&texts).or_raise()
}

/// The reverse of [`tensor_of_texts`].
pub fn texts_of_tensor<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Bound<'py, PyAny>> {
    let texts = PyList::new(py, tensor.to_texts().or_raise()?)?;
    if tensor.shape().len() == 1 { texts.get_item(0) } else { Ok(texts.into_any()) }
}

pub fn out_of_memory(bytes: u64) -> Error {
    Error::Memory(format!("cannot allocate {}", text::bytes(bytes)))
}
