//! Terminal, CSV, JSON and HTML views of results.

pub mod devices;
pub mod explanation;
pub mod files;
pub mod html;
pub mod inspection;
pub mod learners;
mod listing;
pub mod predictions;
pub mod terminal;
pub mod text;
pub mod tree;
