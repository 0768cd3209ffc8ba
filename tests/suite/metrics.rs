//! Metrics against scikit-learn's recorded values and worked examples.

use std::collections::HashMap;

use bakeoff::base::{Prediction, Target};
use bakeoff::metrics::{Metric, Threshold, Truth};
use clap::ValueEnum;
use ndarray::Array2;
use proptest::prelude::*;
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
struct Case {
    y: Vec<f64>,
    said: Vec<f64>,
    /// Each row's probabilities. Regression has none.
    #[serde(default)]
    p: Vec<Vec<f64>>,
    weights: Option<Vec<f64>>,
    scores: HashMap<Metric, f64>,
}

impl Case {
    /// Two classes, from the second one's probabilities.
    fn binary(y: &[u8], p: &[f64]) -> Self {
        Self {
            y: y.iter().copied().map(f64::from).collect(),
            said: p.iter().map(|&p| f64::from(p > 0.5)).collect(),
            p: p.iter().map(|&p| vec![1.0 - p, p]).collect(),
            ..Self::default()
        }
    }

    fn score(&self, metric: Metric) -> Option<f64> {
        let labels = |values: &[f64]| values.iter().map(|&it| it as u32).collect::<Vec<_>>();
        let (y, prediction) = match self.p.first().map(Vec::len) {
            None => (Target::Values(self.y.clone().into()), Prediction::Values(self.said.clone())),
            Some(count) => {
                let p = Array2::from_shape_vec((self.y.len(), count), self.p.concat());
                (
                    Target::Classes { labels: labels(&self.y).into(), count },
                    Prediction::Classes { labels: labels(&self.said), probabilities: p.ok() },
                )
            }
        };
        let truth = Truth { y, weights: self.weights.clone().map(Into::into), positive: 1 };
        truth.score(&[metric], &prediction, 0..self.y.len())[0]
    }

    #[track_caller]
    fn expect(&self, metric: Metric, expected: f64) {
        let score = self.score(metric).unwrap();
        assert!((score - expected).abs() < 1e-12, "{metric} is {score}, not {expected}: {self:?}");
    }
}

#[test]
fn every_metric_agrees_with_scikit_learn() {
    #[derive(Deserialize)]
    struct Recorded {
        cases: Vec<Case>,
    }
    let Recorded { cases } =
        serde_json::from_str(include_str!("../fixtures/metrics.json")).unwrap();
    for &metric in Metric::value_variants() {
        let scored: Vec<_> =
            cases.iter().filter(|case| case.scores.contains_key(&metric)).collect();
        assert!(scored.iter().any(|case| case.weights.is_some()), "{metric} has no weighted case");
        scored.iter().for_each(|case| case.expect(metric, case.scores[&metric]));
    }
}

#[test]
fn rates_of_a_worked_confusion_matrix() {
    let y = [vec![1; 5], vec![0; 3], vec![1; 4], vec![0; 8]].concat();
    let case = Case::binary(&y, &[vec![1.0; 8], vec![0.0; 12]].concat());
    case.expect(Metric::Fpr, 3.0 / 11.0);
    case.expect(Metric::Fnr, 4.0 / 9.0);
    case.expect(Metric::Recall, 5.0 / 9.0);
    case.expect(Metric::Specificity, 8.0 / 11.0);
    case.expect(Metric::Precision, 5.0 / 8.0);
    case.expect(Metric::Npv, 8.0 / 12.0);
    case.expect(Metric::Accuracy, 13.0 / 20.0);
    case.expect(Metric::F1, 10.0 / 17.0);
}

#[test]
fn log_loss_survives_a_class_absent_from_the_fold() {
    let p = vec![vec![0.5, 0.25, 0.25], vec![0.1, 0.1, 0.8]];
    let case = Case { y: vec![0.0, 2.0], said: vec![0.0, 2.0], p, ..Case::default() };
    assert!((case.score(Metric::LogLoss).unwrap() - 0.458145).abs() < 1e-6);
}

#[test]
fn only_equal_scores_are_ties() {
    Case::binary(&[1, 0, 0, 1, 0], &[0.7, 0.2, 0.7, 0.2, 0.1]).expect(Metric::Auc, 2.0 / 3.0);
    Case::binary(&[0, 1, 0, 1], &[1e-12, 3e-12, 2e-12, 4e-12]).expect(Metric::Auc, 1.0);
}

#[test]
fn a_target_that_never_varies_leaves_metrics_undefined() {
    let positives = Case::binary(&[1, 1], &[0.9, 0.2]);
    positives.expect(Metric::Recall, 0.5);
    positives.expect(Metric::Accuracy, 0.5);
    for metric in [Metric::Auc, Metric::Specificity, Metric::Mcc, Metric::F1, Metric::Precision] {
        assert_eq!(positives.score(metric), None, "{metric}");
    }
    let constant = Case { y: vec![0.1; 3], said: vec![0.2; 3], ..Case::default() };
    assert_eq!(constant.score(Metric::R2), None);
    let weightless = Case { weights: Some(vec![0.0; 3]), ..constant };
    assert_eq!(weightless.score(Metric::Mae), None);
}

#[test]
fn r2_does_not_depend_on_the_units() {
    for unit in [1e-200, 1.0, 1e200] {
        let scaled = |values: [f64; 3]| values.map(|value| value * unit).to_vec();
        let case = Case { y: scaled([1., 2., 3.]), said: scaled([1., 2., 4.]), ..Case::default() };
        case.expect(Metric::R2, 0.5);
    }
}

#[test]
fn the_best_threshold_for_a_rate_of_errors_makes_it_least() {
    let y = Target::Classes { labels: [0, 1].into(), count: 2 };
    let truth = Truth { y, weights: None, positive: 1 };
    let shares = ndarray::array![[0.75, 0.25], [0.25, 0.75]];
    for metric in [Metric::Fpr, Metric::Fnr] {
        assert_eq!(Threshold::best(metric, &truth, shares.view()).probability, 0.5, "{metric}");
    }
}

#[test]
fn no_rows_give_no_curves() {
    let y = Target::Classes { labels: Vec::new().into(), count: 2 };
    assert_eq!(Truth { y, weights: None, positive: 1 }.curves(&Array2::zeros((0, 2))), None);
}

proptest! {
    #![proptest_config(crate::support::seeded(200))]

    #[test]
    fn a_whole_weight_counts_as_that_many_copies(
        rows in prop::collection::vec((0..2_u8, 0..=4_u8, 0..4_usize), 1..20),
    ) {
        let case = |rows: &[(u8, u8, usize)]| {
            let (y, p): (Vec<_>, Vec<_>) = rows.iter().map(|it| (it.0, f64::from(it.1) / 4.0)).unzip();
            Case::binary(&y, &p)
        };
        let copies: Vec<_> = rows.iter().flat_map(|&row| vec![row; row.2]).collect();
        prop_assume!(!copies.is_empty());
        let weights = Some(rows.iter().map(|row| row.2 as f64).collect());
        let (weighted, copied) = (Case { weights, ..case(&rows) }, case(&copies));
        for &metric in Metric::value_variants().iter().filter(|it| it.task() != bakeoff::base::Task::Regression) {
            match copied.score(metric) {
                Some(expected) => weighted.expect(metric, expected),
                None => prop_assert_eq!(weighted.score(metric), None),
            }
        }
    }
}
