//! Few points of many coordinates span a narrow space. The rows of the Cholesky factor of their
//! products are the same points in it, so a machine has the same solution there.

use crate::base::Table;
use crate::ops::kernel::Points;
use crate::ops::linear::MOST_FACTORED;
use crate::ops::row_products;
use crate::solvers::cholesky::Cholesky;

/// `None` where it would not pay, or where rounding the new coordinates would blur small differences.
pub fn narrowed(points: &Points) -> Option<Points> {
    let count = points.len();
    let cells = points
        .dense_cells()
        .filter(|_| (1..=MOST_FACTORED.min(points.width() / 3)).contains(&count))?;
    let largest = points.largest_square();
    let factor = Cholesky::new(row_products(cells, count).view(), |_| 1e-9 * largest);
    let is_faint = |point| factor.pivot(point) > 0.0 && factor.pivot(point) < 1e-3 * largest;
    if (0..count).any(is_faint) || factor.kept().filter(|kept| !kept).count() > 1 + count / 10 {
        return None;
    }
    let mut narrow = vec![0.0; count * count];
    for (point, cells) in narrow.chunks_exact_mut(count).enumerate() {
        cells.iter_mut().zip(factor.line(point)).for_each(|(cell, own)| *cell = own as f32);
    }
    Some(Points::new(Table::dense(count, count, narrow)))
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::base::random::stream;

    #[test]
    fn products_are_kept_and_a_towering_column_is_declined() {
        let mut random = stream(1, "narrowing", 0);
        let mut cells: Vec<f32> = (0..20 * 700).map(|_| random.random_range(-1.0..1.0)).collect();
        cells.copy_within(..700, 7 * 700);
        let narrow = narrowed(&Points::new(Table::dense(20, 700, cells.clone()))).unwrap();
        let product = |cells: &[f32], width: usize, a: usize, b: usize| {
            (0..width)
                .map(|it| f64::from(cells[a * width + it] * cells[b * width + it]))
                .sum::<f64>()
        };
        for (a, b) in (0..400).map(|pair| (pair / 20, pair % 20)) {
            let own = product(narrow.dense_cells().unwrap(), 20, a, b);
            assert!((own - product(&cells, 700, a, b)).abs() < 1e-4, "{a}, {b}");
        }
        for size in [1e4, 1e9] {
            cells.iter_mut().step_by(700).for_each(|cell| *cell *= size);
            assert!(narrowed(&Points::new(Table::dense(20, 700, cells.clone()))).is_none());
        }
    }
}
