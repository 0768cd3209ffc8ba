//! A decision tree as indented text, as rules, and as a drawing.

mod drawing;

use std::fmt::Write;

pub use drawing::{dot, svg};

use super::text::printable;
use crate::base::six_digits;
use crate::learners::{Branch, Conclusion, Diagram, DiagramNode};

/// Past this depth, a line states its depth rather than being indented further.
const MOST_INDENTS: usize = 40;

/// One line for each branch, indented by its depth.
pub fn text(tree: &Diagram) -> String {
    let mut text = String::new();
    for (number, depth) in tree.top_down().skip(usize::from(tree.nodes.len() > 1)) {
        let node = &tree.nodes[number];
        let mut line = "|   ".repeat(depth.saturating_sub(1).min(MOST_INDENTS));
        if depth > MOST_INDENTS + 1 {
            let _ = write!(line, "[{depth}] ");
        }
        line += &node
            .branch
            .as_ref()
            .map_or("every row".into(), |it| format!("{} {}", it.column, it.test));
        if node.children.is_empty() {
            let _ = write!(line, ": {} ({})", answer(node), evidence(node));
        }
        let _ = writeln!(text, " {}", printable(&line));
    }
    text
}

/// One rule for each leaf, with one condition for each column that is tested on the way to it.
pub fn rules(tree: &Diagram) -> String {
    // Per depth: for each column tested so far, the node that last narrowed it.
    let (mut text, mut ways) = (String::new(), Vec::<Vec<_>>::new());
    for (number, depth) in tree.top_down() {
        let node = &tree.nodes[number];
        ways.truncate(depth);
        let mut way: Vec<&Branch> = ways.last().cloned().unwrap_or_default();
        if let Some(branch) = &node.branch {
            match way.iter_mut().find(|earlier| earlier.column == branch.column) {
                Some(earlier) => *earlier = branch,
                None => way.push(branch),
            }
        }
        if node.children.is_empty() {
            let is_compound = |test: &str| way.len() > 1 && test.ends_with(" or missing");
            let conditions: Vec<String> = (way.iter())
                .map(|it| match is_compound(&it.all_tests) {
                    true => format!("({} {})", it.column, it.all_tests),
                    false => format!("{} {}", it.column, it.all_tests),
                })
                .collect();
            let conditions = if way.is_empty() { "true".into() } else { conditions.join(" AND ") };
            let answer = match &node.conclusion {
                Conclusion::Model { formula: Some(formula), .. } => formula.clone(),
                _ => answer(node),
            };
            let rule =
                format!("IF {conditions} THEN {} = {answer} ({})", tree.target, evidence(node));
            let _ = writeln!(text, "{}", printable(&rule));
        }
        ways.push(way);
    }
    text
}

fn answer(node: &DiagramNode) -> String {
    match &node.conclusion {
        Conclusion::Class { name, .. } => name.clone(),
        Conclusion::Value { mean, .. } => six_digits(*mean),
        Conclusion::Model { number, .. } => format!("model {number}"),
    }
}

/// How many training rows reach a node, and how well they agree.
fn evidence(node: &DiagramNode) -> String {
    let count = if node.weight < 0.01 {
        six_digits(node.weight)
    } else {
        ((node.weight * 100.0).round() / 100.0).to_string()
    };
    let rows = if count == "1" { "row" } else { "rows" };
    match node.conclusion {
        // Rounded down, so that only a pure node says 100%.
        Conclusion::Class { purity, .. } => {
            format!("{count} {rows}, {}% pure", (purity * 1000.0 + 1e-9).floor() / 10.0)
        }
        Conclusion::Value { deviation, .. } => {
            format!("{count} {rows}, sd {}", six_digits(deviation))
        }
        Conclusion::Model { .. } => format!("{count} {rows}"),
    }
}
