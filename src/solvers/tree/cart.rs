//! Classification and regression trees (Breiman, Friedman, Olshen and Stone, 1984).
//!
//! Every impure node that can be split is, even for no gain, so that a pair of tests can still
//! find an exclusive or. Of equal gains, the first column wins.

use rayon::prelude::*;

use super::grower::{Place, Splitter, grow};
use super::search::{Rule, Search};
use super::tally::Scanner;
use super::trend::{Trend, best_kink};
use super::{DecisionTree, Impurity, Missing, Node, Outcomes, RankedRows, Sample, Test};
use crate::base::{Result, Stop};

/// How tests are chosen, and when to stop.
#[derive(Clone, Copy, Debug)]
pub struct Cart<'a> {
    /// What splits reduce.
    pub impurity: Impurity,
    /// The most tests on the way to a leaf.
    pub max_depth: u32,
    /// The fewest rows in a leaf.
    pub min_leaf: usize,
    /// The fewest rows in a node that is split.
    pub min_split: usize,
    /// The terms of the nodes' linear models, if they will have any.
    pub trend: Option<&'a Trend>,
}

impl Cart<'_> {
    /// Grows a tree on `samples`, which is not empty. It still has to be [`trimmed`].
    pub fn grow(
        &self,
        rows: &RankedRows,
        outcomes: &Outcomes,
        mut samples: Vec<Sample>,
        stop: &Stop,
    ) -> Result<DecisionTree> {
        // Threads share the columns of the large nodes, and then take whole subtrees.
        const SUBTREES: usize = 24;
        const LEAST_SHARED_ROWS: usize = 512;
        let put_off_below =
            (samples.len() >= LEAST_SHARED_ROWS).then_some(samples.len() / SUBTREES);
        let live = (0..rows.bins.len() as u32).collect();
        let mut top = Growth::new(self, rows, outcomes, stop, put_off_below.unwrap_or(0));
        grow(&mut top, Open { samples: &mut samples, live, slopes: Vec::new() }, self.max_depth);

        let subtrees: Vec<_> = (top.put_off.into_par_iter().with_max_len(1))
            .map(|(root, place)| {
                let mut below = Growth::new(self, rows, outcomes, stop, 0);
                grow(&mut below, root, self.max_depth - place.depth);
                (place.number, below.tree)
            })
            .collect();
        let mut tree = top.tree;
        subtrees.into_iter().for_each(|(number, subtree)| tree.graft(number, subtree));
        stop.check().map(|()| tree)
    }
}

/// `tree`, cut off at `max_depth` and then pruned. A leaf costs `leaf_cost` in impurity per unit of weight.
pub fn trimmed(mut tree: DecisionTree, max_depth: u32, leaf_cost: f64) -> DecisionTree {
    for (depth, node) in tree.depths().into_iter().zip(&mut tree.nodes) {
        if depth >= max_depth as usize {
            (node.test, node.gain) = (None, 0.0);
        }
    }
    if leaf_cost > 0.0 {
        prune(&mut tree, leaf_cost);
    }
    tree.tidied()
}

/// Leaves the smallest subtree that minimises impurity plus the cost of its leaves.
fn prune(tree: &mut DecisionTree, leaf_cost: f64) {
    let cost = leaf_cost * tree.nodes[0].weight;
    let mut profits = vec![0.0; tree.nodes.len()];
    for (number, node) in tree.nodes.iter_mut().enumerate().rev() {
        let profit = node.gain - cost + profits[node.children()].iter().sum::<f64>();
        if profit > 0.0 {
            profits[number] = profit;
        } else {
            node.test = None;
        }
    }
}

struct Open<'a> {
    samples: &'a mut [Sample],
    /// The slots that varied in the parent.
    live: Vec<u32>,
    /// The parent's coefficient of each term of the trend that it has.
    slopes: Vec<(usize, f64)>,
}

struct Growth<'a> {
    cart: &'a Cart<'a>,
    rows: &'a RankedRows,
    outcomes: &'a Outcomes,
    stop: &'a Stop,
    scanner: Scanner,
    spare: Vec<Sample>,
    tree: DecisionTree,
    /// Nodes with fewer rows are left in `put_off`.
    put_off_below: usize,
    put_off: Vec<(Open<'a>, Place)>,
}

