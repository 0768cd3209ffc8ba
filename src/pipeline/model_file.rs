//! The model file: a model's arrays, schema and settings, as sealed [tensors](super::tensors).
//!
//! `docs/models.md` describes the format. Whatever changes it must still load the fixtures in
//! `tests/fixtures/models`.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::stored_encoding::check_schema;
use super::tensors::{Opened, SIGNED_BYTES, Tensors, is_signed};
use super::{Recipe, TrainedModel};
use crate::base::{Error, ErrorKind, Result, on_pool, replace_file};
use crate::data::Schema;
use crate::device::{Choice, Device};
use crate::learners::Model;

/// The format that this release writes. It reads this one and all before it.
const FORMAT: u64 = 1;
/// A tensor of JSON text, because a million columns would pass safetensors' limit on the header.
const SCHEMA: &str = "schema";
const ROWS: &str = "rows";

#[derive(Serialize, Deserialize)]
struct Header {
    format: u64,
    learner: String,
    /// TOML, which unlike JSON can say `inf`.
    settings: String,
}

impl TrainedModel {
    /// Writes the model file, atomically. The same model gives the same bytes everywhere.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        replace_file(path, |file| self.write(file).map_err(|cause| Error::writing(path, cause)))
    }

    /// Reads a model file. The model predicts on the `auto` device until [`on`](Self::on) says otherwise.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || {
            // The start alone refuses a large data file given by mistake.
            let (mut file, mut bytes) = read_start(path)?;
            let about = file.metadata()?;
            if is_signed(&bytes) && about.is_file() {
                return Ok(Self::read(bytes.chain(BufReader::new(file)), about.len()));
            } else if is_signed(&bytes) {
                file.read_to_end(&mut bytes)?;
            }
            Ok(Self::from_bytes(&bytes))
        };
        let model = read().map_err(|cause: io::Error| Error::reading(path, cause))?;
        model.map_err(|error| error.at(path.display()))
    }

    /// Whether the file at `path` starts as a model file does.
    pub(crate) fn is_model_file(path: &Path) -> bool {
        read_start(path).is_ok_and(|(_, start)| is_signed(&start))
    }

    /// The bytes of the model file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write(&mut bytes).map_err(Error::failed)?;
        Ok(bytes)
    }

    /// The model in a model file's bytes, which may be damaged in any way.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        if !is_signed(bytes) {
            return Err(Error::input("this is not a model file; `bakeoff train` makes one"));
        }
        Self::read(bytes, bytes.len() as u64)
    }

    fn write(&self, out: impl Write + Send) -> io::Result<()> {
        let mut tensors = Tensors::default();
        self.model.save(&mut tensors.numbers);
        tensors.numbers.put(ROWS, vec![self.rows as u64]);
        tensors.texts.insert(SCHEMA.into(), serde_json::to_vec(&self.schema)?);
        let header = Header {
            format: FORMAT,
            learner: self.recipe.learner.name().into(),
            settings: self.recipe.settings().to_string(),
        };
        tensors.write(serde_json::to_string(&header)?, out)
    }

    fn read(source: impl Read + Send, size: u64) -> Result<Self> {
        let damaged = |cause: &dyn ToString| {
            Error::input(format!("the model file is damaged: {}", cause.to_string()))
        };
        let blamed = |it: Error| if it.kind() == ErrorKind::Input { damaged(&it) } else { it };
        let file = Opened::new(source, size).map_err(blamed)?;
        // Untyped, because a newer format may keep nothing of it but `format`.
        let header: serde_json::Value =
            serde_json::from_str(file.note()).map_err(|cause| damaged(&cause))?;
        if let Some(format) = header["format"].as_u64().filter(|&format| format > FORMAT) {
            return Err(Error::input(format!(
                "the model file has format {format}, which is newer than this release's {FORMAT}; \
                 upgrade bakeoff"
            )));
        }
        let tensors = on_pool(|| file.tensors()).map_err(blamed)?;
        let header = Header::deserialize(header).map_err(|cause| damaged(&cause))?;
        let settings =
            header.settings.parse().map_err(|_| damaged(&"its settings are not TOML"))?;
        let recipe = Recipe::new(&header.learner, settings).map_err(|fault| {
            Error::from(fault).at("the model seems to come from a newer release of bakeoff")
        })?;
        Self::from_tensors(recipe, tensors).map_err(|cause| damaged(&cause))
    }

    fn from_tensors(recipe: Recipe, tensors: Tensors) -> Result<Self> {
        let Tensors { numbers: mut archive, texts } = tensors;
        let schema = texts.get(SCHEMA).ok_or_else(|| Error::input("it has no schema"))?;
        let schema: Arc<Schema> = serde_json::from_slice(schema).map_err(Error::input)?;
        check_schema(&schema)?;
        let rows = archive.take(ROWS, |it: &[u64]| it.len() == 1 && it[0] < 1 << 62)?[0] as usize;
        let model = recipe.load_model(&mut archive, &schema)?;
        Ok(Self { recipe, schema, model, rows, device: Device::open(Choice::Auto, None)? })
    }
}

fn read_start(path: &Path) -> io::Result<(File, Vec<u8>)> {
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    (&mut file).take(SIGNED_BYTES as u64).read_to_end(&mut start)?;
    Ok((file, start))
}
