//! Binary trees, turned into an ensemble for the scoring op.

use std::collections::BTreeMap;

use super::{DecisionTree, Missing, Node, Test};
use crate::ops::trees::{Adds, Coding, Draft, Ensemble, Left, Slot};

impl DecisionTree {
    /// An ensemble that reaches the same leaves as `trees`, whose nodes are numbered level by
    /// level. Under [`Adds::Vote`] a leaf votes for its majority, and otherwise it gives its own number.
    ///
    /// `None` if a tree has a test that is not binary, or more levels than a slot holds.
    pub fn flatten(
        trees: &[Self],
        adds: impl Fn(usize) -> Adds,
        outputs: usize,
    ) -> Option<Ensemble> {
        const MOST_EXACT_NUMBER: usize = 1 << f32::MANTISSA_DIGITS;
        let coding = coding(trees)?;
        let flat = |(index, tree): (usize, &Self)| {
            let mut draft = Draft::new(adds(index));
            for (node, number) in tree.nodes.iter().zip(0..) {
                match adds(index) {
                    Adds::Vote(_) => {
                        draft.vote(number, [(node.answer.majority()?.0, 1.0)].into_iter())
                    }
                    Adds::Value(_) => draft.answer(number, number as f32),
                }
                if node.test.is_some() {
                    let (slot, left) = coded_test(node, &coding)?;
                    draft.split(number, slot as u32, &left);
                }
            }
            draft
                .finish(coding.slots.len(), outputs)
                .filter(|_| tree.nodes.len() <= MOST_EXACT_NUMBER)
        };
        let flats = trees.iter().enumerate().map(flat).collect::<Option<_>>()?;
        Some(Ensemble::new(coding, flats, outputs))
    }
}

fn coding(trees: &[DecisionTree]) -> Option<Coding> {
    let mut tested: BTreeMap<(u32, bool), Vec<f32>> = BTreeMap::new();
    for node in trees.iter().flat_map(|tree| &tree.nodes) {
        match &node.test {
            None => {}
            Some(Test::Each(_) | Test::AtMost { missing: Missing::Everywhere, .. }) => return None,
            Some(Test::AtMost { threshold, .. }) => {
                tested.entry((node.column, false)).or_default().push(*threshold);
            }
            Some(Test::Among(levels)) => {
                tested
                    .entry((node.column, true))
                    .or_default()
                    .extend(levels.iter().map(|&it| it as f32));
            }
        }
    }
    let mut slots = Vec::new();
    for ((column, nominal), mut marks) in tested {
        marks.sort_by(f32::total_cmp);
        marks.dedup();
        let parts = marks.chunks(Slot::MOST_CODES - usize::from(!nominal));
        if nominal && parts.len() > 1 {
            return None;
        }
        slots.extend(parts.map(|marks| Slot { column, nominal, marks: marks.to_vec() }));
    }
    Some(Coding { slots })
}

fn coded_test(node: &Node, coding: &Coding) -> Option<(usize, Left)> {
    let mut slots = coding.slots_of(node.column);
    match node.test.as_ref()? {
        Test::AtMost { threshold, missing } => {
            let (number, slot) = slots.find(|(_, slot)| slot.marks.last() >= Some(threshold))?;
            Some((
                number,
                Left::UpTo { last: slot.code(*threshold), missing: *missing == Missing::Left },
            ))
        }
        Test::Among(levels) => {
            let (number, slot) = slots.next()?;
            Some((
                number,
                Left::Among(levels.iter().map(|&level| slot.code(level as f32)).collect()),
            ))
        }
        Test::Each(_) => None,
    }
}
