//! Data sets and tables from ndarray arrays, stored just as a file of the same values would be.

use ndarray::{ArrayView2, Axis, Slice};

use super::load::assemble;
use super::matched::Matched;
use super::scan::{Block, Chunk, Declared, Field, Layout, Reader};
use super::survey::Survey;
use super::{Dataset, Schema, Source, limits};
use crate::base::{Error, Result, Table, Task};

/// `f32` or `f64`.
pub trait Float: Copy + Into<f64> + Send + Sync + 'static {}

impl Float for f32 {}
impl Float for f64 {}

impl Dataset {
    /// Rows of numbers, in which NaN is missing, with a class for each.
    ///
    /// ```
    /// use bakeoff::data::Dataset;
    /// use ndarray::array;
    ///
    /// let x = array![[1.0, 0.5], [2.0, f64::NAN], [9.0, 0.1]];
    /// let data = Dataset::from_classes(x.view(), ["low", "low", "high"])?;
    /// let queries = data.schema.table(array![[8.0, 0.2]].view())?;
    /// assert_eq!((data.rows.x.rows(), queries.rows()), (3, 1));
    /// # Ok::<(), bakeoff::Error>(())
    /// ```
    pub fn from_classes<T: Float>(
        x: ArrayView2<T>,
        labels: impl IntoIterator<Item = impl ToString>,
    ) -> Result<Self> {
        let labels: Vec<String> = labels.into_iter().map(|label| label.to_string()).collect();
        let put = |label: &String, field, block: &mut Block| block.text(field, label);
        Self::from_arrays(
            x,
            Y { cells: &labels, declared: Declared::Strings, put },
            Task::Classification,
        )
    }

    /// Rows of numbers, in which NaN is missing, with a number to predict for each.
    pub fn from_values<T: Float>(
        x: ArrayView2<T>,
        values: impl IntoIterator<Item = f64>,
    ) -> Result<Self> {
        let values: Vec<f64> = values.into_iter().collect();
        let put = |&value: &f64, field, block: &mut Block| block.number(field, value);
        Self::from_arrays(
            x,
            Y { cells: &values, declared: Declared::Numbers, put },
            Task::Regression,
        )
    }

    fn from_arrays<T: Float, C: Clone + Send + Sync + 'static>(
        x: ArrayView2<T>,
        y: Y<C>,
        task: Task,
    ) -> Result<Self> {
        if y.cells.len() != x.nrows() {
            return Err(Error::input(format!(
                "there are {} targets for {} rows",
                y.cells.len(),
                x.nrows()
            )));
        }
        let source = Source { task: Some(task), ..Source::default() };
        assemble(Survey::new(&source, || reader(x, Some(&y)))?, &source, None)
    }
}

impl Schema {
    /// New rows under this schema, from an array with its columns in order. NaN is missing.
    pub fn table<T: Float>(&self, x: ArrayView2<T>) -> Result<Table> {
        let mut rows =
            Matched::new(reader::<T, ()>(x, None)?, &Source::default(), self, false, None)?;
        Ok(rows.rest()?.0.x)
    }
}

/// The targets, and how to give one to a block.
struct Y<'a, C> {
    cells: &'a [C],
    declared: Declared,
    put: fn(&C, usize, &mut Block),
}

fn reader<'a, T: Float, C: Clone + Send + Sync + 'static>(
    x: ArrayView2<'a, T>,
    y: Option<&'a Y<C>>,
) -> Result<Reader<'a>> {
    let (rows, columns) = x.dim();
    limits::at_most(columns, limits::COLUMNS, "columns")?;
    let layout = Layout {
        matrix: columns,
        named: Vec::from_iter(y.map(|y| Field::aside("y", y.declared.clone()))),
        target: y.map(|_| columns),
        expected_rows: rows,
        ..Layout::default()
    };
    let step = Chunk::rows_of(columns);
    let mut starts = (0..rows).step_by(step);
    Ok(Reader::new(layout, move |_| {
        Ok(starts.next().map(|start| {
            let range = start..rows.min(start + step);
            let cells = x.slice_axis(Axis(0), Slice::from(range.clone())).to_owned();
            let targets = y.map(|y| (y.cells[range].to_vec(), y.put));
            Chunk::new(cells.nrows(), move |block| {
                for (index, row) in cells.outer_iter().enumerate() {
                    block.begin_row((start + index + 1) as u64);
                    block.matrix(row.iter().map(|&cell| cell.into()));
                    if let Some((targets, put)) = &targets {
                        put(&targets[index], columns, block);
                    }
                    block.end_row()?;
                }
                Ok(())
            })
        }))
    }))
}
