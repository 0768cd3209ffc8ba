//! Coarse, batched operations. Each has a WGSL kernel under `shaders/` and a rayon and SIMD twin.

mod distance;
pub(crate) mod kernel;
pub mod linear;
mod matmul;
mod nearest;
pub mod network;
pub(crate) mod simd_math;
pub(crate) mod smo_round;
mod tile;
pub mod trees;
pub(crate) mod vector;

use std::sync::LazyLock;

use fearless_simd::Level;

pub(crate) use distance::distances_within;
pub use distance::{Metric, pairwise_distances};
pub use matmul::{matmul, row_products};
pub use nearest::{Neighbour, NeighbourIndex, Neighbours, Precision};

/// The widest SIMD that this processor has. `BAKEOFF_SIMD=avx2` holds an AVX-512 processor to AVX2,
/// so that both sets of kernels can be timed on one machine.
pub(crate) fn simd_level() -> Level {
    static LEVEL: LazyLock<Level> = LazyLock::new(|| {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = Level::new().as_avx2()
            && std::env::var_os("BAKEOFF_SIMD").is_some_and(|name| name == "avx2")
        {
            return Level::Avx2(avx2);
        }
        Level::new()
    });
    *LEVEL
}

/// Roughly the CPU time that a GPU saves on a matrix of sums, after the cost of reading it back.
fn seconds_saved_on_matrix(outputs: usize, terms: usize) -> f64 {
    const TERMS_PER_CORE_SECOND: f64 = 5e10;
    const OUTPUTS_READ_PER_SECOND: f64 = 5e8;
    let cores = rayon::current_num_threads() as f64;
    outputs as f64
        * (terms as f64 / (TERMS_PER_CORE_SECOND * cores) - OUTPUTS_READ_PER_SECOND.recip())
}
