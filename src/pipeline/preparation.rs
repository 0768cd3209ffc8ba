//! The settings that every learner takes: what is done to rows before it sees them, and to its answers.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::keys::Fault;
use crate::data::Scale;
use crate::learners::values::{number, read_value};
use crate::learners::{BadSetting, Limit};
use crate::metrics::Metric;

/// The settings that every learner takes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Preparation {
    /// How numeric columns are scaled. It is fitted on the training rows alone.
    pub scale: Scale,
    /// How much each class counts in training. A table such as `{ yes = 5 }` multiplies the
    /// weights of the classes that it names. Scores ignore class weights.
    pub class_weight: ClassWeight,
    /// How the training rows are made to have equally many of each class. Test rows never change.
    pub resample: Resample,
    /// How many columns to keep, or `none` for all. They are chosen on the training rows alone.
    pub select: Limit,
    /// How `select` chooses.
    pub select_by: SelectBy,
    /// The probability from which a row gets the positive class: a number, or one of `f1`,
    /// `balanced_accuracy`, `mcc`, `kappa` and `accuracy`, for which it is then tuned among the
    /// training rows. With `none`, the likeliest class wins.
    pub threshold: Cutoff,
}

/// How much each class counts in training.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[serde(expecting = "expected \"none\", \"balanced\" or a table such as { yes = 5 }")]
pub enum ClassWeight {
    /// Every row counts by its own weight alone.
    #[default]
    None,
    /// Every class gets the same total weight.
    Balanced,
    /// A factor for each class that is named.
    #[serde(untagged)]
    ByClass(BTreeMap<String, f64>),
}

/// How the classes are given equally many training rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Resample {
    /// The rows stay as they are.
    #[default]
    None,
    /// The rows of smaller classes are repeated.
    Over,
    /// Larger classes are cut down at random to the size of the smallest.
    Under,
    /// Smaller classes get new rows, each between one of theirs and one of its five nearest.
    Smote,
}

/// How columns are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SelectBy {
    /// By what each column alone tells of the target, in any shape.
    #[default]
    InformationGain,
    /// By each column's correlation with the target.
    Correlation,
    /// By a genetic search for the set on which this learner cross-validates best.
    Genetic,
}

/// The `threshold` setting.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Cutoff {
    /// The likeliest class wins.
    #[default]
    None,
    /// This probability.
    At(f64),
    /// The probability that is best for this metric.
    BestFor(Metric),
}

impl Cutoff {
    /// Any other metric is best at a threshold of 0 or 1, or does not depend on it.
    const METRICS: [Metric; 5] =
        [Metric::F1, Metric::BalancedAccuracy, Metric::Mcc, Metric::Kappa, Metric::Accuracy];
}

impl Preparation {
    /// Its keys in a `[[model]]` table.
    pub const KEYS: [&str; 6] =
        ["scale", "class_weight", "resample", "select", "select_by", "threshold"];

    pub(super) fn validate(&self) -> Result<(), Fault> {
        let ClassWeight::ByClass(weights) = &self.class_weight else { return Ok(()) };
        match weights.iter().find(|(_, weight)| !(0.0..f64::INFINITY).contains(*weight)) {
            Some((class, weight)) => Err(Fault::of(
                "class_weight",
                format!("`{class}` has {weight}, but a weight is finite and not negative"),
            )),
            None => Ok(()),
        }
    }

    pub(super) fn idle_setting(&self) -> Option<BadSetting> {
        (self.select.0.is_none() && self.select_by != SelectBy::default()).then(|| BadSetting {
            key: "select_by",
            message: "`select_by` has no effect without `select`, the number of columns".into(),
        })
    }

    /// The first key whose value makes sense only for classes.
    pub(super) fn key_for_classes(&self) -> Option<&'static str> {
        let keys = [
            ("class_weight", self.class_weight != ClassWeight::None),
            ("resample", self.resample != Resample::None),
            ("threshold", self.threshold != Cutoff::None),
        ];
        keys.into_iter().find_map(|(key, is_set)| is_set.then_some(key))
    }
}

impl Serialize for Cutoff {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::None => serializer.serialize_str("none"),
            Self::At(probability) => serializer.serialize_f64(probability),
            Self::BestFor(metric) => metric.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Cutoff {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let metrics = Self::METRICS.map(|metric| metric.to_string()).join(", ");
        let expected = format!("a probability from 0 to 1, \"none\", or one of {metrics}");
        read_value(deserializer, &expected, |value| match value.as_str() {
            Some("none") => Some(Self::None),
            Some(name) => {
                Self::METRICS.into_iter().find(|it| it.to_string() == name).map(Self::BestFor)
            }
            None => number(value).filter(|it| (0.0..=1.0).contains(it)).map(Self::At),
        })
    }
}

impl JsonSchema for Cutoff {
    fn schema_name() -> Cow<'static, str> {
        "Cutoff".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "anyOf": [
                { "type": "number", "minimum": 0, "maximum": 1 },
                { "const": "none" },
                { "enum": Self::METRICS },
            ]
        })
    }
}
