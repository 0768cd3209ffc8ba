//! The shapes of layers. Images are stored row after row, with the channel varying fastest.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a unit makes of its weighted sum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Activation {
    /// The sum if it is positive, and otherwise zero.
    #[default]
    Relu,
    /// The logistic function, from 0 to 1.
    Sigmoid,
    /// The hyperbolic tangent, from -1 to 1.
    Tanh,
    /// The sum itself.
    Linear,
}

/// How a window of pixels becomes one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Pooling {
    /// The largest.
    #[default]
    Max,
    /// The mean.
    Average,
}

/// The shape of one row's values. A flat row is one pixel with many channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    /// Pixels from top to bottom.
    pub height: usize,
    /// Pixels from left to right.
    pub width: usize,
    /// Values per pixel.
    pub channels: usize,
}

impl Image {
    /// A row of this many values.
    pub const fn flat(channels: usize) -> Self {
        Self { height: 1, width: 1, channels }
    }

    /// The number of pixels.
    pub fn pixels(self) -> usize {
        self.height * self.width
    }

    /// The number of values.
    pub fn values(self) -> usize {
        self.pixels() * self.channels
    }
}

/// A convolution with "same" padding. On an image of one pixel it is a dense layer.
///
/// Its parameters are a row of `outputs` weights for each tap, and then a row of biases. Taps run
/// through the filter's rows, its columns and the input's channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Affine {
    /// What it reads.
    pub input: Image,
    /// The filter's height and width.
    pub filter: [usize; 2],
    /// The channels that it writes.
    pub outputs: usize,
    /// Where its parameters start.
    pub first: usize,
}

impl Affine {
    /// Whether it is a dense layer.
    pub fn is_dense(self) -> bool {
        self.input.pixels() == 1 && self.filter == [1, 1]
    }

    /// The inputs of one unit.
    pub fn taps(self) -> usize {
        self.filter[0] * self.filter[1] * self.input.channels
    }

    /// How many weights and biases it has.
    pub fn parameters(self) -> usize {
        (self.taps() + 1) * self.outputs
    }

    /// What it writes.
    pub fn output(self) -> Image {
        Image { channels: self.outputs, ..self.input }
    }

    /// The zero pixels above and left of the input.
    pub(super) fn padding(self) -> [usize; 2] {
        self.filter.map(|size| (size - 1) / 2)
    }

    /// The same for the convolution by [`Affine::mirror`]ed weights that gives the input's gradient.
    pub(super) fn mirrored_padding(self) -> [usize; 2] {
        self.filter.map(|size| size / 2)
    }

    /// Writes the weights of the layer that runs the other way: the filter turned half a circle,
    /// with inputs and outputs swapped.
    pub fn mirror(self, weights: &[f32], mirrored: &mut [f32]) {
        let (inputs, outputs) = (self.input.channels, self.outputs);
        let (place, len) = ((inputs * outputs).max(1), self.taps() * outputs);
        for (from, to) in weights[..len].chunks(place).zip(mirrored[..len].rchunks_mut(place)) {
            for (input, weights) in from.chunks_exact(outputs).enumerate() {
                for (output, &weight) in weights.iter().enumerate() {
                    to[output * inputs + input] = weight;
                }
            }
        }
    }

    /// Multiply-adds for one row.
    pub(super) fn terms(self) -> usize {
        self.input.pixels() * self.parameters()
    }
}

/// Pooling over square windows that do not overlap. Those at the edges may be cut short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    /// What it reads.
    pub input: Image,
    /// The window's side.
    pub size: usize,
    /// What it takes from a window. Of equal maxima, the first takes the gradient.
    pub pooling: Pooling,
}

impl Pool {
    /// What it writes.
    pub fn output(self) -> Image {
        let Image { height, width, channels } = self.input;
        Image { height: height.div_ceil(self.size), width: width.div_ceil(self.size), channels }
    }
}

/// Batch normalisation (Ioffe and Szegedy, 2015) of each channel, with PyTorch's constants.
///
/// Its parameters are four rows of one value per channel: gains, biases, running means and running
/// variances.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Norm {
    /// What it reads and writes.
    pub image: Image,
    /// Where its parameters start.
    pub first: usize,
}

impl Norm {
    /// Added to each variance.
    pub(super) const EPSILON: f32 = 1e-5;
    /// How far one batch moves the running moments.
    pub(super) const MOMENTUM: f32 = 0.1;

    /// How many parameters it has.
    pub fn parameters(self) -> usize {
        4 * self.image.channels
    }
}
