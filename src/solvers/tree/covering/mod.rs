//! Sequential covering by RIPPER (Cohen, 1995).
//!
//! Classes are taken from the rarest up, and the commonest is the default. Each rule is grown on two
//! thirds of the rows that are left, and pruned on the others. Rules are added until the description
//! of rules and exceptions has grown too long, and each is then offered two replacements.

mod rule;

use rand::seq::SliceRandom;

use rule::{POSITIVE, Range, Split, covered, weigh};

use super::tally::Scanner;
use super::{Missing, Outcomes, RankedRows, Sample, Test};
use crate::base::random::Generator;
use crate::base::{Result, Stop};

/// No more rules are added once the description is this many bits longer than the shortest so far.
const SURPLUS_BITS: f64 = 64.0;

/// A column, a test of its cells, and the side of that test which meets the condition.
pub type Condition = (u32, Test, usize);

/// The test whose second side has just the missing cells.
pub const IS_MISSING: Test = Test::AtMost { threshold: f32::MAX, missing: Missing::Right };

/// The rules in order, each with its class. The last has no conditions.
pub fn learn(
    rows: &RankedRows,
    outcomes: &Outcomes,
    passes: usize,
    random: &mut Generator,
    stop: &Stop,
) -> Result<Vec<(Vec<Condition>, u32)>> {
    // A row goes whole to growing or pruning, so heavy rows are no more evidence than light ones.
    let mut left = outcomes.samples.clone();
    let mean = left.iter().map(|it| it.weight).sum::<f64>() / left.len() as f64;
    left.iter_mut().for_each(|sample| sample.weight /= mean);
    let mut totals = vec![0.0; outcomes.classes];
    left.iter().for_each(|sample| totals[sample.class as usize] += sample.weight);
    let mut classes: Vec<u32> =
        (0..totals.len() as u32).rev().filter(|&it| totals[it as usize] > 0.0).collect();
    classes.sort_by(|&a, &b| f64::total_cmp(&totals[a as usize], &totals[b as usize]));
    let default = classes.pop().expect("there are rows");
    let kinds = rows.columns.kinds.iter();
    let conditions =
        kinds.map(|kind| f64::from(kind.codes) * if kind.nominal { 1.0 } else { 2.0 }).sum();

    let (mut all, mut scanner) = (Vec::new(), Scanner::default());
    for (place, &class) in classes.iter().enumerate() {
        let samples: Vec<Sample> =
            left.iter().map(|it| Sample { class: u32::from(it.class == class), ..*it }).collect();
        let later: f64 =
            classes[place..].iter().chain([&default]).map(|&it| totals[it as usize]).sum();
        let mut set = RuleSet {
            rows,
            whole: weigh(&samples),
            samples,
            conditions,
            share: totals[class as usize] / later,
            rules: Vec::new(),
            covers: vec![0; outcomes.samples.len()],
            covered: [0.0; 2],
            scanner: &mut scanner,
            random,
            stop,
        };
        set.extend()?;
        for _ in 0..passes {
            set.optimise()?;
            set.extend()?;
            set.reduce();
        }
        left.retain(|sample| set.covers[sample.row as usize] == 0);
        all.extend(
            set.rules
                .iter()
                .map(|(rule, _)| (rule.iter().map(|it| it.test(rows)).collect(), class)),
        );
    }
    all.push((Vec::new(), default));
    Ok(all)
}

/// A rule, and the samples that it covers.
type Covering = (Vec<Range>, Vec<Sample>);

/// The rules for one class.
struct RuleSet<'a> {
    rows: &'a RankedRows,
    /// The rows that no earlier class's rules cover.
    samples: Vec<Sample>,
    whole: Split,
    /// How many different conditions there could be.
    conditions: f64,
    /// The class's share of the weight, which is that of the errors expected among covered rows.
    share: f64,
    rules: Vec<Covering>,
    /// Per row: how many of the rules cover it.
    covers: Vec<u32>,
    covered: Split,
    scanner: &'a mut Scanner,
    random: &'a mut Generator,
    stop: &'a Stop,
}

