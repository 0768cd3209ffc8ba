//! Every integration test, in one binary to save link time.

mod docs;
mod every_learner;
mod experiment_file;
mod metrics;
mod misbehaving;
mod models;
mod run;
mod splits;
mod support;
mod uci;
