//! Network layers and optimiser steps, as a small instruction set that both devices run.
//!
//! A solver writes a [`Program`] once. A [`Machine`] then holds the parameters of a stack of
//! networks that share it, and runs whole epochs without the host in between. A GPU's stack is as
//! deep as its memory allows; the CPU gives each network a machine of its own.

mod cpu;
mod gpu;
mod layers;
mod program;

use std::ops::Range;

use rayon::prelude::*;

pub use layers::{Activation, Affine, Image, Norm, Pool, Pooling};
pub use program::{INPUTS, Loss, Map, Op, Optimizer, Program, Slot, Step, Tour};

use crate::base::{Result, View};
use crate::device::Device;

/// What one network starts with.
#[derive(Clone, Copy, Debug)]
pub struct Load<'a> {
    /// Its rows.
    pub x: &'a View,
    /// Each row's class or value. Empty where no loss needs them.
    pub targets: &'a [f32],
    /// Each row's weight. Empty where all are one.
    pub weights: &'a [f32],
    /// Its parameters.
    pub parameters: &'a [f32],
}

impl Load<'_> {
    fn target(&self, row: u32) -> f32 {
        self.targets.get(row as usize).copied().unwrap_or(0.0)
    }

    fn weight(&self, row: u32) -> f32 {
        self.weights.get(row as usize).copied().unwrap_or(1.0)
    }
}

/// One of the program's passes, with a tour for each network of the stack.
pub type Round<'a> = (usize, &'a [Tour]);

/// A stack of networks on one device.
pub trait Machine {
    /// Runs the rounds in turn, and returns all that each network's rows yielded, in order. It is
    /// one read, or none if nothing was yielded.
    fn run(&mut self, rounds: &[Round<'_>]) -> Result<Vec<Vec<f32>>>;

    /// Reads each network's parameters.
    fn parameters(&mut self) -> Result<Vec<Vec<f32>>>;
}

/// Hands `drive` machines for `loads`, each with the range of them that it holds, and joins what it
/// returns. If `auto` loses its GPU, that range is driven again from the start on the CPU.
/// `steps` is about how often each network will run the first pass.
pub fn with_machines<T: Send>(
    device: &Device,
    program: &Program,
    loads: &[Load<'_>],
    steps: usize,
    drive: impl Fn(&mut dyn Machine, Range<usize>) -> Result<Vec<T>> + Sync,
) -> Result<Vec<T>> {
    let mut done = Vec::with_capacity(loads.len());
    while done.len() < loads.len() {
        let (first, rest) = (done.len(), &loads[done.len()..]);
        let saved = steps as f64 * seconds_saved_per_step(program, rest.len());
        let on_gpu = device.offload(saved, |gpu| {
            let stack = &rest[..gpu::stack_depth(gpu, program, rest)];
            if stack.is_empty() {
                return Ok(None);
            }
            drive(
                &mut gpu::Stack::new(gpu, program, stack, device.stop()),
                first..first + stack.len(),
            )
            .map(Some)
        })?;
        if let Some(results) = on_gpu {
            done.extend(results);
            continue;
        }
        let alone = |index| {
            drive(&mut cpu::Single::new(program, loads[index], device.stop()), index..index + 1)
        };
        let results = (first..loads.len()).into_par_iter().with_max_len(1).map(alone);
        // A lone network would otherwise run outside the pool, and put its thread to sleep at every op.
        let results: Result<Vec<_>> = rayon::scope(|_| results.collect());
        done.extend(results?.into_iter().flatten());
    }
    Ok(done)
}

/// The CPU's time for one step of every network, less the GPU's fixed cost for its launches.
fn seconds_saved_per_step(program: &Program, networks: usize) -> f64 {
    const TERMS_PER_CORE_SECOND: f64 = 4e10;
    const SECONDS_PER_LAUNCH: f64 = 1.5e-5;
    /// A core must have about this much of a step to be worth waking.
    const TERMS_PER_CORE: usize = 2 << 20;
    let terms_of = |op: &Op| match op {
        Op::Affine { layer, .. }
        | Op::InputGradient { layer, .. }
        | Op::WeightGradient { layer, .. } => layer.terms() * program.batch,
        _ => 0,
    };
    let terms: usize = program.passes[0].iter().map(terms_of).sum();
    let cores = rayon::current_num_threads().min(networks * terms.div_ceil(TERMS_PER_CORE)).max(1);
    (networks * terms) as f64 / (TERMS_PER_CORE_SECOND * cores as f64)
        - program.passes[0].len() as f64 * SECONDS_PER_LAUNCH
}
