//! Voting among unlike members.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::average::Average;
use super::panel::{self, Panel};
use crate::base::{Archive, Prediction, Result, Task, View};
use crate::device::Device;
use crate::learners::values::require;
use crate::learners::{
    BadSetting, Context, Cost, Examples, Learner, Loading, Member, Model, Outputs, Section, Size,
};
use crate::metrics::Metric;

/// The folds on which `weights = "score"` scores the members.
const SCORE_FOLDS: u32 = 5;

/// Voting: unlike models are fitted on the same rows, and their answers are averaged.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Voting {
    /// The models: each a model table, or a learner's name.
    pub members: Vec<Member>,
    /// What is averaged.
    pub vote: Vote,
    /// How much say each member has: a word, or a list with a number for each.
    pub weights: Say,
}

/// What is averaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Vote {
    /// The members' probabilities, or their numbers.
    Soft,
    /// Their classes. A probability is then a share of the votes, and the earlier class wins a tie.
    Hard,
}

/// How much say each member has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[serde(expecting = "expected \"equal\", \"score\" or a list of numbers")]
pub enum Say {
    /// The same for all.
    Equal,
    /// By how far it beats a guess on rows that it has not seen: its kappa, or for a number its r2.
    Score,
    /// One for each member.
    #[serde(untagged)]
    Given(Vec<f64>),
}

impl Default for Voting {
    fn default() -> Self {
        Self { members: panel::usual_members(), vote: Vote::Soft, weights: Say::Equal }
    }
}

/// Members, each with its share of the say.
#[derive(Debug)]
pub struct VotingModel {
    pub(super) panel: Panel,
    pub(super) weights: Vec<f64>,
    pub(super) vote: Vote,
    pub(super) classes: usize,
}

fn are_weights(weights: &[f64], members: usize) -> bool {
    weights.len() == members
        && weights.iter().all(|weight| (0.0..1e100).contains(weight))
        && weights.iter().any(|&weight| weight > 1e-100)
}

impl Learner for Voting {
    const NAME: &'static str = "voting";
    const TASKS: &'static [Task] = &[Task::Classification, Task::Regression];
    type Model = VotingModel;

    fn tasks(&self) -> &'static [Task] {
        match (self.vote, Member::common_tasks(&self.members)) {
            (Vote::Hard, [Task::Regression]) => &[],
            (Vote::Hard, _) => &[Task::Classification],
            (Vote::Soft, tasks) => tasks,
        }
    }

    fn members(&mut self) -> Vec<(&'static str, Option<usize>, &mut Member)> {
        panel::listed(&mut self.members)
    }

    fn holds_rows_out(&self) -> bool {
        self.weights == Say::Score || self.members.iter().any(Member::holds_rows_out)
    }

    fn depends_on_units(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<(), BadSetting> {
        panel::check_members(&self.members)?;
        let Say::Given(weights) = &self.weights else { return Ok(()) };
        let must = "one number for each member, none negative and not all zero";
        require("weights", format!("{weights:?}"), must, are_weights(weights, self.members.len()))
    }

    fn idle_setting(&self) -> Option<BadSetting> {
        self.members.iter().find_map(|member| {
            let threshold = member.idle_threshold("members").filter(|_| self.vote == Vote::Soft);
            member.idle_setting("members").or(threshold)
        })
    }

    fn cost(&self, size: Size) -> Cost {
        let once = Member::cost(&self.members, size);
        if self.weights == Say::Score { once.with_folds(SCORE_FOLDS.into()) } else { once }
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<VotingModel> {
        let folds = (self.weights == Say::Score).then_some(SCORE_FOLDS);
        let (panel, held_out) = Panel::fit(&self.members, context, train, folds)?;
        let metric = if train.y.task() == Task::Regression { Metric::R2 } else { Metric::Kappa };
        let skill = |said| train.truth().score(&[metric], said, 0..train.x.len())[0];
        let mut weights: Vec<f64> = match &self.weights {
            Say::Given(weights) => weights.clone(),
            _ => held_out.iter().map(|said| skill(said).map_or(0.0, |it| it.max(0.0))).collect(),
        };
        if !are_weights(&weights, self.members.len()) {
            weights = vec![1.0; self.members.len()];
        }
        let total: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= total);
        Ok(VotingModel { panel, weights, vote: self.vote, classes: train.y.classes() })
    }

    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<VotingModel> {
        VotingModel::load(&self.members, self.vote, archive, loading)
    }

    fn solver_tolerance(&self) -> f64 {
        Member::tolerance(&self.members)
    }
}

impl VotingModel {
    pub(super) fn load(
        members: &[Member],
        vote: Vote,
        archive: &mut Archive,
        loading: &Loading,
    ) -> Result<Self> {
        let panel = Panel::load(members, archive, |_| loading.clone())?;
        let weights = archive.take("weights", |all| are_weights(all, members.len()))?;
        Ok(Self { panel, weights, vote, classes: loading.schema.classes() })
    }
}

impl Model for VotingModel {
    fn predict(&self, device: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        let asked = Outputs::with_probabilities(self.classes > 0 && self.vote == Vote::Soft);
        let mut average = Average::new(x.len(), self.classes);
        for (model, &weight) in self.panel.models.iter().zip(&self.weights).filter(|it| *it.1 > 0.0)
        {
            average.add(&model.predict(device, x, asked)?, weight);
        }
        Ok(average.prediction(outputs))
    }

    fn save(&self, archive: &mut Archive) {
        self.panel.save(archive);
        archive.put("weights", self.weights.clone());
    }

    fn explain(&self, under: &Loading) -> Vec<Section> {
        let title = match self.vote {
            Vote::Soft => "Members, whose answers are averaged",
            Vote::Hard => "Members, which vote",
        };
        let overview = self.panel.overview(title, Some(&self.weights), under.schema.task());
        overview.into_iter().chain(self.panel.details(under)).collect()
    }

    fn unconverged(&self) -> Option<String> {
        self.panel.unconverged()
    }
}