impl RuleSet<'_> {
    /// Adds rules for the rows of the class that are not yet covered.
    fn extend(&mut self) -> Result<()> {
        let mut shortest = self.bits();
        loop {
            self.stop.check()?;
            let (growing, pruning) = self.split(self.uncovered());
            let mut rule = Vec::new();
            rule::grow(&mut rule, self.rows, growing, self.scanner);
            rule::prune(&mut rule, self.rows, pruning, |[others, own]| {
                (own + 1.0) / (own + others + 2.0)
            });
            let covering = self.covering(rule);
            let [others, own] = self.weigh_uncovered(&covering.1);
            if covering.0.is_empty() || own <= others {
                return Ok(());
            }
            self.insert(self.rules.len(), covering);
            shortest = shortest.min(self.bits());
            if self.bits() > shortest + SURPLUS_BITS {
                self.remove(self.rules.len() - 1);
                return Ok(());
            }
        }
    }

    /// Offers each rule a replacement that is grown afresh, and one that is grown on from it. Both
    /// are pruned for the accuracy of the whole set.
    fn optimise(&mut self) -> Result<()> {
        for place in 0..self.rules.len() {
            self.stop.check()?;
            let mut is_earlier = vec![false; self.covers.len()];
            self.rules[..place]
                .iter()
                .flat_map(|it| &it.1)
                .for_each(|it| is_earlier[it.row as usize] = true);
            let old = self.remove(place);
            let (growing, mut pruning) = self.split(
                self.samples.iter().filter(|it| !is_earlier[it.row as usize]).copied().collect(),
            );
            pruning.retain(|sample| self.covers[sample.row as usize] == 0);
            let rivals = [old.0.clone(), Vec::new()].map(|mut rule| {
                let growing = covered(&rule, self.rows, growing.clone());
                rule::grow(&mut rule, self.rows, growing, self.scanner);
                rule::prune(&mut rule, self.rows, pruning.clone(), |[others, own]| own - others);
                self.covering(rule)
            });
            let mut best: Option<(f64, Covering)> = None;
            for covering in [old].into_iter().chain(rivals).filter(|it| !it.0.is_empty()) {
                self.insert(place, covering);
                let (bits, covering) = (self.bits(), self.remove(place));
                if best.as_ref().is_none_or(|best| bits < best.0) {
                    best = Some((bits, covering));
                }
            }
            self.insert(place, best.expect("the old rule has conditions").1);
        }
        Ok(())
    }

    /// Drops each rule, from the last, without which the description is no longer.
    fn reduce(&mut self) {
        for place in (0..self.rules.len()).rev() {
            let (with, covering) = (self.bits(), self.remove(place));
            let [others, own] = self.weigh_uncovered(&covering.1);
            if self.bits() > with && own > others {
                self.insert(place, covering);
            }
        }
    }

    fn weigh_uncovered(&self, samples: &[Sample]) -> Split {
        weigh(samples.iter().filter(|it| self.covers[it.row as usize] == 0))
    }

    fn uncovered(&self) -> Vec<Sample> {
        self.samples.iter().filter(|it| self.covers[it.row as usize] == 0).copied().collect()
    }

    /// Rows to grow on, and a third of each class to prune on. Both keep their order.
    fn split(&mut self, samples: Vec<Sample>) -> (Vec<Sample>, Vec<Sample>) {
        let (mut parts, mut turns) = ([Vec::new(), Vec::new()], [([0, 0, 1], 0); 2]);
        for sample in samples {
            let (order, turn) = &mut turns[usize::from(sample.class == POSITIVE)];
            if *turn == 0 {
                order.shuffle(self.random);
            }
            parts[order[*turn]].push(sample);
            *turn = (*turn + 1) % 3;
        }
        parts.into()
    }

    fn covering(&self, rule: Vec<Range>) -> Covering {
        let mut samples = covered(&rule, self.rows, self.samples.clone());
        samples.shrink_to_fit();
        (rule, samples)
    }

    fn insert(&mut self, place: usize, covering: Covering) {
        for sample in &covering.1 {
            self.covers[sample.row as usize] += 1;
            self.covered[sample.class as usize] +=
                f64::from(self.covers[sample.row as usize] == 1) * sample.weight;
        }
        self.rules.insert(place, covering);
    }

    fn remove(&mut self, place: usize) -> Covering {
        let covering = self.rules.remove(place);
        for sample in &covering.1 {
            self.covers[sample.row as usize] -= 1;
            self.covered[sample.class as usize] -=
                f64::from(self.covers[sample.row as usize] == 0) * sample.weight;
        }
        covering
    }

    /// The length of a description of the rules and of their exceptions (Quinlan, 1995).
    fn bits(&self) -> f64 {
        // Of `count` among `all`, each of which is expected with this probability.
        let subset = |all: f64, count: f64, probability: f64| {
            let probability = if all > 0.0 { probability.clamp(1e-12, 1.0 - 1e-12) } else { 0.5 };
            -count * probability.log2() - (all - count).max(0.0) * (1.0 - probability).log2()
        };
        let of_rule = |(rule, _): &Covering| {
            let length = rule.len() as f64;
            let count = length.log2() + 2.0 * length.log2().max(1.0).log2();
            // Conditions overlap so much that they are charged half.
            0.5 * (count + subset(self.conditions, length, length / self.conditions))
        };
        let ([wrong, right], all) =
            (self.covered.map(|it| it.max(0.0)), self.whole[0] + self.whole[1]);
        let (inside, missed) = (wrong + right, (self.whole[1] - right).max(0.0));
        let (outside, errors) = ((all - inside).max(0.0), wrong + missed);
        let exceptions = match inside > outside {
            true => {
                subset(inside, wrong, self.share * errors / inside)
                    + subset(outside, missed, missed / outside)
            }
            false => {
                subset(outside, missed, (1.0 - self.share) * errors / outside)
                    + subset(inside, wrong, wrong / inside)
            }
        };
        self.rules.iter().map(of_rule).sum::<f64>() + exceptions
    }
}
