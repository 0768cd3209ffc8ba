//! A network's layers, and where their parameters lie.

use rand::RngExt;

use crate::base::random::stream;
use crate::ops::network::{Activation, Affine, Image, Norm, Pool, Pooling};

/// One step from a network's inputs to its outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    /// A dense layer or a convolution.
    Affine(Affine, Activation),
    /// Batch normalisation.
    Norm(Norm, Activation),
    /// Pooling.
    Pool(Pool),
    /// Spreads each pixel evenly over its window: the transpose of this average pooling.
    Unpool(Pool),
    /// Dropout, while training.
    Dropout(Image),
}

impl Layer {
    /// What it writes.
    pub fn output(self) -> Image {
        match self {
            Self::Affine(layer, _) => layer.output(),
            Self::Norm(norm, _) => norm.image,
            Self::Pool(pool) => pool.output(),
            Self::Unpool(pool) => pool.input,
            Self::Dropout(image) => image,
        }
    }

    /// How many parameters it has.
    pub fn parameters(self) -> usize {
        match self {
            Self::Affine(layer, _) => layer.parameters(),
            Self::Norm(norm, _) => norm.parameters(),
            _ => 0,
        }
    }

    /// The function that its outputs have last been through.
    pub fn activation(self) -> Activation {
        match self {
            Self::Affine(_, activation) | Self::Norm(_, activation) => activation,
            _ => Activation::Linear,
        }
    }
}

/// Layers in order. Their parameters follow one another in one array.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Network {
    /// What it reads.
    pub input: Image,
    /// Its layers.
    pub layers: Vec<Layer>,
}

impl Network {
    /// A network with no layers yet.
    pub fn new(input: Image) -> Self {
        Self { input, layers: Vec::new() }
    }

    /// What its last layer writes.
    pub fn output(&self) -> Image {
        self.layers.last().map_or(self.input, |layer| layer.output())
    }

    /// How many parameters it has.
    pub fn parameters(&self) -> usize {
        self.layers.iter().map(|layer| layer.parameters()).sum()
    }

    /// Its first layers alone.
    #[must_use]
    pub fn first(&self, layers: usize) -> Self {
        Self { input: self.input, layers: self.layers[..layers].to_vec() }
    }

    fn with(mut self, layer: Layer) -> Self {
        self.layers.push(layer);
        self
    }

    pub(super) fn affine(
        self,
        input: Image,
        filter: [usize; 2],
        outputs: usize,
        activation: Activation,
    ) -> Self {
        let first = self.parameters();
        self.with(Layer::Affine(Affine { input, filter, outputs, first }, activation))
    }

    /// Adds a dense layer.
    #[must_use]
    pub fn dense(self, units: usize, activation: Activation) -> Self {
        let input = Image::flat(self.output().values());
        self.affine(input, [1, 1], units, activation)
    }

    /// Adds a convolution. Along a side of one pixel, the filter has one too.
    #[must_use]
    pub fn convolution(self, channels: usize, filter: usize, activation: Activation) -> Self {
        let input = self.output();
        let filter = [input.height, input.width].map(|side| if side == 1 { 1 } else { filter });
        self.affine(input, filter, channels, activation)
    }

    /// Adds batch normalisation, which must follow a layer with no activation.
    #[must_use]
    pub fn normalised(self, activation: Activation) -> Self {
        let norm = Norm { image: self.output(), first: self.parameters() };
        self.with(Layer::Norm(norm, activation))
    }

    /// Adds pooling, unless it would change nothing.
    #[must_use]
    pub fn pooled(self, size: usize, pooling: Pooling) -> Self {
        let pool = Pool { input: self.output(), size, pooling };
        if pool.output() == pool.input { self } else { self.with(Layer::Pool(pool)) }
    }

    /// Adds a layer that brings back the size from before `pool`.
    #[must_use]
    pub fn unpooled(self, pool: Pool) -> Self {
        self.with(Layer::Unpool(Pool { pooling: Pooling::Average, ..pool }))
    }

    /// Adds dropout.
    #[must_use]
    pub fn dropout(self) -> Self {
        let image = self.output();
        self.with(Layer::Dropout(image))
    }

    /// Starting parameters: Glorot and Bengio's (2010) uniform weights, and no biases.
    pub fn initial(&self, seed: u64) -> Vec<f32> {
        let mut parameters = vec![0.0; self.parameters()];
        for layer in &self.layers {
            match *layer {
                Layer::Affine(layer, _) => {
                    let fans = layer.taps() + layer.filter[0] * layer.filter[1] * layer.outputs;
                    let reach = (6.0 / fans as f32).sqrt();
                    let mut random = stream(seed, "initial weights", layer.first as u64);
                    parameters[layer.first..][..layer.taps() * layer.outputs]
                        .fill_with(|| reach * (2.0 * random.random::<f32>() - 1.0));
                }
                Layer::Norm(Norm { image: Image { channels, .. }, first }, _) => {
                    parameters[first..][..channels].fill(1.0);
                    parameters[first + 3 * channels..][..channels].fill(1.0);
                }
                _ => {}
            }
        }
        parameters
    }
}
