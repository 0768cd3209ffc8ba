//! The experiment file's text, kept so that a message can point into it.

use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use encoding_rs_io::DecodeReaderBytesBuilder;
use toml::de::{DeTable, DeValue};

use crate::base::{Error, Result};
use crate::pipeline::keys::Fault;

/// Far above any real experiment file, and a quick refusal of a data file given by mistake.
const LARGEST: u64 = 16 << 20;

#[derive(Clone, Debug)]
pub(super) struct Document {
    pub path: PathBuf,
    pub text: String,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let file = std::fs::File::open(path).map_err(|cause| Error::reading(path, cause))?;
        let decoder =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        let mut text = String::new();
        let read = decoder.take(LARGEST).read_to_string(&mut text);
        if read.map_err(|cause| Error::reading(path, cause))? as u64 == LARGEST {
            return Err(Error::reading(path, "an experiment file is TOML, and under 16 MiB"));
        }
        Ok(Self { path: path.into(), text })
    }

    pub fn parse(&self) -> Result<toml::Table> {
        self.text.parse().map_err(|error: toml::de::Error| {
            let message = error.message().trim_end();
            let hint = match message.contains("escape") || message.contains("unicode value") {
                true => "; write a Windows path in single quotes, or with forward slashes",
                false => "",
            };
            self.error_at(error.span(), &format!("{message}{hint}"))
        })
    }

    /// The fault as an error that shows its line.
    pub fn error(&self, fault: &Fault) -> Error {
        self.error_at(self.span(&fault.path), &fault.message)
    }

    /// Where the deepest step of `path` that the text has is written.
    fn span(&self, path: &[String]) -> Option<Range<usize>> {
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let (mut value, mut span) = (&root, None);
        for step in path {
            let found =
                match value {
                    // A lone `[data]` or `[model]` stands for the first of an array.
                    DeValue::Table(table) if step == "0" && !table.contains_key("0") => continue,
                    DeValue::Table(table) => (table.iter().find(|(key, _)| key.get_ref() == step))
                        .map(|(key, inner)| match inner.get_ref() {
                            DeValue::Table(_) | DeValue::Array(_) => (key.span(), inner),
                            _ => (key.span().start..inner.span().end, inner),
                        }),
                    DeValue::Array(items) => (step.parse().ok())
                        .and_then(|index: usize| items.get(index))
                        .map(|item| (item.span(), item)),
                    _ => None,
                };
            let Some((place, inner)) = found else { break };
            (value, span) = (inner.get_ref(), Some(place));
        }
        span
    }

    fn error_at(&self, span: Option<Range<usize>>, message: &str) -> Error {
        let path = self.path.display().to_string();
        let Some(span) = span else { return Error::input(message).at(path) };
        let snippet =
            Snippet::source(&self.text).path(&path).annotation(AnnotationKind::Primary.span(span));
        let report = [Level::ERROR.no_name().primary_title(message).element(snippet)];
        Error::input(Renderer::plain().render(&report))
    }
}
