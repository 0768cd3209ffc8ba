//! Chooses a candidate's tuned settings by cross-validation among one fold's training rows.

use std::sync::Mutex;

use rand::RngExt;
use serde::{Deserialize, Serialize};
use toml::Table;

use super::fit::{Answer, Failure};
use super::fitter::{Fitter, Split, share_work};
use super::scoring::Layout;
use super::search::Search;
use super::sheet::recipe_key;
use super::store::{Frame, Json, Key, Store};
use super::{Candidate, Evaluation};
use crate::base::{Error, Prediction, Result, lock, random};
use crate::learners::Outputs;
use crate::metrics::Metric;
use crate::pipeline::Recipe;
use crate::solvers::search::{self, Point, Trial};

/// What one search did.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Searched {
    /// Their scores are signed so that higher is better.
    pub trials: Vec<Trial>,
    /// Why the first trial that failed did so.
    pub failure: Option<Failure>,
    pub seconds: f64,
}

/// One combination's result on the inner folds.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Tried {
    merit: Option<f64>,
    seconds: f64,
}

/// Tunes one candidate on one data set.
pub(super) struct Tuner<'a> {
    pub fitter: &'a Fitter<'a>,
    pub candidate: &'a Candidate,
    pub search: &'a Search,
    pub evaluation: &'a Evaluation,
    pub metric: Metric,
    /// Where trials are kept, so that a long search resumes too.
    pub store: Option<&'a Store>,
    /// Told how many more fits are done.
    pub advance: &'a (dyn Fn(usize) + Sync),
}

/// The inner folds of one outer one.
struct Inner<'a> {
    fitter: Fitter<'a>,
    splits: Vec<Split<'a>>,
    layout: Layout,
    key: Key,
}

