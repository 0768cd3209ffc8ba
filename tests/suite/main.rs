//! Every integration test, in one binary to save link time.

mod support;
