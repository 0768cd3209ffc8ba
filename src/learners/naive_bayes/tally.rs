//! The weighted sums that naive Bayes learns from its rows.

use rayon::prelude::*;

use super::Numeric;
use super::density::{Grid, Normal};
use crate::base::{Archive, Encoding, Indicators, Result, Target, View};
use crate::data::moments::{Moments, column_moments};
use crate::learners::{Examples, Loading};

#[derive(Debug)]
pub struct Tally {
    pub classes: Vec<ClassTally>,
    /// Per column, over all classes.
    pub pooled: Vec<Moments>,
}

#[derive(Debug, Default)]
pub struct ClassTally {
    pub weight: f64,
    /// Per column, in stored units.
    pub moments: Vec<Moments>,
    /// The weight of each indicator of each nominal column in turn.
    pub levels: Vec<f64>,
    /// For kernel densities: the weight at each point of each column's grid in turn.
    pub masses: Vec<f64>,
}

/// The rows of one class.
struct Members {
    x: View,
    weights: Option<Vec<f64>>,
}

impl Tally {
    /// The tally of `train`, added to any `earlier` one, whose encoding that of `train` extends.
    pub fn of(train: &Examples, numeric: Numeric, earlier: Option<(&Self, &Encoding)>) -> Self {
        let Target::Classes { labels, count } = &train.y else {
            unreachable!("the task has been checked")
        };
        let mut indices = vec![Vec::new(); *count];
        labels.iter().enumerate().for_each(|(index, &label)| indices[label as usize].push(index));
        let members = |indices: &Vec<usize>| Members {
            x: train.x.select(indices.iter().copied()),
            weights: train.weights.as_ref().map(|all| indices.iter().map(|&it| all[it]).collect()),
        };
        let members: Vec<Members> = indices.iter().map(members).collect();
        let mut classes: Vec<ClassTally> = members.par_iter().map(Members::tally).collect();
        if let Some((earlier, encoding)) = earlier {
            for (own, old) in classes.iter_mut().zip(&earlier.classes) {
                own.absorb(&train.x.encoding, old, encoding);
            }
        }
        let mut tally = Self::new(classes);
        if numeric == Numeric::Kernel {
            let bin = |(class, members): (usize, &Members)| {
                let grids = tally.grids(class, &train.x.encoding);
                let mut masses = members.masses(&grids);
                if let Some((old, encoding)) = earlier.filter(|it| class < it.0.classes.len()) {
                    old.move_masses(class, encoding, &grids, &mut masses);
                }
                masses.concat()
            };
            let masses: Vec<_> = members.par_iter().enumerate().map(bin).collect();
            tally.classes.iter_mut().zip(masses).for_each(|(class, masses)| class.masses = masses);
        }
        tally
    }

    /// Shares the weight at each point of a class's grids out among the points of other `grids`.
    fn move_masses(&self, class: usize, encoding: &Encoding, grids: &[Grid], to: &mut [Vec<f64>]) {
        let (own, mut masses) = (&self.classes[class], self.classes[class].masses.iter());
        for (column, old) in self.grids(class, encoding).into_iter().enumerate() {
            let (grid, seen) = (grids[column], own.moments[column]);
            for (point, &mass) in masses.by_ref().take(old.points()).enumerate() {
                grid.add(old.value(point), mass, &mut to[column]);
            }
            if old.points() == 0 {
                grid.add(seen.mean, seen.weight, &mut to[column]);
            }
        }
    }

    fn new(classes: Vec<ClassTally>) -> Self {
        let pool = |column: usize| {
            classes.iter().fold(Moments::default(), |all, class| all.merge(class.moments[column]))
        };
        Self { pooled: (0..classes[0].moments.len()).map(pool).collect(), classes }
    }

    /// Whether a column is numeric and has more than one value.
    pub fn varies(&self, column: usize, encoding: &Encoding) -> bool {
        encoding.scale[column] != 0.0 && self.pooled[column].deviation().is_normal()
    }

    /// The distribution of a column that varies. A class with no value there takes the pooled one.
    pub fn normal(&self, class: usize, column: usize) -> Normal {
        // A floor that follows the column keeps the model the same in any units.
        const LEAST_DEVIATION: f64 = 0.1;
        let (own, pooled) = (&self.classes[class].moments[column], &self.pooled[column]);
        let seen = if own.weight > 0.0 { own } else { pooled };
        Normal::new(seen.mean, seen.deviation().max(LEAST_DEVIATION * pooled.deviation()))
    }

    /// Each column's grid for a kernel density, which is empty where there is nothing to estimate.
    pub fn grids(&self, class: usize, encoding: &Encoding) -> Vec<Grid> {
        const POINTS_IN_ALL: usize = 1 << 22;
        let most_points =
            (POINTS_IN_ALL / (self.classes.len() * self.pooled.len()).max(1)).clamp(16, 1024);
        let grid = |(column, seen): (usize, &Moments)| {
            if self.varies(column, encoding) && seen.weight > 0.0 {
                Grid::new(seen, self.normal(class, column), most_points)
            } else {
                Grid::default()
            }
        };
        self.classes[class].moments.iter().enumerate().map(grid).collect()
    }

    pub fn save(&self, archive: &mut Archive) {
        let classes = || self.classes.iter();
        let moments = classes().flat_map(|class| &class.moments);
        archive.put("weights", classes().map(|class| class.weight).collect());
        archive.put(
            "moments",
            moments.flat_map(|it| [it.weight, it.mean, it.scatter, it.min, it.max]).collect(),
        );
        archive.put("levels", classes().flat_map(|class| class.levels.clone()).collect());
        archive.put("masses", classes().flat_map(|class| class.masses.clone()).collect());
    }

