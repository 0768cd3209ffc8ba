//! Every integration test, in one binary to save link time.

mod docs;
mod every_learner;
mod experiment_file;
mod knn;
mod linear_models;
mod metrics;
mod misbehaving;
mod models;
mod naive_bayes;
mod networks;
mod reading;
mod run;
mod shown;
mod splits;
mod support;
mod trees;
mod uci;
