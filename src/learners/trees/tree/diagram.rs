//! A tree in the user's names and units.

use crate::data::{Column, ColumnKind, Outcome, Schema};
use crate::learners::{Body, Branch, Conclusion, Diagram, DiagramNode, Section};
use crate::solvers::tree::{Answer, DecisionTree, Missing, Node, Test};

/// The other side of a test on a column with more levels than this is written as "not in".
const MOST_LISTED_LEVELS: usize = 12;

/// `holed` are the columns for which it is worth saying where missing cells go.
pub fn of(tree: &DecisionTree, schema: &Schema, holed: &[u32]) -> Diagram {
    let blank = |node: &Node| DiagramNode {
        branch: None,
        children: node.children(),
        weight: node.weight,
        conclusion: conclusion(node, schema),
    };
    let mut nodes: Vec<DiagramNode> = tree.nodes.iter().map(blank).collect();
    // Per node: its parent, and the cells of the parent's column that can reach it.
    let mut ways: Vec<Option<(usize, Cells)>> = vec![None; nodes.len()];
    for (number, node) in tree.nodes.iter().enumerate() {
        let Some(test) = &node.test else { continue };
        let column = &schema.columns[node.column as usize];
        let upwards = std::iter::successors(ways[number].as_ref(), |way| ways[way.0].as_ref());
        let mut earlier = upwards.filter(|way| tree.nodes[way.0].column == node.column);
        let before = earlier.next().map(|way| way.1.clone());
        for (side, child) in node.children().enumerate() {
            let mut own = Cells::of(test, side, column);
            own.missing &= holed.binary_search(&node.column).is_ok();
            let all = before.as_ref().map_or_else(|| own.clone(), |before| own.within(before));
            if let Present::Among(_) = all.present {
                own = all.clone();
            }
            nodes[child].branch = Some(Branch {
                column: column.name.clone(),
                test: own.words(column),
                all_tests: all.words(column),
            });
            ways[child] = Some((number, all));
        }
    }
    Diagram { target: schema.target.clone(), nodes }
}

/// The size of `tree`, and its `diagram`.
pub fn sections(tree: &DecisionTree, diagram: Diagram) -> [Section; 2] {
    let size = [("leaves", tree.leaves().into()), ("depth", tree.depth().into())];
    [Section::facts("Size", size), Section::new("Tree", Body::Tree(diagram))]
}

/// What `tests` of one column ask together, each with the side of it that a cell must take.
pub fn words_for<'a>(column: &Column, tests: impl Iterator<Item = (&'a Test, usize)>) -> String {
    let each = tests.map(|(test, side)| Cells::of(test, side, column));
    each.reduce(|before, own| own.within(&before)).map_or(String::new(), |all| all.words(column))
}

fn conclusion(node: &Node, schema: &Schema) -> Conclusion {
    match (&node.answer, &schema.outcome) {
        (&Answer::Value { mean, deviation }, _) => Conclusion::Value { mean, deviation },
        (answer, Outcome::Classes { names, .. }) => {
            let (class, weight) = answer.majority().unwrap_or_default();
            let (number, purity) = (class as usize, weight / node.weight);
            Conclusion::Class { number, name: names[number].clone(), purity }
        }
        _ => unreachable!("a tree of classes was grown or loaded for a target that has them"),
    }
}

/// Some of one column's cells.
#[derive(Clone)]
struct Cells {
    present: Present,
    missing: bool,
}

#[derive(Clone)]
enum Present {
    /// Above the first, and up to the second. `f32::MAX` lies above all.
    Between(Option<f32>, f32),
    Among(Vec<u32>),
    Except(Vec<u32>),
}

impl Cells {
    fn of(test: &Test, side: usize, column: &Column) -> Self {
        let (present, missing) = match (test, side) {
            (&Test::AtMost { threshold, missing }, 0) => {
                (Present::Between(None, threshold), missing == Missing::Left)
            }
            (&Test::AtMost { threshold, missing }, _) => {
                (Present::Between(Some(threshold), f32::MAX), missing == Missing::Right)
            }
            (Test::Each(levels), _) => (Present::Among(vec![levels[side]]), false),
            (Test::Among(levels), 0) => (Present::Among(levels.clone()), false),
            (Test::Among(levels), _) => match &column.kind {
                ColumnKind::Nominal(all) if all.len() <= MOST_LISTED_LEVELS => (
                    Present::Among(
                        (0..all.len() as u32).filter(|it| !levels.contains(it)).collect(),
                    ),
                    true,
                ),
                _ => (Present::Except(levels.clone()), true),
            },
        };
        Self { present, missing }
    }

    fn within(&self, other: &Self) -> Self {
        let keeping = |levels: &[u32], others: &[u32], inside: bool| {
            let kept = levels.iter().filter(|level| others.binary_search(level).is_ok() == inside);
            Present::Among(kept.copied().collect())
        };
        let present = match (&self.present, &other.present) {
            (&Present::Between(above, most), &Present::Between(floor, ceiling)) => {
                Present::Between(
                    [above, floor].into_iter().flatten().reduce(f32::max),
                    most.min(ceiling),
                )
            }
            (Present::Among(own), Present::Among(others)) => keeping(own, others, true),
            (Present::Except(own), Present::Among(others)) => keeping(others, own, false),
            (Present::Except(own), Present::Except(others)) => {
                let mut both = [&own[..], others].concat();
                both.sort_unstable();
                Present::Except(both)
            }
            (own, _) => own.clone(),
        };
        Self { present, missing: self.missing && other.missing }
    }

    /// What follows the column's name, such as `<= 2.5`.
    fn words(&self, column: &Column) -> String {
        let number = |cell: f32| column.words(cell);
        let names = |levels: &[u32]| {
            let ColumnKind::Nominal(names) = &column.kind else { return String::new() };
            levels.iter().map(|&level| &*names[level as usize]).collect::<Vec<_>>().join(", ")
        };
        let present = match &self.present {
            Present::Between(Some(f32::MAX), _) => return "is missing".into(),
            Present::Among(levels) if levels.is_empty() => return "is missing".into(),
            Present::Between(None, f32::MAX) => "is not missing".into(),
            Present::Between(None, most) => format!("<= {}", number(*most)),
            Present::Between(Some(above), f32::MAX) => format!("> {}", number(*above)),
            Present::Between(Some(above), most) => {
                format!("in ({}, {}]", number(*above), number(*most))
            }
            Present::Among(levels) if levels.len() == 1 => format!("= {}", names(levels)),
            Present::Among(levels) => format!("in {{{}}}", names(levels)),
            Present::Except(levels) => format!("not in {{{}}}", names(levels)),
        };
        if self.missing { present + " or missing" } else { present }
    }
}
