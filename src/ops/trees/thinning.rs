//! Drops the slots and thresholds that no tree tests. Of a wide table, those are nearly all, and
//! they would fill the model file and slow the coding of rows.

use super::{CodeSet, Coding, FlatTree, Slot};

/// The coding that `trees` need, for which they are renumbered.
pub fn thinned(coding: Coding, trees: &mut [FlatTree]) -> Coding {
    const ALL: CodeSet = CodeSet([u32::MAX; 8]);
    let slots = coding.slots.len();
    // Per slot, the places of the marks that must stay.
    let mut needed = vec![CodeSet::default(); slots];
    for tree in &mut *trees {
        tree.renumber(slots, |slot, last| {
            match last.filter(|_| !coding.slots[slot as usize].nominal) {
                Some(last) => needed[slot as usize].insert(*last),
                None => needed[slot as usize] = ALL,
            }
            slot
        });
    }
    let (mut kept, mut numbers) = (Vec::new(), Vec::with_capacity(slots));
    for (slot, needed) in coding.slots.into_iter().zip(&needed) {
        numbers.push(kept.len() as u32);
        if *needed != CodeSet::default() {
            let marks = slot.marks.iter().zip(0..=u8::MAX).filter(|it| needed.has(it.1));
            kept.push(Slot { marks: marks.map(|it| *it.0).collect(), ..slot });
        }
    }
    for tree in trees {
        tree.renumber(kept.len(), |slot, last| {
            if let Some(last) = last {
                *last = needed[slot as usize].count_below(*last);
            }
            numbers[slot as usize]
        });
    }
    Coding { slots: kept }
}
