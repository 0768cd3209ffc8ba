//! Weka's ARFF: dense and sparse rows, quoting, dates, strings and row weights.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use super::lines::{Lines, decode, last_line_end};
use crate::base::{Error, Result, counted};
use crate::data::limits;
use crate::data::scan::{Block, Chunk, Declared, Field, Layout, Reader};
use crate::data::spelling::{DatePattern, Notation, is_missing_number, parse_date, quoted};

pub(super) fn open(mut lines: Lines) -> Result<Reader<'static>> {
    let Header { mut fields, patterns, .. } = Header::read(&mut lines)?;
    let width = fields.len();
    fields.push(Field::aside("{weight}", Declared::Numbers));
    while !lines.head().is_empty() && content(first_line(lines.head())).is_none() {
        lines.next_line()?;
    }
    let mut first = lines.next_piece(last_line_end)?;
    let first_row =
        first.iter().flat_map(|piece| piece.lines()).find_map(|(_, line)| content(line));
    let mut layout = Layout {
        named: fields,
        is_sparse: first_row.is_some_and(|row| row.starts_with(b"{")),
        weight: Some(width),
        has_lines: true,
        expected_rows: lines.expected_rows(
            first.as_ref().map_or(0, |piece| piece.len() / piece.line_count * 3 / 4).max(width),
        ),
        ..Layout::default()
    };
    layout.tidy_names();
    let attributes = Arc::new(Attributes { patterns });
    Ok(Reader::new(layout, move |_| {
        let attributes = attributes.clone();
        let piece = first
            .take()
            .map_or_else(|| lines.next_piece(last_line_end), |piece| Ok(Some(piece)))?;
        Ok(piece.map(|piece| {
            let rows = piece.lines().filter(|(_, line)| content(line).is_some()).count();
            Chunk::new(rows, move |block| {
                let mut rows =
                    piece.lines().filter_map(|(number, line)| Some((number, content(line)?)));
                rows.try_for_each(|(number, row)| {
                    attributes.decode(decode(row, number)?, number, block)
                })
            })
        }))
    }))
}

fn first_line(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == b'\n').next().unwrap_or_default()
}

/// A line without its padding, unless it is blank or a comment.
fn content(line: &[u8]) -> Option<&[u8]> {
    Some(line.trim_ascii()).filter(|line| !matches!(line, [] | [b'%', ..] | [0x1a]))
}

#[derive(Debug, PartialEq)]
enum Token<'t> {
    Word(Cow<'t, str>),
    Missing,
    Open,
    Close,
    Comma,
    End,
}

struct Tokens<'t> {
    rest: &'t str,
    line: u64,
}

impl<'t> Tokens<'t> {
    fn error(&self, fault: impl std::fmt::Display) -> Error {
        Error::input(fault).at(format!("line {}", self.line))
    }

    /// The next token. With `spans_spaces`, a bare word runs on to the next comma.
    fn next(&mut self, spans_spaces: bool) -> Result<Token<'t>> {
        let rest = self.rest.trim_ascii_start();
        let (token, length) = match rest.as_bytes().first() {
            None | Some(b'%') => (Token::End, rest.len()),
            Some(b'{') => (Token::Open, 1),
            Some(b'}') => (Token::Close, 1),
            Some(b',') => (Token::Comma, 1),
            Some(&quote @ (b'\'' | b'"')) => {
                unquote(rest, quote).ok_or_else(|| self.error("a quote is not closed"))?
            }
            Some(_) => {
                let bytes = rest.as_bytes();
                let ends = |&at: &usize| match bytes[at] {
                    b',' | b'{' | b'}' | b'\t' => true,
                    b' ' => !spans_spaces,
                    b'%' => bytes[at - 1] == b' ',
                    _ => false,
                };
                let length = (1..bytes.len()).find(ends).unwrap_or(bytes.len());
                match rest[..length].trim_ascii_end() {
                    "?" => (Token::Missing, length),
                    word => (Token::Word(word.into()), length),
                }
            }
        };
        limits::at_most(length, limits::CELL_BYTES, "bytes in one cell")
            .map_err(|error| self.error(error))?;
        self.rest = &rest[length..];
        Ok(token)
    }

    /// The next token that is not a comma.
    fn item(&mut self, spans_spaces: bool) -> Result<Token<'t>> {
        loop {
            match self.next(spans_spaces)? {
                Token::Comma => {}
                token => return Ok(token),
            }
        }
    }

    fn word(&mut self, what: &str) -> Result<Cow<'t, str>> {
        match self.next(false)? {
            Token::Word(word) => Ok(word),
            _ => Err(self.error(format!("expected {what}"))),
        }
    }
}

