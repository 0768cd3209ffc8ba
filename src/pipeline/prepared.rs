//! A recipe's preparation carried out, and the model that remembers it.

use std::sync::Arc;

use rayon::prelude::*;

use super::stored_encoding::{load_encoding, save_encoding};
use super::weighting::weighty;
use super::{Cutoff, Recipe};
use crate::base::{Archive, Encoding, Prediction, Result, View};
use crate::data::{Outcome, Schema};
use crate::device::Device;
use crate::learners::{Context, Examples, Loading, Model, Outputs, Precedent, Projection, Section};
use crate::metrics::Threshold;
use crate::solvers::LossCurve;

/// Training rows as the learner is to see them.
#[derive(Clone, Debug)]
pub(super) struct Prepared {
    pub train: Examples,
    pub projection: Option<Projection>,
}

/// A learner's model, which is asked about rows with all of their columns, under any encoding.
#[derive(Debug)]
pub(super) struct PreparedModel {
    pub projection: Option<Projection>,
    /// What the learner's own model was fitted under.
    pub under: Loading,
    pub threshold: Option<Threshold>,
    pub model: Box<dyn Model>,
}

/// The rows of `x` as a learner that was trained on these columns and this encoding takes them.
pub(super) fn seen(x: &View, projection: Option<&Projection>, encoding: &Arc<Encoding>) -> View {
    projection.map_or_else(|| x.clone(), |it| it.rows(x)).under(encoding)
}

/// What a learner must be asked for when a threshold is to choose the class.
pub(super) const FOR_THRESHOLD: Outputs = Outputs::with_probabilities(true);

/// Applies `threshold` to a prediction that was made [`FOR_THRESHOLD`].
pub(super) fn decided(mut said: Prediction, threshold: Threshold, outputs: Outputs) -> Prediction {
    threshold.apply(&mut said);
    outputs.only(said)
}

impl Recipe {
    /// Columns are chosen on real rows, and class weights and scaling follow the resampled ones.
    pub(super) fn prepare(&self, context: &Context, train: &Examples) -> Result<Prepared> {
        self.check_task(&train.schema)?;
        let (preparation, train) =
            (self.effective_preparation(), weighty(train, |index| train.weight(index))?);
        let projection = self.choose_columns(context, &train)?;
        let train = projection.as_ref().map_or_else(|| train.clone(), |it| it.examples(&train));
        let train = preparation.resample.apply(context, train, self.learner.holds_rows_out())?;
        let train = preparation.class_weight.apply(train, |it| it.encoded(preparation.scale))?;
        Ok(Prepared { train, projection })
    }

    /// The rows that the learner sees when it is given `train`.
    pub fn prepared(&self, context: &Context, train: &Examples) -> Result<Examples> {
        Ok(self.prepare(context, train)?.train)
    }

    pub(super) fn fit_all(&self, jobs: &[(&Context, &Examples)]) -> Vec<Result<PreparedModel>> {
        let prepare = |&(context, train): &(&Context, &Examples)| {
            Ok((
                self.prepare(context, train)?,
                Self::thresholds(&[self], context, train).remove(0)?,
            ))
        };
        let prepared: Vec<Result<_>> = jobs.par_iter().map(prepare).collect();
        let ready: Vec<(&Context, &Examples)> = (jobs.iter().zip(&prepared))
            .filter_map(|(job, prepared)| Some((job.0, &prepared.as_ref().ok()?.0.train)))
            .collect();
        let mut models = self.learner.fit_each(&ready).into_iter();
        let finish = |prepared: Result<(Prepared, Option<Threshold>)>| {
            let (Prepared { train, projection }, threshold) = prepared?;
            let model = models.next().expect("each job has a model")?;
            Ok(PreparedModel { projection, under: train.loading(), threshold, model })
        };
        prepared.into_iter().map(finish).collect()
    }

    pub(super) fn load_model(
        &self,
        archive: &mut Archive,
        whole: &Arc<Schema>,
    ) -> Result<PreparedModel> {
        self.check_task(whole)?;
        let projection = Projection::load(archive, whole)?;
        let schema = projection.as_ref().map_or(whole, |it| &it.schema).clone();
        let under = Loading { encoding: Arc::new(load_encoding(archive, &schema)?), schema };
        let is_sound = |pair: &[f64]| pair.len() == 2 && (pair[0] as usize) < whole.classes();
        let threshold = (self.preparation.threshold != Cutoff::None)
            .then(|| archive.take("threshold", is_sound))
            .transpose()?
            .map(|pair| Threshold { class: pair[0] as usize, probability: pair[1] });
        let model = self.learner.load(&mut archive.take_part("model"), &under)?;
        Ok(PreparedModel { projection, under, threshold, model })
    }
}

impl PreparedModel {
    fn seen(&self, x: &View) -> View {
        seen(x, self.projection.as_ref(), &self.under.encoding)
    }
}

impl Model for PreparedModel {
    fn predict(&self, device: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        let ask = |outputs| self.model.predict(device, &self.seen(x), outputs);
        match self.threshold {
            Some(threshold) => Ok(decided(ask(FOR_THRESHOLD)?, threshold, outputs)),
            None => ask(outputs),
        }
    }

    fn save(&self, archive: &mut Archive) {
        self.projection.iter().for_each(|projection| projection.save(archive));
        save_encoding(&self.under.encoding, archive);
        if let Some(Threshold { class, probability }) = self.threshold {
            archive.put("threshold", vec![class as f64, probability]);
        }
        archive.put_part("model", |part| self.model.save(part));
    }

    fn explain(&self, _: &Loading) -> Vec<Section> {
        let (schema, mut sections) = (&self.under.schema, Vec::new());
        if self.projection.is_some() {
            let names = schema.columns.iter().map(|column| vec![column.name.as_str().into()]);
            sections.push(Section::table("Selected columns", [], names));
        }
        if let (Some(it), Outcome::Classes { names, .. }) = (self.threshold, &schema.outcome) {
            let rule = format!("{} from a probability of", names[it.class]);
            sections.push(Section::facts("Threshold", [(rule.as_str(), it.probability.into())]));
        }
        sections.into_iter().chain(self.model.explain(&self.under)).collect()
    }

    fn unconverged(&self) -> Option<String> {
        self.model.unconverged()
    }

    fn curves(&self) -> Vec<LossCurve> {
        self.model.curves()
    }

    fn precedents(&self, device: &Device, x: &View) -> Result<Vec<Vec<Precedent>>> {
        self.model.precedents(device, &self.seen(x))
    }
}
