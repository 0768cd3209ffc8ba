//! The settings of XCS.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::learners::BadSetting;
use crate::learners::values::{
    OrOff, never_none, require, require_amount, require_share, require_size,
};
use crate::solvers::xcs::Parameters;

/// XCS: a population of IF-THEN rules, bred by a genetic algorithm to be accurate and general.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Xcs {
    /// The most rules, with each copy counted.
    pub population: NonZeroU32,
    /// How many rows it is shown, one at a time. Unless given, 100 times their number, and from
    /// 20,000 to 300,000.
    #[serde(deserialize_with = "never_none", skip_serializing_if = "Option::is_none")]
    pub trials: Option<NonZeroU32>,
    /// What it learns from.
    pub feedback: Feedback,
    /// The rate at which a rule's prediction, error and fitness follow its rewards.
    pub beta: f64,
    /// The accuracy of a rule whose error has just reached `epsilon0`.
    pub alpha: f64,
    /// The error, on rewards of 0 and 1000, below which a rule counts as accurate.
    pub epsilon0: f64,
    /// How steeply accuracy falls past that error.
    pub nu: f64,
    /// A niche breeds when its rules have waited this many trials on average.
    pub theta_ga: f64,
    /// The chance that two children are crossed.
    pub chi: f64,
    /// The chance that one column's condition mutates. Unless given, 0.04, or less past 25 columns.
    #[serde(with = "OrOff::<f64>", skip_serializing_if = "Option::is_none")]
    pub mu: Option<f64>,
    /// The experience from which low fitness makes a rule likelier to be deleted.
    pub theta_del: u32,
    /// Fitness is low under this share of the mean.
    pub delta: f64,
    /// The experience from which an accurate rule takes in more special ones.
    pub theta_sub: u32,
    /// The chance that a rule made for an uncovered row ignores a column. Unless given, it is a half,
    /// or more where that would test over six columns.
    #[serde(with = "OrOff::<f64>", skip_serializing_if = "Option::is_none")]
    pub dont_care: Option<f64>,
    /// The chance that a trial takes any action, and not the best one.
    pub explore: f64,
    /// Whether a parent takes in a more special child.
    pub ga_subsumption: bool,
    /// Whether a niche's most general accurate rule takes in the others.
    pub action_set_subsumption: bool,
}

/// What XCS learns from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Feedback {
    /// It picks a class, and earns 1000 if that is right and otherwise 0.
    Reward,
    /// It is told the class, as in UCS.
    Label,
}

impl Default for Xcs {
    fn default() -> Self {
        Self {
            population: const { NonZeroU32::new(2000).unwrap() },
            trials: None,
            feedback: Feedback::Reward,
            beta: 0.2,
            alpha: 0.1,
            epsilon0: 10.0,
            nu: 5.0,
            theta_ga: 25.0,
            chi: 0.8,
            mu: None,
            theta_del: 20,
            delta: 0.1,
            theta_sub: 20,
            dont_care: None,
            explore: 0.5,
            ga_subsumption: true,
            action_set_subsumption: false,
        }
    }
}

impl Xcs {
    pub(super) fn check(&self) -> Result<(), BadSetting> {
        require_size("population", self.population)?;
        require(
            "epsilon0",
            self.epsilon0,
            "between 0 and 1000",
            self.epsilon0 > 0.0 && self.epsilon0 < 1000.0,
        )?;
        require_share("beta", self.beta).and(require_share("alpha", self.alpha))?;
        require_amount("nu", self.nu).and(require_amount("theta_ga", self.theta_ga))?;
        let chances = [
            ("chi", Some(self.chi)),
            ("mu", self.mu),
            ("delta", Some(self.delta)),
            ("dont_care", self.dont_care),
            ("explore", Some(self.explore)),
        ];
        let mut given = chances.into_iter().filter_map(|(key, chance)| Some((key, chance?)));
        given.try_for_each(|(key, chance)| {
            require(key, chance, "from 0 to 1", (0.0..=1.0).contains(&chance))
        })
    }

    pub(super) fn trials_for(&self, rows: usize) -> usize {
        self.trials.map_or((100 * rows).clamp(20_000, 300_000), |it| it.get() as usize)
    }

    pub(super) fn parameters(&self, genes: usize) -> Parameters {
        let &Self {
            chi,
            theta_del,
            theta_sub,
            explore,
            ga_subsumption,
            action_set_subsumption,
            ..
        } = self;
        Parameters {
            population: self.population.get() as usize,
            is_supervised: self.feedback == Feedback::Label,
            beta: self.beta as f32,
            alpha: self.alpha as f32,
            epsilon0: self.epsilon0 as f32,
            nu: self.nu as f32,
            theta_ga: self.theta_ga as f32,
            chi,
            mu: self.mu.unwrap_or((genes as f64).recip().min(0.04)),
            theta_del,
            delta: self.delta as f32,
            theta_sub,
            dont_care: self.dont_care.unwrap_or((1.0 - 6.0 / genes as f64).max(0.5)),
            explore,
            ga_subsumption,
            action_set_subsumption,
        }
    }
}
