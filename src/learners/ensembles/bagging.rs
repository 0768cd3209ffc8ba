//! Bagging (Breiman, 1996), with random subspaces (Ho, 1998).
//!
//! A row that is drawn several times is given once, with that many times its weight. A member depends
//! on its own seed alone, so one fit serves every `models` of a grid. Plain CART trees are grown and
//! scored as a forest's are.

use std::num::NonZeroU32;

use rand::RngExt;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::average::Average;
use super::panel::{disagreement, measure_of, probe, probed};
use crate::base::{Archive, Prediction, Result, Task, View, random};
use crate::device::Device;
use crate::learners::held_out::fits_at_once;
use crate::learners::trees::forest::{Growth, Trees};
use crate::learners::trees::importances::Importances;
use crate::learners::trees::sharing::{self, SharedFit, by_stage};
use crate::learners::trees::{Algorithm, Criterion, Prune, Tree, as_tree};
use crate::learners::values::{require_share, require_size};
use crate::learners::{
    BadSetting, Cell, Context, Cost, Examples, Fold, Learner, Loading, Member, Model, Outputs,
    Projection, Section, Sink, Size,
};
use crate::ops::trees::Request;
use crate::solvers::tree::random::Settings;

/// Bagging: one learner is fitted on many samples of the rows, and the answers are averaged.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bagging {
    /// The learner that is bagged: a model table, or a learner's name. A table without `learner`
    /// changes the default.
    pub base: Member,
    /// How many models there are.
    pub models: NonZeroU32,
    /// The size of each model's sample, as a share of the rows. It is drawn with replacement.
    pub rows: f64,
    /// The share of the columns that each model sees.
    pub columns: f64,
}

impl Default for Bagging {
    fn default() -> Self {
        Self {
            base: Member::new(toml::toml! { learner = "tree" }),
            models: const { NonZeroU32::new(100).unwrap() },
            rows: 1.0,
            columns: 1.0,
        }
    }
}

/// The bagged models.
#[derive(Debug)]
pub struct BaggingModel {
    members: Members,
    base: String,
    classes: usize,
    /// Between members, on rows that neither was fitted on, if there are any.
    disagreement: Option<f64>,
}

#[derive(Debug)]
enum Members {
    Trees(Trees, Importances),
    Models(Vec<(Option<Projection>, Box<dyn Model>)>),
}

/// For each of the [`probed`] rows, the answers of the members that were not fitted on it.
type Probes = Vec<Vec<f64>>;

impl Bagging {
    /// The base learner, if a forest's grower can grow it.
    fn plain_tree(&self) -> Result<Option<&Tree>> {
        Ok(as_tree(self.base.blueprint()?).filter(|tree| {
            tree.algorithm == Algorithm::Cart
                && matches!(tree.criterion, Criterion::Auto | Criterion::Gini | Criterion::Variance)
                && matches!(tree.prune, Prune::Auto | Prune::None)
                && tree.min_split.get() <= 2
        }))
    }

    fn draws(&self, train: &Examples) -> usize {
        share_of(self.rows, train.x.len())
    }

    /// A member's ascending columns, unless it sees all.
    fn columns_of(&self, member: usize, context: &Context, train: &Examples) -> Option<Vec<u32>> {
        let all = train.x.table.columns();
        let count = Some(share_of(self.columns, all)).filter(|&count| count < all)?;
        let random = &mut random::stream(context.seed, "bagged columns", member as u64);
        let drawn = rand::seq::index::sample(random, all, count);
        let mut columns: Vec<u32> = drawn.iter().map(|column| column as u32).collect();
        columns.sort_unstable();
        Some(columns)
    }

    fn fit_trees(
        &self,
        tree: &Tree,
        context: &Context,
        train: &Examples,
    ) -> Result<(Members, Probes)> {
        let settings = Settings {
            slots: usize::MAX,
            min_leaf: tree.min_leaf.map_or(1, |it| it.get() as usize),
            draws: Some(self.draws(train)),
            depths: vec![tree.max_depth.get()],
        };
        let columns = |member| self.columns_of(member, context, train);
        let growth = Growth::new(settings, self.models.get(), columns, context, train)?;
        let probes = probed(train.x.len()).map(|row| growth.answers_out_of_bag(row)).collect();
        let importances = growth.importances(train.x.table.columns());
        Ok((Members::Trees(growth.finish().0, importances), probes))
    }

