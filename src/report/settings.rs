//! The settings by which a table names a candidate: those that tell it from its grid and from the
//! learner's defaults.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::text::{settings_line, shortened};
use crate::experiment::{Entry, to_json};
use crate::pipeline::Recipe;

const MOST_CHARACTERS: usize = 80;

/// For each `[[model]]` table, the keys to show. Those that vary come first.
pub struct ShownSettings<'a>(HashMap<usize, Vec<&'a String>>);

impl<'a> ShownSettings<'a> {
    /// `entries` are those of one data set, in the file's order.
    pub fn new(entries: &[&'a Entry]) -> Self {
        let keys = |table: &[&'a Entry]| {
            let (first, usual) = (table[0], defaults(&table[0].learner));
            let varies = |key: &&String| {
                table.iter().any(|it| it.params.get(*key) != first.params.get(*key))
            };
            let is_usual = |key: &&String| {
                usual.get(*key).is_some_and(|it| first.settings.get(*key) == Some(it))
            };
            let (mut keys, fixed): (Vec<_>, Vec<_>) = first.params.keys().partition(varies);
            keys.extend(fixed.into_iter().filter(|key| !is_usual(key)));
            (first.table, keys)
        };
        Self(entries.chunk_by(|a, b| a.table == b.table).map(keys).collect())
    }

    pub fn of(&self, entry: &Entry) -> String {
        let shown = |&key: &&String| {
            let given = entry.params.get(key)?;
            // Only the full settings are sure to name a nested model's learner.
            let full = entry.settings.get(key).filter(|_| given.is_object());
            Some((key.clone(), without_defaults(full.unwrap_or(given))))
        };
        let shown: Map<_, _> =
            self.0.get(&entry.table).into_iter().flatten().filter_map(shown).collect();
        shortened(&settings_line(&shown), MOST_CHARACTERS).into()
    }
}

/// `value`, less the defaults of any models in it.
fn without_defaults(value: &Value) -> Value {
    match (value, value["learner"].as_str()) {
        (Value::Array(all), _) => all.iter().map(without_defaults).collect(),
        (Value::Object(model), Some(learner)) => {
            let usual = defaults(learner);
            let own = model.iter().filter(|&(key, value)| usual.get(key) != Some(value));
            own.map(|(key, value)| (key.clone(), without_defaults(value))).collect()
        }
        _ => value.clone(),
    }
}

fn defaults(learner: &str) -> Map<String, Value> {
    Recipe::new(learner, toml::Table::new()).map(|it| to_json(&it.settings())).unwrap_or_default()
}
