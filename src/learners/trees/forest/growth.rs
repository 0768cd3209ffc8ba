//! The trees of a forest or of bagging: growing them, and what their sums mean.

use rand::RngExt;
use rayon::prelude::*;

use crate::base::{Archive, Error, Prediction, Result, View, random};
use crate::data::Schema;
use crate::device::Device;
use crate::learners::scores::from_shares;
use crate::learners::trees::importances::Importances;
use crate::learners::{Context, Cost, Examples, Outputs, Size};
use crate::ops::trees::{Ensemble, Request, Slot};
use crate::solvers::tree::random::{Grown, RandomTrees, Scratch, Settings};
use crate::solvers::tree::{ByteRows, Outcomes};

/// A forest's trees, and what their sums mean.
#[derive(Debug)]
pub struct Trees {
    pub(super) ensemble: Ensemble,
    /// Zero for regression, where a tree's answer `a` stands for `unit * (origin + a)`.
    pub(super) classes: usize,
    origin: f64,
    unit: f64,
}

/// Trees that still refer to the coded training rows.
pub struct Growth {
    pub(super) rows: ByteRows,
    pub(super) outcomes: Outcomes,
    pub(super) origin: f64,
    pub(super) grown: Vec<Grown>,
}

impl Growth {
    /// What it takes to grow `count` trees that search so many `slots` in each node.
    pub fn cost(size: Size, count: u32, slots: f64, max_depth: u32, min_leaf: u32) -> Cost {
        // A tree of numbers parts all of its rows, and one of classes only those near a boundary.
        let parted = if size.outputs > 1.0 { (0.02 * size.outputs).min(0.6) } else { 0.6 };
        let leaves = size.rows / f64::from(min_leaf) * parted;
        let kept = 24.0 * leaves.min(f64::from(max_depth).exp2()) + size.rows / 8.0;
        let seconds = 1e-9 * size.rows * size.depth(max_depth) * (4.0 + slots);
        Cost { kept, ..Cost::new(seconds, size.rows * (size.cells + 80.0)) }.times(count.into())
    }

    /// Grows `count` trees, each on the `columns` that are given for its number, or else on all.
    pub fn new(
        settings: Settings,
        count: u32,
        columns: impl Fn(usize) -> Option<Vec<u32>> + Sync,
        context: &Context,
        train: &Examples,
    ) -> Result<Self> {
        let rows = ByteRows::new(&train.x, &train.x, Slot::MOST_CODES)?;
        let outcomes = Outcomes::new(&train.y, train.weights.as_deref());
        let trees = RandomTrees::new(&rows, &outcomes, settings);
        let grow = |scratch: &mut Scratch, index: u32| {
            context.device.stop().check()?;
            let seed = random::stream(context.seed, "forest tree", index.into()).random();
            Ok(trees.grow(seed, columns(index as usize).as_deref(), scratch))
        };
        let grown =
            (0..count).into_par_iter().map_init(Scratch::default, grow).collect::<Result<_>>()?;
        Ok(Self { origin: trees.origin, grown, rows, outcomes })
    }

    pub fn importances(&self, columns: usize) -> Importances {
        let gains = self.grown.iter().flat_map(|grown| grown.gains.iter().copied());
        Importances::of_slots(gains, &self.rows.coding, columns)
    }

    /// The trees, and the rows that each was grown on.
    pub fn finish(self) -> (Trees, Vec<Vec<u64>>) {
        let (trees, bags) = self.grown.into_iter().map(|grown| (grown.tree, grown.bag)).unzip();
        let Outcomes { classes, unit, .. } = self.outcomes;
        let ensemble = Ensemble::new(self.rows.coding, trees, classes.max(1));
        (Trees { ensemble, classes, origin: self.origin, unit }, bags)
    }
}

impl Trees {
    /// The `count` trees that [`Trees::save`] stored.
    pub fn load(archive: &mut Archive, schema: &Schema, count: usize) -> Result<Self> {
        let classes = schema.classes();
        let ensemble = Ensemble::load(archive, schema.columns.len(), classes.max(1))?;
        if ensemble.trees().len() != count {
            return Err(Error::input("it has another number of trees than its settings say"));
        }
        let target = archive.take("target_units", |units: &[f64]| units.len() == 2)?;
        Ok(Self { ensemble, classes, origin: target[0], unit: target[1] })
    }

    pub fn save(&self, archive: &mut Archive) {
        self.ensemble.save(archive);
        archive.put("target_units", vec![self.origin, self.unit]);
    }

    pub fn count(&self) -> usize {
        self.ensemble.trees().len()
    }

    /// The answers of each number of trees that the `request` names, cut off at its depth.
    pub fn predict(
        &self,
        request: Request,
        device: &Device,
        x: &View,
        outputs: Outputs,
    ) -> Result<Vec<Prediction>> {
        let sums = self.ensemble.staged_sums(device, x, request)?;
        let answers = |(sums, &trees): (&Vec<f32>, &usize)| self.answers(sums, |_| trees, outputs);
        Ok(sums.iter().zip(request.stages).map(answers).collect())
    }

    /// What the sums mean, given how many trees each row's are over.
    pub(super) fn answers(
        &self,
        sums: &[f32],
        trees: impl Fn(usize) -> usize,
        outputs: Outputs,
    ) -> Prediction {
        let Self { classes, origin, unit, .. } = *self;
        if classes == 0 {
            let value =
                |(row, &sum): (usize, &f32)| unit * (origin + f64::from(sum) / trees(row) as f64);
            return Prediction::Values(sums.iter().enumerate().map(value).collect());
        }
        from_shares(sums.len() / classes, classes, outputs, |row, shares| {
            shares
                .iter_mut()
                .zip(&sums[row * classes..])
                .for_each(|(share, &sum)| *share = sum.into());
        })
    }
}
