//! Where a data set comes from, and how the user wants it read.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::formats::stem;
use crate::base::{Error, Result, Task};

/// One `[[data]]` table of an experiment file. Commands take the same keys as flags.
///
/// A column is given by its name, in any letter case, or by its number from 1.
#[derive(Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[command(about = None, long_about = None, next_help_heading = "Reading the data")]
pub struct Source {
    /// A file, a folder of images, a glob, or `-` for standard input.
    #[arg(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<PathBuf>,
    /// The data set's name in results. By default the file's name without its format's extensions.
    #[arg(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Synthetic data, in place of `path`.
    #[arg(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generate: Option<Generate>,
    /// The column to predict. By default the last one, or `y` in an NPZ file.
    #[arg(long, value_name = "COLUMN")]
    #[serde(deserialize_with = "word", skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// `classification` or `regression`. By default it follows from the target's values.
    #[arg(long, value_parser = parse_task)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<Task>,
    /// The class that two-class metrics count as positive, and that a `threshold` is for. By default
    /// the rarest.
    #[arg(long, value_name = "CLASS", allow_negative_numbers = true)]
    #[serde(deserialize_with = "word", skip_serializing_if = "Option::is_none")]
    pub positive: Option<String>,
    /// Columns to leave out.
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    #[serde(deserialize_with = "words", skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<String>,
    /// Columns to take as categories, whatever they hold.
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',')]
    #[serde(deserialize_with = "words", skip_serializing_if = "Vec::is_empty")]
    pub nominal: Vec<String>,
    /// The column that holds each row's weight.
    #[arg(long, value_name = "COLUMN")]
    #[serde(deserialize_with = "word", skip_serializing_if = "Option::is_none")]
    pub weight: Option<String>,
    /// The column that holds each row's group. No split parts the rows of a group.
    #[arg(long, value_name = "COLUMN")]
    #[serde(deserialize_with = "word", skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// A file of test rows, in place of cross-validation.
    #[arg(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test: Option<PathBuf>,
    /// The column or array that holds each row's fold. It is no input.
    #[arg(long, value_name = "COLUMN")]
    #[serde(deserialize_with = "word", skip_serializing_if = "Option::is_none")]
    pub fold: Option<String>,
    /// The file's format. By default it follows from the file's name and first bytes.
    #[arg(long)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    /// The character between cells, or `tab` or `space`.
    #[arg(long, value_name = "CHARACTER")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub separator: Option<String>,
    /// The decimal mark: `.` or `,`.
    #[arg(long, value_name = "MARK")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal: Option<char>,
    /// How to read a date such as 01/02/2024.
    #[arg(long, value_name = "ORDER")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date_order: Option<DateOrder>,
    /// Whether the first row names the columns.
    #[arg(long, value_name = "BOOL")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<bool>,
    /// Spellings of a missing value, besides the usual ones.
    #[arg(long, value_name = "WORDS", value_delimiter = ',', allow_hyphen_values = true)]
    #[serde(deserialize_with = "words", skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    /// The text encoding, such as `windows-1252`. By default UTF-8, or what a byte-order mark says.
    #[arg(long)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// A workbook's sheet, by name or by number from 1. By default the first that holds a table.
    #[arg(long)]
    #[serde(deserialize_with = "word", skip_serializing_if = "Option::is_none")]
    pub sheet: Option<String>,
    /// The file that holds the target, for IDX and NPY.
    #[arg(long, value_name = "FILE")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<PathBuf>,
    /// The file that holds the target of `test`, for IDX and NPY.
    #[arg(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_labels: Option<PathBuf>,
    /// A table of more bytes than this is refused, as soon as that is known.
    #[arg(skip)]
    #[serde(skip)]
    pub most_bytes: Option<u64>,
}

/// Seeded synthetic data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Generate {
    /// How many rows to make.
    pub rows: usize,
    /// How many input columns to make.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<usize>,
    /// In place of `columns`: an image's height, width and, optionally, channels.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shape: Option<Vec<usize>>,
    /// How many classes to make. Without it the target is a number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub classes: Option<usize>,
}

/// A file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "each variant is the format's own name")]
pub enum Format {
    Csv,
    Tsv,
    Arff,
    Libsvm,
    Parquet,
    Xlsx,
    Npy,
    Npz,
    Idx,
    Images,
}

/// Which part comes first in a date that does not show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    /// The day.
    Dmy,
    /// The month.
    Mdy,
    /// The year, in two digits.
    Ymd,
}

