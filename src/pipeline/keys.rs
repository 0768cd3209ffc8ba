//! Reads TOML tables into types, and says which key is at fault when that fails.

use serde::de::DeserializeOwned;
use serde_path_to_error::Segment;

use crate::base::{Error, unknown};
use crate::learners::BadSetting;

/// Something wrong in a TOML table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The keys and array positions that lead to it.
    pub path: Vec<String>,
    /// What is wrong.
    pub message: String,
}

impl Fault {
    /// A fault of the table as a whole.
    pub fn new(message: impl ToString) -> Self {
        Self { path: Vec::new(), message: message.to_string() }
    }

    /// A fault in the value of `key`.
    pub fn of(key: &str, message: impl std::fmt::Display) -> Self {
        Self::new(format!("`{key}`: {message}")).under(key)
    }

    /// The same fault, seen from the table or array that holds this one at `step`.
    #[must_use]
    pub fn under(mut self, step: impl ToString) -> Self {
        self.path.insert(0, step.to_string());
        self
    }
}

impl From<BadSetting> for Fault {
    fn from(BadSetting { key, message }: BadSetting) -> Self {
        match message.starts_with(&format!("`{key}")) {
            true => Self::new(message).under(key),
            false => Self::of(key, message),
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Self::input(fault.message)
    }
}

/// Reads `table` as a `T`.
pub(crate) fn read<T: DeserializeOwned>(table: toml::Table) -> Result<T, Fault> {
    serde_path_to_error::deserialize(toml::Value::Table(table)).map_err(|error| {
        let (mut path, mut key) = (Vec::new(), None);
        for segment in error.path() {
            match segment {
                Segment::Seq { index } => path.push(index.to_string()),
                Segment::Map { key: name } => path.push(key.insert(name).to_string()),
                Segment::Enum { .. } | Segment::Unknown => {}
            }
        }
        Fault { path, message: reworded(error.inner().message(), key.map(String::as_str)) }
    })
}

/// Serde's message, in the words of someone who writes TOML rather than Rust.
fn reworded(message: &str, key: Option<&str>) -> String {
    for (prefix, noun) in [("unknown field `", "key"), ("unknown variant `", "value")] {
        let parts = message.strip_prefix(prefix).and_then(|rest| rest.rsplit_once("`, expected "));
        if let Some((given, known)) = parts {
            let message = unknown(noun, given, known.split('`').skip(1).step_by(2));
            return match key {
                Some(key) if noun == "value" => format!("`{key}`: {message}"),
                _ => message,
            };
        }
    }
    let wrong = ["invalid type: ", "invalid value: "].iter().find_map(|p| message.strip_prefix(p));
    let message = match wrong.and_then(|rest| rest.rsplit_once(", expected ")) {
        Some((found, expected)) => {
            format!("expected {}, found {}", plain_type(expected), plain_type(found))
        }
        None => message.replacen("missing field", "missing key", 1),
    };
    key.map_or_else(|| message.clone(), |key| format!("`{key}`: {message}"))
}

fn plain_type(name: &str) -> &str {
    match name {
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number that is not negative",
        "f32" | "f64" => "a number",
        "sequence" | "a sequence" => "a list",
        "map" | "a map" => "a table",
        "a boolean" => "true or false",
        "unit variant" | "string or table" | "string only" | "path string" => "a string",
        _ if name.starts_with("a nonzero u") => "a whole number from 1",
        _ if name.starts_with("struct ") => "a table",
        _ => name,
    }
}

/// Gives `read` the table with each dotted key's value put in its place, after the plain keys'.
/// A nested model gets the rest of the key whole, as only it knows its defaults. A fault in such a
/// value is traced back to the dotted key.
pub fn with_dots_expanded<T>(
    table: toml::Table,
    read: impl FnOnce(toml::Table) -> Result<T, Fault>,
) -> Result<T, Fault> {
    const MOST_STEPS: usize = 16;
    let (mut dotted, plain): (Vec<_>, Vec<_>) =
        table.into_iter().partition(|it| it.0.contains('.'));
    dotted.sort_by_key(|(key, _)| key.matches('.').count());
    let (mut root, mut paths) = (toml::Value::Table(plain.into_iter().collect()), Vec::new());
    for (key, value) in dotted {
        let (mut place, mut path) = (&mut root, Vec::new());
        let mut rest = Some(key.as_str());
        while let Some(steps) = rest {
            let is_model = place.is_str() || place.get("learner").is_some();
            let is_last = path.len() + 1 == MOST_STEPS || is_model && !path.is_empty();
            let parted = steps.split_once('.').filter(|_| !is_last);
            let step = parted.map_or(steps, |(step, _)| step);
            place =
                step_into(place, step, &mut path).map_err(|message| Fault::of(&key, message))?;
            rest = parted.map(|(_, rest)| rest);
        }
        *place = value;
        paths.push((path, key));
    }
    let toml::Value::Table(table) = root else { unreachable!("the root stays a table") };
    read(table).map_err(|mut fault| {
        let is_on_the_way =
            |path: &[String]| fault.path.starts_with(path) || path.starts_with(&fault.path);
        if let Some((_, key)) =
            paths.into_iter().rev().find(|it| !fault.path.is_empty() && is_on_the_way(&it.0))
        {
            fault.path = vec![key];
        }
        fault
    })
}

/// A table's key, or a list's position counted from 1. A word stands for the model of that learner.
fn step_into<'a>(
    place: &'a mut toml::Value,
    step: &str,
    path: &mut Vec<String>,
) -> Result<&'a mut toml::Value, String> {
    if place.is_str() {
        *place = toml::Table::from_iter([("learner".into(), place.clone())]).into();
    }
    match place {
        toml::Value::Table(table) => {
            path.push(step.into());
            Ok(table.entry(step).or_insert_with(|| toml::Table::new().into()))
        }
        toml::Value::Array(items) => {
            let position = step.parse().ok().filter(|it| (1..=items.len()).contains(it));
            let index: usize =
                position.ok_or(format!("`{step}` is no position from 1 to {}", items.len()))? - 1;
            path.push(index.to_string());
            Ok(&mut items[index])
        }
        other => Err(format!("{other} has no `{step}` inside it")),
    }
}

/// Reads `KEY=VALUE`, where the value is TOML or else a bare word.
pub(crate) fn assignment(text: &str) -> Result<(String, toml::Value), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    let (key, value) = (key.trim().into(), value.trim());
    match value.parse::<toml::Value>() {
        Ok(value) => Ok((key, value)),
        Err(cause) if value.starts_with(['{', '[', '"', '\'']) => Err(cause.message().into()),
        Err(_) => Ok((key, value.into())),
    }
}
