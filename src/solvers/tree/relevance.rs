//! How much each column, taken alone, says about the target. Both measures give a column no credit
//! for merely having many values.

use super::tally::{Entry, Scanner, Survey, Tally};
use super::{Outcomes, RankedRows};
use crate::base::{Target, View};

/// In bits. Numbers, in a column or in the target, are first cut into ranges of equal weight.
///
/// Each row is judged by the other rows of its range or level, so an identifier gains nothing.
pub fn information_gains(x: &View, y: &Target, weights: Option<&[f64]>) -> Vec<f64> {
    let ranges = (x.len().isqrt() / 2).clamp(2, 32);
    let outcomes = match y {
        Target::Classes { .. } => Outcomes::new(y, weights),
        Target::Values(values) => Outcomes::new(&in_ranges(values, ranges.min(8)), weights),
    };
    each_column(x, &RankedRows::new(x, ranges), &outcomes, |_, entries, survey| {
        let (mut gain, mut cells) = (0.0, vec![Tally::default(); survey.channels.len()]);
        let one_row = survey.total.weight / survey.total.rows as f64;
        for level in entries.chunk_by(|a, b| a.code == b.code) {
            level.iter().for_each(|entry| cells[entry.channel as usize] += entry.tally);
            let weight: f64 = level.iter().map(|entry| entry.tally.weight).sum();
            for entry in level {
                let cell = std::mem::take(&mut cells[entry.channel as usize]);
                if cell.rows > 0 {
                    let prior =
                        survey.channels[entry.channel as usize].weight / survey.total.weight;
                    let (own, pull) = (cell.weight / cell.rows as f64, 2.0 * one_row);
                    let share = (cell.weight - own + pull * prior) / (weight - own + pull);
                    gain += cell.weight * (share / prior).log2();
                }
            }
        }
        gain / survey.total.weight
    })
}

/// From 0 to 1: the size of Pearson's correlation, or the correlation ratio where either side has
/// categories, adjusted for a nominal column's number of levels.
pub fn correlations(x: &View, y: &Target, weights: Option<&[f64]>) -> Vec<f64> {
    let (rows, outcomes) = (RankedRows::new(x, usize::MAX), Outcomes::new(y, weights));
    each_column(x, &rows, &outcomes, |slot, entries, survey| {
        let bins = &rows.bins[slot];
        let explained = match bins.nominal {
            true => explained_by_levels(entries, survey),
            false => explained_by_numbers(&bins.lows, entries, survey),
        };
        if explained > 0.0 { explained.min(1.0).sqrt() } else { 0.0 }
    })
}

/// A column that never varies comes after all others.
fn each_column(
    x: &View,
    rows: &RankedRows,
    outcomes: &Outcomes,
    measure: impl Fn(usize, &[Entry], &Survey) -> f64 + Sync,
) -> Vec<f64> {
    let (mut scanner, mut live) = (Scanner::default(), (0..rows.bins.len() as u32).collect());
    scanner.survey.take(&outcomes.samples, outcomes);
    let found =
        scanner.scan(&rows.columns, &mut live, &outcomes.samples, |slot, all, survey, _| {
            Some(measure(slot as usize, all, survey))
        });
    let mut merits = vec![f64::NEG_INFINITY; x.table.columns()];
    found.into_iter().for_each(|(slot, it)| merits[rows.bins[slot as usize].column as usize] = it);
    merits
}

fn in_ranges(values: &[f64], count: usize) -> Target {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f64::total_cmp);
    // A value that many rows share must be told from those on both sides of it.
    let rank = |value: f64| {
        sorted.partition_point(|&it| it < value) + sorted.partition_point(|&it| it <= value)
    };
    let labels = values.iter().map(|&value| (rank(value) * count / (2 * values.len())) as u32);
    Target::Classes { labels: labels.collect(), count }
}

fn explained_by_levels(entries: &[Entry], survey: &Survey) -> f64 {
    let (mut between, mut levels, mut amounts) = (0.0, 0.0, vec![0.0; survey.channels.len()]);
    for level in entries.chunk_by(|a, b| a.code == b.code) {
        level.iter().for_each(|entry| amounts[entry.channel as usize] += entry.tally.amount);
        let taken = level.iter().map(|it| std::mem::take(&mut amounts[it.channel as usize]));
        let weight: f64 = level.iter().map(|entry| entry.tally.weight).sum();
        between += taken.map(|amount| amount * amount).sum::<f64>() / weight;
        levels += 1.0;
    }
    let Tally { weight, rows, .. } = survey.total;
    let undivided = survey.channels.iter().map(|it| it.amount * it.amount).sum::<f64>() / weight;
    let scatter = if survey.has_classes() { weight - undivided } else { survey.scatter };
    let left = 1.0 - (between - undivided) / scatter;
    if levels < rows as f64 { 1.0 - left * (rows - 1) as f64 / (rows as f64 - levels) } else { 0.0 }
}

/// A missing cell counts as the column's mean.
fn explained_by_numbers(values: &[f32], entries: &[Entry], survey: &Survey) -> f64 {
    let present =
        || entries.iter().filter_map(|it| Some((f64::from(*values.get(it.code as usize)?), it)));
    let weight: f64 = present().map(|(_, entry)| entry.tally.weight).sum();
    let mean = present().map(|(value, it)| value * it.tally.weight).sum::<f64>() / weight;
    let (mut scatter, mut sums) = (0.0, vec![0.0; survey.channels.len()]);
    for (value, entry) in present() {
        scatter += entry.tally.weight * (value - mean).powi(2);
        sums[entry.channel as usize] += entry.tally.amount * (value - mean);
    }
    let spread =
        |channel: &Tally| if survey.has_classes() { channel.weight } else { survey.scatter };
    sums.iter().zip(&survey.channels).map(|(sum, it)| sum * sum / spread(it)).sum::<f64>() / scatter
}
