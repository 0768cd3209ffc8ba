//! A block of targets with its cache, on the CPU. Blocks share nothing, so each can take a core.

use fearless_simd::{dispatch, prelude::*};

use super::cache::{Cache, GROUP};
use super::packed::Packed;
use super::{Function, Points, Term, Values};
use crate::base::memory::{Aligned, prefetch};
use crate::ops::simd_level;

/// One list of terms to subtract from one value per target.
pub struct Subtraction<'a> {
    pub function: Function,
    pub terms: &'a [Term],
    /// Padded to [`Block::stride`].
    pub from: &'a mut [f64],
}

pub struct Block {
    packed: Packed,
    cache: Cache,
    /// Untouched pages cost nothing, so a large cache takes only the memory that it uses.
    lines: Aligned<f32>,
}

impl Block {
    pub fn new(points: &Points, targets: &[u32], sources: usize, slots: usize) -> Self {
        let (packed, cache) = (Packed::new(points, targets), Cache::new(sources, slots));
        Self { lines: Aligned::zeros(cache.slots() * packed.stride()), packed, cache }
    }

    /// Takes other targets, no more than it was made with, and keeps its memory.
    pub fn retarget(&mut self, points: &Points, targets: &[u32]) {
        self.packed = Packed::new(points, targets);
        self.cache.clear();
    }

    pub fn stride(&self) -> usize {
        self.packed.stride()
    }

    pub fn subtract(&mut self, sources: &Points, values: Values, work: &mut [Subtraction<'_>]) {
        for pass in self.cache.plan(work.iter().map(|work| work.terms), usize::MAX) {
            self.packed.fill(sources, &pass.missing, values, &mut self.lines);
            for (list, entries) in pass.lists {
                let Subtraction { function, from, .. } = &mut work[list];
                let (lines, entries) = (&self.lines[..], &pass.entries[entries]);
                // Naming the variant in an arm compiles a loop for it.
                dispatch!(simd_level(), simd => match values.remaining(*function) {
                    Function::Identity => subtract(simd, Function::Identity, lines, entries, from),
                    Function::Gaussian { gamma } => subtract(simd, Function::Gaussian { gamma }, lines, entries, from),
                    other => subtract(simd, other, lines, entries, from),
                });
            }
        }
    }
}

/// Each group of lines is summed in f32, and the groups in f64.
#[inline(always)]
fn subtract<S: Simd>(
    simd: S,
    function: Function,
    lines: &[f32],
    entries: &[(u32, f32)],
    from: &mut [f64],
) {
    const SPAN: usize = 32;
    let (lanes, stride) = (S::f32s::LEN, from.len());
    for (number, group) in entries.chunks(GROUP).enumerate() {
        // Lines are too short and scattered for the hardware to fetch ahead by itself.
        let next = entries.chunks(GROUP).nth(number + 1).unwrap_or_default();
        for (span, from) in from.as_chunks_mut::<SPAN>().0.iter_mut().enumerate() {
            for &(slot, _) in next {
                prefetch(&lines[slot as usize * stride + span * SPAN..][..SPAN]);
            }
            let mut sums = [0.0; SPAN];
            for &(slot, coefficient) in group {
                let line = &lines[slot as usize * stride + span * SPAN..][..SPAN];
                for (sums, values) in sums.chunks_exact_mut(lanes).zip(line.chunks_exact(lanes)) {
                    let values = function.apply(simd, S::f32s::from_slice(simd, values));
                    values.mul_add(coefficient, S::f32s::from_slice(simd, sums)).store_slice(sums);
                }
            }
            from.iter_mut().zip(sums).for_each(|(from, sum)| *from -= f64::from(sum));
        }
    }
}
