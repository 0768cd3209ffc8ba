//! XCS, after the algorithmic description of Butz and Wilson (2001), and its supervised form UCS
//! (Bernadó-Mansilla and Garrell-Guiu, 2003).
//!
//! A trial takes one row. Parents are chosen by tournament (Butz, Sastry and Goldberg, 2003). A
//! child always accepts the row that its parents matched.

mod deletion;
mod genes;
mod population;

use fearless_simd::dispatch;
use rand::RngExt;

use deletion::Deletion;
use genes::UNKNOWN;
pub use genes::{Gene, GeneKind, MOST_CODES};
pub use population::{Population, Rule, each_bit};

use crate::base::random::Generator;
use crate::base::{Result, Stop};
use crate::ops::simd_level;

/// What a right action earns. A wrong one earns nothing.
pub const REWARD: f32 = 1000.0;
/// The share of a niche that takes part in a tournament.
const TOURNAMENT: f32 = 0.4;

/// Butz and Wilson's parameters, under their names. The `xcs` learner's settings explain them.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the settings of the same names say what they do")]
pub struct Parameters {
    pub population: usize,
    pub is_supervised: bool,
    pub beta: f32,
    pub alpha: f32,
    pub epsilon0: f32,
    pub nu: f32,
    pub theta_ga: f32,
    pub chi: f64,
    pub mu: f64,
    pub theta_del: u32,
    pub delta: f32,
    pub theta_sub: u32,
    pub dont_care: f64,
    pub explore: f64,
    pub ga_subsumption: bool,
    pub action_set_subsumption: bool,
}

/// A population that is learning.
#[derive(Debug)]
pub struct System {
    parameters: Parameters,
    population: Population,
    /// The classes that training rows have.
    actions: Vec<u32>,
    deletion: Deletion,
    random: Generator,
    time: u32,
    /// The match set, and the action set or correct set.
    matched: Vec<u32>,
    niche: Vec<u32>,
    accuracies: Vec<f32>,
    /// Per class, for the prediction array.
    sums: Vec<[f32; 2]>,
    words: Vec<u64>,
}

impl System {
    /// An empty population, for rows whose classes are among the ascending `actions`.
    pub fn new(
        parameters: Parameters,
        genes: Vec<Gene>,
        actions: Vec<u32>,
        random: Generator,
    ) -> Self {
        let (deletion, time, matched, niche, accuracies, words) = Default::default();
        let population = Population::new(genes, parameters.population + actions.len() + 2);
        let sums = vec![[0.0; 2]; actions.last().map_or(0, |&last| last as usize + 1)];
        Self {
            parameters,
            population,
            actions,
            deletion,
            random,
            time,
            matched,
            niche,
            accuracies,
            sums,
            words,
        }
    }

    /// Runs a trial on each row's codes and class.
    pub fn run<'a>(
        mut self,
        rows: impl Iterator<Item = (&'a [u8], u32)>,
        stop: &Stop,
    ) -> Result<Population> {
        dispatch!(simd_level(), _ => {
            for (codes, class) in rows {
                if self.time.is_multiple_of(256) && stop.has_fired() {
                    break;
                }
                self.trial(codes, class);
            }
        });
        stop.check().map(|()| self.population)
    }

    #[inline(always)]
    fn trial(&mut self, codes: &[u8], class: u32) {
        self.time += 1;
        self.population.matching(codes, &mut self.words, &mut self.matched);
        let action = if self.parameters.is_supervised { class } else { self.choose_action() };
        let rules = &self.population.rules;
        self.niche.clear();
        self.niche
            .extend(self.matched.iter().filter(|&&place| rules[place as usize].action == action));
        if self.niche.is_empty() {
            self.cover(codes, action);
        }
        match self.parameters.is_supervised {
            true => self.learn_label(class),
            false => self.learn_reward(if action == class { REWARD } else { 0.0 }),
        }
        self.share_fitness();
        if self.parameters.action_set_subsumption {
            self.subsume_in_niche();
        }
        if self.is_due() {
            self.breed(codes);
        }
        self.deletion.trim(&mut self.population, &self.parameters, &mut self.random);
    }

