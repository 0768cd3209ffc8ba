//! Sealed safetensors: the last tensor is the hash of all the bytes before it.
//!
//! Arrays go straight between their own memory and the file, while another core hashes them.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufWriter, Read, Write};

use bytemuck::Pod;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::base::memory::try_zeros;
use crate::base::{Archive, Array, Error, Result};

/// The one metadata key. With several, their order, and so the bytes, would vary.
const KEY: &str = "bakeoff";
/// What follows the header's length in every file.
const SIGNATURE: &[u8] = br#"{"__metadata__":{"bakeoff":"#;
/// How many bytes tell whether a file [`is_signed`].
pub const SIGNED_BYTES: usize = size_of::<u64>() + SIGNATURE.len();
/// Tensors are ordered by falling type size and then by name, which puts this one last.
const SEAL: &str = "seal";
/// The limit that safetensors sets.
const MOST_HEADER_BYTES: usize = 100_000_000;
/// A piece is hashed while it is still in the cache. Fewer bytes do not repay waking a thread.
const PIECE_BYTES: usize = 1 << 19;

/// Whether these bytes start as a file of this kind does.
pub fn is_signed(start: &[u8]) -> bool {
    start.get(size_of::<u64>()..).is_some_and(|rest| rest.starts_with(SIGNATURE))
}

/// A file's tensors, but for the seal.
#[derive(Default)]
pub struct Tensors {
    pub numbers: Archive,
    /// Their names must sort before [`SEAL`].
    pub texts: BTreeMap<String, Vec<u8>>,
}

impl Tensors {
    /// Writes the file, with `note` as its metadata.
    pub fn write(mut self, note: String, out: impl Write + Send) -> io::Result<()> {
        self.swap_unless_little_endian();
        let mut tensors: Vec<_> = self.iter_mut().collect();
        tensors.sort_by_key(|&(name, dtype, _)| (std::cmp::Reverse(dtype), name));
        let sizes = tensors.iter().map(|(name, dtype, bytes)| (*name, *dtype, bytes.len()));
        let header = header(note, sizes.chain([(SEAL, Dtype::U8, blake3::OUT_LEN)]))?;
        let runs = || [&header[..]].into_iter().chain(tensors.iter().map(|tensor| &*tensor.2));

        let (mut out, mut hasher) = (BufWriter::new(out), blake3::Hasher::new());
        together(
            runs().map(<[u8]>::len).sum(),
            || runs().try_for_each(|run| out.write_all(run)),
            || runs().for_each(|run| _ = hasher.update(run)),
        )?;
        out.write_all(hasher.finalize().as_bytes())?;
        out.flush()
    }

    fn iter_mut(&mut self) -> impl Iterator<Item = (&str, Dtype, &mut [u8])> {
        let numbers = self.numbers.arrays.iter_mut().map(|(name, array)| match array {
            Array::F32(values) => (name.as_str(), Dtype::F32, bytemuck::cast_slice_mut(values)),
            Array::F64(values) => (name.as_str(), Dtype::F64, bytemuck::cast_slice_mut(values)),
            Array::U32(values) => (name.as_str(), Dtype::U32, bytemuck::cast_slice_mut(values)),
            Array::U64(values) => (name.as_str(), Dtype::U64, bytemuck::cast_slice_mut(values)),
        });
        let texts = self.texts.iter_mut();
        numbers.chain(texts.map(|(name, bytes)| (name.as_str(), Dtype::U8, &mut bytes[..])))
    }

    fn swap_unless_little_endian(&mut self) {
        for (_, dtype, bytes) in self.iter_mut().filter(|_| cfg!(target_endian = "big")) {
            bytes.chunks_exact_mut(dtype.bitsize() / 8).for_each(<[u8]>::reverse);
        }
    }
}

/// The header, with its length before it, for tensors of these names, types and sizes in bytes.
fn header<'a>(
    note: String,
    tensors: impl Iterator<Item = (&'a str, Dtype, usize)>,
) -> io::Result<Vec<u8>> {
    let mut end = 0;
    let placed = tensors.map(|(name, dtype, bytes)| {
        end += bytes;
        let shape = vec![bytes / (dtype.bitsize() / 8)];
        (name.to_owned(), TensorInfo { dtype, shape, data_offsets: (end - bytes, end) })
    });
    let metadata = Metadata::new(Some([(KEY.into(), note)].into()), placed.collect());
    let mut text = serde_json::to_vec(&metadata.map_err(io::Error::other)?)?;
    text.resize(text.len().next_multiple_of(size_of::<u64>()), b' ');
    if text.len() > MOST_HEADER_BYTES {
        return Err(io::Error::other("the model has too many arrays for one file"));
    }
    Ok([&(text.len() as u64).to_le_bytes()[..], &text].concat())
}

/// A file whose header has been read.
pub struct Opened<R> {
    source: R,
    /// How many bytes follow the header.
    left: u64,
    metadata: Metadata,
    hasher: blake3::Hasher,
}

