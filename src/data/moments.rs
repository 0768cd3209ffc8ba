//! Each column's weight, mean, spread and range, in one pass that skips missing cells.

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::Units;
use crate::base::Table;
use crate::ops::simd_level;
use crate::ops::vector::set_if;

/// The cells of one column that are present.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    pub weight: f64,
    pub mean: f64,
    /// The weighted sum of squared distances from the mean.
    pub scatter: f64,
    pub min: f64,
    pub max: f64,
    /// Whether some value lies strictly between `min` and `max`.
    pub has_middle: bool,
}

impl Moments {
    /// Welford's update.
    #[inline(always)]
    fn add(&mut self, value: f64, weight: f64) {
        if weight == 0.0 {
            return;
        } else if self.weight == 0.0 {
            (self.mean, self.min, self.max) = (value, value, value);
        }
        let (gap, share) = (value - self.mean, weight / (self.weight + weight));
        self.has_middle |= (self.min < self.max) & (value != self.min) & (value != self.max);
        self.min = if value < self.min { value } else { self.min };
        self.max = if value > self.max { value } else { self.max };
        self.scatter += gap * gap * self.weight * share;
        self.mean += gap * share;
        self.weight += weight;
    }

    /// Chan's pairwise update.
    pub fn merge(self, other: Self) -> Self {
        if self.weight == 0.0 || other.weight == 0.0 {
            return if other.weight == 0.0 { self } else { other };
        }
        let weight = self.weight + other.weight;
        let (gap, share) = (other.mean - self.mean, other.weight / weight);
        let (min, max) = (self.min.min(other.min), self.max.max(other.max));
        let ends = [self.min, self.max, other.min, other.max];
        Self {
            weight,
            mean: self.mean + gap * share,
            scatter: self.scatter + other.scatter + gap * gap * self.weight * share,
            min,
            max,
            has_middle: self.has_middle
                || other.has_middle
                || ends.iter().any(|&end| min < end && end < max),
        }
    }

    pub fn deviation(&self) -> f64 {
        if self.min == self.max { 0.0 } else { (self.scatter / self.weight).sqrt() }
    }

    pub fn is_indicator(&self, units: Units) -> bool {
        let seen = self.mapped(units.origin, units.unit);
        !seen.has_middle && (seen.min, seen.max) == (0.0, 1.0)
    }

    pub fn stored_as(&self, units: Units) -> Self {
        self.mapped(-units.origin / units.unit, 1.0 / units.unit)
    }

    /// The moments of `offset + factor * value`, for a positive factor.
    pub fn mapped(&self, offset: f64, factor: f64) -> Self {
        Self {
            mean: offset + factor * self.mean,
            scatter: self.scatter * factor * factor,
            min: offset + factor * self.min,
            max: offset + factor * self.max,
            ..*self
        }
    }
}

/// `weights`, if given, has one entry for each of `rows`.
pub fn column_moments(table: &Table, rows: &[u32], weights: Option<&[f64]>) -> Vec<Moments> {
    // The parts depend on the shape alone, so that sums repeat whatever the thread count.
    const MOST_PARTS: usize = 64;
    const PART_CELLS: usize = 1 << 15;
    let columns = table.columns();
    let row_cells = (table.stored_cells() / table.rows().max(1)).max(1);
    // A part must have enough cells in each column to repay the cost of merging it.
    let least = (PART_CELLS.max(columns * if table.is_sparse() { 13 } else { 150 })) / row_cells;
    let part_rows = rows.len().div_ceil(MOST_PARTS).max(least).max(1);
    let of_part = |(part, rows): (usize, &[u32])| {
        let weights = weights.map(|all| &all[part * part_rows..][..rows.len()]);
        match table.is_sparse() {
            true => sparse_moments(table, rows, weights),
            false => dense_moments(table, rows, weights),
        }
    };
    let parts: Vec<Vec<Moments>> = rows.par_chunks(part_rows).enumerate().map(of_part).collect();
    let merged = |column| parts.iter().fold(Moments::default(), |all, it| all.merge(it[column]));
    (0..columns).into_par_iter().with_min_len(2048).map(merged).collect()
}

