//! Both devices against trees that test the cells themselves.

use std::sync::Arc;

use rand::RngExt;

use super::*;
use crate::base::random::{Generator, stream};
use crate::base::{Archive, Array, Encoding, Table};
use crate::device::{for_tests, for_tests_within};

const OUTPUTS: usize = 3;

/// A node as the tests understand it.
#[derive(Default)]
struct Plain {
    split: Option<(usize, Left, usize)>,
    amounts: Vec<(u32, f32)>,
}

struct Case {
    ensemble: Ensemble,
    slots: Vec<Slot>,
    plain: Vec<Vec<Plain>>,
    x: View,
}

/// Every third column is nominal. Trees have up to `most_splits` splits, and every other one votes.
fn case(rows: usize, columns: usize, most_splits: usize, holes: bool) -> Case {
    let random = &mut stream(1, "trees", (rows + columns) as u64);
    let slots: Vec<Slot> = (0..columns)
        .map(|column| Slot {
            column: column as u32,
            nominal: holes && column % 3 == 2,
            marks: (0..[254, 1, 200, 25, 7][column % 5]).map(|mark| mark as f32).collect(),
        })
        .collect();
    let cell = |index: usize| match random.random_range(0..10) {
        0 if holes => f32::NAN,
        1..4 => 0.0,
        _ => random.random_range(0..slots[index % columns].marks.len() + 2) as f32,
    };
    let table = Table::dense(rows, columns, (0..rows * columns).map(cell).collect());
    let x = View::whole(Arc::new(table), Arc::new(Encoding::identity(columns)));
    let (trees, plain) = (0..12)
        .map(|number| random_tree(random, &slots, most_splits * number / 11, number % 2 == 0))
        .unzip();
    let ensemble = Ensemble::new(Coding { slots: slots.clone() }, trees, OUTPUTS);
    Case { ensemble, slots, plain, x }
}

fn random_tree(
    random: &mut Generator,
    slots: &[Slot],
    splits: usize,
    votes: bool,
) -> (FlatTree, Vec<Plain>) {
    let mut draft = Draft::new(if votes { Adds::Vote(0.3) } else { Adds::Value(1) });
    let (mut plain, mut leaves) = (vec![Plain::default()], vec![0]);
    for _ in 0..splits {
        let node = leaves.swap_remove(random.random_range(0..leaves.len()));
        let slot = random.random_range(0..slots.len());
        let left = match slots[slot].nominal {
            true => Left::Among((0..=MISSING).filter(|_| random.random()).collect()),
            false => {
                let last = random.random_range(0..slots[slot].codes()) as u8;
                Left::UpTo { last, missing: random.random() }
            }
        };
        draft.split(node as u32, slot as u32, &left);
        plain[node].split = Some((slot, left, plain.len()));
        leaves.extend([plain.len(), plain.len() + 1]);
        plain.extend([Plain::default(), Plain::default()]);
    }
    for (node, index) in plain.iter_mut().zip(0..) {
        let value: f32 = random.random();
        node.amounts = match (votes, random.random()) {
            (false, _) => vec![(1, value)],
            (true, false) => vec![(index % 3, 0.3)],
            (true, true) => vec![(0, value), (2, 1.0 - value)],
        };
        match votes {
            true => draft.vote(index, node.amounts.iter().copied()),
            false => draft.answer(index, value),
        }
    }
    (draft.finish(slots.len(), OUTPUTS).unwrap(), plain)
}

impl Case {
    fn expected(&self, depth: u32, counts: impl Fn(usize, usize) -> bool) -> Vec<f32> {
        let mut sums = vec![0.0; self.x.len() * OUTPUTS];
        for (row, sums) in sums.chunks_mut(OUTPUTS).enumerate() {
            for (_, tree) in self.plain.iter().enumerate().filter(|&(tree, _)| counts(tree, row)) {
                let mut node = &tree[0];
                for _ in 0..depth {
                    let Some((slot, left, child)) = node.split else { break };
                    let (cell, marks) = (self.x.row(row).get(slot), &self.slots[slot].marks);
                    let goes_left = match left {
                        Left::UpTo { missing, .. } if cell.is_nan() => missing,
                        Left::UpTo { last, .. } => {
                            marks.get(usize::from(last)).is_none_or(|&mark| cell <= mark)
                        }
                        Left::Among(set) => set.has(
                            marks.iter().position(|&it| it == cell).map_or(MISSING, |it| it as u8),
                        ),
                    };
                    node = &tree[child + usize::from(!goes_left)];
                }
                node.amounts.iter().for_each(|&(output, amount)| sums[output as usize] += amount);
            }
        }
        sums
    }

