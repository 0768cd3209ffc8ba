//! What a solver that works in epochs tells of its losses: as it goes, and afterwards.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The losses after one epoch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Epoch<'a> {
    /// See [`LossCurve::phase`].
    pub phase: &'a str,
    /// Which epoch ended, from 1.
    pub number: usize,
    /// The most that there will be.
    pub most: usize,
    /// The mean loss of the training rows, each as it was when its batch came up.
    pub training: f64,
    /// The mean loss of the rows held out for early stopping.
    pub validation: Option<f64>,
}

impl fmt::Display for Epoch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { phase, number, most, training, validation } = self;
        write!(f, "{phase}, epoch {number}/{most}: loss {training:.4}")?;
        validation.map_or(Ok(()), |loss| write!(f, ", held out {loss:.4}"))
    }
}

type Listener = dyn Fn(&Epoch<'_>) + Send + Sync;

/// Hears of each epoch, from any thread. The default listens to nothing.
#[derive(Clone, Default)]
pub struct Watcher(Option<Arc<Listener>>);

impl Watcher {
    /// One that calls `listener`.
    pub fn new(listener: impl Fn(&Epoch<'_>) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listener)))
    }

    /// Tells it that an epoch has ended.
    pub fn tell(&self, epoch: &Epoch<'_>) {
        self.0.iter().for_each(|listener| listener(epoch));
    }
}

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watcher").finish_non_exhaustive()
    }
}

/// The losses of one phase of a fit, epoch by epoch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LossCurve {
    /// [`LossCurve::TRAINING`], or a phase that came before it, such as `pre-training layer 1`.
    pub phase: String,
    /// See [`Epoch::training`].
    pub training: Vec<f64>,
    /// See [`Epoch::validation`]. Empty if no rows were held out.
    pub validation: Vec<f64>,
    /// The epoch whose weights were kept, from 1.
    pub kept: usize,
}

impl LossCurve {
    /// The phase that fits the target.
    pub const TRAINING: &str = "training";
}
