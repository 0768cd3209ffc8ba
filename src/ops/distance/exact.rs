//! Distances in f64 over the stored cells. These define who is nearest; all else is a filter.
//!
//! Cells are subtracted before they are scaled, so mirror-image neighbours tie exactly. Column `c`
//! is summed in lane `c % 8` without fused operations, so dense and sparse rows give the same bits
//! on every processor.

use super::Metric;
use crate::base::{Encoding, Indicators, Row};

const LANES: usize = 8;

/// Measures from one query row. The rows that it is given must be laid out as the query is.
pub struct Ruler<'a> {
    metric: Metric,
    encoding: &'a Encoding,
    query: Row<'a>,
    /// Only the cosine metric needs it.
    query_square: f64,
}

impl<'a> Ruler<'a> {
    #[inline(always)]
    pub fn new(metric: Metric, encoding: &'a Encoding, query: Row<'a>) -> Self {
        let query_square = if metric == Metric::Cosine { square(encoding, query) } else { 0.0 };
        Self { metric, encoding, query, query_square }
    }

    /// What rows are ranked by: the distance, or its square under the Euclidean metric.
    #[inline(always)]
    pub fn key(&self, row: Row<'_>) -> f64 {
        let pair = Pair { encoding: self.encoding, a: self.query, b: row };
        match self.metric {
            Metric::Euclidean => pair.sum_of_gaps(|gap| gap * gap),
            Metric::Manhattan => pair.sum_of_gaps(|gap| gap),
            Metric::Chebyshev => pair.largest_gap(),
            Metric::Minkowski(p) => pair.minkowski(p),
            Metric::Cosine => {
                let (a, b) = (self.query_square, square(self.encoding, row));
                let lengths =
                    if (a * b).is_normal() { (a * b).sqrt() } else { a.sqrt() * b.sqrt() };
                // A row of zeros has no direction, and is at right angles to everything.
                if lengths > 0.0 { (1.0 - pair.dot() / lengths).clamp(0.0, 2.0) } else { 1.0 }
            }
        }
    }
}

/// The squared length of a row's features.
#[inline(always)]
pub fn square(encoding: &Encoding, row: Row<'_>) -> f64 {
    Pair { encoding, a: row, b: row }.dot()
}

/// `base` to the power `p`, by multiplying where `p` is a small whole number.
#[inline(always)]
pub fn power(base: f64, p: f64) -> f64 {
    let whole = p as u8;
    if f64::from(whole) == p && whole <= 8 {
        (0..whole).fold(1.0, |product, _| product * base)
    } else {
        base.powf(p)
    }
}

struct Pair<'a> {
    encoding: &'a Encoding,
    a: Row<'a>,
    b: Row<'a>,
}

