//! One network on the CPU. Small ops stay on one core and large ones are spread, but the order of
//! every sum is the same at any thread count.

mod affine;
mod elementwise;
mod inputs;
mod lanes;
mod loss;
mod normalise;
mod perceptron;
mod pool;
mod product;
mod skipping;
mod thinned;

use rayon::prelude::*;

use super::{INPUTS, Load, Loss, Machine, Op, Program, Round, Step};
use crate::base::memory::Aligned;
use crate::base::{Result, Stop};
use affine::Above;
use inputs::Inputs;

/// Multiply-adds that take a core some microseconds, which is what handing work over costs.
const WORTH_SHARING: usize = 1 << 19;
/// The multiply-adds that take as long as streaming one value.
const TERMS_PER_VALUE: usize = 12;

pub struct Single<'a> {
    program: &'a Program,
    load: Load<'a>,
    stop: &'a Stop,
    inputs: Inputs<'a>,
    slots: Vec<Aligned<f32>>,
    parameters: Aligned<f32>,
    gradient: Aligned<f32>,
    /// The optimiser's mean gradient and mean squared gradient.
    memory: [Aligned<f32>; 2],
    scratch: Aligned<f32>,
}

/// The rows of one step.
#[derive(Clone, Copy)]
struct Batch<'a> {
    load: &'a Load<'a>,
    rows: &'a [u32],
    step: &'a Step,
}

impl<'a> Single<'a> {
    pub fn new(program: &'a Program, load: Load<'a>, stop: &'a Stop) -> Self {
        let mut parameters = Aligned::zeros(load.parameters.len());
        parameters.copy_from_slice(load.parameters);
        Self {
            program,
            load,
            stop,
            inputs: Inputs::new(program, load.x),
            slots: program
                .widths
                .iter()
                .map(|width| Aligned::zeros(width * program.batch))
                .collect(),
            parameters,
            gradient: Aligned::zeros(program.trained),
            memory: [(); 2].map(|()| Aligned::zeros(program.trained)),
            scratch: Aligned::default(),
        }
    }

    /// The slot that an op writes. It is moved out meanwhile, so that the others can be read.
    fn written(op: &Op) -> Option<usize> {
        match *op {
            Op::Gather => Some(INPUTS),
            Op::Affine { y, .. } | Op::Pool { y, .. } | Op::Normalise { y, .. } => Some(y),
            Op::Map { y, .. } => Some(y),
            Op::InputGradient { dx, .. } | Op::PoolGradient { dx, .. } => Some(dx),
            Op::NormaliseGradient { dx, .. } => Some(dx),
            Op::Loss { dy, .. } => Some(dy),
            _ => None,
        }
    }

    /// The next op to run, the pooling op that it does on the way if there is one, and the rest.
    fn next(ops: &[Op]) -> Option<(&Op, Option<&Op>, &[Op])> {
        Some(match ops {
            [op @ Op::Affine { layer, y, .. }, pooling @ Op::Pool { x, .. }, rest @ ..]
                if !layer.is_dense() && x == y =>
            {
                (op, Some(pooling), rest)
            }
            // Nothing lies below the first layer, so no other op reads the gradient above it.
            [
                pooling @ Op::PoolGradient { dx, .. },
                op @ Op::WeightGradient { layer, x: INPUTS, dy, .. },
                rest @ ..,
            ] if !layer.is_dense() && dx == dy => (op, Some(pooling), rest),
            [op, rest @ ..] => (op, None, rest),
            [] => return None,
        })
    }

