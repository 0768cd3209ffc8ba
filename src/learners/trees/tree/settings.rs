//! The settings of a decision tree.

use std::borrow::Cow;
use std::num::NonZeroU32;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::learners::Limit;
use crate::learners::values::{OrUnset, number, read_value};

/// A decision tree: a few tests of single columns lead each row to a leaf, which holds its answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tree {
    /// How it is grown and pruned.
    pub algorithm: Algorithm,
    /// What a test is chosen to improve.
    pub criterion: Criterion,
    /// The most tests on the way to a leaf, or `none`.
    pub max_depth: Limit,
    /// The fewest rows in a leaf: 1 unless given, and 2 for `c45`. Under `c45` and `id3`, two
    /// branches of a test must have this much weight.
    #[serde(with = "OrUnset::<NonZeroU32>", skip_serializing_if = "Option::is_none")]
    pub min_leaf: Option<NonZeroU32>,
    /// The fewest rows in a node that is split.
    pub min_split: NonZeroU32,
    /// For `cart`, what a leaf costs in impurity, as scikit-learn's `ccp_alpha`: more prunes more.
    /// For `c45`, the confidence of error-based pruning, up to 0.5: less prunes more. `auto` is
    /// 0.25 for `c45` and otherwise `none`.
    pub prune: Prune,
}

/// How a tree is grown and pruned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Algorithm {
    /// Two branches per test, for classes or numbers.
    Cart,
    /// C4.5, for classes: a branch per level, and missing cells shared among the branches.
    C45,
    /// ID3, for classes: as `c45`, with no guard against small or useless tests and no pruning.
    Id3,
}

/// What a test is chosen to improve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Criterion {
    /// `gini` or `variance` for `cart`, `gain_ratio` for `c45`, and `entropy` for `id3`.
    Auto,
    /// Gini's index, for `cart`.
    Gini,
    /// The classes' entropy.
    Entropy,
    /// The drop in entropy over the entropy of the branches, for `c45` and `id3`.
    GainRatio,
    /// A number's variance, for `cart`.
    Variance,
}

/// How much is pruned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prune {
    /// As is usual for the algorithm.
    Auto,
    /// Nothing.
    None,
    /// CART's cost of a leaf, or C4.5's confidence.
    By(f64),
}

impl Default for Tree {
    fn default() -> Self {
        Self {
            algorithm: Algorithm::Cart,
            criterion: Criterion::Auto,
            max_depth: Limit(None),
            min_leaf: None,
            min_split: const { NonZeroU32::new(2).unwrap() },
            prune: Prune::Auto,
        }
    }
}

impl Serialize for Prune {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Auto => serializer.serialize_str("auto"),
            Self::None => serializer.serialize_str("none"),
            Self::By(amount) => serializer.serialize_f64(amount),
        }
    }
}

impl<'de> Deserialize<'de> for Prune {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read_value(deserializer, "a number, \"auto\" or \"none\"", |value| match value.as_str() {
            Some("auto") => Some(Self::Auto),
            Some("none") => Some(Self::None),
            _ => number(value).map(Self::By),
        })
    }
}

impl JsonSchema for Prune {
    fn schema_name() -> Cow<'static, str> {
        "Prune".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "anyOf": [{ "type": "number", "minimum": 0 }, { "const": "auto" }, { "const": "none" }]
        })
    }
}
