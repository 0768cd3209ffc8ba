//! The experiment file, the plan made from it, and running that plan.
//!
//! [`Experiment::read`] checks the file, [`Plan::new`] loads the data and fixes the folds, and
//! [`Plan::run`] fits and scores every candidate.

mod baseline;
mod bench;
mod document;
mod evaluation;
mod file;
mod folder;
mod models;
mod plan;
mod predictions;
mod results;
mod run;
mod scoring;

pub use evaluation::{Evaluation, Method};
pub use file::Experiment;
pub use folder::Folder;
pub use models::{Candidate, ModelTable};
pub use plan::{Group, Plan, PlannedData};
pub use results::{DataSummary, Entry, FoldScores, Spread, Status, Summary, Timing};
pub use run::Progress;