    /// Any action when exploring, and otherwise the best of the prediction array.
    #[inline(always)]
    fn choose_action(&mut self) -> u32 {
        let any = self.actions[self.random.random_range(0..self.actions.len() as u32) as usize];
        if self.random.random_bool(self.parameters.explore) {
            return any;
        }
        self.sums.fill([0.0; 2]);
        for rule in self.matched.iter().map(|&place| &self.population.rules[place as usize]) {
            let [sum, total] = &mut self.sums[rule.action as usize];
            (*sum, *total) = (*sum + rule.prediction * rule.fitness, *total + rule.fitness);
        }
        // An action that no rule proposes is worth finding out about.
        let worth = |action: u32| match self.sums[action as usize] {
            [_, 0.0] => REWARD / self.actions.len() as f32,
            [sum, total] => sum / total,
        };
        self.actions.iter().fold(any, |best, &it| if worth(it) > worth(best) { it } else { best })
    }

    fn cover(&mut self, codes: &[u8], action: u32) {
        let word = |(gene, &code): (&Gene, &u8)| match code == UNKNOWN
            || self.random.random_bool(self.parameters.dont_care)
        {
            true => gene.any(),
            false => gene.around(code, &mut self.random),
        };
        let condition: Vec<u64> = self.population.genes.iter().zip(codes).map(word).collect();
        let rule = Rule {
            action,
            numerosity: 1,
            stamp: self.time,
            prediction: 10.0,
            fitness: 0.01,
            niche: 1.0,
            ..Rule::default()
        };
        let place = self.population.insert(&condition, rule);
        self.deletion.add(place);
        self.niche.push(place);
        self.matched.push(place);
    }

    /// XCS: the rules that proposed the action learn what it earned.
    #[inline(always)]
    fn learn_reward(&mut self, reward: f32) {
        for &place in &self.niche {
            let rule = &mut self.population.rules[place as usize];
            rule.experience += 1;
            let rate = (rule.experience as f32).recip().max(self.parameters.beta);
            rule.prediction += rate * (reward - rule.prediction);
            rule.error += rate * ((reward - rule.prediction).abs() - rule.error);
        }
    }

    /// UCS: every matching rule learns whether it was right, and those that were not lose fitness.
    #[inline(always)]
    fn learn_label(&mut self, class: u32) {
        for &place in &self.matched {
            let rule = &mut self.population.rules[place as usize];
            let is_right = rule.action == class;
            rule.experience += 1;
            rule.prediction +=
                (REWARD * f32::from(is_right) - rule.prediction) / rule.experience as f32;
            rule.error = REWARD - rule.prediction;
            rule.fitness *= if is_right { 1.0 } else { 1.0 - self.parameters.beta };
        }
    }

    #[inline(always)]
    fn share_fitness(&mut self) {
        let (Parameters { beta, alpha, epsilon0, nu, is_supervised, .. }, rules) =
            (self.parameters, &mut self.population.rules);
        let raised = |base: f32| if nu == 5.0 { base.powi(5) } else { base.powf(nu) };
        let accuracy = |rule: &Rule| match rule.error < epsilon0 {
            true => 1.0,
            false if is_supervised => alpha * raised(rule.prediction / (REWARD - epsilon0)),
            false => alpha * raised(epsilon0 / rule.error),
        };
        let (mut size, mut total) = (0.0, f32::MIN_POSITIVE);
        self.accuracies.clear();
        for rule in self.niche.iter().map(|&place| &rules[place as usize]) {
            let own = accuracy(rule).max(1e-20) * rule.numerosity as f32;
            (size, total) = (size + rule.numerosity as f32, total + own);
            self.accuracies.push(own);
        }
        for (&place, own) in self.niche.iter().zip(&self.accuracies) {
            let rule = &mut rules[place as usize];
            rule.fitness = (rule.fitness + beta * (own / total - rule.fitness)).max(1e-20);
            rule.niche += (rule.experience as f32).recip().max(beta) * (size - rule.niche);
        }
    }

    /// Whether the rule in `place` is tried and accurate, and accepts all that `condition` does.
    fn subsumes(&self, place: u32, condition: &[u64]) -> bool {
        let rule = &self.population.rules[place as usize];
        rule.experience > self.parameters.theta_sub
            && rule.error < self.parameters.epsilon0
            && self
                .population
                .condition(place)
                .iter()
                .zip(condition)
                .all(|(own, other)| other & !own == 0)
    }

