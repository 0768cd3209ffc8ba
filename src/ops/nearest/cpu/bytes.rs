//! Points rounded to one byte per coordinate, and the kernel that multiplies them.
//!
//! Each point has a step of its own and knows how far rounding moved it, so by the triangle
//! inequality the straight line between two coded points is within their two errors of the truth.
//! One instruction makes four times as many products as in f32. VNNI adds them up in 32 bits. AVX2
//! has two sums of 16 bits for each row, which it widens after every run of words.

use fearless_simd::{Level, dispatch, prelude::*};

use crate::ops::distance::ROUNDING;
use crate::ops::distance::panel::{PANEL, STRIP, Sums, strip};
use crate::ops::simd_math::ROUNDER;
use crate::ops::vector::lane_sum;

/// Past this width a dot product could overflow 32 bits.
pub const MOST_WIDTH: usize = 1 << 17;

/// The largest code of a row.
pub const ROW_LEVELS: f32 = 127.0;

/// The words in a run, where sums have 16 bits.
const RUN: usize = 8;

/// The largest code of a query, if this processor has the kernel. AVX2 adds pairs of products in
/// 16 bits, which is safe up to 64.
pub fn query_levels(_level: Level) -> Option<f32> {
    #[cfg(target_arch = "x86_64")]
    if _level.as_avx2().is_some() {
        return Some(if has_short_sums(_level) { 64.0 } else { 127.0 });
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
}

/// Writes a point's signed codes, four to a word.
pub fn encode(level: Level, point: &[f32], levels: f32, words: &mut [u32]) -> Coded {
    dispatch!(level, _ => {
        let largest = f32::from_bits(point.iter().fold(0, |largest, value| value.abs().to_bits().max(largest)));
        let for_runs = if has_short_sums(level) { least_step(point, levels) } else { 0.0 };
        let step = (largest / levels).max(for_runs).max(1e-20);
        let inverse = step.recip();
        let codes = &mut bytemuck::cast_slice_mut::<u32, i8>(words)[..point.len()];
        let mut code_squares = 0i32;
        for (code, value) in codes.iter_mut().zip(point) {
            *code = (value * inverse + ROUNDER).to_bits() as i8;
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
        Coded { step, square: step * (step * code_squares as f32), error }
    })
}

fn has_short_sums(_level: Level) -> bool {
    #[cfg(target_arch = "x86_64")]
    return _level.as_avx512().is_none();
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// The step that keeps the codes which share a 16-bit sum no longer than twice `levels`. By the
/// Cauchy-Schwarz inequality, a row's and a query's then have a product of at most 254 x 128.
#[inline(always)]
fn least_step(point: &[f32], levels: f32) -> f32 {
    // Rounding 16 codes adds at most 2 to their length.
    const ROUNDED: f32 = 2.5;
    let longest = |run: &[f32; 4 * RUN]| {
        let mut squares = [0.0; 4];
        for word in run.as_chunks::<4>().0 {
            squares = std::array::from_fn(|byte| word[byte].mul_add(word[byte], squares[byte]));
        }
        (squares[0] + squares[1]).max(squares[2] + squares[3])
    };
    let ((runs, rest), mut last) = (point.as_chunks(), [0.0; 4 * RUN]);
    last[..rest.len()].copy_from_slice(rest);
    let mut square = longest(&last);
    for run in runs {
        square = square.max(longest(run));
    }
    square.sqrt() / (2.0 * levels - ROUNDED)
}

/// What a query's sums start from in each run: it takes back the 128 that is added to a row's codes.
pub fn starts(level: Level, words: &[u32], out: &mut Vec<i32>) {
    let start = |run: &[u32], bytes: std::ops::Range<usize>| {
        let of_word = |word: &u32| -> i32 {
            word.to_le_bytes()[bytes.clone()].iter().map(|&code| i32::from(code as i8)).sum()
        };
        run.iter().map(of_word).sum::<i32>().wrapping_mul(-128)
    };
    match has_short_sums(level) {
        true => {
            out.extend(words.chunks(RUN).map(|it| start(it, 0..2) & 0xffff | start(it, 2..4) << 16))
        }
        false => out.push(start(words, 0..4)),
    }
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
    pub query_starts: &'a [i32],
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
        let (runs, run_words) = if S::SHORT_SUMS { (words.div_ceil(RUN), RUN) } else { (1, words) };
        let panel: &[i32] = bytemuck::cast_slice(self.panel);
        for (chosen, out) in chosen.as_chunks::<Q>().0.iter().zip(out.as_chunks_mut::<Q>().0) {
            let mut queries = [&self.query_words[..words]; Q];
            let mut starts = [&self.query_starts[..runs]; Q];
            let mut coded = [&self.queries[0]; Q];
            for q in 0..Q {
                queries[q] = &self.query_words[chosen[q] as usize * words..][..words];
                starts[q] = &self.query_starts[chosen[q] as usize * runs..][..runs];
                coded[q] = &self.queries[chosen[q] as usize];
            }
            for first in (0..PANEL / (V * lanes)).map(|tile| tile * V * lanes) {
                let mut strips = [strip(panel, words, 0); V];
                for v in 0..V {
                    strips[v] = strip(panel, words, first + v * lanes);
                }
                let mut dots = [[S::i32s::splat(simd, 0); V]; Q];
                for run in 0..runs {
                    let mut sums = dots;
                    for q in 0..Q {
                        sums[q] = [S::i32s::splat(simd, starts[q][run]); V];
                    }
                    for word in run * run_words..words.min((run + 1) * run_words) {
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
                                sums[q][v] = simd.add_dots(sums[q][v], rows[v], query);
                            }
                        }
                    }
                    for q in 0..Q {
                        for v in 0..V {
                            dots[q][v] += simd.widen(sums[q][v]);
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
    /// Whether each lane holds two sums of 16 bits, which wrap round on the way to their total.
    const SHORT_SUMS: bool;

    fn add_dots(self, sums: Self::i32s, unsigned: Self::i32s, signed: Self::i32s) -> Self::i32s;

    /// Each lane's total.
    fn widen(self, sums: Self::i32s) -> Self::i32s;
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use fearless_simd::{Avx2, Avx512, prelude::*};

    impl super::ByteDot for Avx512 {
        const SHORT_SUMS: bool = false;

        #[inline(always)]
        fn widen(self, sums: Self::i32s) -> Self::i32s {
            sums
        }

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
        const SHORT_SUMS: bool = true;

        #[inline(always)]
        fn widen(self, sums: Self::i32s) -> Self::i32s {
            // SAFETY: an `Avx2` token proves that the processor has AVX2.
            unsafe { _mm256_madd_epi16(sums.into(), _mm256_set1_epi16(1)) }.simd_into(self)
        }

        #[inline(always)]
        fn add_dots(
            self,
            sums: Self::i32s,
            unsigned: Self::i32s,
            signed: Self::i32s,
        ) -> Self::i32s {
            // SAFETY: an `Avx2` token proves that the processor has AVX2.
            unsafe {
                _mm256_add_epi16(sums.into(), _mm256_maddubs_epi16(unsigned.into(), signed.into()))
            }
            .simd_into(self)
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::base::random::stream;
    use crate::ops::distance::panel::set_row;

    #[test]
    fn sums_are_those_of_the_codes_even_where_all_are_at_their_largest() {
        let mut levels = vec![Level::new()];
        #[cfg(target_arch = "x86_64")]
        levels.extend(Level::new().as_avx2().map(Level::Avx2));
        let mut random = stream(1, "bytes", 0);
        for (level, width) in levels.into_iter().flat_map(|it| [3, 32, 75, 260].map(|w| (it, w))) {
            let Some(query_levels) = query_levels(level) else { continue };
            let value = |(row, column): (usize, usize)| match row % 4 {
                0 => 1.0,
                1 => -1.0,
                2 => f32::from(u8::from(column % 4 == 0)),
                _ => random.random_range(-1.0..1.0),
            };
            let points = ndarray::Array2::from_shape_fn((PANEL, width), value);
            let code = |levels: f32| -> (Vec<Vec<u32>>, Vec<Coded>) {
                let of_point = |point: ndarray::ArrayView1<'_, f32>| {
                    let mut words = vec![0; width.div_ceil(4)];
                    let coded = encode(level, point.as_slice().unwrap(), levels, &mut words);
                    (words, coded)
                };
                points.outer_iter().map(of_point).unzip()
            };
            let (rows, queries) = (code(ROW_LEVELS), code(query_levels));
            let (mut panel, mut query_starts) = (vec![0; PANEL * width.div_ceil(4)], Vec::new());
            rows.0.iter().enumerate().for_each(|(place, words)| set_row(&mut panel, place, words));
            make_unsigned(&mut panel);
            queries.0.iter().for_each(|words| starts(level, words, &mut query_starts));
            let job = Job {
                panel: &panel,
                row_steps: &std::array::from_fn(|row| rows.1[row].step),
                row_squares: &std::array::from_fn(|row| rows.1[row].square),
                query_words: &queries.0.concat(),
                query_starts: &query_starts,
                queries: &queries.1,
            };
            let (chosen, mut out) = (Vec::from_iter(0..15), [Sums::ZERO; 15]);
            job.sums(level, &chosen, &mut out);
            let decoded = |(words, coded): &(Vec<Vec<u32>>, Vec<Coded>), index: usize| {
                let codes = bytemuck::cast_slice::<u32, i8>(&words[index]).iter();
                Vec::from_iter(codes.map(|&it| f64::from(it) * f64::from(coded[index].step)))
            };
            for (query, row) in (0..15).flat_map(|query| (0..PANEL).map(move |row| (query, row))) {
                let pairs = decoded(&queries, query).into_iter().zip(decoded(&rows, row));
                let square: f64 = pairs.map(|(a, b)| (a - b).powi(2)).sum();
                let gap = f64::from(out[query].0[row]) - square;
                assert!(gap.abs() < 1e-5 * width as f64, "{query}, {row} of width {width}");
            }
        }
    }
}
