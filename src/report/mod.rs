//! Terminal, CSV and JSON views of results.

pub mod text;
