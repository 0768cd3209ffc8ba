//! Reads new rows under a saved schema, a bounded number at a time.

use std::sync::Arc;

use super::formats::Origin;
use super::levels::{Found, LevelFinder};
use super::matched::Matched;
use super::source::is_stdin;
use super::{Labelled, Outcome, Schema, Source};
use crate::base::{Error, Result, Table, Target, Task};

/// Some consecutive rows of a file.
#[derive(Debug)]
pub struct Batch {
    /// The input columns.
    pub x: Table,
    /// Each row's outcome, if it was asked for. Its count of classes may grow from batch to batch.
    pub y: Option<Target>,
    /// Each row's weight, if the target was asked for and the rows have weights.
    pub weights: Option<Vec<f64>>,
}

/// The rows of a file, read under a schema. No batch is empty, and an error ends them.
pub struct Batches {
    origin: Origin,
    file: Matched<'static>,
    has_failed: bool,
    can_stall: bool,
}

impl Batches {
    /// Opens a file and matches its columns with the schema's, by name where both have names.
    ///
    /// With `with_target`, rows that have no target are left out. Without it, every row is kept.
    pub fn open(source: &Source, schema: &Schema, with_target: bool) -> Result<Self> {
        check_settled_keys(source, schema)?;
        Self::from_origin(Origin::once(source)?, source, schema, with_target, None)
    }

    /// Opens a file of rows to learn from. New categories and classes join the schema.
    pub fn growing(source: &Source, schema: &Schema) -> Result<Self> {
        check_settled_keys(source, schema)?;
        Self::after(Origin::once(source)?, source, schema, 0)
    }

    /// [`Batches::growing`], but without the file's first `rows` rows.
    pub(super) fn after(
        origin: Origin,
        source: &Source,
        schema: &Schema,
        rows: usize,
    ) -> Result<Self> {
        let mut batches =
            Self::from_origin(origin, source, schema, true, schema.reading.weight.as_deref())?;
        (batches.file.grown, batches.file.skipped) = (Some(Arc::new(schema.clone())), rows);
        Ok(batches)
    }

    fn from_origin(
        mut origin: Origin,
        source: &Source,
        schema: &Schema,
        with_target: bool,
        usual_weight: Option<&str>,
    ) -> Result<Self> {
        let file = (origin.open(Some(schema)))
            .and_then(|reader| Matched::new(reader, source, schema, with_target, usual_weight))
            .map_err(|error| origin.blame(error))?;
        let can_stall = source.path.as_deref().is_some_and(|it| is_stdin(it) || !it.is_file());
        Ok(Self { origin, file, has_failed: false, can_stall })
    }

    /// Whether the next batch may be any time in coming, as from a pipe.
    pub(crate) fn can_stall(&self) -> bool {
        self.can_stall
    }

    /// Of [growing](Batches::growing) batches: the next one, or else all the rest in one, and the
    /// schema that has its categories and classes. Rows are numbered from the start of the file.
    pub fn next_labelled(&mut self, all: bool) -> Result<Option<(Arc<Schema>, Labelled)>> {
        self.file.labelled(all).map_err(|error| self.origin.blame(error))
    }

    /// How many of the file's data rows have been read.
    pub fn rows_read(&self) -> usize {
        self.file.read
    }

    /// The schema's classes, then any others met so far.
    pub fn classes(&self) -> &[String] {
        &self.file.classes
    }

    /// What the user should know about the rows read so far.
    pub fn notices(&self) -> Vec<String> {
        self.file.notices()
    }
}

impl Iterator for Batches {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_failed {
            return None;
        }
        let batch = self.file.batch().map_err(|error| self.origin.blame(error));
        self.has_failed = batch.is_err();
        batch.transpose()
    }
}

/// Refuses a key that would have no effect, because training settled it otherwise.
fn check_settled_keys(source: &Source, schema: &Schema) -> Result<()> {
    let (task, classes, positive) = match &schema.outcome {
        Outcome::Classes { names, positive } => (Task::Classification, &names[..], *positive),
        Outcome::Values => (Task::Regression, &[][..], 0),
    };
    let is_positive = |asked: &String| match LevelFinder::new(classes).find(asked) {
        Found::Level(class) => class == positive,
        Found::Missing | Found::Unseen => false,
    };
    let key = match () {
        () if source.task.is_some_and(|asked| asked != task) => "task",
        () if !source.positive.iter().all(is_positive) => "positive",
        () => return Ok(()),
    };
    Err(Error::input(format!("`{key}`: the model was trained otherwise; give this to `train`")))
}
