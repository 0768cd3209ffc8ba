//! A stack of networks on the GPU. Every launch serves all of them, batches are gathered from the
//! resident table, and a run of any number of steps ends in one read.

mod kernels;
mod lowering;
mod plan;

use super::{INPUTS, Load, Machine, Op, Program, Round};
use crate::base::{Result, Stop, View};
use crate::device::{Bound, Buffer, Commands, Cost, Gpu, MOST_WORKGROUPS};
use kernels::{Dispatch, Extra, FRAME};
use lowering::Layout;
use plan::{Chunk, EXAMPLE_WORDS, Feature, Planner, STEP_WORDS, Span};

pub struct Stack<'a> {
    gpu: &'a Gpu,
    program: &'a Program,
    loads: &'a [Load<'a>],
    stop: &'a Stop,
    layout: Layout<'a>,
    commands: Commands<'a>,
    cells: Buffer<f32>,
    cells_each: usize,
    weights: Buffer<f32>,
    features: Buffer<Feature>,
    /// The table, unless it is too large and so streams through.
    resident: Option<Vec<Chunk>>,
}

/// How many of the first `loads` fit one stack. They must read the same table.
pub fn stack_depth(gpu: &Gpu, program: &Program, loads: &[Load<'_>]) -> usize {
    let table = &loads[0].x.table;
    let alike = loads.iter().take_while(|load| load.x.table.id() == table.id());
    let yields = (0..program.passes.len()).map(|pass| program.yields(pass)).max().unwrap_or(0);
    let results = alike.clone().map(|load| load.x.len() * yields).max().unwrap_or(0);
    // A span may pass half of a buffer by one step.
    let one_step = STEP_WORDS + program.batch * (EXAMPLE_WORDS + 2 * table.columns());
    let features = program.widths[INPUTS] * size_of::<Feature>() / size_of::<f32>();
    let needs =
        [Layout::new(program).cells(), loads[0].parameters.len(), results, 2 * one_step, features];
    alike.count().min(buffer_words(gpu) / needs.into_iter().fold(1, usize::max))
}

fn buffer_words(gpu: &Gpu) -> usize {
    gpu.buffer_bytes() / size_of::<f32>()
}

impl<'a> Stack<'a> {
    pub fn new(gpu: &'a Gpu, program: &'a Program, loads: &'a [Load<'a>], stop: &'a Stop) -> Self {
        let layout = Layout::new(program);
        let weights: Vec<f32> = loads.iter().flat_map(|load| load.parameters).copied().collect();
        let mut features: Vec<_> = loads.iter().flat_map(|load| plan::features(load.x)).collect();
        features.resize(features.len().max(1), bytemuck::Zeroable::zeroed());
        Self {
            gpu,
            program,
            loads,
            stop,
            commands: Commands::new(gpu),
            cells: gpu.zeros(layout.cells() * loads.len()),
            cells_each: layout.cells(),
            layout,
            weights: gpu.upload(&weights),
            features: gpu.upload(&features),
            resident: Chunk::resident(gpu, &loads[0].x.table),
        }
    }

    /// A pass's launches, each with whether it is skipped in steps that do not blend.
    fn dispatches(&self, pass: usize, chunks: &[Chunk]) -> Result<Vec<(Dispatch, bool)>> {
        let (table, mut dispatches) = (&self.loads[0].x.table, Vec::new());
        for op in &self.program.passes[pass] {
            let gather = |(index, chunk): (usize, &Chunk)| {
                (self.layout.gather(
                    table.is_sparse(),
                    table.columns(),
                    chunk.first_row,
                    chunk.rows,
                ))
                .binding(Extra::Chunk(index))
            };
            let drafts = match op {
                Op::Gather => chunks.iter().enumerate().map(gather).collect(),
                _ => self.layout.lower(op),
            };
            for draft in drafts {
                let dispatch = draft.compile(self.gpu, self.loads.len())?;
                dispatches.push((dispatch, matches!(op, Op::Blend { .. })));
            }
        }
        Ok(dispatches)
    }

    fn queue(&mut self, pass: usize, span: Span, results: &Buffer<f32>) -> Result<()> {
        let streamed;
        let chunks = match &self.resident {
            Some(chunks) => chunks,
            None => {
                // The last span runs while this one's rows are copied, and is then freed.
                let rows = View { rows: span.rows.into(), ..self.loads[0].x.clone() };
                let rows = rows.copied(rows.table.is_sparse());
                self.commands.wait()?;
                streamed = vec![Chunk::upload(self.gpu, &rows.table)];
                &streamed
            }
        };
        let plan = self.gpu.upload(&span.words);
        let mut dispatches = self.dispatches(pass, chunks)?;
        let bind = |(dispatch, _): &(Dispatch, bool)| {
            let mut buffers = vec![self.cells.bind(), self.weights.bind(), plan.bind()];
            match dispatch.extra {
                Extra::Nothing => {}
                Extra::Results => buffers.push(results.bind()),
                Extra::Chunk(index) => {
                    buffers.extend([chunks[index].cells.bind(), self.features.bind()])
                }
            }
            Bound::new(self.gpu, &dispatch.kernel, &buffers)
        };
        let bound: Vec<Bound> = dispatches.iter().map(bind).collect();
        for (step, blends) in span.steps {
            self.stop.check()?;
            for ((dispatch, is_blend), bound) in dispatches.iter_mut().zip(&bound) {
                if dispatch.groups > 0 && (blends || !*is_blend) {
                    self.launch(dispatch, bound, step)?;
                }
            }
        }
        Ok(())
    }

    /// Launches a kernel for every network, in as many parts as bound the work of each.
    fn launch(&mut self, dispatch: &mut Dispatch, bound: &Bound, step: usize) -> Result<()> {
        let Dispatch { groups, cost, .. } = *dispatch;
        let weights = self.loads[0].parameters.len();
        let affordable = Cost::MOST_OPERATIONS / (cost.operations / groups as u64).max(1);
        let (all, most) =
            (groups * self.loads.len(), (affordable as usize).clamp(1, MOST_WORKGROUPS));
        for first in (0..all).step_by(most) {
            let count = most.min(all - first);
            let share = |whole: u64| whole * count as u64 / groups as u64;
            let frame = [first, groups, step, self.cells_each, weights].map(|value| value as u32);
            dispatch.immediates[..FRAME.len()].copy_from_slice(&frame);
            let cost = Cost { operations: share(cost.operations), bytes: share(cost.bytes) };
            let immediates = bytemuck::cast_slice(&dispatch.immediates);
            self.commands.launch_bound(bound, immediates, [count, 1], cost)?;
        }
        Ok(())
    }
}

