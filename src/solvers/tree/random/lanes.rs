//! The forest's search of ordered bytes, for sixteen thresholds at a time.
//!
//! Most nodes of a deep tree have a handful of rows, where sorting or clearing a histogram would
//! cost more than everything else. There each row is simply compared with all thresholds at once.
//! Large nodes fill a histogram, and sum it within vectors.
//!
//! The gain is `W / (WL WR)` times the sum over channels of `(L - WL T / W)^2`, for left sums `L`,
//! totals `T` and weights `W`. Unlike a difference of impurities, that keeps its digits in f32.
//! Sixteen lanes and unfused arithmetic are used on every processor, so all grow the same trees.

use fearless_simd::{f32x16, i32x16, prelude::*, u8x64};

use crate::base::memory::prefetch;
use crate::ops::trees::MISSING;
use crate::solvers::tree::{Outcomes, Sample};

const LANES: usize = 16;
/// Slots whose codes are fetched in one pass over the rows.
const BATCH: usize = 8;
/// An f32 sum of more rows than this would lose whole rows.
const MOST_ROWS: usize = 1 << 22;
/// A histogram has room for a last vector that starts at any code.
const BINS: usize = 256 + LANES;

/// One node. A channel is a run of one class; regression has its weights and then its amounts.
#[derive(Debug, Default)]
pub struct Lanes {
    rows: usize,
    /// Per sample. These only grow, so that no node pays for clearing them.
    weights: Vec<f32>,
    amounts: Vec<f32>,
    gaps: Vec<f64>,
    channel_of: Vec<u32>,
    /// Per channel: its class, and the weight up to its end. Regression has none.
    runs: Vec<(u32, f64)>,
    classes: usize,
    shares: Vec<f32>,
    weight: f64,
    mean: f64,
    /// Per slot: the node's least and greatest code.
    lows: Vec<u8>,
    highs: Vec<u8>,
    /// A batch of slots, each with the node's codes and then a vector of padding.
    codes: Vec<i32>,
    /// Per channel: the sums left of each threshold. Those of classes include the classes before.
    left: Vec<[f32; LANES]>,
    /// Per channel, and then one that counts rows. All zero between uses.
    histograms: Vec<[f32; BINS]>,
    carried: Vec<f32>,
}

/// In each lane, the best gain so far, and its slot's place in the draw above its threshold's byte.
struct Best<S: Simd> {
    gains: f32x16<S>,
    keys: i32x16<S>,
}

fn at_least<T: Clone + Default>(values: &mut Vec<T>, len: usize) -> &mut [T] {
    if values.len() < len {
        values.resize(len, T::default());
    }
    &mut values[..len]
}

impl Lanes {
    /// Takes in a node whose samples are sorted by class, and says whether their outcomes differ.
    #[inline(always)]
    pub fn take(&mut self, samples: &[Sample], outcomes: &Outcomes) -> bool {
        self.rows = samples.len();
        let weights = at_least(&mut self.weights, samples.len());
        if outcomes.classes > 0 {
            let runs = at_least(&mut self.runs, outcomes.classes);
            let channels = at_least(&mut self.channel_of, samples.len());
            let (mut channel, mut class, mut sum) = (0, samples[0].class, 0.0);
            for ((sample, weight), own) in samples.iter().zip(weights).zip(channels) {
                channel += u32::from(sample.class != class);
                (class, sum) = (sample.class, sum + sample.weight);
                (*weight, *own) = (sample.weight as f32, channel);
                runs[channel as usize] = (class, sum);
            }
            (self.classes, self.weight) = (channel as usize + 1, sum);
            let (mut before, inverse) = (0.0, sum.recip());
            for (share, run) in at_least(&mut self.shares, self.classes).iter_mut().zip(&*runs) {
                (*share, before) = (((run.1 - before) * inverse) as f32, run.1);
            }
            return true;
        }
        let (gaps, first) =
            (at_least(&mut self.gaps, samples.len()), outcomes.values[samples[0].row as usize]);
        let (mut weight, mut sum, mut is_mixed) = (0.0, 0.0, false);
        for (sample, gap) in samples.iter().zip(&mut *gaps) {
            *gap = outcomes.values[sample.row as usize] - first;
            (weight, sum) = (weight + sample.weight, sum + sample.weight * *gap);
            is_mixed |= *gap != 0.0;
        }
        let (offset, amounts) = (sum / weight, at_least(&mut self.amounts, samples.len()));
        for (((sample, gap), weight), amount) in
            samples.iter().zip(&*gaps).zip(weights).zip(amounts)
        {
            (*weight, *amount) = (sample.weight as f32, (sample.weight * (gap - offset)) as f32);
        }
        (self.classes, self.weight, self.mean) = (0, weight, first + offset);
        is_mixed
    }

