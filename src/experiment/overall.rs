//! Which model is best across several data sets.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::DataSummary;
use super::baseline::BASELINE;
use super::sentence::sentence;
use super::statistics::{SIGNIFICANCE, critical_difference, friedman};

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
    /// See [`Contender::model`](super::Contender::model).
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
