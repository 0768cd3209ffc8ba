//! Terminal, CSV, JSON and HTML views of results.

pub(crate) mod devices;
pub mod explanation;
pub mod files;
mod html;
pub(crate) mod inspection;
pub mod learners;
mod listing;
pub(crate) mod predictions;
mod settings;
pub mod terminal;
pub(crate) mod text;
pub mod tree;
