//! One rule: growing it by FOIL's gain, and cutting it back on other rows.

use super::IS_MISSING;
use crate::solvers::tree::columns::Kind;
use crate::solvers::tree::tally::{Entry, Scanner};
use crate::solvers::tree::{Missing, RankedRows, Sample, Test};

/// A rule must cover this much weight of its class.
const LEAST_COVER: f64 = 2.0;

/// The class of a [`Sample`] that the rules are for. All others have class zero.
pub const POSITIVE: u32 = 1;

/// Codes from `low` to `high` in one slot. A missing cell has a code above all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub slot: u32,
    low: u32,
    high: u32,
}

/// The weight of some rows that are not of the class, and of those that are.
pub type Split = [f64; 2];

pub fn weigh<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> Split {
    samples.into_iter().fold([0.0; 2], |mut sums, sample| {
        sums[sample.class as usize] += sample.weight;
        sums
    })
}

impl Range {
    /// Keeps the samples that meet it, in order.
    fn narrow(self, rows: &RankedRows, samples: &mut Vec<Sample>, spare: &mut Vec<Sample>) {
        let meets = |code| (self.low..=self.high).contains(&code);
        let kept = rows.columns.partition(self.slot, samples, spare, meets);
        samples.truncate(kept);
    }

    /// The same as a test of stored cells, and the side of it that meets it.
    pub fn test(self, rows: &RankedRows) -> (u32, Test, usize) {
        let (bins, missing) = (&rows.bins[self.slot as usize], Missing::Everywhere);
        let at_most = |code: u32| Test::AtMost { threshold: bins.between(code, code + 1), missing };
        match self.low {
            low if low == rows.columns.kinds[self.slot as usize].missing => {
                (bins.column, IS_MISSING, 1)
            }
            _ if bins.nominal => (bins.column, Test::Among(bins.levels(&[self.low])), 0),
            0 => (bins.column, at_most(self.high), 0),
            low => (bins.column, at_most(low - 1), 1),
        }
    }
}

/// Adds conditions to `rule` until it covers only its class among `samples`, which it all covers.
pub fn grow(
    rule: &mut Vec<Range>,
    rows: &RankedRows,
    mut samples: Vec<Sample>,
    scanner: &mut Scanner,
) {
    let (mut live, mut spare) = ((0..rows.bins.len() as u32).collect(), Vec::new());
    while let before @ [others, own] = weigh(&samples)
        && others > 0.0
        && own >= LEAST_COVER
    {
        scanner.survey.take_with(&samples, 2, |_| 0.0);
        let found = scanner.scan(&rows.columns, &mut live, &samples, |slot, entries, survey, _| {
            best_range(
                slot,
                rows.columns.kinds[slot as usize],
                entries,
                survey.channel(POSITIVE)?,
                before,
            )
        });
        let best = found
            .into_iter()
            .map(|it| it.1)
            .reduce(|best, next| if next.1 > best.1 { next } else { best });
        let Some((range, _)) = best else { return };
        range.narrow(rows, &mut samples, &mut spare);
        rule.push(range);
    }
}

/// The best condition on one slot, with its gain.
fn best_range(
    slot: u32,
    kind: Kind,
    entries: &[Entry],
    positive: u32,
    before: Split,
) -> Option<(Range, f64)> {
    let purity = |[others, own]: Split| (own + 1.0) / (own + others + 1.0);
    let weigh = |entries: &[Entry]| {
        entries.iter().fold([0.0; 2], |mut sums, entry| {
            sums[usize::from(entry.channel == positive)] += entry.tally.weight;
            sums
        })
    };
    let (mut best, mut best_gain, usual) = (None, 1e-9, purity(before));
    let mut offer = |low: u32, high: u32, covered: Split| {
        // ln x is at most x - 1, which spares most logarithms.
        let ratio = purity(covered) / usual;
        if covered[1] >= LEAST_COVER
            && covered[1] * (ratio - 1.0) > best_gain
            && covered[1] * ratio.ln() > best_gain
        {
            (best, best_gain) = (Some(Range { slot, low, high }), covered[1] * ratio.ln());
        }
    };
    let present = &entries[..entries.partition_point(|entry| entry.code != kind.missing)];
    let (all, mut below, mut levels) =
        (weigh(present), [0.0; 2], present.chunk_by(|a, b| a.code == b.code).peekable());
    while let Some(level) = levels.next() {
        let (code, own) = (level[0].code, weigh(level));
        below = [below[0] + own[0], below[1] + own[1]];
        if kind.nominal {
            offer(code, code, own);
        } else if let Some(next) = levels.peek() {
            let last = code.midpoint(next[0].code - 1);
            offer(0, last, below);
            offer(last + 1, kind.codes - 1, [all[0] - below[0], all[1] - below[1]]);
        }
    }
    offer(kind.missing, kind.missing, weigh(&entries[present.len()..]));
    best.map(|range| (range, best_gain))
}

/// Cuts `rule` back to the shortest start whose cover of `samples` has the greatest `worth`. It
/// stays whole if no start is worth more than all the samples are.
pub fn prune(
    rule: &mut Vec<Range>,
    rows: &RankedRows,
    mut samples: Vec<Sample>,
    worth: impl Fn(Split) -> f64,
) {
    let (mut best, mut spare) = ((worth(weigh(&samples)), rule.len()), Vec::new());
    for (place, range) in rule.iter().enumerate() {
        range.narrow(rows, &mut samples, &mut spare);
        let own = worth(weigh(&samples));
        if own > best.0 {
            best = (own, place + 1);
        }
    }
    rule.truncate(best.1);
}

/// Those of `samples` that meet every condition of `rule`.
pub fn covered(rule: &[Range], rows: &RankedRows, mut samples: Vec<Sample>) -> Vec<Sample> {
    let mut spare = Vec::new();
    for range in rule {
        range.narrow(rows, &mut samples, &mut spare);
    }
    samples
}
