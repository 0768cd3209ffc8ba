//! Model tables inside other models: each is a recipe of its own, with its own preparation.

use std::sync::Arc;

use toml::{Table, Value};

use super::keys::Fault;
use super::{Cutoff, Preparation, Recipe, Resample, SelectBy};
use crate::base::{Archive, Result, Task};
use crate::data::Scale;
use crate::learners::{
    AnyLearner, Blueprint, Context, Cost, Examples, Fold, Learner, Loading, Member, Model, Outputs,
    Sink, Size,
};

/// Resolves each of the learner's members. Those whose `scale` is `auto` take the learner's.
pub(super) fn resolve_all<L: Learner>(learner: &mut L, scale: Scale) -> Result<(), Fault> {
    let mut defaults = L::default();
    let defaults = defaults.members();
    for (key, position, member) in learner.members() {
        let default = defaults.iter().find(|it| (it.0, it.1) == (key, None)).map(|it| it.2.table());
        resolve(member, default, scale).map_err(|fault| {
            let Fault { path, message } = position.into_iter().fold(fault, Fault::under);
            Fault { path, message: format!("`{key}`: {message}") }.under(key)
        })?;
    }
    Ok(())
}

/// A table that names no learner changes the `default` one.
fn resolve(member: &mut Member, default: Option<&Table>, scale: Scale) -> Result<(), Fault> {
    let mut table =
        default.filter(|_| !member.table().contains_key("learner")).cloned().unwrap_or_default();
    table.extend(member.table().clone());
    if let Some(key) = ["grid", "tune"].into_iter().find(|&key| table.contains_key(key)) {
        let message = "it belongs to the outer model, where a dotted key such as \"base.max_depth\" reaches inside";
        return Err(Fault::of(key, message));
    }
    let mut resolved: Table =
        ["name", "learner"].into_iter().filter_map(|key| table.remove_entry(key)).collect();
    let Some(Value::String(learner)) = resolved.get("learner") else {
        return Err(Fault::new("a nested model needs the name of its `learner`").under("learner"));
    };
    if table.get("scale").is_none_or(|own| own.as_str() == Some("auto")) {
        table.insert("scale".into(), Value::try_from(scale).expect("a scale is a word"));
    }
    let recipe = Recipe::new(learner, table)?;
    resolved.extend(recipe.settings());
    member.resolve(resolved, Arc::new(recipe));
    Ok(())
}

impl Blueprint for Recipe {
    fn learner(&self) -> &dyn AnyLearner {
        &*self.learner
    }

    fn only_scales(&self) -> bool {
        self.preparation == Preparation { scale: self.preparation.scale, ..Preparation::default() }
    }

    fn holds_rows_out(&self) -> bool {
        let Preparation { select_by, threshold, .. } = self.preparation;
        self.learner.holds_rows_out()
            || select_by == SelectBy::Genetic
            || matches!(threshold, Cutoff::BestFor(_))
    }

    fn has_threshold(&self) -> bool {
        self.preparation.threshold != Cutoff::None
    }

    fn tasks(&self) -> &'static [Task] {
        match (self.preparation.key_for_classes(), self.learner.tasks()) {
            (Some(_), [_, _]) => &[Task::Classification],
            (_, tasks) => tasks,
        }
    }

    fn cost(&self, mut size: Size) -> Cost {
        let Preparation { resample, select, select_by, threshold, .. } = self.preparation;
        let mut preparing = Cost::new(1e-9 * size.all_cells(), 0.0);
        if let Some(count) = select.0.map(|it| f64::from(it.get())).filter(|&it| it < size.features)
        {
            preparing = Cost::new(3e-8 * size.all_cells(), size.all_cells());
            size = Size { cells: size.cells.min(count), features: count, ..size };
            preparing.kept = 4.0 * size.all_cells();
            if select_by == SelectBy::Genetic {
                let sample = Size { rows: size.rows.min(3000.0), ..size };
                preparing.seconds += 500.0 * self.learner.cost(sample).seconds;
            }
        }
        // How far a class falls short is not known yet.
        size = size.scaled(if matches!(resample, Resample::Over | Resample::Smote) {
            1.8
        } else {
            1.0
        });
        preparing.kept +=
            12.0 * size.rows + f64::from(resample == Resample::Smote) * 4.0 * size.all_cells();
        let once = preparing.then(self.learner.cost(size));
        if matches!(threshold, Cutoff::BestFor(_)) { once.with_folds(5.0) } else { once }
    }

    fn fit_each(&self, jobs: &[(&Context, &Examples)]) -> Vec<Result<Box<dyn Model>>> {
        self.fit_all(jobs).into_iter().map(|model| Ok(Box::new(model?) as _)).collect()
    }

    fn sweep(&self, folds: &[Fold], outputs: Outputs, sink: Sink<'_>) {
        Self::sweep_all(&[self], folds, outputs, sink);
    }

    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<Box<dyn Model>> {
        Ok(Box::new(self.load_model(archive, &loading.schema)?))
    }
}
