//! The experiment file.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::baseline::BASELINE;
use super::document::Document;
use super::{Candidate, Evaluation, ModelTable};
use crate::base::{Error, ErrorKind, Result};
use crate::data::Source;
use crate::device::Choice;
use crate::pipeline::keys::{self, Fault};

/// The file as it is written.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    seed: Option<u64>,
    #[serde(default)]
    device: Choice,
    fit_timeout: Option<Timeout>,
    #[serde(default)]
    data: Vec<Source>,
    #[serde(default)]
    evaluation: Evaluation,
    #[serde(default, skip_serializing)]
    model: Vec<toml::Table>,
}

/// A `fit_timeout`: a number of seconds, or a text such as `"90s"` or `"1h 30m"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "toml::Value", into = "f64")]
pub struct Timeout(pub Option<Duration>);

impl TryFrom<toml::Value> for Timeout {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let seconds = match &value {
            toml::Value::Integer(seconds) => Some(*seconds as f64),
            toml::Value::String(text) if text == "none" => Some(f64::INFINITY),
            toml::Value::String(text) => {
                text.parse().ok().map(|it: jiff::SignedDuration| it.as_secs_f64())
            }
            other => other.as_float(),
        };
        match seconds.filter(|&seconds| seconds > 0.0) {
            Some(seconds) => Ok(Self(Duration::try_from_secs_f64(seconds).ok())),
            None => {
                Err("expected a number of seconds above 0, or a time such as \"90s\" or \"2h\"")
            }
        }
    }
}

impl From<Timeout> for f64 {
    fn from(Timeout(limit): Timeout) -> Self {
        limit.map_or(Self::INFINITY, |limit| limit.as_secs_f64())
    }
}

/// A checked experiment file. No data has been read yet.
#[derive(Clone, Debug)]
pub struct Experiment {
    /// The seed of every random choice.
    pub seed: u64,
    /// The device, unless the command line names one.
    pub device: Choice,
    /// The longest that one candidate may take on one fold.
    pub fit_timeout: Option<Timeout>,
    /// One for each data set, with globs expanded and a name of its own.
    pub data: Vec<Source>,
    /// How models are scored.
    pub evaluation: Evaluation,
    /// The `[[model]]` tables.
    pub models: Vec<ModelTable>,
    /// The `[[data]]` table that each of `data` came from.
    data_tables: Vec<usize>,
    document: Document,
}

impl Experiment {
    /// Reads and checks the file at `path`.
    pub fn read(path: &Path) -> Result<Self> {
        Self::from_document(Document::read(path)?)
    }

    /// Checks `text` as if it were the file at `path`, to which its own paths are relative.
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        Self::from_document(Document { path: path.into(), text: text.into() })
    }

    fn from_document(document: Document) -> Result<Self> {
        let (written, models) = check(document.parse()?).map_err(|fault| document.error(&fault))?;
        let Written { seed, device, fit_timeout, data: tables, evaluation, .. } = written;
        let path = std::path::absolute(&document.path);
        let path = path.map_err(|cause| Error::reading(&document.path, cause))?;

        let (mut data, mut data_tables, mut names) = (Vec::new(), Vec::new(), HashSet::new());
        for (table, source) in tables.iter().enumerate() {
            let sources = source.resolve(path.parent().unwrap_or(&path));
            for mut source in sources.map_err(|error| point_at_data(&document, table, error))? {
                source.name.take_if(|name| name.trim().is_empty());
                source.name = Some(unused(&source.name(), &mut names));
                data.push(source);
                data_tables.push(table);
            }
        }
        let seed = seed.unwrap_or(1);
        Ok(Self { seed, device, fit_timeout, data, evaluation, models, data_tables, document })
    }

    /// Every model's candidates, in the file's order.
    pub fn candidates(&self) -> impl Iterator<Item = &Candidate> {
        self.models.iter().flat_map(|model| &model.candidates)
    }

    /// Whether some of its data can be read only once.
    pub(crate) fn is_piped(&self) -> bool {
        self.data.iter().any(Source::reads_stdin)
    }

    pub(super) fn time_limit(&self) -> Option<Duration> {
        self.fit_timeout?.0
    }

    /// An experiment file that repeats this one on `data`, with its defaults written out.
    pub(super) fn resolved(&self, data: Vec<Source>) -> Result<String> {
        self.text_with(data, self.models.iter().map(ModelTable::resolved))
    }

    /// The same with the tables as they were written, so that its reports say the same.
    pub(super) fn portable(&self) -> Result<String> {
        self.text_with(self.data.clone(), self.models.iter().map(|model| model.written.clone()))
    }

    fn text_with(
        &self,
        data: Vec<Source>,
        models: impl Iterator<Item = toml::Table>,
    ) -> Result<String> {
        let written = Written {
            seed: Some(self.seed),
            device: self.device,
            fit_timeout: self.fit_timeout,
            data,
            evaluation: self.evaluation.resolved(),
            model: Vec::new(),
        };
        let head = toml::to_string(&written)
            .map_err(|cause| Error::input(cause).at("the resolved experiment"))?;
        let of_model =
            |table: toml::Table| format!("\n[[model]]\n{}\n", entries(&table).join("\n"));
        Ok(head + &models.map(of_model).collect::<String>())
    }

    /// The fault as an error that shows its line.
    pub(super) fn error(&self, fault: &Fault) -> Error {
        self.document.error(fault)
    }

    /// An error about the `index`th data set, made to show the line that it concerns.
    pub(super) fn data_error(&self, index: usize, error: Error) -> Error {
        point_at_data(&self.document, self.data_tables[index], error)
    }
}

