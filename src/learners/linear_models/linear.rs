//! Linear regression, which minimises `Σ weight × (error² / 2 + l1 Σ |b|) + l2 Σ b² / 2`.
//!
//! So `l1` alone is the `alpha` of scikit-learn's `Lasso`, and `l2` alone that of its `Ridge`.

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::coefficients::user_origin;
use super::{LinearModel, Penalised};
use crate::base::{Archive, Result, Target, Task};
use crate::learners::values::require_amount;
use crate::learners::{
    BadSetting, Context, Cost, Examples, Fold, Learner, Loading, Outputs, Sink, Size,
};
use crate::ops::linear::{Design, Response};
use crate::ops::vector;
use crate::solvers::least_squares::{Gram, ridge_by_rows};
use crate::solvers::quasi_newton::{Penalty, Solution, minimise, standard_errors};

/// Linear regression by least squares, with the ridge and lasso penalties.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Linear {
    /// The ridge penalty: the `alpha` of scikit-learn's `Ridge`.
    pub l2: f64,
    /// The lasso penalty: the `alpha` of scikit-learn's `Lasso`. It sets some coefficients to zero.
    pub l1: f64,
}

impl Linear {
    fn penalty(&self) -> Penalty {
        Penalty { l1: self.l1, l2: self.l2 }
    }
}

impl Learner for Linear {
    const NAME: &'static str = "linear";
    const TASKS: &'static [Task] = &[Task::Regression];
    type Model = LinearModel;

    fn depends_on_units(&self) -> bool {
        true
    }

    fn validate(&self) -> Result<(), BadSetting> {
        require_amount("l2", self.l2).and(require_amount("l1", self.l1))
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

impl Penalised for Linear {
    fn fit_group(
        group: &[&Self],
        context: &Context,
        train: &Examples,
        with_errors: bool,
    ) -> Result<Vec<LinearModel>> {
        let Target::Values(y) = &train.y else { unreachable!("the task has been checked") };
        let weights = train.weights.as_deref();
        let total = weights.map_or(y.len() as f64, |weights| weights.iter().sum());
        let mean = vector::mean(y, weights);
        let unit = vector::reach(y, mean);
        let scaled = y.par_iter().with_min_len(1 << 15).map(|it| (it - mean) / unit);
        let response = Response::Values(scaled.collect());
        let design = Design::new(&train.x, weights, response, context.device.stop());

        let in_unit = |it: &&Self| Penalty { l1: (it.l1 * total / unit).min(f64::MAX), l2: it.l2 };
        let penalties: Vec<Penalty> = group.iter().map(in_unit).collect();
        let direct = match Gram::new(&design) {
            Some(gram) => Some(gram.minimise(&penalties)),
            None => ridge_by_rows(&design, &penalties),
        };
        let solutions =
            direct.map_or_else(|| minimise(&context.device, &design, &penalties), Ok)?;
        let in_target_units =
            |values: Vec<f64>| values.iter().map(|it| it * unit).collect::<Vec<_>>();
        let finish = |(Solution { point, ending }, linear): (Solution, &&Self)| {
            let (penalty, mut coefficients) =
                (linear.penalty(), in_target_units(design.in_features(&point)));
            coefficients[0] += mean;
            let origin = || user_origin(&train.schema, &train.x.encoding);
            let errors = (with_errors && penalty.is_none())
                .then(|| standard_errors(&design, &point, &origin()).map(in_target_units))
                .flatten();
            LinearModel { penalty, classes: None, coefficients, errors, ending }
        };
        let models = solutions.into_iter().zip(group).map(finish).collect();
        design.stop().check().map(|()| models)
    }
}