    fn fit_models(
        &self,
        context: &Context,
        train: &Examples,
        probing: bool,
    ) -> Result<(Members, Probes)> {
        let base = self.base.blueprint()?;
        let (mut members, mut probes) =
            (Vec::new(), vec![Vec::new(); probed(train.x.len()).count()]);
        let numbers: Vec<usize> = (0..self.models.get() as usize).collect();
        for wave in numbers.chunks(fits_at_once(context, train)) {
            let bags: Vec<Bag> = wave.par_iter().map(|&it| self.bag(it, context, train)).collect();
            let jobs: Vec<_> = bags.iter().map(|bag| (&bag.context, &bag.train)).collect();
            for (model, Bag { projection, rows, .. }) in base.fit_each(&jobs).into_iter().zip(bags)
            {
                let member = (projection, model.map_err(|error| error.at("`base`"))?);
                if probing {
                    let said = ask(&member, &context.device, &probe(&train.x), Outputs::default())?;
                    let is_out = |it: &(usize, usize)| rows.binary_search(&(it.1 as u32)).is_err();
                    let out = probed(train.x.len()).enumerate().filter(is_out);
                    out.for_each(|(place, _)| probes[place].push(said.get(place)));
                }
                members.push(member);
            }
        }
        Ok((Members::Models(members), probes))
    }

    fn bag(&self, member: usize, context: &Context, train: &Examples) -> Bag {
        let random = &mut random::stream(context.seed, "bagged rows", member as u64);
        let mut counts = vec![0.0; train.x.len()];
        for _ in 0..self.draws(train) {
            counts[random.random_range(0..train.x.len() as u32) as usize] += 1.0;
        }
        let rows: Vec<u32> = (0..).zip(&counts).filter(|it| *it.1 > 0.0).map(|it| it.0).collect();
        let weights = rows.iter().map(|&row| counts[row as usize] * train.weight(row as usize));
        let drawn = Examples { weights: Some(weights.collect()), ..train.select(&rows) };
        let columns = self.columns_of(member, context, train);
        let projection = columns.map(|columns| Projection::new(&train.schema, columns));
        let train = projection.as_ref().map_or_else(|| drawn.clone(), |it| it.examples(&drawn));
        let mut context = context.within("bagged model", member);
        // Each thread's member has caches of its own.
        context.device =
            context.device.within(context.device.memory() / rayon::current_num_threads() as u64);
        Bag { context, train, projection, rows }
    }

    fn fit_probing(
        &self,
        context: &Context,
        train: &Examples,
        probing: bool,
    ) -> Result<BaggingModel> {
        let (members, probes) = match self.plain_tree()? {
            Some(tree) => self.fit_trees(tree, context, train)?,
            None => self.fit_models(context, train, probing)?,
        };
        let pairs = probes.iter().flat_map(|answers| answers.array_windows().map(|&[a, b]| (a, b)));
        let (disagreement, base) = (disagreement(train.y.task(), pairs), self.base.name().into());
        Ok(BaggingModel { members, base, classes: train.y.classes(), disagreement })
    }
}

/// What one member is fitted on.
struct Bag {
    context: Context,
    train: Examples,
    projection: Option<Projection>,
    /// Their places among the ensemble's rows, ascending.
    rows: Vec<u32>,
}

fn share_of(share: f64, all: usize) -> usize {
    ((share * all as f64).round() as usize).max(1)
}

fn ask(
    (projection, model): &(Option<Projection>, Box<dyn Model>),
    device: &Device,
    x: &View,
    outputs: Outputs,
) -> Result<Prediction> {
    model.predict(device, &projection.as_ref().map_or_else(|| x.clone(), |it| it.rows(x)), outputs)
}

impl Learner for Bagging {
    const NAME: &'static str = "bagging";
    const TASKS: &'static [Task] = &[Task::Classification, Task::Regression];
    type Model = BaggingModel;