    /// The most general rule that may subsume takes in all of its niche that it can.
    fn subsume_in_niche(&mut self) {
        let able = self.niche.iter().copied().filter(|&place| self.subsumes(place, &[]));
        let generality = |&place: &u32| {
            self.population.condition(place).iter().map(|it| it.count_ones()).sum::<u32>()
        };
        let Some(general) = able.max_by_key(generality) else { return };
        for place in std::mem::take(&mut self.niche) {
            if place != general && self.subsumes(general, self.population.condition(place)) {
                let count = self.population.rules[place as usize].numerosity;
                self.population.rules[general as usize].numerosity += count;
                self.population.lessen(place, count);
                self.deletion.transfer(place, general);
            } else {
                self.niche.push(place);
            }
        }
    }

    #[inline(always)]
    fn is_due(&self) -> bool {
        let waited = self.niche.iter().map(|&place| &self.population.rules[place as usize]);
        let surplus = |rule: &Rule| {
            ((self.time - rule.stamp) as f32 - self.parameters.theta_ga) * rule.numerosity as f32
        };
        waited.map(surplus).sum::<f32>() > 0.0
    }

    /// The fittest copy among some that are drawn from the niche.
    fn select(&mut self) -> u32 {
        loop {
            let mut best = (0.0, None);
            for &place in &self.niche {
                let Rule { fitness, numerosity, .. } = self.population.rules[place as usize];
                let own = fitness / numerosity as f32;
                if own >= best.0
                    && self.random.random::<f32>() >= (1.0 - TOURNAMENT).powi(numerosity as i32)
                {
                    best = (own, Some(place));
                }
            }
            if let Some(place) = best.1 {
                return place;
            }
        }
    }

    /// The genetic algorithm: two children of two of the niche's rules.
    fn breed(&mut self, codes: &[u8]) {
        self.niche
            .iter()
            .for_each(|&place| self.population.rules[place as usize].stamp = self.time);
        let parents = [self.select(), self.select()];
        let mut conditions = parents.map(|place| self.population.condition(place).to_vec());
        let mut rules = parents.map(|place| {
            let parent = self.population.rules[place as usize];
            Rule {
                numerosity: 1,
                experience: 0,
                fitness: 0.1 * parent.fitness / parent.numerosity as f32,
                ..parent
            }
        });
        if self.random.random_bool(self.parameters.chi) {
            let [first, second] = &mut conditions;
            for (first, second) in first.chunks_mut(64).zip(second.chunks_mut(64)) {
                let swapped = self.random.random::<u64>() >> (64 - first.len());
                each_bit(swapped, |gene| std::mem::swap(&mut first[gene], &mut second[gene]));
            }
            let [a, b] = rules;
            let (prediction, error, fitness) = (
                a.prediction.midpoint(b.prediction),
                a.error.midpoint(b.error),
                a.fitness.midpoint(b.fitness),
            );
            rules = rules.map(|rule| Rule { prediction, error, fitness, ..rule });
        }
        for (mut condition, mut rule) in conditions.into_iter().zip(rules) {
            self.mutate(&mut condition, &mut rule, codes);
            let is_alike =
                |&place: &u32| self.population.rules[place as usize].action == rule.action;
            let subsumers = parents
                .into_iter()
                .filter(|&it| self.parameters.ga_subsumption && self.subsumes(it, &condition));
            let twins = self
                .matched
                .iter()
                .copied()
                .filter(is_alike)
                .filter(|&it| self.population.condition(it) == condition);
            let known = subsumers
                .filter(is_alike)
                .chain(twins)
                .find(|&it| self.population.rules[it as usize].numerosity > 0);
            let place = known.unwrap_or_else(|| {
                *self
                    .matched
                    .push_mut(self.population.insert(&condition, Rule { numerosity: 0, ..rule }))
            });
            self.population.rules[place as usize].numerosity += 1;
            self.deletion.add(place);
        }
    }

    fn mutate(&mut self, condition: &mut [u64], rule: &mut Rule, codes: &[u8]) {
        // The gaps between mutations are drawn, which takes far fewer draws than there are genes.
        let (per_gene, mut gene) = ((-self.parameters.mu).ln_1p(), 0_usize);
        while self.parameters.mu > 0.0 && gene <= codes.len() {
            gene =
                gene.saturating_add(((1.0 - self.random.random::<f64>()).ln() / per_gene) as usize);
            if let Some(word) = condition.get_mut(gene) {
                *word = self.population.genes[gene].mutated(*word, codes[gene], &mut self.random);
            } else if gene == codes.len() && !self.parameters.is_supervised {
                rule.action =
                    self.actions[self.random.random_range(0..self.actions.len() as u32) as usize];
            }
            gene = gene.saturating_add(1);
        }
    }
}
