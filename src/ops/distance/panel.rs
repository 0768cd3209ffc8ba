//! The CPU's distance kernel: any few queries against a panel of 64 rows, in f32.
//!
//! A panel is four strips of 16 rows. A strip holds one cache line per column, so the kernel loads
//! rows as vectors and broadcasts each query's value. Queries may therefore lie anywhere, and a
//! search can pick just those that need a panel without losing speed.

use fearless_simd::{Level, dispatch, prelude::*};

use super::Norm;

/// Rows in a panel.
pub const PANEL: usize = 64;
/// Rows in a strip.
pub const STRIP: usize = 16;

/// One query's sums against the rows of a panel.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Sums(pub [f32; PANEL]);

impl Sums {
    pub const ZERO: Self = Self([0.0; PANEL]);
}

/// Writes `values` as the row at `place` of a panel.
#[inline(always)]
pub fn set_row<T: Copy>(panel: &mut [T], place: usize, values: &[T]) {
    let strip = &mut panel.as_chunks_mut::<STRIP>().0[place / STRIP * values.len()..];
    for (line, &value) in strip.iter_mut().zip(values) {
        line[place % STRIP] = value;
    }
}

/// The lines of the strip that holds row `place`.
#[inline(always)]
pub fn strip<T>(panel: &[T], width: usize, place: usize) -> &[[T; STRIP]] {
    &panel.as_chunks().0[place / STRIP * width..][..width]
}

/// Fills `out[i]` with the sums for row `chosen[i]` of `queries`, whose rows are as wide as the panel's.
pub fn panel_sums(
    level: Level,
    norm: Norm,
    panel: &[f32],
    queries: &[f32],
    chosen: &[u32],
    out: &mut [Sums],
) {
    let job = Job { panel, queries, width: panel.len() / PANEL };
    // Naming the variant in each arm compiles a kernel for it.
    dispatch!(level, simd => match norm {
        Norm::Sum => job.run(simd, Norm::Sum, chosen, out),
        Norm::Squares => job.run(simd, Norm::Squares, chosen, out),
        Norm::Largest => job.run(simd, Norm::Largest, chosen, out),
        Norm::Power(p) => job.tiles::<_, 1, 4>(simd, Some(Norm::Power(p)), chosen, out),
    });
}

/// As [`panel_sums`], but of products.
pub fn panel_products(
    level: Level,
    panel: &[f32],
    queries: &[f32],
    chosen: &[u32],
    out: &mut [Sums],
) {
    let job = Job { panel, queries, width: panel.len() / PANEL };
    let (tiled, paired) = (chosen.len() / 6 * 6, chosen.len() / 2 * 2);
    dispatch!(level, simd => {
        job.wide_tiles::<_, 6>(simd, None, &chosen[..tiled], out);
        job.tiles::<_, 2, 4>(simd, None, &chosen[tiled..paired], &mut out[tiled..]);
        job.tiles::<_, 1, 4>(simd, None, &chosen[paired..], &mut out[paired..]);
    });
}

struct Job<'a> {
    panel: &'a [f32],
    queries: &'a [f32],
    width: usize,
}

impl Job<'_> {
    #[inline(always)]
    fn run<S: Simd>(&self, simd: S, norm: Norm, chosen: &[u32], out: &mut [Sums]) {
        let tiled = chosen.len() / 4 * 4;
        self.wide_tiles::<S, 4>(simd, Some(norm), &chosen[..tiled], out);
        self.tiles::<S, 1, 4>(simd, Some(norm), &chosen[tiled..], &mut out[tiled..]);
    }

    /// AVX-512 has the registers for twice as many running sums as the others.
    #[inline(always)]
    fn wide_tiles<S: Simd, const Q: usize>(
        &self,
        simd: S,
        norm: Option<Norm>,
        chosen: &[u32],
        out: &mut [Sums],
    ) {
        if S::f32s::LEN == STRIP {
            self.tiles::<S, Q, 4>(simd, norm, chosen, out);
        } else {
            self.tiles::<S, Q, 2>(simd, norm, chosen, out);
        }
    }

    /// Works in tiles of `Q` queries by `V` vectors of rows. Without a norm it multiplies.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "fixed index loops unroll into registers")]
    fn tiles<S: Simd, const Q: usize, const V: usize>(
        &self,
        simd: S,
        norm: Option<Norm>,
        chosen: &[u32],
        out: &mut [Sums],
    ) {
        let (lanes, width) = (S::f32s::LEN, self.width);
        for (chosen, out) in chosen.as_chunks::<Q>().0.iter().zip(out.as_chunks_mut::<Q>().0) {
            let mut queries = [&self.queries[..width]; Q];
            for q in 0..Q {
                queries[q] = &self.queries[chosen[q] as usize * width..][..width];
            }
            for first in (0..PANEL / (V * lanes)).map(|tile| tile * V * lanes) {
                let mut strips = [strip(self.panel, width, 0); V];
                for v in 0..V {
                    strips[v] = strip(self.panel, width, first + v * lanes);
                }
                let mut sums = [[S::f32s::splat(simd, 0.0); V]; Q];
                for column in 0..width {
                    for v in 0..V {
                        let rows = S::f32s::from_slice(
                            simd,
                            &strips[v][column][(first + v * lanes) % STRIP..][..lanes],
                        );
                        for q in 0..Q {
                            sums[q][v] = match norm {
                                Some(norm) => {
                                    norm.step(simd, sums[q][v], rows - queries[q][column])
                                }
                                None => rows.mul_add(queries[q][column], sums[q][v]),
                            };
                        }
                    }
                }
                for q in 0..Q {
                    for v in 0..V {
                        sums[q][v].store_slice(&mut out[q].0[first + v * lanes..][..lanes]);
                    }
                }
            }
        }
    }
}
