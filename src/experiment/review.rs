//! Turns one data set's stored fits into its entries, its verdict and its diagnostics.

use rayon::prelude::*;

use super::baseline::{BASELINE, Baseline, blind_guesses};
use super::evidence::{Evidence, Scales};
use super::fit::Facts;
use super::predictions::PredictionsFile;
use super::results::to_json;
use super::scoring::answer_bytes;
use super::sheet::{Gathered, Sheet};
use super::statistics::optimism;
use super::store::Store;
use super::{
    Candidate, Contender, DataSummary, Diagnosis, Diagnostics, Edge, Entry, Experiment, FoldScores,
    Folder, ModelTable, Profile, Status, Tuning, Verdict,
};
use crate::base::{Prediction, Result};
use crate::data::Schema;
use crate::device::Device;
use crate::learners::Seconds;
use crate::solvers::search::{self, Trial};

/// How many bytes of candidates' predictions are held at once.
const HELD_BYTES: usize = 64 << 20;
/// How many models are judged side by side, each with its predictions in memory.
const MOST_JUDGED: usize = 8;
/// More curves than this could not be told apart in one chart.
const MOST_DIAGNOSED: usize = 8;

pub(super) struct Review<'a> {
    pub experiment: &'a Experiment,
    pub sheet: &'a Sheet,
    pub schema: &'a Schema,
    pub store: &'a Store,
}

/// A `[[model]]` table's part in the verdict and the diagnostics.
struct Judged {
    contender: Contender,
    evidence: Evidence,
    profiles: Vec<Profile>,
    diagnosis: Diagnosis,
}

