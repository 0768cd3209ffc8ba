//! Trees as two arrays of a model file: whole numbers for their shape, and reals for the rest.

use super::{Answer, DecisionTree, Missing, Node, Test};
use crate::base::{Archive, Error, Result};

const LEAF: u32 = 0;
const AMONG: u32 = 1;
const EACH: u32 = 2;
/// This and the next two are thresholds, by where missing cells go.
const AT_MOST: u32 = 3;
const MISSING: [Missing; 3] = [Missing::Left, Missing::Right, Missing::Everywhere];

impl DecisionTree {
    /// Stores trees whose nodes are numbered level by level, as those of grown trees are.
    pub fn save_all(trees: &[Self], archive: &mut Archive) {
        let (mut shape, mut numbers) = (Vec::new(), Vec::new());
        for node in trees.iter().flat_map(|tree| &tree.nodes) {
            numbers.push(node.weight);
            match &node.answer {
                Answer::Value { mean, deviation } => numbers.extend([mean, deviation]),
                Answer::Classes(classes) => {
                    shape.push(classes.len() as u32);
                    shape.extend(classes.iter().map(|class| class.0));
                    numbers.extend(classes.iter().map(|class| class.1));
                }
            }
            match &node.test {
                None => shape.push(LEAF),
                Some(Test::AtMost { threshold, missing }) => {
                    shape.extend([AT_MOST + *missing as u32, node.column]);
                    numbers.extend([node.gain, f64::from(*threshold)]);
                }
                Some(test @ (Test::Among(levels) | Test::Each(levels))) => {
                    let kind = if matches!(test, Test::Among(_)) { AMONG } else { EACH };
                    shape.extend([kind, node.column, levels.len() as u32]);
                    shape.extend(levels);
                    numbers.push(node.gain);
                }
            }
        }
        archive.put("node_shapes", shape);
        archive.put("node_numbers", numbers);
    }

    /// The trees that [`DecisionTree::save_all`] stored, of which there is at least one. `levels`
    /// has each column's count of them, if it is nominal. Regression has no `classes`.
    pub fn load_all(
        archive: &mut Archive,
        levels: &[Option<usize>],
        classes: usize,
    ) -> Result<Vec<Self>> {
        let shape = archive.take("node_shapes", |shape: &[u32]| !shape.is_empty())?;
        let numbers =
            archive.take("node_numbers", |all: &[f64]| all.iter().all(|it| it.is_finite()))?;
        let mut reader = Reader { shape: &shape, numbers: &numbers, levels, classes };
        let mut trees = Vec::new();
        while !reader.shape.is_empty() {
            trees.push(
                reader.tree().ok_or_else(|| Error::input("its trees contradict themselves"))?,
            );
        }
        Ok(trees)
    }
}

struct Reader<'a> {
    shape: &'a [u32],
    numbers: &'a [f64],
    levels: &'a [Option<usize>],
    classes: usize,
}

impl Reader<'_> {
    fn tree(&mut self) -> Option<DecisionTree> {
        let (mut nodes, mut promised) = (Vec::new(), 1);
        while nodes.len() < promised {
            let mut node =
                Node { weight: self.weight()?, answer: self.answer()?, ..Node::default() };
            let kind = *self.shape.split_off_first()?;
            if kind != LEAF {
                node.column = *self.shape.split_off_first()?;
                node.gain = self.number().filter(|&gain| gain >= 0.0)?;
                let test = self.test(kind, node.column)?;
                node.first_child = promised.try_into().ok()?;
                promised += test.branches();
                node.test = Some(test);
            }
            nodes.push(node);
        }
        Some(DecisionTree { nodes })
    }

    fn answer(&mut self) -> Option<Answer> {
        if self.classes == 0 {
            return Some(Answer::Value { mean: self.number()?, deviation: self.number()? });
        }
        let classes = self.ascending(self.classes)?.into_iter();
        classes
            .map(|class| Some((class, self.weight()?)))
            .collect::<Option<_>>()
            .map(Answer::Classes)
    }

    fn test(&mut self, kind: u32, column: u32) -> Option<Test> {
        match (kind, *self.levels.get(column as usize)?) {
            (AMONG, Some(count)) => self.ascending(count).map(Test::Among),
            (EACH, Some(count)) => self.ascending(count).map(Test::Each),
            (AT_MOST.., None) => Some(Test::AtMost {
                threshold: Some(self.number()? as f32).filter(|it| it.is_finite())?,
                missing: *MISSING.get((kind - AT_MOST) as usize)?,
            }),
            _ => None,
        }
    }

    fn number(&mut self) -> Option<f64> {
        self.numbers.split_off_first().copied()
    }

    fn weight(&mut self) -> Option<f64> {
        self.number().filter(|&weight| weight > 0.0)
    }

    /// A count from one, and then that many ascending numbers below `limit`.
    fn ascending(&mut self, limit: usize) -> Option<Vec<u32>> {
        let count = *self.shape.split_off_first()?;
        let list = self.shape.split_off(..count as usize)?;
        (list.is_sorted_by(|a, b| a < b) && (*list.last()? as usize) < limit).then(|| list.to_vec())
    }
}
