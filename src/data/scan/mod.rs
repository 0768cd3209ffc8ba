//! One pass over a file of any format.
//!
//! A [`Reader`] cuts its file into chunks, cheaply and in order. Threads then decode the chunks,
//! each into its own [`Block`], which writes straight to the table as a [`Plan`] directs.

mod block;
mod plan;
mod reader;
mod remark;
mod rows;
mod words;

pub(super) use block::{Block, Extent};
pub(super) use plan::{Parse, Plan};
pub(super) use reader::{Chunk, Declared, Field, Layout, Reader};
pub(super) use remark::Remark;
pub(super) use rows::Rows;
pub(super) use words::{Seen, Words};
