//! Random forests (Breiman, 2001). The trees' class shares, or means, are averaged.
//!
//! A tree depends on its own seed alone, and its top is the shallower tree of that seed. One forest
//! therefore serves every `trees` and `max_depth` of a grid.

mod out_of_bag;
mod settings;

use std::num::NonZeroU32;

use rand::RngExt;
use rayon::prelude::*;

pub use settings::{Forest, Importance, MaxFeatures};

use super::importances::Importances;
use super::scores::from_shares;
use super::sharing::{self, SharedFit, by_stage, distinct};
use super::{class_count, require_size};
use crate::base::{Archive, Error, Prediction, Result, Task, View, random};
use crate::device::Device;
use crate::learners::{
    BadSetting, Cell, Context, Examples, Fold, Learner, Limit, Loading, Model, Outputs, Section,
    Sink,
};
use crate::ops::trees::{Ensemble, FlatTree, Request, Slot};
use crate::solvers::tree::random::{Grown, RandomTrees, Scratch, Settings};
use crate::solvers::tree::{ByteRows, Outcomes};

/// A forest, with what its training rows say of it.
#[derive(Debug)]
pub struct ForestModel {
    trees: Trees,
    /// Accuracy or R², if any row was left out of a tree.
    out_of_bag: Option<f64>,
    importances: Importances,
    permutation: Option<Importances>,
}

/// A forest's trees, and what their sums mean.
#[derive(Debug)]
pub struct Trees {
    ensemble: Ensemble,
    /// Zero for regression, where a tree's answer `a` stands for `unit * (origin + a)`.
    classes: usize,
    origin: f64,
    unit: f64,
}

/// Trees that still refer to the coded training rows.
struct Growth {
    rows: ByteRows,
    outcomes: Outcomes,
    origin: f64,
    grown: Vec<Grown>,
}

impl Growth {
    fn new(group: &[&Forest], context: &Context, train: &Examples) -> Result<Self> {
        let settings = Settings {
            slots: group[0].max_features.among(train.x.table.columns(), train.y.task())?,
            min_leaf: group[0].min_leaf.get() as usize,
            bootstrap: group[0].bootstrap,
            depths: distinct(group.iter().map(|forest| forest.max_depth.get())),
        };
        let rows = ByteRows::new(&train.x, &train.x, Slot::MOST_CODES)?;
        let outcomes = Outcomes::new(&train.y, train.weights.as_deref());
        let trees = RandomTrees::new(&rows, &outcomes, settings);
        let count = group.iter().map(|forest| forest.trees.get()).max().unwrap_or(0);
        let grow = |scratch: &mut Scratch, index: u32| {
            context.device.stop().check()?;
            Ok(trees
                .grow(random::stream(context.seed, "forest tree", index.into()).random(), scratch))
        };
        let grown =
            (0..count).into_par_iter().map_init(Scratch::default, grow).collect::<Result<_>>()?;
        Ok(Self { origin: trees.origin, grown, rows, outcomes })
    }

    fn importances(&self, columns: usize) -> Importances {
        let gains = self.grown.iter().flat_map(|grown| grown.gains.iter().copied());
        Importances::of_slots(gains, &self.rows.coding, columns)
    }

    /// The trees, and the rows that each was grown on.
    fn finish(self) -> (Trees, Vec<Vec<u64>>) {
        let (trees, bags) = self.grown.into_iter().map(|grown| (grown.tree, grown.bag)).unzip();
        let Outcomes { classes, unit, .. } = self.outcomes;
        let ensemble = Ensemble::new(self.rows.coding, trees, classes.max(1));
        (Trees { ensemble, classes, origin: self.origin, unit }, bags)
    }
}

