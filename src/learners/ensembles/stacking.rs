//! Stacked generalisation (Wolpert, 1992). Without a combiner, the members get the weights of
//! Breiman's stacked regressions (1996): not negative, and with a sum of one.

use ndarray::Array2;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::handover::Handover;
use super::panel::{self, Panel};
use super::{Vote, VotingModel};
use crate::base::{Archive, Prediction, Result, Target, Task, View};
use crate::device::Device;
use crate::learners::values::OrUnset;
use crate::learners::{
    BadSetting, Context, Cost, Examples, Learner, Loading, Member, Model, Outputs, Section, Size,
};

/// Stacking: unlike models are combined in a way that is learned from their out-of-fold predictions.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Stacking {
    /// The models: each a model table, or a learner's name.
    pub members: Vec<Member>,
    /// The model that learns from the members' probabilities or numbers. Without one they are
    /// averaged, under the weights that give the least squared error.
    #[serde(with = "OrUnset::<Member>", skip_serializing_if = "Option::is_none")]
    pub combiner: Option<Member>,
    /// How many folds the training rows are split into for those predictions.
    pub folds: u32,
}

impl Default for Stacking {
    fn default() -> Self {
        Self { members: panel::usual_members(), combiner: None, folds: 5 }
    }
}

/// Members, and what combines them.
#[derive(Debug)]
pub struct StackingModel(Stack);

#[derive(Debug)]
enum Stack {
    Weighted(VotingModel),
    Combined {
        panel: Panel,
        handover: Handover,
        name: String,
        combiner: Box<dyn Model>,
        classes: usize,
    },
}

impl Stacking {
    fn all(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().chain(&self.combiner)
    }
}

impl Learner for Stacking {
    const NAME: &'static str = "stacking";
    const TASKS: &'static [Task] = &[Task::Classification, Task::Regression];
    type Model = StackingModel;

