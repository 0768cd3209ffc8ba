//! A `[[model]]` table turned into transforms plus a learner, and the model that they make.

mod arrays;
mod budget;
pub mod keys;
mod member;
mod model_file;
mod preparation;
mod prepared;
mod recipe;
pub mod registry;
mod resampling;
mod selection;
mod stored_encoding;
mod sweep;
mod tensors;
mod trained;
mod trainer;
mod update;
mod weighting;

pub use arrays::Label;
pub(crate) use budget::Need;
pub use preparation::{ClassWeight, Cutoff, Preparation, Resample, SelectBy};
pub use recipe::Recipe;
pub(crate) use recipe::threshold_notice;
pub use trained::TrainedModel;
pub use trainer::Trainer;
pub use update::Update;
pub(crate) use weighting::{check_classes, class_totals};
