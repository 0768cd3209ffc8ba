//! Trains a model as a user does, and reads what it shows.

use bakeoff::TrainedModel;
use bakeoff::learners::{Body, Cell};

use crate::support::Sandbox;

/// A model that `bakeoff train` saved.
pub struct Shown {
    sandbox: Sandbox,
    /// What training wrote to standard error.
    pub notices: String,
    pub model: TrainedModel,
}

impl Shown {
    /// `flags` are separated by spaces.
    #[track_caller]
    pub fn of_file(path: &str, learner: &str, flags: &str) -> Self {
        Self::in_sandbox(Sandbox::new(), path, learner, flags)
    }

    #[track_caller]
    pub fn of_csv(csv: &str, learner: &str, flags: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("d.csv", csv);
        Self::in_sandbox(sandbox, "d.csv", learner, flags)
    }

    #[track_caller]
    fn in_sandbox(sandbox: Sandbox, path: &str, learner: &str, flags: &str) -> Self {
        let mut arguments = vec!["train", path, "-l", learner, "-o", "m"];
        arguments.extend(flags.split_whitespace());
        let notices = sandbox.bakeoff(&arguments).succeeded().stderr;
        Self { model: TrainedModel::load(sandbox.path("m")).unwrap(), sandbox, notices }
    }

    /// The output of `bakeoff show`, with single spaces.
    pub fn text(&self) -> String {
        let text = self.sandbox.bakeoff(&["show", "m"]).succeeded().stdout;
        text.lines().map(|it| it.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
    }

    /// The values, or the probabilities, that are predicted for `csv`, and the notices.
    pub fn predict(&self, csv: &str) -> (Vec<f64>, String) {
        self.sandbox.write("q.csv", csv);
        let flags = if self.model.classes().is_empty() { &[][..] } else { &["--proba"] };
        let ended = self.sandbox.bakeoff(&[&["predict", "m", "q.csv"], flags].concat()).succeeded();
        let cells = ended.stdout.lines().skip(1).flat_map(|it| it.split(',').skip(flags.len()));
        (cells.map(|cell| cell.parse().unwrap()).collect(), ended.stderr)
    }

    /// The numbers in one column of each table in turn.
    pub fn column(&self, column: usize) -> Vec<f64> {
        let rows = tables(&self.model).concat();
        rows.iter().filter_map(|row| number(row.get(column)?)).collect()
    }
}

/// The rows of each table that a model shows.
pub fn tables(model: &TrainedModel) -> Vec<Vec<Vec<Cell>>> {
    let rows = |body| match body {
        Body::Table { rows, .. } => Some(rows),
        _ => None,
    };
    model.explain().into_iter().filter_map(|section| rows(section.body)).collect()
}

pub fn number(cell: &Cell) -> Option<f64> {
    if let Cell::Number(number) = cell { Some(*number) } else { None }
}

/// `tolerance` is relative for numbers larger than one.
#[track_caller]
pub fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * b.abs().max(1.0);
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_near),
        "{found:?} is not {expected:?}"
    );
}
