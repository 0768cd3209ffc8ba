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
    // A real line would not do for padding: it may hold infinities, which zero would turn to NaN.
    let padding = vec![[0.0; SPAN]; stride / SPAN];
    let lines_from = |first: usize| -> [(&[[f32; SPAN]], f32); AT_ONCE] {
        std::array::from_fn(|own| match entries.get(first + own) {
            Some(&(slot, coefficient)) => {
                (lines[slot as usize * stride..][..stride].as_chunks().0, coefficient)
            }
            None => (&padding[..], 0.0),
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Table;
    use crate::ops::kernel::Measure;

    #[test]
    fn a_value_that_overflows_keeps_its_sign_in_a_short_group() {
        let [sources, targets] = [1.0, -1e14].map(|it| Points::new(Table::dense(1, 1, vec![it])));
        let function = Function::Polynomial { gamma: 1.0, offset: 0.0, degree: 3 };
        for stored in [function, Function::Identity] {
            let mut block = Block::new(&targets, &[0], 1, 1);
            let (from, terms) =
                (&mut vec![0.0; block.stride()], &[Term { point: 0, coefficient: 1.0 }]);
            let values = Values { measure: Measure::Product, stored };
            block.subtract(&sources, values, &mut [Subtraction { function, terms, from }]);
            assert_eq!(from[0], f64::INFINITY);
        }
    }
}
