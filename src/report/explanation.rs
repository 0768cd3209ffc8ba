//! What a model has learned, laid out for the terminal.

use super::text::{columns, printable, settings_line};
use crate::base::{counted, six_digits};
use crate::experiment::to_json;
use crate::learners::{Body, Cell, Section};
use crate::pipeline::{Preparation, TrainedModel};

/// The learner, its settings and the `sections` of its explanation.
pub fn model(model: &TrainedModel, sections: &[Section]) -> String {
    let (recipe, schema) = (model.recipe(), model.schema());
    let usual = toml::Table::try_from(Preparation::default()).unwrap_or_default();
    let mut settings = recipe.settings();
    drop_usual(&mut settings, &usual);
    let inputs = counted(schema.columns.len(), "column");
    let mut head = vec![
        format!("{} predicts `{}` from {inputs}", recipe.learner.name(), schema.target),
        settings_line(&to_json(&settings)),
    ];
    head.extend(model.unconverged().map(|reason| format!("The fit did not converge: {reason}")));
    let head: String = head.iter().map(|line| format!("{}\n", printable(line))).collect();
    sections.iter().fold(head, |text, part| text + "\n" + &section(part))
}

/// Drops the `usual` settings, those of nested models too.
fn drop_usual(settings: &mut toml::Table, usual: &toml::Table) {
    settings.retain(|key, value| usual.get(key) != Some(value));
    for (_, value) in settings {
        let members = match value {
            toml::Value::Array(all) => &mut all[..],
            one => std::slice::from_mut(one),
        };
        let tables = members.iter_mut().filter_map(toml::Value::as_table_mut);
        tables.for_each(|member| drop_usual(member, usual));
    }
}

/// One part of an explanation, under its title.
pub fn section(Section { title, body, .. }: &Section) -> String {
    let body = match body {
        Body::Lines(lines) | Body::Rules(lines) => {
            lines.iter().map(|line| format!(" {}\n", printable(line))).collect()
        }
        Body::Tree(diagram) => super::tree::text(diagram),
        Body::Table { headings, rows } => {
            let width = rows.iter().map(Vec::len).max().unwrap_or(0);
            let holds_numbers = |&column: &usize| {
                rows.iter()
                    .any(|row| matches!(row.get(column), Some(Cell::Number(_) | Cell::Count(_))))
            };
            let headings = (!headings.is_empty()).then(|| headings.clone());
            let lines = rows.iter().map(|row| row.iter().map(cell).collect());
            columns(headings.into_iter().chain(lines), (0..width).filter(holds_numbers))
        }
    };
    format!("{}\n{body}", printable(title))
}

fn cell(cell: &Cell) -> String {
    match cell {
        Cell::Text(text) => text.clone(),
        Cell::Count(count) => count.to_string(),
        Cell::Number(number) => six_digits(*number),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_six_digits_at_any_size() {
        let shown = [-0.0, 10.0, -1.292_541_7, 0.003_103_219, 1.7e9, 2.5e-7, f64::INFINITY];
        let expected = ["0", "10", "-1.29254", "0.00310322", "1.7e9", "2.5e-7", "inf"];
        assert_eq!(shown.map(six_digits), expected);
    }

    #[test]
    fn numbers_align_to_the_right_and_the_users_text_stays_text() {
        let facts = [("a\u{1b}[2J", Cell::Count(7)), ("b", Cell::Number(12.5))];
        let text = section(&Section::facts("x\ny", facts));
        assert_eq!(text, "x\\ny\n a\\u{1b}[2J     7\n b           12.5\n");
    }
}