impl<R: Read + Send> Opened<R> {
    /// Starts on a file of `size` bytes.
    pub fn new(mut source: R, size: u64) -> Result<Self> {
        let mut length = [0; size_of::<u64>()];
        source.read_exact(&mut length).map_err(unreadable)?;
        let bytes = u64::from_le_bytes(length);
        let left = (size.checked_sub(bytes.saturating_add(length.len() as u64)))
            .filter(|_| bytes <= MOST_HEADER_BYTES as u64)
            .ok_or_else(|| Error::input("its header has an impossible length"))?;
        let mut text = vec![0; bytes as usize];
        source.read_exact(&mut text).map_err(unreadable)?;
        let mut hasher = blake3::Hasher::new();
        hasher.update(&length).update(&text);
        let metadata =
            serde_json::from_slice(&text).map_err(|it| Error::input(it).at("its header"))?;
        Ok(Self { source, left, metadata, hasher })
    }

    /// What was written as its metadata.
    pub fn note(&self) -> &str {
        self.metadata.metadata().as_ref().and_then(|keys| keys.get(KEY)).map_or("", String::as_str)
    }

    /// Reads the tensors, and checks the seal.
    pub fn tensors(self) -> Result<Tensors> {
        let Self { mut source, left, metadata, mut hasher } = self;
        if metadata.data_len() as u64 != left {
            return Err(Error::input("it is not as long as its header says"));
        }
        let mut tensors = Tensors::default();
        for (name, &TensorInfo { dtype, data_offsets: (start, end), .. }) in metadata.tensors() {
            let bytes = end - start;
            match dtype {
                Dtype::F32 => tensors.numbers.put(&name, room::<f32>(bytes)?),
                Dtype::F64 => tensors.numbers.put(&name, room::<f64>(bytes)?),
                Dtype::U32 => tensors.numbers.put(&name, room::<u32>(bytes)?),
                Dtype::U64 => tensors.numbers.put(&name, room::<u64>(bytes)?),
                _ => _ = tensors.texts.insert(name, room(bytes)?),
            }
        }
        let mut rooms: HashMap<_, _> = tensors.iter_mut().map(|it| (it.0, it.2)).collect();
        let in_order = metadata.offset_keys().into_iter().filter_map(|name| rooms.remove(&*name));
        // The hash is always one piece behind, and so never takes in the seal.
        let mut last: &[u8] = &[];
        for piece in in_order.flat_map(|room| room.chunks_mut(PIECE_BYTES)) {
            together(last.len(), || source.read_exact(piece), || _ = hasher.update(last))
                .map_err(unreadable)?;
            last = piece;
        }
        if hasher.finalize() != *last {
            return Err(Error::input("its checksum does not match"));
        }
        tensors.swap_unless_little_endian();
        Ok(tensors)
    }
}

/// The file's size has been checked, so this is no fault of its content.
fn unreadable(cause: io::Error) -> Error {
    Error::failed(format!("cannot read it: {cause}"))
}

fn room<T: Pod>(bytes: usize) -> Result<Vec<T>> {
    try_zeros(bytes / size_of::<T>()).ok_or_else(|| Error::failed("it does not fit in memory"))
}

/// Moves some `bytes` and hashes some, at once if they are many.
fn together(
    bytes: usize,
    transfer: impl FnOnce() -> io::Result<()> + Send,
    hash: impl FnOnce() + Send,
) -> io::Result<()> {
    if bytes >= PIECE_BYTES {
        return rayon::join(transfer, hash).0;
    }
    hash();
    transfer()
}

#[cfg(test)]
mod tests {
    use safetensors::SafeTensors;

    use super::*;

    #[test]
    fn many_pieces_give_the_bytes_of_the_safetensors_crate_and_come_back() {
        let sample = || {
            let mut tensors = Tensors::default();
            tensors.numbers.put("a", Vec::from_iter((0..300_001).map(|it| it as f32)));
            tensors.numbers.put("b", Vec::from_iter(0..(PIECE_BYTES / 8) as u64));
            tensors.numbers.put("empty", Vec::<f64>::new());
            tensors.numbers.put("z", vec![7_u32]);
            tensors.texts.insert("schema".into(), b"odd".to_vec());
            tensors
        };
        let mut bytes = Vec::new();
        sample().write("note".into(), &mut bytes).unwrap();
        let theirs = SafeTensors::deserialize(&bytes).unwrap().tensors();
        let note = HashMap::from([(KEY.into(), "note".into())]);
        assert!(safetensors::serialize(theirs, Some(note)).unwrap() == bytes);
        let (content, seal) = bytes.split_last_chunk().unwrap();
        assert_eq!(blake3::hash(content), *seal);

        let read = |bytes: &[u8]| Opened::new(bytes, bytes.len() as u64)?.tensors();
        assert!(read(&bytes).unwrap().numbers == sample().numbers);
        for at in (PIECE_BYTES - 1..bytes.len()).step_by(PIECE_BYTES) {
            bytes[at] ^= 1;
            assert!(read(&bytes).is_err());
            bytes[at] ^= 1;
        }
    }
}
