//! The best split in a histogram. For a side's gradient `G` and curvature `H`, the step is
//! `-G / (H + l2)` and the loss falls in proportion to `G^2 / (H + l2)`.

use fearless_simd::{dispatch, prelude::*};

use super::histogram::{Member, Sums};
use crate::ops::simd_level;
use crate::ops::trees::{Left, MISSING};

/// A side with less curvature than this would take an enormous step.
const LEAST_CURVATURE: f64 = 1e-3;
/// Levels are ordered as if each had this many more rows of no gradient, which keeps rare ones
/// away from the ends.
const LEVEL_SMOOTHING: f64 = 10.0;

/// Room for the running sums of one member's bins.
type Prefixes = [Sums; 256];

/// Reads integer sums as a loss.
#[derive(Clone, Copy, Debug)]
pub struct Objective {
    pub count_bits: u32,
    pub gradient_step: f64,
    pub curvature_step: f64,
    pub l2: f64,
    pub min_leaf: i64,
}

/// A node's best split.
#[derive(Clone, Copy, Debug)]
pub struct Best {
    pub member: Member,
    pub left: Left,
    pub left_sums: Sums,
    pub gain: f64,
}

/// The best prefix of some bins.
#[derive(Clone, Copy)]
struct Prefix {
    last: usize,
    sums: Sums,
    score: f64,
}

impl Objective {
    #[inline(always)]
    pub fn rows(&self, sums: Sums) -> i64 {
        sums.0[1] & ((1 << self.count_bits) - 1)
    }

    #[inline(always)]
    fn curvature(&self, sums: Sums) -> f64 {
        (sums.0[1] >> self.count_bits) as f64 * self.curvature_step
    }

    pub fn step(&self, sums: Sums) -> f64 {
        -(sums.0[0] as f64) * self.gradient_step
            / (self.curvature(sums) + self.l2).max(LEAST_CURVATURE)
    }

    /// The best split that gains anything among the `drawn` members. Of equals, the first wins.
    pub fn best(
        &self,
        members: &[Member],
        drawn: &[bool],
        histogram: &mut [Sums],
        total: Sums,
    ) -> Option<Best> {
        let undivided = (total.0[0] as f64).powi(2) / (self.curvature(total) + self.l2);
        let (mut best, mut score) = (None, undivided * (1.0 + 1e-9));
        let prefixes = &mut [Sums::default(); 256];
        for &member in members.iter().filter(|member| drawn[member.slot as usize]) {
            let bins = &mut histogram[member.first..=member.first + member.codes];
            if let Some(implied) = member.implied {
                let others =
                    bins.iter().fold(Sums::default(), |sum, &bin| sum + bin) - bins[implied];
                if self.rows(others) < self.min_leaf {
                    continue;
                }
                bins[implied] = total - others;
            }
            let found = match member.nominal {
                true => self.best_set(bins, total, score, prefixes),
                false => self.best_cut(bins, total, score, prefixes),
            };
            if let Some((left, prefix)) = found {
                score = prefix.score;
                let gain = (score - undivided) * self.gradient_step.powi(2);
                best = Some(Best { member, left, left_sums: prefix.sums, gain });
            }
        }
        best
    }

    /// The prefix of `bins` that scores most, on top of `start`, if it scores more than `to_beat`.
    fn best_prefix(
        &self,
        start: Sums,
        bins: &[Sums],
        total: Sums,
        mut to_beat: f64,
        prefixes: &mut Prefixes,
    ) -> Option<Prefix> {
        const BLOCK: usize = 32;
        let (gradient, curvature, rows) =
            (total.0[0] as f64, self.curvature(total), self.rows(total));
        // The score as one fraction, which only an improvement has to divide.
        let fraction = |left: Sums, float: fn(i64) -> f64| {
            let steps = (left.0[1] as u64 >> self.count_bits) as i64;
            let (left_gradient, left_curvature) =
                (float(left.0[0]), float(steps) * self.curvature_step);
            let (right_gradient, right_curvature) =
                (gradient - left_gradient, curvature - left_curvature);
            let (left_cost, right_cost) = (left_curvature + self.l2, right_curvature + self.l2);
            let is_allowed = (self.rows(left) >= self.min_leaf)
                & (self.rows(left) <= rows - self.min_leaf)
                & (left_curvature >= LEAST_CURVATURE)
                & (right_curvature >= LEAST_CURVATURE);
            let gains = left_gradient.powi(2) * right_cost + right_gradient.powi(2) * left_cost;
            (if is_allowed { gains } else { f64::NEG_INFINITY }, left_cost * right_cost)
        };
        let (mut running, mut best) = (start, None);
        for (prefix, &bin) in prefixes.iter_mut().zip(bins) {
            running += bin;
            *prefix = running;
        }
        // In a small node, many prefixes leave one side too few rows. Whole vectors are kept.
        let prefixes = &prefixes[..bins.len()];
        let from = prefixes.partition_point(|&it| self.rows(it) < self.min_leaf) / 8 * 8;
        let to = prefixes.partition_point(|&it| self.rows(it) <= rows - self.min_leaf);
        let allowed = &prefixes[from..to.next_multiple_of(8).clamp(from, bins.len())];
        dispatch!(simd_level(), simd => for (first, block) in (from..).step_by(BLOCK).zip(allowed.chunks(BLOCK)) {
            // Few blocks hold an improvement, and looking for one vectorises.
            let mut improves = false;
            for &sums in block {
                let (above, below) = fraction(sums, vector_float(simd));
                improves |= above > to_beat * below;
            }
            for (last, &sums) in (first..).zip(block).take_while(|_| improves) {
                let (above, below) = fraction(sums, |it| it as f64);
                if above > to_beat * below && self.rows(bins[last]) > 0 {
                    to_beat = above / below * (1.0 + 1e-12);
                    best = Some(Prefix { last, sums, score: to_beat });
                }
            }
        });
        best
    }