impl Review<'_> {
    /// The data set's summary, the baseline's entry and the candidates'. Stages the predictions.
    pub fn score(&self, folder: &Folder) -> Result<(DataSummary, Entry, Vec<Entry>)> {
        let Sheet { summary, layout, .. } = self.sheet;
        let (scales, metric) = (Scales::new(layout), layout.metrics[0]);
        let mut file = PredictionsFile::create(folder, summary, layout)?;
        let guesses = self.sheet.baseline();
        file.add(0, &guesses)?;
        let mut baseline = self.blank_entry(0, None);
        self.add_scores(&mut baseline, &guesses);

        let (mut entries, mut tables) = (Vec::new(), Vec::new());
        for (table, model) in (1..).zip(&self.experiment.models) {
            let first = entries.len();
            let blocks = self.score_candidates(model, &scales, &mut file, &mut entries)?;
            entries[first..].iter_mut().for_each(|entry| entry.table = table);
            tables.push((model, first..entries.len(), blocks));
        }
        file.finish()?;

        let each = tables.len().div_ceil(MOST_JUDGED);
        let judged =
            (tables.into_par_iter().with_min_len(each)).filter_map(|(model, own, blocks)| {
                self.judge(model, &entries[own], blocks, &scales).transpose()
            });
        let mut judged: Vec<Judged> = judged.collect::<Result<_>>()?;

        let own = |it: &mut Judged| (it.contender.clone(), std::mem::take(&mut it.evidence));
        let contenders =
            self.baseline_contender(guesses, &scales).into_iter().chain(judged.iter_mut().map(own));
        let verdict = Verdict::new(metric, &scales, contenders.collect());
        let find =
            |it: &Contender| judged.iter().find(|own| own.contender.candidate == it.candidate);
        let leaders: Vec<&Judged> =
            verdict.ranking.iter().filter_map(find).take(MOST_DIAGNOSED).collect();
        let diagnostics = Diagnostics {
            models: leaders.iter().map(|it| it.diagnosis.clone()).collect(),
            profiles: leaders.iter().flat_map(|it| it.profiles.clone()).collect(),
        };
        Ok((DataSummary { verdict, diagnostics, ..summary.clone() }, baseline, entries))
    }

    /// Adds an entry for each candidate. For a grid, returns each one's [`Scales::blocks`].
    fn score_candidates(
        &self,
        model: &ModelTable,
        scales: &Scales<'_>,
        file: &mut PredictionsFile,
        entries: &mut Vec<Entry>,
    ) -> Result<Vec<Vec<f64>>> {
        let layout = &self.sheet.layout;
        let each_bytes =
            layout.rows.len() * answer_bytes(layout.truth.y.classes(), layout.outputs());
        let mut all_blocks = Vec::new();
        for part in model.candidates.chunks((HELD_BYTES / each_bytes).max(1)) {
            let first = entries.len() + 1;
            let score = |(place, candidate): (usize, &Candidate)| {
                let mut entry = self.blank_entry(first + place, Some(candidate));
                match self.sheet.gather(candidate, self.experiment, self.store)? {
                    Gathered::Failed(failure) => {
                        (entry.status, entry.error) = (Status::Failed, Some(failure.message));
                        self.add_folds(
                            &mut entry,
                            std::iter::repeat(vec![None; layout.metrics.len()]),
                        );
                        Ok((entry, None, Vec::new()))
                    }
                    Gathered::Whole(prediction, facts) => {
                        self.add_scores(&mut entry, &prediction);
                        add_facts(&mut entry, candidate, facts);
                        let blocks =
                            (model.candidates.len() > 1).then(|| scales.blocks(&prediction));
                        Ok((entry, Some(prediction), blocks.unwrap_or_default()))
                    }
                }
            };
            let scored: Vec<_> = part.par_iter().enumerate().map(score).collect::<Result<_>>()?;
            for (entry, prediction, blocks) in scored {
                prediction.iter().try_for_each(|it| file.add(entry.candidate, it))?;
                entries.push(entry);
                all_blocks.push(blocks);
            }
        }
        Ok(all_blocks)
    }

    /// `None` if no candidate has a score.
    fn judge(
        &self,
        model: &ModelTable,
        entries: &[Entry],
        blocks: Vec<Vec<f64>>,
        scales: &Scales<'_>,
    ) -> Result<Option<Judged>> {
        let layout = &self.sheet.layout;
        let metric = layout.metrics[0];
        let merit =
            |entry: &Entry| Some(metric.sign() * entry.mean(metric)?).filter(|it| it.is_finite());
        let trials: Vec<Trial> = search::grid(&model.grid.space())
            .zip(entries)
            .map(|(point, entry)| Trial { point, score: merit(entry) })
            .collect();
        let best = search::best(&trials).and_then(|best| trials.iter().position(|it| it == best));
        let Some((place, Some(top))) = best.map(|place| (place, trials[place].score)) else {
            return Ok(None);
        };
        let mut edges = model.grid.edges(&trials, |a, b| scales.noise(&blocks[a], &blocks[b]));
        let scored: Vec<(f64, Vec<f64>)> = trials
            .iter()
            .zip(blocks)
            .filter_map(|(it, blocks)| Some((it.score?, blocks)))
            .collect();
        let optimism = optimism(&scored, self.experiment.seed);

        let best = &model.candidates[place];
        let Gathered::Whole(prediction, facts) =
            self.sheet.gather(best, self.experiment, self.store)?
        else {
            unreachable!("a candidate with a score has all of its fits")
        };
        let evidence = scales.evidence(&prediction);
        let mut profiles = Profile::of(&model.label, &model.grid, &[&trials], metric.sign(), false);
        if let Some(search) = &best.search {
            let searches: Vec<&[Trial]> =
                facts.iter().filter_map(|it| Some(&it.search.as_ref()?.trials[..])).collect();
            // The searches share most of their rows, so they agree even on what is luck.
            let noise = scales.uncertainty(&evidence, 0.0).map_or(f64::INFINITY, |it| it.error);
            let found: Vec<Edge> = searches
                .iter()
                .flat_map(|trials| search.axes.edges(trials, |_, _| noise))
                .collect();
            for edge in &found {
                let is_usual =
                    2 * found.iter().filter(|other| *other == edge).count() > searches.len();
                edges.extend((is_usual && !edges.contains(edge)).then(|| edge.clone()));
            }
            profiles.extend(Profile::of(
                &model.label,
                &search.axes,
                &searches,
                metric.sign(),
                true,
            ));
        }
        let (least, most) = metric.bounds();
        let contender = Contender {
            model: model.label.clone(),
            candidate: entries[place].candidate,
            best_of: scored.len(),
            estimate: (metric.sign() * (top - optimism)).clamp(least, most),
            optimism,
            interval: None,
            edges,
        };
        let mut diagnosis =
            Diagnosis::new(&model.label, &layout.truth, &prediction, &facts, self.schema);
        if layout.outputs().ranks_only && best.recipe.learner.ranks_uncalibrated() {
            diagnosis.curves.iter_mut().for_each(|curves| curves.calibration.clear());
        }
        Ok(Some(Judged { contender, evidence, profiles, diagnosis }))
    }

    fn baseline_contender(
        &self,
        mut guesses: Prediction,
        scales: &Scales<'_>,
    ) -> Option<(Contender, Evidence)> {
        let Sheet { layout, overall, .. } = self.sheet;
        let metric = layout.metrics[0];
        // Each fold's baseline leans away from the rows that it left out. Pooled, that scores far
        // below chance, and would let any model win.
        if layout.pooled.contains(&metric) {
            guesses = overall.predict(layout.rows.len(), layout.outputs());
        }
        let others = blind_guesses(layout, &guesses, self.experiment.seed);
        let all = std::iter::once(guesses).chain(others);
        let scored = all.filter_map(|guesses| Some((layout.merit(&guesses)?, guesses)));
        let (merit, guesses) =
            scored.reduce(|best, next| if next.0 > best.0 { next } else { best })?;
        let contender = Contender {
            model: BASELINE.into(),
            candidate: 0,
            best_of: 1,
            estimate: metric.sign() * merit,
            optimism: 0.0,
            interval: None,
            edges: Vec::new(),
        };
        Some((contender, scales.evidence(&guesses)))
    }

    /// The entry of a candidate, or else of the baseline, without its scores.
    fn blank_entry(&self, number: usize, candidate: Option<&Candidate>) -> Entry {
        let rule = match self.sheet.overall {
            Baseline::Shares(_) => "majority class",
            Baseline::Mean(_) => "mean",
        };
        Entry {
            data: self.sheet.summary.name.clone(),
            model: candidate.map_or(BASELINE, |it| &it.model).into(),
            table: 0,
            candidate: number,
            learner: candidate.map_or(rule, |it| it.recipe.learner.name()).into(),
            params: candidate.map(|it| to_json(&it.params)).unwrap_or_default(),
            settings: candidate.map(|it| to_json(&it.settings())).unwrap_or_default(),
            status: Status::Ok,
            error: None,
            warning: None,
            tuning: None,
            metrics: Vec::new(),
            seconds: Seconds::default(),
            shared_by: 1,
            device: Device::cpu().used(),
            folds: Vec::new(),
        }
    }

    fn add_scores(&self, entry: &mut Entry, prediction: &Prediction) {
        let layout = &self.sheet.layout;
        let scores = layout.fold_scores(prediction);
        entry.metrics = layout.spreads(prediction, &scores);
        self.add_folds(entry, scores);
    }

    fn add_folds(&self, entry: &mut Entry, scores: impl IntoIterator<Item = Vec<Option<f64>>>) {
        entry.folds.extend(self.sheet.layout.slots.iter().zip(scores).map(|(slot, scores)| {
            FoldScores {
                repeat: slot.repeat + 1,
                fold: slot.fold + 1,
                rows: slot.span.len(),
                scores,
                seconds: Seconds::default(),
                curves: Vec::new(),
            }
        }));
    }
}

fn add_facts(entry: &mut Entry, candidate: &Candidate, facts: Vec<Facts>) {
    entry.warning = facts.iter().find_map(|fit| fit.unconverged.clone());
    entry.status = if entry.warning.is_some() { Status::Unconverged } else { Status::Ok };
    entry.shared_by = facts.iter().map(|fit| fit.shared_by).max().unwrap_or(1);
    entry.device =
        facts.iter().find(|fit| fit.device.kind == "gpu").unwrap_or(&facts[0]).device.clone();
    entry.tuning = candidate.search.as_ref().map(|search| {
        let searches = || facts.iter().filter_map(|fit| fit.search.as_ref());
        let chosen = searches().filter_map(|it| search::best(&it.trials));
        Tuning {
            search: search.strategy,
            trials: search.trials(),
            chosen: chosen.map(|best| to_json(&search.axes.at(&best.point))).collect(),
            failure: searches().find_map(|it| Some(it.failure.as_ref()?.message.clone())),
        }
    });
    for (fold, fit) in entry.folds.iter_mut().zip(facts) {
        entry.seconds.fit += fit.seconds.fit;
        entry.seconds.predict += fit.seconds.predict;
        (fold.seconds, fold.curves) = (fit.seconds, fit.curves);
    }
}