impl Source {
    /// A file, read with every default.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self { path: Some(path.into()), ..Self::default() }
    }

    /// The data set's name in results.
    pub fn name(&self) -> String {
        match (&self.name, &self.path) {
            (Some(name), _) => name.clone(),
            (None, None) => "generated".to_owned(),
            (None, Some(path)) if is_stdin(path) => "stdin".to_owned(),
            (None, Some(path)) => {
                let whole = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
                let stem = stem(whole.trim_start_matches('.'));
                (if stem.is_empty() { "data" } else { stem }).to_owned()
            }
        }
    }

    /// Whether any of its files is standard input.
    pub(crate) fn reads_stdin(&self) -> bool {
        let Self { path, labels, test, test_labels, .. } = self;
        [path, labels, test, test_labels].into_iter().flatten().any(|path| is_stdin(path))
    }

    /// Takes paths as relative to `base_dir`, and gives one source for each file that a glob matches.
    pub fn resolve(&self, base_dir: &Path) -> Result<Vec<Self>> {
        self.check()?;
        let place =
            |path: &PathBuf| if is_stdin(path) { path.clone() } else { base_dir.join(path) };
        let placed = Self {
            path: self.path.as_ref().map(place),
            test: self.test.as_ref().map(place),
            labels: self.labels.as_ref().map(place),
            test_labels: self.test_labels.as_ref().map(place),
            ..self.clone()
        };
        let pattern = self.path.as_ref().and_then(|path| path.to_str());
        let is_file = placed.path.as_ref().is_some_and(|path| path.exists());
        let Some(pattern) = pattern.filter(|path| path.contains(['*', '?', '[']) && !is_file)
        else {
            return Ok(vec![placed]);
        };

        let bad = |cause: &dyn std::fmt::Display| Error::input(format!("`path`: {cause}"));
        let pattern = Path::new(&glob::Pattern::escape(&base_dir.to_string_lossy())).join(pattern);
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let paths: Vec<PathBuf> = glob::glob_with(&pattern.to_string_lossy(), options)
            .map_err(|cause| bad(&cause))?
            .collect::<Result<_, _>>()
            .map_err(|cause| bad(&cause))?;
        if paths.is_empty() {
            return Err(bad(&format!("no file matches {}", pattern.display())));
        }
        let is_several = paths.len() > 1;
        let with_path = |path| {
            let mut source = Self { path: Some(path), name: None, ..placed.clone() };
            source.name = match &self.name {
                Some(name) if is_several => Some(format!("{name}-{}", source.name())),
                name => name.clone(),
            };
            source
        };
        Ok(paths.into_iter().map(with_path).collect())
    }

    /// How to read the `test` file. The schema knows the columns' roles.
    pub(super) fn for_test_file(&self) -> Self {
        let extension = |path: &Option<PathBuf>| path.as_ref()?.extension().map(ToOwned::to_owned);
        Self {
            path: self.test.clone(),
            labels: self.test_labels.clone(),
            format: self.format.filter(|_| extension(&self.path) == extension(&self.test)),
            generate: None,
            target: None,
            weight: None,
            test: None,
            test_labels: None,
            ..self.clone()
        }
    }

    /// Refuses keys that contradict each other, whatever the data.
    pub(super) fn check(&self) -> Result<()> {
        let fault = match self {
            Self { path: None, generate: None, .. } => "`path`: give a file, or `generate`",
            Self { path: Some(_), generate: Some(_), .. } => {
                "`generate`: give `path` or `generate`, not both"
            }
            Self { test: Some(_), fold: Some(_), .. } => "`fold`: give `test` or `fold`, not both",
            Self { test: None, test_labels: Some(_), .. } => {
                "`test_labels`: there is no `test` file"
            }
            Self { decimal: Some(mark), .. } if !['.', ','].contains(mark) => {
                "`decimal`: the mark is \".\" or \",\""
            }
            _ => return Ok(()),
        };
        Err(Error::input(fault))
    }
}

pub(super) fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

fn parse_task(text: &str) -> Result<Task, serde::de::value::Error> {
    Task::deserialize(serde::de::value::StrDeserializer::new(text))
}

/// Lets people write `positive = 1` and `missing = [-999]` without quotes.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, a number or a boolean")]
enum Word {
    Text(String),
    Number(f64),
    Boolean(bool),
}

impl From<Word> for String {
    fn from(word: Word) -> Self {
        match word {
            Word::Text(text) => text,
            Word::Number(number) => number.to_string(),
            Word::Boolean(boolean) => boolean.to_string(),
        }
    }
}

fn word<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<Word>::deserialize(from)?.map(String::from))
}

fn words<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Words {
        One(Word),
        Many(Vec<Word>),
    }
    Ok(match Words::deserialize(from)? {
        Words::One(word) => vec![word.into()],
        Words::Many(words) => words.into_iter().map(String::from).collect(),
    })
}
