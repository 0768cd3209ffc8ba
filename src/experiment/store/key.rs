//! Names for stored work: hashes of all that it depends on.

use std::hash::{Hash, Hasher};

use rayon::prelude::*;

use crate::base::{Cells, Target};
use crate::data::{Dataset, Labelled};

/// 128 bits of a BLAKE3 hash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key(pub [u8; 16]);

impl Key {
    /// The key of something that depends on `parts` and on this release.
    pub fn of(parts: impl Hash) -> Self {
        Self::default().with((env!("CARGO_PKG_VERSION"), parts))
    }

    /// The key of something that also depends on `parts`.
    pub fn with(self, parts: impl Hash) -> Self {
        let mut hasher = Blake(blake3::Hasher::new());
        (self, parts).hash(&mut hasher);
        Self::from(hasher.0.finalize())
    }

    /// The key of a data set as it was read, whatever its file is called and whenever it changed.
    pub fn of_data(data: &Dataset) -> Self {
        let schema = serde_json::to_vec(&data.schema).expect("a schema is JSON");
        Self::default().with((schema, of_rows(&data.rows), data.test.as_ref().map(of_rows)))
    }

    /// The key in hexadecimal.
    pub fn hex(self) -> String {
        format!("{:032x}", u128::from_be_bytes(self.0))
    }
}

impl From<blake3::Hash> for Key {
    fn from(hash: blake3::Hash) -> Self {
        Self(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes"))
    }
}

fn of_rows(Labelled { x, y, weights, groups, source_rows }: &Labelled) -> Key {
    let cells = match x.cells() {
        Cells::Dense(cells) => of_array(cells),
        Cells::Sparse(rows) => of_array(&rows.values).with((of_array(&rows.columns), &rows.starts)),
    };
    let y = match y {
        Target::Classes { labels, .. } => of_array(labels),
        Target::Values(values) => of_array(values),
    };
    cells.with((y, weights.as_deref().map(of_array), groups, source_rows))
}

fn of_array<T: bytemuck::Pod>(values: &[T]) -> Key {
    const PIECE: usize = 1 << 20;
    let pieces = bytemuck::cast_slice::<T, u8>(values).par_chunks(PIECE);
    Key::default().with(pieces.map(|piece| Key::from(blake3::hash(piece))).collect::<Vec<_>>())
}

struct Blake(blake3::Hasher);

impl Hasher for Blake {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        u128::from_le_bytes(Key::from(self.0.finalize()).0) as u64
    }
}
