//! The very fast decision tree (Domingos and Hulten, 2000), which sees each row once.
//!
//! A leaf is split when Hoeffding's bound says that its best column beats the second. Numbers are
//! summarised as normal distributions, and tests are binary. A leaf answers by naive Bayes where that
//! has done better than its commonest class (Holmes, Kirkby and Pfahringer, 2005).

mod bayes;
mod leaf;
mod stored;

use bayes::Bayes;
use leaf::{Leaf, Proposal};

use super::{Answer, DecisionTree, Node};
use crate::base::Row;

/// When the leaves' sums take more than this, the quarter that gets least wrong stops growing.
const MOST_BYTES: usize = 128 << 20;
const MOST_NODES: usize = 1 << 17;
/// Naive Bayes is tried on a leaf's first rows, and then on one row in so many.
const FIRST_TRIALS: u64 = 32;
const TRIAL_PERIOD: u64 = 32;

/// When a leaf is split.
#[derive(Clone, Copy, Debug)]
pub struct Hoeffding {
    /// The chance of choosing the wrong column that is put up with.
    pub delta: f64,
    /// How many rows a leaf takes between tries.
    pub grace: u64,
    /// Columns that the bound puts within this of each other count as equally good.
    pub tie: f64,
}

/// A tree that is still growing.
#[derive(Debug)]
pub struct StreamTree {
    settings: Hoeffding,
    /// Per column: its place among the nominal ones.
    nominal: Vec<Option<usize>>,
    /// Only leaves have their answers up to date.
    tree: DecisionTree,
    /// Per node, if it is a leaf that still grows.
    leaves: Vec<Option<Leaf>>,
    bytes: usize,
}

impl StreamTree {
    /// A tree of no rows, for columns of which these are nominal.
    pub fn new(settings: Hoeffding, are_nominal: impl Iterator<Item = bool>) -> Self {
        let mut places = 0..;
        let nominal =
            are_nominal.map(|is_nominal| is_nominal.then(|| places.next()).flatten()).collect();
        let tree = DecisionTree { nodes: vec![Node::default()] };
        Self { settings, nominal, tree, leaves: vec![Some(Leaf::default())], bytes: 0 }
    }

    /// Learns from one row.
    pub fn add(&mut self, row: Row<'_>, class: u32, weight: f64) {
        let number = self.tree.leaf(row);
        let node = &mut self.tree.nodes[number];
        let commonest = node.answer.majority().map(|it| it.0);
        node.add_row(class, weight);
        let Some(leaf) = &mut self.leaves[number] else { return };
        if leaf.rows > 0
            && (leaf.rows < FIRST_TRIALS || leaf.rows.is_multiple_of(TRIAL_PERIOD))
            && leaf.seen().count() > 1
        {
            let mut shares = vec![0.0; leaf.classes.len()];
            Bayes::new(leaf, &self.nominal).shares(row, &mut shares);
            let gain = f64::from(shares.get(class as usize) == Some(&1.0))
                - f64::from(commonest == Some(class));
            leaf.lead += gain * weight * if leaf.rows < FIRST_TRIALS { 0.25 } else { 1.0 };
        }
        self.bytes += leaf.add(row, class as usize, weight, &self.nominal);
        if leaf.rows.is_multiple_of(self.settings.grace)
            && leaf.seen().count() > 1
            && self.tree.nodes.len() < MOST_NODES
        {
            self.try_split(number);
        }
        if self.bytes > MOST_BYTES {
            self.retire_leaves();
        }
    }

    fn try_split(&mut self, number: usize) {
        let Some(leaf) = &self.leaves[number] else { return };
        let (mut best, mut second) = (None::<Proposal>, 0.0_f64);
        for proposal in leaf.proposals(&self.nominal) {
            let other = match &best {
                Some(best) if best.gain >= proposal.gain => Some(proposal),
                _ => best.replace(proposal),
            };
            second = second.max(other.map_or(0.0, |it| it.gain));
        }
        // Unequal weights say as much as fewer rows would.
        let (rows, range) =
            (leaf.weight().powi(2) / leaf.squared_weights, (leaf.seen().count() as f64).log2());
        let bound = range * (self.settings.delta.recip().ln() / (2.0 * rows)).sqrt();
        let is_sure = |best: &Proposal| {
            best.gain > 1e-9 && (best.gain - second > bound || bound < self.settings.tie)
        };
        let Some(Proposal { column, test, gain, children }) = best.filter(is_sure) else { return };

        self.bytes -= leaf.bytes();
        self.tree.split(number as u32, column as u32, test);
        let (total, own) = (leaf.weight(), &mut self.tree.nodes[number]);
        own.gain = gain * total;
        // The children start with what their parent knows, in the size of all its rows.
        let factor = own.weight / total;
        for (child, weights) in own.children().zip(children) {
            let classes = (0..).zip(weights).filter(|it| it.1 > 0.0);
            classes
                .for_each(|(class, weight)| self.tree.nodes[child].add_row(class, factor * weight));
        }
        self.leaves[number] = None;
        self.leaves.resize(self.tree.nodes.len(), Some(Leaf::default()));
    }

    /// Drops the sums of the leaves that have least to gain. They go on counting classes.
    fn retire_leaves(&mut self) {
        let growing = self.leaves.iter_mut().zip(&self.tree.nodes).filter(|it| it.0.is_some());
        let mut growing: Vec<_> = growing.map(|(leaf, node)| (node.wrong_weight(), leaf)).collect();
        growing.sort_by(|a, b| a.0.total_cmp(&b.0));
        growing.pop();
        for (_, leaf) in growing {
            if self.bytes > MOST_BYTES / 4 * 3 {
                self.bytes -= leaf.take().map_or(0, |it| it.bytes());
            }
        }
    }

    /// Adds each class's share for `row`, up to a factor, to zeros.
    pub fn shares(&self, row: Row<'_>, shares: &mut [f64]) {
        let number = self.tree.leaf(row);
        match (&self.leaves[number], &self.tree.nodes[number].answer) {
            (Some(leaf), _) if leaf.lead > 0.0 && leaf.seen().count() > 1 => {
                leaf.bayes.get_or_init(|| Bayes::new(leaf, &self.nominal)).shares(row, shares);
            }
            (_, Answer::Classes(classes)) => {
                classes.iter().for_each(|it| shares[it.0 as usize] = it.1)
            }
            _ => {}
        }
    }

    /// How many leaves answer by naive Bayes.
    pub fn bayesian_leaves(&self) -> usize {
        self.leaves.iter().flatten().filter(|leaf| leaf.lead > 0.0).count()
    }

    /// The tree with every node's answer, numbered level by level, and each node's number here.
    pub fn finished(&self) -> (DecisionTree, Vec<usize>) {
        let (mut tree, before) = self.tree.clone().renumbered();
        for number in (0..tree.nodes.len()).rev() {
            let (above, below) = tree.nodes.split_at_mut(number + 1);
            let node = &mut above[number];
            if node.test.is_some() {
                (node.weight, node.answer) = Default::default();
            }
            for child in node.children() {
                let Answer::Classes(classes) = &below[child - number - 1].answer else { continue };
                classes.iter().for_each(|&(class, weight)| node.add_row(class, weight));
            }
        }
        (tree, before)
    }
}
