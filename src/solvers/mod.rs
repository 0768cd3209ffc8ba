//! Numerical cores, one of each. Learners are thin formulations over them.