/// The quoted word that starts `text`, and its length with the quotes.
fn unquote(text: &str, quote: u8) -> Option<(Token<'_>, usize)> {
    let stop = 1 + memchr::memchr2(quote, b'\\', &text.as_bytes()[1..])?;
    if text.as_bytes()[stop] == quote {
        return Some((Token::Word(text[1..stop].into()), stop + 1));
    }
    let mut word = String::new();
    let mut letters = text.char_indices().skip(1);
    loop {
        word.push(match letters.next()? {
            (at, letter) if letter == quote.into() => {
                return Some((Token::Word(word.into()), at + 1));
            }
            (_, '\\') => match letters.next()?.1 {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                letter => letter,
            },
            (_, letter) => letter,
        });
    }
}

#[derive(Default)]
struct Header {
    fields: Vec<Field>,
    /// Per field: the pattern of a date that is not in ISO 8601.
    patterns: Vec<Option<DatePattern>>,
    /// How many relational attributes enclose the current line.
    depth: usize,
}

impl Header {
    fn read(lines: &mut Lines) -> Result<Self> {
        let mut header = Self::default();
        while let Some((line, bytes)) = lines.next_line()? {
            let Some(bytes) = content(&bytes) else { continue };
            let mut tokens = Tokens { rest: decode(bytes, line)?, line };
            let keyword = tokens.word("@relation, @attribute or @data")?;
            match keyword.to_ascii_lowercase().as_str() {
                // KEEL adds the last two.
                "@relation" | "@inputs" | "@outputs" => {}
                "@attribute" => header.add_attribute(&mut tokens)?,
                "@end" => header.depth = header.depth.saturating_sub(1),
                "@data" if header.fields.is_empty() => {
                    return Err(tokens.error("no @attribute comes before @data"));
                }
                "@data" => return Ok(header),
                _ => {
                    let found = quoted(&keyword);
                    return Err(tokens
                        .error(format!("expected @relation, @attribute or @data, not {found}")));
                }
            }
        }
        Err(Error::input("it has no @data line"))
    }

    fn add_attribute(&mut self, tokens: &mut Tokens) -> Result<()> {
        let name = tokens.word("the attribute's name")?;
        let (is_nested, mut pattern) = (self.depth > 0, None);
        let declared = match tokens.next(false)? {
            Token::Open => Declared::Levels(levels(tokens)?),
            Token::Word(kind) => {
                match kind.split('[').next().unwrap_or_default().to_ascii_lowercase().as_str() {
                    "numeric" | "real" | "integer" => Declared::Numbers,
                    "string" => Declared::Strings,
                    "date" => {
                        if let Token::Word(java) = tokens.next(true)? {
                            let unknown = || {
                                tokens.error(format!(
                                    "the date pattern {} is not supported",
                                    quoted(&java)
                                ))
                            };
                            pattern = Some(DatePattern::new(&java).ok_or_else(unknown)?);
                        }
                        Declared::Dates
                    }
                    "relational" => {
                        self.depth += 1;
                        Declared::Unusable("relational values")
                    }
                    _ => {
                        return Err(
                            tokens.error(format!("{} is not a type of attribute", quoted(&kind)))
                        );
                    }
                }
            }
            _ => return Err(tokens.error("expected the attribute's type")),
        };
        if !is_nested {
            self.fields.push(Field::new(name, declared));
            self.patterns.push(pattern);
        }
        limits::at_most(self.fields.len(), limits::NAMED_COLUMNS, "columns")
    }
}

fn levels(tokens: &mut Tokens) -> Result<Vec<String>> {
    let (mut levels, mut seen) = (Vec::new(), HashSet::new());
    let spans_spaces = tokens.rest.contains(',');
    loop {
        match tokens.item(spans_spaces)? {
            Token::Word(level) if !seen.insert(level.clone()) => {
                return Err(tokens.error(format!("the value {} is declared twice", quoted(&level))));
            }
            Token::Word(level) => levels.push(level.into_owned()),
            Token::Missing => {}
            Token::Close if !levels.is_empty() => break,
            _ => return Err(tokens.error("expected a list of values that ends in }")),
        }
    }
    limits::at_most(levels.len(), limits::LEVELS, "values").map_err(|error| tokens.error(error))?;
    Ok(levels)
}

