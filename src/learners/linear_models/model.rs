//! A fitted linear or logistic model.

use rayon::prelude::*;

use crate::base::{Archive, Features, Prediction, Result, View};
use crate::data::Outcome;
use crate::device::Device;
use crate::learners::scores::are_classes;
use crate::learners::{Loading, Model, Outputs, Section, log_scores};
use crate::ops::linear::margins;
use crate::ops::vector::first_highest;
use crate::solvers::quasi_newton::{Ending, Penalty};

/// Each is saved as its place here.
const ENDINGS: [Ending; 3] = [Ending::Optimum, Ending::Separable, Ending::OutOfSteps];

/// Coefficients of the encoded features.
#[derive(Debug)]
pub struct LinearModel {
    pub(super) penalty: Penalty,
    /// The classes that the training rows had, ascending, and how many there are in all.
    pub(super) classes: Option<(Vec<u32>, usize)>,
    /// For each output, the intercept and then one per feature. Two classes have one output, the
    /// log odds of the second.
    pub(super) coefficients: Vec<f64>,
    /// Their standard errors, but an intercept's is that at the user's zeros.
    pub(super) errors: Option<Vec<f64>>,
    pub(super) ending: Ending,
}

fn outputs_for(classes: Option<&(Vec<u32>, usize)>) -> usize {
    classes.map(|(present, _)| present.len()).filter(|&count| count > 2).unwrap_or(1)
}

impl LinearModel {
    pub(super) fn load(archive: &mut Archive, loading: &Loading, penalty: Penalty) -> Result<Self> {
        let classes = match &loading.schema.outcome {
            Outcome::Values => None,
            Outcome::Classes { names, .. } => {
                Some((archive.take("classes", |it| are_classes(it, names.len()))?, names.len()))
            }
        };
        let len = outputs_for(classes.as_ref()) * (1 + Features::new(&loading.encoding).width());
        let sound = |values: &[f64]| values.len() == len && values.iter().all(|it| it.is_finite());
        let coefficients = archive.take("coefficients", sound)?;
        let errors = archive.has("errors").then(|| archive.take("errors", sound)).transpose()?;
        let ending =
            archive.take("ending", |it: &[u32]| it.len() == 1 && it[0] < ENDINGS.len() as u32)?;
        Ok(Self { penalty, classes, coefficients, errors, ending: ENDINGS[ending[0] as usize] })
    }

    /// The predictions of models that were fitted on the same rows, in one pass over `x`.
    pub(super) fn predict_each(models: &[&Self], x: &View, outputs: Outputs) -> Vec<Prediction> {
        let coefficients: Vec<&[f64]> = models.iter().map(|it| &it.coefficients[..]).collect();
        let (all, width) =
            (margins(x, &coefficients.concat()), outputs_for(models[0].classes.as_ref()));
        let of_model = |(index, model): (usize, &&Self)| {
            let rows =
                all.chunks_exact(width * models.len()).map(|it| &it[index * width..][..width]);
            let Some((present, count)) = &model.classes else {
                return Prediction::Values(rows.map(|margins| margins[0]).collect());
            };
            if !outputs.probabilities {
                let class = |margins: &[f64]| match margins {
                    [odds] => present[usize::from(*odds > 0.0).min(present.len() - 1)],
                    _ => present[first_highest(margins)],
                };
                return Prediction::Classes {
                    labels: rows.map(class).collect(),
                    probabilities: None,
                };
            }
            let mut scores = vec![f64::NEG_INFINITY; x.len() * count];
            for (scores, margins) in scores.chunks_exact_mut(*count).zip(rows) {
                scores[present[0] as usize] = 0.0;
                for (&class, &margin) in present[present.len() - width..].iter().zip(margins) {
                    scores[class as usize] = margin;
                }
            }
            log_scores::prediction(scores, *count, outputs)
        };
        models.par_iter().enumerate().map(of_model).collect()
    }
}

impl Model for LinearModel {
    fn predict(&self, _: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        Ok(Self::predict_each(&[self], x, outputs).remove(0))
    }

    fn save(&self, archive: &mut Archive) {
        archive.put("coefficients", self.coefficients.clone());
        self.errors.iter().for_each(|errors| archive.put("errors", errors.clone()));
        self.classes.iter().for_each(|(present, _)| archive.put("classes", present.clone()));
        let ending = ENDINGS.iter().zip(0u32..).filter(|it| *it.0 == self.ending);
        archive.put("ending", ending.map(|it| it.1).collect());
    }

    fn explain(&self, under: &Loading) -> Vec<Section> {
        super::coefficients::explain(self, under)
    }

    fn unconverged(&self) -> Option<String> {
        let reason = match self.ending {
            Ending::Optimum => return None,
            Ending::Separable => {
                "the classes of some or all rows are perfectly separable, so without a penalty \
                 some coefficients grow without bound; use a finite `c`"
            }
            Ending::OutOfSteps => {
                "the solver stopped short of the minimum; a stronger penalty makes it easier to reach"
            }
        };
        Some(reason.into())
    }
}
