//! The settings that a `grid` or `tune` table varies. Lists and ranges alike become lists of values.

use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use crate::learners::values::number;
use crate::pipeline::Recipe;
use crate::pipeline::keys::{self, Fault};
use crate::solvers::search::{Dimension, Trial};

pub(super) const MOST_POINTS: usize = 100_000;
/// The values of a range in a grid that has no budget.
pub(super) const COARSE_STEPS: usize = 5;

/// A range of values to try.
#[derive(Clone, Copy, Debug, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Range {
    /// The least value.
    from: f64,
    /// The greatest value.
    to: f64,
    /// Whether the values are evenly spaced in their logarithm.
    #[serde(default)]
    log: bool,
    /// How many values there are. By default it follows from the search and its budget.
    steps: Option<usize>,
}

/// A `grid` or `tune` table, before the steps of its ranges are settled.
pub(super) struct Written(Vec<(String, Value, Option<Range>)>);

/// One end of a numeric setting's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    /// The least value.
    Low,
    /// The greatest.
    High,
}

/// A setting whose best value lies at an end of those that were tried.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edge {
    /// The setting's key.
    pub setting: String,
    /// The end beyond which a better value may lie.
    pub end: End,
}

/// One setting with the values to try.
#[derive(Clone, Debug)]
pub(super) struct Axis {
    pub key: String,
    pub values: Vec<Value>,
    /// Its entry in the file.
    written: Value,
    /// Each value's place in ascending order, if all are numbers.
    pub ranks: Option<Vec<usize>>,
    /// The ends beyond which the learner takes further values.
    open_ends: Vec<End>,
}

/// Settings with the values to try for each.
#[derive(Clone, Debug, Default)]
pub(super) struct Axes(pub Vec<Axis>);

impl Written {
    /// Reads the table called `name`, none of whose keys may be among the `others`.
    pub fn read(name: &str, table: Option<Value>, others: &Table) -> Result<Self, Fault> {
        let table = match table {
            None => Table::new(),
            Some(Value::Table(table)) => table,
            Some(_) => return Err(Fault::of(name, "expected a table, such as { k = [1, 5] }")),
        };
        let axis = |(key, written): (String, Value)| {
            let range = match &written {
                _ if others.contains_key(&key) => {
                    Err(Fault::new(format!("it is set both in `{name}` and outside it")))
                }
                Value::Array(values) if !values.is_empty() => Ok(None),
                Value::Table(range) => keys::read(range.clone()).and_then(Range::checked).map(Some),
                other => Err(Fault::new(format!(
                    "expected a list of values to try, or a range such as {{ from = 1, to = 9 }}, found {other}"
                ))),
            };
            let placed = |Fault { path, message }| {
                Fault { path, message: format!("`{key}`: {message}") }.under(&key).under(name)
            };
            let range = range.map_err(placed)?;
            Ok((key, written, range))
        };
        dotted(table).into_iter().map(axis).collect::<Result<_, _>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each setting's first value.
    pub fn firsts(&self) -> impl Iterator<Item = (String, Value)> {
        let first = |written: &Value| written.get(0).or(written.get("from")).cloned();
        self.0.iter().filter_map(move |(key, written, _)| Some((key.clone(), first(written)?)))
    }

    /// At most how many combinations there are if ranges have `steps` values by default.
    pub fn size(&self, steps: usize) -> usize {
        let count = |(_, written, range): &(String, Value, Option<Range>)| match range {
            Some(range) => range.steps.unwrap_or(steps),
            None => written.as_array().map_or(1, Vec::len),
        };
        self.0.iter().map(count).fold(1, usize::saturating_mul)
    }

    /// Gives ranges `steps` values by default, which are whole if `learner` takes no others beside
    /// the settings of `base`.
    pub fn settle(self, steps: usize, learner: &str, base: &Table) -> Axes {
        let axis = |(key, written, range): (String, Value, Option<Range>)| {
            let takes = |value: Value| {
                let mut settings = base.clone();
                settings.insert(key.clone(), value);
                Recipe::new(learner, settings).is_ok()
            };
            let values = match range {
                Some(range) => {
                    let looks_whole = written["from"].is_integer() && written["to"].is_integer();
                    range.values(
                        steps,
                        looks_whole && !(takes(range.from.into()) && takes(range.to.into())),
                    )
                }
                None => written.as_array().cloned().unwrap_or_default(),
            };
            let numbers: Option<Vec<f64>> = values.iter().map(number).collect();
            let open_ends = numbers.as_ref().map(|it| open_ends(it, takes)).unwrap_or_default();
            Axis { key, values, written, ranks: numbers.as_deref().map(ranks), open_ends }
        };
        Axes(self.0.into_iter().map(axis).collect())
    }
}

/// TOML reads an unquoted `base.max_depth` as a table in a table. This joins such keys again.
fn dotted(table: Table) -> Vec<(String, Value)> {
    let entries = |(key, value): (String, Value)| match value {
        Value::Table(inner)
            if !inner.is_empty() && inner.values().all(|it| it.is_array() || it.is_table()) =>
        {
            dotted(inner)
                .into_iter()
                .map(|(rest, value)| (format!("{key}.{rest}"), value))
                .collect()
        }
        value => vec![(key, value)],
    };
    table.into_iter().flat_map(entries).collect()
}

fn ranks(numbers: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..numbers.len()).collect();
    order.sort_by(|&a, &b| numbers[a].total_cmp(&numbers[b]));
    let mut ranks = vec![0; numbers.len()];
    order.into_iter().enumerate().for_each(|(rank, index)| ranks[index] = rank);
    ranks
}

