//! The experiment that `compare` runs: models and small grids that suit the data's size and kind.
//!
//! It uses `grid`, not `tune`: the winner's score is corrected for the choice without any refit.

use std::fmt::Write;

use super::baseline::rare_class_notice;
use crate::base::Cells;
use crate::base::split::Population;
use crate::base::{Error, Result, Target};
use crate::data::{ColumnKind, Dataset, Source};
use crate::metrics::Metric;

/// Up to this many rows, a wider search and calibrated probabilities take only moments.
const SMALL_ROWS: usize = 2000;
/// A kernel machine's time grows with the square of the rows.
const MOST_KERNEL_ROWS: usize = 12_000;
/// A stack fits each member six times, and calibrates each of its SVMs.
const MOST_STACKED_ROWS: usize = 5000;
const MOST_NEIGHBOUR_ROWS: usize = 200_000;
/// Boosting grows a tree for each class, and an SVM solves a problem for each pair.
const MOST_CLASSES: usize = 50;
/// A tree tests one column at a time, which says little of a row among so many.
const MOST_TREE_COLUMNS: usize = 5000;
const MOST_READABLE_COLUMNS: usize = 200;

/// An experiment file made for one data set.
#[derive(Clone, Debug)]
pub(crate) struct LineUp {
    /// The file's text.
    pub text: String,
    /// Each learner that it leaves out for this data, with the reason.
    pub left_out: Vec<String>,
    /// Why it does not rank by accuracy, if a class is rare.
    pub notice: Option<String>,
}

impl LineUp {
    /// The line-up for `data`, which was read from `source`.
    pub fn new(source: &Source, data: &Dataset, seed: u64) -> Result<Self> {
        let source = Source { task: Some(data.rows.y.task()), ..source.clone() };
        let source = toml::to_string(&source).map_err(Error::input)?;
        let ranker =
            if data.rows.y.classes() == 2 { Metric::Auc } else { Metric::BalancedAccuracy };
        let notice = rare_class_notice(data, ranker);
        let mut line_up = Self { text: String::new(), left_out: Vec::new(), notice };
        line_up.add_models(data);
        let notes: String =
            line_up.left_out.iter().map(|it| format!("# Left out {it}.\n")).collect();
        line_up.text = format!(
            "# Written by `bakeoff compare`. Copy it, edit it, and give it to `bakeoff run`.\n{notes}\n\
             seed = {seed}\n\n[[data]]\n{source}\n[evaluation]\n{}{}",
            evaluation(data, line_up.notice.is_some()),
            line_up.text
        );
        Ok(line_up)
    }

