//! One tree's gradients and curvatures, in the form that histograms add up fastest.
//!
//! Most rows are *light*: their gradient, curvature and count fit in one word with room for the sum
//! of a [`RUN`] of them, which halves the cost of adding to a bin. The rest are *heavy*.

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::Steps;
use super::histogram::Sums;
use crate::ops::simd_level;

/// One row's gradient, and its curvature, which is positive, as whole numbers of steps.
pub type Pair = [i32; 2];

const COUNT_BITS: u32 = 12;
/// How many light rows' words can be added up.
pub const RUN: usize = (1 << COUNT_BITS) - 1;
/// Per derivative, the bits of a light row's size. The gradient's sign takes one more.
const LIGHT_BITS: [u32; 2] = [13, 14];
const GRADIENT_SHIFT: u32 = 2 * COUNT_BITS + LIGHT_BITS[1];

/// Every row's derivatives.
#[derive(Debug, Default)]
pub struct Derivatives {
    pub pairs: Vec<Pair>,
    /// Per row: its gradient, curvature and count in one word if it is light, and otherwise zero.
    pub words: Vec<i64>,
}

impl Derivatives {
    /// Rounds the pairs to steps that leave about one in 32 of the `fitted` rows heavy, and returns
    /// those steps. Rows too few to gain from that stay as they are, and are all heavy.
    pub fn lighten(&mut self, fitted: &[u32], steps: Steps) -> Steps {
        const SAMPLE: usize = 512;
        const PART: usize = 1 << 14;
        self.words.resize(self.pairs.len(), 0);
        if fitted.len() <= 2 * RUN {
            self.words.fill(0);
            return steps;
        }
        let shifts = [0, 1].map(|which| {
            let size = |pick: usize| {
                self.pairs[fitted[pick * fitted.len() / SAMPLE] as usize][which].unsigned_abs()
            };
            let mut sizes: [u32; SAMPLE] = std::array::from_fn(size);
            let large = *sizes.select_nth_unstable(SAMPLE - SAMPLE / 32).1;
            (u32::BITS - (large + large / 64).leading_zeros()).saturating_sub(LIGHT_BITS[which])
        });
        let rounded = |value: i32, shift: u32| (value + (1 << shift >> 1)) >> shift;
        let parts = self.pairs.par_chunks_mut(PART).zip(self.words.par_chunks_mut(PART));
        parts.for_each(|(pairs, words)| dispatch!(simd_level(), _ => {
            for (pair, word) in pairs.iter_mut().zip(words) {
                let (gradient, curvature) = (rounded(pair[0], shifts[0]), rounded(pair[1], shifts[1]).max(1));
                let is_light = gradient.abs() >> LIGHT_BITS[0] | curvature >> LIGHT_BITS[1] == 0;
                let packed = i64::from(gradient) << GRADIENT_SHIFT | i64::from(curvature) << COUNT_BITS | 1;
                (*pair, *word) = ([gradient, curvature], if is_light { packed } else { 0 });
            }
        }));
        let [gradient, curvature] = shifts.map(|shift| f64::from(1 << shift));
        Steps { gradient: steps.gradient * gradient, curvature: steps.curvature * curvature }
    }
}

/// The sums that a sum of words stands for.
#[inline(always)]
pub fn unpacked(word: i64, count_bits: u32) -> Sums {
    let curvature = (word & ((1 << GRADIENT_SHIFT) - 1)) >> COUNT_BITS;
    Sums([word >> GRADIENT_SHIFT, curvature << count_bits | word & RUN as i64])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_of_the_largest_light_rows_adds_up_exactly() {
        for sign in [1, -1] {
            let mut pairs = vec![[sign * 8000, 16000]; 3 * RUN];
            (pairs[1], pairs[2]) = ([sign * 8191, 16383], [sign * 8192, 1]);
            let mut derivatives = Derivatives { pairs, words: Vec::new() };
            let fitted: Vec<u32> = (0..3 * RUN as u32).collect();
            derivatives.lighten(&fitted, Steps { gradient: 1.0, curvature: 1.0 });
            let run = RUN as i64;
            let Sums(sums) = unpacked(derivatives.words[1] * run, 20);
            assert_eq!(sums, [i64::from(sign) * 8191 * run, (16383 * run) << 20 | run]);
            assert_eq!(derivatives.words[2], 0);
        }
    }
}