/// Each as `key = value`, with tables inline. Headers would put a grid's ranges after its lists, and
/// the order of the axes is that of the candidates.
fn entries(table: &toml::Table) -> Vec<String> {
    fn inline(value: &toml::Value) -> String {
        match value {
            toml::Value::Table(table) => format!("{{ {} }}", entries(table).join(", ")),
            toml::Value::Array(all) => {
                format!("[{}]", all.iter().map(inline).collect::<Vec<_>>().join(", "))
            }
            other => other.to_string(),
        }
    }
    let entry = |(key, value): (&String, &toml::Value)| {
        let line = toml::Table::from_iter([(key.clone(), 0.into())]).to_string();
        format!("{}{}", line.trim_end_matches(['0', '\n']), inline(value))
    };
    table.iter().map(entry).collect()
}

fn check(mut root: toml::Table) -> Result<(Written, Vec<ModelTable>), Fault> {
    // `[data]` for a lone `[[data]]` can mean only one thing.
    for key in ["data", "model"] {
        if let Some(lone @ toml::Value::Table(_)) = root.get_mut(key) {
            *lone = vec![lone.clone()].into();
        }
    }
    let mut written: Written = keys::read(root)?;
    written.evaluation.validate().map_err(|fault| fault.under("evaluation"))?;
    if written.data.is_empty() {
        return Err(Fault::new("there is no [[data]] table; add one with a `path`"));
    }
    if written.model.is_empty() {
        return Err(Fault::new("there is no [[model]] table; add one with a `learner`"));
    }
    let mut models: Vec<ModelTable> = (std::mem::take(&mut written.model).into_iter().enumerate())
        .map(|(index, table)| ModelTable::read(table).map_err(|it| it.under(index).under("model")))
        .collect::<Result<_, _>>()?;
    let mut labels = HashSet::from([BASELINE.to_owned()]);
    for ModelTable { name, label, .. } in &mut models {
        *label = unused(name, &mut labels);
    }
    Ok((written, models))
}

/// `name`, with a number if it is among those `taken`, which it joins.
fn unused(name: &str, taken: &mut HashSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{name}-{number}"));
    let mut names = std::iter::once(name.to_owned()).chain(numbered);
    names.find(|name| taken.insert(name.clone())).expect("some number is free")
}

/// An error that is due to one key starts with that key, as in "`target`: ...".
fn point_at_data(document: &Document, table: usize, error: Error) -> Error {
    if error.kind() != ErrorKind::Input {
        return error;
    }
    let message = error.to_string();
    let key = message.strip_prefix('`').and_then(|rest| rest.split_once("`: "));
    let fault = Fault::new(&message).under(key.map_or("path", |(key, _)| key));
    document.error(&fault.under(table).under("data"))
}