    fn add_models(&mut self, data: &Dataset) {
        let (x, rows) = (&data.rows.x, data.rows.y.rows());
        let classes = if let Target::Classes { count, .. } = data.rows.y { count } else { 0 };
        let (is_small, is_image) = (rows <= SMALL_ROWS, data.schema.image.is_some());
        let sized = |small: &'static str, large: &'static str| if is_small { small } else { large };
        let too_wide = (x.columns() > MOST_TREE_COLUMNS)
            .then(|| format!("{} columns are too many for trees", x.columns()));
        let too_many_classes =
            (classes > MOST_CLASSES).then(|| format!("it is slow on {classes} classes"));
        let too_long =
            |most: usize| (rows > most).then(|| format!("it is slow on more than {most} rows"));

        if classes == 0 {
            self.add("linear", "grid = { l2 = [0.0001, 0.01, 1, 10, 100, 1000, 10000] }", None);
        } else {
            self.add(
                "naive_bayes",
                if are_counts(data) { "numeric = \"multinomial\"" } else { "" },
                None,
            );
            self.add("logistic", "grid = { c = [0.001, 0.01, 0.1, 1, 10, 100] }", None);
        }
        let k: Vec<usize> =
            [1, 3, 7, 15, 31, 63].into_iter().filter(|&k| k == 1 || 3 * k <= rows).collect();
        let metric = if x.is_sparse() { "metric = \"cosine\"\n" } else { "" };
        let knn = format!("{metric}grid = {{ k = {k:?}, weights = [\"uniform\", \"distance\"] }}");
        self.add("knn", &knn, too_long(MOST_NEIGHBOUR_ROWS));
        if x.is_sparse() {
            self.add(
                "svm",
                "kernel = \"linear\"\ngrid = { c = [0.01, 0.1, 1] }",
                too_many_classes.clone(),
            );
        } else {
            let grid =
                sized("grid = { c = [0.1, 0.3, 1, 3, 10, 30] }", "grid = { c = [0.3, 1, 3, 10] }");
            self.add("svm", grid, too_long(MOST_KERNEL_ROWS).or(too_many_classes.clone()));
        }
        let of_pixels = is_image.then(|| "it makes little of single pixels".to_owned());
        self.add(
            "tree",
            "min_leaf = 3\ngrid = { max_depth = [2, 4, 6, 9, 14, \"none\"] }",
            too_wide.clone().or(of_pixels.clone()),
        );
        self.add(
            "forest",
            sized(
                "trees = 300\ngrid = { min_leaf = [1, 4] }",
                "trees = 200\ngrid = { max_depth = [8, 16, \"none\"] }",
            ),
            too_wide.clone(),
        );
        let many_columns = (x.columns() > MOST_READABLE_COLUMNS)
            .then(|| format!("its equations would not be readable with {} columns", x.columns()));
        if classes == 0 {
            self.add("model_tree", "", many_columns.clone());
            self.add("mars", "grid = { degree = [1, 2] }", many_columns);
        } else if is_small {
            self.add("rule_set", "", too_wide.clone().or(of_pixels.clone()));
        }
        let boosting = sized(
            "learning_rate = 0.05\ngrid = { max_leaves = [4, 16], rounds = [10, 25, 50, 100, 200, 400] }",
            "grid = { max_leaves = [8, 32], rounds = [25, 50, 100, 200, 400] }",
        );
        self.add(
            "gradient_boosting",
            boosting,
            too_wide.clone().or(too_many_classes.clone()).or(of_pixels),
        );
        self.add("mlp", sized("", "epochs = 40\npatience = 5"), None);
        if is_image {
            self.add(
                "cnn",
                sized("conv = [16, 32]", "conv = [16, 32]\nepochs = 8\npatience = 2"),
                None,
            );
        }
        let linear = if classes == 0 { "\"linear\"" } else { "\"logistic\", \"naive_bayes\"" };
        let members =
            format!("members = [{{ learner = \"forest\", trees = 200 }}, \"svm\", {linear}]");
        self.add(
            "stacking",
            &members,
            too_long(MOST_STACKED_ROWS).or(too_wide).or(too_many_classes),
        );
    }

    fn add(&mut self, learner: &str, settings: &str, reason_against: Option<String>) {
        match reason_against {
            Some(reason) => self.left_out.push(format!("{learner}: {reason}")),
            None => {
                let table = format!("[[model]]\nlearner = \"{learner}\"\n{settings}");
                let _ = writeln!(self.text, "\n{}", table.trim_end());
            }
        }
    }
}

/// Whether the rows are sparse and none of their numbers is negative, as words' counts are.
fn are_counts(data: &Dataset) -> bool {
    let is_numeric = data.schema.columns.iter().all(|it| matches!(it.kind, ColumnKind::Numeric(_)));
    matches!(data.rows.x.cells(), Cells::Sparse(rows) if is_numeric && rows.values.iter().all(|&it| it >= 0.0))
}

/// Few rows need repeats to settle a score, and many need no more than one split.
fn evaluation(data: &Dataset, has_rare_class: bool) -> String {
    const MOST_CROSS_VALIDATED_CELLS: usize = 10_000_000;
    let rows = &data.rows;
    let most_folds = Population { y: &rows.y, groups: rows.groups.as_deref() }.most_folds();
    let split = match rows.y.rows() {
        _ if data.test.is_some() || data.folds.is_some() => "# The data has its own split.".into(),
        count
            if count > 200_000
                || rows.x.stored_cells() > MOST_CROSS_VALIDATED_CELLS && count > SMALL_ROWS =>
        {
            "test_fraction = 0.2".into()
        }
        ..=500 if most_folds > 10 => "folds = 10\nrepeats = 3".into(),
        count => format!("folds = {}", most_folds.clamp(2, if count > 5000 { 5 } else { 10 })),
    };
    let mut metrics = match rows.y {
        Target::Values(_) => vec!["rmse", "mae", "r2"],
        Target::Classes { count: 2, .. } => vec!["auc", "accuracy", "f1"],
        Target::Classes { count: ..=MOST_CLASSES, .. } => {
            vec!["accuracy", "balanced_accuracy", "auc"]
        }
        Target::Classes { .. } => vec!["accuracy", "balanced_accuracy"],
    };
    if has_rare_class {
        metrics.sort_by_key(|&metric| metric != "balanced_accuracy");
    }
    metrics.extend((metrics.contains(&"auc") && rows.y.rows() <= SMALL_ROWS).then_some("log_loss"));
    format!("{split}\nmetrics = {metrics:?}\n")
}
