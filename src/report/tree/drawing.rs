//! A tree as a Graphviz graph, or as a picture that needs no other program.

use std::fmt::Write;

use super::{answer, evidence};
use crate::learners::{Conclusion, Diagram, DiagramNode};
use crate::report::text::{printable, shortened, svg_label};

/// Pale enough for black text. Classes take them in turn.
const LEAF_COLOURS: [&str; 8] =
    ["#cfe3f7", "#fbdcbb", "#d3eccd", "#f7d0d2", "#e2d7f1", "#f6efbb", "#c9ebe8", "#e6dcd3"];
/// The longest label in a picture, in characters.
const LONGEST_LABEL: usize = 40;
/// In pixels. The width of a character is that of a 12-pixel monospaced font.
const CHARACTER: f64 = 7.3;
const BOX_HEIGHT: f64 = 40.0;
const LEVEL_HEIGHT: f64 = 96.0;
const GAP: f64 = 12.0;

/// The column that a node tests or else its answer, and then its evidence.
fn label(tree: &Diagram, node: &DiagramNode) -> [String; 2] {
    let tested = tree.nodes[node.children.clone()].first().and_then(|child| child.branch.as_ref());
    [tested.map_or_else(|| answer(node), |branch| branch.column.clone()), evidence(node)]
}

fn colour(node: &DiagramNode) -> &'static str {
    match node.conclusion {
        _ if !node.children.is_empty() => "#ffffff",
        Conclusion::Class { number, .. } => LEAF_COLOURS[number % LEAF_COLOURS.len()],
        Conclusion::Value { .. } | Conclusion::Model { .. } => LEAF_COLOURS[0],
    }
}

fn test(node: &DiagramNode) -> &str {
    node.branch.as_ref().map_or("", |branch| &branch.test)
}

/// The tree in Graphviz's DOT language.
pub fn dot(tree: &Diagram) -> String {
    // Graphviz reads both backslash escapes and HTML entities in a label.
    let escaped = |text: &str| {
        printable(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
    };
    let mut text = String::from(
        "digraph tree {\n  ordering=out;\n  node [shape=box, style=\"rounded,filled\", fontname=Helvetica];\n  edge [fontname=Helvetica];\n",
    );
    for (number, _) in tree.top_down() {
        let node = &tree.nodes[number];
        let label = label(tree, node).map(|line| escaped(&line)).join("\\n");
        let _ = writeln!(text, "  {number} [label=\"{label}\", fillcolor=\"{}\"];", colour(node));
        for child in node.children.clone() {
            let _ = writeln!(
                text,
                "  {number} -> {child} [label=\"{}\"];",
                escaped(test(&tree.nodes[child]))
            );
        }
    }
    text + "}\n"
}

/// The tree as an SVG picture. Each subtree has a strip of its own, so nothing overlaps.
pub fn svg(tree: &Diagram) -> String {
    let order: Vec<(usize, usize)> = tree.top_down().collect();
    let width_of = |text: &str| {
        let cells = |c: char| if c < '\u{1100}' { 1.0 } else { 2.0 };
        shortened(&printable(text), LONGEST_LABEL).chars().map(cells).sum::<f64>() * CHARACTER
    };
    let box_width =
        |node| label(tree, node).iter().map(|line| width_of(line)).fold(0.0, f64::max) + GAP;
    let mut strips = vec![0.0; tree.nodes.len()];
    for &(number, _) in order.iter().rev() {
        let node = &tree.nodes[number];
        let own = box_width(node).max(width_of(test(node))) + GAP;
        strips[number] = own.max(strips[node.children.clone()].iter().sum());
    }

    let (mut centres, mut lines, mut boxes) =
        (vec![strips[0] / 2.0; strips.len()], String::new(), String::new());
    for &(number, depth) in &order {
        let (node, x, top) =
            (&tree.nodes[number], centres[number], GAP + depth as f64 * LEVEL_HEIGHT);
        let mut left = x - strips[node.children.clone()].iter().sum::<f64>() / 2.0;
        for child in node.children.clone() {
            centres[child] = left + strips[child] / 2.0;
            left += strips[child];
            let (bottom, end, below) = (top + BOX_HEIGHT, centres[child], top + LEVEL_HEIGHT);
            let _ = writeln!(lines, "<path d=\"M{x:.1} {bottom}v16H{end:.1}V{below}\"/>");
            let width = width_of(test(&tree.nodes[child]));
            let (start, level) = (end - width / 2.0, below - 28.0);
            let _ = writeln!(
                boxes,
                "<rect x=\"{start:.1}\" y=\"{level}\" width=\"{width:.1}\" height=\"16\" fill=\"#fff\"/>"
            );
            boxes += &text_at(end, level + 12.0, test(&tree.nodes[child]), "normal");
        }
        let (width, [title, detail]) = (box_width(node), label(tree, node));
        let _ = writeln!(
            boxes,
            "<rect x=\"{:.1}\" y=\"{top}\" width=\"{width:.1}\" height=\"{BOX_HEIGHT}\" rx=\"6\" fill=\"{}\" stroke=\"#777\"/>",
            x - width / 2.0,
            colour(node)
        );
        boxes +=
            &(text_at(x, top + 17.0, &title, "bold") + &text_at(x, top + 32.0, &detail, "normal"));
    }
    let depth = order.iter().map(|&(_, depth)| depth).max().unwrap_or(0);
    let (width, height) = (strips[0].ceil(), depth as f64 * LEVEL_HEIGHT + BOX_HEIGHT + 2.0 * GAP);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
         font-family=\"monospace\" font-size=\"12\" text-anchor=\"middle\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n\
         <g fill=\"none\" stroke=\"#777\">\n{lines}</g>\n{boxes}</svg>\n"
    )
}

fn text_at(x: f64, y: f64, text: &str, weight: &str) -> String {
    let content = svg_label(text, LONGEST_LABEL);
    format!("<text x=\"{x:.1}\" y=\"{y}\" font-weight=\"{weight}\">{content}</text>\n")
}
