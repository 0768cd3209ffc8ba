//! The experiment file, the plan made from it, running that plan, and judging what it found.
//!
//! [`Experiment::read`] checks the file, [`Plan::new`] loads the data and fixes the folds, and
//! [`Plan::run`] does the fits that the folder's store lacks and scores every candidate. The outputs
//! appear after [`files::write`](crate::report::files::write) and [`Folder::commit`].

mod axes;
mod baseline;
mod bench;
mod diagnostics;
mod document;
mod evaluation;
mod evidence;
mod file;
mod fit;
mod fitter;
mod folder;
mod line_up;
mod merge;
mod models;
mod overall;
mod pending;
mod plan;
mod predictions;
mod results;
mod review;
mod run;
mod sbatch;
mod schema;
mod scoring;
mod search;
mod sentence;
mod shard;
mod sheet;
mod slurm;
mod statistics;
mod store;
mod tuning;
mod verdict;
mod winner;

pub use axes::{Edge, End};
pub use diagnostics::{Diagnosis, Diagnostics, Profile};
pub use evaluation::{Evaluation, Method};
pub use file::{Experiment, Timeout};
pub use folder::Folder;
pub use models::{Candidate, ModelTable};
pub use overall::{MeanRank, Overall};
pub use plan::Plan;
pub use predictions::StoredPredictions;
pub use results::{DataSummary, Entry, FoldScores, Spread, Status, Summary, Timing, Tuning};
pub use run::Progress;
pub use search::Strategy;
pub use verdict::{Comparison, Contender, Test, Verdict};
pub use winner::Winner;

pub(crate) use line_up::LineUp;
pub(crate) use pending::Pending;
pub(crate) use plan::PlannedData;
pub(crate) use results::to_json;
pub(crate) use schema::json_schema;
pub(crate) use shard::Shard;
pub(crate) use slurm::Submission;
