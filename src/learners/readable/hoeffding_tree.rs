//! A decision tree for streams: one pass, in the rows' order and in bounded memory.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::{Archive, Prediction, Result, Task, View};
use crate::data::{ColumnKind, Schema};
use crate::device::Device;
use crate::learners::scores::from_shares;
use crate::learners::trees::tree::{diagram, load_trees};
use crate::learners::values::{require, require_amount};
use crate::learners::{
    BadSetting, Context, Cost, Examples, Learner, Loading, Model, Outputs, Section, Size, Updated,
    Updating,
};
use crate::solvers::tree::stream::{Hoeffding, StreamTree};

/// A Hoeffding tree: it sees each row once, and splits a leaf when enough rows agree on the test.
/// `train` streams a file of any length through it, and `update` continues it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HoeffdingTree {
    /// The chance of a wrong choice of column that a split may have. More splits sooner.
    pub delta: f64,
    /// How many rows a leaf takes between tries to split it.
    pub grace: NonZeroU32,
    /// Once the gains are known to within this many bits, the best column is taken however near the
    /// second is.
    pub tie: f64,
}

impl Default for HoeffdingTree {
    fn default() -> Self {
        Self { delta: 1e-7, grace: const { NonZeroU32::new(200).unwrap() }, tie: 0.05 }
    }
}

/// The tree so far.
#[derive(Debug)]
pub struct HoeffdingTreeModel {
    tree: StreamTree,
    classes: usize,
}

impl HoeffdingTree {
    fn empty(&self, schema: &Schema) -> StreamTree {
        let settings =
            Hoeffding { delta: self.delta, grace: self.grace.get().into(), tie: self.tie };
        StreamTree::new(
            settings,
            schema.columns.iter().map(|it| matches!(it.kind, ColumnKind::Nominal(_))),
        )
    }
}

impl Learner for HoeffdingTree {
    const NAME: &'static str = "hoeffding_tree";
    const TASKS: &'static [Task] = &[Task::Classification];
    type Model = HoeffdingTreeModel;

    fn depends_on_units(&self) -> bool {
        false
    }

    fn updating(&self) -> Option<Updating> {
        Some(Updating::Streaming)
    }

    fn validate(&self) -> Result<(), BadSetting> {
        require("delta", self.delta, "between 0 and 1", self.delta > 0.0 && self.delta < 1.0)?;
        require_amount("tie", self.tie)
    }

    fn cost(&self, size: Size) -> Cost {
        Cost {
            kept: (size.all_cells() * size.outputs / 50.0).min(1.3e8),
            ..Cost::new(size.all_cells() * (5e-9 + 3e-9 * size.outputs), 0.0)
        }
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<HoeffdingTreeModel> {
        let mut model = HoeffdingTreeModel { tree: self.empty(&train.schema), classes: 0 };
        model.update(context, train).map(|_| model)
    }

    fn load(
        &self,
        archive: &mut Archive,
        Loading { schema, .. }: &Loading,
    ) -> Result<HoeffdingTreeModel> {
        let (tree, classes) = (load_trees(archive, schema)?.swap_remove(0), schema.classes());
        Ok(HoeffdingTreeModel { tree: self.empty(schema).load(tree, archive, classes)?, classes })
    }
}

impl Model for HoeffdingTreeModel {
    fn predict(&self, _: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        Ok(from_shares(x.len(), self.classes, outputs, |row, shares| {
            self.tree.shares(x.row(row), shares)
        }))
    }

    fn save(&self, archive: &mut Archive) {
        self.tree.save(archive);
    }

    fn explain(&self, Loading { schema, .. }: &Loading) -> Vec<Section> {
        let (tree, _) = self.tree.finished();
        let [size, diagram] = diagram::sections(&tree, diagram::of(&tree, schema, &[]));
        let refined =
            [("that refine their answer by naive Bayes", self.tree.bayesian_leaves().into())];
        vec![size, Section::facts("Leaves", refined), diagram]
    }

    fn update(&mut self, context: &Context, more: &Examples) -> Result<Updated> {
        self.classes = more.y.classes();
        for row in 0..more.x.len() {
            if row.is_multiple_of(1024) {
                context.device.stop().check()?;
            }
            self.tree.add(more.x.row(row), more.y.get(row) as u32, more.weight(row));
        }
        Ok(Updated { encoding: more.x.encoding.clone(), counts: Vec::new() })
    }
}
