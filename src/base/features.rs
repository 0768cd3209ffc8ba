//! Rows spelled out as numbered features, for learners that multiply them by weights.

use super::{Cells, Encoding, Indicators, Row, View};

/// The features of an encoding: its numeric columns in order, then each nominal column's indicators.
#[derive(Clone, Debug)]
pub struct Features<'a> {
    encoding: &'a Encoding,
    /// Per column: its first feature, and its place among the nominal columns if it is one.
    places: Vec<(u32, Option<u32>)>,
    numeric: usize,
    width: usize,
    shifted: bool,
}

/// What one feature stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FeatureSource {
    /// The table's column.
    pub column: usize,
    /// For an indicator, the level that sets it.
    pub level: Option<usize>,
}

impl<'a> Features<'a> {
    /// Numbers the features of `encoding`.
    pub fn new(encoding: &'a Encoding) -> Self {
        let numeric = encoding.fill.len() - encoding.nominal.len();
        let (mut places, mut width) = (vec![(0, None); encoding.fill.len()], numeric);
        for (index, nominal) in encoding.nominal.iter().enumerate() {
            places[nominal.column] = (width as u32, Some(index as u32));
            width += nominal.count;
        }
        let numeric_places = places.iter_mut().filter(|place| place.1.is_none());
        numeric_places.zip(0..).for_each(|(place, feature)| place.0 = feature);
        let shifted = encoding.shift.iter().any(|&shift| shift != 0.0);
        Self { encoding, places, numeric, width, shifted }
    }

    /// How many features there are.
    pub fn width(&self) -> usize {
        self.width
    }

    /// How many of them, at the front, are numeric columns.
    pub fn numeric(&self) -> usize {
        self.numeric
    }

    /// The share of `view`'s features that [`Features::each`] visits, at most. Where it is small,
    /// as with sparse rows or many-valued nominal columns, dense features would waste memory.
    pub fn density(&self, view: &View) -> f64 {
        let stored = view.table.stored_cells() as f64 / view.table.rows().max(1) as f64;
        let implied = if view.table.is_sparse() { self.encoding.nominal.len() } else { 0 };
        (stored + implied as f64) / self.width.max(1) as f64
    }

    /// What each feature stands for.
    pub fn sources(&self) -> Vec<FeatureSource> {
        let mut sources = vec![FeatureSource { column: 0, level: None }; self.width];
        for (column, &(first, nominal)) in self.places.iter().enumerate() {
            let Some(nominal) = nominal else {
                sources[first as usize].column = column;
                continue;
            };
            let levels = self.encoding.nominal[nominal as usize].of_level.iter().enumerate();
            for (level, &indicator) in
                levels.filter(|&(_, &indicator)| indicator != Indicators::NONE)
            {
                sources[(first + indicator) as usize] =
                    FeatureSource { column, level: Some(level) };
            }
        }
        sources
    }

    /// Visits a row's (feature, value) pairs in ascending order, leaving out those that are zero.
    #[inline(always)]
    pub fn each(&self, row: Row<'_>, mut visit: impl FnMut(usize, f64)) {
        // A model fitted on dense rows may be handed sparse ones, whose zeros its shifts then move.
        let mut scratch = Vec::new();
        let row = if self.shifted && matches!(row, Row::Sparse(..)) {
            scratch.resize(self.places.len(), 0.0);
            Row::Dense(row.dense(&mut scratch))
        } else {
            row
        };
        let Encoding { fill, shift, scale, nominal, .. } = self.encoding;
        // Scattered columns miss the cache, so nothing is read of them that is known already.
        let (shifted, in_place) = (self.shifted, nominal.is_empty());
        for (column, cell) in row.entries() {
            let column = column as usize;
            let cell = f64::from(if cell.is_nan() { fill[column] } else { cell });
            let value = (cell - if shifted { shift[column] } else { 0.0 }) * scale[column];
            if value != 0.0 {
                visit(if in_place { column } else { self.places[column].0 as usize }, value);
            }
        }
        for nominal in nominal {
            let indicator = nominal.of(row.get(nominal.column));
            if indicator != Indicators::NONE {
                visit((self.places[nominal.column].0 + indicator) as usize, 1.0);
            }
        }
    }

    /// Writes all of a row's features to `out`, less `centre` if one is given. The subtraction is in
    /// f64, so a caller whose model is unchanged by centring keeps the digits of timestamps.
    #[inline(always)]
    pub fn write(&self, row: Row<'_>, centre: Option<&[f64]>, out: &mut [f32]) {
        let (Row::Dense(cells), true) = (row, self.encoding.nominal.is_empty()) else {
            match centre {
                Some(centre) => {
                    out.iter_mut().zip(centre).for_each(|(out, centre)| *out = -centre as f32)
                }
                None => out.fill(0.0),
            }
            return self.each(row, |feature, value| {
                out[feature] = (value - centre.map_or(0.0, |centre| centre[feature])) as f32
            });
        };
        let values = self.numbers(cells);
        match centre {
            Some(centre) => out
                .iter_mut()
                .zip(values)
                .zip(centre)
                .for_each(|((out, value), centre)| *out = (value - centre) as f32),
            None => out.iter_mut().zip(values).for_each(|(out, value)| *out = value as f32),
        }
    }

    /// Writes all of a row's features to `out`, in f64.
    #[inline(always)]
    pub fn write_exact(&self, row: Row<'_>, out: &mut [f64]) {
        match row {
            Row::Dense(cells) if self.encoding.nominal.is_empty() => {
                for (out, value) in out.iter_mut().zip(self.numbers(cells)) {
                    *out = value;
                }
            }
            _ => {
                out.fill(0.0);
                self.each(row, |feature, value| out[feature] = value);
            }
        }
    }

    /// Writes one feature of `view`'s rows from `first` on to `out`. The rows are dense, and have no
    /// nominal columns.
    #[inline(always)]
    pub(crate) fn write_column(&self, view: &View, feature: usize, first: usize, out: &mut [f64]) {
        let (Cells::Dense(cells), Encoding { fill, shift, scale, .. }) =
            (view.table.cells(), self.encoding)
        else {
            unreachable!("the rows are dense");
        };
        let (cells, fill, shift, scale) =
            (&cells[feature..], fill[feature], shift[feature], scale[feature]);
        for (out, &row) in out.iter_mut().zip(&view.rows[first..]) {
            *out = cells[row as usize * self.width].into();
        }
        out.iter_mut()
            .for_each(|it| *it = (if it.is_nan() { fill.into() } else { *it } - shift) * scale);
    }

    /// The features of a dense row that has no nominal columns.
    #[inline(always)]
    fn numbers(&self, cells: &[f32]) -> impl Iterator<Item = f64> {
        let Encoding { fill, shift, scale, .. } = self.encoding;
        (cells.iter().zip(fill).zip(shift.iter().zip(scale))).map(
            |((&cell, &fill), (shift, scale))| {
                (f64::from(if cell.is_nan() { fill } else { cell }) - shift) * scale
            },
        )
    }

    /// The training rows' mean of each numeric feature, and zero for each indicator.
    pub fn centre(&self) -> Vec<f64> {
        let Encoding { fill, shift, scale, .. } = self.encoding;
        let mut centre = vec![0.0; self.width];
        for (column, place) in self.places.iter().enumerate().filter(|(_, place)| place.1.is_none())
        {
            centre[place.0 as usize] = (f64::from(fill[column]) - shift[column]) * scale[column];
        }
        centre
    }
}
