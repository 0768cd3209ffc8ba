//! Which model is best, and which differences are more than luck.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::baseline::BASELINE;
use super::evidence::Scales;
use super::statistics::{SIGNIFICANCE, critical_difference, friedman, holm, is_tie};
use super::{DataSummary, Edge};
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
        mut all: Vec<(Contender, Vec<f64>)>,
    ) -> Self {
        all.sort_by(|(a, _), (b, _)| {
            (metric.sign() * b.estimate).total_cmp(&(metric.sign() * a.estimate))
        });
        let (least, most) = metric.bounds();
        for (Contender { estimate, interval, optimism, .. }, evidence) in &mut all {
            let margin = scales.uncertainty(evidence, *optimism).map(|it| it.margin());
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
            let gaps: Vec<f64> = of_better.iter().zip(of_worse).map(|(a, b)| a - b).collect();
            let is_level = is_tie(better.estimate, worse.estimate);
            let difference = if is_level { 0.0 } else { (better.estimate - worse.estimate).abs() };
            let p_value = scales
                .uncertainty(&gaps, better.optimism.hypot(worse.optimism))?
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

/// The models that have a score on every data set, compared by their ranks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Overall {
    /// The conclusion, in plain words.
    pub sentence: String,
    /// How many data sets have a ranking.
    pub data_sets: usize,
    /// From the best to the worst.
    pub ranking: Vec<MeanRank>,
    /// The models that lack a score on some of the data sets.
    pub left_out: Vec<String>,
    /// Friedman's chi-squared, corrected for ties.
    pub statistic: f64,
    /// The chance of so large a statistic if no model were better than another.
    pub p_value: f64,
    /// The least gap in mean rank that Nemenyi's test calls real.
    pub critical_difference: f64,
}

/// One model's place across the data sets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MeanRank {
    /// See [`Contender::model`].
    pub model: String,
    /// Its mean rank, where 1 is the best.
    pub rank: f64,
}

impl Overall {
    /// The baseline is left out, because its last places would make any set of models differ.
    pub(super) fn across(data: &[DataSummary]) -> Option<Self> {
        let ranked: Vec<&DataSummary> =
            data.iter().filter(|it| it.verdict.ranking.len() > 1).collect();
        let merits: Vec<HashMap<&str, f64>> = (ranked.iter())
            .map(|data| {
                let all = data.verdict.ranking.iter();
                all.map(|it| (it.model.as_str(), data.metrics[0].sign() * it.estimate)).collect()
            })
            .collect();
        let models: Vec<&str> =
            (ranked.first()?.verdict.ranking.iter().map(|it| it.model.as_str()))
                .filter(|&model| {
                    model != BASELINE && merits.iter().all(|it| it.contains_key(model))
                })
                .collect();
        if models.len() < 2 || ranked.len() < 2 {
            return None;
        }
        let scores: Vec<Vec<f64>> =
            merits.iter().map(|of| models.iter().map(|model| of[model]).collect()).collect();
        let (test, gap) = (friedman(&scores), critical_difference(models.len(), ranked.len()));
        let ranks: HashMap<&str, f64> = models.iter().copied().zip(test.mean_ranks).collect();
        let all = ranked.iter().flat_map(|data| &data.verdict.ranking).map(|it| &it.model);
        let left_out: BTreeSet<&String> =
            all.filter(|it| *it != BASELINE && !ranks.contains_key(it.as_str())).collect();
        let mut names = models;
        names.sort_by(|a, b| ranks[a].total_cmp(&ranks[b]));
        Some(Self {
            sentence: sentence(&names, |a, b| {
                test.p_value < SIGNIFICANCE && ranks[b] - ranks[a] > gap
            }),
            data_sets: ranked.len(),
            ranking: names
                .iter()
                .map(|&model| MeanRank { model: model.into(), rank: ranks[model] })
                .collect(),
            left_out: left_out.into_iter().cloned().collect(),
            statistic: test.statistic,
            p_value: test.p_value,
            critical_difference: gap,
        })
    }

    /// Whether the two are far enough apart for the difference to be more than luck.
    pub fn tells_apart(&self, a: &MeanRank, b: &MeanRank) -> bool {
        self.p_value < SIGNIFICANCE && (a.rank - b.rank).abs() > self.critical_difference
    }
}

/// Says who shares the lead among `names`, which come best first, and whom they beat. If the
/// baseline is among them, some model must beat it.
fn sentence<'a>(names: &[&'a str], beats: impl Fn(&'a str, &'a str) -> bool) -> String {
    let mut top: Vec<&str> = Vec::new();
    for &name in names.iter().filter(|&&it| it != BASELINE) {
        if top.iter().all(|&other| !beats(other, name)) {
            top.push(name);
        }
    }
    let (by_all, mut by_some): (Vec<&str>, Vec<&str>) =
        (names.iter().filter(|it| !top.contains(it)))
            .partition(|&&it| top.iter().all(|&other| beats(other, it)));
    let mut parts = Vec::new();
    if top.len() > 1 {
        parts.push(format!("{} cannot be told apart", listed(&top)));
    }
    if !by_all.is_empty() {
        let subject = match top.len() {
            1 => format!("{} beats", top[0]),
            2 => "both beat".into(),
            _ => "all beat".into(),
        };
        parts.push(format!("{subject} {}", listed(&by_all)));
    }
    let is_baseline_left = by_some.extract_if(.., |it| *it == BASELINE).count() > 0;
    by_some.retain(|it| beats(names[0], it));
    if !by_some.is_empty() {
        let also = if by_all.is_empty() { "" } else { "also " };
        parts.push(format!("{} {also}beats {}", names[0], listed(&by_some)));
    }
    if is_baseline_left {
        let winners: Vec<&str> = names.iter().copied().filter(|it| beats(it, BASELINE)).collect();
        let verb = if winners.len() == 1 { "is" } else { "are" };
        parts.push(format!("only {} {verb} shown to beat the baseline", listed(&winners)));
    }
    parts.join("; ")
}

fn listed(names: &[&str]) -> String {
    const MOST_NAMED: usize = 8;
    let spoken =
        |&name: &&str| if name == BASELINE { "the baseline".into() } else { name.to_owned() };
    let mut words: Vec<String> = names.iter().map(spoken).collect();
    if words.len() > MOST_NAMED + 1 {
        words.splice(MOST_NAMED.., [format!("{} more", names.len() - MOST_NAMED)]);
    }
    match words.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => words.concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sentence_says_no_more_than_the_tests() {
        let names = ["svm", "logistic", "tree", BASELINE];
        let place = |name| names.iter().position(|it| *it == name).unwrap();
        let said =
            |wins: &[(usize, usize)]| sentence(&names, |a, b| wins.contains(&(place(a), place(b))));
        assert_eq!(
            said(&[(1, 3)]),
            "svm, logistic and tree cannot be told apart; only logistic is shown to beat the baseline"
        );
        assert_eq!(
            said(&[(1, 2), (0, 3), (1, 3)]),
            "svm and logistic cannot be told apart; both beat the baseline"
        );
        assert_eq!(said(&[(0, 1), (0, 2), (0, 3)]), "svm beats logistic, tree and the baseline");
        assert_eq!(
            said(&[(0, 2), (0, 3), (1, 2), (1, 3)]),
            "svm and logistic cannot be told apart; both beat tree and the baseline"
        );
        assert_eq!(
            said(&[(0, 2), (0, 3), (1, 3)]),
            "svm and logistic cannot be told apart; both beat the baseline; svm also beats tree"
        );
    }
}
