//! Points rounded to one byte per coordinate, and the kernel that multiplies them.
//!
//! Each point has a step of its own and knows how far rounding moved it, so by the triangle
//! inequality the straight line between two coded points is within their two errors of the truth.
//! One instruction makes four times as many products as in f32 with VNNI, and twice with AVX2.

use fearless_simd::{Level, dispatch, prelude::*};

use crate::ops::distance::ROUNDING;
use crate::ops::distance::panel::{PANEL, STRIP, Sums, strip};
use crate::ops::vector::lane_sum;

/// Past this width a dot product could overflow 32 bits.
pub const MOST_WIDTH: usize = 1 << 17;

/// The largest code of a row.
pub const ROW_LEVELS: f32 = 127.0;

/// The largest code of a query, if this processor has the kernel. AVX2 adds pairs of products in
/// 16 bits, which is safe up to 64.
pub fn query_levels(_level: Level) -> Option<f32> {
    #[cfg(target_arch = "x86_64")]
    if _level.as_avx2().is_some() {
        return Some(if _level.as_avx512().is_some() { 127.0 } else { 64.0 });
    }
    None
}

/// What is known of a coded point besides its codes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Coded {
    /// What a code of one stands for.
    pub step: f32,
    /// The coded point's squared length.
    pub square: f32,
    /// How far coding moved the point, with its share of the kernel's rounding.
    pub error: f32,
    pub code_sum: i32,
}

/// Writes a point's signed codes, four to a word.
pub fn encode(level: Level, point: &[f32], levels: f32, words: &mut [u32]) -> Coded {
    dispatch!(level, _ => {
        let largest = f32::from_bits(point.iter().fold(0, |largest, value| value.abs().to_bits().max(largest)));
        let step = (largest / levels).max(1e-20);
        let inverse = step.recip();
        let codes = &mut bytemuck::cast_slice_mut::<u32, i8>(words)[..point.len()];
        // Adding 1.5 * 2^23 rounds to a whole number and leaves it in the lowest bits.
        const ROUNDER: f32 = 12_582_912.0;
        let (mut code_sum, mut code_squares) = (0i32, 0i32);
        for (code, value) in codes.iter_mut().zip(point) {
            *code = (value * inverse + ROUNDER).to_bits() as i8;
            code_sum += i32::from(*code);
            code_squares += i32::from(*code) * i32::from(*code);
        }
        let moved = lane_sum(point, |value| {
            let gap = value * inverse - (value * inverse + ROUNDER - ROUNDER);
            gap * gap
        });
        let length = step * (code_squares as f32).sqrt();
        // The kernel's sum cancels to within 8 roundings of the two squares, and a root moves by
        // at most the root of that.
        let error = step * moved.sqrt() * (1.0 + point.len() as f32 * ROUNDING) + length * (8.0 * ROUNDING).sqrt();
        Coded { step, square: step * (step * code_squares as f32), error, code_sum }
    })
}

/// The instructions want one side unsigned, so rows store each code plus 128.
pub fn make_unsigned(words: &mut [u32]) {
    words.iter_mut().for_each(|word| *word ^= 0x8080_8080);
}

/// A panel of coded rows against a batch of coded queries.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub struct Job<'a> {
    pub panel: &'a [u32],
    pub row_steps: &'a [f32; PANEL],
    pub row_squares: &'a [f32; PANEL],
    pub query_words: &'a [u32],
    pub queries: &'a [Coded],
}

impl Job<'_> {
    /// Fills `out[i]` with the squared distances from query `chosen[i]`, which may be slightly negative.
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    pub fn sums(&self, level: Level, chosen: &[u32], out: &mut [Sums]) {
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = level.as_avx512() {
            return simd.vectorize(
                #[inline(always)]
                || self.run::<_, 6, 4>(simd, chosen, out),
            );
        } else if let Some(simd) = level.as_avx2() {
            return simd.vectorize(
                #[inline(always)]
                || self.run::<_, 4, 2>(simd, chosen, out),
            );
        }
        unreachable!("rows are coded only where `query_levels` finds a kernel");
    }
}

