//! Chosen rows of a table, seen through fitted imputing, scaling and one-hot encoding.
//!
//! A fold is a view, never a second copy of the data. Ops apply the encoding as they read.

use std::sync::Arc;

use super::{Row, Table};

/// How stored cells become the features that a learner sees.
///
/// A numeric column gives one feature, `(cell - shift) * scale`, with `fill` in place of a missing
/// cell. A nominal column has a `scale` of zero and gives 0/1 indicators instead.
#[derive(Clone, Debug, PartialEq)]
pub struct Encoding {
    /// Per column: the training rows' mean, in stored units.
    pub fill: Vec<f32>,
    /// Per column: the stored value whose feature is zero. Zero throughout for sparse rows.
    pub shift: Vec<f64>,
    /// Per column: features per stored unit.
    pub scale: Vec<f64>,
    /// Per column: how far the training rows stray from `fill`, in stored units.
    pub reach: Vec<f64>,
    /// The nominal columns, in column order.
    pub nominal: Vec<Indicators>,
}

impl Encoding {
    /// Numeric columns taken as they are stored, with zero for a missing cell.
    pub fn identity(columns: usize) -> Self {
        Self {
            fill: vec![0.0; columns],
            shift: vec![0.0; columns],
            scale: vec![1.0; columns],
            reach: vec![0.0; columns],
            nominal: Vec::new(),
        }
    }
}

/// The indicators of one nominal column: one for each level that the training rows have.
#[derive(Clone, Debug, PartialEq)]
pub struct Indicators {
    /// The column in the table.
    pub column: usize,
    /// Per level: its indicator, numbered from the most frequent, or [`Indicators::NONE`].
    pub of_level: Vec<u32>,
    /// How many indicators there are.
    pub count: usize,
}

impl Indicators {
    /// A missing cell or an unseen level, which sets no indicator.
    pub const NONE: u32 = u32::MAX;

    /// The indicator that a cell sets.
    #[inline]
    pub fn of(&self, cell: f32) -> u32 {
        match self.of_level.get(cell as usize) {
            Some(&indicator) if !cell.is_nan() => indicator,
            _ => Self::NONE,
        }
    }
}

impl From<Table> for View {
    /// Every row, under no encoding yet.
    fn from(table: Table) -> Self {
        Self::whole(Arc::new(table), Arc::new(Encoding::identity(0)))
    }
}

/// Rows of a table under an encoding. Cloning moves no cells.
#[derive(Clone, Debug)]
pub struct View {
    /// The stored cells.
    pub table: Arc<Table>,
    /// The table's rows that this view holds, in order. A row may repeat.
    pub rows: Arc<[u32]>,
    /// How their cells become features.
    pub encoding: Arc<Encoding>,
}

impl View {
    /// Every row of `table`.
    pub fn whole(table: Arc<Table>, encoding: Arc<Encoding>) -> Self {
        let rows = (0..table.rows() as u32).collect();
        Self { table, rows, encoding }
    }

    /// `rows` of `table`, for which no encoding has been fitted yet.
    pub fn unencoded(table: Arc<Table>, rows: Arc<[u32]>) -> Self {
        Self { table, rows, encoding: Arc::new(Encoding::identity(0)) }
    }

    /// The same rows under another encoding.
    #[must_use]
    pub fn under(&self, encoding: &Arc<Encoding>) -> Self {
        Self { encoding: encoding.clone(), ..self.clone() }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The stored cells of the view's `index`th row.
    #[inline(always)]
    pub fn row(&self, index: usize) -> Row<'_> {
        self.table.row(self.rows[index] as usize)
    }

    /// The same rows in a table of their own, which is sparse or dense as asked.
    #[must_use]
    pub fn copied(&self, sparse: bool) -> Self {
        let list = |index, entries: &mut Vec<_>| entries.extend(self.row(index).entries());
        let table = Table::of_entries(self.len(), self.table.columns(), sparse, list);
        Self::whole(Arc::new(table), self.encoding.clone())
    }

    /// The view's rows at `indices`, in that order.
    #[must_use]
    pub fn select(&self, indices: impl IntoIterator<Item = usize>) -> Self {
        Self { rows: indices.into_iter().map(|index| self.rows[index]).collect(), ..self.clone() }
    }
}