struct Attributes {
    patterns: Vec<Option<DatePattern>>,
}

impl Attributes {
    fn decode(&self, row: &str, line: u64, block: &mut Block) -> Result<()> {
        let mut tokens = Tokens { rest: row, line };
        let after = match row.starts_with('{') {
            true => self.sparse_row(&mut tokens, block)?,
            false => self.dense_row(&mut tokens, block)?,
        };
        let weight_field = self.patterns.len();
        match (after, tokens.next(true)?, tokens.next(true)?, tokens.next(true)?) {
            (Token::End, ..) => block.number(weight_field, 1.0),
            (Token::Open, Token::Word(weight), Token::Close, Token::End) => {
                block.text(weight_field, &weight)
            }
            _ => {
                return Err(
                    tokens.error("the row ends in something that is not a weight such as {2}")
                );
            }
        }
        block.end_row()
    }

    /// Reads a row's cells, and gives the token after them.
    fn dense_row<'t>(&self, tokens: &mut Tokens<'t>, block: &mut Block) -> Result<Token<'t>> {
        block.begin_row(tokens.line);
        let width = self.patterns.len();
        let spans_spaces = width == 1 || tokens.rest.contains(',');
        let (mut field, mut expects_cell) = (0, true);
        loop {
            let cell = match tokens.next(spans_spaces)? {
                Token::Comma if !expects_cell || field >= width => {
                    expects_cell = true;
                    continue;
                }
                Token::Comma => None,
                Token::End if expects_cell && field + 1 == width => None,
                cell @ (Token::Word(_) | Token::Missing) => Some(cell),
                after if field == width => return Ok(after),
                _ => {
                    let (found, declared) = (counted(field, "value"), counted(width, "attribute"));
                    return Err(
                        tokens.error(format!("the row has {found}, but the header has {declared}"))
                    );
                }
            };
            expects_cell = cell.is_none();
            if field < width {
                self.cell(field, cell.unwrap_or(Token::Missing), block)?;
            }
            field += 1;
        }
    }

    fn sparse_row<'t>(&self, tokens: &mut Tokens<'t>, block: &mut Block) -> Result<Token<'t>> {
        block.begin_sparse_row(tokens.line);
        tokens.next(false)?;
        let mut lowest = 0;
        loop {
            let index = match tokens.item(false)? {
                Token::Close => return tokens.item(false),
                Token::Word(index) => index,
                _ => return Err(tokens.error("expected an attribute's number or }")),
            };
            let field =
                index.parse().ok().filter(|field| (lowest..self.patterns.len()).contains(field));
            let field = field.ok_or_else(|| {
                let (index, last) = (quoted(&index), self.patterns.len() - 1);
                tokens.error(format!(
                    "{index} is out of place: attribute numbers must rise, from 0 to {last}"
                ))
            })?;
            match tokens.next(true)? {
                cell @ (Token::Word(_) | Token::Missing) => self.cell(field, cell, block)?,
                _ => return Err(tokens.error(format!("attribute {field} has no value"))),
            }
            lowest = field + 1;
        }
    }

    fn cell(&self, field: usize, cell: Token, block: &mut Block) -> Result<()> {
        let text = match cell {
            Token::Word(text) if block.plan.wants(field) && !block.plan.is_missing(&text) => text,
            _ => {
                block.number(field, f64::NAN);
                return Ok(());
            }
        };
        let (value, expected) = match (block.plan.layout.declared(field), &self.patterns[field]) {
            (Declared::Numbers, _) => (Notation::PLAIN.parse(text.trim()), "a number"),
            (Declared::Dates, Some(pattern)) => {
                (pattern.parse(&text), "a date in the declared pattern")
            }
            (Declared::Dates, None) => (parse_date(&text, None), "a date"),
            _ => {
                block.word(field, &text);
                return Ok(());
            }
        };
        let value = value.or_else(|| is_missing_number(&text).then_some(f64::NAN));
        block.number(field, value.ok_or_else(|| block.refuse(field, &text, expected))?);
        Ok(())
    }
}
