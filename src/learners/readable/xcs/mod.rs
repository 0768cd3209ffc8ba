//! The XCS classifier system. Its whole population answers, through the prediction array.

mod compact;
mod settings;

use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use rand::seq::SliceRandom;
use rayon::prelude::*;

pub use settings::{Feedback, Xcs};

use crate::base::{Archive, Error, Prediction, Result, Target, Task, View, random};
use crate::data::{ColumnKind, Schema};
use crate::device::Device;
use crate::learners::scores::{from_shares, present_classes};
use crate::learners::{
    BadSetting, Context, Cost, Examples, Learner, Loading, Model, Outputs, Section, Size,
};
use crate::solvers::xcs::{Gene, GeneKind, MOST_CODES, Population, REWARD, Rule, System};

/// Its conditions have a word for every column, and no genetic search could cover more.
const MOST_COLUMNS: usize = 4096;
const MOST_WORDS: usize = 1 << 27;
/// The rules are compacted on at most about this many training rows.
const COMPACTING_ROWS: usize = 10_000;
const KINDS: [GeneKind; 3] = [GeneKind::Ternary, GeneKind::Interval, GeneKind::Set];

/// The evolved rules.
#[derive(Debug)]
pub struct XcsModel {
    /// Its places are all taken.
    population: Population,
    compacted: Vec<u32>,
    /// Each class's share of the training rows.
    priors: Vec<f64>,
    feedback: Feedback,
}

impl Learner for Xcs {
    const NAME: &'static str = "xcs";
    const TASKS: &'static [Task] = &[Task::Classification];
    type Model = XcsModel;

