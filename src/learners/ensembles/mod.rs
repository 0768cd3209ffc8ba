//! Ensembles of any learners. A member is a model table with its own preparation, so they nest.

mod average;
mod bagging;
mod cascade;
mod handover;
mod panel;
mod stacking;
mod voting;

pub use bagging::{Bagging, BaggingModel};
pub use cascade::{Cascade, CascadeModel};
pub use stacking::{Stacking, StackingModel};
pub use voting::{Say, Vote, Voting, VotingModel};
