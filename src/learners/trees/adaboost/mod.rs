//! AdaBoost: M1 (Freund and Schapire, 1997), SAMME (Zhu, Zou, Rosset and Hastie, 2009), and R2 with
//! the linear loss (Drucker, 1997).
//!
//! A class's probability is in proportion to the exponential of its votes, which is what minimising
//! the exponential loss implies. No round depends on how many follow it, so one fit serves every
//! `rounds` of a grid.

mod committee;
mod rounds;
mod settings;

use committee::Committee;
use rounds::{Lesson, Round, TOKEN_SAY, boost};
pub use settings::{AdaBoost, Boosting, Emphasis};

use super::importances::Importances;
use super::{Tree, as_tree, require_learning_rate, require_size, tree};
use crate::base::{Archive, Error, Prediction, Result, Target, Task, View};
use crate::device::Device;
use crate::learners::scores::{are_classes, present_classes};
use crate::learners::sharing::{self, SharedFit, by_stage};
use crate::learners::{
    BadSetting, Context, Cost, Examples, Fold, Learner, Loading, Member, Model, Outputs, Section,
    Sink, Size, log_scores,
};
use crate::solvers::tree::{DecisionTree, Outcomes, RankedRows, Sample};

/// Trees choose among at most this many ranges of a column.
const MOST_BINS: usize = 255;

/// Boosted models, each with its say.
#[derive(Debug)]
pub struct AdaBoostModel {
    committee: Committee,
    rounds: Vec<Round>,
    /// How many classes the data set has. Zero for regression.
    classes: usize,
    /// Those that the training rows have.
    present: Vec<u32>,
}

impl AdaBoost {
    fn boost_trees(
        &self,
        base: &Tree,
        context: &Context,
        train: &Examples,
        present: usize,
    ) -> Result<(Committee, Vec<Round>)> {
        base.check_criterion()?;
        let (rows, classes) = (RankedRows::new(&train.x, MOST_BINS), train.schema.classes());
        let (trees, rounds) = boost(self, context, train, present, |_, lesson| {
            let weights = if let Lesson::Weighted(weights) = lesson { Some(weights) } else { None };
            let outcomes = Outcomes::new(&train.y, weights);
            let samples: Vec<Sample> = match lesson {
                Lesson::Weighted(_) => outcomes.samples.clone(),
                Lesson::Drawn(drawn) => {
                    drawn.iter().map(|&row| outcomes.samples[row as usize]).collect()
                }
            };
            let tree = base.grow(&train.x, &rows, &outcomes, samples, context.device.stop())?;
            let answers = tree::predict(&tree, classes, &train.x, Outputs::default());
            Ok((tree, answers))
        })?;
        Ok((Committee::of_trees(trees, &rounds, classes), rounds))
    }

    fn boost_any(
        &self,
        context: &Context,
        train: &Examples,
        present: usize,
    ) -> Result<(Committee, Vec<Round>)> {
        let base = self.base.blueprint()?;
        let (models, rounds) = boost(self, context, train, present, |round, lesson| {
            let lesson = match lesson {
                Lesson::Weighted(weights) => {
                    Examples { weights: Some(weights.into()), ..train.clone() }
                }
                Lesson::Drawn(drawn) => Examples { weights: None, ..train.select(&drawn) },
            };
            let context = context.within("boosting round", round as usize);
            let model = base.fit(&context, &lesson).map_err(|error| error.at("`base`"))?;
            let answers = model.predict(&context.device, &train.x, Outputs::default())?;
            Ok((model, answers))
        })?;
        Ok((Committee::Models(models), rounds))
    }
}

impl Learner for AdaBoost {
    const NAME: &'static str = "adaboost";
    const TASKS: &'static [Task] = &[Task::Classification, Task::Regression];
    type Model = AdaBoostModel;

