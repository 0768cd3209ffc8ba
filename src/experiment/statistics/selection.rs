//! Bootstrap bias correction of the best of several scores (Tsamardinos, Greasidou and Borboudakis,
//! 2018).
//!
//! Each draw resamples the test rows, chooses the best candidate on the rows drawn, and scores it on
//! the rest. In place of rows it draws blocks of them, and scores a draw by the blocks'
//! [influence](crate::metrics::Truth::influence), so its cost does not grow with the rows.

use rand::RngExt;
use rayon::prelude::*;

use crate::base::random;
use crate::ops::vector::dot;

const DRAWS: u64 = 1000;

/// How far the highest score overstates the worth of choosing by score. Each candidate has its
/// score, of which higher is better, and the influence on that of each of the same blocks.
pub fn optimism(candidates: &[(f64, Vec<f64>)], seed: u64) -> f64 {
    let Some((top, top_influence)) = candidates.iter().rev().max_by(|a, b| a.0.total_cmp(&b.0))
    else {
        return 0.0;
    };
    let blocks = top_influence.len();
    if candidates.len() < 2 || blocks < 2 {
        return 0.0;
    }
    let shortfall = |draw: u64| {
        let mut random = random::stream(seed, "bias correction", draw);
        let mut copies = vec![0.0; blocks];
        (0..blocks).for_each(|_| copies[random.random_range(0..blocks as u32) as usize] += 1.0);
        let on_drawn = candidates.iter().map(|it| (it.0 + dot(&it.1, &copies), it));
        let (_, (score, influence)) = on_drawn.rev().max_by(|a, b| a.0.total_cmp(&b.0))?;
        // The top candidate's own luck on the rest averages zero, and taking it off removes noise.
        let rest = (0..blocks).filter(|&block| copies[block] == 0.0);
        let luck: f64 = rest.clone().map(|block| influence[block] - top_influence[block]).sum();
        let left = rest.count();
        (left > 0).then(|| top - score - luck * blocks as f64 / left as f64)
    };
    let shortfalls: Vec<f64> = (0..DRAWS).into_par_iter().filter_map(shortfall).collect();
    (shortfalls.iter().sum::<f64>() / shortfalls.len() as f64).max(0.0)
}
