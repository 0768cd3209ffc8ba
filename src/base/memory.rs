//! Large allocations.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};

/// `len` zeros, on huge pages where the system offers them on request.
///
/// Faulting in a table 4 KiB at a time can cost more than filling it, and random access to it
/// then misses the TLB.
pub fn zeros<T: Zeroable>(len: usize) -> Vec<T> {
    try_zeros(len).unwrap_or_else(|| panic!("{len} values do not fit in memory"))
}

/// The same, or `None` if the system refuses so many.
pub(crate) fn try_zeros<T: Zeroable>(len: usize) -> Option<Vec<T>> {
    let mut values: Vec<T> = bytemuck::try_zeroed_vec(len).ok()?;
    prefer_huge_pages(values.as_mut_ptr().cast(), len * size_of::<T>());
    Some(values)
}

/// The system's allocator, with every large block on huge pages as [`zeros`] has them. A program
/// takes it up with `#[global_allocator]`.
#[derive(Clone, Copy, Debug)]
pub struct HugePages;

// SAFETY: every call goes to the system's allocator as it is, and its answer comes back as it is.
unsafe impl GlobalAlloc for HugePages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        prefer_huge_pages(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        prefer_huge_pages(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract, and the system allocated `block`.
        prefer_huge_pages(unsafe { System.realloc(block, layout, bytes) }, bytes)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract, and the system allocated `block`.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Returns `block`, which is null or has `_bytes` bytes.
#[inline(always)]
fn prefer_huge_pages(block: *mut u8, _bytes: usize) -> *mut u8 {
    #[cfg(target_os = "linux")]
    if _bytes >= 2 << 20 && !block.is_null() {
        // SAFETY: neither call reads or changes a byte of memory.
        unsafe {
            // Advice on part of a mapping would split it, and it could then grow only by copying.
            let before = block.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            libc::madvise(
                block.wrapping_sub(before).cast(),
                before + _bytes + size_of::<usize>(),
                libc::MADV_HUGEPAGE,
            );
        }
    }
    block
}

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
    prefetch_beyond(values, 0);
}

/// The same for as many values that lie `distance` further on, whether or not there are any.
#[inline(always)]
pub(crate) fn prefetch_beyond<T>(values: &[T], distance: usize) {
    for offset in (0..size_of_val(values)).step_by(CACHE_LINE) {
        let _address = values.as_ptr().wrapping_add(distance).cast::<i8>().wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
        unsafe {
            std::arch::x86_64::_mm_prefetch(_address, std::arch::x86_64::_MM_HINT_T0);
        }
    }
}
