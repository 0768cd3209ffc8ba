//! A `[[model]]` table turned into transforms plus a learner, and the model that they make.

mod arrays;
pub mod keys;
mod member;
mod model_file;
mod preparation;
mod recipe;
pub mod registry;
mod stored_encoding;
mod trained;
mod trainer;

pub use arrays::Label;
pub use preparation::{ClassWeight, Preparation};
pub(crate) use preparation::{check_classes, class_totals};
pub use recipe::Recipe;
pub use trained::TrainedModel;
pub use trainer::Trainer;
