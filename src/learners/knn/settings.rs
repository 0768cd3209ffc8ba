//! The settings of k-nearest neighbours.

use std::borrow::Cow;
use std::num::NonZeroUsize;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::{Error, Result};
use crate::learners::values::{OrUnset, read_value};
use crate::ops::Metric;

/// k-nearest neighbours: the nearest training rows vote on the class, or average their targets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Knn {
    /// How many neighbours have a say: a number, or `all`.
    pub k: Count,
    /// How distance is measured.
    pub metric: MetricName,
    /// The power of the `minkowski` metric, from 1 to `inf`. It is 2 unless given.
    #[serde(with = "OrUnset::<f64>", skip_serializing_if = "Option::is_none")]
    pub p: Option<f64>,
    /// How much say each neighbour has.
    pub weights: Weighting,
    /// Which training rows are kept. Fewer make a smaller and quicker model.
    pub prototypes: Prototypes,
}

/// Which training rows are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Prototypes {
    /// Every one.
    #[default]
    All,
    /// Starting from none, each row that those kept so far get wrong is added.
    Insertion,
    /// Starting from all, each row that the others get right is dropped.
    Elimination,
}

/// How distance is measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MetricName {
    /// The straight line.
    #[default]
    Euclidean,
    /// The sum of the differences.
    Manhattan,
    /// The largest difference.
    Chebyshev,
    /// The `p`th root of the summed `p`th powers of the differences.
    Minkowski,
    /// One minus the cosine of the angle between the rows.
    Cosine,
}

/// How much say each neighbour has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Weighting {
    /// The same for all.
    #[default]
    Uniform,
    /// One over its distance. Neighbours at distance zero share all the say.
    Distance,
}

/// How many neighbours have a say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    /// This many.
    Nearest(NonZeroUsize),
    /// Every training row.
    All,
}

impl Knn {
    pub(super) fn distance(&self) -> Metric {
        match self.metric {
            MetricName::Euclidean => Metric::Euclidean,
            MetricName::Manhattan => Metric::Manhattan,
            MetricName::Chebyshev => Metric::Chebyshev,
            MetricName::Minkowski => Metric::Minkowski(self.p.unwrap_or(2.0)).simplified(),
            MetricName::Cosine => Metric::Cosine,
        }
    }
}

impl Count {
    pub(super) fn among(self, rows: usize) -> Result<usize> {
        match self {
            Self::All => Ok(rows),
            Self::Nearest(k) if k.get() <= rows => Ok(k.get()),
            Self::Nearest(k) => Err(Error::input(format!(
                "k = {k} is more than the {rows} training rows; lower `k`, or use k = \"all\""
            ))),
        }
    }
}

impl Default for Count {
    fn default() -> Self {
        Self::Nearest(const { NonZeroUsize::new(5).unwrap() })
    }
}

impl Serialize for Count {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Nearest(k) => k.serialize(serializer),
            Self::All => serializer.serialize_str("all"),
        }
    }
}

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read_value(deserializer, "a whole number from 1, or \"all\"", |value| {
            match value.as_str() {
                Some("all") => Some(Self::All),
                _ => NonZeroUsize::new(value.as_integer()?.try_into().ok()?).map(Self::Nearest),
            }
        })
    }
}

impl JsonSchema for Count {
    fn schema_name() -> Cow<'static, str> {
        "Count".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "anyOf": [{ "type": "integer", "minimum": 1 }, { "type": "string", "const": "all" }]
        })
    }
}
