//! The model file: safetensors whose last tensor is the hash of all the bytes before it.
//!
//! `docs/models.md` describes the format. Whatever changes it must still load the fixtures in
//! `tests/fixtures/models`.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use super::stored_encoding::check_schema;
use super::{Recipe, TrainedModel};
use crate::base::{Archive, Array, Error, Result, replace_bytes};
use crate::data::Schema;
use crate::device::{Choice, Device};
use crate::learners::Model;

/// The format that this release writes. It reads this one and all before it.
const FORMAT: u64 = 1;
/// The one metadata key. With several, their order, and so the bytes, would vary.
const KEY: &str = "bakeoff";
/// What follows the header's 8-byte length in every model file.
const SIGNATURE: &[u8] = br#"{"__metadata__":{"bakeoff":"#;
/// A tensor of JSON text, because a million columns would pass safetensors' limit on the header.
const SCHEMA: &str = "schema";
/// Tensors are ordered by falling type size and then by name, which puts this one last.
const SEAL: &str = "seal";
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
        replace_bytes(path.as_ref(), &self.to_bytes()?)
    }

    /// Reads a model file. The model predicts on the `auto` device until [`on`](Self::on) says otherwise.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let read = || {
            // The start alone refuses a large data file given by mistake.
            let (mut file, mut bytes) = read_start(path)?;
            if is_signed(&bytes) {
                file.read_to_end(&mut bytes)?;
            }
            Ok(bytes)
        };
        let bytes = read().map_err(|cause: std::io::Error| Error::reading(path, cause))?;
        Self::from_bytes(&bytes).map_err(|error| error.at(path.display()))
    }

    /// Whether the file at `path` starts as a model file does.
    pub(crate) fn is_model_file(path: &Path) -> bool {
        read_start(path).is_ok_and(|(_, start)| is_signed(&start))
    }

    /// The bytes of the model file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut archive = Archive::default();
        self.model.save(&mut archive);
        archive.put(ROWS, vec![self.rows as u64]);

        let mut tensors: Vec<_> =
            archive.arrays.into_iter().map(|(name, array)| (name, Tensor::of(array))).collect();
        let schema = serde_json::to_vec(&self.schema).expect("a schema is JSON");
        tensors.push((SCHEMA.into(), Tensor::new(Dtype::U8, schema)));
        tensors.push((SEAL.into(), Tensor::new(Dtype::U8, vec![0; blake3::OUT_LEN])));
        let header = Header {
            format: FORMAT,
            learner: self.recipe.learner.name().into(),
            settings: self.recipe.settings().to_string(),
        };
        let header = serde_json::to_string(&header).expect("a header is JSON");
        let mut bytes =
            safetensors::serialize(tensors, Some(HashMap::from([(KEY.into(), header)]))).map_err(
                |cause| Error::failed(format!("cannot lay out the model file: {cause}")),
            )?;
        let (content, seal) = bytes.split_last_chunk_mut().expect("the seal is there");
        *seal = blake3::hash(content).into();
        Ok(bytes)
    }

    /// The model in a model file's bytes, which may be damaged in any way.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        if !is_signed(bytes) {
            return Err(Error::input("this is not a model file; `bakeoff train` makes one"));
        }
        let damaged = |cause: &dyn ToString| {
            Error::input(format!("the model file is damaged: {}", cause.to_string()))
        };
        let header = read_header(bytes).map_err(|cause| damaged(&cause))?;
        if let Some(format) = header["format"].as_u64().filter(|&format| format > FORMAT) {
            return Err(Error::input(format!(
                "the model file has format {format}, which is newer than this release's {FORMAT}; \
                 upgrade bakeoff"
            )));
        }
        if bytes.split_last_chunk().is_none_or(|(content, seal)| blake3::hash(content) != *seal) {
            return Err(damaged(&"its checksum does not match"));
        }
        let header = Header::deserialize(header).map_err(|cause| damaged(&cause))?;
        let settings =
            header.settings.parse().map_err(|_| damaged(&"its settings are not TOML"))?;
        let recipe = Recipe::new(&header.learner, settings).map_err(|fault| {
            Error::from(fault).at("the model seems to come from a newer release of bakeoff")
        })?;
        Self::from_tensors(recipe, bytes).map_err(|cause| damaged(&cause))
    }

    fn from_tensors(recipe: Recipe, bytes: &[u8]) -> Result<Self> {
        let tensors = SafeTensors::deserialize(bytes).map_err(Error::input)?;
        let schema = tensors.tensor(SCHEMA).map_err(Error::input)?;
        let schema: Arc<Schema> = serde_json::from_slice(schema.data()).map_err(Error::input)?;
        check_schema(&schema)?;

        let arrays = tensors.iter().filter_map(|(name, it)| Some((name.into(), array_of(&it)?)));
        let mut archive = Archive { arrays: arrays.collect() };
        let rows = archive.take(ROWS, |it: &[u64]| it.len() == 1 && it[0] < 1 << 62)?[0] as usize;
        let model = recipe.load_model(&mut archive, &schema)?;
        Ok(Self { recipe, schema, model, rows, device: Device::open(Choice::Auto, None)? })
    }
}