    pub fn load(archive: &mut Archive, loading: &Loading, numeric: Numeric) -> Result<Self> {
        let count = loading.schema.classes();
        let encoding = &loading.encoding;
        let (columns, indicators) =
            (encoding.fill.len(), encoding.nominal.iter().map(|it| it.count).sum::<usize>());
        let are_weights = |values: &[f64], len: usize| {
            values.len() == len && values.iter().all(|it| (0.0..f64::INFINITY).contains(it))
        };
        let weights = archive
            .take("weights", |it| are_weights(it, count) && it.iter().any(|&it| it > 0.0))?;
        let levels = archive.take("levels", |it| are_weights(it, count * indicators))?;
        let is_sound = |&[weight, mean, scatter, min, max]: &[f64; 5]| {
            are_weights(&[weight, scatter, max - min], 3) && mean.is_finite()
        };
        let moments = archive.take("moments", |it: &[f64]| {
            it.len() == 5 * count * columns && it.as_chunks().0.iter().all(is_sound)
        })?;
        let as_moments = |&[weight, mean, scatter, min, max]: &[f64; 5]| Moments {
            weight,
            mean,
            scatter,
            min,
            max,
            has_middle: false,
        };
        let class = |(class, &weight): (usize, &f64)| ClassTally {
            weight,
            moments: moments.as_chunks().0[class * columns..][..columns]
                .iter()
                .map(as_moments)
                .collect(),
            levels: levels[class * indicators..][..indicators].to_vec(),
            masses: Vec::new(),
        };
        let mut tally = Self::new(weights.iter().enumerate().map(class).collect());

        let points = |class| match numeric {
            Numeric::Kernel => tally.grids(class, encoding).iter().map(Grid::points).sum(),
            _ => 0,
        };
        let points: Vec<usize> = (0..count).map(points).collect();
        let mut masses =
            archive.take("masses", |it| are_weights(it, points.iter().sum()))?.into_iter();
        for (class, points) in tally.classes.iter_mut().zip(points) {
            class.masses = masses.by_ref().take(points).collect();
        }
        Ok(tally)
    }
}

impl ClassTally {
    fn absorb(&mut self, encoding: &Encoding, old: &Self, old_encoding: &Encoding) {
        self.weight += old.weight;
        self.moments.iter_mut().zip(&old.moments).for_each(|(own, old)| *own = old.merge(*own));
        let (mut first, mut old_levels) = (0, old.levels.iter());
        let mut old_columns = old_encoding.nominal.iter().peekable();
        for Indicators { column, count, .. } in &encoding.nominal {
            let known = old_columns.next_if(|it| it.column == *column).map_or(0, |it| it.count);
            let own = self.levels[first..first + known].iter_mut();
            own.zip(old_levels.by_ref()).for_each(|(own, old)| *own += old);
            first += count;
        }
    }
}

impl Members {
    fn weight(&self, index: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[index])
    }

    fn tally(&self) -> ClassTally {
        let moments = column_moments(&self.x.table, &self.x.rows, self.weights.as_deref());
        let weight = (0..self.x.len()).map(|index| self.weight(index)).sum();
        ClassTally { weight, levels: self.levels(&moments), moments, masses: Vec::new() }
    }

    fn levels(&self, moments: &[Moments]) -> Vec<f64> {
        let nominal = &self.x.encoding.nominal;
        if nominal.is_empty() {
            return Vec::new();
        }
        let (mut places, mut len) = (vec![None; moments.len()], 0);
        for indicators in nominal {
            places[indicators.column] = Some((len, indicators));
            len += indicators.count;
        }
        let mut levels = vec![0.0; len];
        self.each_cell(moments, |column, cell, weight| {
            if let Some((first, indicators)) = places[column]
                && indicators.of(cell) != Indicators::NONE
            {
                levels[first + indicators.of(cell) as usize] += weight;
            }
        });
        levels
    }

    fn masses(&self, grids: &[Grid]) -> Vec<Vec<f64>> {
        let moments = &column_moments(&self.x.table, &self.x.rows, self.weights.as_deref());
        let mut masses: Vec<Vec<f64>> = grids.iter().map(|grid| vec![0.0; grid.points()]).collect();
        self.each_cell(moments, |column, cell, weight| {
            grids[column].add(cell.into(), weight, &mut masses[column]);
        });
        masses
    }

    /// Visits the cells that are present as (column, cell, weight). A column's zeros, which sparse
    /// rows leave out, come last and all at once.
    fn each_cell(&self, moments: &[Moments], mut visit: impl FnMut(usize, f32, f64)) {
        let mut zeros: Vec<f64> = moments.iter().map(|column| column.weight).collect();
        for index in 0..self.x.len() {
            let entries = self.x.row(index).entries();
            for (column, cell) in entries.filter(|&(_, cell)| cell != 0.0 && !cell.is_nan()) {
                visit(column as usize, cell, self.weight(index));
                zeros[column as usize] -= self.weight(index);
            }
        }
        for (column, (weight, seen)) in zeros.into_iter().zip(moments).enumerate() {
            // Less than this is the rounding of the subtraction.
            if weight > 1e-9 * seen.weight {
                visit(column, 0.0, weight);
            }
        }
    }
}
