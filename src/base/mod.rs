//! What everything stands on: errors, tables and views of them, targets and random numbers.

mod archive;
mod error;
mod features;
pub mod memory;
mod outcome;
pub mod random;
mod replace;
mod small;
pub mod split;
mod stop;
mod table;
mod view;

pub use archive::{Archive, Array, Element};
pub use error::{Error, ErrorKind, Result};
pub use features::{FeatureSource, Features};
pub use outcome::{Prediction, Target, Task};
pub(crate) use replace::{hold_file, replace_bytes, replace_file};
pub use small::counted;
pub(crate) use small::{lock, on_pool, picked, ranges, six_digits, unknown};
pub use stop::Stop;
pub use table::{Cells, Row, SparseRows, Table};
pub use view::{Encoding, Indicators, View};
