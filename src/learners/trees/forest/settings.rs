//! The settings of a random forest.

use std::borrow::Cow;
use std::num::NonZeroU32;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::{Error, Result, Task};
use crate::learners::Limit;
use crate::learners::values::{count, read_value};

/// A random forest: many deep trees, each grown on its own sample of rows and columns, are averaged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Forest {
    /// How many trees there are.
    pub trees: NonZeroU32,
    /// How many columns a node chooses among: a number, a share such as 0.5, or a word. Columns
    /// that do not vary in the node are not counted.
    pub max_features: MaxFeatures,
    /// The most tests on the way to a leaf, or `none`.
    pub max_depth: Limit,
    /// The fewest distinct rows in a leaf.
    pub min_leaf: NonZeroU32,
    /// Whether each tree draws its rows with replacement, rather than taking them all.
    pub bootstrap: bool,
    /// Which measures of the columns' importance `show` prints.
    pub importance: Importance,
}

/// Which measures of the columns' importance are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Importance {
    /// Each column's share of the drop in impurity. It favours columns with many values.
    Impurity,
    /// Also how much a tree's out-of-bag error rises when the column is shuffled.
    Permutation,
}

/// How many columns a node chooses among.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MaxFeatures {
    /// The square root of their number for classes, and a third of them for a number.
    Auto,
    /// The square root of their number.
    Sqrt,
    /// Its logarithm to base two.
    Log2,
    /// This many.
    Count(NonZeroU32),
    /// This share of them.
    Share(f64),
}

impl Default for Forest {
    fn default() -> Self {
        Self {
            trees: const { NonZeroU32::new(500).unwrap() },
            max_features: MaxFeatures::Auto,
            max_depth: Limit(None),
            min_leaf: NonZeroU32::MIN,
            bootstrap: true,
            importance: Importance::Impurity,
        }
    }
}

impl MaxFeatures {
    pub(super) fn among(self, columns: usize, task: Task) -> Result<usize> {
        let count = match self {
            Self::Auto if task == Task::Regression => columns / 3,
            Self::Auto | Self::Sqrt => columns.isqrt(),
            Self::Log2 => columns.max(1).ilog2() as usize,
            Self::Share(share) => (share * columns as f64 + 1e-9) as usize,
            Self::Count(count) if count.get() as usize <= columns => count.get() as usize,
            Self::Count(count) => {
                return Err(Error::input(format!(
                    "max_features = {count} is more than the {columns} columns"
                )));
            }
        };
        Ok(count.max(1))
    }
}

impl Serialize for MaxFeatures {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Auto => serializer.serialize_str("auto"),
            Self::Sqrt => serializer.serialize_str("sqrt"),
            Self::Log2 => serializer.serialize_str("log2"),
            Self::Share(1.0) => serializer.serialize_str("all"),
            Self::Share(share) => serializer.serialize_f64(share),
            Self::Count(count) => count.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for MaxFeatures {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let expected =
            "a whole number from 1, a share up to 1.0, \"auto\", \"sqrt\", \"log2\" or \"all\"";
        read_value(deserializer, expected, |value| match value.as_str() {
            Some("auto") => Some(Self::Auto),
            Some("sqrt") => Some(Self::Sqrt),
            Some("log2") => Some(Self::Log2),
            Some("all") => Some(Self::Share(1.0)),
            _ => (value.as_float().filter(|&share| share > 0.0 && share <= 1.0).map(Self::Share))
                .or(count(value).map(Self::Count)),
        })
    }
}

impl JsonSchema for MaxFeatures {
    fn schema_name() -> Cow<'static, str> {
        "MaxFeatures".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "anyOf": [
                { "type": "number", "exclusiveMinimum": 0 },
                { "const": "auto", "description": "`sqrt` for classes, and a third of the columns for a number." },
                { "const": "sqrt", "description": "The square root of the number of columns." },
                { "const": "log2", "description": "Its logarithm to base two." },
                { "const": "all", "description": "Every column, which makes the forest bagged trees." },
            ]
        })
    }
}