    fn best_cut(
        &self,
        bins: &[Sums],
        total: Sums,
        to_beat: f64,
        prefixes: &mut Prefixes,
    ) -> Option<(Left, Prefix)> {
        let (&missing, bins) = bins.split_last()?;
        let mut best = (self.best_prefix(Sums::default(), bins, total, to_beat, prefixes))
            .map(|it| (it, self.rows(missing) == 0 && 2 * self.rows(it.sums) > self.rows(total)));
        if self.rows(missing) > 0 {
            let to_beat = best.map_or(to_beat, |(prefix, _)| prefix.score);
            best = self
                .best_prefix(missing, bins, total, to_beat, prefixes)
                .map(|it| (it, true))
                .or(best);
        }
        let (prefix, missing) = best?;
        // Codes that fall between the node's own go to the nearer side.
        let empty = bins[prefix.last + 1..].iter().position(|&bin| self.rows(bin) > 0);
        let last = empty.map_or(MISSING - 1, |empty| (prefix.last + empty / 2) as u8);
        Some((Left::UpTo { last, missing }, prefix))
    }

    fn best_set(
        &self,
        bins: &[Sums],
        total: Sums,
        to_beat: f64,
        prefixes: &mut Prefixes,
    ) -> Option<(Left, Prefix)> {
        let smoothing = LEVEL_SMOOTHING * self.curvature(total) / self.rows(total) as f64;
        let mean = |bin: Sums| bin.0[0] as f64 / (self.curvature(bin) + smoothing);
        let present = bins.iter().enumerate().filter(|&(_, &bin)| self.rows(bin) > 0);
        // Integers that sort as the means do, with the code in the last byte, sort fastest.
        let key = |(code, &bin): (usize, &Sums)| {
            let bits = mean(bin).to_bits() as i64;
            (bits ^ (bits >> 63 & i64::MAX)) & !0xff | code as i64
        };
        let mut order = Vec::with_capacity(bins.len());
        order.extend(present.map(key));
        order.sort_unstable();
        let ordered: Vec<Sums> = order.iter().map(|&key| bins[usize::from(key as u8)]).collect();
        let prefix = self.best_prefix(Sums::default(), &ordered, total, to_beat, prefixes)?;

        // The side with the missing cells, or else the larger, takes the levels that the node lacks.
        let (first, second) = order.split_at(prefix.last + 1);
        let first_takes_rest =
            match order.iter().position(|&key| usize::from(key as u8) == bins.len() - 1) {
                Some(missing) => missing <= prefix.last,
                None => 2 * self.rows(prefix.sums) > self.rows(total),
            };
        let (named, sums) =
            if first_takes_rest { (second, total - prefix.sums) } else { (first, prefix.sums) };
        Some((Left::Among(named.iter().map(|&key| key as u8).collect()), Prefix { sums, ..prefix }))
    }
}

/// `as f64` in a form that vectorises. AVX2 has no instruction for it, so there each half goes into
/// the mantissa of a power of two, and only their sum rounds.
#[inline(always)]
fn vector_float<S: Simd>(_: S) -> fn(i64) -> f64 {
    if S::f32s::LEN == 8 { float_by_halves } else { |value| value as f64 }
}

#[inline(always)]
fn float_by_halves(value: i64) -> f64 {
    const LOW: f64 = (1_u64 << 52) as f64;
    const HIGH: f64 = (1_u128 << 84) as f64;
    const SIGN: u64 = 1 << 63;
    let unsigned = value as u64 ^ SIGN;
    let high = f64::from_bits(HIGH.to_bits() | unsigned >> 32) - (HIGH + SIGN as f64 + LOW);
    high + f64::from_bits(LOW.to_bits() | unsigned & u64::from(u32::MAX))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn halves_round_as_a_cast_does(bits: i64, shift in 0..64) {
            prop_assert_eq!(super::float_by_halves(bits >> shift), (bits >> shift) as f64);
        }
    }
}
