//! A `[[model]]` table, and the candidates that its grid spans.

use std::sync::Arc;

use toml::{Table, Value};

use super::axes::{Axes, COARSE_STEPS, MOST_POINTS, Written};
use super::search::{Search, SearchKeys};
use crate::pipeline::Recipe;
use crate::pipeline::keys::Fault;
use crate::solvers::search;

/// The keys of a `[[model]]` table that are not settings.
const OWN_KEYS: [&str; 6] = ["learner", "name", "grid", "tune", "search", "budget"];

/// One `[[model]]` table.
#[derive(Clone, Debug)]
pub struct ModelTable {
    /// Its `name`, or else its learner's.
    pub name: String,
    /// Its name in verdicts, which has a number if an earlier table has the same name.
    pub label: String,
    pub(super) written: Table,
    pub(super) grid: Axes,
    /// One for each point of the grid, with the last key varying fastest.
    pub candidates: Vec<Candidate>,
}

/// One learner with one choice of settings, or with one way to choose them.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// The name of its `[[model]]` table.
    pub model: String,
    /// The settings that the file gives it, the grid's among them.
    pub params: Table,
    /// How it is fitted, with the first value of each setting that is tuned.
    pub recipe: Recipe,
    pub(super) search: Option<Arc<Search>>,
}

impl Candidate {
    /// Its recipe when the tuned settings are `chosen`.
    pub(super) fn recipe_with(&self, chosen: Table) -> Result<Recipe, Fault> {
        Recipe::new(
            self.recipe.learner.name(),
            self.params.clone().into_iter().chain(chosen).collect(),
        )
    }

    /// Every setting that is not tuned, defaults included.
    pub(super) fn settings(&self) -> Table {
        let mut settings = self.recipe.settings();
        settings.retain(|key, _| self.search.as_ref().is_none_or(|search| !search.axes.has(key)));
        settings
    }

    /// Whether it has a `threshold` anywhere, or tunes one.
    pub(super) fn has_any_threshold(&self) -> bool {
        let mut tuned = self.search.iter().flat_map(|search| &search.axes.0);
        tuned.any(|axis| axis.key.rsplit('.').next() == Some("threshold"))
            || self.recipe.has_any_threshold()
    }

    /// The most fits that it takes on one fold.
    pub(super) fn fits_per_fold(&self, inner_folds: usize) -> usize {
        1 + self.search.as_ref().map_or(0, |search| search.trials() * inner_folds)
    }
}

impl ModelTable {
    pub(super) fn read(mut table: Table) -> Result<Self, Fault> {
        let written = table.clone();
        let Some(learner) = take_text(&mut table, "learner")? else {
            return Err(missing_learner(&table));
        };
        let name = take_text(&mut table, "name")?.filter(|name| !name.trim().is_empty());
        let name = name.unwrap_or_else(|| learner.clone());
        let (grid, tune) = (table.remove("grid"), table.remove("tune"));
        let search_keys = SearchKeys::take(&mut table)?;
        for key in table.keys() {
            Recipe::check_key(&learner, key, &OWN_KEYS)?;
        }

        let mut firsts = table.clone();
        let grid = Written::read("grid", grid, &firsts)?;
        firsts.extend(grid.firsts());
        let tune = Written::read("tune", tune, &firsts)?;
        firsts.extend(tune.firsts());
        if grid.size(COARSE_STEPS) > MOST_POINTS {
            return Err(Fault::of("grid", format!("the most is {MOST_POINTS} candidates")));
        }
        let grid = grid.settle(COARSE_STEPS, &learner, &firsts);
        let search = search_keys.search(tune, &learner, &firsts)?.map(Arc::new);

        let no_axes = Axes::default();
        let tuned = search.as_ref().map_or(&no_axes, |search| &search.axes);
        let (grid_start, tuned_start) = (vec![0; grid.0.len()], vec![0; tuned.0.len()]);
        let traced = |fault, in_grid: &[usize], in_tune: &[usize]| {
            grid.traced("grid", in_grid, tuned.traced("tune", in_tune, hinted(fault, &table)))
        };
        let recipe = |in_grid: &[usize], in_tune: &[usize]| {
            let settings =
                table.clone().into_iter().chain(grid.at(in_grid)).chain(tuned.at(in_tune));
            Recipe::new(&learner, settings.collect()).map_err(|it| traced(it, in_grid, in_tune))
        };
        let candidate = |point: Vec<usize>| {
            let params = table.clone().into_iter().chain(grid.at(&point)).collect();
            let recipe = recipe(&point, &tuned_start)?;
            Ok(Candidate { model: name.clone(), params, recipe, search: search.clone() })
        };
        let candidates: Vec<Candidate> =
            search::grid(&grid.space()).map(candidate).collect::<Result<_, Fault>>()?;

        let mut idle: Vec<_> = candidates.iter().map(|it| it.recipe.idle_setting()).collect();
        for (index, axis) in tuned.0.iter().enumerate() {
            let mut point = tuned_start.clone();
            for choice in 1..axis.values.len() {
                point[index] = choice;
                idle.push(recipe(&grid_start, &point)?.idle_setting());
            }
        }
        if let Some(first) = &idle[0]
            && idle.iter().all(|other| other.as_ref().is_some_and(|it| it.key == first.key))
        {
            return Err(traced(first.clone().into(), &grid_start, &tuned_start));
        }
        Ok(Self { label: name.clone(), name, written, grid, candidates })
    }

    /// The table again, with its defaults written out.
    pub(super) fn resolved(&self) -> Table {
        let first = &self.candidates[0];
        // A default may follow from a tuned setting, and must then be left to follow.
        let mut fixed = if first.search.is_some() { Table::new() } else { first.recipe.settings() };
        for candidate in &self.candidates[1..] {
            let settings = candidate.recipe.settings();
            fixed.retain(|key, value| settings.get(key) == Some(value));
        }
        fixed.extend(first.params.clone());
        fixed.retain(|key, _| !self.grid.has(key));

        let mut table = Table::new();
        table.insert("name".into(), self.name.as_str().into());
        table.insert("learner".into(), first.recipe.learner.name().into());
        table.extend(fixed);
        table.extend(self.grid.written().map(|grid| ("grid".into(), grid)));
        table.extend(first.search.iter().flat_map(|search| search.written()));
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

/// Adds a hint to the fault of a `fixed` setting that is a list.
fn hinted(mut fault: Fault, fixed: &Table) -> Fault {
    if let [key] = &fault.path[..]
        && let Some(list @ Value::Array(_)) = fixed.get(key)
    {
        fault.message += &format!("; to try several values, write grid = {{ {key} = {list} }}");
    }
    fault
}
