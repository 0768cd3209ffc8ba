//! Which model is best on one data set, and which differences are more than luck.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::Edge;
use super::baseline::BASELINE;
use super::evidence::{Evidence, Scales};
use super::sentence::sentence;
use super::statistics::{SIGNIFICANCE, holm, is_tie};
use crate::metrics::Metric;

/// Past this many models, only the pairs with the leader or the baseline in them are tested.
const MOST_FULLY_COMPARED: usize = 20;

/// One data set's models, compared by its first metric.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// The conclusion, in plain words.
    pub sentence: String,
    /// What the intervals and p-values come from, unless there are too few test rows for any.
    pub test: Option<Test>,
    /// The baseline and each `[[model]]` table that has a score, from the best to the worst.
    pub ranking: Vec<Contender>,
    /// The pairs that were tested.
    pub comparisons: Vec<Comparison>,
}

/// A way to tell a difference from luck.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Test {
    /// Nadeau and Bengio's t-test on the folds' scores.
    CorrectedResampled,
    /// A paired t-test on each test row's, or group's, influence on the score.
    PairedRows,
}

/// One `[[model]]` table, as its best candidate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contender {
    /// The table's name, with a number if an earlier one has the same.
    pub model: String,
    /// The number of its best candidate. The baseline has 0.
    pub candidate: usize,
    /// How many scored candidates that is the best of.
    pub best_of: usize,
    /// The candidate's score, corrected for having been chosen by it.
    pub estimate: f64,
    /// The size of that correction.
    pub optimism: f64,
    /// The 95% confidence interval of the estimate.
    pub interval: Option<[f64; 2]>,
    /// The settings of `grid` or `tune` that might do better beyond the values tried.
    pub edges: Vec<Edge>,
}

/// The test of one pair of models.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    /// The one that ranks higher.
    pub better: String,
    /// The other.
    pub worse: String,
    /// The gap between their estimates.
    pub difference: f64,
    /// The two-sided p-value, with Holm's adjustment for all pairs.
    pub p_value: f64,
}

impl Comparison {
    /// Whether the difference is more than luck.
    pub fn is_real(&self) -> bool {
        self.p_value < SIGNIFICANCE
    }
}

impl Verdict {
    /// A contender's place, from 1. Those whose estimates tie share one.
    pub fn rank(&self, contender: &Contender) -> usize {
        1 + self.ranking.iter().take_while(|it| !is_tie(it.estimate, contender.estimate)).count()
    }

    /// Compares contenders, each of which comes with its [`Scales::evidence`].
    pub(super) fn new(
        metric: Metric,
        scales: &Scales<'_>,
        mut all: Vec<(Contender, Evidence)>,
    ) -> Self {
        all.sort_by(|(a, _), (b, _)| {
            (metric.sign() * b.estimate).total_cmp(&(metric.sign() * a.estimate))
        });
        let (least, most) = metric.bounds();
        for (Contender { candidate, estimate, interval, optimism, .. }, evidence) in &mut all {
            // Some of the baseline's scores are certain, such as an `auc` of a half.
            let floor = if *candidate == 0 { 0.0 } else { scales.least_margin() };
            let margin = scales.uncertainty(evidence, *optimism).map(|it| it.margin().max(floor));
            *interval = margin.map(|it| [(*estimate - it).max(least), (*estimate + it).min(most)]);
        }
        let count = all.len();
        let is_tested = |&(a, b): &(usize, usize)| {
            count <= MOST_FULLY_COMPARED
                || a == 0
                || all[a].0.candidate == 0
                || all[b].0.candidate == 0
        };
        let compare = |(a, b): (usize, usize)| {
            let ((better, of_better), (worse, of_worse)) = (&all[a], &all[b]);
            let is_level = is_tie(better.estimate, worse.estimate);
            let difference = if is_level { 0.0 } else { (better.estimate - worse.estimate).abs() };
            let p_value = scales
                .uncertainty(&of_better.less(of_worse), better.optimism.hypot(worse.optimism))?
                .p_value(difference);
            Some(Comparison {
                better: better.model.clone(),
                worse: worse.model.clone(),
                difference,
                p_value,
            })
        };
        let pairs = (0..count).flat_map(|a| (a + 1..count).map(move |b| (a, b)));
        let mut comparisons: Vec<Comparison> =
            pairs.clone().filter(is_tested).filter_map(compare).collect();
        let p_values: Vec<f64> = comparisons.iter().map(|it| it.p_value).collect();
        for (comparison, adjusted) in comparisons.iter_mut().zip(holm(&p_values, pairs.count())) {
            comparison.p_value = adjusted;
        }

        let ranking: Vec<Contender> = all.into_iter().map(|(contender, _)| contender).collect();
        let names: Vec<&str> = ranking.iter().map(|it| it.model.as_str()).collect();
        let real = comparisons.iter().filter(|it| it.is_real());
        let wins: HashSet<(&str, &str)> =
            real.map(|it| (it.better.as_str(), it.worse.as_str())).collect();
        let sentence = match count {
            0 => format!("{metric} is undefined on these test rows, so there is no ranking"),
            1 => "no model could be scored".into(),
            _ if comparisons.is_empty() => {
                "the test rows are too few, or too alike, to compare the models".into()
            }
            _ if wins.iter().all(|&(_, worse)| worse != BASELINE) => {
                "no model is shown to beat the baseline".into()
            }
            _ => sentence(&names, |a, b| wins.contains(&(a, b))),
        };
        Self { sentence, test: scales.test, ranking, comparisons }
    }
}
