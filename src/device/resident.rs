//! Tables that stay on the GPU, so that every fold and candidate shares one upload.

use std::collections::VecDeque;

use super::{Buffer, Gpu, lock};
use crate::base::{Cells, Table};

/// The chunks that are on the GPU, least recently used first.
#[derive(Debug, Default)]
pub struct Resident(VecDeque<((u64, usize), Buffer<f32>)>);

impl Gpu {
    /// How many of a table's rows make one chunk.
    pub fn chunk_rows(&self, table: &Table) -> usize {
        (self.buffer_bytes() / (table.columns().max(1) * size_of::<f32>())).max(1)
    }

    /// Whether all of a table's chunks can stay at once.
    pub fn can_hold(&self, table: &Table) -> bool {
        table.rows() * table.columns() * size_of::<f32>() <= self.resident_bytes()
    }

    /// One chunk of a table as dense rows. Chunks stay until they fill half of the memory bound, so
    /// a table that is larger than that streams through.
    pub fn table_chunk(&self, table: &Table, chunk: usize) -> Buffer<f32> {
        let resident = &mut lock(&self.resident).0;
        let key = (table.id(), chunk);
        let kept = resident
            .iter()
            .position(|(held, _)| *held == key)
            .and_then(|index| resident.remove(index));
        let buffer = kept.map_or_else(|| self.upload_chunk(table, chunk), |(_, buffer)| buffer);
        resident.push_back((key, buffer.clone()));
        let most = self.resident_bytes() as u64;
        while resident.iter().map(|(_, buffer)| buffer.raw.size()).sum::<u64>() > most {
            resident.pop_front();
        }
        buffer
    }

    fn upload_chunk(&self, table: &Table, chunk: usize) -> Buffer<f32> {
        let (first, columns) = (chunk * self.chunk_rows(table), table.columns());
        let rows = first..table.rows().min(first + self.chunk_rows(table));
        if let Cells::Dense(cells) = table.cells() {
            return self.upload(&cells[rows.start * columns..rows.end * columns]);
        }
        let mut cells = vec![0.0; rows.len() * columns];
        for (row, cells) in rows.zip(cells.chunks_exact_mut(columns)) {
            table.row(row).dense(cells);
        }
        self.upload(&cells)
    }
}