fn dense_moments(table: &Table, rows: &[u32], weights: Option<&[f64]>) -> Vec<Moments> {
    const LANES: usize = 64;
    let (columns, weight) = (table.columns(), |index| weights.map_or(1.0, |all| all[index]));
    let cells = |index: usize| table.row(rows[index] as usize).values();
    if columns > LANES / 4 {
        let mut sums = DenseSums::new(columns);
        let weighed: Vec<usize> = (0..rows.len()).filter(|&it| weight(it) > 0.0).collect();
        // Rows that are added together share the loads and stores of the sums.
        let (fours, rest) = weighed.as_chunks::<4>();
        dispatch!(simd_level(), _ => {
            for four in fours {
                let own = four.map(weight);
                sums.add(four.map(cells), |row, _| own[row]);
            }
            for &index in rest {
                let own = weight(index);
                sums.add([cells(index)], |_, _| own);
            }
        });
        return sums.moments().collect();
    }
    // Narrow rows would not fill a vector, so each column takes a run of rows at a time.
    let mut sums: Vec<DenseSums> = (0..columns).map(|_| DenseSums::new(LANES)).collect();
    dispatch!(simd_level(), _ => for first in (0..rows.len()).step_by(LANES) {
        let (mut run, mut run_weights) = ([[f32::NAN; LANES]; LANES / 4], [0.0; LANES]);
        for (lane, index) in (first..rows.len()).take(LANES).enumerate() {
            run_weights[lane] = weight(index);
            if run_weights[lane] > 0.0 {
                run.iter_mut().zip(cells(index)).for_each(|(line, &cell)| line[lane] = cell);
            }
        }
        for (sums, line) in sums.iter_mut().zip(&run) {
            sums.add([line], |_, lane| run_weights[lane % LANES]);
        }
    });
    sums.iter().map(|sums| sums.moments().fold(Moments::default(), Moments::merge)).collect()
}

fn sparse_moments(table: &Table, rows: &[u32], weights: Option<&[f64]>) -> Vec<Moments> {
    let weight = |index: usize| weights.map_or(1.0, |all| all[index]);
    let mut moments = vec![Moments::default(); table.columns()];
    let mut stored = vec![(0, 0.0); table.columns()];
    for (index, &row) in rows.iter().enumerate() {
        for (column, cell) in table.row(row as usize).entries() {
            let (count, stored_weight) = &mut stored[column as usize];
            *count += 1;
            *stored_weight += weight(index);
            if !cell.is_nan() {
                moments[column as usize].add(cell.into(), weight(index));
            }
        }
    }
    let total: f64 = (0..rows.len()).map(&weight).sum();
    for (column, (count, stored_weight)) in moments.iter_mut().zip(stored) {
        if count < rows.len() {
            column.add(0.0, (total - stored_weight).max(0.0));
        }
    }
    moments
}

/// Running sums over dense rows, one array per quantity so that the loop vectorises.
///
/// Values are taken from each column's first one, which keeps the squares from cancelling.
struct DenseSums {
    first: Vec<f32>,
    min: Vec<f32>,
    max: Vec<f32>,
    has_middle: Vec<u32>,
    weight: Vec<f64>,
    sum: Vec<f64>,
    squares: Vec<f64>,
}

impl DenseSums {
    fn new(columns: usize) -> Self {
        Self {
            first: vec![f32::NAN; columns],
            min: vec![f32::INFINITY; columns],
            max: vec![f32::NEG_INFINITY; columns],
            has_middle: vec![0; columns],
            weight: vec![0.0; columns],
            sum: vec![0.0; columns],
            squares: vec![0.0; columns],
        }
    }

