//! Case-based reasoning: retrieve, reuse, revise and retain (Aamodt and Plaza, 1994).
//!
//! Linear adaptation is Quinlan's (1993): a case's solution is moved by the difference that a linear
//! model of all cases sees between it and the new problem.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Weighting;
use super::cases::{self, MOST_SHOWN_COLUMNS, Neighbourhood};
use super::prototypes::{Sieve, tolerance};
use super::similarity::Similarity;
use super::vote::Rule;
use crate::base::{Archive, Prediction, Result, Target, Task, View};
use crate::data::Scale;
use crate::device::Device;
use crate::learners::linear_models::{Linear, LinearModel};
use crate::learners::values::require;
use crate::learners::{
    BadSetting, Cell, Context, Cost, Examples, Learner, Loading, Model, Outputs, Precedent,
    Section, Size, Updated, Updating,
};
use crate::ops::Metric;

/// A slight penalty keeps the slopes finite where cases are few.
const TREND: Linear = Linear { l2: 1e-3, l1: 0.0 };
const MOST_SHOWN_CASES: usize = 20;

/// Case-based reasoning: the solutions of the most similar cases are adapted to a new problem.
/// `bakeoff update` corrects and extends the cases.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CaseBased {
    /// How many cases are retrieved, or all if there are fewer.
    pub k: NonZeroUsize,
    /// How much columns count in the similarity, as in `{ age = 2, name = 0 }`. Others count 1.
    pub importance: BTreeMap<String, f64>,
    /// How the retrieved solutions become the answer.
    pub adapt: Adapt,
    /// Which of an update's cases are stored.
    pub retain: Retain,
}

/// How the retrieved solutions become the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Adapt {
    /// They vote or are averaged, each by one over its distance. Exact matches share all the say.
    Vote,
    /// The most similar case's solution is taken as it is.
    Nearest,
    /// As `vote`, once each number is corrected along the columns' linear trends.
    Linear,
}

/// Which of an update's cases are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Retain {
    /// Those that the model gets wrong. A number is wrong by a tenth of the standard deviation.
    Wrong,
    /// Every one whose problem is new.
    All,
}

impl Default for CaseBased {
    fn default() -> Self {
        let k = const { NonZeroUsize::new(5).unwrap() };
        Self { k, importance: BTreeMap::new(), adapt: Adapt::Vote, retain: Retain::Wrong }
    }
}

/// The case base.
#[derive(Debug)]
pub struct CaseBasedModel {
    settings: CaseBased,
    cases: Examples,
    similarity: Similarity,
    trend: Option<LinearModel>,
    neighbourhood: Neighbourhood,
}

impl CaseBased {
    fn rule(&self, cases: usize) -> Rule {
        let k = if self.adapt == Adapt::Nearest { 1 } else { self.k.get().min(cases) };
        Rule { k, weighting: Weighting::Distance }
    }

    fn trend(&self, context: &Context, cases: &Examples) -> Result<Option<LinearModel>> {
        (self.adapt == Adapt::Linear).then(|| TREND.fit(context, cases)).transpose()
    }

    fn model(&self, cases: Examples, trend: Option<LinearModel>) -> Result<CaseBasedModel> {
        let similarity = Similarity::new(&self.importance, &cases.loading())?;
        let searched = searched(&cases, &similarity, trend.as_ref())?;
        let neighbourhood =
            Neighbourhood::new(&searched, Metric::Manhattan, self.rule(cases.x.len()));
        Ok(CaseBasedModel { settings: self.clone(), cases, similarity, trend, neighbourhood })
    }
}

/// The cases as the search sees them, each with what the `trend` leaves of its solution.
fn searched(
    cases: &Examples,
    similarity: &Similarity,
    trend: Option<&LinearModel>,
) -> Result<Examples> {
    let mut searched = Examples { x: similarity.rows(&cases.x), ..cases.clone() };
    if let Some(trend) = trend {
        let said = trend.predict(&Device::cpu(), &cases.x, Outputs::default())?;
        searched.y =
            Target::Values((0..said.rows()).map(|it| cases.y.get(it) - said.get(it)).collect());
    }
    Ok(searched)
}

impl Learner for CaseBased {
    const NAME: &'static str = "case_based";
    const TASKS: &'static [Task] = &[Task::Classification, Task::Regression];
    type Model = CaseBasedModel;

    fn tasks(&self) -> &'static [Task] {
        if self.adapt == Adapt::Linear { &[Task::Regression] } else { Self::TASKS }
    }

    fn depends_on_units(&self) -> bool {
        true
    }

    fn usual_scale(&self) -> Scale {
        Scale::Minmax
    }

    fn updating(&self) -> Option<Updating> {
        Some(Updating::Whole)
    }

    fn validate(&self) -> Result<(), BadSetting> {
        self.importance.iter().try_for_each(|(name, own)| {
            require(
                "importance",
                format!("{own} for `{name}`"),
                "from 0 to 1e9",
                (0.0..=1e9).contains(own),
            )
        })
    }

    fn cost(&self, size: Size) -> Cost {
        let search = super::Knn::default().cost(size);
        Cost { seconds: 4.0 * search.seconds, kept: search.kept + 4.0 * size.all_cells(), ..search }
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<CaseBasedModel> {
        self.model(train.clone(), self.trend(context, train)?)
    }

    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<CaseBasedModel> {
        let trend = (self.adapt == Adapt::Linear)
            .then(|| TREND.load(&mut archive.take_part("trend"), loading));
        self.model(cases::load(archive, loading)?, trend.transpose()?)
    }

    fn solver_tolerance(&self) -> f64 {
        if self.adapt == Adapt::Linear { TREND.solver_tolerance() } else { 0.0 }
    }
}

