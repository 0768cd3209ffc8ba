//! The values of kernel expansions at new points: an SVM's decision values.

use ndarray::{Array2, ArrayView2, Axis, s};
use rayon::prelude::*;

use super::{Function, Points, Term, Values, cpu, gpu};
use crate::base::Result;
use crate::device::{Commands, Device, Gpu};
use crate::ops::seconds_saved_on_matrix;

/// `sum(coefficient * K(source, x))` over some terms.
#[derive(Clone, Copy)]
pub struct Expansion<'a> {
    pub function: Function,
    pub terms: &'a [Term],
}

/// `out[e, q]` is expansion `e` at query `q`. The functions are all Gaussian or all of products.
pub fn expand(
    device: &Device,
    sources: &Points,
    expansions: &[Expansion<'_>],
    queries: &Points,
) -> Result<Array2<f64>> {
    let values = Values::shared_by(expansions.iter().map(|expansion| expansion.function), sources);
    let job = Job { sources, expansions, queries, values };
    // Only the sums are read back, so all of the arithmetic counts as saved.
    let saved = seconds_saved_on_matrix(queries.len(), sources.len() * (sources.width() + 16));
    let on_gpu = match gpu::Subtractor::takes(sources) && !expansions.is_empty() {
        true => device.offload(saved, |gpu| job.on_gpu(gpu).map(Some))?,
        false => None,
    };
    Ok(on_gpu.unwrap_or_else(|| job.on_cpu(device.memory())))
}

struct Job<'a> {
    sources: &'a Points,
    expansions: &'a [Expansion<'a>],
    queries: &'a Points,
    values: Values,
}

impl Job<'_> {
    fn blank(&self) -> Array2<f64> {
        Array2::zeros((self.expansions.len(), self.queries.len()))
    }

    fn on_cpu(&self, memory: u64) -> Array2<f64> {
        // A sparse block pays for a search per source entry, so it has to be longer.
        let size = if self.sources.table.is_sparse() { 1024 } else { 128 };
        // Lines are worth keeping only for other expansions to share.
        let slots = match self.expansions.len() {
            1 => 960,
            _ => memory as usize / 4 / rayon::current_num_threads() / (4 * size),
        };
        let mut out = self.blank();
        let chunks: Vec<_> = out.axis_chunks_iter_mut(Axis(1), size).collect();
        let few_tasks = chunks.len().div_ceil(8 * rayon::current_num_threads()).max(1);
        chunks.into_par_iter().enumerate().with_min_len(few_tasks).for_each_init(
            || None,
            |kept: &mut Option<cpu::Block>, (number, mut out)| {
                let targets: Vec<u32> =
                    (0..out.ncols()).map(|place| (number * size + place) as u32).collect();
                if let Some(block) = kept {
                    block.retarget(self.queries, &targets);
                }
                let block = kept.get_or_insert_with(|| {
                    cpu::Block::new(self.queries, &targets, self.sources.len(), slots)
                });
                let mut negated = vec![0.0; self.expansions.len() * block.stride()];
                let mut work: Vec<_> =
                    (self.expansions.iter().zip(negated.chunks_mut(block.stride())))
                        .map(|(&Expansion { function, terms }, from)| cpu::Subtraction {
                            function,
                            terms,
                            from,
                        })
                        .collect();
                block.subtract(self.sources, self.values, &mut work);
                let negated = ArrayView2::from_shape((out.nrows(), block.stride()), &negated)
                    .expect("one line each");
                out.zip_mut_with(&negated.slice(s![.., ..targets.len()]), |out, negated| {
                    *out = -negated
                });
            },
        );
        out
    }

    fn on_gpu(&self, gpu: &Gpu) -> Result<Array2<f64>> {
        const MOST_QUERIES: usize = 1 << 15;
        let mut subtractor = gpu::Subtractor::new(gpu, self.sources, self.values)?;
        // Room for every source's line if that leaves a block long enough to fill the card.
        let size = subtractor
            .most_points(self.expansions.len().max(self.sources.len().min(1 << 14)))
            .min(MOST_QUERIES);
        let (mut out, mut commands) = (self.blank(), Commands::new(gpu));
        for (number, mut out) in out.axis_chunks_iter_mut(Axis(1), size).enumerate() {
            let targets: Vec<u32> =
                (0..out.ncols()).map(|place| (number * size + place) as u32).collect();
            let mut block = subtractor.block(self.queries, &targets, usize::MAX);
            let (stride, negated) =
                (block.stride(), gpu.zeros(self.expansions.len() * block.stride()));
            let work: Vec<_> = (self.expansions.iter().enumerate())
                .map(|(index, &Expansion { function, terms })| gpu::Subtraction {
                    function,
                    terms,
                    first_value: index * stride,
                })
                .collect();
            subtractor.queue(&mut commands, &mut block, &work, &negated)?;
            let negated = commands.read(&negated, work.len() * stride)?;
            let negated =
                ArrayView2::from_shape((work.len(), stride), &negated).expect("one line each");
            out.zip_mut_with(&negated.slice(s![.., ..targets.len()]), |out, &negated| {
                *out = -f64::from(negated)
            });
        }
        Ok(out)
    }
}
