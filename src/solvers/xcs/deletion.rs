//! Keeps a population within its size. A rule's chance to lose a copy grows with its niches, and
//! for an experienced one with how far its fitness falls short.

use rand::{Rng, RngExt};

use super::{Parameters, Population, Rule};

/// Draws by rejection, so that no deletion has to read the whole population: a copy is picked
/// evenly, and taken with a chance in proportion to its vote.
#[derive(Debug, Default)]
pub struct Deletion {
    /// The place of each copy of each rule.
    copies: Vec<u32>,
    mean_fitness: f32,
    /// Few copies have a higher vote, and those are taken for sure.
    high_vote: f32,
    until_survey: u32,
}

impl Deletion {
    /// Notes that the rule in `place` has one more copy.
    pub fn add(&mut self, place: u32) {
        self.copies.push(place);
    }

    /// Notes that the copies of one rule now belong to another.
    pub fn transfer(&mut self, from: u32, to: u32) {
        self.copies.iter_mut().for_each(|place| *place = if *place == from { to } else { *place });
    }

    /// Deletes copies until there are no more than the population's size.
    pub fn trim(
        &mut self,
        population: &mut Population,
        parameters: &Parameters,
        random: &mut impl Rng,
    ) {
        while self.copies.len() > parameters.population {
            self.until_survey =
                self.until_survey.checked_sub(1).unwrap_or_else(|| self.survey(population));
            let copy = loop {
                let copy = random.random_range(0..self.copies.len() as u32) as usize;
                let vote = self.vote(&population.rules[self.copies[copy] as usize], parameters);
                if random.random::<f32>() * self.high_vote <= vote {
                    break copy;
                }
            };
            population.lessen(self.copies.swap_remove(copy), 1);
        }
    }

    /// Renews the mean fitness, which drifts slowly, and returns for how many deletions it will do.
    fn survey(&mut self, population: &Population) -> u32 {
        let size = self.copies.len() as f32;
        self.mean_fitness = population.rules.iter().map(|rule| rule.fitness).sum::<f32>() / size;
        let niches: f32 =
            population.rules.iter().map(|rule| rule.niche * rule.numerosity as f32).sum();
        self.high_vote = 24.0 * niches / size;
        self.copies.len() as u32 / 16
    }

    #[inline]
    fn vote(&self, rule: &Rule, parameters: &Parameters) -> f32 {
        let own = rule.fitness / rule.numerosity as f32;
        match rule.experience > parameters.theta_del && own < parameters.delta * self.mean_fitness {
            true => rule.niche * self.mean_fitness / own.max(1e-20),
            false => rule.niche,
        }
    }
}
