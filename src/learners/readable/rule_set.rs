//! An ordered list of rules. The first whose conditions a row meets gives its class.

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::{
    Archive, Error, Prediction, Result, Row, Task, View, counted, random, six_digits,
};
use crate::data::{ColumnKind, Schema};
use crate::device::Device;
use crate::learners::scores::from_shares;
use crate::learners::trees::tree::diagram::words_for;
use crate::learners::values::require;
use crate::learners::{
    BadSetting, Body, Context, Cost, Examples, Learner, Loading, Model, Outputs, Section, Size,
};
use crate::solvers::tree::covering::{self, Condition, IS_MISSING};
use crate::solvers::tree::{Missing, Outcomes, RankedRows, Test};

/// A rule set: ordered IF-THEN rules with a default rule, grown and pruned as in RIPPER.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RuleSet {
    /// How often each rule is offered a replacement, once all have been grown.
    pub optimizations: u32,
}

impl Default for RuleSet {
    fn default() -> Self {
        Self { optimizations: 2 }
    }
}

/// The rules. The last has no conditions.
#[derive(Debug)]
pub struct RuleSetModel {
    rules: Vec<Vec<Condition>>,
    /// For each rule and class, the weight of the training rows that the rule is the first to cover.
    weights: Vec<f64>,
    classes: usize,
}

impl Learner for RuleSet {
    const NAME: &'static str = "rule_set";
    const TASKS: &'static [Task] = &[Task::Classification];
    type Model = RuleSetModel;

