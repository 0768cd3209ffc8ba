//! Multivariate adaptive regression splines, as an equation in the user's columns.

use std::num::NonZeroU32;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::equation::{Equation, Factor, Shape};
use crate::base::{Archive, Prediction, Result, Target, Task, View};
use crate::device::Device;
use crate::learners::values::{OrOff, OrUnset, require, require_amount};
use crate::learners::{
    BadSetting, Context, Cost, Examples, Learner, Loading, Model, Outputs, Section, Size,
};
use crate::solvers::splines::{Bend, Spline, Splines, Variable};

/// MARS: a sum of hinges such as `max(0, x - 10)`, and of their products. It finds the columns and
/// the bends by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mars {
    /// The most columns that one term multiplies. With 1, the columns' effects just add up.
    pub degree: NonZeroU32,
    /// The most terms before pruning, with the intercept. Unless given, it is one more than twice
    /// the columns and levels, and from 21 to 101.
    #[serde(with = "OrUnset::<NonZeroU32>", skip_serializing_if = "Option::is_none")]
    pub max_terms: Option<NonZeroU32>,
    /// What a knot costs in pruning, in degrees of freedom: 2 unless given, and 3 past degree 1.
    #[serde(with = "OrOff::<f64>", skip_serializing_if = "Option::is_none")]
    pub penalty: Option<f64>,
}

impl Default for Mars {
    fn default() -> Self {
        Self { degree: NonZeroU32::MIN, max_terms: None, penalty: None }
    }
}

/// The pruned equation.
#[derive(Debug)]
pub struct MarsModel {
    equation: Equation,
    /// See [`Spline::explained`].
    explained: Vec<f64>,
}

impl Learner for Mars {
    const NAME: &'static str = "mars";
    const TASKS: &'static [Task] = &[Task::Regression];
    type Model = MarsModel;

    fn depends_on_units(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<(), BadSetting> {
        let terms = self.max_terms.map_or(1, NonZeroU32::get);
        require("max_terms", terms, "at most 1000", terms <= 1000)?;
        require_amount("penalty", self.penalty.unwrap_or(0.0))
    }

    fn cost(&self, size: Size) -> Cost {
        let terms = self.max_terms.map_or(41.0, |it| it.get().into());
        let parents = if self.degree.get() > 1 { terms / 2.0 } else { 1.0 };
        Cost::new(
            3e-10 * size.all_cells() * (50.0 + terms * parents),
            size.rows * (50.0 * size.cells + 8.0 * (terms + parents + 12.0)),
        )
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<MarsModel> {
        let Target::Values(y) = &train.y else { unreachable!("the task has been checked") };
        let (variables, degree) = (Variable::all_of(&train.x), self.degree.get() as usize);
        let splines = Splines {
            degree,
            max_terms: self
                .max_terms
                .map_or((2 * variables.len() + 1).clamp(21, 101), |it| it.get() as usize),
            penalty: self.penalty.unwrap_or(if degree > 1 { 3.0 } else { 2.0 }),
        };
        let Spline { intercept, terms, explained } =
            splines.fit(&variables, y, train.weights.as_deref(), context.device.stop())?;
        let factor = |(variable, bend): (usize, Bend)| {
            let Variable { column, level, ref knots, .. } = variables[variable];
            let shape = match (level, bend) {
                (Some(Variable::MISSING), _) => Shape::Missing,
                (Some(level), _) => Shape::Among(vec![level]),
                (_, Bend::Straight) => Shape::From(knots[0]),
                (_, Bend::Above(knot)) => Shape::Above(knots[knot]),
                (_, Bend::Below(knot)) => Shape::Below(knots[knot]),
            };
            Factor { column, shape }
        };
        let terms =
            terms.into_iter().map(|(own, term)| (own, term.into_iter().map(factor).collect()));
        Ok(MarsModel {
            equation: Equation { intercept, terms: terms.collect() },
            explained: explained.into(),
        })
    }

    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<MarsModel> {
        Ok(MarsModel {
            equation: Equation::load_all(archive, &loading.schema, 1)?.remove(0),
            explained: archive.take("explained", |it: &[f64]| it.len() == 2)?,
        })
    }
}

impl Model for MarsModel {
    fn predict(&self, _: &Device, x: &View, _: Outputs) -> Result<Prediction> {
        let value = |row| self.equation.value(x.row(row), &x.encoding.fill);
        Ok(Prediction::Values((0..x.len()).into_par_iter().with_min_len(1024).map(value).collect()))
    }

    fn save(&self, archive: &mut Archive) {
        Equation::save_all([&self.equation], archive);
        archive.put("explained", self.explained.clone());
    }

    fn explain(&self, under @ Loading { schema, .. }: &Loading) -> Vec<Section> {
        let names = ["r2 on the training rows", "r2 by generalised cross-validation"];
        let mut sections = vec![
            Section::table(
                format!("Terms of {}", schema.target),
                ["term", "coefficient"],
                self.equation.rows(schema),
            ),
            Section::facts(
                "Fit",
                names.into_iter().zip(self.explained.iter().map(|&it| it.into())),
            ),
        ];
        sections.extend(Equation::fills([&self.equation], under));
        sections
    }
}
