//! The few rules that say most of what a population does, and their words.

use super::XcsModel;
use crate::data::Schema;
use crate::learners::readable::rule_set::conditions_in_words;
use crate::learners::{Body, Section};
use crate::solvers::tree::covering::Condition;
use crate::solvers::tree::{Missing, Test};
use crate::solvers::xcs::{Gene, GeneKind, Population, REWARD, Rule, each_bit};

/// The places of some tried rules that expect to be right, fittest first. Each gets more of the
/// `rows` that those before it leave right than wrong, and none is covered by the others.
pub fn compact<'a>(
    population: &Population,
    rows: impl Iterator<Item = (&'a [u8], u32)>,
    least_experience: u32,
) -> Vec<u32> {
    let rule = |place: u32| &population.rules[place as usize];
    let is_hopeful = |&place: &u32| {
        rule(place).experience > least_experience && rule(place).prediction > REWARD / 2.0
    };
    let (mut covers, mut classes) = (vec![Vec::new(); population.rules.len()], Vec::new());
    let (mut words, mut matched) = (Vec::new(), Vec::new());
    for (row, (codes, class)) in rows.enumerate() {
        population.matching(codes, &mut words, &mut matched);
        matched
            .iter()
            .filter(|it| is_hopeful(it))
            .for_each(|&place| covers[place as usize].push(row));
        classes.push(class);
    }
    let mut places: Vec<u32> = population.places().filter(is_hopeful).collect();
    // A rule that is too general can look accurate after a lucky run, but not on all the rows.
    let merit = |(rows, rule): (&Vec<usize>, &Rule)| {
        let right = rows.iter().filter(|&&row| classes[row] == rule.action).count() as f32;
        rule.fitness * right * (right / rows.len().max(1) as f32).powi(10)
    };
    let merits: Vec<f32> = covers.iter().zip(&population.rules).map(merit).collect();
    places.sort_by(|&a, &b| merits[b as usize].total_cmp(&merits[a as usize]));

    let mut counts = vec![0; classes.len()];
    let alone = |counts: &[i32], place: u32, own: i32| {
        let rows = covers[place as usize].iter().filter(|&&row| counts[row] == own);
        rows.map(|&row| if classes[row] == rule(place).action { 1 } else { -1 }).sum::<i64>()
    };
    let least = 1 + classes.len() as i64 / 500;
    let mut settle = |place: u32, own: i32| {
        let is_kept = alone(&counts, place, own) >= least;
        covers[place as usize].iter().for_each(|&row| counts[row] += i32::from(is_kept) - own);
        is_kept
    };
    places.retain(|&place| settle(place, 0));
    places.reverse();
    places.retain(|&place| settle(place, 1));
    places.reverse();
    places
}

/// The compacted rules in the user's words, and as bit strings.
pub fn sections(model: &XcsModel, schema: &Schema) -> [Section; 2] {
    let genes = &model.population.genes;
    let parts = |place: u32| genes.iter().zip(model.population.condition(place).iter().copied());
    let sentence = |&place: &u32| {
        let conditions: Vec<Condition> =
            parts(place).flat_map(|(gene, word)| conditions(gene, word)).collect();
        let words = if conditions.is_empty() {
            "true".into()
        } else {
            conditions_in_words(&conditions, schema)
        };
        let class = schema.outcome_words(model.population.rules[place as usize].action.into());
        format!("IF {words} THEN {} = {class}", schema.target)
    };
    let row = |&place: &u32| {
        let rule = &model.population.rules[place as usize];
        let condition: String = parts(place).map(|(gene, word)| bits(gene, word, schema)).collect();
        let action: String = (0..schema.classes() as u32)
            .map(|it| if it == rule.action { '1' } else { '0' })
            .collect();
        let [prediction, error, fitness] = [rule.prediction, rule.error, rule.fitness]
            .map(|it| ((f64::from(it) * 1e3).round() / 1e3).into());
        vec![
            format!("{condition} {action}").into(),
            prediction,
            error,
            fitness,
            (rule.numerosity as usize).into(),
            (rule.experience as usize).into(),
        ]
    };
    let names: Vec<&str> =
        genes.iter().map(|gene| schema.columns[gene.column as usize].name.as_str()).collect();
    let headings = ["rule", "prediction", "error", "fitness", "numerosity", "experience"];
    [
        Section::new(
            "Compacted rules",
            Body::Rules(model.compacted.iter().map(sentence).collect()),
        ),
        Section::table(
            format!("The same as bit strings, over {}", names.join(", ")),
            headings,
            model.compacted.iter().map(row),
        ),
    ]
}

fn levels(gene: &Gene, word: u64) -> Vec<u32> {
    let mut levels = Vec::new();
    each_bit(word, |code| levels.push(gene.marks[code] as u32));
    levels
}

/// None, if the word accepts everything.
fn conditions(gene: &Gene, word: u64) -> Vec<Condition> {
    if gene.kind == GeneKind::Set {
        return Vec::from_iter(
            (word != gene.any()).then(|| (gene.column, Test::Among(levels(gene, word)), 0)),
        );
    }
    let ends = [(word.trailing_zeros().wrapping_sub(1), 1), (word.ilog2(), 0)];
    let condition = |(mark, side): (u32, usize)| {
        Some((
            gene.column,
            Test::AtMost {
                threshold: *gene.marks.get(mark as usize)?,
                missing: Missing::Everywhere,
            },
            side,
        ))
    };
    ends.into_iter().filter_map(condition).collect()
}

fn bits(gene: &Gene, word: u64, schema: &Schema) -> String {
    match gene.kind {
        GeneKind::Set => {
            (0..gene.codes()).map(|code| if word >> code & 1 == 1 { '1' } else { '0' }).collect()
        }
        _ if word == gene.any() => "#".into(),
        GeneKind::Interval => {
            let end = |mark: u32| {
                gene.marks
                    .get(mark as usize)
                    .map_or(String::new(), |&it| schema.columns[gene.column as usize].words(it))
            };
            format!("({}..{}]", end(word.trailing_zeros().wrapping_sub(1)), end(word.ilog2()))
        }
        _ => (word >> 1).to_string(),
    }
}