/// Gives each of the first `stored` cases the latest confirmed solution of its problem. Returns how
/// many changed, and the confirmed cases whose problem is new, the last of each.
fn revise(all: &mut Examples, stored: usize, similarity: &Similarity) -> (usize, Vec<u32>) {
    // Rows that agree in the selected columns may differ in the others, which are not stored.
    if all.schema.is_derived() {
        return (0, (stored as u32..all.x.len() as u32).collect());
    }
    let problem = |index: usize| similarity.problem(&all.x, index);
    let latest: HashMap<_, usize> = (stored..all.x.len()).map(|it| (problem(it), it)).collect();
    let mut is_new = vec![false; all.x.len()];
    latest.values().for_each(|&index| is_new[index] = true);
    let (mut solvers, mut corrected): (Vec<u32>, _) = ((0..all.x.len() as u32).collect(), 0);
    for (index, solver) in solvers[..stored].iter_mut().enumerate() {
        if let Some(&confirmed) = latest.get(&problem(index)) {
            corrected += usize::from(all.y.get(index) != all.y.get(confirmed));
            (*solver, is_new[confirmed]) = (confirmed as u32, false);
        }
    }
    all.y = all.y.select(&solvers);
    (corrected, (0..).zip(is_new).filter_map(|(index, is_new)| is_new.then_some(index)).collect())
}

impl Model for CaseBasedModel {
    fn predict(&self, device: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        let mut said = self.neighbourhood.predict(device, &self.similarity.rows(x), outputs)?;
        if let (Some(trend), Prediction::Values(values)) = (&self.trend, &mut said) {
            let along = trend.predict(device, x, outputs)?;
            values.iter_mut().enumerate().for_each(|(row, value)| *value += along.get(row));
        }
        Ok(said)
    }

    fn save(&self, archive: &mut Archive) {
        cases::save(&self.cases, archive);
        self.trend.iter().for_each(|trend| archive.put_part("trend", |part| trend.save(part)));
    }

    fn explain(&self, under: &Loading) -> Vec<Section> {
        let (cases, schema) = (&self.cases, &under.schema);
        let facts =
            [("cases", cases.x.len().into()), ("retrieved", self.neighbourhood.rule.k.into())];
        let mut sections = vec![Section::facts("Case base", facts)];
        sections.extend(Section::importances(
            "Similarity",
            "share",
            schema,
            &self.similarity.importances,
        ));
        sections.extend(
            self.trend.iter().flat_map(|it| it.explain(under)).map(|it| it.of("Adaptation")),
        );
        if schema.columns.len() <= MOST_SHOWN_COLUMNS {
            let case = |index: usize| {
                let cells = schema.columns.iter().enumerate();
                let cells =
                    cells.map(|(at, column)| column.words(cases.x.row(index).get(at)).into());
                let number = Cell::Count(cases.numbers[index] as usize + 1);
                [number]
                    .into_iter()
                    .chain(cells)
                    .chain([schema.outcome_words(cases.y.get(index)).into()])
                    .collect()
            };
            let latest = (cases.x.len().saturating_sub(MOST_SHOWN_CASES)..cases.x.len()).map(case);
            let names = schema.columns.iter().map(|column| column.name.as_str());
            let headings = ["case"].into_iter().chain(names).chain([schema.target.as_str()]);
            sections.push(Section::table("The latest cases", headings, latest));
        }
        sections
    }

    fn precedents(&self, device: &Device, x: &View) -> Result<Vec<Vec<Precedent>>> {
        self.neighbourhood.precedents(&self.cases, device, &self.similarity.rows(x))
    }

    fn update(&mut self, context: &Context, more: &Examples) -> Result<Updated> {
        let (settings, stored) = (&self.settings, self.cases.x.len());
        let mut all = self.cases.joined(more).encoded(more.scale);
        let similarity = Similarity::new(&settings.importance, &all.loading())?;
        let (corrected, new) = revise(&mut all, stored, &similarity);
        let (trend, old) = (settings.trend(context, &all)?, Vec::from_iter(0..stored as u32));
        let kept = match settings.retain {
            Retain::All => [old, new].concat(),
            Retain::Wrong => {
                let (searched, rule) =
                    (searched(&all, &similarity, trend.as_ref())?, settings.rule(stored));
                Sieve::new(&searched, Metric::Manhattan, rule, tolerance(&all.y), &context.device)
                    .insert(old, new)?
            }
        };
        *self = settings.model(all.select(&kept), trend)?;
        let counts = vec![(kept.len() - stored, "stored"), (corrected, "earlier corrected")];
        Ok(Updated { encoding: all.x.encoding, counts })
    }
}
