//! Layers as instructions: forwards, and then backwards by the chain rule (Rumelhart, Hinton and
//! Williams, 1986).

use super::Layer;
use crate::ops::network::{Activation, Affine, INPUTS, Loss, Map, Norm, Op, Program, Slot};

/// A pass that is being written.
pub struct Pass<'a> {
    pub program: &'a mut Program,
    pub ops: Vec<Op>,
    /// The slot that the last layer wrote.
    pub top: Slot,
    /// Where the parameters that it reads start.
    base: usize,
    learning: Vec<Learning>,
}

/// A layer that gradients go back through.
struct Learning {
    layer: Layer,
    x: Slot,
    moments: Slot,
}

impl<'a> Pass<'a> {
    /// A pass that gathers its batch, and reads the parameters from `base` on.
    pub fn new(program: &'a mut Program, base: usize) -> Self {
        Self { program, ops: vec![Op::Gather], top: INPUTS, base, learning: Vec::new() }
    }

    /// A new slot as wide as another.
    pub fn slot_like(&mut self, slot: Slot) -> Slot {
        self.program.slot(self.program.widths[slot])
    }

    /// Applies `map` to a slot, and returns the new one that holds the result.
    pub fn map(&mut self, map: Map, x: Slot) -> Slot {
        let y = self.slot_like(x);
        self.ops.push(Op::Map { map, x, y });
        y
    }

    /// The same for a dense layer or convolution.
    pub fn affine(&mut self, layer: Affine, activation: Activation, x: Slot) -> Slot {
        let y = self.program.slot(layer.output().values());
        let layer = Affine { first: self.base + layer.first, ..layer };
        self.ops.push(Op::Affine { layer, activation, x, y });
        y
    }

    /// Applies layers as they predict: without dropout, and by the running moments.
    pub fn apply(&mut self, layers: &[Layer]) {
        for &layer in layers.iter().filter(|layer| !matches!(layer, Layer::Dropout(_))) {
            self.forward(layer, None);
        }
    }

    /// Applies layers as they learn. [`Pass::backward`] goes back through these alone.
    pub fn learn(&mut self, layers: &[Layer]) {
        for &layer in layers {
            let moments = match layer {
                Layer::Norm(norm, _) => self.program.slot(2 * norm.image.channels),
                _ => INPUTS,
            };
            self.learning.push(Learning { layer, x: self.top, moments });
            self.forward(layer, Some(moments));
        }
    }

    fn forward(&mut self, layer: Layer, moments: Option<Slot>) {
        let x = self.top;
        let mut through = |op: &dyn Fn(Slot) -> Op| {
            let y = self.program.slot(layer.output().values());
            self.ops.push(op(y));
            y
        };
        self.top = match layer {
            Layer::Norm(norm, activation) => {
                let norm = Norm { first: self.base + norm.first, ..norm };
                through(&|y| Op::Normalise { norm, activation, moments, x, y })
            }
            Layer::Pool(pool) => through(&|y| Op::Pool { pool, x, y }),
            // With no activation, what `x` holds does not matter. It only has to be as wide.
            Layer::Unpool(pool) => {
                let blank = self.program.slot(pool.input.values());
                let dx = self.slot_like(blank);
                self.ops.push(Op::PoolGradient {
                    pool,
                    activation: Activation::Linear,
                    x: blank,
                    dx,
                    dy: x,
                });
                dx
            }
            Layer::Affine(layer, activation) => self.affine(layer, activation, x),
            Layer::Dropout(_) => self.map(Map::Dropout { salt: x as u32 }, x),
        };
    }

    /// Charges the last layer's outputs, and returns the slot of their gradient.
    pub fn charge(&mut self, loss: Loss) -> Slot {
        let dy = self.slot_like(self.top);
        self.ops.push(Op::Loss { loss, y: self.top, dy });
        dy
    }

    /// Charges the last layer, which has no activation, and finds each learning layer's gradient.
    pub fn backward(&mut self, loss: Loss) {
        let mut dy = self.charge(loss);
        while let Some(Learning { layer, x, moments }) = self.learning.pop() {
            if let Layer::Affine(layer, _) = layer {
                self.ops.push(Op::WeightGradient { layer, x, dy, add: false });
            }
            if self.learning.iter().all(|below| below.layer.parameters() == 0) {
                return;
            }
            let activation = self.learning[self.learning.len() - 1].layer.activation();
            let dx = self.slot_like(x);
            self.ops.push(match layer {
                Layer::Affine(layer, _) => Op::InputGradient { layer, activation, x, dx, dy },
                Layer::Norm(norm, _) => Op::NormaliseGradient { norm, moments, x, dx, dy },
                Layer::Pool(pool) => Op::PoolGradient { pool, activation, x, dx, dy },
                Layer::Unpool(pool) => Op::Pool { pool, x: dy, y: dx },
                Layer::Dropout(_) => Op::Map { map: Map::Dropout { salt: x as u32 }, x: dy, y: dx },
            });
            if matches!(layer, Layer::Unpool(_) | Layer::Dropout(_))
                && activation != Activation::Linear
            {
                self.ops.push(Op::Map { map: Map::Slope(activation), x, y: dx });
            }
            dy = dx;
        }
    }

    /// Adds the pass to its program, after those that are there.
    pub fn finish(self) {
        self.program.passes.push(self.ops);
    }
}