fn open_ends(numbers: &[f64], takes: impl Fn(Value) -> bool) -> Vec<End> {
    // Of two values, the better is always at an end.
    if numbers.len() < 3 {
        return Vec::new();
    }
    let least = numbers.iter().copied().fold(f64::INFINITY, f64::min);
    let most = numbers.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let is_open = |&(_, edge, way): &(End, f64, f64)| {
        let nudged = edge + way * 0.01 * edge.abs().max(f64::MIN_POSITIVE);
        let next_whole = Value::Integer((edge + way) as i64);
        edge.is_finite() && (takes(nudged.into()) || edge.fract() == 0.0 && takes(next_whole))
    };
    [(End::Low, least, -1.0), (End::High, most, 1.0)]
        .into_iter()
        .filter(is_open)
        .map(|it| it.0)
        .collect()
}

impl Range {
    fn checked(self) -> Result<Self, Fault> {
        if !(self.from < self.to && (self.to - self.from).is_finite()) {
            return Err(Fault::new("`from` must be below `to`, and both finite"));
        }
        if self.log && self.from <= 0.0 {
            return Err(Fault::of("from", "a logarithmic range starts above zero"));
        }
        if self.steps.is_some_and(|steps| !(2..=MOST_POINTS).contains(&steps)) {
            return Err(Fault::of("steps", format!("expected from 2 to {MOST_POINTS}")));
        }
        Ok(self)
    }

    fn values(&self, steps: usize, is_whole: bool) -> Vec<Value> {
        let (Self { from, to, log, .. }, last) = (*self, self.steps.unwrap_or(steps) - 1);
        let at = |step: usize| {
            let share = step as f64 / last as f64;
            let between = |from: f64, to: f64| from * (1.0 - share) + to * share;
            if log { between(from.ln(), to.ln()).exp() } else { between(from, to) }
        };
        // Digits beyond a hundredth of a step would only make the value harder to read.
        let tidy = |step: usize| {
            let (value, gap) = (at(step), at(step) - at(step - 1));
            let decimals = (2.0 - gap.log10().floor()).clamp(0.0, 320.0) as usize;
            format!("{value:.decimals$}").parse().unwrap_or(value) + 0.0
        };
        let numbers = std::iter::once(from).chain((1..last).map(tidy)).chain([to]);
        let value =
            |number: f64| if is_whole { (number.round() as i64).into() } else { number.into() };
        let mut values: Vec<Value> = numbers.map(value).collect();
        values.dedup();
        values
    }
}

impl Axes {
    pub fn space(&self) -> Vec<Dimension> {
        let dimension = |axis: &Axis| Dimension {
            choices: axis.values.len(),
            is_ordered: axis
                .ranks
                .as_ref()
                .is_some_and(|it| it.is_sorted() || it.iter().rev().is_sorted()),
        };
        self.0.iter().map(dimension).collect()
    }

    /// The settings at a point of [`Axes::space`].
    pub fn at(&self, point: &[usize]) -> Table {
        let setting =
            |(axis, &choice): (&Axis, &usize)| (axis.key.clone(), axis.values[choice].clone());
        self.0.iter().zip(point).map(setting).collect()
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.iter().any(|axis| axis.key == key)
    }

    /// The table as the file gives it, unless it is empty.
    pub fn written(&self) -> Option<Value> {
        let table: Table = self.0.iter().map(|it| (it.key.clone(), it.written.clone())).collect();
        (!table.is_empty()).then(|| table.into())
    }

    /// Points a fault of the settings at `point` to the entry of the table `name` that gave it.
    pub fn traced(&self, name: &str, point: &[usize], mut fault: Fault) -> Fault {
        let key = fault.path.first();
        let Some((axis, choice)) = self.0.iter().zip(point).find(|it| Some(&it.0.key) == key)
        else {
            return fault;
        };
        if axis.written.is_array() && !fault.message.starts_with("unknown key") {
            fault.path.insert(1, choice.to_string());
        }
        fault.under(name)
    }

    /// Each setting whose best value among `trials` lies at an end that could be moved, and is
    /// beats the best further in by more than the `noise` between the trials at those two places.
    pub fn edges(&self, trials: &[Trial], noise: impl Fn(usize, usize) -> f64) -> Vec<Edge> {
        let best_of = |is_wanted: &dyn Fn(&Trial) -> bool| {
            let wanted = trials.iter().enumerate().filter(|(_, trial)| is_wanted(trial));
            wanted
                .filter_map(|(place, it)| Some((it.score?, place)))
                .max_by(|a, b| a.0.total_cmp(&b.0))
        };
        let mut edges = Vec::new();
        for (index, Axis { key, ranks, open_ends, .. }) in self.0.iter().enumerate() {
            let Some(ranks) = ranks else { continue };
            for &end in open_ends {
                let is_there = |trial: &Trial| {
                    let rank = ranks[trial.point[index]];
                    (if end == End::Low { rank } else { ranks.len() - 1 - rank })
                        <= ranks.len() / 20
                };
                if let (Some(outer), Some(inner)) =
                    (best_of(&is_there), best_of(&|it| !is_there(it)))
                    && outer.0 - inner.0 > noise(outer.1, inner.1)
                {
                    edges.push(Edge { setting: key.clone(), end });
                }
            }
        }
        edges
    }
}
