//! Tree growth: one grower, and a splitter for each way of choosing tests.
//!
//! | Splitter | Chooses | Grows |
//! |---|---|---|
//! | [`cart`] | the best binary test over all columns | a [`DecisionTree`] |
//! | `multiway` | the tests of ID3 and C4.5 | a [`DecisionTree`] |
//! | [`random`] | the best binary test over a few columns drawn at each node | a flat tree |
//! | [`gradient`] | the best second-order step, from histograms | a flat tree |
//!
//! [`trend`] adapts `cart` to linear leaves. `stream` grows a tree from rows that pass once, and
//! `covering` grows rules; both use the splitters' tallies and searches.

mod bins;
pub mod cart;
mod columns;
pub(crate) mod covering;
mod decision;
pub mod gradient;
mod grower;
pub(crate) mod multiway;
pub mod random;
pub mod relevance;
mod samples;
mod search;
pub(crate) mod stream;
mod tally;
pub mod trend;

pub use bins::{ByteRows, RankedRows};
pub use decision::{Answer, DecisionTree, Missing, Node, Test};
pub use samples::{Outcomes, Sample};
pub use search::Impurity;