    fn check(&self, device: &Device) {
        for depth in [0, 5, u32::MAX] {
            let stages = [0, 5, 12];
            let expected = stages.map(|end| self.expected(depth, |tree, _| tree < end));
            for x in [self.x.clone(), self.x.copied(true)] {
                let request = Request { stages: &stages, depth };
                assert!(self.ensemble.staged_sums(device, &x, request).unwrap() == expected);
            }
        }
    }
}

fn cases() -> Vec<Case> {
    let shapes =
        [(0, 1, 3), (1, 1, 1), (255, 5, 127), (256, 64, 128), (257, 65, 900), (1100, 300, 40)];
    (shapes.into_iter())
        .flat_map(|(rows, columns, splits)| [false, true].map(|it| case(rows, columns, splits, it)))
        .collect()
}

#[test]
fn the_cpu_reaches_the_leaves_of_a_plain_walk() {
    cases().iter().for_each(|case| case.check(&Device::cpu()));
}

#[test]
fn so_does_the_gpu() {
    let Some(gpu) = for_tests() else { return };
    cases().iter().for_each(|case| case.check(&gpu));
    assert!(gpu.counters().dispatches > 0);
}

#[test]
fn the_gpu_takes_trees_and_rows_in_parts_and_the_trees_only_once() {
    let Some(gpu) = for_tests_within(8 * 16_000) else { return };
    let case = case(4000, 8, 200, true);
    case.check(&gpu);
    let before = gpu.counters();
    case.ensemble.sums(&gpu, &case.x).unwrap();
    let after = gpu.counters();
    assert_eq!(after.bytes_uploaded - before.bytes_uploaded, 4096 * 8);
    assert_eq!(after.readbacks - before.readbacks, 4);
    assert!(after.dispatches - before.dispatches >= 8);
}

#[test]
fn excluded_rows_get_nothing_from_a_tree() {
    let (case, random) = (case(700, 6, 300, true), &mut stream(1, "bags", 0));
    let bags: Vec<Vec<u64>> = (0..12).map(|_| (0..11).map(|_| random.random()).collect()).collect();
    let expected = case.expected(u32::MAX, |tree, row| bags[tree][row / 64] >> (row % 64) & 1 == 0);
    assert!(case.ensemble.sums_without(&case.x, &bags) == expected);
}

#[test]
fn ranks_count_the_marks_below() {
    for count in 0..70 {
        let marks: Vec<f32> = (0..count).map(|mark| mark as f32).collect();
        let cells: Vec<f32> = (-2..2 * count + 2).map(|half| half as f32 / 2.0).collect();
        let mut ranks = vec![9; cells.len()];
        rank(&marks, &cells, &mut ranks);
        let below = |&cell: &f32| marks.iter().filter(|&&mark| mark < cell).count() as u32;
        assert_eq!(ranks, cells.iter().map(below).collect::<Vec<_>>());
    }
}

#[test]
fn a_damaged_archive_is_refused_or_still_safe() {
    let (case, random) = (case(40, 6, 200, true), &mut stream(1, "damage", 0));
    let mut saved = Archive::default();
    case.ensemble.save(&mut saved);
    let sums =
        |mut archive| Ensemble::load(&mut archive, 6, OUTPUTS)?.sums(&Device::cpu(), &case.x);
    assert!(sums(saved.clone()).unwrap() == case.expected(u32::MAX, |_, _| true));
    let mut refused = 0;
    for name in ["slots", "trees", "nodes", "sets", "answers", "shares"].repeat(100) {
        let mut archive = saved.clone();
        let Some(Array::U32(words)) = archive.arrays.get_mut(name) else { unreachable!() };
        let place = random.random_range(0..words.len());
        words[place] ^= 1 << random.random_range(0..32);
        refused += usize::from(sums(archive).is_err());
    }
    assert!(refused > 200, "{refused}");
}
