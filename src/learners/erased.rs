//! Learners as trait objects, for the planner and for ensembles whose members differ.

use std::any::Any;
use std::fmt::Debug;

use super::{
    BadSetting, Context, Cost, Examples, Fold, Learner, Loading, Model, Outputs, Sink, Size,
    Updating,
};
use crate::base::{Archive, Result, Task};
use crate::data::Scale;

/// Any [`Learner`]. Each method is that trait's item of the same name.
pub trait AnyLearner: Any + Debug + Send + Sync {
    /// See [`Learner::NAME`].
    fn name(&self) -> &'static str;
    /// See [`Learner::tasks`].
    fn tasks(&self) -> &'static [Task];
    /// Every setting, defaults included.
    fn settings(&self) -> toml::Table;
    /// See [`Learner::depends_on_units`].
    fn depends_on_units(&self) -> bool;
    /// See [`Learner::holds_rows_out`].
    fn holds_rows_out(&self) -> bool;
    /// See [`Learner::usual_scale`].
    fn usual_scale(&self) -> Scale;
    /// See [`Learner::updating`].
    fn updating(&self) -> Option<Updating>;
    /// See [`Learner::validate`].
    fn validate(&self) -> Result<(), BadSetting>;
    /// See [`Learner::idle_setting`].
    fn idle_setting(&self) -> Option<BadSetting>;
    /// See [`Learner::fit`].
    fn fit(&self, context: &Context, train: &Examples) -> Result<Box<dyn Model>>;
    /// See [`Learner::fit_each`].
    fn fit_each(&self, jobs: &[(&Context, &Examples)]) -> Vec<Result<Box<dyn Model>>>;
    /// See [`Learner::load`].
    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<Box<dyn Model>>;
    /// See [`Learner::solver_tolerance`].
    fn solver_tolerance(&self) -> f64;
    /// See [`Learner::ranks_uncalibrated`].
    fn ranks_uncalibrated(&self) -> bool;
    /// See [`Learner::share_key`].
    fn share_key(&self) -> Option<String>;
    /// See [`Learner::work_key`].
    fn work_key(&self) -> Option<String>;
    /// See [`Learner::cost`].
    fn cost(&self, size: Size) -> Cost;
    /// See [`Learner::sweep`]. `self` only names the learner, which all of `group` must be.
    fn sweep(&self, group: &[&dyn AnyLearner], folds: &[Fold], outputs: Outputs, sink: Sink<'_>);
}

impl<L: Learner> AnyLearner for L {
    fn name(&self) -> &'static str {
        L::NAME
    }

    fn tasks(&self) -> &'static [Task] {
        Learner::tasks(self)
    }

    fn settings(&self) -> toml::Table {
        toml::Table::try_from(self).expect("a learner's settings are a TOML table")
    }

    fn depends_on_units(&self) -> bool {
        Learner::depends_on_units(self)
    }

    fn holds_rows_out(&self) -> bool {
        Learner::holds_rows_out(self)
    }

    fn usual_scale(&self) -> Scale {
        Learner::usual_scale(self)
    }

    fn updating(&self) -> Option<Updating> {
        Learner::updating(self)
    }

    fn validate(&self) -> Result<(), BadSetting> {
        Learner::validate(self)
    }

    fn idle_setting(&self) -> Option<BadSetting> {
        Learner::idle_setting(self)
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<Box<dyn Model>> {
        Ok(Box::new(Learner::fit(self, context, train)?))
    }

    fn fit_each(&self, jobs: &[(&Context, &Examples)]) -> Vec<Result<Box<dyn Model>>> {
        Learner::fit_each(self, jobs).into_iter().map(|model| Ok(Box::new(model?) as _)).collect()
    }

    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<Box<dyn Model>> {
        Ok(Box::new(Learner::load(self, archive, loading)?))
    }

    fn solver_tolerance(&self) -> f64 {
        Learner::solver_tolerance(self)
    }

    fn ranks_uncalibrated(&self) -> bool {
        Learner::ranks_uncalibrated(self)
    }

    fn share_key(&self) -> Option<String> {
        Learner::share_key(self)
    }

    fn work_key(&self) -> Option<String> {
        Learner::work_key(self)
    }

    fn cost(&self, size: Size) -> Cost {
        Learner::cost(self, size)
    }

    fn sweep(&self, group: &[&dyn AnyLearner], folds: &[Fold], outputs: Outputs, sink: Sink<'_>) {
        let typed: Vec<&L> = (group.iter())
            .map(|&member| (member as &dyn Any).downcast_ref().expect("a group has one learner"))
            .collect();
        <L as Learner>::sweep(&typed, folds, outputs, sink);
    }
}
