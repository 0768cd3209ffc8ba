//! The instructions that both devices run on a batch, and the numbers that change between batches.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Activation, Affine, Norm, Pool};

/// Working memory with one row for each row of a batch. It indexes [`Program::widths`].
pub type Slot = usize;

/// The slot that [`Op::Gather`] fills.
pub const INPUTS: Slot = 0;

/// How gradients move the parameters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Optimizer {
    /// Adam, which sizes each weight's steps by its past gradients.
    #[default]
    Adam,
    /// Stochastic gradient descent with momentum.
    Sgd,
}

impl Optimizer {
    /// How much of Adam's mean squared gradient survives a step.
    pub const ADAM_MEMORY: f64 = 0.999;
    /// Added to the root of that mean.
    pub(super) const ADAM_EPSILON: f32 = 1e-8;
}

/// What one row's outputs are charged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// Minus the logarithm of the softmax of the row's class.
    CrossEntropy,
    /// The squared distance from the softmax to the indicators of the row's class.
    Brier,
    /// The squared distance to the row's target.
    Squared,
    /// The mean squared distance to the values in a slot.
    Reconstruction(Slot),
}

/// A function of single values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Map {
    /// The activation of the value.
    Activate(Activation),
    /// The state of a stochastic unit, whose mean is about the activation of the value.
    Sample(Activation),
    /// What the output already holds, times the slope of the activation that gave the value.
    Slope(Activation),
    /// Zero with the step's probability, and otherwise the value scaled up to keep its mean. The
    /// same `salt` drops the same places within a step.
    Dropout {
        /// Tells this layer's draws from another's.
        salt: u32,
    },
    /// The value times its row's weight, over the batch's row count.
    Weigh {
        /// Whether the sign changes too.
        negate: bool,
    },
}

/// One instruction. `x` is what a layer reads and `y` what it writes. `dx` and `dy` hold the loss's
/// gradient with respect to their values *before* activation, so an op that writes `dx` is told the
/// `activation` that made `x`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are named above")]
pub enum Op {
    /// Writes the features of the batch's rows to [`INPUTS`].
    Gather,
    /// A dense layer or a convolution, with its bias and activation.
    Affine { layer: Affine, activation: Activation, x: Slot, y: Slot },
    /// Its gradient with respect to its input.
    InputGradient { layer: Affine, activation: Activation, x: Slot, dx: Slot, dy: Slot },
    /// Its parameters' gradient: with the L2 penalty's, or else added to what is there.
    WeightGradient { layer: Affine, x: Slot, dy: Slot, add: bool },
    /// Pooling.
    Pool { pool: Pool, x: Slot, y: Slot },
    /// Its gradient.
    PoolGradient { pool: Pool, activation: Activation, x: Slot, dx: Slot, dy: Slot },
    /// Normalises and activates. Given a slot for the batch's `moments`, two values per channel, it
    /// uses those and moves the running ones. Otherwise it uses the running ones.
    Normalise { norm: Norm, activation: Activation, moments: Option<Slot>, x: Slot, y: Slot },
    /// Both of its gradients, for an `x` that had no activation.
    NormaliseGradient { norm: Norm, moments: Slot, x: Slot, dx: Slot, dy: Slot },
    /// A function of each value.
    Map { map: Map, x: Slot, y: Slot },
    /// The gradient of the batch's mean weighted loss. It yields each row's weighted loss.
    Loss { loss: Loss, y: Slot, dy: Slot },
    /// Yields each row of a slot.
    Output { y: Slot },
    /// One step of the optimiser for these parameters.
    Update { optimizer: Optimizer, parameters: Range<usize> },
    /// Moves `len` parameters the step's `blend` of the way to another `len`.
    Blend { from: usize, to: usize, len: usize },
    /// The perceptron's error-correcting rule, applied to one row of [`INPUTS`] after another. The
    /// parameters are each class's weights and bias, and then the same for the corrections
    /// multiplied by the rows seen before them. It yields each row's weight if it was wrong.
    Correct { classes: usize },
}

/// Everything about a network that its stack shares.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    /// The values in one row of each slot.
    pub widths: Vec<usize>,
    /// The most rows in a batch.
    pub batch: usize,
    /// How many parameters, from the first, have gradients.
    pub trained: usize,
    /// Lists of instructions. A step runs one of them, and at most one op in a list yields.
    pub passes: Vec<Vec<Op>>,
}

impl Program {
    /// A program with no passes yet, for rows of this many features.
    pub fn new(features: usize, batch: usize, trained: usize) -> Self {
        Self { widths: vec![features], batch, trained, passes: Vec::new() }
    }

    /// A new slot.
    pub fn slot(&mut self, width: usize) -> Slot {
        self.widths.push(width);
        self.widths.len() - 1
    }

    /// The numbers that a pass yields for each row.
    pub(super) fn yields(&self, pass: usize) -> usize {
        let of_op = |op: &Op| match *op {
            Op::Loss { .. } | Op::Correct { .. } => 1,
            Op::Output { y } => self.widths[y],
            _ => 0,
        };
        self.passes[pass].iter().map(of_op).sum()
    }

    /// The numbers in all the slots, the gradient and the optimiser's memory.
    pub fn working_values(&self) -> usize {
        self.widths.iter().sum::<usize>() * self.batch + 3 * self.trained
    }
}

/// One batch of one network. It is also `Step` in shaders/network/common.wgsl.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Step {
    /// How many rows it takes from the tour's order.
    pub rows: u32,
    /// The address of its random draws.
    pub seed: u32,
    /// The learning rate, over Adam's correction for the mean gradient.
    pub rate: f32,
    /// One over the root of Adam's correction for the mean squared gradient.
    pub correction: f32,
    /// How much of the past gradients survives.
    pub momentum: f32,
    /// The L2 penalty: each weight times this joins its gradient.
    pub l2: f32,
    /// The share of values that dropout zeroes.
    pub dropout: f32,
    /// See [`Op::Blend`].
    pub blend: f32,
    /// How many rows earlier steps took.
    pub seen: f32,
}

/// One network's steps through some of its rows.
#[derive(Clone, Debug, Default)]
pub struct Tour {
    /// Rows of the network's view. Each step takes the next few.
    pub order: Vec<u32>,
    /// The steps, none of them empty.
    pub steps: Vec<Step>,
}

impl Tour {
    /// Deals `order` into the fewest steps of at most `batch` rows. They differ by at most one row,
    /// so that no step is decided by a small remainder.
    pub fn new(order: Vec<u32>, batch: usize) -> Self {
        let (rows, count) = (order.len(), order.len().div_ceil(batch));
        let rows_of = |step| (rows / count + usize::from(step < rows % count)) as u32;
        let steps = (0..count).map(|step| Step { rows: rows_of(step), ..Step::default() });
        Self { order, steps: steps.collect() }
    }
}
