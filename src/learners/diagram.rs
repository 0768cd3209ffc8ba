//! A decision tree in the user's words, for the report module to write or draw.

use std::ops::Range;

/// The root is the first node.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagram {
    /// The name of what is predicted.
    pub target: String,
    /// Never empty.
    pub nodes: Vec<DiagramNode>,
}

/// One node of a [`Diagram`].
#[derive(Clone, Debug, PartialEq)]
pub struct DiagramNode {
    /// What leads here from its parent.
    pub branch: Option<Branch>,
    /// The numbers of its children.
    pub children: Range<usize>,
    /// The weight of the training rows that reach it.
    pub weight: f64,
    /// What those rows say.
    pub conclusion: Conclusion,
}

/// The cells of one column that lead to a node.
#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    /// The column's name.
    pub column: String,
    /// What the parent asks of it, such as `<= 5`.
    pub test: String,
    /// What all tests on the way from the root ask of it, such as `in (2, 5]`.
    pub all_tests: String,
}

/// A node's answer.
#[derive(Clone, Debug, PartialEq)]
pub enum Conclusion {
    /// The heaviest class.
    Class {
        /// Its place among the classes.
        number: usize,
        /// Its name.
        name: String,
        /// Its share of the weight.
        purity: f64,
    },
    /// A number.
    Value {
        /// The rows' mean.
        mean: f64,
        /// Their standard deviation.
        deviation: f64,
    },
    /// A model of the rows, which another section gives in full.
    Model {
        /// Its place among the tree's models, from 1.
        number: usize,
        /// Its equation, if that fits on a line.
        formula: Option<String>,
    },
}

impl Diagram {
    /// Each node's number and depth. A node is followed by all that lie below it.
    pub fn top_down(&self) -> impl Iterator<Item = (usize, usize)> {
        let mut waiting = vec![(0, 0)];
        std::iter::from_fn(move || {
            let (number, depth) = waiting.pop()?;
            waiting
                .extend(self.nodes[number].children.clone().rev().map(|child| (child, depth + 1)));
            Some((number, depth))
        })
    }

    /// Turns the nodes at `depth` into leaves.
    pub fn cut(&mut self, depth: usize) {
        let cut: Vec<_> = self.top_down().filter(|node| node.1 == depth).collect();
        cut.into_iter().for_each(|(number, _)| self.nodes[number].children = 0..0);
    }
}
