//! Neural networks: the perceptron, the multilayer perceptron and the convolutional network.
//!
//! Each is a [`Design`] over the one training loop, and all three make the same kind of model.

mod explain;
mod fitting;
mod layered;
mod model;
mod perceptron;
mod settings;

pub use model::NetworkModel;
pub use perceptron::Perceptron;
pub use settings::{Cnn, LossName, Mlp};

use super::values::require;
use super::{BadSetting, Examples, Loading};
use crate::base::Result;
use crate::device::Device;
use crate::solvers::network::{Course, Network, Rows, Schedule};

/// What a learner's settings ask of the training loop.
trait Design: Sync {
    /// The layers for this data.
    fn network(&self, under: &Loading) -> Result<Network>;

    /// How to train `network`, for one number of epochs.
    fn lesson(&self, network: Network, train: &Examples) -> Result<Lesson>;

    /// Why a fit whose last epoch had this training loss fell short, if it did.
    fn shortfall(&self, loss: f64) -> Option<String>;

    /// Finishes a model that was trained on `rows`.
    fn calibrate(&self, _: &mut NetworkModel, _: &Device, _rows: &Rows) -> Result<()> {
        Ok(())
    }
}

/// One candidate's training on one fold.
struct Lesson {
    course: Course,
    schedule: Schedule,
    /// The share of the rows that early stopping watches.
    held_out: Option<f64>,
}

fn require_learning_rate(rate: f64) -> Result<(), BadSetting> {
    require("learning_rate", rate, "finite and above 0", rate > 0.0 && rate.is_finite())
}

/// The items of [`Learner`](super::Learner) that follow from a [`Design`], which `$design` makes
/// from the settings.
macro_rules! learns_by_design {
    ($design:expr) => {
        type Model = super::NetworkModel;

        fn holds_rows_out(&self) -> bool {
            true
        }

        fn depends_on_units(&self) -> bool {
            true
        }

        fn fit(&self, context: &Context, train: &Examples) -> Result<Self::Model> {
            self.fit_each(&[(context, train)]).remove(0)
        }

        fn fit_each(&self, jobs: &[(&Context, &Examples)]) -> Vec<Result<Self::Model>> {
            super::fitting::fit_each(&$design(self), jobs)
        }

        fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<Self::Model> {
            Self::Model::load(&$design(self), archive, loading)
        }

        /// Even networks of different shapes go together, so that each core has one to train.
        fn share_key(&self) -> Option<String> {
            Some(String::new())
        }

        fn work_key(&self) -> Option<String> {
            let mut settings = crate::learners::AnyLearner::settings(self);
            settings.remove("epochs");
            Some(settings.to_string())
        }

        fn sweep(group: &[&Self], folds: &[Fold], outputs: Outputs, sink: Sink<'_>) {
            let designs: Vec<_> = group.iter().copied().map($design).collect();
            super::fitting::sweep(&designs, folds, outputs, sink);
        }
    };
}
use learns_by_design;
