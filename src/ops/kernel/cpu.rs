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
                    Function::Identity => subtract::<_, GROUP>(simd, Function::Identity, lines, entries, from),
                    Function::Gaussian { gamma } => subtract::<_, 2>(simd, Function::Gaussian { gamma }, lines, entries, from),
                    other => subtract::<_, 2>(simd, other, lines, entries, from),
                });
            }
        }
    }
}

/// Each group of lines is summed in f32, and the groups in f64.
///
/// It reads `AT_ONCE` lines side by side: many where memory is the limit, and few where a function's
/// constants need the registers.
#[inline(always)]
fn subtract<S: Simd, const AT_ONCE: usize>(
    simd: S,
    function: Function,
    lines: &[f32],
    entries: &[(u32, f32)],
    from: &mut [f64],
) {
    const SPAN: usize = 16;
    let (lanes, stride) = (S::f32s::LEN, from.len());
    let lines_from = |first: usize| -> [(&[[f32; SPAN]], f32); AT_ONCE] {
        std::array::from_fn(|own| {
            let (slot, coefficient) = *entries.get(first + own).unwrap_or(&(entries[0].0, 0.0));
            (lines[slot as usize * stride..][..stride].as_chunks().0, coefficient)
        })
    };
    let mut sums = vec![[0.0; SPAN]; stride / SPAN];
    for group in (0..entries.len()).step_by(GROUP) {
        for first in (group..entries.len().min(group + GROUP)).step_by(AT_ONCE) {
            let (own, next) = (lines_from(first), lines_from(first + AT_ONCE));
            for (span, sums) in sums.iter_mut().enumerate() {
                // Lines are too short and scattered for the hardware to fetch ahead by itself.
                next.iter().for_each(|(line, _)| prefetch(&line[span]));
                for start in (0..SPAN).step_by(lanes) {
                    let load =
                        |values: &[f32]| S::f32s::from_slice(simd, &values[start..][..lanes]);
                    let mut sum = load(sums);
                    for (line, coefficient) in own {
                        sum = function.apply(simd, load(&line[span])).mul_add(coefficient, sum);
                    }
                    sum.store_slice(&mut sums[start..][..lanes]);
                }
            }
        }
        for (from, sum) in from.iter_mut().zip(sums.as_flattened_mut()) {
            *from -= f64::from(std::mem::take(sum));
        }
    }
}
