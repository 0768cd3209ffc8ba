//! Large allocations.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};

/// `len` zeros, on huge pages where the system offers them on request.
///
/// Faulting in a table 4 KiB at a time can cost more than filling it, and random access to it
/// then misses the TLB.
pub fn zeros<T: Zeroable>(len: usize) -> Vec<T> {
    let mut values = bytemuck::zeroed_vec(len);
    prefer_huge_pages(&mut values);
    values
}

#[cfg(target_os = "linux")]
fn prefer_huge_pages<T>(values: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = values.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let whole = size_of_val(values).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if whole > 0 {
        // SAFETY: the range lies inside `values`, and this advice changes no byte of it.
        unsafe { libc::madvise(start.add(skipped).cast(), whole, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages<T>(_: &mut [T]) {}

/// Zeros that start on a cache line, so that no vector load straddles two.
#[derive(Debug, Default)]
pub(crate) struct Aligned<T> {
    storage: Vec<T>,
    start: usize,
}

impl<T: Pod> Aligned<T> {
    pub fn zeros(len: usize) -> Self {
        // An over-aligned type would make the allocator touch every page to clear it.
        let spare = CACHE_LINE / size_of::<T>();
        let mut storage = zeros::<T>(len + spare);
        let start = storage.as_ptr().align_offset(CACHE_LINE).min(spare);
        storage.truncate(start + len);
        Self { storage, start }
    }

    /// The first `len` values, which are all made afresh if there are fewer.
    pub fn grown(&mut self, len: usize) -> &mut [T] {
        if self.len() < len {
            *self = Self::zeros(len);
        }
        &mut self[..len]
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.storage[self.start..]
    }
}

impl<T> DerefMut for Aligned<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..]
    }
}

const CACHE_LINE: usize = 64;

/// Starts fetching the head of `values` into the cache. The hardware follows on from there.
#[inline(always)]
pub(crate) fn prefetch<T>(values: &[T]) {
    const MOST_BYTES: usize = 8 * CACHE_LINE;
    prefetch_all(&values[..values.len().min(MOST_BYTES / size_of::<T>())]);
}

/// Starts fetching all of `values` into the cache, ahead of reads in no order.
#[inline(always)]
pub(crate) fn prefetch_all<T>(values: &[T]) {
    for offset in (0..size_of_val(values)).step_by(CACHE_LINE) {
        let _address = values.as_ptr().cast::<i8>().wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
        unsafe {
            std::arch::x86_64::_mm_prefetch(_address, std::arch::x86_64::_MM_HINT_T0);
        }
    }
}