    fn tasks(&self) -> &'static [Task] {
        Member::common_tasks([&self.base])
    }

    fn members(&mut self) -> Vec<(&'static str, Option<usize>, &mut Member)> {
        vec![("base", None, &mut self.base)]
    }

    fn holds_rows_out(&self) -> bool {
        self.base.holds_rows_out()
    }

    fn depends_on_units(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<(), BadSetting> {
        require_size("rounds", self.rounds)?;
        require_learning_rate(self.learning_rate)
    }

    fn idle_setting(&self) -> Option<BadSetting> {
        self.base.idle_setting("base")
    }

    fn cost(&self, size: Size) -> Cost {
        Member::cost([&self.base], size).times(f64::from(self.rounds.get()) / 4.0)
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<AdaBoostModel> {
        let present = match &train.y {
            Target::Classes { labels, count } => present_classes(labels, *count),
            Target::Values(_) => Vec::new(),
        };
        let (committee, rounds) = match as_tree(self.base.blueprint()?) {
            Some(tree) => self.boost_trees(tree, context, train, present.len())?,
            None => self.boost_any(context, train, present.len())?,
        };
        Ok(AdaBoostModel { committee, rounds, classes: train.schema.classes(), present })
    }

    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<AdaBoostModel> {
        let (base, classes) = (self.base.blueprint()?, loading.schema.classes());
        let present = archive.take("classes", |present| are_classes(present, classes))?;
        let numbers = archive.take("rounds", |numbers: &[u32]| !numbers.is_empty())?;
        let errors = archive.take("errors", |errors: &[f64]| errors.len() == numbers.len())?;
        let is_say = |say: &f64| (TOKEN_SAY..1e30).contains(say);
        let says =
            archive.take("says", |says| says.len() == numbers.len() && says.iter().all(is_say))?;
        let round =
            |index| Round { number: numbers[index], error: errors[index], say: says[index] };
        let rounds: Vec<Round> = (0..numbers.len()).map(round).collect();
        let committee = if as_tree(base).is_some() {
            let trees = tree::load_trees(archive, &loading.schema)?;
            if trees.len() != rounds.len() {
                return Err(Error::input("it has another number of trees than of rounds"));
            }
            Committee::of_trees(trees, &rounds, classes)
        } else {
            let load =
                |index: usize| base.load(&mut archive.take_part(&index.to_string()), loading);
            Committee::Models((0..rounds.len()).map(load).collect::<Result<_>>()?)
        };
        Ok(AdaBoostModel { committee, rounds, classes, present })
    }

    fn solver_tolerance(&self) -> f64 {
        Member::tolerance([&self.base])
    }

    fn share_key(&self) -> Option<String> {
        Some(format!("{:?}", (self.base.table(), self.learning_rate, self.by, self.algorithm)))
    }

    fn sweep(group: &[&Self], folds: &[Fold], outputs: Outputs, sink: Sink<'_>) {
        sharing::sweep(group, folds, outputs, sink);
    }
}

impl SharedFit for AdaBoost {
    type Shared = AdaBoostModel;

    fn fit_group(group: &[&Self], context: &Context, train: &Examples) -> Result<AdaBoostModel> {
        group.iter().max_by_key(|it| it.rounds).expect("a group has members").fit(context, train)
    }

    fn importances(model: &AdaBoostModel, _: usize, columns: usize) -> Option<Importances> {
        let Committee::Trees(trees, _) = &model.committee else { return None };
        Some(Importances::of_trees(
            trees.iter().zip(model.rounds.iter().map(|round| round.say)),
            columns,
        ))
    }

    fn predict_group(
        model: &AdaBoostModel,
        group: &[&Self],
        device: &Device,
        x: &View,
        outputs: Outputs,
    ) -> Result<Vec<Prediction>> {
        let kept =
            |it: &&Self| model.rounds.partition_point(|round| round.number < it.rounds.get());
        let sizes: Vec<usize> = group.iter().map(kept).collect();
        by_stage(&sizes, |stages| model.predict_stages(stages, device, x, outputs))
    }

    fn unconverged(model: &AdaBoostModel) -> Option<String> {
        model.unconverged()
    }
}

impl AdaBoostModel {
    /// The answers of the first `stages` models.
    fn predict_stages(
        &self,
        stages: &[usize],
        device: &Device,
        x: &View,
        outputs: Outputs,
    ) -> Result<Vec<Prediction>> {
        let Self { committee, rounds, classes, present } = self;
        if *classes == 0 {
            return Ok(committee
                .medians(rounds, stages, device, x)?
                .into_iter()
                .map(Prediction::Values)
                .collect());
        }
        let answers = |votes: Vec<f32>| {
            let mut scores = vec![f64::NEG_INFINITY; votes.len()];
            for (scores, votes) in
                scores.chunks_exact_mut(*classes).zip(votes.chunks_exact(*classes))
            {
                present
                    .iter()
                    .for_each(|&class| scores[class as usize] = votes[class as usize].into());
            }
            log_scores::prediction(scores, *classes, outputs)
        };
        Ok(committee.votes(rounds, stages, *classes, device, x)?.into_iter().map(answers).collect())
    }
}

impl Model for AdaBoostModel {
    fn predict(&self, device: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        Ok(self.predict_stages(&[self.rounds.len()], device, x, outputs)?.remove(0))
    }

    fn save(&self, archive: &mut Archive) {
        archive.put("classes", self.present.clone());
        archive.put("rounds", self.rounds.iter().map(|round| round.number).collect());
        archive.put("errors", self.rounds.iter().map(|round| round.error).collect());
        archive.put("says", self.rounds.iter().map(|round| round.say).collect());
        match &self.committee {
            Committee::Trees(trees, _) => DecisionTree::save_all(trees, archive),
            Committee::Models(models) => {
                for (index, model) in models.iter().enumerate() {
                    archive.put_part(&index.to_string(), |part| model.save(part));
                }
            }
        }
    }

    fn explain(&self, Loading { schema, .. }: &Loading) -> Vec<Section> {
        let row =
            |it: &Round| vec![(it.number as usize + 1).into(), it.error.into(), it.say.into()];
        let rows = self.rounds.iter().map(row);
        let mut sections = vec![Section::table("Boosted models", ["round", "error", "say"], rows)];
        let importances = AdaBoost::importances(self, 0, schema.columns.len());
        sections.extend(importances.and_then(|it| it.section(schema)));
        sections
    }

    fn unconverged(&self) -> Option<String> {
        let [Round { error, say: TOKEN_SAY, .. }] = self.rounds[..] else { return None };
        Some(format!(
            "nothing was boosted, because the first model's error of {error:.3} is too high; use a stronger `base`"
        ))
    }
}