    fn execute(
        &mut self,
        op: &Op,
        pooling: Option<&Op>,
        rows: &[u32],
        step: &Step,
        yielded: &mut [f32],
    ) {
        let Self { program, load, inputs, slots, parameters, gradient, memory, scratch, .. } = self;
        let (batch, written) = (Batch { load, rows, step }, Self::written(op));
        let live = |slot: usize| rows.len() * program.widths[slot];
        let mut taken = written.map(|slot| std::mem::take(&mut slots[slot])).unwrap_or_default();
        let out = &mut taken[..written.map_or(0, live)];
        if let Op::Normalise { norm, moments: Some(moments), x, .. } = *op {
            let [x_slot, moments] = slots.get_disjoint_mut([x, moments]).expect("two slots");
            normalise::measure(norm, &x_slot[..live(x)], parameters, moments, scratch);
        }
        let mut pooled = match pooling {
            Some(&Op::Pool { pool, y, .. }) => Some((pool, y, std::mem::take(&mut slots[y]))),
            _ => None,
        };
        let read = |slot: usize| &slots[slot][..live(slot)];
        let sparse = |slot: usize| inputs.sparse(rows).filter(|_| slot == INPUTS);
        match *op {
            Op::Gather => inputs.gather(rows, out),
            Op::Affine { layer, activation, x, .. } => match sparse(x) {
                Some(x) => affine::forward_sparse(layer, activation, parameters, x, out),
                None => {
                    let pooled =
                        pooled.as_mut().map(|(pool, y, values)| (*pool, &mut values[..live(*y)]));
                    affine::forward(layer, activation, parameters, read(x), out, pooled);
                }
            },
            Op::InputGradient { layer, activation, x, dy, .. } => {
                let (x, dy) = (read(x), read(dy));
                affine::input_gradient(layer, activation, parameters, x, dy, out, scratch);
            }
            Op::WeightGradient { layer, x, dy, add } => {
                let own = &mut gradient[layer.first..][..layer.parameters()];
                let above = match pooling {
                    Some(&Op::PoolGradient { pool, activation, x, dy, .. }) => {
                        Above::Pooled(pool::Gradient { pool, activation, x: read(x), dy: read(dy) })
                    }
                    _ => Above::Stored(read(dy)),
                };
                match sparse(x) {
                    Some(x) => affine::weight_gradient_sparse(layer, x, read(dy), own),
                    None => affine::weight_gradient(layer, read(x), above, add, own, scratch),
                }
                if step.l2 != 0.0 && !add {
                    let weights = &parameters[layer.first..][..layer.taps() * layer.outputs];
                    elementwise::add_scaled(step.l2, weights, &mut own[..weights.len()]);
                }
            }
            Op::Pool { pool, x, .. } => pool::forward(pool, read(x), out),
            Op::PoolGradient { pool, activation, x, dy, .. } => {
                pool::Gradient { pool, activation, x: read(x), dy: read(dy) }.write(out);
            }
            Op::Normalise { norm, activation, moments, x, .. } => {
                let moments = moments.map(|slot| &slots[slot][..]);
                normalise::forward(norm, activation, parameters, moments, read(x), out);
            }
            Op::NormaliseGradient { norm, moments, x, dy, .. } => {
                let (moments, x, dy) = (&slots[moments], read(x), read(dy));
                normalise::weight_gradient(norm, moments, x, dy, gradient, scratch);
                normalise::input_gradient(norm, parameters, moments, gradient, x, dy, out);
            }
            Op::Map { map, x, .. } => elementwise::map(map, batch, read(x), out),
            Op::Loss { loss: Loss::Reconstruction(target), y, .. } => {
                loss::squared(batch, read(y), Some(read(target)), out, yielded);
            }
            Op::Loss { loss: Loss::Squared, y, .. } => {
                loss::squared(batch, read(y), None, out, yielded);
            }
            Op::Loss { loss, y, .. } => loss::of_softmax(loss, batch, read(y), out, yielded),
            Op::Output { y } => yielded.copy_from_slice(read(y)),
            Op::Update { optimizer, parameters: ref range } => {
                let [mean, square] = memory.each_mut().map(|memory| &mut memory[range.clone()]);
                let (values, gradient) = (&mut parameters[range.clone()], &gradient[range.clone()]);
                elementwise::update(optimizer, step, gradient, [values, mean, square]);
            }
            Op::Blend { from, to, len } if step.blend > 0.0 => {
                let ranges = [from..from + len, to..to + len];
                let [from, to] = parameters.get_disjoint_mut(ranges).expect("two ranges");
                elementwise::blend(step.blend, from, to);
            }
            Op::Blend { .. } => {}
            Op::Correct { classes } => {
                let dense = read(INPUTS);
                let row = |index| inputs.row(rows, dense, index);
                let width = program.widths[INPUTS] + 1;
                perceptron::correct(
                    batch,
                    row,
                    width,
                    &mut parameters[..2 * classes * width],
                    yielded,
                );
            }
        }
        if let Some(slot) = written {
            slots[slot] = taken;
        }
        if let Some((_, slot, values)) = pooled {
            slots[slot] = values;
        }
    }
}

impl Machine for Single<'_> {
    fn run(&mut self, rounds: &[Round<'_>]) -> Result<Vec<Vec<f32>>> {
        let (program, mut yielded) = (self.program, Vec::new());
        for &(pass, tours) in rounds {
            let (tour, per_row, start) = (&tours[0], program.yields(pass), yielded.len());
            yielded.resize(start + tour.order.len() * per_row, 0.0);
            let mut first = 0;
            for step in &tour.steps {
                self.stop.check()?;
                let rows = &tour.order[first..][..step.rows as usize];
                let yielded = &mut yielded[start + first * per_row..][..rows.len() * per_row];
                let mut ops = &program.passes[pass][..];
                while let Some((op, pooling, rest)) = Self::next(ops) {
                    self.execute(op, pooling, rows, step, yielded);
                    ops = rest;
                }
                first += rows.len();
            }
        }
        Ok(vec![yielded])
    }

    fn parameters(&mut self) -> Result<Vec<Vec<f32>>> {
        Ok(vec![self.parameters.to_vec()])
    }
}

/// How many pieces work of this many multiply-adds should be cut into.
fn pieces(terms: usize) -> usize {
    match terms / WORTH_SHARING {
        0 | 1 => 1,
        worth => worth.min(2 * rayon::current_num_threads()),
    }
}

/// Calls `work(first unit, piece)` on pieces of `out` that hold whole units of `unit` values.
fn spread<T: Send>(
    out: &mut [T],
    unit: usize,
    terms: usize,
    work: impl Fn(usize, &mut [T]) + Sync,
) {
    match pieces(terms) {
        _ if out.is_empty() => {}
        1 => work(0, out),
        pieces => {
            let units = out.len().div_ceil(unit).div_ceil(pieces);
            (out.par_chunks_mut(units * unit).enumerate())
                .for_each(|(piece, out)| work(piece * units, out));
        }
    }
}

/// Sums over `units` in a few parts that depend on their number alone, and adds the parts to `total`
/// in order. `add(units, sums)` adds some units' share to `sums`.
fn sum_in_parts(
    units: usize,
    terms: usize,
    total: &mut [f32],
    scratch: &mut Aligned<f32>,
    add: impl Fn(std::ops::Range<usize>, &mut [f32]) + Sync,
) {
    const MOST_PARTS: usize = 16;
    let (part_units, len) = (units.div_ceil(MOST_PARTS), total.len());
    let parts = scratch.grown(units.div_ceil(part_units) * len);
    spread(parts, len, terms, |first, parts| {
        for (part, sums) in (first..).zip(parts.chunks_exact_mut(len)) {
            sums.fill(0.0);
            add(part * part_units..units.min((part + 1) * part_units), sums);
        }
    });
    spread(total, 64, parts.len() * TERMS_PER_VALUE, |first, total| {
        lanes::add_rows(&parts[first * 64..], len, total);
    });
}