impl Machine for Stack<'_> {
    fn run(&mut self, rounds: &[Round<'_>]) -> Result<Vec<Vec<f32>>> {
        let (program, loads) = (self.program, self.loads);
        let (mut starts, mut total) = (Vec::new(), 0);
        for network in 0..loads.len() {
            starts.push(total);
            let of_round =
                |&(pass, tours): &Round<'_>| program.yields(pass) * tours[network].order.len();
            total += rounds.iter().map(of_round).sum::<usize>();
        }
        let (results, mut ends) = (self.gpu.zeros(total), starts.clone());
        for &(pass, tours) in rounds {
            let mut planner = Planner {
                loads,
                tours,
                streams: self.resident.is_none(),
                yields: program.yields(pass),
                results: &mut ends,
                taken: vec![0; loads.len()],
                next_step: 0,
            };
            while let Some(span) = planner.span(buffer_words(self.gpu) / 2) {
                self.queue(pass, span, &results)?;
            }
        }
        let yielded = self.commands.read(&results, total)?;
        Ok(starts.into_iter().zip(ends).map(|(start, end)| yielded[start..end].to_vec()).collect())
    }

    fn parameters(&mut self) -> Result<Vec<Vec<f32>>> {
        let each = self.loads[0].parameters.len();
        let all = self.commands.read(&self.weights, each * self.loads.len())?;
        Ok(all.chunks(each).map(<[f32]>::to_vec).collect())
    }
}
