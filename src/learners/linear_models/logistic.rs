//! Logistic regression, with scikit-learn's objective:
//! `c Σ weight × log loss + l1_ratio Σ |b| + (1 - l1_ratio) Σ b² / 2`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::coefficients::user_origin;
use super::{LinearModel, Penalised};
use crate::base::{Archive, Features, Result, Target, Task};
use crate::learners::scores::present_classes;
use crate::learners::values::{first_idle, require};
use crate::learners::{
    BadSetting, Context, Cost, Examples, Fold, Learner, Loading, Outputs, Sink, Size,
};
use crate::ops::linear::{Design, Response};
use crate::solvers::quasi_newton::{Ending, Penalty, Solution, minimise, standard_errors};

/// Logistic regression: the log odds are a weighted sum of the columns. It is multinomial past two
/// classes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Logistic {
    /// One over the strength of the penalty, as in scikit-learn. `inf` means no penalty.
    pub c: f64,
    /// The share of the penalty that is L1, from 0 to 1. It sets some coefficients to zero.
    pub l1_ratio: f64,
}

impl Default for Logistic {
    fn default() -> Self {
        Self { c: 1.0, l1_ratio: 0.0 }
    }
}

impl Logistic {
    fn penalty(&self) -> Penalty {
        let per_c = |share: f64| (share / self.c).min(f64::MAX);
        Penalty { l1: per_c(self.l1_ratio), l2: per_c(1.0 - self.l1_ratio) }
    }
}

impl Learner for Logistic {
    const NAME: &'static str = "logistic";
    const TASKS: &'static [Task] = &[Task::Classification];
    type Model = LinearModel;

    fn depends_on_units(&self) -> bool {
        true
    }

    fn validate(&self) -> Result<(), BadSetting> {
        require("c", self.c, "above 0, or inf for no penalty", self.c > 0.0)?;
        require("l1_ratio", self.l1_ratio, "from 0 to 1", (0.0..=1.0).contains(&self.l1_ratio))
    }

    fn idle_setting(&self) -> Option<BadSetting> {
        let is_idle = self.c.is_infinite() && self.l1_ratio > 0.0;
        first_idle(&[("l1_ratio", is_idle, "with c = inf, which means no penalty")])
    }

    fn cost(&self, size: Size) -> Cost {
        super::cost(size)
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<LinearModel> {
        Ok(Self::fit_group(&[self], context, train, true)?.remove(0))
    }

    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<LinearModel> {
        LinearModel::load(archive, loading, self.penalty())
    }

    fn solver_tolerance(&self) -> f64 {
        1e-3
    }

    fn share_key(&self) -> Option<String> {
        Some(String::new())
    }

    fn sweep(group: &[&Self], folds: &[Fold], outputs: Outputs, sink: Sink<'_>) {
        super::sweep(group, folds, outputs, sink);
    }
}

impl Penalised for Logistic {
    fn fit_group(
        group: &[&Self],
        context: &Context,
        train: &Examples,
        with_errors: bool,
    ) -> Result<Vec<LinearModel>> {
        let Target::Classes { labels, count } = &train.y else {
            unreachable!("the task has been checked")
        };
        // A class that the rows lack would have an intercept of minus infinity.
        let present = present_classes(labels, *count);
        let model = |penalty, coefficients, errors, ending| LinearModel {
            penalty,
            classes: Some((present.clone(), *count)),
            coefficients,
            errors,
            ending,
        };
        let penalties: Vec<Penalty> = group.iter().map(|it| it.penalty()).collect();
        if present.len() == 1 {
            let zeros = || vec![0.0; 1 + Features::new(&train.x.encoding).width()];
            return Ok(penalties
                .iter()
                .map(|&it| model(it, zeros(), None, Ending::Optimum))
                .collect());
        }

        let labels =
            labels.iter().map(|label| present.partition_point(|it| it < label) as u32).collect();
        let response = Response::Classes { labels, count: present.len() };
        let design =
            Design::new(&train.x, train.weights.as_deref(), response, context.device.stop());
        let finish = |(Solution { point, ending, .. }, &penalty): (Solution, &Penalty)| {
            let mut coefficients = design.in_features(&point);
            if penalty.is_none() && present.len() > 2 {
                let (first, others) = coefficients.split_at_mut(design.terms());
                others.iter_mut().zip(first.iter().cycle()).for_each(|(own, first)| *own -= first);
                first.fill(0.0);
            }
            let has_errors = with_errors && penalty.is_none() && ending == Ending::Optimum;
            let origin = || user_origin(&train.schema, &train.x.encoding);
            let errors = has_errors.then(|| standard_errors(&design, &point, &origin())).flatten();
            model(penalty, coefficients, errors, ending)
        };
        let solutions = minimise(&context.device, &design, &penalties)?;
        let models = solutions.into_iter().zip(&penalties).map(finish).collect();
        design.stop().check().map(|()| models)
    }
}
