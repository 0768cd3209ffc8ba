//! Which sources' lines a block holds. Both devices keep their books with this.

use std::ops::Range;

use super::Term;

/// Terms are summed in groups of this many. A pass never splits a group, so the size of the cache
/// changes no result.
pub const GROUP: usize = 8;

const ABSENT: u32 = u32::MAX;

pub struct Cache {
    /// Per source.
    slot_of: Vec<u32>,
    /// Per slot in use: its source, and the last pass that needed it.
    held: Vec<(u32, u64)>,
    slots: usize,
    /// Where the search for a slot to give up goes on from.
    hand: usize,
    pass: u64,
}

/// As much work as the cache can hold the lines for.
#[derive(Default)]
pub struct Pass {
    /// `(source, slot)` for the lines to compute first.
    pub missing: Vec<(u32, u32)>,
    /// `(slot, coefficient)`.
    pub entries: Vec<(u32, f32)>,
    /// `(list, its range of entries)`.
    pub lists: Vec<(usize, Range<usize>)>,
}

impl Cache {
    /// A cache of as many lines as asked for, within what is needed and useful.
    pub fn new(sources: usize, slots: usize) -> Self {
        let slots = slots.max(GROUP).min(sources.max(1));
        Self { slot_of: vec![ABSENT; sources], held: Vec::new(), slots, hand: 0, pass: 0 }
    }

    pub fn slots(&self) -> usize {
        self.slots
    }

    pub fn clear(&mut self) {
        self.held.drain(..).for_each(|(source, _)| self.slot_of[source as usize] = ABSENT);
    }

    /// The passes that work through `lists`, to be carried out in order. None has more than
    /// `most_entries` entries of one list.
    pub fn plan<'a>(
        &mut self,
        lists: impl Iterator<Item = &'a [Term]>,
        most_entries: usize,
    ) -> Vec<Pass> {
        let (mut passes, mut pass, mut pinned) = (Vec::new(), Pass::default(), 0);
        self.pass += 1;
        let can_fill = self.slots < self.slot_of.len();
        for (list, terms) in lists.enumerate() {
            for group in terms.chunks(GROUP) {
                let is_full = can_fill && pinned + group.len() > self.slots;
                let is_long = pass
                    .lists
                    .last()
                    .is_some_and(|last| last.0 == list && last.1.len() >= most_entries);
                if is_full || is_long {
                    passes.push(std::mem::take(&mut pass));
                    (self.pass, pinned) = (self.pass + 1, 0);
                }
                let start = pass.entries.len();
                for term in group {
                    let slot = self.slot_for(term.point, &mut pass.missing);
                    pinned += usize::from(
                        can_fill
                            && std::mem::replace(&mut self.held[slot].1, self.pass) != self.pass,
                    );
                    pass.entries.push((slot as u32, term.coefficient as f32));
                }
                match pass.lists.last_mut() {
                    Some((last, range)) if *last == list => range.end = pass.entries.len(),
                    _ => pass.lists.push((list, start..pass.entries.len())),
                }
            }
        }
        passes.extend((!pass.lists.is_empty()).then_some(pass));
        passes
    }

    #[inline(always)]
    fn slot_for(&mut self, source: u32, missing: &mut Vec<(u32, u32)>) -> usize {
        if self.slot_of[source as usize] == ABSENT {
            let slot = if self.held.len() < self.slots {
                self.held.push((source, 0));
                self.held.len() - 1
            } else {
                let slot = self.stalest_nearby();
                self.slot_of[self.held[slot].0 as usize] = ABSENT;
                self.held[slot] = (source, 0);
                slot
            };
            self.slot_of[source as usize] = slot as u32;
            missing.push((source, slot as u32));
        }
        self.slot_of[source as usize] as usize
    }

    /// The least recently used of the next few slots that this pass does not need.
    fn stalest_nearby(&mut self) -> usize {
        let free = (0..self.slots)
            .map(|step| (self.hand + step) % self.slots)
            .filter(|&slot| self.held[slot].1 != self.pass);
        let slot =
            free.take(4).min_by_key(|&slot| self.held[slot].1).expect("a full pass ends first");
        self.hand = slot + 1;
        slot
    }
}
