//! The perceptron (Rosenblatt, 1958), with a line of weights for each class. A mistake adds the row
//! to its class's line, and takes it from the best other line.

use std::num::NonZeroUsize;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::model::{features, output_count};
use super::{Design, Lesson, NetworkModel, learns_by_design, require_learning_rate};
use crate::base::{Archive, Result, Task};
use crate::device::Device;
use crate::learners::{
    BadSetting, Context, Cost, Examples, Fold, Learner, Loading, Outputs, Sink, Size,
};
use crate::ops::network::{Activation, Image, Optimizer};
use crate::solvers::network::{Course, Network, Pretrain, Rows, Schedule};

/// Rows gathered at a time. The rule still takes them one by one.
const GATHERED: usize = 256;
/// The most rows on which the probabilities' sharpness is fitted.
const CALIBRATION_ROWS: usize = 10_000;

/// Perceptron: one layer of threshold units, corrected after each row that it gets wrong. It
/// converges only if hyperplanes separate the classes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Perceptron {
    /// The most passes over the training rows. It stops after one with no mistake.
    pub epochs: NonZeroUsize,
    /// The size of a correction. The weights start at zero, so this scales them all alike.
    pub learning_rate: f64,
    /// Whether a fit that does not converge keeps the mean of the weights over all its steps, or
    /// else the last ones.
    pub averaged: bool,
}

impl Default for Perceptron {
    fn default() -> Self {
        let epochs = const { NonZeroUsize::new(20).unwrap() };
        Self { epochs, learning_rate: 1.0, averaged: true }
    }
}

impl Learner for Perceptron {
    const NAME: &'static str = "perceptron";
    const TASKS: &'static [Task] = &[Task::Classification];
    learns_by_design!(Self::clone);

    fn cost(&self, size: Size) -> Cost {
        let seconds =
            (self.epochs.get() as f64) * size.rows * (2e-8 + 3e-10 * size.features * size.outputs);
        Cost::new(seconds, 16.0 * (size.rows + size.features * size.outputs))
    }

    fn validate(&self) -> Result<(), BadSetting> {
        require_learning_rate(self.learning_rate)
    }
}

impl Design for Perceptron {
    fn network(&self, under: &Loading) -> Result<Network> {
        let network = Network::new(Image::flat(features(under)));
        Ok(network.dense(output_count(under), Activation::Linear))
    }

    fn lesson(&self, network: Network, _: &Examples) -> Result<Lesson> {
        let (optimizer, pretrain) = (Optimizer::Sgd, Pretrain::None);
        Ok(Lesson {
            course: Course { network, loss: None, optimizer, batch: GATHERED, pretrain },
            schedule: Schedule {
                averaged: self.averaged,
                target_loss: Some(0.0),
                ..Schedule::plain(self.learning_rate, vec![self.epochs.get()])
            },
            held_out: None,
        })
    }

    fn shortfall(&self, mistakes: f64) -> Option<String> {
        (mistakes > 0.0).then(|| {
            format!(
                "the last epoch got {:.1}% of the rows wrong, so hyperplanes may not separate the \
                 classes; raise `epochs`, or use `logistic` or `mlp`",
                100.0 * mistakes
            )
        })
    }

    /// Scores have no natural scale, so the probabilities are the softmax of the multiple of them
    /// that suits the training rows best. That never changes the class.
    fn calibrate(&self, model: &mut NetworkModel, device: &Device, rows: &Rows) -> Result<()> {
        let chosen = (0..rows.x.len()).step_by(rows.x.len().div_ceil(CALIBRATION_ROWS));
        let x = rows.x.select(chosen.clone());
        let scores = model.network.outputs(device, &model.parameters, &x)?;
        let example = |(row, scores): (usize, _)| Scored {
            scores,
            class: rows.targets[row] as usize,
            weight: rows.weights.get(row).map_or(1.0, |&weight| weight.into()),
        };
        let examples = chosen.zip(scores.chunks(model.network.output().values())).map(example);
        model.units.unit = sharpness(&examples.collect::<Vec<_>>());
        Ok(())
    }
}

struct Scored<'a> {
    scores: &'a [f32],
    class: usize,
    weight: f64,
}

impl Scored<'_> {
    /// The first two derivatives of the row's cross-entropy with respect to the `factor` on its
    /// scores. A share `doubt` of its truth is spread over all classes.
    fn slopes(&self, factor: f64, doubt: f64) -> [f64; 2] {
        let best = self.scores.iter().copied().fold(f32::MIN, f32::max);
        let gap = |score: f32| f64::from(score) - f64::from(best);
        let (mut odds, mut expected, mut square, mut sum) = (0.0, 0.0, 0.0, 0.0);
        for gap in self.scores.iter().copied().map(gap) {
            let own = (factor * gap).exp();
            (odds, expected, sum) = (odds + own, expected + own * gap, sum + gap);
            square += own * gap * gap;
        }
        let (expected, square) = (expected / odds, square / odds);
        let mean = sum / self.scores.len() as f64;
        let wanted = (1.0 - doubt) * gap(self.scores[self.class]) + doubt * mean;
        [expected - wanted, square - expected * expected].map(|it| self.weight * it)
    }
}

/// The factor on the scores with the least cross-entropy, by Newton's method inside a bracket. Truths
/// are softened as in Platt (1999), so that separated classes leave it finite.
fn sharpness(rows: &[Scored<'_>]) -> f64 {
    const MOST_STEPS: usize = 40;
    let size = rows.iter().flat_map(|row| row.scores).fold(0.0, |all, it| it.abs().max(all));
    if !size.is_normal() {
        return 1.0;
    }
    let (doubt, unit) = (2.0 / (rows.len() + 2) as f64, f64::from(size).recip());
    let (mut low, mut factor, mut high) = (unit / 16.0, 4.0 * unit, 65_536.0 * unit);
    let add = |a: [f64; 2], b: [f64; 2]| [a[0] + b[0], a[1] + b[1]];
    for _ in 0..MOST_STEPS {
        let of_part = |rows: &[Scored<'_>]| {
            rows.iter().map(|it| it.slopes(factor, doubt)).fold([0.0; 2], add)
        };
        let parts: Vec<_> = rows.par_chunks(1024).map(of_part).collect();
        let [slope, curvature] = parts.into_iter().fold([0.0; 2], add);
        *(if slope < 0.0 { &mut low } else { &mut high }) = factor;
        let next = Some(factor - slope / curvature).filter(|it| (low..=high).contains(it));
        let last = std::mem::replace(&mut factor, next.unwrap_or(low.sqrt() * high.sqrt()));
        if (factor - last).abs() < 1e-4 * last {
            break;
        }
    }
    factor
}
