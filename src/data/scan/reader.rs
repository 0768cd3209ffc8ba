//! What every format offers: a description of its fields, and its rows in chunks.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use super::{Block, Plan, Remark};
use crate::base::Result;
use crate::data::ImageShape;
use crate::data::spelling::quoted;

/// What a file says that a field holds.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::data) enum Declared {
    /// Nothing, as in CSV.
    Unknown,
    /// Strings, in a format that could have held numbers instead.
    Strings,
    Numbers,
    Dates,
    /// These values alone, in this order.
    Levels(Vec<String>),
    /// Something that no cell of a table can hold, such as "lists".
    Unusable(&'static str),
}

/// A named column of a file.
#[derive(Clone, Debug)]
pub(in crate::data) struct Field {
    pub name: String,
    pub declared: Declared,
    /// Whether the file marks it as a row label, or leaves it out of its header.
    pub is_index: bool,
    /// Whether it is an input only by request, as a spare array in an NPZ file is.
    pub is_aside: bool,
}

impl Field {
    pub fn new(name: impl Into<String>, declared: Declared) -> Self {
        Self { name: name.into(), declared, is_index: false, is_aside: false }
    }

    pub fn aside(name: impl Into<String>, declared: Declared) -> Self {
        Self { is_aside: true, ..Self::new(name, declared) }
    }
}

/// A file's fields. They are numbered with those of the matrix first.
#[derive(Clone, Debug, Default)]
pub(in crate::data) struct Layout {
    /// How many numeric fields have no name of their own. There may be millions.
    pub matrix: usize,
    pub named: Vec<Field>,
    /// Whether the names in `named` were made up, for want of a header.
    pub is_headless: bool,
    /// Whether the matrix's fields are named from `x0`, not `x1`.
    pub zero_based: bool,
    pub image: Option<ImageShape>,
    pub is_sparse: bool,
    /// The field that the format itself makes the target.
    pub target: Option<usize>,
    /// Whether the last column must not stand in for a target that the format lacks.
    pub needs_named_target: bool,
    /// Whether the format's target is a class, even when it is a number.
    pub has_classes: bool,
    /// The field that the format itself makes the row's weight.
    pub weight: Option<usize>,
    /// Whether a row's place is a line of text.
    pub has_lines: bool,
    /// Whether the separator suggests a locale with decimal commas.
    pub has_semicolons: bool,
    /// Whether a chunk that waits to be decoded is larger than the cells that it will give.
    pub has_bulky_chunks: bool,
    /// A guess that the file's size can back, or zero.
    pub expected_rows: usize,
    pub notices: Vec<String>,
}

impl Layout {
    pub fn fields(&self) -> usize {
        self.matrix + self.named.len()
    }

    pub fn field(&self, field: usize) -> Option<&Field> {
        self.named.get(field.checked_sub(self.matrix)?)
    }

    pub fn name(&self, field: usize) -> Cow<'_, str> {
        match self.field(field) {
            Some(named) => Cow::from(&named.name),
            None => format!("x{}", field + usize::from(!self.zero_based)).into(),
        }
    }

    pub fn declared(&self, field: usize) -> &Declared {
        self.field(field).map_or(&Declared::Numbers, |named| &named.declared)
    }

    /// How many fields form the table proper. Those set aside come after them.
    pub fn columns(&self) -> usize {
        self.matrix + self.named.iter().filter(|field| !field.is_aside).count()
    }

    pub fn is_unnamed(&self) -> bool {
        self.matrix > 0 || self.is_headless
    }

    /// Names a cell, for a message.
    pub fn place(&self, line: u64, field: usize) -> String {
        format!("{}, column {}", self.row_name(line), quoted(&self.name(field)))
    }

    fn row_name(&self, line: u64) -> String {
        format!("{} {line}", if self.has_lines { "line" } else { "row" })
    }

    /// Its own notices and those for `remarks`. Blank lines matter only where answers are lined up
    /// with the file's rows.
    pub fn notices_with(&self, remarks: &BTreeMap<Remark, u64>, with_blank: bool) -> Vec<String> {
        let told = remarks.iter().filter(|&(&remark, _)| with_blank || remark != Remark::BlankLine);
        let told = told.map(|(remark, &line)| remark.notice(&self.row_name(line)));
        self.notices.iter().cloned().chain(told).collect()
    }

    /// Makes every name differ from the others, and none empty.
    pub fn tidy_names(&mut self) {
        let mut uses: HashMap<String, usize> = HashMap::new();
        for (index, field) in self.named.iter_mut().enumerate() {
            if field.name.is_empty() {
                (field.name, field.is_index) = (format!("x{}", index + 1), index == 0);
            }
            while let Some(count) = uses.get_mut(&field.name) {
                *count += 1;
                field.name = format!("{}_{count}", field.name);
            }
            uses.insert(field.name.clone(), 1);
        }
    }
}

type Decode = dyn Fn(&mut Block) -> Result<()> + Send + Sync;

/// Some consecutive rows, not yet decoded.
pub(in crate::data) struct Chunk {
    /// The decoder writes at most this many rows.
    pub most_rows: usize,
    pub decode: Box<Decode>,
}

impl Chunk {
    /// About how many cells a chunk should hold, so that it stays in a core's cache.
    const CELLS: usize = 1 << 16;

    pub fn new(
        most_rows: usize,
        decode: impl Fn(&mut Block) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { most_rows, decode: Box::new(decode) }
    }

    /// How many rows of this width a chunk should hold.
    pub fn rows_of(columns: usize) -> usize {
        (Self::CELLS / columns.max(1)).clamp(1, 4096)
    }
}

type NextChunk<'a> = dyn FnMut(&Plan) -> Result<Option<Chunk>> + Send + 'a;

/// An open file.
pub(in crate::data) struct Reader<'a> {
    pub layout: Layout,
    /// The most that a table of all its rows may take.
    pub most_bytes: Option<u64>,
    next: Box<NextChunk<'a>>,
    peeked: Option<Option<Chunk>>,
}

impl<'a> Reader<'a> {
    /// `next` may leave out the fields that the plan skips, which stay the same from call to call.
    pub fn new(
        layout: Layout,
        next: impl FnMut(&Plan) -> Result<Option<Chunk>> + Send + 'a,
    ) -> Self {
        Self { layout, most_bytes: None, next: Box::new(next), peeked: None }
    }

    /// Exactly the layout's expected rows, which `decode` can give in any order, `step` at a time.
    pub fn of_ranges(
        layout: Layout,
        step: usize,
        decode: impl Fn(Range<usize>, &mut Block) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let (count, decode) = (layout.expected_rows, Arc::new(decode));
        let mut chunks = (0..count).step_by(step).map(move |start| {
            let (rows, decode) = (start..count.min(start + step), decode.clone());
            Chunk::new(rows.len(), move |block| decode(rows.clone(), block))
        });
        Self::new(layout, move |_| Ok(chunks.next()))
    }

    pub fn next_chunk(&mut self, plan: &Plan) -> Result<Option<Chunk>> {
        self.peeked.take().map_or_else(|| (self.next)(plan), Ok)
    }

    pub fn peek_chunk(&mut self, plan: &Plan) -> Result<Option<&Chunk>> {
        let chunk = self.next_chunk(plan)?;
        Ok(self.peeked.insert(chunk).as_ref())
    }
}
