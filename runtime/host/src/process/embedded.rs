//! The workers that the program carries.

use omr_engines::Image;

unsafe extern "C" {
    // The build embeds the workers between these.
    static __omr_worker_x86_64: u8;
    static __omr_worker_aarch64: u8;
    static __omr_workers_end: u8;
}

/// For x86-64, and for aarch64.
pub fn workers() -> [&'static [u8]; 2] {
    let bounds =
        [&raw const __omr_worker_x86_64, &raw const __omr_worker_aarch64, &raw const __omr_workers_end];
    // SAFETY: each pair of symbols encloses constant data.
    [0, 1].map(|index| unsafe {
        crate::slice(bounds[index], bounds[index + 1] as usize - bounds[index] as usize)
    })
}

pub fn worker_image() -> Image {
    Image::Embedded(workers()[0])
}
