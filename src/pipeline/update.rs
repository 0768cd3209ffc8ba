//! Gives a trained model further rows.

use std::sync::Arc;

use super::weighting::weighty;
use super::{ClassWeight, Resample, TrainedModel};
use crate::base::{Error, Result};
use crate::data::{Batches, Labelled, Schema, extend_encoding};
use crate::learners::{Context, Examples, Projection, Updating};

/// What an update did.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Update {
    /// How many rows the model was given.
    pub rows: usize,
    /// What became of them, as in `(3, "stored")`.
    pub counts: Vec<(usize, &'static str)>,
}

impl TrainedModel {
    /// Refuses a model that cannot take further rows, and says why.
    pub(crate) fn check_updatable(&self) -> Result<Updating> {
        let (learner, preparation) = (&self.recipe.learner, &self.recipe.preparation);
        let Some(updating) = learner.updating() else {
            let able = super::registry::LEARNERS.iter().filter(|entry| entry.is_updatable());
            return Err(Error::input(format!(
                "a {} model cannot be updated; train it again on all the rows, or use one of {}",
                learner.name(),
                able.map(|entry| entry.name).collect::<Vec<_>>().join(", ")
            )));
        };
        if preparation.resample != Resample::None
            || preparation.class_weight == ClassWeight::Balanced
        {
            return Err(Error::input(
                "its classes were balanced for the rows of training, so it cannot be updated; train \
                 it again on all the rows",
            ));
        }
        Ok(updating)
    }

    /// The model after it has learned from the [growing](Batches::growing) `batches`, which may have
    /// new categories and classes. Its selected columns and its threshold stay as they are.
    pub fn update(self, batches: &mut Batches, context: &Context) -> Result<(Self, Update)> {
        let first = self.rows;
        self.update_from(first, batches, context)
    }

    /// Goes on with the `rest` of the file whose start the model was fitted on.
    pub(crate) fn finish(self, rest: &mut Batches, context: &Context) -> Result<(Self, Update)> {
        self.update_from(0, rest, context)
    }

    /// `first` is the number of the file's first row among all that the model was ever given.
    fn update_from(
        mut self,
        first: usize,
        batches: &mut Batches,
        context: &Context,
    ) -> Result<(Self, Update)> {
        let (all, mut update) = (self.check_updatable()? == Updating::Whole, Update::default());
        while let Some((schema, rows)) = batches.next_labelled(all)? {
            let Some(more) = self.prepared(&schema, &rows, first)? else { continue };
            let updated = self.model.model.update(context, &more)?;
            self.model.under.schema = more.schema;
            (self.model.under.encoding, self.schema) = (updated.encoding, schema);
            update.rows += more.x.len();
            update.counts = updated.counts;
        }
        self.rows = first + batches.rows_read();
        Ok((self, update))
    }

    /// `None` if no row has any weight.
    fn prepared(
        &mut self,
        schema: &Arc<Schema>,
        rows: &Labelled,
        first: usize,
    ) -> Result<Option<Examples>> {
        let mut more = Examples::of(schema, rows, (0..rows.y.rows() as u32).collect());
        more.numbers = more.numbers.iter().map(|it| it.saturating_add(first as u32)).collect();
        let Ok(mut more) = weighty(&more, |index| more.weight(index)) else { return Ok(None) };
        if let Some(projection) = &mut self.model.projection {
            *projection = Projection::new(schema, projection.columns.clone());
            more = projection.examples(&more);
        }
        let preparation = self.recipe.effective_preparation();
        let mut more = preparation.class_weight.apply(more, |it| it.encoded(preparation.scale))?;
        let fitted = Arc::unwrap_or_clone(more.x.encoding);
        more.x.encoding = Arc::new(extend_encoding(&self.model.under.encoding, fitted));
        Ok(Some(more))
    }
}
