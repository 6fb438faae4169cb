//! Hints to the processor and the kernel, which change nothing but speed.

/// Shuffled runs miss the cache, and the processor cannot guess them.
#[inline(always)]
pub fn prefetch(frames: &[u8], offset: usize, len: usize) {
    for at in [0, len / 2, len] {
        prefetch_line(frames, offset + at);
    }
}

/// Asks for the cache line that holds one byte.
#[inline(always)]
#[allow(unused_variables, reason = "on other processors it does nothing")]
pub fn prefetch_line(frames: &[u8], offset: usize) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch is only a hint, and faults at no address.
        #[allow(unsafe_code)]
        unsafe {
            _mm_prefetch::<_MM_HINT_T0>(frames.as_ptr().wrapping_add(offset).cast())
        };
    }
}

/// With small pages, each shuffled run in a large field would also miss the address cache.
#[allow(unused_variables, clippy::ptr_arg, reason = "on other systems it does nothing")]
pub fn ask_for_huge_pages(buffer: &mut Vec<u8>) {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let spare = buffer.spare_capacity_mut();
        let start = spare.as_ptr().align_offset(HUGE_PAGE);
        if let Some(pages) = spare.get_mut(start..).filter(|pages| pages.len() >= HUGE_PAGE) {
            let len = pages.len() - pages.len() % HUGE_PAGE;
            // SAFETY: the range is the buffer's own, and this advice changes no contents.
            #[allow(unsafe_code)]
            unsafe {
                libc::madvise(pages.as_mut_ptr().cast(), len, libc::MADV_HUGEPAGE)
            };
        }
    }
}
