//! The inputs of the forward pass: each one's candidate knots, and where its cells lie among them.

use rayon::prelude::*;

use crate::base::{Indicators, View};

/// No variable has more candidate knots, and many variables have fewer each.
const MOST_KNOTS: usize = 512;
const KNOTS_IN_ALL: usize = 1 << 18;
/// Of a nominal column, only so many of the commonest levels can be terms.
const MOST_LEVELS: usize = 256;

/// A numeric column, or the indicator of one level or of a missing number.
#[derive(Debug)]
pub struct Variable {
    /// The table's column.
    pub column: u32,
    /// The level that sets it, if the column is nominal, or else any [`Variable::MISSING`].
    pub level: Option<u32>,
    /// Ascending cells of the training rows, from the least. A bin reaches from one to the next.
    pub knots: Vec<f32>,
    /// The bin whose knot is the cell of every row that is not `listed`.
    pub(super) usual: usize,
    pub(super) listed: Vec<Placed>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Placed {
    pub row: u32,
    pub bin: u32,
    pub cell: f32,
}

impl Variable {
    /// The `level` of the indicator of a column's missing numbers. Without it, hinges would have to
    /// fit those rows by a spike at the value that fills them.
    pub const MISSING: u32 = u32::MAX;

    /// Those of `x` that vary.
    pub fn all_of(x: &View) -> Vec<Self> {
        let (encoding, mut columns) = (&x.encoding, vec![Vec::new(); x.table.columns()]);
        for row in 0..x.len() {
            for (column, cell) in x.row(row).entries().filter(|entry| entry.1 != 0.0) {
                columns[column as usize].push((row as u32, cell));
            }
        }
        let most = (KNOTS_IN_ALL / columns.len()).clamp(16, MOST_KNOTS);
        let of_column = |(column, mut cells): (usize, Vec<(u32, f32)>)| {
            let Ok(nominal) = encoding.nominal.binary_search_by_key(&column, |it| it.column) else {
                let mut holes = Vec::new();
                for (row, cell) in cells.iter_mut().filter(|it| it.1.is_nan()) {
                    holes.push((*row, 1.0));
                    *cell = encoding.fill[column];
                }
                let number = Self::new(column, None, cells, x.len(), most);
                let is_missing = Self::new(column, Some(Self::MISSING), holes, x.len(), 2);
                return number.into_iter().chain(is_missing).collect();
            };
            Self::of_levels(x, &encoding.nominal[nominal])
        };
        columns.into_par_iter().enumerate().flat_map_iter(of_column).collect()
    }

    fn of_levels(x: &View, indicators: &Indicators) -> Vec<Self> {
        let mut rows = vec![Vec::new(); indicators.count.min(MOST_LEVELS)];
        for row in 0..x.len() {
            let own = rows.get_mut(indicators.of(x.row(row).get(indicators.column)) as usize);
            own.into_iter().for_each(|own| own.push((row as u32, 1.0)));
        }
        let variable = |(level, &indicator): (u32, &u32)| {
            let cells = std::mem::take(rows.get_mut(indicator as usize)?);
            Self::new(indicators.column, Some(level), cells, x.len(), 2)
        };
        (0..).zip(&indicators.of_level).filter_map(variable).collect()
    }

    /// Rows that `cells` lacks are zero.
    fn new(
        column: usize,
        level: Option<u32>,
        cells: Vec<(u32, f32)>,
        rows: usize,
        most: usize,
    ) -> Option<Self> {
        let mut sorted: Vec<f32> = cells.iter().map(|cell| cell.1).collect();
        sorted.sort_unstable_by(f32::total_cmp);
        let runs = sorted.chunk_by(|a, b| a == b);
        let commonest = runs.clone().max_by_key(|run| run.len())?[0];
        let usual = if cells.len() < rows { 0.0 } else { commonest };
        let mut knots: Vec<f32> = match runs.clone().count() <= most {
            true => runs.map(|run| run[0]).collect(),
            false => sorted.iter().step_by(sorted.len().div_ceil(most)).copied().collect(),
        };
        knots.push(usual);
        knots.sort_unstable_by(f32::total_cmp);
        knots.dedup();
        let bin = |cell: f32| knots.partition_point(|&knot| knot <= cell) - 1;
        let unusual = cells.into_iter().filter(|cell| cell.1 != usual);
        let listed: Vec<Placed> =
            unusual.map(|(row, cell)| Placed { row, bin: bin(cell) as u32, cell }).collect();
        let usual = bin(usual);
        (!listed.is_empty()).then_some(Self { column: column as u32, level, usual, knots, listed })
    }

    /// Every row's cell.
    pub(super) fn cells(&self, rows: usize) -> Vec<f64> {
        let mut cells = vec![f64::from(self.knots[self.usual]); rows];
        self.listed.iter().for_each(|it| cells[it.row as usize] = it.cell.into());
        cells
    }

    /// How far a listed cell is past its bin's knot.
    #[inline(always)]
    pub(super) fn past(&self, placed: Placed) -> f64 {
        f64::from(placed.cell) - f64::from(self.knots[placed.bin as usize])
    }

    /// The width of a bin. The last has none that matters.
    #[inline(always)]
    pub(super) fn width(&self, bin: usize) -> f64 {
        self.knots.get(bin + 1).map_or(0.0, |&next| f64::from(next) - f64::from(self.knots[bin]))
    }
}
