//! The learners and their settings, described from the settings' own types.

use std::fmt::Write;

use schemars::Schema;
use serde_json::Value;

use super::text::columns;
use crate::base::Task;
use crate::pipeline::Preparation;
use crate::pipeline::registry::{Entry, LEARNERS, properties, schema_of};

/// One key of a `[[model]]` table.
struct Setting {
    key: String,
    default: Option<String>,
    help: String,
    /// The words that it takes, each with its meaning.
    choices: Vec<(String, String)>,
}

/// One line for each learner.
pub(crate) fn list() -> String {
    let row = |entry: &Entry| {
        let about = description(entry.schema().as_value());
        let summary = about.split_inclusive(". ").next().unwrap_or_default().trim_end().into();
        vec![entry.name.into(), tasks(entry), summary]
    };
    columns(LEARNERS.iter().map(row), [])
        + "\n`bakeoff learners NAME` shows a learner's settings.\n"
}

/// One learner's settings with their defaults, for the terminal.
pub(crate) fn help(entry: &Entry) -> String {
    let schema = entry.schema();
    let mut text = format!("{} ({})\n", entry.name, tasks(entry));
    text += &wrapped(&description(schema.as_value()), 0);
    for setting in settings(&schema).into_iter().chain(settings(&schema_of::<Preparation>())) {
        let default = setting.default.map(|value| format!(" = {value}")).unwrap_or_default();
        let _ = write!(text, "\n{}{default}\n{}", setting.key, wrapped(&setting.help, 4));
        for (word, meaning) in setting.choices {
            text += &wrapped(&format!("\"{word}\": {meaning}"), 6);
        }
    }
    text
}

/// The page `docs/learners.md`.
pub fn markdown() -> String {
    let mut text = String::from(
        "# Learners\n\n\
         <!-- Generated from the settings' types: BAKEOFF_UPDATE=1 cargo test docs -->\n\n\
         Settings go in a [`[[model]]` table](experiments.md#models), or after `--set` in \
         [`bakeoff train`](models.md).\n`bakeoff learners NAME` prints the same reference.\n",
    );
    text += &format!("\n## Every learner\n\n{}", table(&schema_of::<Preparation>()));
    for entry in LEARNERS {
        let (name, schema) = (entry.name, entry.schema());
        let about =
            wrapped(&format!("{} For {}.", description(schema.as_value()), tasks(entry)), 0);
        let _ = write!(text, "\n## `{name}`\n\n{about}\n{}", table(&schema));
    }
    text
}

fn table(schema: &Schema) -> String {
    let mut text = String::from("| Setting | Default | Meaning |\n|---|---|---|\n");
    for Setting { key, default, mut help, choices } in settings(schema) {
        let default = default.map(|value| format!("`{value}`")).unwrap_or_default();
        help.extend(choices.iter().map(|(word, meaning)| format!("<br>`{word}`: {meaning}")));
        let _ = writeln!(text, "| `{key}` | {default} | {} |", help.replace('|', "\\|"));
    }
    text
}

fn tasks(entry: &Entry) -> String {
    entry.tasks.iter().map(Task::to_string).collect::<Vec<_>>().join(" and ")
}

fn settings(schema: &Schema) -> Vec<Setting> {
    let setting = |(key, schema): (&str, &Value)| Setting {
        key: key.into(),
        default: schema.get("default").filter(|value| !value.is_null()).map(Value::to_string),
        help: description(schema),
        choices: choices(schema),
    };
    properties(schema).map(setting).collect()
}

fn choices(schema: &Value) -> Vec<(String, String)> {
    let options = ["oneOf", "anyOf"].iter().filter_map(|key| schema[key].as_array()).flatten();
    let words = |option: &Value| match (option["const"].as_str(), description(option)) {
        (Some(word), meaning) if !meaning.is_empty() => vec![(word.into(), meaning)],
        _ => choices(option),
    };
    options.flat_map(words).collect()
}

fn description(schema: &Value) -> String {
    let text = schema["description"].as_str().unwrap_or_default();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn wrapped(text: &str, indent: usize) -> String {
    const WIDTH: usize = 100;
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH => *line += &format!(" {word}"),
            _ => lines.push(format!("{:indent$}{word}", "")),
        }
    }
    lines.join("\n") + "\n"
}