    #[inline(always)]
    fn add<const N: usize>(&mut self, rows: [&[f32]; N], weight_of: impl Fn(usize, usize) -> f64) {
        let n = self.first.len();
        let rows = rows.map(|row| &row[..n]);
        let (first, has_middle) = (&mut self.first[..n], &mut self.has_middle[..n]);
        let (min, max) = (&mut self.min[..n], &mut self.max[..n]);
        for c in 0..n {
            let (mut start, mut low, mut high, mut middle) = (first[c], min[c], max[c], false);
            for row in rows {
                let cell = row[c];
                middle |= (low < high) & !cell.is_nan() & (cell != low) & (cell != high);
                set_if(start.is_nan(), &mut start, cell);
                set_if(cell < low, &mut low, cell);
                set_if(cell > high, &mut high, cell);
            }
            (first[c], min[c], max[c]) = (start, low, high);
            has_middle[c] |= u32::from(middle);
        }
        let (weight, sum) = (&mut self.weight[..n], &mut self.sum[..n]);
        let squares = &mut self.squares[..n];
        for c in 0..n {
            let (origin, mut sums) = (f64::from(first[c]), [weight[c], sum[c], squares[c]]);
            for (row, cells) in rows.iter().enumerate() {
                let (present, row_weight) = (!cells[c].is_nan(), weight_of(row, c));
                let gap = if present { f64::from(cells[c]) - origin } else { 0.0 };
                sums[0] += if present { row_weight } else { 0.0 };
                sums[1] += row_weight * gap;
                sums[2] += row_weight * gap * gap;
            }
            [weight[c], sum[c], squares[c]] = sums;
        }
    }

    fn moments(&self) -> impl Iterator<Item = Moments> {
        let of_column = |c: usize| {
            if self.weight[c] == 0.0 {
                return Moments::default();
            }
            let mean_gap = self.sum[c] / self.weight[c];
            Moments {
                weight: self.weight[c],
                mean: f64::from(self.first[c]) + mean_gap,
                scatter: (self.squares[c] - mean_gap * self.sum[c]).max(0.0),
                min: self.min[c].into(),
                max: self.max[c].into(),
                has_middle: self.has_middle[c] != 0,
            }
        };
        (0..self.first.len()).map(of_column)
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::base::View;
    use crate::base::random::stream;

    #[test]
    fn every_layout_and_width_gives_the_two_pass_moments() {
        let mut random = stream(1, "moments", 0);
        for (rows, columns) in [(1, 1), (63, 2), (65, 16), (300, 17), (30_000, 3), (700, 250)] {
            // Odd columns have two values, and even ones lie far from zero.
            let cell = |place: usize| match (random.random_range(0..10), place % columns % 2) {
                (0, _) if place >= columns => f32::NAN,
                (draw, 1) => (draw % 2) as f32,
                (draw, _) => 1e6 + draw as f32,
            };
            let dense = Table::dense(rows, columns, (0..rows * columns).map(cell).collect());
            let (view, chosen) = (View::from(dense), (0..rows as u32).rev().collect::<Vec<_>>());
            let weights: Vec<f64> = (1..=rows).map(|place| (place % 4) as f64).collect();
            for table in [view.table.clone(), view.copied(true).table] {
                for (column, found) in
                    column_moments(&table, &chosen, Some(&weights)).iter().enumerate()
                {
                    let cells =
                        chosen.iter().map(|&row| f64::from(table.row(row as usize).get(column)));
                    let cells: Vec<_> =
                        cells.zip(&weights).filter(|it| !it.0.is_nan() && *it.1 > 0.0).collect();
                    let sum = |of: &dyn Fn(f64) -> f64| {
                        cells.iter().map(|it| of(it.0) * it.1).sum::<f64>()
                    };
                    let mean = sum(&|it| it) / sum(&|_| 1.0);
                    let scatter = sum(&|it| (it - mean).powi(2));
                    assert_eq!(found.weight, sum(&|_| 1.0));
                    assert!((found.mean - mean).abs() < 1e-7, "{found:?}, {mean}");
                    assert!((found.scatter - scatter).abs() <= 1e-8 * scatter, "{found:?}");
                    let mut values: Vec<f64> = cells.iter().map(|it| it.0).collect();
                    values.sort_by(f64::total_cmp);
                    values.dedup();
                    let expected = (values[0], values[values.len() - 1], values.len() > 2);
                    assert_eq!((found.min, found.max, found.has_middle), expected);
                }
            }
        }
    }
}