    pub fn mean(&self) -> f64 {
        self.mean
    }

    /// Each class of the node, with its share of the weight.
    #[inline(always)]
    pub fn shares(&self) -> impl ExactSizeIterator<Item = (u32, f32)> {
        self.runs[..self.classes].iter().zip(&self.shares).map(|(run, &share)| (run.0, share))
    }

    /// Puts the slots that vary in the node at the front of `found`, and counts them.
    #[inline(always)]
    pub fn varying<S: Simd>(
        &mut self,
        simd: S,
        bytes: &[u8],
        stride: usize,
        slots: usize,
        samples: &[Sample],
        found: &mut Vec<u32>,
    ) -> usize {
        let padded = slots.next_multiple_of(64);
        let (lows, highs) = (at_least(&mut self.lows, padded), at_least(&mut self.highs, padded));
        let (found, mut count) = (at_least(found, padded), 0);
        for first in (0..slots).step_by(64) {
            let (mut low, mut high) = (u8x64::splat(simd, u8::MAX), u8x64::splat(simd, 0));
            for (place, sample) in samples.iter().enumerate() {
                if let Some(later) = samples.get(place + 32) {
                    prefetch(&bytes[later.row as usize * stride + first..][..1]);
                }
                let codes =
                    u8x64::from_slice(simd, &bytes[sample.row as usize * stride + first..][..64]);
                (low, high) = (low.min(codes), high.max(codes));
            }
            low.store_slice(&mut lows[first..first + 64]);
            high.store_slice(&mut highs[first..first + 64]);
            let mut varies =
                low.simd_lt(high).to_bitmask() & u64::MAX >> (first + 64).saturating_sub(slots);
            // Eight at a time, so that the loop's length is seldom a surprise.
            let end = count + varies.count_ones() as usize;
            for eight in
                found[count..].as_chunks_mut::<8>().0.iter_mut().take((end - count).div_ceil(8))
            {
                for slot in eight {
                    *slot = first as u32 + varies.trailing_zeros();
                    varies &= varies.wrapping_sub(1);
                }
            }
            count = end;
        }
        count
    }

    #[inline(always)]
    pub fn can_search(&self, slot: u32) -> bool {
        self.highs[slot as usize] != MISSING && self.rows <= MOST_ROWS
    }

    /// The best slot, the last code that goes left in it, and the gain. Of equals, the first wins.
    #[inline(always)]
    pub fn search<S: Simd>(
        &mut self,
        simd: S,
        bytes: &[u8],
        stride: usize,
        slots: &[u32],
        samples: &[Sample],
        min_leaf: usize,
    ) -> Option<(u32, u8, f64)> {
        if let ([slot, ..], [a, b]) = (slots, samples) {
            // Any slot that varies parts two rows.
            let gap = if self.classes > 0 { 2.0 } else { self.gaps[1] * self.gaps[1] };
            return Some((
                *slot,
                self.lows[*slot as usize],
                gap * a.weight * b.weight / self.weight,
            ));
        }
        let channels = self.classes.max(2);
        at_least(&mut self.left, channels);
        let (line, mut all_codes) = (self.rows + LANES, std::mem::take(&mut self.codes));
        let mut best = Best { gains: f32x16::splat(simd, -1.0), keys: i32x16::splat(simd, 0) };
        for (batch, first) in slots.chunks(BATCH).zip((0..).step_by(BATCH)) {
            let codes = at_least(&mut all_codes, BATCH * line);
            match batch.len() {
                1..=2 => gather::<2>(bytes, stride, batch, samples, codes),
                3..=4 => gather::<4>(bytes, stride, batch, samples, codes),
                _ => gather::<BATCH>(bytes, stride, batch, samples, codes),
            }
            for (index, &slot) in batch.iter().enumerate() {
                let (low, high) = (self.lows[slot as usize], self.highs[slot as usize]);
                let (codes, key) = (&codes[index * line..][..line], ((first + index) << 8) as i32);
                self.search_slot(
                    simd,
                    &Slot { codes, low: low.into(), high: high.into(), key, min_leaf },
                    &mut best,
                );
            }
        }
        self.codes = all_codes;
        let gain = best.gains.reduce_max();
        let key =
            best.gains.simd_eq(gain).select(best.keys, i32x16::splat(simd, i32::MAX)).reduce_min();
        (gain >= 0.0).then(|| (slots[key as usize >> 8], key as u8, f64::from(gain) * self.weight))
    }

