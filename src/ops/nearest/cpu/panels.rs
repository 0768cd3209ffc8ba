//! The tree's leaves, packed for a kernel: as bytes where that filters well, and otherwise as f32.

use fearless_simd::Level;
use rayon::prelude::*;

use super::bytes::{self, Coded};
use super::tree::Tree;
use crate::base::memory::Aligned;
use crate::ops::distance::Norm;
use crate::ops::distance::panel::{PANEL, Sums, panel_sums, set_row};
use crate::ops::nearest::Precision;
use crate::ops::nearest::embedding::{Embedding, Points};
use crate::ops::nearest::shortlist::Goal;
use crate::ops::vector::lane_sum;

#[derive(Debug)]
pub struct Panels {
    level: Level,
    norm: Norm,
    /// The largest code of a query, when the rows are bytes.
    query_levels: Option<f32>,
    /// 32-bit words per row.
    words: usize,
    cells: Aligned<u32>,
    pub leaves: Vec<Leaf>,
}

/// What goes with one panel.
#[derive(Clone, Debug)]
pub struct Leaf {
    /// How far each packed row may be from where it truly belongs.
    pub errors: [f32; PANEL],
    pub largest_error: f32,
    steps: [f32; PANEL],
    squares: [f32; PANEL],
}

/// Points in the form that the kernel takes, one after another.
pub struct Packed {
    pub errors: Vec<f32>,
    words: Vec<u32>,
    coded: Vec<Coded>,
    /// For queries that are bytes, [`bytes::starts`].
    starts: Vec<i32>,
}

impl Panels {
    pub fn new(
        goal: &Goal,
        embedding: &Embedding,
        tree: &Tree,
        precision: Option<Precision>,
        points_of: impl Fn(&[u32]) -> Points + Sync,
    ) -> Self {
        let codable = embedding.norm == Norm::Squares && embedding.width <= bytes::MOST_WIDTH;
        let query_levels = bytes::query_levels(goal.level).filter(|&levels| match precision {
            Some(precision) => codable && precision == Precision::Bytes,
            None => codable && bytes_filter_well(goal, embedding, tree, levels),
        });
        let words =
            if query_levels.is_some() { embedding.width.div_ceil(4) } else { embedding.width };
        let mut cells = Aligned::zeros(tree.root().leaves * PANEL * words);
        // Points are made a cacheful at a time.
        let run = ((16 << 10) / embedding.width).clamp(1, PANEL);
        let leaves = (cells.par_chunks_mut(PANEL * words).enumerate())
            .map(|(leaf, panel)| {
                let zeros = [0.0; PANEL];
                let mut own =
                    Leaf { errors: zeros, largest_error: 0.0, steps: zeros, squares: zeros };
                for (first, rows) in (0..).step_by(run).zip(tree.rows_of(leaf).chunks(run)) {
                    let points = points_of(rows);
                    let mut packed =
                        pack(goal.level, points, query_levels.and(Some(bytes::ROW_LEVELS)));
                    if query_levels.is_some() {
                        bytes::make_unsigned(&mut packed.words);
                    }
                    for (place, row) in (first..).zip(packed.words.chunks_exact(words)) {
                        set_row(panel, place, row);
                    }
                    own.errors[first..][..rows.len()].copy_from_slice(&packed.errors);
                    for (place, coded) in (first..).zip(packed.coded) {
                        (own.steps[place], own.squares[place]) = (coded.step, coded.square);
                    }
                }
                Leaf { largest_error: own.errors.iter().copied().fold(0.0, f32::max), ..own }
            })
            .collect();
        Self { level: goal.level, norm: embedding.norm, query_levels, words, cells, leaves }
    }

    pub fn pack_queries(&self, points: Points) -> Packed {
        let mut packed = pack(self.level, points, self.query_levels);
        for words in packed.words.chunks_exact(self.words).take(packed.coded.len()) {
            bytes::starts(self.level, words, &mut packed.starts);
        }
        packed
    }

    /// Fills `out[i]` with query `chosen[i]`'s sums against a leaf.
    #[inline]
    pub fn sums(&self, leaf: usize, queries: &Packed, chosen: &[u32], out: &mut [Sums]) {
        let panel = &self.cells[leaf * PANEL * self.words..][..PANEL * self.words];
        if self.query_levels.is_some() {
            let Leaf { steps, squares, .. } = &self.leaves[leaf];
            let job = bytes::Job {
                panel,
                row_steps: steps,
                row_squares: squares,
                query_words: &queries.words,
                query_starts: &queries.starts,
                queries: &queries.coded,
            };
            job.sums(self.level, chosen, out);
        } else {
            let floats = bytemuck::cast_slice;
            panel_sums(self.level, self.norm, floats(panel), floats(&queries.words), chosen, out);
        }
    }
}

/// Codes points as bytes up to `levels`, or leaves them as they are.
fn pack(level: Level, points: Points, levels: Option<f32>) -> Packed {
    let Points { coordinates, mut errors } = points;
    let Some(levels) = levels else {
        return Packed {
            errors,
            words: bytemuck::cast_vec(coordinates),
            coded: Vec::new(),
            starts: Vec::new(),
        };
    };
    let width = coordinates.len() / errors.len();
    let mut words = vec![0; errors.len() * width.div_ceil(4)];
    let coded: Vec<Coded> =
        (coordinates.chunks_exact(width).zip(words.chunks_exact_mut(width.div_ceil(4))))
            .map(|(point, words)| bytes::encode(level, point, levels, words))
            .collect();
    errors.iter_mut().zip(&coded).for_each(|(error, coded)| *error += coded.error);
    Packed { errors, words, coded, starts: Vec::new() }
}

/// Whether, in a sample of leaves, bytes can tell a row's nearest leaf-mate from most of the others.
/// Each row that they cannot rule out costs an exact distance, which is dozens of f32 ones.
fn bytes_filter_well(goal: &Goal, embedding: &Embedding, tree: &Tree, query_levels: f32) -> bool {
    const NARROWEST: usize = 12;
    const TRIALS: usize = 24;
    const MOST_DOUBTFUL: f32 = 0.2;
    if embedding.width < NARROWEST {
        return false;
    }
    let leaves = tree.root().leaves;
    let trials = leaves.div_ceil(8).min(TRIALS);
    let mates = ((64 << 10) / embedding.width).clamp(PANEL / 4, PANEL);
    let doubtful: usize = (0..trials)
        .map(|trial| {
            let rows = tree.rows_of(trial * leaves / trials);
            let points = embedding.points(&goal.rows, &rows[..rows.len().min(mates)]).coordinates;
            let (probe, others) = points.split_at(embedding.width);
            let mut words = vec![0; embedding.width.div_ceil(4)];
            let mut error = |levels| bytes::encode(goal.level, probe, levels, &mut words).error;
            let doubt = 2.0 * (error(query_levels) + error(bytes::ROW_LEVELS));
            let lengths: Vec<f32> = (others.chunks_exact(embedding.width))
                .map(|other| {
                    let gaps: Vec<f32> = other.iter().zip(probe).map(|(a, b)| a - b).collect();
                    lane_sum(&gaps, |gap| gap * gap).sqrt()
                })
                .collect();
            let nearest = lengths.iter().copied().fold(f32::INFINITY, f32::min);
            // True ties would survive f32 as well.
            lengths
                .iter()
                .filter(|&&length| nearest * 1.0001 < length && length <= nearest + doubt)
                .count()
        })
        .sum();
    (doubtful as f32) < MOST_DOUBTFUL * (trials * mates) as f32
}
