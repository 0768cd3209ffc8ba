//! Draws each member's rows and columns, and fits it.

use rand::RngExt;
use rayon::prelude::*;

use super::Bagging;
use super::model::{BaggingModel, Members, ask};
use crate::base::{Result, random};
use crate::learners::ensembles::panel::{disagreement, probe, probed};
use crate::learners::held_out::fits_at_once;
use crate::learners::trees::Tree;
use crate::learners::trees::forest::Growth;
use crate::learners::{Context, Examples, Outputs, Projection};
use crate::solvers::tree::random::Settings;

/// For each of the [`probed`] rows, the answers of the members that were not fitted on it.
type Probes = Vec<Vec<f64>>;

impl Bagging {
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

    /// Only `probing` asks members other than trees how much they disagree, which a sweep never shows.
    pub(super) fn fit_probing(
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