impl Pair<'_> {
    #[inline(always)]
    fn sum_of_gaps(&self, raise: impl Fn(f64) -> f64) -> f64 {
        let numeric = self.fold(|a, b, _, scale| raise(((a - b) * scale).abs()), |x, y| x + y);
        match self.differing_indicators() {
            0 => numeric,
            differing => numeric + differing as f64 * raise(1.0),
        }
    }

    #[inline(always)]
    fn largest_gap(&self) -> f64 {
        let larger = |x: f64, y: f64| if x > y { x } else { y };
        let numeric = self.fold(|a, b, _, scale| ((a - b) * scale).abs(), larger);
        larger(numeric, self.differing_indicators().min(1) as f64)
    }

    #[inline(always)]
    fn minkowski(&self, p: f64) -> f64 {
        let sum = self.sum_of_gaps(|gap| power(gap, p));
        if (1e-280..f64::INFINITY).contains(&sum) {
            sum.powf(p.recip())
        } else {
            self.rescaled_minkowski(p)
        }
    }

    /// For powers that leave the range of f64.
    #[cold]
    fn rescaled_minkowski(&self, p: f64) -> f64 {
        match self.largest_gap() {
            0.0 => 0.0,
            largest => largest * self.sum_of_gaps(|gap| power(gap / largest, p)).powf(p.recip()),
        }
    }

    #[inline(always)]
    fn dot(&self) -> f64 {
        let product = |a, b, shift, scale| ((a - shift) * scale) * ((b - shift) * scale);
        let shared = (self.encoding.nominal.iter())
            .map(|column| self.indicators(column))
            .filter(|&(a, b)| a == b && a != Indicators::NONE);
        self.fold(product, |x, y| x + y) + shared.count() as f64
    }

    /// Two for each column whose levels differ, or one where a single side has none.
    #[inline(always)]
    fn differing_indicators(&self) -> usize {
        let differing = |column: &Indicators| {
            let (a, b) = self.indicators(column);
            usize::from(a != b)
                * (usize::from(a != Indicators::NONE) + usize::from(b != Indicators::NONE))
        };
        let nominal = &self.encoding.nominal;
        match (self.a, self.b) {
            (Row::Sparse(..), Row::Sparse(..)) if !nominal.is_empty() => {
                let mut count = 0;
                merge(self.a, self.b, |column, _, _| {
                    let found = nominal.binary_search_by_key(&column, |nominal| nominal.column);
                    count += found.map_or(0, |index| differing(&nominal[index]));
                });
                count
            }
            _ => nominal.iter().map(differing).sum(),
        }
    }

    #[inline(always)]
    fn indicators(&self, column: &Indicators) -> (u32, u32) {
        (column.of(self.a.get(column.column)), column.of(self.b.get(column.column)))
    }

    /// Combines `term(a, b, shift, scale)` over the columns. A nominal column's scale is zero.
    #[inline(always)]
    fn fold(
        &self,
        term: impl Fn(f64, f64, f64, f64) -> f64,
        combine: impl Fn(f64, f64) -> f64,
    ) -> f64 {
        let Encoding { fill, shift, scale, .. } = self.encoding;
        let imputed = |cell: f32, fill: f32| f64::from(if cell.is_nan() { fill } else { cell });
        let of_column =
            |c: usize, a, b| term(imputed(a, fill[c]), imputed(b, fill[c]), shift[c], scale[c]);
        let mut lanes = [0.0; LANES];
        if let (Row::Dense(a), Row::Dense(b)) = (self.a, self.b) {
            let whole = a.len() / LANES;
            let (a_blocks, b_blocks) = (blocks(a, whole), blocks(b, whole));
            let (fill, shift, scale) =
                (blocks(fill, whole), blocks(shift, whole), blocks(scale, whole));
            for i in 0..whole {
                for (lane, sum) in lanes.iter_mut().enumerate() {
                    let a = imputed(a_blocks[i][lane], fill[i][lane]);
                    let b = imputed(b_blocks[i][lane], fill[i][lane]);
                    *sum = combine(*sum, term(a, b, shift[i][lane], scale[i][lane]));
                }
            }
            for (sum, c) in lanes.iter_mut().zip(whole * LANES..a.len()) {
                *sum = combine(*sum, of_column(c, a[c], b[c]));
            }
        } else {
            merge(self.a, self.b, |c, a, b| {
                lanes[c % LANES] = combine(lanes[c % LANES], of_column(c, a, b))
            });
        }
        let halves: [f64; 4] = std::array::from_fn(|lane| combine(lanes[lane], lanes[lane + 4]));
        combine(combine(halves[0], halves[2]), combine(halves[1], halves[3]))
    }
}

#[inline(always)]
fn blocks<T>(values: &[T], count: usize) -> &[[T; LANES]] {
    &values.as_chunks().0[..count]
}

/// Visits `(column, a, b)` for each column that either sparse row stores.
#[inline]
fn merge(a: Row<'_>, b: Row<'_>, mut visit: impl FnMut(usize, f32, f32)) {
    let (Row::Sparse(a_columns, a), Row::Sparse(b_columns, b)) = (a, b) else {
        unreachable!("queries are laid out as the rows that they are measured against");
    };
    let (mut i, mut j) = (0, 0);
    while i < a.len() || j < b.len() {
        let next_a = a_columns.get(i).copied().unwrap_or(u32::MAX);
        let next_b = b_columns.get(j).copied().unwrap_or(u32::MAX);
        let (in_a, in_b) = (next_a <= next_b, next_b <= next_a);
        visit(
            next_a.min(next_b) as usize,
            if in_a { a[i] } else { 0.0 },
            if in_b { b[j] } else { 0.0 },
        );
        i += usize::from(in_a);
        j += usize::from(in_b);
    }
}
