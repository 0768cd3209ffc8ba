//! Turns a file's fields into a saved schema's columns, levels and classes.

mod fields;
mod plan;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::fields::Match;
use self::plan::plan;
use super::infer::stray_error;
use super::levels::{Found, LevelFinder};
use super::roles::Names;
use super::scan::{Parse, Plan, Reader, Remark, Rows};
use super::spelling::{Notation, listed, quoted};
use super::target::{Categories, dropped_notice, numbers, present, weights};
use super::{Batch, ColumnKind, Labelled, Outcome, Schema, Source, limits};
use crate::base::{Error, Result, Target, View, counted};

const MOST_RESPELLED: usize = 10;

/// A file whose fields have been matched with a schema's columns.
pub(super) struct Matched<'a> {
    reader: Reader<'a>,
    plan: Arc<Plan>,
    target: Option<usize>,
    weight: Option<usize>,
    /// Training's column of weights, if it was looked for in vain.
    lacking_weight: Option<String>,
    nominal: Vec<(usize, LevelFinder)>,
    class_finder: Option<LevelFinder>,
    pub classes: Vec<String>,
    trained_classes: usize,
    /// Some spellings that were taken for a class of another.
    respelled: BTreeMap<String, u32>,
    /// For each field with unseen levels: how many cells had one, and the first.
    unseen: BTreeMap<usize, (usize, String)>,
    dropped: usize,
    remarks: BTreeMap<Remark, u64>,
    /// The line of the last row so far.
    last_line: u64,
    /// The schema with the levels and classes met so far, if new ones are to be learned.
    pub grown: Option<Arc<Schema>>,
    pub read: usize,
    /// How many rows at the start are already known.
    pub skipped: usize,
}

impl<'a> Matched<'a> {
    /// `usual_weight` names a column of weights that the file need not have.
    pub fn new(
        mut reader: Reader<'a>,
        source: &Source,
        schema: &Schema,
        with_target: bool,
        usual_weight: Option<&str>,
    ) -> Result<Self> {
        let layout = Arc::new(reader.layout.clone());
        let names = Names::new(&layout);
        let Match { columns, target } = Match::new(schema, &layout, &names)?;
        let (target, weight) = match with_target {
            false => (None, None),
            true => {
                let target = names.asked("target", &source.target)?.or(target);
                let target = target.ok_or_else(|| match layout.matrix {
                    0 => Error::input(names.absence(&schema.target)),
                    _ => {
                        Error::input("it has no target; name its file in `labels` or `test_labels`")
                    }
                })?;
                // Under a made-up name, another column may have taken the place of the weights.
                let is_spare = |field: &usize| *field != target && !columns.contains(field);
                let usual = usual_weight.and_then(|name| names.find(name)).filter(is_spare);
                let usual = usual.or(layout.weight);
                (Some(target), names.asked("weight", &source.weight)?.or(usual))
            }
        };
        if weight.is_some_and(|weight| Some(weight) == target || columns.contains(&weight)) {
            return Err(Error::input("`weight`: the model uses that column"));
        }
        if target.is_some_and(|target| columns.contains(&target)) {
            return Err(Error::input("`target`: that column is one of the model's inputs"));
        }

        let classes = match &schema.outcome {
            Outcome::Classes { names, .. } => Some(names),
            Outcome::Values => None,
        };
        let as_number = Parse::Number(Notation::PLAIN);
        let inputs =
            columns.iter().zip(&schema.columns).map(|(&field, column)| match column.kind {
                ColumnKind::Numeric(_) => (field, as_number),
                ColumnKind::Date(_) => (field, Parse::Date(None)),
                ColumnKind::Nominal(_) => (field, Parse::Word),
            });
        let target_parse = if classes.is_some() { Parse::Word } else { as_number };
        let beside =
            [target.map(|field| (field, target_parse)), weight.map(|field| (field, as_number))];
        let wanted = inputs.chain(beside.into_iter().flatten()).collect();
        let plan = plan(&mut reader, source, schema, wanted, target)?;
        let nominal =
            schema.columns.iter().enumerate().filter_map(|(index, column)| match &column.kind {
                ColumnKind::Nominal(levels) => Some((index, LevelFinder::new(levels))),
                _ => None,
            });
        Ok(Self {
            reader,
            plan,
            target,
            weight,
            lacking_weight: usual_weight.filter(|_| weight.is_none()).map(str::to_owned),
            nominal: nominal.collect(),
            class_finder: classes.map(|names| LevelFinder::new(names)),
            classes: classes.cloned().unwrap_or_default(),
            trained_classes: classes.map_or(0, Vec::len),
            respelled: BTreeMap::new(),
            unseen: BTreeMap::new(),
            dropped: 0,
            remarks: BTreeMap::new(),
            last_line: 0,
            grown: None,
            read: 0,
            skipped: 0,
        })
    }

