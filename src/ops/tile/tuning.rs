//! Picks each adapter's tile by a short timing, because cards differ. No result depends on the pick.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::product::Product;
use super::{Combine, Operand, ROW_PADDING, TILES, Tile};
use crate::base::Result;
use crate::device::{Commands, Gpu};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Timing {
    pub tile: Tile,
    pub operations_per_second: f64,
}

pub fn best_tile(gpu: &Gpu, combine: Combine) -> Result<Tile> {
    // A software adapter's speed matters to nobody, and it compiles slowly.
    if gpu.adapter().is_software() { Ok(TILES[0]) } else { Ok(remembered(gpu, combine)?.tile) }
}

/// Whether packed bytes gain enough to pay for their looser bounds. Some drivers only emulate them.
pub fn bytes_are_faster(gpu: &Gpu) -> Result<bool> {
    let rate = |combine| remembered(gpu, combine).map(|timing| timing.operations_per_second);
    Ok(gpu.adapter().is_software()
        || rate(Combine::MultiplyBytes)? > 1.25 * rate(Combine::Multiply)?)
}

fn remembered(gpu: &Gpu, combine: Combine) -> Result<Timing> {
    let (question, combine) = match combine {
        Combine::MultiplyBytes => ("tile-bytes", combine),
        _ => ("tile-f32", Combine::Multiply),
    };
    let timing: Timing = gpu.remembered(question, || fastest(gpu, combine, 4096))?;
    // The record is a file that anyone could have edited.
    let known = TILES.contains(&timing.tile) && timing.tile.fits(gpu);
    Ok(if known { timing } else { Timing { tile: TILES[0], ..timing } })
}

/// Times each tile on a product of up to `rows` by `rows`.
pub(super) fn fastest(gpu: &Gpu, combine: Combine, rows: usize) -> Result<Timing> {
    const WORDS: usize = 256;
    const LONG_ENOUGH_SECONDS: f64 = 0.01;
    let rows =
        rows.min((gpu.buffer_bytes() / size_of::<f32>()).isqrt()).next_multiple_of(ROW_PADDING);
    let operand = Operand { cells: gpu.zeros(rows * WORDS), rows, words: WORDS };
    let out = gpu.zeros(rows * rows);
    let mut best = Timing { tile: TILES[0], operations_per_second: 0.0 };
    for tile in TILES.into_iter().filter(|tile| tile.fits(gpu)) {
        let product = Product::new(gpu, tile, combine)?;
        let seconds_for = |repeats: usize| -> Result<f64> {
            let (start, mut commands) = (Instant::now(), Commands::new(gpu));
            (0..repeats)
                .try_for_each(|_| product.queue(&mut commands, &operand, &operand, &out))?;
            commands.read(&out, 1)?;
            Ok(start.elapsed().as_secs_f64() / repeats as f64)
        };
        // The first launch may finish compiling, and the second shows how many to time.
        seconds_for(1)?;
        let repeats = ((LONG_ENOUGH_SECONDS / seconds_for(1)?) as usize).clamp(1, 64);
        let operations = (rows * rows * WORDS) as u64 * combine.operations_per_word();
        let operations_per_second = operations as f64 / seconds_for(repeats)?;
        if operations_per_second > best.operations_per_second {
            best = Timing { tile, operations_per_second };
        }
    }
    Ok(best)
}
