//! A trained network.

use super::Design;
use crate::base::{Archive, Features, Prediction, Result, View};
use crate::data::{Outcome, Units};
use crate::device::Device;
use crate::learners::{Loading, Model, Outputs, Section, log_scores};
use crate::ops::vector::none;
use crate::solvers::LossCurve;
use crate::solvers::network::{Network, Trained, phase_name};

/// A network's layers and weights, and the losses on the way to them.
#[derive(Debug)]
pub struct NetworkModel {
    pub(super) network: Network,
    pub(super) parameters: Vec<f32>,
    /// How an output becomes a value, or a class's log odds.
    pub(super) units: Units,
    classifies: bool,
    /// The phases of pre-training, and last the training itself. None is empty.
    pub(super) curves: Vec<LossCurve>,
    shortfall: Option<String>,
}

pub fn features(under: &Loading) -> usize {
    Features::new(&under.encoding).width()
}

pub fn output_count(under: &Loading) -> usize {
    under.schema.classes().max(1)
}

impl NetworkModel {
    pub(super) fn new(
        design: &impl Design,
        under: &Loading,
        Trained { parameters, curves }: Trained,
        units: Units,
    ) -> Result<Self> {
        let last_loss = curves.last().and_then(|curve| curve.training.last());
        Ok(Self {
            network: design.network(under)?,
            classifies: under.schema.outcome != Outcome::Values,
            shortfall: last_loss.and_then(|&loss| design.shortfall(loss)),
            parameters,
            units,
            curves,
        })
    }

    pub(super) fn load(
        design: &impl Design,
        archive: &mut Archive,
        under: &Loading,
    ) -> Result<Self> {
        let len = design.network(under)?.parameters();
        let sound = |values: &[f32]| values.len() == len && none(values, |it| !it.is_finite());
        let parameters = archive.take("parameters", sound)?;
        let is_finite = |values: &[f64]| values.iter().all(|it| it.is_finite());
        let units = archive.take("output_units", |it| it.len() == 2 && is_finite(it))?;

        let kept = archive.take("kept_epochs", |it: &[u64]| !it.is_empty() && !it.contains(&0))?;
        let curve = |(phase, &epoch): (usize, &u64)| {
            let reaches = |losses: &[f64]| losses.len() as u64 >= epoch && is_finite(losses);
            let training = archive.take(&format!("training_loss.{phase}"), reaches)?;
            let matches =
                |it: &[f64]| it.is_empty() || (it.len() == training.len() && is_finite(it));
            let validation = archive.take(&format!("validation_loss.{phase}"), matches)?;
            let phase = phase_name((phase + 1 < kept.len()).then_some(phase));
            Ok(LossCurve { phase, training, validation, kept: epoch as usize })
        };
        let curves = kept.iter().enumerate().map(curve).collect::<Result<_>>()?;
        let units = Units { origin: units[0], unit: units[1] };
        Self::new(design, under, Trained { parameters, curves }, units)
    }
}

impl Model for NetworkModel {
    fn predict(&self, device: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        let last_layer = self.network.outputs(device, &self.parameters, x)?;
        let values = last_layer.into_iter().map(|output| self.units.restore(output)).collect();
        let values = Prediction::Values(values);
        // A class chosen among NaNs would pass for an answer.
        values.check_finite()?;
        Ok(match values {
            Prediction::Values(scores) if self.classifies => {
                log_scores::prediction(scores, self.network.output().values(), outputs)
            }
            values => values,
        })
    }

    fn save(&self, archive: &mut Archive) {
        archive.put("parameters", self.parameters.clone());
        archive.put("output_units", vec![self.units.origin, self.units.unit]);
        archive.put("kept_epochs", self.curves.iter().map(|curve| curve.kept as u64).collect());
        for (phase, curve) in self.curves.iter().enumerate() {
            archive.put(&format!("training_loss.{phase}"), curve.training.clone());
            archive.put(&format!("validation_loss.{phase}"), curve.validation.clone());
        }
    }

    fn explain(&self, under: &Loading) -> Vec<Section> {
        super::explain::sections(self, under)
    }

    fn unconverged(&self) -> Option<String> {
        self.shortfall.clone()
    }

    fn curves(&self) -> Vec<LossCurve> {
        self.curves.clone()
    }
}