    pub fn batch(&mut self) -> Result<Option<Batch>> {
        while let Some(rows) = Rows::batch(&mut self.reader, self.plan.clone())? {
            let (batch, _) = self.finish(rows)?;
            if batch.x.rows() > 0 {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }

    pub fn labelled(&mut self, all: bool) -> Result<Option<(Arc<Schema>, Labelled)>> {
        loop {
            let (reader, plan, first) = (&mut self.reader, self.plan.clone(), self.read);
            let rows = match all {
                true => Some(Rows::all(reader, plan)?).filter(|rows| rows.count > 0),
                false => Rows::batch(reader, plan)?,
            };
            let Some(rows) = rows else { return Ok(None) };
            let (Batch { x, y, weights }, kept) = self.finish(rows)?;
            let numbers = kept.unwrap_or_else(|| (0..x.rows() as u32).collect());
            let known = numbers.partition_point(|&row| first + (row as usize) < self.skipped);
            let (Some(y), Some(schema), true) = (y, &mut self.grown, known < x.rows()) else {
                continue;
            };
            if schema.classes() < self.classes.len()
                && let Outcome::Classes { names, .. } = &mut Arc::make_mut(schema).outcome
            {
                names.clone_from(&self.classes);
            }
            let (fresh, mut x) = (Vec::from_iter(known as u32..x.rows() as u32), View::from(x));
            if known > 0 {
                x = x.select(known..x.len()).copied(x.table.is_sparse());
            }
            let numbers = numbers[known..].iter().map(|&row| row.saturating_add(first as u32));
            let rows = Labelled {
                x: x.table,
                y: y.select(&fresh),
                weights: weights.map(|all| all[known..].into()),
                groups: None,
                source_rows: Some(numbers.collect()),
            };
            return Ok(Some((schema.clone(), rows)));
        }
    }

    /// All remaining rows, and which of them had a target unless all did.
    pub fn rest(&mut self) -> Result<(Batch, Option<Vec<u32>>)> {
        let rows = Rows::all(&mut self.reader, self.plan.clone())?;
        self.finish(rows)
    }

    fn finish(&mut self, mut rows: Rows) -> Result<(Batch, Option<Vec<u32>>)> {
        if let Some((&field, (line, word))) = rows.strays.iter().min_by_key(|(_, (line, _))| line) {
            let parse = self.plan.parse(field);
            return Err(stray_error(&self.plan.layout, field, parse, *line, word, false));
        }
        for (&remark, &line) in &rows.remarks {
            self.remarks.entry(remark).or_insert(line);
        }
        self.last_line = rows.count.checked_sub(1).map_or(self.last_line, |last| rows.line(last));
        let levels = self.find_levels(&rows);
        rows.relevel(&levels);
        let (y, kept) = match self.target {
            Some(field) => self.outcomes(&rows, field).map(|(y, kept)| (Some(y), kept))?,
            None => (None, None),
        };
        let weights =
            self.weight.map_or(Ok(None), |field| weights(&rows, field, kept.as_deref()))?;
        let x = rows.take_table(kept.as_deref(), &Vec::from_iter(0..self.plan.width));
        self.dropped += rows.count - x.rows();
        self.read += rows.count;
        Ok((Batch { x, y, weights }, kept))
    }

    fn find_levels(&mut self, rows: &Rows) -> Vec<(usize, Vec<f32>)> {
        let mut levels = Vec::new();
        for (column, finder) in &mut self.nominal {
            let field = self.plan.fields[*column] as usize;
            let words = rows.words(field).expect("nominal columns are read as words");
            let of_word = words.iter().map(|(word, seen)| match finder.find(word) {
                _ if self.plan.is_missing(word) => f32::NAN,
                Found::Level(level) => level as f32,
                Found::Missing => f32::NAN,
                Found::Unseen
                    if let Some(schema) = &mut self.grown
                        && let Some(level) = add_level(schema, *column, word) =>
                {
                    finder.insert(word, level);
                    level as f32
                }
                Found::Unseen => {
                    self.unseen.entry(field).or_insert_with(|| (0, word.to_owned())).0 +=
                        seen.count;
                    f32::NAN
                }
            });
            levels.push((*column, of_word.collect()));
        }
        levels
    }

    fn outcomes(&mut self, rows: &Rows, field: usize) -> Result<(Target, Option<Vec<u32>>)> {
        let Some(finder) = &mut self.class_finder else {
            let values = numbers(rows, field, self.plan.parse(field))?;
            let (values, kept) = present(&values, |value| !value.is_nan());
            return Ok((Target::Values(values), kept));
        };
        let Categories { names, of_row, .. } = Categories::new(rows, field)?;
        let class_of = |name: String| match finder.find(&name) {
            Found::Level(class) => {
                if name != self.classes[class as usize] && self.respelled.len() < MOST_RESPELLED {
                    self.respelled.insert(name, class);
                }
                class
            }
            Found::Missing => Categories::MISSING,
            Found::Unseen => {
                finder.insert(&name, self.classes.len() as u32);
                self.classes.push(name);
                self.classes.len() as u32 - 1
            }
        };
        let classes: Vec<u32> = names.into_iter().map(class_of).collect();
        limits::at_most(self.classes.len(), limits::CLASSES, "classes")?;
        // Beside nothing but numbers, a class such as `-` has passed for a missing value.
        let as_trained = |(word, _)| match finder.find(word) {
            Found::Level(class) if !self.plan.is_missing(word) => class,
            _ => Categories::MISSING,
        };
        let words = rows.words(field).expect("classes are read as words");
        let of_word: Vec<u32> = words.iter().map(as_trained).collect();
        let label = |(&level, &word): (&u32, &f64)| match level {
            Categories::MISSING if word.is_nan() => level,
            Categories::MISSING => of_word[word as usize],
            _ => classes[level as usize],
        };
        let cells = rows.wide(field).expect("fields beside the table are kept wide");
        let labels: Vec<u32> = of_row.iter().zip(cells).map(label).collect();
        let (labels, kept) = present(&labels, |class| class != Categories::MISSING);
        Ok((Target::Classes { labels, count: self.classes.len() }, kept))
    }

    pub fn notices(&self) -> Vec<String> {
        let layout = &self.plan.layout;
        let has_gap = self.remarks.get(&Remark::BlankLine).is_some_and(|&at| at < self.last_line);
        let mut notices = layout.notices_with(&self.remarks, has_gap && self.target.is_none());
        notices.extend(self.unseen.iter().map(|(&field, (count, first))| {
            format!(
                "Column {} has a category that training did not, such as {}, in {}; it is taken as missing.",
                quoted(&layout.name(field)),
                quoted(first),
                counted(*count, "row"),
            )
        }));
        if self.classes.len() > self.trained_classes {
            let new = listed(&self.classes[self.trained_classes..]);
            notices.push(match self.grown {
                Some(_) => format!("These classes are new: {new}."),
                None => {
                    format!("These classes were not in training, so no model predicts them: {new}.")
                }
            });
        }
        if let Some(name) = self.lacking_weight.as_deref().map(quoted) {
            notices.push(format!(
                "Training was weighted by {name}, which these rows lack; each counts once."
            ));
        }
        for (name, &class) in self.respelled.iter().filter(|_| self.grown.is_some()) {
            let (name, class) = (quoted(name), quoted(&self.classes[class as usize]));
            notices.push(format!("The class {name} is taken as {class}."));
        }
        notices.extend(dropped_notice(self.dropped));
        notices
    }
}

/// Gives a nominal column one more level, unless it has so many that an endless file could fill
/// the memory with them.
fn add_level(schema: &mut Arc<Schema>, column: usize, word: &str) -> Option<u32> {
    match &schema.columns[column].kind {
        ColumnKind::Nominal(levels) if levels.len() < limits::LEARNED_LEVELS => {}
        _ => return None,
    }
    let ColumnKind::Nominal(levels) = &mut Arc::make_mut(schema).columns[column].kind else {
        return None;
    };
    levels.push(word.into());
    Some(levels.len() as u32 - 1)
}
