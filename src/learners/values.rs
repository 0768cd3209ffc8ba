//! Reading and checking the values of settings.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::num::NonZeroU32;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use toml::Value;

use super::BadSetting;

/// Reads any TOML value with `parse`, and says what was `expected` if that refuses it.
pub(crate) fn read_value<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    expected: &str,
    parse: impl FnOnce(&Value) -> Option<T>,
) -> Result<T, D::Error> {
    let value = Value::deserialize(deserializer)?;
    parse(&value).ok_or_else(|| de::Error::custom(format!("expected {expected}, found {value}")))
}

/// Refuses a setting that is not as it `must` be.
pub(super) fn require(
    key: &'static str,
    value: impl ToString,
    must: &str,
    holds: bool,
) -> Result<(), BadSetting> {
    let message = || format!("`{key}` must be {must}, but is {}", value.to_string());
    holds.then_some(()).ok_or_else(|| BadSetting { key, message: message() })
}

/// Refuses more trees, rounds or models than could ever be meant.
pub(super) fn require_size(key: &'static str, size: NonZeroU32) -> Result<(), BadSetting> {
    require(key, size, "at most 1000000", size.get() <= 1_000_000)
}

/// Refuses a share of nothing, or of more than all.
pub(super) fn require_share(key: &'static str, share: f64) -> Result<(), BadSetting> {
    require(key, share, "above 0 and at most 1", share > 0.0 && share <= 1.0)
}

/// Refuses a number that is negative or not finite.
pub(super) fn require_amount(key: &'static str, amount: f64) -> Result<(), BadSetting> {
    require(key, amount, "finite and not negative", (0.0..f64::INFINITY).contains(&amount))
}

/// The first of some `(key, is_idle, when)` that is idle, as a setting that has no effect `when`.
pub(super) fn first_idle(cases: &[(&'static str, bool, &str)]) -> Option<BadSetting> {
    let &(key, _, when) = cases.iter().find(|case| case.1)?;
    Some(BadSetting { key, message: format!("`{key}` has no effect {when}") })
}

/// `value`, if it is a number.
pub(crate) fn number(value: &Value) -> Option<f64> {
    value.as_float().or(value.as_integer().map(|whole| whole as f64))
}

/// `value`, if it is a whole number from 1.
pub(super) fn count(value: &Value) -> Option<NonZeroU32> {
    NonZeroU32::new(value.as_integer()?.try_into().ok()?)
}

/// Reads a `T`, or nothing if the value is `"none"`.
fn unless_none<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    from: D,
) -> Result<Option<T>, D::Error> {
    let value = Some(Value::deserialize(from)?).filter(|it| it.as_str() != Some("none"));
    value.map(T::deserialize).transpose().map_err(|error| de::Error::custom(error.message()))
}

/// Declares a type for `#[serde(with)]`, under which an `Option<T>` also takes `"none"`.
macro_rules! none_means {
    ($(#[$help:meta])+ $name:ident<T $(: $bound:path)?> = $value:expr, $meaning:literal) => {
        $(#[$help])+
        pub(super) struct $name<T>(PhantomData<T>);

        impl<T: Serialize + DeserializeOwned $(+ $bound)?> $name<T> {
            pub fn serialize<S: Serializer>(value: &Option<T>, to: S) -> Result<S::Ok, S::Error> {
                value.serialize(to)
            }

            pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<T>, D::Error> {
                Ok(unless_none(from)?.or_else(|| $value))
            }
        }

        impl<T: JsonSchema> JsonSchema for $name<T> {
            fn schema_name() -> Cow<'static, str> {
                format!("{}_{}", stringify!($name), T::schema_name()).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                let none = json_schema!({ "const": "none", "description": $meaning });
                json_schema!({ "anyOf": [generator.subschema_for::<T>(), none] })
            }
        }
    };
}

none_means! {
    /// The usual optional setting.
    OrUnset<T> = None, "As if it were not given."
}

none_means! {
    /// For a setting that is on unless given, where `"none"` can only be read as 0 or `false`.
    OrOff<T: Default> = Some(T::default()), "Switches it off."
}

/// For a limit on training. `"none"` would be read as no limit, which no fit can honour.
pub(super) fn never_none<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    from: D,
) -> Result<T, D::Error> {
    let message = "there is always a limit, so it cannot be \"none\"; write a large number, or leave \
                   the key out for the usual one";
    unless_none(from)?.ok_or_else(|| de::Error::custom(message))
}

/// A whole number from 1, or `"none"` for no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limit(pub Option<NonZeroU32>);

impl Limit {
    /// The limit, which is `u32::MAX` if there is none.
    pub fn get(self) -> u32 {
        self.0.map_or(u32::MAX, NonZeroU32::get)
    }
}

impl Serialize for Limit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Some(limit) => limit.serialize(serializer),
            None => serializer.serialize_str("none"),
        }
    }
}

impl<'de> Deserialize<'de> for Limit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read_value(deserializer, "a whole number from 1, or \"none\"", |value| {
            count(value).map(Some).or((value.as_str() == Some("none")).then_some(None)).map(Self)
        })
    }
}

impl JsonSchema for Limit {
    fn schema_name() -> Cow<'static, str> {
        "Limit".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "anyOf": [{ "type": "integer", "minimum": 1 }, { "type": "string", "const": "none" }]
        })
    }
}