fn read_start(path: &Path) -> std::io::Result<(File, Vec<u8>)> {
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    (&mut file).take((size_of::<u64>() + SIGNATURE.len()) as u64).read_to_end(&mut start)?;
    Ok((file, start))
}

fn is_signed(bytes: &[u8]) -> bool {
    bytes.get(size_of::<u64>()..).is_some_and(|rest| rest.starts_with(SIGNATURE))
}

/// Untyped, because a newer format may keep nothing of it but `format`.
fn read_header(bytes: &[u8]) -> Result<serde_json::Value> {
    let (_, metadata) = SafeTensors::read_metadata(bytes).map_err(Error::input)?;
    let text = metadata.metadata().as_ref().and_then(|keys| keys.get(KEY));
    serde_json::from_str(text.map_or("", String::as_str)).map_err(Error::input)
}

/// A flat tensor of little-endian numbers.
struct Tensor {
    dtype: Dtype,
    shape: [usize; 1],
    bytes: Vec<u8>,
}

impl Tensor {
    fn new(dtype: Dtype, bytes: Vec<u8>) -> Self {
        Self { dtype, shape: [bytes.len() / (dtype.bitsize() / 8)], bytes }
    }

    fn of(array: Array) -> Self {
        fn bytes<T, const N: usize>(values: Vec<T>, encode: impl Fn(T) -> [u8; N]) -> Vec<u8> {
            values.into_iter().map(encode).collect::<Vec<_>>().into_flattened()
        }
        match array {
            Array::F32(values) => Self::new(Dtype::F32, bytes(values, f32::to_le_bytes)),
            Array::F64(values) => Self::new(Dtype::F64, bytes(values, f64::to_le_bytes)),
            Array::U32(values) => Self::new(Dtype::U32, bytes(values, u32::to_le_bytes)),
            Array::U64(values) => Self::new(Dtype::U64, bytes(values, u64::to_le_bytes)),
        }
    }
}

impl safetensors::View for Tensor {
    fn dtype(&self) -> Dtype {
        self.dtype
    }

    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(&self.bytes)
    }

    fn data_len(&self) -> usize {
        self.bytes.len()
    }
}

fn array_of(tensor: &TensorView<'_>) -> Option<Array> {
    fn values<T, const N: usize>(bytes: &[u8], decode: impl Fn([u8; N]) -> T) -> Vec<T> {
        bytes.as_chunks().0.iter().copied().map(decode).collect()
    }
    Some(match tensor.dtype() {
        Dtype::F32 => Array::F32(values(tensor.data(), f32::from_le_bytes)),
        Dtype::F64 => Array::F64(values(tensor.data(), f64::from_le_bytes)),
        Dtype::U32 => Array::U32(values(tensor.data(), u32::from_le_bytes)),
        Dtype::U64 => Array::U64(values(tensor.data(), u64::from_le_bytes)),
        _ => return None,
    })
}
