//! Terminal, CSV and JSON views of results.

pub mod devices;
pub mod explanation;
pub mod files;
pub mod inspection;
pub mod learners;
pub mod predictions;
pub mod terminal;
pub mod text;
pub mod tree;