    fn depends_on_units(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<(), BadSetting> {
        self.check()
    }

    fn cost(&self, size: Size) -> Cost {
        let (trials, rules) =
            (self.trials_for(size.rows as usize) as f64, f64::from(self.population.get()));
        Cost::new(
            trials * rules * (1e-9 + 2e-11 * size.cells),
            size.rows * (size.cells + 8.0) + 32.0 * rules * size.cells,
        )
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<XcsModel> {
        let Target::Classes { labels, count } = &train.y else {
            unreachable!("the task has been checked")
        };
        let (rows, columns) = (train.x.len(), train.x.table.columns());
        let most = MOST_COLUMNS.min(MOST_WORDS / self.population.get() as usize);
        if columns > most {
            return Err(Error::input(format!(
                "this population takes at most {most} columns, not {columns}; keep fewer with `select`"
            )));
        }
        let genes = Gene::all_of(&train.x, &train.schema);
        let (width, code) =
            (genes.len(), |row| genes.iter().map(move |gene| gene.code(train.x.row(row))));
        let codes: Vec<u8> = (0..rows).into_par_iter().flat_map_iter(code).collect();
        let example = |row: usize| (&codes[row * width..][..width], labels[row]);

        let trials = self.trials_for(rows);
        let by_weight =
            train.weights.as_deref().map(WeightedIndex::new).transpose().map_err(Error::input)?;
        let (random, mut order) =
            (&mut random::stream(context.seed, "trials", 0), Vec::from_iter(0..rows));
        let shown = (0..trials).map(|trial| match &by_weight {
            Some(by_weight) => by_weight.sample(random),
            None => {
                if trial.is_multiple_of(rows) {
                    order.shuffle(random);
                }
                order[trial % rows]
            }
        });
        let random = random::stream(context.seed, "evolution", 0);
        let system = System::new(
            self.parameters(width),
            genes.clone(),
            present_classes(labels, *count),
            random,
        );
        let evolved = system.run(shown.map(example), context.device.stop())?;

        let tried: Vec<u32> =
            evolved.places().filter(|&it| evolved.rules[it as usize].experience > 0).collect();
        let mut population = Population::new(genes.clone(), tried.len());
        tried.into_iter().for_each(|it| {
            _ = population.insert(
                evolved.condition(it),
                Rule { stamp: 0, niche: 0.0, ..evolved.rules[it as usize] },
            )
        });
        let sample = (0..rows).step_by(rows.div_ceil(COMPACTING_ROWS)).map(example);
        let (mut priors, total) =
            (vec![0.0; *count], (0..rows).map(|row| train.weight(row)).sum::<f64>());
        (0..rows).for_each(|row| priors[labels[row] as usize] += train.weight(row) / total);
        Ok(XcsModel {
            compacted: compact::compact(&population, sample, self.theta_sub),
            population,
            priors,
            feedback: self.feedback,
        })
    }

    fn load(&self, archive: &mut Archive, Loading { schema, .. }: &Loading) -> Result<XcsModel> {
        let (genes, classes) = (load_genes(archive, schema)?, schema.classes());
        let counts = archive.take("counts", |all: &[u32]| {
            all.len().is_multiple_of(3)
                && all.chunks(3).all(|it| (it[0] as usize) < classes && it[1] > 0)
        })?;
        let estimates = archive.take("estimates", |all: &[f32]| {
            all.len() == counts.len() && all.iter().all(|it| (-1.0..1e4).contains(it))
        })?;
        let conditions = archive.take("conditions", |all: &[u64]| {
            let fits = |(&word, gene): (&u64, &Gene)| word != 0 && word & !gene.any() == 0;
            all.len() == counts.len() / 3 * genes.len()
                && all.iter().zip(genes.iter().cycle()).all(fits)
        })?;
        let (width, mut population) = (genes.len(), Population::new(genes, counts.len() / 3));
        for (place, (&[action, numerosity, experience], &[prediction, error, fitness])) in
            counts.as_chunks().0.iter().zip(estimates.as_chunks().0).enumerate()
        {
            let rule = Rule {
                action,
                numerosity,
                experience,
                prediction,
                error,
                fitness,
                ..Rule::default()
            };
            population.insert(&conditions[place * width..][..width], rule);
        }
        Ok(XcsModel {
            compacted: archive.take("compacted", |all: &[u32]| {
                all.iter().all(|&it| (it as usize) < population.rules.len())
            })?,
            priors: archive.take("priors", |all: &[f64]| all.len() == classes)?,
            population,
            feedback: self.feedback,
        })
    }
}

fn load_genes(archive: &mut Archive, schema: &Schema) -> Result<Vec<Gene>> {
    let shapes = archive.take("genes", |all: &[u32]| all.len().is_multiple_of(3))?;
    let marks = archive.take("marks", |all: &[f32]| all.iter().all(|it| it.is_finite()))?;
    let mut rest = &marks[..];
    let gene = |&[column, kind, count]: &[u32; 3]| {
        let gene = Gene {
            column,
            kind: *KINDS.get(kind as usize)?,
            marks: rest.split_off(..count as usize)?.to_vec(),
        };
        let suits = match &schema.columns.get(column as usize)?.kind {
            ColumnKind::Nominal(levels) => {
                gene.kind == GeneKind::Set
                    && gene.marks.iter().all(|&it| (it as usize) < levels.len())
            }
            _ => gene.kind != GeneKind::Set,
        };
        (suits && (2..=MOST_CODES).contains(&gene.codes())).then_some(gene)
    };
    shapes
        .as_chunks()
        .0
        .iter()
        .map(gene)
        .collect::<Option<_>>()
        .ok_or_else(|| Error::input("its conditions contradict its schema"))
}

impl Model for XcsModel {
    /// Under rewards a class's share is its entry in the prediction array, and under labels the
    /// votes of the rules that propose it. The priors count as one feeble rule.
    fn predict(&self, _: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        const FEEBLE: f64 = 0.1;
        let Self { population, priors, .. } = self;
        Ok(from_shares(x.len(), priors.len(), outputs, |row, shares| {
            let codes: Vec<u8> =
                population.genes.iter().map(|gene| gene.code(x.row(row))).collect();
            let (mut matched, mut totals) = (Vec::new(), vec![FEEBLE; priors.len()]);
            population.matching(&codes, &mut Vec::new(), &mut matched);
            shares.iter_mut().zip(priors).for_each(|(share, prior)| *share = FEEBLE * prior);
            for rule in matched.iter().map(|&place| &population.rules[place as usize]) {
                // On noisy rows fitness is very uneven, and its root lets more rules have a say.
                let say = f64::from(rule.fitness.max(0.0).sqrt());
                shares[rule.action as usize] += say * f64::from(rule.prediction.max(0.0) / REWARD);
                totals[rule.action as usize] += say;
            }
            if self.feedback == Feedback::Reward {
                shares.iter_mut().zip(totals).for_each(|(share, total)| *share /= total);
            }
        }))
    }

    fn save(&self, archive: &mut Archive) {
        let Population { genes, rules, .. } = &self.population;
        archive.put(
            "genes",
            genes
                .iter()
                .flat_map(|it| [it.column, it.kind as u32, it.marks.len() as u32])
                .collect(),
        );
        archive.put("marks", genes.iter().flat_map(|it| it.marks.clone()).collect());
        archive.put(
            "conditions",
            self.population
                .places()
                .flat_map(|it| self.population.condition(it).to_vec())
                .collect(),
        );
        archive.put(
            "counts",
            rules.iter().flat_map(|it| [it.action, it.numerosity, it.experience]).collect(),
        );
        archive.put(
            "estimates",
            rules.iter().flat_map(|it| [it.prediction, it.error, it.fitness]).collect(),
        );
        archive.put("compacted", self.compacted.clone());
        archive.put("priors", self.priors.clone());
    }

    fn explain(&self, Loading { schema, .. }: &Loading) -> Vec<Section> {
        let rules = &self.population.rules;
        let copies = rules.iter().map(|rule| rule.numerosity as usize).sum();
        let sizes = [
            ("different rules", rules.len()),
            ("with their copies", copies),
            ("after compaction", self.compacted.len()),
        ];
        let size = Section::facts("Population", sizes.map(|(name, count)| (name, count.into())));
        [size].into_iter().chain(compact::sections(self, schema)).collect()
    }
}
