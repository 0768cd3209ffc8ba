//! A growing tree in a model file, whole, so that it can go on as if it had never stopped.

use super::StreamTree;
use super::leaf::{Class, Leaf, Sums};
use crate::base::{Archive, Error, Result};
use crate::solvers::tree::DecisionTree;

impl StreamTree {
    /// Stores the tree and its leaves' sums.
    pub fn save(&self, archive: &mut Archive) {
        let (tree, before) = self.finished();
        let (mut sizes, mut numbers) = (Vec::new(), Vec::new());
        for (_, number) in tree.nodes.iter().zip(before).filter(|it| it.0.test.is_none()) {
            let leaf = self.leaves[number].as_ref();
            sizes.extend([
                leaf.map_or(0, |it| 1 + it.classes.len() as u64),
                leaf.map_or(0, |it| it.rows),
            ]);
            numbers.extend(leaf.into_iter().flat_map(|it| [it.squared_weights, it.lead]));
            for Class { weight, sums, levels } in leaf.into_iter().flat_map(|it| &it.classes) {
                numbers.push(*weight);
                numbers.extend(sums.iter().flat_map(|it| {
                    [
                        it.missing,
                        it.weight,
                        it.sum,
                        it.squares,
                        it.range[0].into(),
                        it.range[1].into(),
                    ]
                }));
                sizes.extend(levels.iter().map(|own| own.len() as u64));
                numbers.extend(levels.iter().flatten());
            }
        }
        DecisionTree::save_all(&[tree], archive);
        archive.put("leaf_sizes", sizes);
        archive.put("leaf_sums", numbers);
    }

    /// Gives the stored `tree` its leaves' sums. `self` is the empty tree for the same columns.
    pub fn load(self, tree: DecisionTree, archive: &mut Archive, classes: usize) -> Result<Self> {
        let sizes = archive.take("leaf_sizes", |all: &[u64]| all.iter().all(|&it| it < 1 << 62))?;
        let numbers =
            archive.take("leaf_sums", |all: &[f64]| all.iter().all(|it| it.is_finite()))?;
        let (mut sizes, mut numbers) = (sizes.into_iter(), &numbers[..]);
        let mut leaf = || {
            let (count, rows) = (sizes.next()? as usize, sizes.next()?);
            let Some(count) = count.checked_sub(1) else { return Some(None) };
            let &[squared_weights, lead] = numbers.split_off(..2)? else { return None };
            let mut class = || {
                let weight = *numbers.split_off_first().filter(|_| count <= classes)?;
                if weight <= 0.0 {
                    return Some(Class::default());
                }
                let sums = numbers.split_off(..6 * self.nominal.len())?.as_chunks().0.iter();
                let sums = sums.map(|&[missing, weight, sum, squares, low, high]| Sums {
                    missing,
                    weight,
                    sum,
                    squares,
                    range: [low as f32, high as f32],
                });
                let levels = self
                    .nominal
                    .iter()
                    .flatten()
                    .map(|_| Some(numbers.split_off(..sizes.next()? as usize)?.to_vec()));
                Some(Class { weight, sums: sums.collect(), levels: levels.collect::<Option<_>>()? })
            };
            let classes = (0..count).map(|_| class()).collect::<Option<_>>()?;
            Some(Some(Leaf { classes, rows, squared_weights, lead, ..Leaf::default() }))
        };
        let leaves =
            tree.nodes.iter().map(|node| if node.test.is_none() { leaf() } else { Some(None) });
        let leaves: Vec<_> = leaves
            .collect::<Option<_>>()
            .ok_or_else(|| Error::input("its leaves contradict its tree"))?;
        Ok(Self { bytes: leaves.iter().flatten().map(Leaf::bytes).sum(), tree, leaves, ..self })
    }
}
