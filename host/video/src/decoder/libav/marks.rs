//! Noticing damage that HEVC's decoder does not report.
//!
//! Where a damaged slice ends early, that decoder reports nothing, and the rest of the picture is
//! whatever its memory held before. So new pictures are filled with a mark, of which none may remain.
//! Before FFmpeg 8 it also makes up a reference that is missing, which shows as a second picture.

use std::cell::Cell;
use std::ffi::c_int;

use anyhow::{Result, ensure};

use super::library::{Frame, GetBuffer, Library, Opaque};
use super::{format_of, library_for};
use crate::mp4::Codec;
use crate::picture::Planes;

/// Read as 16-bit samples, these bytes fit in 9 bits.
const MARK: [u8; 16] = [167, 0, 19, 1, 226, 0, 89, 1, 201, 1, 7, 0, 250, 1, 54, 0];

thread_local! {
    static NEW_PICTURES: Cell<u32> = const { Cell::new(0) };
}

/// The pictures that this thread's decoders have begun since the last call.
pub fn take_new_pictures() -> u32 {
    NEW_PICTURES.take()
}

/// Has a decoder's new pictures marked. It must be this library's for HEVC, and not yet open.
pub unsafe fn install(library: &Library, context: Opaque) -> Result<()> {
    // SAFETY: a context is larger than this offset, and what lies there is checked first.
    let slot = unsafe { &mut *context.byte_add(library.get_buffer_offset).cast::<usize>() };
    let usual = library.functions.avcodec_default_get_buffer2 as usize;
    ensure!(*slot == usual, "the decoders of libavcodec {} are not known", library.version);
    *slot = get_marked_buffer as GetBuffer as usize;
    Ok(())
}

unsafe extern "C" fn get_marked_buffer(context: Opaque, frame: *mut Frame, flags: c_int) -> c_int {
    let Ok(Some(library)) = library_for(Codec::Hevc) else { return -1 };
    NEW_PICTURES.set(NEW_PICTURES.get().saturating_add(1));
    // SAFETY: the arguments are the decoder's own, and the frame then has the planes of its format.
    unsafe {
        let result = (library.functions.avcodec_default_get_buffer2)(context, frame, flags);
        let (true, Ok(format)) = (result >= 0, format_of(library, frame)) else { return result };
        let Frame { data, strides, height, width, .. } = *frame;
        for (plane, (rows, len)) in
            format.sizes(height as usize, width as usize).into_iter().enumerate()
        {
            for row in 0..rows {
                let start = data[plane].offset(row as isize * strides[plane] as isize);
                let (cells, rest) = std::slice::from_raw_parts_mut(start, len).as_chunks_mut();
                cells.fill(MARK);
                rest.fill(0);
            }
        }
        result
    }
}

/// Blocks have at least 8 rows, and filters leave their middle alone.
pub fn remain_in(planes: &Planes<'_>) -> bool {
    let mut rows = (4..planes.height).step_by(8);
    rows.any(|row| planes.row(0, row).as_chunks().0.contains(&MARK))
}