    fn tasks(&self) -> &'static [Task] {
        Member::common_tasks(self.all())
    }

    fn members(&mut self) -> Vec<(&'static str, Option<usize>, &mut Member)> {
        let combiner = self.combiner.as_mut().map(|member| ("combiner", None, member));
        panel::listed(&mut self.members).into_iter().chain(combiner).collect()
    }

    fn holds_rows_out(&self) -> bool {
        true
    }

    fn depends_on_units(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<(), BadSetting> {
        panel::check_members(&self.members).and(panel::check_folds(self.folds))
    }

    fn idle_setting(&self) -> Option<BadSetting> {
        let of_members = self.members.iter().find_map(|member| member.idle_setting("members"));
        of_members.or_else(|| self.combiner.as_ref()?.idle_setting("combiner"))
    }

    fn cost(&self, size: Size) -> Cost {
        let handed = size.outputs * self.members.len() as f64;
        let combining =
            Member::cost(&self.combiner, Size { cells: handed, features: handed, ..size });
        let held_out = Cost { kept: 16.0 * size.rows * handed, ..Cost::default() };
        Member::cost(&self.members, size)
            .with_folds(self.folds.into())
            .then(held_out)
            .then(combining)
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<StackingModel> {
        let (panel, held_out) = Panel::fit(&self.members, context, train, Some(self.folds))?;
        let classes = train.y.classes();
        let Some(member) = &self.combiner else {
            let weights = best_weights(error_products(train, &held_out), train.x.len());
            let model = VotingModel { panel, weights, vote: Vote::Soft, classes };
            return Ok(StackingModel(Stack::Weighted(model)));
        };
        let handover = Handover::new(&train.y);
        let lesson = handover.examples(train, false, &panel::labels(&self.members), &held_out);
        let combiner = member.blueprint()?.fit(&context.within("combiner", 0), &lesson);
        let (combiner, name) = (combiner.map_err(|it| it.at("`combiner`"))?, member.name().into());
        Ok(StackingModel(Stack::Combined { panel, handover, name, combiner, classes }))
    }

    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<StackingModel> {
        let Some(member) = &self.combiner else {
            let model = VotingModel::load(&self.members, Vote::Soft, archive, loading)?;
            return Ok(StackingModel(Stack::Weighted(model)));
        };
        let panel = Panel::load(&self.members, archive, |_| loading.clone())?;
        let handover = Handover::load(archive, &loading.schema)?;
        let schema = handover.schema(&loading.schema, &[], &panel::labels(&self.members));
        let (classes, under) = (schema.classes(), Loading { schema, ..loading.clone() });
        let combiner = member.blueprint()?.load(&mut archive.take_part("combiner"), &under)?;
        let name = member.name().into();
        Ok(StackingModel(Stack::Combined { panel, handover, name, combiner, classes }))
    }

    fn solver_tolerance(&self) -> f64 {
        Member::tolerance(self.all())
    }
}

/// For each pair of members, the weighted sum of the products of their errors.
fn error_products(train: &Examples, held_out: &[Prediction]) -> Array2<f64> {
    let errors = |said: &Prediction| {
        let mut errors = said.soft().to_owned();
        for (index, mut row) in errors.rows_mut().into_iter().enumerate() {
            match &train.y {
                Target::Classes { labels, .. } => row[labels[index] as usize] -= 1.0,
                Target::Values(values) => row[0] -= values[index],
            }
            row *= train.weight(index).sqrt();
        }
        errors
    };
    let errors: Vec<Array2<f64>> = held_out.iter().map(errors).collect();
    let product =
        |(a, b): (usize, usize)| errors[a].iter().zip(&errors[b]).map(|(a, b)| a * b).sum();
    Array2::from_shape_fn([errors.len(); 2], product)
}

/// Minimises `wᵀ products w` on the simplex, by moving weight between two members at a time.
fn best_weights(mut products: Array2<f64>, rows: usize) -> Vec<f64> {
    /// The pull towards equal weights is that of this many rows, as few rows tell members apart badly.
    const PULL_ROWS: f64 = 10.0;
    let count = products.nrows();
    let least = products.diag().fold(f64::INFINITY, |least, &it| least.min(it));
    products.diag_mut().mapv_inplace(|own| own + least * PULL_ROWS / rows as f64);
    let mut weights = vec![1.0 / count as f64; count];
    for _ in 0..200 * count {
        let slopes = products.dot(&ndarray::aview1(&weights));
        let by_slope = |a: &usize, b: &usize| slopes[*a].total_cmp(&slopes[*b]);
        let to = (0..count).min_by(by_slope).unwrap_or(0);
        let from = (0..count).filter(|&it| weights[it] > 0.0).max_by(by_slope).unwrap_or(0);
        let curvature = products[(to, to)] + products[(from, from)] - 2.0 * products[(to, from)];
        let step = (slopes[from] - slopes[to]) / curvature;
        if step.is_nan() || step < 1e-9 {
            break;
        }
        let step = step.min(weights[from]);
        (weights[from], weights[to]) = (weights[from] - step, weights[to] + step);
    }
    weights
}

impl Model for StackingModel {
    fn predict(&self, device: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        match &self.0 {
            Stack::Weighted(model) => model.predict(device, x, outputs),
            Stack::Combined { panel, handover, combiner, classes, .. } => {
                let rows = handover.rows(None, &panel.ask(device, x, *classes)?);
                combiner.predict(device, &rows, Outputs::with_probabilities(outputs.probabilities))
            }
        }
    }

    fn save(&self, archive: &mut Archive) {
        match &self.0 {
            Stack::Weighted(model) => model.save(archive),
            Stack::Combined { panel, handover, combiner, .. } => {
                panel.save(archive);
                handover.save(archive);
                archive.put_part("combiner", |part| combiner.save(part));
            }
        }
    }

    fn explain(&self, under: &Loading) -> Vec<Section> {
        match &self.0 {
            Stack::Weighted(model) => model.explain(under),
            Stack::Combined { panel, name, combiner, .. } => {
                let title = format!("Members, whose answers {name} combines");
                let overview = panel.overview(&title, None, under.schema.task());
                let own = combiner.explain(under).into_iter().map(|it| it.of("Combiner"));
                overview.into_iter().chain(own).chain(panel.details(under)).collect()
            }
        }
    }

    fn unconverged(&self) -> Option<String> {
        match &self.0 {
            Stack::Weighted(model) => model.unconverged(),
            Stack::Combined { panel, combiner, .. } => panel
                .unconverged()
                .or_else(|| Some(format!("the combiner: {}", combiner.unconverged()?))),
        }
    }
}
