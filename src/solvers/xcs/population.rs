//! The rules, and for each code of each gene a bit set of those that refuse it.
//!
//! A match set is then one pass of word operations, which takes 64 rules at a time.

use super::genes::{Gene, UNKNOWN};

/// A macroclassifier, but for its condition.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rule {
    /// The class that it proposes.
    pub action: u32,
    /// How many identical rules it stands for. Zero marks a free place.
    pub numerosity: u32,
    /// How often it has been updated.
    pub experience: u32,
    /// The trial at which its niche last bred.
    pub stamp: u32,
    /// The reward that it expects.
    pub prediction: f32,
    /// How far off that usually is.
    pub error: f32,
    /// Its accuracy, as a share of that of its niches.
    pub fitness: f32,
    /// The usual size of those niches.
    pub niche: f32,
}

/// Rules in numbered places.
#[derive(Clone, Debug)]
pub struct Population {
    /// What conditions are about.
    pub genes: Vec<Gene>,
    /// By place.
    pub rules: Vec<Rule>,
    /// By place and gene.
    conditions: Vec<u64>,
    /// Per gene: the number of the line of `refusals` for its first code.
    first_lines: Vec<usize>,
    refusals: Vec<u64>,
    taken: Vec<u64>,
    free: Vec<u32>,
}

impl Population {
    /// Room for `capacity` rules.
    pub fn new(genes: Vec<Gene>, capacity: usize) -> Self {
        let (words, mut lines) = (capacity.div_ceil(64), 0);
        let first_line = |gene: &Gene| {
            lines += gene.codes();
            lines - gene.codes()
        };
        Self {
            first_lines: genes.iter().map(first_line).collect(),
            rules: vec![Rule::default(); capacity],
            conditions: genes.iter().map(Gene::any).collect::<Vec<_>>().repeat(capacity),
            refusals: vec![0; lines * words],
            taken: vec![0; words],
            free: (0..capacity as u32).rev().collect(),
            genes,
        }
    }

    /// For each gene, the codes that the rule in this place accepts.
    #[inline(always)]
    pub fn condition(&self, place: u32) -> &[u64] {
        &self.conditions[place as usize * self.genes.len()..][..self.genes.len()]
    }

    /// The places that hold a rule.
    pub fn places(&self) -> impl Iterator<Item = u32> {
        (0..self.rules.len() as u32).filter(|&place| self.rules[place as usize].numerosity > 0)
    }

    /// Adds a rule, for which there must be room, and returns its place.
    pub fn insert(&mut self, condition: &[u64], rule: Rule) -> u32 {
        let place = self.free.pop().expect("there is room") as usize;
        let (words, word, bit) = (self.taken.len(), place / 64, 1 << (place % 64));
        let own = &mut self.conditions[place * condition.len()..][..condition.len()];
        for ((own, &new), first) in own.iter_mut().zip(condition).zip(&self.first_lines) {
            each_bit(std::mem::replace(own, new) ^ new, |code| {
                self.refusals[(first + code) * words + word] ^= bit
            });
        }
        (self.rules[place], self.taken[word]) = (rule, self.taken[word] | bit);
        place as u32
    }

    /// Takes `count` copies off a rule, and frees its place if they were the last.
    #[inline]
    pub fn lessen(&mut self, place: u32, count: u32) {
        self.rules[place as usize].numerosity -= count;
        if self.rules[place as usize].numerosity == 0 {
            self.taken[place as usize / 64] ^= 1 << (place % 64);
            self.rules[place as usize] = Rule::default();
            self.free.push(place);
        }
    }

    /// Lists the places of the rules that accept these `codes`, one for each gene.
    #[inline(always)]
    pub fn matching(&self, codes: &[u8], scratch: &mut Vec<u64>, found: &mut Vec<u32>) {
        scratch.clone_from(&self.taken);
        for (&code, first) in codes.iter().zip(&self.first_lines).filter(|it| *it.0 != UNKNOWN) {
            let line = &self.refusals[(first + usize::from(code)) * scratch.len()..];
            scratch.iter_mut().zip(line).for_each(|(word, refused)| *word &= !refused);
        }
        found.clear();
        for (word, &bits) in scratch.iter().enumerate() {
            each_bit(bits, |bit| found.push((word * 64 + bit) as u32));
        }
    }
}

/// Visits the places of the bits that are set, from the lowest.
#[inline(always)]
pub fn each_bit(mut bits: u64, mut visit: impl FnMut(usize)) {
    while bits != 0 {
        visit(bits.trailing_zeros() as usize);
        bits &= bits - 1;
    }
}