    #[inline(always)]
    fn search_slot<S: Simd>(&mut self, simd: S, slot: &Slot, best: &mut Best<S>) {
        let lane = i32x16::from_fn(simd, |lane| lane as i32);
        let (by_code, by_row) =
            (((slot.high - slot.low) as usize).div_ceil(LANES), self.rows.div_ceil(LANES));
        let vectors = by_code.min(by_row);
        if vectors > 1 && (vectors - 1) * self.rows > 3 * by_code * (self.classes.max(2) + 1) {
            return self.search_histogram(simd, slot, best);
        }
        for first in (0..vectors * LANES).step_by(LANES) {
            let own = i32x16::from_slice(simd, &slot.codes[first..][..LANES]);
            let own = lane
                .simd_lt((self.rows - first) as i32)
                .select(own, i32x16::splat(simd, slot.high));
            let thresholds = if by_row <= by_code { own } else { lane + (slot.low + first as i32) };
            let counts = self.compare(simd, thresholds, slot);
            self.judge(simd, thresholds, counts, slot, best);
        }
    }

    /// Fills `left`, and counts the rows on the left if that matters.
    #[inline(always)]
    fn compare<S: Simd>(&mut self, simd: S, thresholds: i32x16<S>, slot: &Slot) -> f32x16<S> {
        let (codes, zero) = (&slot.codes[..self.rows], f32x16::splat(simd, 0.0));
        let (mut weights, mut amounts, mut counts) = (zero, zero, zero);
        if self.classes > 0 {
            let left = &mut self.left[..];
            for ((&code, &weight), &channel) in
                codes.iter().zip(&self.weights).zip(&self.channel_of)
            {
                weights += thresholds.simd_ge(code).select(f32x16::splat(simd, weight), zero);
                weights.store_slice(&mut left[channel as usize]);
            }
        } else {
            for ((&code, &weight), &amount) in codes.iter().zip(&self.weights).zip(&self.amounts) {
                let is_left = thresholds.simd_ge(code);
                weights += is_left.select(f32x16::splat(simd, weight), zero);
                amounts += is_left.select(f32x16::splat(simd, amount), zero);
            }
            weights.store_slice(&mut self.left[0]);
            amounts.store_slice(&mut self.left[1]);
        }
        if slot.min_leaf > 1 {
            for &code in codes {
                counts += thresholds.simd_ge(code).select(f32x16::splat(simd, 1.0), zero);
            }
        }
        counts
    }

    #[inline(always)]
    fn search_histogram<S: Simd>(&mut self, simd: S, slot: &Slot, best: &mut Best<S>) {
        let (codes, channels) = (&slot.codes[..self.rows], self.classes.max(2));
        if self.histograms.len() <= channels {
            self.histograms.resize(channels + 1, [0.0; BINS]);
        }
        let histograms = &mut self.histograms[..];
        let bin = |code: i32| usize::from(code as u8);
        if self.classes > 0 {
            for ((&code, &weight), &channel) in
                codes.iter().zip(&self.weights).zip(&self.channel_of)
            {
                histograms[channel as usize][bin(code)] += weight;
            }
        } else if let [weights, amounts, ..] = histograms {
            for ((&code, &weight), &amount) in codes.iter().zip(&self.weights).zip(&self.amounts) {
                weights[bin(code)] += weight;
                amounts[bin(code)] += amount;
            }
        }
        if slot.min_leaf > 1 {
            codes.iter().for_each(|&code| histograms[channels][bin(code)] += 1.0);
        }
        at_least(&mut self.carried, channels + 1).fill(0.0);
        let (lane, zero) = (i32x16::from_fn(simd, |lane| lane as i32), f32x16::splat(simd, 0.0));
        for first in (slot.low..=slot.high).step_by(LANES) {
            let mut before = zero;
            let lines = self.histograms.iter_mut().zip(&mut self.carried);
            for (left, (histogram, carried)) in self.left[..channels].iter_mut().zip(lines) {
                let sums = drain(simd, &mut histogram[bin(first)..][..LANES], carried) + before;
                sums.store_slice(left);
                before = if self.classes > 0 { sums } else { zero };
            }
            let counts = match slot.min_leaf {
                1 => zero,
                _ => drain(
                    simd,
                    &mut self.histograms[channels][bin(first)..][..LANES],
                    &mut self.carried[channels],
                ),
            };
            self.judge(simd, lane + first, counts, slot, best);
        }
    }