impl Trees {
    /// The answers of each number of trees in `stages`, when they are cut off at `depth`.
    fn predict(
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
    fn answers(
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

impl Learner for Forest {
    const NAME: &'static str = "forest";
    const TASKS: &'static [Task] = &[Task::Classification, Task::Regression];
    type Model = ForestModel;

    fn depends_on_units(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<(), BadSetting> {
        require_size("trees", self.trees)
    }

    fn idle_setting(&self) -> Option<BadSetting> {
        (self.importance == Importance::Permutation && !self.bootstrap).then(|| BadSetting {
            key: "importance",
            message: "permutation needs the rows that bootstrap = true leaves out".into(),
        })
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<ForestModel> {
        let (growth, columns) = (Growth::new(&[self], context, train)?, train.x.table.columns());
        let importances = growth.importances(columns);
        let permutation = (self.importance == Importance::Permutation && self.bootstrap)
            .then(|| out_of_bag::permutation_importances(&growth, columns, context))
            .transpose()?;
        let (trees, bags) = growth.finish();
        // A row's own group would be in the bag, and flatter the score.
        let out_of_bag = train.groups.is_none().then(|| out_of_bag::score(&trees, &bags, train));
        Ok(ForestModel { trees, out_of_bag: out_of_bag.flatten(), importances, permutation })
    }

    fn load(&self, archive: &mut Archive, Loading { schema, .. }: &Loading) -> Result<ForestModel> {
        let classes = class_count(schema);
        let ensemble = Ensemble::load(archive, schema.columns.len(), classes.max(1))?;
        if ensemble.trees().len() != self.trees.get() as usize {
            return Err(Error::input("it has another number of trees than its settings say"));
        }
        let target = archive.take("target_units", |units: &[f64]| units.len() == 2)?;
        let has_permutation = archive.has("permutation_importances");
        let mut importances = |name| Importances::load(archive, name, schema);
        Ok(ForestModel {
            trees: Trees { ensemble, classes, origin: target[0], unit: target[1] },
            importances: importances("importances")?,
            permutation: has_permutation
                .then(|| importances("permutation_importances"))
                .transpose()?,
            out_of_bag: archive.take("out_of_bag", |score: &[f64]| score.len() <= 1)?.pop(),
        })
    }

    fn share_key(&self) -> Option<String> {
        let (trees, importance) = (NonZeroU32::MIN, Importance::Impurity);
        Some(format!("{:?}", Self { trees, importance, max_depth: Limit(None), ..*self }))
    }

    fn sweep(group: &[&Self], folds: &[Fold], outputs: Outputs, sink: Sink<'_>) {
        // A large forest keeps all cores busy by itself, and several at once would fill the memory.
        const MOST_ROWS_TIMES_TREES: usize = 1 << 25;
        let trees = group.iter().map(|forest| forest.trees.get() as usize).max().unwrap_or(1);
        let rows = folds.iter().map(|fold| fold.train.x.len()).max().unwrap_or(1);
        let together = (MOST_ROWS_TIMES_TREES / (rows * trees)).max(1);
        for (folds, first) in folds.chunks(together).zip((0..).step_by(together)) {
            sharing::sweep(group, folds, outputs, &|fold, candidate, it| {
                sink(first + fold, candidate, it)
            });
        }
    }
}

impl SharedFit for Forest {
    type Shared = (Trees, Importances);

    fn fit_group(group: &[&Self], context: &Context, train: &Examples) -> Result<Self::Shared> {
        let growth = Growth::new(group, context, train)?;
        let importances = growth.importances(train.x.table.columns());
        Ok((growth.finish().0, importances))
    }

    fn importances((_, importances): &Self::Shared, _: usize, _: usize) -> Option<Importances> {
        Some(importances.clone())
    }

    fn predict_group(
        (trees, _): &Self::Shared,
        group: &[&Self],
        device: &Device,
        x: &View,
        outputs: Outputs,
    ) -> Result<Vec<Prediction>> {
        let mut answered = Vec::new();
        for depth in distinct(group.iter().map(|forest| forest.max_depth.get())) {
            let (places, sizes): (Vec<usize>, Vec<usize>) = (group.iter().enumerate())
                .filter(|(_, forest)| forest.max_depth.get() == depth)
                .map(|(place, forest)| (place, forest.trees.get() as usize))
                .unzip();
            let predict =
                |stages: &[usize]| trees.predict(Request { stages, depth }, device, x, outputs);
            answered.extend(places.into_iter().zip(by_stage(&sizes, predict)?));
        }
        answered.sort_by_key(|&(place, _)| place);
        Ok(answered.into_iter().map(|(_, prediction)| prediction).collect())
    }
}

impl Model for ForestModel {
    fn predict(&self, device: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        let whole = Request { stages: &[self.trees.ensemble.trees().len()], depth: u32::MAX };
        Ok(self.trees.predict(whole, device, x, outputs)?.remove(0))
    }

    fn save(&self, archive: &mut Archive) {
        self.trees.ensemble.save(archive);
        archive.put("target_units", vec![self.trees.origin, self.trees.unit]);
        archive.put("out_of_bag", Vec::from_iter(self.out_of_bag));
        self.importances.save(archive, "importances");
        if let Some(permutation) = &self.permutation {
            permutation.save(archive, "permutation_importances");
        }
    }

    fn explain(&self, Loading { schema, .. }: &Loading) -> Vec<Section> {
        let trees = self.trees.ensemble.trees();
        let leaves = trees.iter().map(FlatTree::leaves).sum::<usize>() as f64 / trees.len() as f64;
        let depth = trees.iter().map(FlatTree::depth).max().unwrap_or(0) as usize;
        let (score, rise) = match self.trees.classes {
            0 => ("out-of-bag r2", "rise in squared error"),
            _ => ("out-of-bag accuracy", "rise in error rate"),
        };
        let size: [(_, Cell); _] = [
            ("trees", trees.len().into()),
            ("mean leaves", leaves.into()),
            ("greatest depth", depth.into()),
        ];
        let facts = size.into_iter().chain(self.out_of_bag.map(|it| (score, it.into())));
        let permutation = (self.permutation.as_ref())
            .and_then(|it| Section::importances("Permutation importances", rise, schema, &it.0));
        [Some(Section::facts("Forest", facts)), self.importances.section(schema), permutation]
            .into_iter()
            .flatten()
            .collect()
    }
}