impl<'a> Growth<'a> {
    fn new(
        cart: &'a Cart<'a>,
        rows: &'a RankedRows,
        outcomes: &'a Outcomes,
        stop: &'a Stop,
        put_off_below: usize,
    ) -> Self {
        let (scanner, spare, put_off) = Default::default();
        let tree = DecisionTree { nodes: vec![Node::default()] };
        Self { cart, rows, outcomes, stop, scanner, spare, tree, put_off_below, put_off }
    }
}

impl<'a> Splitter for Growth<'a> {
    type Node = Open<'a>;
    type Split = (u32, Rule);

    fn examine(
        &mut self,
        open: &mut Open,
        place: Place,
        may_split: bool,
    ) -> Option<(Self::Split, f64)> {
        let (Cart { impurity, min_leaf, min_split, .. }, count) = (*self.cart, open.samples.len());
        if count < self.put_off_below {
            return None;
        }
        let (survey, node) =
            (&mut self.scanner.survey, &mut self.tree.nodes[place.number as usize]);
        survey.take(open.samples, self.outcomes);
        (node.weight, node.answer) = (survey.total.weight, survey.answer(self.outcomes.unit));
        if !may_split
            || survey.is_pure()
            || count < min_split
            || count / 2 < min_leaf
            || self.stop.has_fired()
        {
            return None;
        }
        if let Some(trend) = self.cart.trend {
            let scatter = survey.scatter;
            trend.refit(open.samples, self.outcomes, &mut open.slopes);
            survey.take_with(open.samples, 0, |row| trend.rest(row, self.outcomes, &open.slopes));
            if survey.scatter <= 1e-11 * scatter {
                return None;
            }
        }
        let (search, tolerance) =
            (Search { impurity, min_leaf, exhaustive_levels: 10 }, survey.tolerance());
        let columns = &self.rows.columns;
        let found = self.scanner.scan(
            columns,
            &mut open.live,
            open.samples,
            |slot, entries, survey, scratch| {
                let kind = columns.kinds[slot as usize];
                match self.cart.trend.is_some()
                    && !kind.nominal
                    && entries.last()?.code != kind.missing
                {
                    true => best_kink(entries, &self.rows.bins[slot as usize], survey, min_leaf),
                    false => search.best(entries, kind, survey, scratch),
                }
            },
        );
        let (split, gain) = (found.into_iter().map(|(slot, (rule, gain))| ((slot, rule), gain)))
            .reduce(|best, next| if next.1 > best.1 + tolerance { next } else { best })?;
        node.gain = gain.max(0.0);
        Some((split, gain))
    }

    fn divide(
        &mut self,
        open: Open<'a>,
        place: Place,
        (slot, rule): Self::Split,
        _: bool,
        children: &mut Vec<Open<'a>>,
    ) {
        let (columns, bins) = (&self.rows.columns, &self.rows.bins[slot as usize]);
        let missing = columns.kinds[slot as usize].missing;
        let lefts =
            columns.partition(slot, open.samples, &mut self.spare, |it| rule.takes(it, missing));
        let (left, right) = open.samples.split_at_mut(lefts);
        children.push(Open { samples: left, live: open.live.clone(), slopes: open.slopes.clone() });
        children.push(Open { samples: right, ..open });

        let test = match rule {
            Rule::Cut { above, .. } if above == missing => {
                Test::AtMost { threshold: f32::MAX, missing: Missing::Right }
            }
            Rule::Cut { below, above, missing_left } => Test::AtMost {
                threshold: bins.between(below, above),
                missing: if missing_left { Missing::Left } else { Missing::Right },
            },
            Rule::Among(codes) => Test::Among(bins.levels(&codes)),
        };
        self.tree.split(place.number, bins.column, test);
    }

    fn close(&mut self, open: Open<'a>, place: Place) {
        if open.samples.len() < self.put_off_below {
            self.put_off.push((open, place));
        }
    }
}
