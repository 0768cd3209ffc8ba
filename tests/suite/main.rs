//! Every integration test, in one binary to save link time.

mod compare;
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
mod report;
mod resume;
mod run;
mod shown;
mod splits;
mod support;
mod trees;
mod tune;
mod uci;
mod verdict;