    fn depends_on_units(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<(), BadSetting> {
        require("optimizations", self.optimizations, "at most 100", self.optimizations <= 100)
    }

    fn cost(&self, size: Size) -> Cost {
        Cost::new(
            2e-9 * size.all_cells()
                * size.outputs
                * size.rows.sqrt()
                * f64::from(1 + self.optimizations),
            size.rows * (size.cells + 150.0),
        )
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<RuleSetModel> {
        let (rows, outcomes) =
            (RankedRows::new(&train.x, 255), Outcomes::new(&train.y, train.weights.as_deref()));
        let (random, classes) = (&mut random::stream(context.seed, "rules", 0), outcomes.classes);
        let rules = covering::learn(
            &rows,
            &outcomes,
            self.optimizations as usize,
            random,
            context.device.stop(),
        )?;
        let (rules, aims): (Vec<_>, Vec<u32>) = rules.into_iter().unzip();
        let mut all = RuleSetModel { weights: vec![0.0; rules.len() * classes], rules, classes };
        let firsts: Vec<usize> =
            (0..train.x.len()).into_par_iter().map(|row| all.first(train.x.row(row))).collect();
        for (rule, sample) in firsts.into_iter().zip(&outcomes.samples) {
            all.weights[rule * classes + sample.class as usize] += sample.weight;
        }
        let mut model = RuleSetModel { rules: Vec::new(), weights: Vec::new(), classes };
        for ((rule, weights), aim) in
            all.rules.into_iter().zip(all.weights.chunks_mut(classes)).zip(aims)
        {
            if weights.iter().any(|&weight| weight > 0.0) || rule.is_empty() {
                // This settles a tie, and gives a default rule that no row reaches its class.
                weights[aim as usize] += 1e-9;
                model.rules.push(rule);
                model.weights.extend_from_slice(weights);
            }
        }
        Ok(model)
    }

    fn load(
        &self,
        archive: &mut Archive,
        Loading { schema, .. }: &Loading,
    ) -> Result<RuleSetModel> {
        let words = archive.take("conditions", |_: &[u32]| true)?;
        let (mut rest, mut rules, classes) = (&words[..], Vec::new(), schema.classes());
        while let Some(&count) = rest.split_off_first() {
            let rule =
                (0..count).map(|_| read_condition(&mut rest, schema)).collect::<Option<Vec<_>>>();
            rules.push(rule.ok_or_else(|| Error::input("its rules contradict its schema"))?);
        }
        let weights = archive.take("weights", |all: &[f64]| {
            all.len() == rules.len() * classes
                && rules.last().is_some_and(Vec::is_empty)
                && all.iter().all(|it| (0.0..1e300).contains(it))
        })?;
        Ok(RuleSetModel { rules, weights, classes })
    }
}

/// How a model file marks the condition that a cell is missing.
const MISSING_SIDE: u32 = 2;

fn read_condition(words: &mut &[u32], schema: &Schema) -> Option<Condition> {
    let &[column, side @ 0..=MISSING_SIDE, detail] = words.split_off(..3)? else { return None };
    let test = match &schema.columns.get(column as usize)?.kind {
        _ if side == MISSING_SIDE => return Some((column, IS_MISSING, 1)),
        ColumnKind::Nominal(levels) => {
            ((detail as usize) < levels.len()).then(|| Test::Among(vec![detail]))?
        }
        _ => Test::AtMost { threshold: f32::from_bits(detail), missing: Missing::Everywhere },
    };
    Some((column, test, side as usize))
}

impl RuleSetModel {
    fn first(&self, row: Row<'_>) -> usize {
        let is_met = |(column, test, side): &Condition| {
            test.branch(row.get(*column as usize)) == Some(*side)
        };
        self.rules.iter().position(|rule| rule.iter().all(is_met)).unwrap_or(0)
    }

    fn weights_of(&self, rule: usize) -> &[f64] {
        &self.weights[rule * self.classes..][..self.classes]
    }
}

/// The conditions in the user's words, one for each column.
pub fn conditions_in_words(rule: &[Condition], schema: &Schema) -> String {
    let firsts = rule
        .iter()
        .enumerate()
        .filter(|(place, own)| rule[..*place].iter().all(|it| it.0 != own.0));
    let of_column = |(_, own): (usize, &Condition)| {
        let (column, tests) =
            (&schema.columns[own.0 as usize], rule.iter().filter(|it| it.0 == own.0));
        format!("{} {}", column.name, words_for(column, tests.map(|it| (&it.1, it.2))))
    };
    firsts.map(of_column).collect::<Vec<_>>().join(" AND ")
}

impl Model for RuleSetModel {
    /// One row's worth is spread over the classes, so that no rule rules any out.
    fn predict(&self, _: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        Ok(from_shares(x.len(), self.classes, outputs, |row, shares| {
            let weights = self.weights_of(self.first(x.row(row)));
            shares
                .iter_mut()
                .zip(weights)
                .for_each(|(share, own)| *share = own + 1.0 / self.classes as f64);
        }))
    }

    fn save(&self, archive: &mut Archive) {
        let condition = |(column, test, side): &Condition| match test {
            Test::AtMost { missing: Missing::Right, .. } => [*column, MISSING_SIDE, 0],
            Test::AtMost { threshold, .. } => [*column, *side as u32, threshold.to_bits()],
            Test::Among(levels) | Test::Each(levels) => [*column, *side as u32, levels[0]],
        };
        let words = self.rules.iter().flat_map(|rule| {
            [rule.len() as u32].into_iter().chain(rule.iter().flat_map(condition))
        });
        archive.put("conditions", words.collect());
        archive.put("weights", self.weights.clone());
    }

    fn explain(&self, Loading { schema, .. }: &Loading) -> Vec<Section> {
        let line = |(place, rule): (usize, &Vec<Condition>)| {
            let weights = self.weights_of(place);
            let class = (0..self.classes)
                .rev()
                .max_by(|&a, &b| weights[a].total_cmp(&weights[b]))
                .unwrap_or(0);
            let [rows, wrong] = [0.0, weights[class]].map(|less| {
                six_digits(((weights.iter().sum::<f64>() - less) * 100.0).round() / 100.0)
            });
            let start = if rule.is_empty() {
                "ELSE".into()
            } else {
                format!("IF {} THEN", conditions_in_words(rule, schema))
            };
            format!(
                "{start} {} = {} ({rows} covered, {wrong} wrongly)",
                schema.target,
                schema.outcome_words(class as f64)
            )
        };
        let title =
            format!("{}, of which the first that fits decides", counted(self.rules.len(), "rule"));
        vec![Section::new(title, Body::Rules(self.rules.iter().enumerate().map(line).collect()))]
    }
}
