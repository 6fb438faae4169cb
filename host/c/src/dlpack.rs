//! Tensors as DLPack 1.0 lays them out.

use std::ffi::c_void;

use tensormill::{DType, Error, Result, Tensor};

const CPU: i32 = 1;
/// With the memory that CUDA and ROCm have pinned, which is the host's too.
const HOST_DEVICES: [i32; 3] = [CPU, 3, 11];
/// Each type with DLPack's code for its kind.
const CODES: [(DType, u8); 13] = [
    (DType::Int8, 0),
    (DType::Int16, 0),
    (DType::Int32, 0),
    (DType::Int64, 0),
    (DType::UInt8, 1),
    (DType::UInt16, 1),
    (DType::UInt32, 1),
    (DType::UInt64, 1),
    (DType::Float16, 2),
    (DType::Float32, 2),
    (DType::Float64, 2),
    (DType::BFloat16, 4),
    (DType::Bool, 6),
];

#[repr(C)]
pub struct DLPackVersion {
    major: u32,
    minor: u32,
}

#[repr(C)]
pub struct DLDevice {
    device_type: i32,
    device_id: i32,
}

#[repr(C)]
#[derive(Debug, PartialEq)]
pub struct DLDataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

#[repr(C)]
pub struct DLTensor {
    data: *mut c_void,
    device: DLDevice,
    ndim: i32,
    dtype: DLDataType,
    shape: *mut i64,
    strides: *mut i64,
    byte_offset: u64,
}

#[repr(C)]
pub struct DLManagedTensorVersioned {
    version: DLPackVersion,
    manager_ctx: *mut c_void,
    deleter: unsafe extern "C" fn(*mut DLManagedTensorVersioned),
    flags: u64,
    dl_tensor: DLTensor,
}

/// What an exported tensor's pointers lead into.
struct Owned {
    tensor: Tensor,
    shape: Vec<i64>,
    strides: Vec<i64>,
}

fn data_type(dtype: DType) -> DLDataType {
    let code = CODES.iter().find(|entry| entry.0 == dtype).map_or(u8::MAX, |entry| entry.1);
    DLDataType { code, bits: dtype.size() as u8 * 8, lanes: 1 }
}

fn c_order_strides(shape: &[i64]) -> Vec<i64> {
    (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect()
}

/// The result must be boxed, since its deleter frees it too.
pub fn export(tensor: Tensor) -> DLManagedTensorVersioned {
    unsafe extern "C" fn delete(managed: *mut DLManagedTensorVersioned) {
        // SAFETY: both are boxes of this library's, and DLPack calls a deleter once.
        drop(unsafe { Box::from_raw(Box::from_raw(managed).manager_ctx.cast::<Owned>()) });
    }
    let shape: Vec<i64> = tensor.shape().iter().map(|&axis| axis as i64).collect();
    let mut owned = Box::new(Owned { tensor, strides: c_order_strides(&shape), shape });
    // DLPack gives a tensor with no elements no address.
    let is_empty = owned.shape.contains(&0);
    let dl_tensor = DLTensor {
        data: if is_empty { std::ptr::null_mut() } else { owned.tensor.as_mut_ptr().cast() },
        device: DLDevice { device_type: CPU, device_id: 0 },
        ndim: owned.shape.len() as i32,
        dtype: data_type(owned.tensor.dtype()),
        shape: owned.shape.as_mut_ptr(),
        strides: owned.strides.as_mut_ptr(),
        byte_offset: 0,
    };
    let (version, manager_ctx) =
        (DLPackVersion { major: 1, minor: 0 }, Box::into_raw(owned).cast());
    DLManagedTensorVersioned { version, manager_ctx, deleter: delete, flags: 0, dl_tensor }
}

/// Copies a tensor into C order.
pub fn import(tensor: &DLTensor) -> Result<Tensor> {
    let refuse = |cause: &str| Error::usage(format!("the DLTensor {cause}"));
    if !HOST_DEVICES.contains(&tensor.device.device_type) {
        return Err(refuse("is not in host memory"));
    }
    let dtype = CODES.iter().map(|entry| entry.0).find(|&dtype| data_type(dtype) == tensor.dtype);
    let dtype = dtype.ok_or_else(|| refuse(&format!("has an unknown type, {:?}", tensor.dtype)))?;
    let ndim = usize::try_from(tensor.ndim).map_err(|_| refuse("has a negative ndim"))?;
    let list = |list: *mut i64| {
        // SAFETY: DLPack gives each list `ndim` entries.
        (!list.is_null()).then(|| unsafe { std::slice::from_raw_parts(list, ndim) })
    };
    let axes =
        list(tensor.shape).or((ndim == 0).then_some(&[])).ok_or_else(|| refuse("has no shape"))?;
    let shape: Option<Vec<usize>> = axes.iter().map(|&axis| axis.try_into().ok()).collect();
    let sized = shape.and_then(|shape| Some((tensormill::front::byte_len(dtype, &shape)?, shape)));
    let (len, shape) =
        sized.ok_or_else(|| refuse(&format!("has the impossible shape {axes:?}")))?;
    if len > 0 && tensor.data.is_null() {
        return Err(refuse("has no data"));
    }

    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|error| Error::Memory(error.to_string()))?;
    let strides = list(tensor.strides).map_or_else(|| c_order_strides(axes), Vec::from);
    let first = tensor.data.cast::<u8>().wrapping_add(tensor.byte_offset as usize);
    for mut index in 0..(len / dtype.size()) as i64 {
        let mut offset = 0;
        for (axis, stride) in axes.iter().zip(&strides).rev() {
            (index, offset) = (index / axis, offset + index % axis * stride);
        }
        let element = first.wrapping_offset(offset as isize * dtype.size() as isize);
        // SAFETY: the caller's shape and strides lead to its own elements.
        bytes.extend_from_slice(unsafe { std::slice::from_raw_parts(element, dtype.size()) });
    }
    Tensor::from_bytes(dtype, shape, bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strides_are_followed_and_nonsense_is_refused() {
        let tensor = Tensor::from_slice(&[2, 3], &[0i16, 1, 2, 3, 4, 5]).unwrap();
        let managed = Box::leak(Box::new(export(tensor.clone())));
        assert_eq!(import(&managed.dl_tensor).unwrap(), tensor);

        let (mut shape, mut strides) = ([3, 2], [-1, 3]);
        let view = &mut managed.dl_tensor;
        (view.shape, view.strides, view.byte_offset) =
            (shape.as_mut_ptr(), strides.as_mut_ptr(), 4);
        assert_eq!(import(view).unwrap().as_slice::<i16>().unwrap(), [2, 5, 1, 4, 0, 3]);
        view.dtype.lanes = 4;
        assert!(import(view).is_err());
        // SAFETY: it was boxed, and is deleted once.
        unsafe { (managed.deleter)(managed) };
    }

    #[test]
    fn an_empty_tensor_has_no_data_and_pinned_memory_is_the_hosts() {
        let tensor = Tensor::from_slice::<f32>(&[2, 0], &[]).unwrap();
        let managed = Box::leak(Box::new(export(tensor.clone())));
        assert!(managed.dl_tensor.data.is_null());
        for (device_type, expected) in [(2, None), (3, Some(&tensor)), (11, Some(&tensor))] {
            managed.dl_tensor.device.device_type = device_type;
            assert_eq!(import(&managed.dl_tensor).ok().as_ref(), expected);
        }
        // SAFETY: it was boxed, and is deleted once.
        unsafe { (managed.deleter)(managed) };
    }
}
