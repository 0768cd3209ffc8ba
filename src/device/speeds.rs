//! How fast a GPU is beside this machine's cores, by which `auto` chooses between them.

use std::hint::black_box;
use std::time::Instant;

use fearless_simd::{Level, dispatch, prelude::*};
use serde::{Deserialize, Serialize};

use super::{Commands, Cost, Gpu, Launch};
use crate::base::Result;

/// The multiply-adds per second of the core that ops state their costs for.
const STATED_CORE: f64 = 5e10;
/// The shares of the peak that the ops reach.
const CORE_SHARE: f64 = 0.6;
const GPU_SHARE: f64 = 0.4;
/// An op compiles about so many kernels on first use, and waits about so often.
const KERNELS: f64 = 4.0;
const WAITS: f64 = 8.0;

/// Measurements of one adapter, and of one core.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Speeds {
    /// To open the adapter and compile an op's kernels.
    pub start_seconds: f64,
    /// To launch a kernel and read its result.
    pub wait_seconds: f64,
    /// Peak multiply-adds per second.
    pub gpu: f64,
    pub core: f64,
}

impl Speeds {
    /// Takes a few hundredths of a second. The GPU took `opening` seconds to open.
    pub fn measure(gpu: &Gpu, opening: f64) -> Result<Self> {
        const THREADS: usize = 1 << 18;
        let start = Instant::now();
        let kernel = &gpu.kernel("speed", || include_str!("../../shaders/speed.wgsl").into())?;
        let sums = gpu.zeros::<f32>(THREADS);
        let timed = |rounds: u32| {
            let (start, mut commands) = (Instant::now(), Commands::new(gpu));
            let (buffers, workgroups) = (&[sums.bind()], [THREADS / 256, 1]);
            commands.launch(&Launch {
                kernel,
                buffers,
                parameters: rounds,
                workgroups,
                cost: Cost::default(),
            })?;
            commands.read(&sums, 1).map(|_| start.elapsed().as_secs_f64())
        };
        timed(0)?;
        let start_seconds = opening + KERNELS * start.elapsed().as_secs_f64();
        let (wait_seconds, mut rounds) = (timed(0)?.min(timed(0)?), 16);
        while rounds < 1 << 15 && timed(rounds)? < 0.01 + 2.0 * wait_seconds {
            rounds *= 2;
        }
        let busy = (timed(rounds)?.min(timed(rounds)?) - wait_seconds).max(1e-4);
        let gpu = (16 * THREADS) as f64 * f64::from(rounds) / busy;
        Ok(Self { start_seconds, wait_seconds, gpu, core: core_peak().max(core_peak()) })
    }

    /// The seconds by which the GPU beats so many `threads` on an op that states a `saving`: what it
    /// would gain from a GPU of no limit, if each core had the stated speed.
    pub fn gain(&self, saving: f64, threads: usize) -> f64 {
        let per_term = (CORE_SHARE * self.core).recip() - threads as f64 / (GPU_SHARE * self.gpu);
        saving * STATED_CORE * per_term - WAITS * self.wait_seconds
    }
}

fn core_peak() -> f64 {
    #[inline(always)]
    fn terms<S: Simd>(simd: S) -> usize {
        const ROUNDS: usize = 500_000;
        let step = S::f32s::splat(simd, black_box(0.5));
        let mut sums: [S::f32s; 10] = std::array::from_fn(|it| S::f32s::splat(simd, it as f32));
        for _ in 0..ROUNDS {
            for sum in &mut sums {
                *sum = sum.mul_add(step, step);
            }
        }
        ROUNDS * black_box(sums).len() * S::f32s::LEN
    }
    let start = Instant::now();
    dispatch!(Level::new(), simd => terms(simd)) as f64 / start.elapsed().as_secs_f64()
}
