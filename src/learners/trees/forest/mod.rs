//! Random forests (Breiman, 2001). The trees' class shares, or means, are averaged.
//!
//! A tree depends on its own seed alone, and its top is the shallower tree of that seed. One forest
//! therefore serves every `trees` and `max_depth` of a grid.

mod growth;
mod out_of_bag;
mod settings;

use std::num::NonZeroU32;

pub use growth::{Growth, Trees};
pub use settings::{Forest, Importance, MaxFeatures};

use super::importances::Importances;
use super::require_size;
use crate::base::{Archive, Prediction, Result, Task, View};
use crate::device::Device;
use crate::learners::sharing::{self, SharedFit, by_stage, distinct};
use crate::learners::{
    BadSetting, Cell, Context, Cost, Examples, Fold, Learner, Limit, Loading, Model, Outputs,
    Section, Sink, Size,
};
use crate::ops::trees::{FlatTree, Request};
use crate::solvers::tree::random::Settings;

/// A forest, with what its training rows say of it.
#[derive(Debug)]
pub struct ForestModel {
    trees: Trees,
    /// Accuracy or R², if any row was left out of a tree.
    out_of_bag: Option<f64>,
    importances: Importances,
    permutation: Option<Importances>,
}

impl Forest {
    /// The trees of the largest of `group`, with answers at each one's depth.
    fn grow(group: &[&Self], context: &Context, train: &Examples) -> Result<Growth> {
        let settings = Settings {
            slots: group[0].max_features.among(train.x.table.columns(), train.y.task())?,
            min_leaf: group[0].min_leaf.get() as usize,
            draws: group[0].bootstrap.then_some(train.x.len()),
            depths: distinct(group.iter().map(|forest| forest.max_depth.get())),
        };
        let count = group.iter().map(|forest| forest.trees.get()).max().unwrap_or(0);
        Growth::new(settings, count, |_| None, context, train)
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

    fn cost(&self, size: Size) -> Cost {
        let task = if size.outputs > 1.0 { Task::Classification } else { Task::Regression };
        let slots =
            self.max_features.among(size.cells as usize, task).map_or(size.cells, |it| it as f64);
        Growth::cost(size, self.trees.get(), slots, self.max_depth.get(), self.min_leaf.get())
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<ForestModel> {
        let (growth, columns) = (Self::grow(&[self], context, train)?, train.x.table.columns());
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
        let trees = Trees::load(archive, schema, self.trees.get() as usize)?;
        let has_permutation = archive.has("permutation_importances");
        let mut importances = |name| Importances::load(archive, name, schema);
        Ok(ForestModel {
            trees,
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
        let trees = group.iter().map(|forest| forest.trees.get() as usize).max().unwrap_or(1);
        sharing::sweep_large(group, trees, folds, outputs, sink);
    }
}

impl SharedFit for Forest {
    type Shared = (Trees, Importances);

    fn fit_group(group: &[&Self], context: &Context, train: &Examples) -> Result<Self::Shared> {
        let growth = Self::grow(group, context, train)?;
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
        let whole = Request { stages: &[self.trees.count()], depth: u32::MAX };
        Ok(self.trees.predict(whole, device, x, outputs)?.remove(0))
    }

    fn save(&self, archive: &mut Archive) {
        self.trees.save(archive);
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