impl Tuner<'_> {
    /// Chooses on the training rows of `split`, which has the key `key`, and fits the choice on them.
    pub fn fit(&self, split: Split<'_>, key: Key) -> Result<Answer> {
        let (chosen, searched) = match self.choose(&split.train(), split.seed, key)? {
            Ok(choice) => choice,
            Err(failure) => return Ok(Err(failure)),
        };
        let answers = Mutex::new(Vec::new());
        self.fitter.sweep(&[&self.candidate.recipe_with(chosen)?], &[split], &|_, delivered| {
            lock(&answers).extend(delivered);
            Ok(())
        })?;
        let (_, answer) = lock(&answers).pop().expect("a sweep answers on its first split");
        Ok(answer.map(|mut fit| {
            fit.facts.seconds.fit += searched.seconds;
            fit.facts.search = Some(searched);
            fit
        }))
    }

    /// The best values of the tuned settings, judged on `rows` alone.
    pub fn choose(
        &self,
        rows: &[u32],
        seed: u64,
        key: Key,
    ) -> Result<Result<(Table, Searched), Failure>> {
        let (data, schema) = (&self.fitter.dataset.rows, &self.fitter.dataset.schema);
        let folds = match self.evaluation.inner_split(data, rows, seed) {
            Ok(folds) => folds,
            Err(error) => return Ok(Err(error.at("`inner_folds`").into())),
        };
        let split = |fold: usize| {
            let seed = random::stream(seed, "inner fit", fold as u64).random();
            Split { folds: &folds, fold, among: Some(rows), seed }
        };
        let splits: Vec<Split<'_>> = (0..folds.count()).map(split).collect();
        let outputs = Outputs::for_metrics(&[self.metric]);
        let inner = Inner {
            fitter: Fitter { tested: &data.x, outputs, ..self.fitter.clone() },
            layout: Layout::new(data, &schema.outcome, &splits, &[self.metric]),
            key: key.with((&folds, self.metric)),
            splits,
        };

        let mut outcomes = Vec::new();
        let trials = self.search.run(seed, |points| {
            let first = outcomes.len();
            outcomes.extend(self.try_points(&inner, points)?);
            Ok(outcomes[first..].iter().map(|it| it.as_ref().ok()?.merit).collect())
        })?;
        let mut failures = outcomes.iter().filter_map(|outcome| outcome.as_ref().err());
        // A choice among the trials that a lost GPU happened to finish must not be kept.
        if let Some(lost) = failures.clone().find(|failure| failure.is_of_gpu) {
            return Ok(Err(lost.clone()));
        }
        let failure = failures.next().cloned();
        let Some(best) = search::best(&trials) else {
            let undefined = format!("`tune`: {} is undefined on the training rows", self.metric);
            return Ok(Err(failure.unwrap_or_else(|| Error::input(undefined).into())));
        };
        let seconds = outcomes.iter().flatten().map(|tried| tried.seconds).sum();
        Ok(Ok((self.search.axes.at(&best.point), Searched { trials, failure, seconds })))
    }

    fn try_points(
        &self,
        inner: &Inner<'_>,
        points: &[Point],
    ) -> Result<Vec<Result<Tried, Failure>>> {
        let (mut outcomes, mut untried) = (Vec::new(), Vec::new());
        for (place, point) in points.iter().enumerate() {
            outcomes.push(match self.candidate.recipe_with(self.search.axes.at(point)) {
                Err(fault) => Some(Err(Error::from(fault).into())),
                Ok(recipe) => {
                    let key = inner.key.with(recipe_key(&recipe));
                    let stored = self.stored(key)?;
                    untried.extend(stored.is_none().then_some((place, key, recipe)));
                    stored
                }
            });
        }
        (self.advance)((points.len() - untried.len()) * inner.splits.len());

        let groups = share_work(untried.iter().map(|it| &it.2).enumerate());
        let most = inner.fitter.most_members(inner.layout.rows.len());
        for group in groups.iter().flat_map(|group| group.chunks(most)) {
            let recipes: Vec<&Recipe> = group.iter().map(|&member| &untried[member].2).collect();
            let mut frame = Frame::new();
            for (&member, outcome) in group.iter().zip(inner.try_recipes(&recipes)?) {
                let (place, key, _) = untried[member];
                frame.add(key, &outcome.clone().map(Json));
                outcomes[place] = Some(outcome);
            }
            self.store.map_or(Ok(()), |store| store.append(frame))?;
            (self.advance)(group.len() * inner.splits.len());
        }
        Ok(outcomes.into_iter().flatten().collect())
    }

    fn stored(&self, key: Key) -> Result<Option<Result<Tried, Failure>>> {
        match self.store {
            Some(store) if store.has(key) => {
                Ok(store.get::<Result<Json<Tried>, Failure>>(key)?.map(|it| it.map(|json| json.0)))
            }
            Some(store) => Ok(store.lasting_failure(key, self.fitter.limit)?.map(Err)),
            None => Ok(None),
        }
    }
}

impl Inner<'_> {
    fn try_recipes(&self, recipes: &[&Recipe]) -> Result<Vec<Result<Tried, Failure>>> {
        struct Gathered {
            prediction: Prediction,
            seconds: f64,
            /// That of the first fold that failed, with the fold.
            failure: Option<(usize, Failure)>,
        }
        let blank = |_| {
            Mutex::new(Gathered { prediction: self.layout.blank(), seconds: 0.0, failure: None })
        };
        let gathered: Vec<_> = recipes.iter().map(blank).collect();
        self.fitter.sweep(recipes, &self.splits, &|fold, answers| {
            for (member, answer) in answers {
                let mut own = lock(&gathered[member]);
                match answer {
                    Ok(fit) => {
                        self.layout.fill(&mut own.prediction, fold, &fit.prediction);
                        own.seconds += fit.facts.seconds.fit + fit.facts.seconds.predict;
                    }
                    Err(_) if own.failure.as_ref().is_some_and(|(first, _)| *first < fold) => {}
                    Err(failure) => own.failure = Some((fold, failure)),
                }
            }
            Ok(())
        })?;
        let outcome = |own: &Mutex<Gathered>| match &*lock(own) {
            Gathered { failure: Some((_, failure)), .. } => Err(failure.clone()),
            Gathered { prediction, seconds, .. } => {
                Ok(Tried { merit: self.layout.merit(prediction), seconds: *seconds })
            }
        };
        Ok(gathered.iter().map(outcome).collect())
    }
}
