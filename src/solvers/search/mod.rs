//! Searches a finite space of choices for the point with the highest score.
//!
//! Points are handed to the scorer in batches, so that it can share work among them, and no point
//! is scored twice.

mod genetic;
#[cfg(test)]
mod tests;

use indexmap::IndexSet;
use rand::RngExt;

pub use genetic::genetic;

use crate::base::random::Generator;

/// One thing to choose, such as a setting's value or whether to keep a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimension {
    /// How many choices there are: at least one.
    pub choices: usize,
    /// Whether neighbouring choices are alike, as numbers are and words are not.
    pub is_ordered: bool,
}

/// A choice for each dimension.
pub type Point = Vec<usize>;

/// A point with its score, unless it could not be scored.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Trial {
    /// What was tried.
    pub point: Point,
    /// Higher is better.
    pub score: Option<f64>,
}

/// The first of the trials with the highest score.
pub fn best(trials: &[Trial]) -> Option<&Trial> {
    let scored = trials.iter().rev().filter_map(|trial| Some((trial.score?, trial)));
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, trial)| trial)
}

/// How many points there are, or `usize::MAX` if there are more.
pub fn size(space: &[Dimension]) -> usize {
    space.iter().fold(1, |size, dimension| size.saturating_mul(dimension.choices))
}

/// Every point, with the last dimension varying fastest.
pub fn grid(space: &[Dimension]) -> impl Iterator<Item = Point> {
    (0..size(space)).map(move |mut number| {
        let mut point = vec![0; space.len()];
        for (choice, dimension) in point.iter_mut().zip(space).rev() {
            (*choice, number) = (number % dimension.choices, number / dimension.choices);
        }
        point
    })
}

/// `count` different points drawn evenly, or every point if there are no more than that.
pub fn sample(space: &[Dimension], count: usize, random: &mut Generator) -> Vec<Point> {
    if size(space) <= count {
        return grid(space).collect();
    }
    let mut points = IndexSet::new();
    while points.len() < count {
        points.insert(draw(space, random));
    }
    points.into_iter().collect()
}

fn draw(space: &[Dimension], random: &mut Generator) -> Point {
    space.iter().map(|dimension| below(dimension.choices, random)).collect()
}

/// Draws the same on every platform, which a `usize` range need not.
fn below(bound: usize, random: &mut Generator) -> usize {
    random.random_range(0..bound as u64) as usize
}