    /// Offers `best` the thresholds whose sums are in `left`.
    #[inline(always)]
    fn judge<S: Simd>(
        &self,
        simd: S,
        thresholds: i32x16<S>,
        counts: f32x16<S>,
        slot: &Slot,
        best: &mut Best<S>,
    ) {
        let weights = f32x16::from_slice(simd, &self.left[self.classes.max(1) - 1]);
        let mut squares = f32x16::splat(simd, 0.0);
        if self.classes > 0 {
            let mut before = squares;
            for (sums, &share) in self.left[..self.classes].iter().zip(&self.shares) {
                let sums = f32x16::from_slice(simd, sums);
                let excess = sums - before - weights * share;
                (squares, before) = (squares + excess * excess, sums);
            }
        } else {
            let excess = f32x16::from_slice(simd, &self.left[1]);
            squares = excess * excess;
        }
        // The right weight is a difference, which rounding must not bring to nothing.
        let weight = self.weight as f32;
        let gains =
            squares / (weights * (f32x16::splat(simd, weight) - weights).max(1e-7 * weight));
        let mut is_better = gains.simd_gt(best.gains) & thresholds.simd_lt(slot.high);
        if slot.min_leaf > 1 {
            let (least, most) = (slot.min_leaf as f32, (self.rows - slot.min_leaf) as f32);
            is_better &= counts.simd_ge(least) & counts.simd_le(most);
        }
        best.gains = is_better.select(gains, best.gains);
        best.keys = is_better.select(thresholds + slot.key, best.keys);
    }
}

/// One drawn slot in one node.
struct Slot<'a> {
    codes: &'a [i32],
    low: i32,
    high: i32,
    key: i32,
    min_leaf: usize,
}

/// Writes the samples' codes in up to `N` slots to as many lines of `codes`.
#[inline(always)]
fn gather<const N: usize>(
    bytes: &[u8],
    stride: usize,
    slots: &[u32],
    samples: &[Sample],
    codes: &mut [i32],
) {
    let line = samples.len() + LANES;
    let slots: [usize; N] = std::array::from_fn(|index| slots[index.min(slots.len() - 1)] as usize);
    assert!(slots.iter().all(|&slot| slot < stride) && codes.len() >= N * line);
    for (place, sample) in samples.iter().enumerate() {
        let row = &bytes[sample.row as usize * stride..][..stride];
        for (index, &slot) in slots.iter().enumerate() {
            // SAFETY: the assertion covers both indices.
            unsafe {
                *codes.get_unchecked_mut(index * line + place) = (*row.get_unchecked(slot)).into()
            };
        }
    }
}

/// The running sums of sixteen bins, on top of those `carried` from lower bins. Clears the bins.
#[inline(always)]
fn drain<S: Simd>(simd: S, bins: &mut [f32], carried: &mut f32) -> f32x16<S> {
    let mut sums = f32x16::from_slice(simd, bins);
    f32x16::splat(simd, 0.0).store_slice(bins);
    sums += sums.shift_elements_right::<1>(0.0);
    sums += sums.shift_elements_right::<2>(0.0);
    sums += sums.shift_elements_right::<4>(0.0);
    sums += sums.shift_elements_right::<8>(0.0);
    let running = sums + *carried;
    *carried += sums[LANES - 1];
    running
}