#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
impl Job<'_> {
    #[inline(always)]
    fn run<S: ByteDot, const Q: usize, const V: usize>(
        &self,
        simd: S,
        chosen: &[u32],
        out: &mut [Sums],
    ) {
        let (tiled, paired) = (chosen.len() / Q * Q, chosen.len() / 2 * 2);
        self.tiles::<S, Q, V>(simd, &chosen[..tiled], out);
        self.tiles::<S, 2, 4>(simd, &chosen[tiled..paired], &mut out[tiled..]);
        self.tiles::<S, 1, 4>(simd, &chosen[paired..], &mut out[paired..]);
    }

    /// Works in tiles of `Q` queries by `V` vectors of rows.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "fixed index loops unroll into registers")]
    fn tiles<S: ByteDot, const Q: usize, const V: usize>(
        &self,
        simd: S,
        chosen: &[u32],
        out: &mut [Sums],
    ) {
        let (lanes, words) = (S::i32s::LEN, self.panel.len() / PANEL);
        let panel: &[i32] = bytemuck::cast_slice(self.panel);
        for (chosen, out) in chosen.as_chunks::<Q>().0.iter().zip(out.as_chunks_mut::<Q>().0) {
            let mut queries = [&self.query_words[..words]; Q];
            let mut coded = [&self.queries[0]; Q];
            for q in 0..Q {
                queries[q] = &self.query_words[chosen[q] as usize * words..][..words];
                coded[q] = &self.queries[chosen[q] as usize];
            }
            for first in (0..PANEL / (V * lanes)).map(|tile| tile * V * lanes) {
                let mut strips = [strip(panel, words, 0); V];
                for v in 0..V {
                    strips[v] = strip(panel, words, first + v * lanes);
                }
                // The start takes back the 128 that was added to each of a row's codes.
                let mut dots = [[S::i32s::splat(simd, 0); V]; Q];
                for q in 0..Q {
                    dots[q] = [S::i32s::splat(simd, coded[q].code_sum.wrapping_mul(-128)); V];
                }
                for word in 0..words {
                    let mut rows = [S::i32s::splat(simd, 0); V];
                    for v in 0..V {
                        rows[v] = S::i32s::from_slice(
                            simd,
                            &strips[v][word][(first + v * lanes) % STRIP..][..lanes],
                        );
                    }
                    for q in 0..Q {
                        let query = S::i32s::splat(simd, queries[q][word] as i32);
                        for v in 0..V {
                            dots[q][v] = simd.add_dots(dots[q][v], rows[v], query);
                        }
                    }
                }
                for v in 0..V {
                    let places = first + v * lanes..first + (v + 1) * lanes;
                    let steps = S::f32s::from_slice(simd, &self.row_steps[places.clone()]) * -2.0;
                    let squares = S::f32s::from_slice(simd, &self.row_squares[places.clone()]);
                    for q in 0..Q {
                        let products = dots[q][v].to_float::<S::f32s>() * steps;
                        let sums = products.mul_add(coded[q].step, squares + coded[q].square);
                        sums.store_slice(&mut out[q].0[places.clone()]);
                    }
                }
            }
        }
    }
}

/// Instruction sets that multiply bytes four to a lane.
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
trait ByteDot: Simd {
    fn add_dots(self, sums: Self::i32s, unsigned: Self::i32s, signed: Self::i32s) -> Self::i32s;
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use fearless_simd::{Avx2, Avx512, prelude::*};

    impl super::ByteDot for Avx512 {
        #[inline(always)]
        fn add_dots(
            self,
            sums: Self::i32s,
            unsigned: Self::i32s,
            signed: Self::i32s,
        ) -> Self::i32s {
            // SAFETY: an `Avx512` token proves that the processor has AVX-512 VNNI.
            unsafe { _mm512_dpbusd_epi32(sums.into(), unsigned.into(), signed.into()) }
                .simd_into(self)
        }
    }

    impl super::ByteDot for Avx2 {
        #[inline(always)]
        fn add_dots(
            self,
            sums: Self::i32s,
            unsigned: Self::i32s,
            signed: Self::i32s,
        ) -> Self::i32s {
            // SAFETY: an `Avx2` token proves that the processor has AVX2.
            let dots = unsafe {
                _mm256_madd_epi16(
                    _mm256_maddubs_epi16(unsigned.into(), signed.into()),
                    _mm256_set1_epi16(1),
                )
            };
            sums + Self::i32s::simd_from(self, dots)
        }
    }
}
