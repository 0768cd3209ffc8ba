//! Chooses the columns to keep, from training rows alone.

use std::collections::HashMap;

use rayon::prelude::*;

use super::{Cutoff, Preparation, Recipe, SelectBy};
use crate::base::{Result, Task, random};
use crate::data::Scale;
use crate::learners::{Context, Examples, HeldOut, Limit, Projection};
use crate::metrics::Metric;
use crate::solvers::search::{self, Dimension, Point};
use crate::solvers::tree::relevance::{correlations, information_gains};

/// The genetic search judges a set of columns by this many folds of at most about so many rows.
const FOLDS: usize = 3;
const MOST_ROWS: usize = 3000;

impl Recipe {
    /// `None` if all columns stay.
    pub(super) fn choose_columns(
        &self,
        context: &Context,
        train: &Examples,
    ) -> Result<Option<Projection>> {
        let (count, columns) = (self.preparation.select.get() as usize, train.x.table.columns());
        if count >= columns {
            return Ok(None);
        }
        let measure = match self.preparation.select_by {
            SelectBy::Correlation => correlations,
            SelectBy::InformationGain | SelectBy::Genetic => information_gains,
        };
        let x = train.clone().encoded(Scale::None).x;
        let merits = measure(&x, &train.y, train.weights.as_deref());
        let mut ranking: Vec<u32> = (0..columns as u32).collect();
        ranking.sort_by(|&a, &b| merits[b as usize].total_cmp(&merits[a as usize]));
        let chosen = match self.preparation.select_by {
            SelectBy::Genetic => self.evolve(context, train, &ranking, count)?,
            _ => columns_at(&(0..count).collect(), &ranking),
        };
        Ok(Some(Projection::new(&train.schema, chosen)))
    }

    /// The top of the `ranking` competes too, so the search cannot end below it.
    fn evolve(
        &self,
        context: &Context,
        train: &Examples,
        ranking: &[u32],
        count: usize,
    ) -> Result<Vec<u32>> {
        let random = &mut random::stream(context.seed, "column search", 0);
        let share = MOST_ROWS as f64 / train.x.len() as f64;
        let sample = match share < 1.0 && train.population().most_folds() > 4 * FOLDS {
            true => train.select(train.population().holdout(share, random)?.test(0)),
            false => train.clone(),
        };
        let held_out = HeldOut::new(context, &sample, FOLDS).map_err(|it| it.at("`select_by`"))?;
        let (select, threshold) = (Limit(None), Cutoff::None);
        let preparation = Preparation { select, threshold, ..self.preparation.clone() };
        let plain = Self { preparation, ..self.clone() };
        let metric = if sample.y.task() == Task::Regression { Metric::Rmse } else { Metric::Brier };
        let merit = |columns: &Vec<u32>| {
            let rows = Projection::new(&sample.schema, columns.clone()).examples(&sample);
            let prediction = held_out.of(&plain, &rows)?;
            Ok(rows.truth().score(&[metric], &prediction, 0..rows.x.len())[0].map(|loss| -loss))
        };

        let top: Point = (0..count).collect();
        let mut best = (columns_at(&top, ranking), merit(&columns_at(&top, ranking))?);
        let mut known = HashMap::from([best.clone()]);
        // The search could never cover many more columns than this.
        let pool = &ranking[..ranking.len().min(64.max(4 * count))];
        let space = vec![Dimension { choices: pool.len(), is_ordered: false }; count];
        search::genetic(&space, (40 * count).clamp(120, 400), random, |points| {
            let sets: Vec<Vec<u32>> = points.iter().map(|it| columns_at(it, pool)).collect();
            let of_set = |set| known.get(set).map_or_else(|| merit(set), |&merit| Ok(merit));
            let merits: Vec<Option<f64>> = sets.par_iter().map(of_set).collect::<Result<_>>()?;
            for (set, &merit) in sets.into_iter().zip(&merits) {
                if merit > best.1 {
                    best = (set.clone(), merit);
                }
                known.insert(set, merit);
            }
            Ok(merits)
        })?;
        Ok(best.0)
    }
}

/// The ascending columns at these places of `ranking`. A repeat stands for the best that is left.
fn columns_at(places: &Point, ranking: &[u32]) -> Vec<u32> {
    let mut is_taken = vec![false; ranking.len()];
    let all = places.iter().copied().chain(0..ranking.len());
    let fresh = all.filter(|&place| !std::mem::replace(&mut is_taken[place], true));
    let mut columns: Vec<u32> = fresh.take(places.len()).map(|place| ranking[place]).collect();
    columns.sort_unstable();
    columns
}
