//! Keeps the user's text from acting as anything else in a terminal, a spreadsheet or a page.

use std::borrow::Cow;

use comfy_table::{CellAlignment, Table, presets};
use serde_json::Value;

/// `text` on one line, with what a terminal would obey written as escapes.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_active = |c: char| {
        let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        c.is_control() || reorders_text
    };
    if !text.contains(is_active) {
        return text.into();
    }
    let shown = |c: char| if is_active(c) { c.escape_default().collect() } else { String::from(c) };
    text.chars().map(shown).collect()
}

/// `text` as a CSV cell that a spreadsheet will not run: a would-be formula gets an apostrophe.
///
/// Numbers, and a lone `+` or `-`, are no formulas and stay as they are.
pub fn spreadsheet_safe(text: &str) -> Cow<'_, str> {
    let bare = text.trim_start();
    let is_number = bare.parse::<f64>().is_ok_and(f64::is_finite);
    let is_formula = bare.starts_with(['=', '+', '-', '@']) && !matches!(bare, "+" | "-");
    if is_formula && !is_number { format!("'{text}").into() } else { text.into() }
}

/// [`printable`] `text` as the content, or a quoted attribute, of an HTML or SVG element.
pub fn markup_safe(text: &str) -> String {
    (printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
        .replace('"', "&quot;")
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

/// `text`, or its first `longest` characters and an ellipsis.
pub fn shortened(text: &str, longest: usize) -> Cow<'_, str> {
    match text.char_indices().nth(longest) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// The content of an SVG `text` element. If it has to be [`shortened`], the whole is its tooltip.
pub fn svg_label(text: &str, longest: usize) -> String {
    let (whole, shown) = (markup_safe(text), markup_safe(&shortened(&printable(text), longest)));
    if whole == shown { shown } else { format!("<title>{whole}</title>{shown}") }
}

/// Settings as `k=5 weights=distance`, and nested models as `members=[forest(trees=9),svm]`.
pub fn settings_line<'a>(settings: impl IntoIterator<Item = (&'a String, &'a Value)>) -> String {
    let pairs = settings.into_iter().map(|(key, value)| format!("{key}={}", setting(value)));
    pairs.collect::<Vec<_>>().join(" ")
}

fn setting(value: &Value) -> String {
    match value {
        Value::String(word) => word.clone(),
        Value::Array(all) => format!("[{}]", all.iter().map(setting).collect::<Vec<_>>().join(",")),
        Value::Object(table) => match value["learner"].as_str() {
            Some(learner) if table.len() == 1 => learner.into(),
            Some(learner) => {
                let own: Vec<_> = table.iter().filter(|(key, _)| *key != "learner").collect();
                format!("{learner}({})", settings_line(own))
            }
            None => format!("{{{}}}", settings_line(table)),
        },
        other => other.to_string(),
    }
}

/// Lines of aligned, [`printable`] cells. The columns in `right` are aligned to the right.
pub fn columns(
    rows: impl IntoIterator<Item = Vec<String>>,
    right: impl IntoIterator<Item = usize>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    for row in rows {
        table.add_row(row.iter().map(|cell| printable(cell)));
    }
    for index in right {
        if let Some(column) = table.column_mut(index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt() + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_become_text() {
        for formula in ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1", "-inf", "="] {
            assert_eq!(spreadsheet_safe(formula), format!("'{formula}"));
        }
        for harmless in ["+", "-", "-1", "+1", "-2.5e-3", "a=b", "", "setosa"] {
            assert_eq!(spreadsheet_safe(harmless), harmless);
        }
    }

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\u{1b}[2J\nb"), "a\\u{1b}[2J\\nb");
        assert_eq!(printable("größe \"1\""), "größe \"1\"");
    }
}
