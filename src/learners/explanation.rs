//! What a model has learned, as data that the report module lays out.

use super::Diagram;
use crate::base::six_digits;
use crate::data::Schema;

/// Dates are stored in seconds, but spans of time are shown in days.
pub(super) const DAY: f64 = 86_400.0;

/// Between these sizes, six digits of a value leave out fractions that f64 holds.
const LARGE: std::ops::Range<f64> = 1e5..1e15;

/// A value of the target. A large one keeps its small digits, which may be all that varies.
pub(super) fn level(value: f64) -> String {
    match LARGE.contains(&value.abs()) {
        true => format!("{value:.3}").trim_end_matches('0').trim_end_matches('.').into(),
        false => six_digits(value),
    }
}

/// One titled part of a model's explanation.
#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    /// What the part shows.
    pub title: String,
    /// The part itself.
    pub body: Body,
    /// Whose part it is.
    pub subject: Subject,
}

/// What a [`Section`] explains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// The model itself.
    Whole,
    /// The model in one leaf of its tree.
    Leaf,
    /// Another model within it, such as a member of an ensemble.
    Inner,
}

/// The content of a [`Section`].
#[derive(Clone, Debug, PartialEq)]
pub enum Body {
    /// Rows of cells, under column headings unless those are empty.
    Table {
        /// One per column.
        headings: Vec<String>,
        /// The rows.
        rows: Vec<Vec<Cell>>,
    },
    /// Lines of text.
    Lines(Vec<String>),
    /// IF-THEN rules, one to a line.
    Rules(Vec<String>),
    /// A decision tree.
    Tree(Diagram),
}

/// One entry of a table.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    /// Words, which may be the user's.
    Text(String),
    /// A measured number.
    Number(f64),
    /// A whole number.
    Count(usize),
}

impl Section {
    /// A part of the model itself.
    pub fn new(title: impl Into<String>, body: Body) -> Self {
        Self { title: title.into(), body, subject: Subject::Whole }
    }

    /// The columns whose `importances` are not zero, from the greatest down, if there are any.
    pub(crate) fn importances(
        title: &str,
        measure: &str,
        schema: &Schema,
        importances: &[f64],
    ) -> Option<Self> {
        let mut columns: Vec<_> =
            schema.columns.iter().zip(importances).filter(|it| *it.1 != 0.0).collect();
        columns.sort_by(|a, b| b.1.total_cmp(a.1));
        let rows =
            columns.iter().map(|&(column, &it)| vec![column.name.as_str().into(), it.into()]);
        (!columns.is_empty()).then(|| Self::table(title, ["column", measure], rows))
    }

    /// Rows of cells under `headings`.
    pub fn table<'a>(
        title: impl Into<String>,
        headings: impl IntoIterator<Item = &'a str>,
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> Self {
        let headings = headings.into_iter().map(String::from).collect();
        Self::new(title, Body::Table { headings, rows: rows.into_iter().collect() })
    }

    /// The same section, as a part of the inner model that is called `owner`.
    #[must_use]
    pub(crate) fn of(self, owner: &str) -> Self {
        Self { title: format!("{owner} > {}", self.title), subject: Subject::Inner, ..self }
    }

    /// The same section, as a part of the leaves' model that has this `number`.
    #[must_use]
    pub(crate) fn of_leaf(self, number: usize) -> Self {
        Self { subject: Subject::Leaf, ..self.of(&format!("Model {number}")) }
    }

    /// A list of named values.
    pub fn facts<'a>(title: &str, facts: impl IntoIterator<Item = (&'a str, Cell)>) -> Self {
        let rows = facts.into_iter().map(|(name, value)| vec![name.into(), value]);
        Self::table(title, [], rows)
    }
}

impl Cell {
    /// A value of the target, as [`level`] writes it.
    pub(super) fn level(value: f64) -> Self {
        if LARGE.contains(&value.abs()) { level(value).into() } else { value.into() }
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<f64> for Cell {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<usize> for Cell {
    fn from(count: usize) -> Self {
        Self::Count(count)
    }
}
