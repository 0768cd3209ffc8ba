//! An ensemble as arrays of a model file.

use super::flat::{Node, Set};
use super::{Adds, Coding, Draft, Ensemble, Slot};
use crate::base::{Archive, Error, Result};

/// Per tree: whether it votes, its output or its weight's bits, and its counts of nodes, sets and
/// words of shares.
type Head = [u32; 5];
/// Per slot: its column, whether it is nominal, and its count of marks.
type SlotHead = [u32; 3];

impl Ensemble {
    /// Stores the coding and the trees.
    pub fn save(&self, archive: &mut Archive) {
        let slots = || self.coding.slots.iter();
        let slot_head = |slot: &Slot| -> SlotHead {
            [slot.column, slot.nominal.into(), slot.marks.len() as u32]
        };
        archive.put("slots", slots().flat_map(slot_head).collect());
        archive.put("marks", slots().flat_map(|slot| slot.marks.iter().copied()).collect());

        let trees = || self.trees.iter().map(|tree| &tree.parts);
        let head = |tree: &Draft| -> Head {
            let (votes, detail) = match tree.adds {
                Adds::Value(output) => (0, output),
                Adds::Vote(weight) => (1, weight.to_bits()),
            };
            let lengths = [tree.nodes.len(), tree.sets.len(), tree.shares.len()];
            let [nodes, sets, shares] = lengths.map(|length| length as u32);
            [votes, detail, nodes, sets, shares]
        };
        archive.put("trees", trees().flat_map(head).collect());
        let joined = |part: fn(&Draft) -> &[u32]| trees().map(part).collect::<Vec<_>>().concat();
        archive.put("nodes", joined(|tree| bytemuck::cast_slice(&tree.nodes)));
        archive.put("sets", joined(|tree| bytemuck::cast_slice(&tree.sets)));
        archive.put("answers", joined(|tree| &tree.answers));
        archive.put("shares", joined(|tree| &tree.shares));
    }

    /// The ensemble that [`Ensemble::save`] stored, for rows of this many columns and outputs.
    pub fn load(archive: &mut Archive, columns: usize, outputs: usize) -> Result<Self> {
        let marks = archive.take("marks", |marks: &[f32]| marks.iter().all(|it| it.is_finite()))?;
        let mut words = |name| archive.take(name, |_: &[u32]| true);
        let (slots, heads) = (words("slots")?, words("trees")?);
        let parts = [words("nodes")?, words("sets")?, words("answers")?, words("shares")?];
        let damaged = || Error::input("its trees contradict themselves");

        let coding = read_coding(&slots, &marks, columns).ok_or_else(damaged)?;
        let [mut nodes, mut sets, mut answers, mut shares] = parts.each_ref().map(Vec::as_slice);
        let tree = |&[votes, detail, node_count, set_count, share_words]: &Head| {
            let draft = Draft {
                adds: if votes == 0 {
                    Adds::Value(detail)
                } else {
                    Adds::Vote(f32::from_bits(detail))
                },
                nodes: take::<Node>(&mut nodes, node_count)?,
                sets: take::<Set>(&mut sets, set_count)?,
                answers: take(&mut answers, node_count)?,
                shares: take(&mut shares, share_words)?,
            };
            draft.finish(coding.slots.len(), outputs)
        };
        let trees = heads.as_chunks().0.iter().map(tree).collect::<Option<_>>();
        Ok(Self::new(coding, trees.ok_or_else(damaged)?, outputs))
    }
}

fn take<T: bytemuck::Pod>(words: &mut &[u32], count: u32) -> Option<Vec<T>> {
    let taken = words.split_off(..count as usize * (size_of::<T>() / size_of::<u32>()))?;
    Some(bytemuck::cast_slice(taken).to_vec())
}

fn read_coding(heads: &[u32], mut marks: &[f32], columns: usize) -> Option<Coding> {
    let slot = |&[column, nominal, count]: &SlotHead| {
        let marks = marks.split_off(..count as usize)?.to_vec();
        Some(Slot { column, nominal: nominal != 0, marks }).filter(|slot| {
            (column as usize) < columns
                && slot.codes() <= Slot::MOST_CODES
                && slot.marks.is_sorted_by(|a, b| a < b)
        })
    };
    let slots: Vec<Slot> = heads.as_chunks().0.iter().map(slot).collect::<Option<_>>()?;
    slots.is_sorted_by_key(|slot| slot.column).then_some(Coding { slots })
}
