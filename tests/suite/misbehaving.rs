//! A learner that goes wrong costs only its own result.

use std::sync::Arc;

use bakeoff::base::{Archive, Prediction, Task, View};
use bakeoff::experiment::{Experiment, Folder, Plan, Status};
use bakeoff::learners::{Context, Examples, Learner, Loading, Model, Outputs, Section};
use bakeoff::report::terminal;
use bakeoff::{Device, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::support::Sandbox;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
enum Vice {
    #[default]
    Panics,
    SaysNan,
    SkipsRows,
    StopsEarly,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
struct Rogue {
    vice: Vice,
}

impl Learner for Rogue {
    const NAME: &'static str = "rogue";
    const TASKS: &'static [Task] = &[Task::Regression];
    type Model = Self;

    fn depends_on_units(&self) -> bool {
        false
    }

    fn fit(&self, _: &Context, _: &Examples) -> Result<Self> {
        assert_ne!(self.vice, Vice::Panics, "on purpose");
        Ok(self.clone())
    }

    fn load(&self, _: &mut Archive, _: &Loading) -> Result<Self> {
        Ok(self.clone())
    }
}

impl Model for Rogue {
    fn predict(&self, _: &Device, x: &View, _: Outputs) -> Result<Prediction> {
        let value = if self.vice == Vice::SaysNan { f64::NAN } else { 0.0 };
        Ok(Prediction::Values(vec![value; x.len() - usize::from(self.vice == Vice::SkipsRows)]))
    }

    fn save(&self, _: &mut Archive) {}

    fn explain(&self, _: &Loading) -> Vec<Section> {
        Vec::new()
    }

    fn unconverged(&self) -> Option<String> {
        (self.vice == Vice::StopsEarly).then(|| "out of steps".into())
    }
}

#[test]
fn the_other_candidates_are_still_scored() {
    let sandbox = Sandbox::new();
    let text = "data.generate = { rows = 100, columns = 3 }\n\
                model = { learner = 'knn', grid.k = [1, 2, 3, 4, 5] }";
    let mut experiment = Experiment::parse(text, &sandbox.path("e.toml")).unwrap();
    let vices = [Vice::Panics, Vice::SaysNan, Vice::SkipsRows, Vice::StopsEarly];
    for (candidate, vice) in experiment.models[0].candidates.iter_mut().zip(vices) {
        candidate.recipe.learner = Arc::new(Rogue { vice });
    }
    let (device, folder) = (Device::cpu(), Folder::open(&sandbox.path("out"), []).unwrap());
    let plan = Plan::new(&experiment, device.memory()).unwrap();
    let summary = plan.run(&device, &folder, &()).unwrap();

    let statuses: Vec<Status> = summary.results.iter().map(|entry| entry.status).collect();
    let failed = Status::Failed;
    assert_eq!(statuses, [failed, failed, failed, Status::Unconverged, Status::Ok]);
    assert_eq!(summary.results[3].metrics.len(), 3, "an unconverged fit is scored");
    let ranking = terminal::ranking(&summary);
    for part in ["internal error", "not a finite number", "k=4 did not converge: out of steps"] {
        assert!(ranking.contains(part), "no {part} in:\n{ranking}");
    }
}
