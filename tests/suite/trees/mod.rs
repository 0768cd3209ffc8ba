//! Trees, forests and boosting.

mod ensembles;
mod nested;
mod reference;
mod show;
mod single;

use bakeoff::base::Task;
use bakeoff::learners::Cell;

use crate::fitted::*;
use crate::support::Sandbox;