    fn tasks(&self) -> &'static [Task] {
        Member::common_tasks([&self.base])
    }

    fn members(&mut self) -> Vec<(&'static str, Option<usize>, &mut Member)> {
        vec![("base", None, &mut self.base)]
    }

    fn holds_rows_out(&self) -> bool {
        self.base.holds_rows_out()
    }

    fn depends_on_units(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<(), BadSetting> {
        require_size("models", self.models)?;
        require_share("rows", self.rows).and(require_share("columns", self.columns))
    }

    fn idle_setting(&self) -> Option<BadSetting> {
        self.base.idle_setting("base").or_else(|| self.base.idle_threshold("base"))
    }

    fn cost(&self, size: Size) -> Cost {
        let size = Size { cells: size.cells * self.columns, ..size };
        match self.plain_tree() {
            Ok(Some(tree)) => Growth::cost(
                size.scaled(self.rows),
                self.models.get(),
                size.cells,
                tree.max_depth.get(),
                tree.min_leaf.map_or(1, Into::into),
            ),
            _ => Member::cost([&self.base], size.scaled(0.63 * self.rows))
                .times(self.models.get().into()),
        }
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<BaggingModel> {
        self.fit_probing(context, train, true)
    }

    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<BaggingModel> {
        let (schema, count) = (&loading.schema, self.models.get() as usize);
        let members = if self.plain_tree()?.is_some() {
            let importances = Importances::load(archive, "importances", schema)?;
            Members::Trees(Trees::load(archive, schema, count)?, importances)
        } else {
            let load = |member: usize| {
                let part = &mut archive.take_part(&member.to_string());
                let projection = Projection::load(part, schema)?;
                let schema = projection.as_ref().map_or(schema, |it| &it.schema).clone();
                let under = Loading { schema, ..loading.clone() };
                Ok((projection, self.base.blueprint()?.load(&mut part.take_part("base"), &under)?))
            };
            Members::Models((0..count).map(load).collect::<Result<_>>()?)
        };
        let disagreement = archive.take("disagreement", |it: &[f64]| it.len() <= 1)?.pop();
        Ok(BaggingModel {
            members,
            base: self.base.name().into(),
            classes: schema.classes(),
            disagreement,
        })
    }

    fn solver_tolerance(&self) -> f64 {
        Member::tolerance([&self.base])
    }

    fn share_key(&self) -> Option<String> {
        Some(format!("{:?}", (self.base.table(), self.rows, self.columns)))
    }

    fn sweep(group: &[&Self], folds: &[Fold], outputs: Outputs, sink: Sink<'_>) {
        let models = group.iter().map(|it| it.models.get() as usize).max().unwrap_or(1);
        sharing::sweep_large(group, models, folds, outputs, sink);
    }
}

impl SharedFit for Bagging {
    type Shared = BaggingModel;

    fn fit_group(group: &[&Self], context: &Context, train: &Examples) -> Result<BaggingModel> {
        let largest = group.iter().max_by_key(|it| it.models).expect("a group has members");
        largest.fit_probing(context, train, false)
    }

    fn predict_group(
        model: &BaggingModel,
        group: &[&Self],
        device: &Device,
        x: &View,
        outputs: Outputs,
    ) -> Result<Vec<Prediction>> {
        let sizes: Vec<usize> = group.iter().map(|it| it.models.get() as usize).collect();
        by_stage(&sizes, |stages| model.predict_stages(stages, device, x, outputs))
    }

    fn importances(model: &BaggingModel, _: usize, _: usize) -> Option<Importances> {
        if let Members::Trees(_, importances) = &model.members {
            Some(importances.clone())
        } else {
            None
        }
    }

    fn unconverged(model: &BaggingModel) -> Option<String> {
        model.unconverged()
    }
}

impl BaggingModel {
    fn count(&self) -> usize {
        match &self.members {
            Members::Trees(trees, _) => trees.count(),
            Members::Models(models) => models.len(),
        }
    }

    /// The answers of the first `stages` members.
    fn predict_stages(
        &self,
        stages: &[usize],
        device: &Device,
        x: &View,
        outputs: Outputs,
    ) -> Result<Vec<Prediction>> {
        let models = match &self.members {
            Members::Trees(trees, _) => {
                return trees.predict(Request { stages, depth: u32::MAX }, device, x, outputs);
            }
            Members::Models(models) => models,
        };
        let (mut average, mut asked) = (Average::new(x.len(), self.classes), 0);
        let soft = Outputs::with_probabilities(self.classes > 0);
        let stage = |&end: &usize| {
            for wave in
                models[std::mem::replace(&mut asked, end)..end].chunks(rayon::current_num_threads())
            {
                let said: Result<Vec<_>> =
                    wave.par_iter().map(|it| ask(it, device, x, soft)).collect();
                said?.iter().for_each(|said| average.add(said, 1.0));
            }
            Ok(average.prediction(outputs))
        };
        stages.iter().map(stage).collect()
    }
}

impl Model for BaggingModel {
    fn predict(&self, device: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        Ok(self.predict_stages(&[self.count()], device, x, outputs)?.remove(0))
    }

    fn save(&self, archive: &mut Archive) {
        archive.put("disagreement", Vec::from_iter(self.disagreement));
        match &self.members {
            Members::Trees(trees, importances) => {
                trees.save(archive);
                importances.save(archive, "importances");
            }
            Members::Models(models) => {
                for (member, (projection, model)) in models.iter().enumerate() {
                    archive.put_part(&member.to_string(), |part| {
                        projection.iter().for_each(|projection| projection.save(part));
                        part.put_part("base", |own| model.save(own));
                    });
                }
            }
        }
    }

    fn explain(&self, Loading { schema, .. }: &Loading) -> Vec<Section> {
        let facts: [(_, Cell); _] = [
            ("base", self.base.as_str().into()),
            ("models", self.count().into()),
            ("weight of each", (1.0 / self.count() as f64).into()),
        ];
        let title = "Disagreement on rows that neither was fitted on";
        let disagreement = self
            .disagreement
            .map(|it| Section::facts(title, [(measure_of(schema.task()), it.into())]));
        let importances = Bagging::importances(self, 0, 0).and_then(|it| it.section(schema));
        let overview = Section::facts("Bagged models, whose answers are averaged", facts);
        [Some(overview), disagreement, importances].into_iter().flatten().collect()
    }

    fn unconverged(&self) -> Option<String> {
        let Members::Models(models) = &self.members else { return None };
        models.iter().find_map(|(_, model)| Some(format!("`base`: {}", model.unconverged()?)))
    }
}
