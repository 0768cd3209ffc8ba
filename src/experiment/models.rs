//! A `[[model]]` table, and the candidates that its grid spans.

use toml::{Table, Value};

use crate::pipeline::Recipe;
use crate::pipeline::keys::Fault;

/// The keys of a `[[model]]` table that are not settings.
const OWN_KEYS: [&str; 3] = ["learner", "name", "grid"];
const MOST_CANDIDATES: usize = 100_000;

/// One `[[model]]` table.
#[derive(Clone, Debug)]
pub struct ModelTable {
    /// Its `name`, or else its learner's.
    pub name: String,
    /// The values to try for each setting.
    grid: Vec<(String, Vec<Value>)>,
    /// One for each point of the grid, with the last key varying fastest.
    pub candidates: Vec<Candidate>,
}

/// One learner with one choice of settings.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// The name of its `[[model]]` table.
    pub model: String,
    /// The settings that the file gives it, the grid's among them.
    pub params: Table,
    /// How it is fitted.
    pub recipe: Recipe,
}

impl ModelTable {
    pub(super) fn read(mut table: Table) -> Result<Self, Fault> {
        let Some(learner) = take_text(&mut table, "learner")? else {
            return Err(missing_learner(&table));
        };
        let name = take_text(&mut table, "name")?.filter(|name| !name.trim().is_empty());
        let name = name.unwrap_or_else(|| learner.clone());
        let grid = read_grid(table.remove("grid"), &table)?;
        for key in table.keys() {
            Recipe::check_key(&learner, key, &OWN_KEYS)?;
        }
        let count = (grid.iter())
            .try_fold(1_usize, |count, (_, values)| count.checked_mul(values.len()))
            .filter(|&count| count <= MOST_CANDIDATES)
            .ok_or_else(|| {
                Fault::of("grid", format!("the most is {MOST_CANDIDATES} candidates"))
            })?;

        let candidate = |number| {
            let point = grid_point(&grid, number);
            let mut params = table.clone();
            params.extend(point.iter().map(|&(key, _, value)| (key.into(), value.clone())));
            match Recipe::new(&learner, params.clone()) {
                Ok(recipe) => Ok(Candidate { model: name.clone(), params, recipe }),
                Err(fault) => Err(traced_to_grid(fault, &point, &table)),
            }
        };
        let candidates: Vec<Candidate> = (0..count).map(candidate).collect::<Result<_, _>>()?;

        let idle = |candidate: &Candidate| candidate.recipe.learner.idle_setting();
        if let Some(first) = idle(&candidates[0])
            && candidates.iter().all(|other| idle(other).is_some_and(|it| it.key == first.key))
        {
            return Err(traced_to_grid(first.into(), &grid_point(&grid, 0), &table));
        }
        Ok(Self { name, grid, candidates })
    }

    /// The table again, with its defaults written out.
    pub(super) fn resolved(&self) -> Table {
        let first = &self.candidates[0];
        let mut fixed = first.recipe.settings();
        for candidate in &self.candidates[1..] {
            let settings = candidate.recipe.settings();
            fixed.retain(|key, value| settings.get(key) == Some(value));
        }
        fixed.extend(first.params.clone());
        fixed.retain(|key, _| self.grid.iter().all(|(varied, _)| varied != key));

        let mut table = Table::new();
        table.insert("name".into(), self.name.as_str().into());
        table.insert("learner".into(), first.recipe.learner.name().into());
        table.extend(fixed);
        if !self.grid.is_empty() {
            let grid = self.grid.iter().map(|(key, values)| (key.clone(), values.clone().into()));
            table.insert("grid".into(), Value::Table(grid.collect()));
        }
        table
    }
}

fn take_text(table: &mut Table, key: &str) -> Result<Option<String>, Fault> {
    match table.remove(key) {
        Some(Value::String(text)) => Ok(Some(text)),
        Some(other) => Err(Fault::of(key, format!("expected a string, found {other}"))),
        None => Ok(None),
    }
}

fn missing_learner(table: &Table) -> Fault {
    let is_slip = |key: &&String| strsim::osa_distance(&key.to_lowercase(), "learner") <= 2;
    match table.keys().find(is_slip) {
        Some(key) => Fault::new(format!("unknown key `{key}`; did you mean `learner`?")).under(key),
        None => Fault::new("this model needs a `learner`; `bakeoff learners` lists them"),
    }
}

fn read_grid(grid: Option<Value>, fixed: &Table) -> Result<Vec<(String, Vec<Value>)>, Fault> {
    let grid = match grid {
        None => Table::new(),
        Some(Value::Table(grid)) => grid,
        Some(_) => return Err(Fault::of("grid", "expected a table, such as { k = [1, 5] }")),
    };
    let axis = |(key, values): (String, Value)| {
        let problem = match values {
            _ if fixed.contains_key(&key) => "it is set both in `grid` and outside it".into(),
            Value::Array(values) if !values.is_empty() => return Ok((key, values)),
            other => format!("expected a list of values to try, found {other}"),
        };
        Err(Fault::of(&key, problem).under("grid"))
    };
    dotted(grid).into_iter().map(axis).collect()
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

/// Each key of a grid's point, with its value's position and the value.
type Point<'a> = Vec<(&'a str, usize, &'a Value)>;

fn grid_point(grid: &[(String, Vec<Value>)], mut number: usize) -> Point<'_> {
    let mut point = Vec::new();
    for (key, values) in grid.iter().rev() {
        let position = number % values.len();
        point.insert(0, (key.as_str(), position, &values[position]));
        number /= values.len();
    }
    point
}

/// Points a candidate's fault at the grid's entry, if that is where its setting came from.
fn traced_to_grid(mut fault: Fault, point: &Point<'_>, fixed: &Table) -> Fault {
    let Some(key) = fault.path.first() else { return fault };
    if let Some((_, position, _)) = point.iter().find(|(varied, ..)| varied == key) {
        if !fault.message.starts_with("unknown key") {
            fault.path.insert(1, position.to_string());
        }
        return fault.under("grid");
    }
    if let (1, Some(list @ Value::Array(_))) = (fault.path.len(), fixed.get(key)) {
        fault.message += &format!("; to try several values, write grid = {{ {key} = {list} }}");
    }
    fault
}
